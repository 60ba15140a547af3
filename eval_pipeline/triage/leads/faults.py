"""The ways to fail that checks and traces name: calls that differ, fields, retrieval, and failure types."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.retrieval import Retrieval
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.result import Stop
from eval_pipeline.triage.correctness import tests_correctness
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.leads.lead import LeadKind, Outcomes, Way
from eval_pipeline.triage.references import Differences

_Name = TypeVar("_Name", bound=Hashable)
_Item = TypeVar("_Item")

_KINDS_OF_DIFFERENCE = _KINDS_OF_RETRIEVAL = 3
_FAULTS = {
    "no answer",
    "no number",
    "not an object",
    "does not fit the schema",
    "tools out of order",
    "failed when run",
    "ran out of time",
    "no citation",
    "invented citation",
}
"""The kinds of failed grade that say more than that the answer is wrong."""


def of_differences(differences: Differences, results: Outcomes) -> Iterator[Way]:
    """By chance a tool would go wrong as often as it is used, and in each of the three ways alike."""
    firsts = {key: own[0] for key, own in differences.by_failure.items()}
    family, kinds = results.of(firsts), Counter(one.kind for one in firsts.values())
    tools = {*differences.tools, *(one.tool for one in firsts.values())}
    used = Counter(t for row in results.rows for t in (row.result and row.result.tools) or () if t in tools)
    for name, keys in _grouped((one.name, key) for key, one in firsts.items()).items():
        one, others = firsts[keys[0]], len(firsts) - len(keys)
        of_kind = max(1 / _KINDS_OF_DIFFERENCE, (kinds[one.kind] - len(keys)) / max(1, others))
        of_tool = (
            1 / len(tools)
            if one.kind == "extra"
            else max(1 / len(tools), used[one.tool] / max(1, used.total()))
        )
        share, tried = min(0.5, of_kind * of_tool), _KINDS_OF_DIFFERENCE * len(tools)
        yield Way(name, LeadKind.DIFFERENCE, results.of(keys), family=family, share=share, tried=tried)


def of_fields(check: str, fields: int, results: Outcomes) -> Iterator[Way]:
    """By chance, each of an extraction's fields would go wrong as often as the others."""
    causes = [
        (cause, index)
        for index in np.flatnonzero(results.failed).tolist()
        for cause in (results.graded[index].grades[check].facts or {}).get("causes", ())
    ]
    by_cause = _grouped(causes)
    by_field = _grouped(dict.fromkeys((cause.partition(" ")[2], index) for cause, index in causes))
    family, fields = np.unique([index for _, index in causes]), max(fields, len(by_field))
    for field, own in by_field.items():
        elsewhere = sum(map(len, by_field.values())) - len(own)
        share = max(1 / max(2, fields), elsewhere / max(1, fields - 1) / len(family))
        # A field is named by its fault, unless a second fault is common in it too.
        faults = {cause: found for cause, found in by_cause.items() if cause.partition(" ")[2] == field}
        whole = f"{field} goes wrong"
        name = next((cause for cause, found in faults.items() if 4 * len(found) >= 3 * len(own)), whole)
        for one, found in {whole: own, **faults}.items():
            yield Way(
                f"{check}: {one}",
                LeadKind.FIELD,
                np.array(found),
                family=family,
                share=share,
                tried=fields,
                only_a_name=one != name,
            )


def of_retrieval(groups: Mapping[Key, str], checks: Mapping[str, Check], results: Outcomes) -> Iterator[Way]:
    family, share = results.of(groups), 1 / _KINDS_OF_RETRIEVAL
    for check in (name for name, kind in checks.items() if isinstance(kind, Retrieval)):
        facts = ((index, results.graded[index].grades[check].facts or {}) for index in family.tolist())
        empty = [index for index, found in facts if "first" in found and not found["first"]]
        yield Way("the search returned nothing", LeadKind.RETRIEVAL, np.array(empty, np.int64))
    for name, keys in _grouped((name, key) for key, name in groups.items()).items():
        yield Way(name, LeadKind.RETRIEVAL, results.of(keys), family=family, share=share, tried=2)


def of_types(
    failures: Sequence[Failure], checks: Mapping[str, Check], explained: Collection[Key], results: Outcomes
) -> Iterator[Way]:
    """A type that names a fault is a lead as it is. One that only says "wrong" must outdo the other such.

    Of the `explained` failures, something finer than "wrong" is known.
    """
    deciding = [
        name
        for name, check in checks.items()
        if not check.advisory
        and any(g.grades[name].outcome is not Outcome.NOT_APPLICABLE for g in results.graded)
    ]
    general = {
        n for n in deciding if tests_correctness(checks[n]) and (checks[n].of_case or not deciding[1:])
    }
    named, wrong = [], []
    for failure in failures:
        grade = results.graded[results.place[failure.key]].grades.get(failure.check or "")
        if failure.check not in general or (grade and grade.kind in _FAULTS):
            named.append((failure.type, failure))
        elif failure.key not in explained:
            wrong.append((failure.type, failure.key))
    for name, own in _grouped(named).items():
        kind = LeadKind.CUT_OFF if own[0].stop == Stop.TRUNCATED else LeadKind.TYPE
        yield Way(name, kind, results.of(failure.key for failure in own))
    family, types = results.of(key for _, key in wrong), _grouped(wrong)
    for name, keys in types.items():
        yield Way(
            name, LeadKind.TYPE, results.of(keys), family=family, share=1 / len(types), tried=len(types)
        )


def _grouped(pairs: Iterable[tuple[_Name, _Item]]) -> dict[_Name, list[_Item]]:
    groups = defaultdict(list)
    for name, item in pairs:
        groups[name].append(item)
    return dict(groups)
