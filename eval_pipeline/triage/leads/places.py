"""Where a run may fail: the values of its slices and columns, and its patterns."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from eval_pipeline.grading.scorecard import MOST_SLICE_VALUES
from eval_pipeline.stats.association import excess_within
from eval_pipeline.stats.resampling import Ints
from eval_pipeline.triage.conditions import FEWEST_CASES, one_of
from eval_pipeline.triage.leads.lead import Excess, LeadKind, Outcomes, Place
from eval_pipeline.triage.patterns import FoundPattern

_MOST_JOINED = 5
_WEAK = math.log(0.05)
_DOUBTED_SHARE, _DOUBTED_BY_CHANCE = 0.6, math.log(0.01)


def of_patterns(patterns: Sequence[FoundPattern]) -> Iterator[Place]:
    """The search has already allowed for all the conditions that it tried."""
    for found in patterns:
        name, when = found.pattern.name, found.pattern.when
        yield Place(name, LeadKind.PATTERN, found.members, when, among=found.among, tried=20)


def _weak(by_value: Mapping[Any, Ints], results: Outcomes) -> dict[Any, Excess]:
    """Returns the values that fail more often than chance allows, the clearest first."""
    everything = np.ones(len(results.rows), bool)
    found = {
        value: Place("", LeadKind.SLICE, own).excess(results, everything) for value, own in by_value.items()
    }
    weak = (pair for pair in found.items() if pair[1].log_p + math.log(len(found)) <= _WEAK)
    return dict(sorted(weak, key=lambda pair: pair[1].log_p))


def of_slices(
    slices: Mapping[str, Sequence[Any]], results: Outcomes, suspects: Callable[[], Collection[str]]
) -> Iterator[Place]:
    """Yields each slice's weak values, alone and joined with those that are about as weak.

    `slices` has each result's value, by the slice's expression. `suspects` gives the cases whose labels other
    systems contradict.
    """
    groups = {expression: _by_value(values) for expression, values in slices.items()}
    tried = sum(map(len, groups.values()))
    for expression, by_value in groups.items():
        weak = _weak(by_value, results)
        doubted = [value for value in weak if _is_doubted(by_value[value], results, suspects())]
        subject = expression if expression.isidentifier() else f"({expression})"
        for kind, values in (
            (LeadKind.SUSPECT_LABELS, doubted),
            (LeadKind.SLICE, [value for value in weak if value not in doubted]),
        ):
            for joined in [*([value] for value in values), _alike(values, by_value, results)]:
                if not joined:
                    continue
                members, condition = np.concatenate([by_value[value] for value in joined]), one_of(joined)
                name, when = expression.join(condition.says), subject.join(condition.expression)
                if kind is LeadKind.SLICE:
                    yield Place(name, kind, members, when, tried=tried)
                else:
                    detail = "Three systems or more agree against them. They may also share a fault."
                    yield Place(
                        f"labels may be wrong where {name}", kind, members, when, tried=tried, detail=detail
                    )


def _by_value(values: Sequence[Any]) -> dict[Any, Ints]:
    having = defaultdict(list)
    for index, value in enumerate(values):
        if isinstance(value, str | int | float):
            having[value].append(index)
    if not 1 < len(having) <= MOST_SLICE_VALUES:
        return {}
    return {value: np.array(found) for value, found in having.items() if len(found) >= FEWEST_CASES}


def _alike(values: Sequence[Any], by_value: Mapping[Any, Ints], results: Outcomes) -> list[Any]:
    """Returns the weakest value, and those that fail no less often than it but for chance."""
    return [value for value in values if not results.fail_more(by_value[values[0]], by_value[value])][
        :_MOST_JOINED
    ]


def _is_doubted(members: Ints, results: Outcomes, suspects: Collection[str]) -> bool:
    """Whether most of these failures have a suspect label, and more of them than of the others."""
    failing = {results.rows[index].case.id for index in np.flatnonzero(results.failed).tolist()}
    own = failing.intersection(results.rows[index].case.id for index in members.tolist())
    counts = len(own.intersection(suspects)), len(own), len(failing.intersection(suspects)), len(failing)
    return counts[0] >= _DOUBTED_SHARE * len(own) and excess_within(*counts) <= _DOUBTED_BY_CHANCE
