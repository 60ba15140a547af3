"""The report as JUnit XML: a test for each case, and one for each gate."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from eval_pipeline.records.values import excerpt
from eval_pipeline.report import comparison_phrases, phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.comparison_document import excuses
from eval_pipeline.report.report import RankedResult, Report
from eval_pipeline.triage.correctness import NOT_GRADED

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_OF_A_CASE = {
    "failed": "failure",
    "errored": "error",
    "missing": "skipped",
    "ungraded": "skipped",
    "n/a": "skipped",
}
_OF_A_GATE = {"fail": "failure", "incomplete": "error", "n/a": "skipped"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def report_junit(report: Report, comparison: Comparison | None) -> str:
    run = report.run
    name = f"{run.suite}.{run.variant}" + " (stub)" * run.stub
    about = {"run": run.name, "fingerprint": run.fingerprint, "stub": str(run.stub).lower()}
    about |= {"holdout": " ".join(phrases.holdout_lines(report))} if report.holdout else {}
    suites = [_suite(name, _cases(report, name), about | {"fix_first": report.headline.text})]
    if report.headline.warning:
        skipped = _test(f"{name}.correctness", NOT_GRADED, "skipped", report.headline.warning)
        suites.insert(0, _suite(f"{name}.correctness", [skipped], about))
    if gates := [(g.gate, _OF_A_GATE.get(g.status), phrases.gate_value(g, report)) for g in report.gates]:
        suites.append(_suite(f"{name}.gates", (_test(f"{name}.gates", *gate) for gate in gates), about))
    if comparison:
        tests = _regressions(comparison, f"{name}.comparison")
        suites.append(_suite(f"{name}.comparison", tests, about | {"against": comparison.a.name}))
    # An errored case is an error already. Skipped tests alone would show as a pass.
    if (reasons := report.incomplete) and not report.errors:
        test = _test(f"{name}.run", "complete", "error", f"incomplete: {'; '.join(reasons)}")
        suites.append(_suite(f"{name}.run", [test], about))
    root = _element("testsuites", name=phrases.run_title(report))
    for suite in suites:
        suite.set("timestamp", f"{datetime.fromtimestamp(run.created, UTC):%Y-%m-%dT%H:%M:%S}")
        root.append(suite)
    _total(root)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _cases(report: Report, group: str) -> Iterator[Element]:
    failed = {e.failure.case_id: e for e in reversed(report.ranked_results) if e.finding.type is not None}
    for case in report.verdicts:
        kind, ranked = _OF_A_CASE.get(case.outcome), failed.get(case.case_id)
        if ranked and kind == "failure":
            message, sort, details = (
                case.reason or ranked.failure.type,
                ranked.failure.type,
                _details(ranked),
            )
        else:
            message, sort, details = f"{case.outcome}: {case.reason or 'no check applies'}", "", ""
        test = _test(group, case.case_id, kind, message, sort, details)
        if case.seconds is not None:
            test.set("time", f"{case.seconds:.3f}")
        yield test


def _regressions(comparison: Comparison, group: str) -> Iterator[Element]:
    broke = comparison_phrases.what_broke(comparison)
    for gate in comparison.gates:
        yield _test(group, f"{gate.metric} is not worse", _OF_A_GATE.get(gate.status), gate.reason, "", broke)
    if limit := comparison.broken_gate:
        excused = excuses(comparison, 200)
        cases = [f"{case}: {comparison.reasons.get(case, 'broken')}" for case in limit.counted[:200]]
        test = _test(group, limit.name, _OF_A_GATE.get(limit.status), limit.reason, "", "\n".join(cases))
        if excused:
            ElementTree.SubElement(test, "system-out").text = _NOT_XML.sub("\ufffd", "\n".join(excused))
        yield test


def _details(ranked: RankedResult) -> str:
    failure = ranked.failure
    facts = [
        *failure.inputs.items(),
        ("output", failure.output),
        ("tools", ", ".join(failure.tools or ())),
        *((f"failed {check}", reason) for check, reason in failure.reasons.items()),
        ("difference", ranked.differences and str(ranked.differences[0])),
        ("mode", ", ".join(mode for mode in ranked.finding.modes if mode != failure.type)),
    ]
    return "\n".join(f"{name}: {excerpt(value, 500)}" for name, value in facts if value not in (None, "", []))


def _test(
    group: str, name: str, kind: str | None, message: str, sort: str = "", details: str = ""
) -> Element:
    test = _element("testcase", classname=group, name=name)
    if kind:
        test.append(
            ending := _element(kind, message=excerpt(message, 500), **({"type": sort} if sort else {}))
        )
        ending.text = _NOT_XML.sub("\ufffd", details or message)
    return test


def _suite(name: str, tests: Iterable[Element], about: dict[str, str]) -> Element:
    suite, properties = _element("testsuite", name=name), Element("properties")
    properties.extend([_element("property", name=key, value=value) for key, value in about.items()])
    suite.extend([properties, *tests])
    _total(suite)
    return suite


def _total(parent: Element) -> None:
    tags = Counter(element.tag for element in parent.iter())
    seconds = sum(float(test.get("time", 0)) for test in parent.iter("testcase"))
    parent.attrib |= {
        "tests": str(tags["testcase"]),
        **{name: str(tags[tag]) for name, tag in _COUNTS.items()},
    }
    parent.set("time", f"{seconds:.3f}")


def _element(tag: str, **attributes: str) -> Element:
    return Element(tag, {key: _NOT_XML.sub("\ufffd", value) for key, value in attributes.items()})
