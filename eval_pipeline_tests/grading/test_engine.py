import pytest

from eval_pipeline_tests.support.replayed import ERROR, MISSING, With, replay

LOOKED_UP = [{"kind": "tool", "name": "look_up"}]
VERDICT = {"type": "label", "got": "output.verdict", "expected": "label"}


def outcomes(project, pairs, **checks):
    replay(project, pairs, checks=checks)
    return [str(graded.outcome) for graded in project.analyse().grades]


def test_an_error_is_never_a_wrong_answer(project):
    assert outcomes(project, [("a", ERROR), ("a", MISSING), ("a", {"verdict": "a"})], v=VERDICT) == [
        "ungraded",
        "ungraded",
        "passed",
    ]


def test_a_refusal_a_cut_off_an_odd_label_and_an_absent_field_are_graded(project):
    answers = [
        With(output="I cannot", stop="refusal"),
        With(output='{"ver', stop="truncated"),
        {"verdict": "z"},
        {},
    ]
    assert outcomes(project, [("a", answer) for answer in answers], v=VERDICT) == ["failed"] * 4
    assert list(project.run().failure_types) == ["refusal", "truncated", "v: a taken for z", "v: no answer"]


def test_a_fallback_or_a_skipped_case_fails_whatever_it_says(project):
    right = {"verdict": "a"}
    assert (
        outcomes(
            project,
            [("a", With(output=right, fallback=True)), ("a", With(output=right, stop="not_run"))],
            v=VERDICT,
        )
        == ["failed"] * 2
    )
    assert project.run().metrics["v.recall.a"].value == 0


def test_a_missing_label_a_null_when_and_no_trace_are_ungraded(project):
    assert outcomes(project, [("", {"verdict": "a"})], v=VERDICT) == ["ungraded"]
    assert outcomes(project, [("a", {"verdict": "a"})], v=VERDICT | {"when": "output.absent > 1"}) == [
        "ungraded"
    ]
    traces = [("a", "x"), ("a", With(output="x", trace=[])), ("a", With(output="x", trace=LOOKED_UP))]
    assert outcomes(project, traces, t={"type": "tool_called", "tool": "look_up"}) == [
        "ungraded",
        "failed",
        "passed",
    ]


def test_an_errored_case_is_not_excused_by_a_when_about_its_output(project):
    assert outcomes(project, [("a", ERROR)], v=VERDICT | {"when": "output is not null"}) == ["ungraded"]


def test_failed_outranks_ungraded_which_outranks_passed(project):
    checks = {"v": VERDICT, "sure": {"type": "expect", "that": "output.sure"}}
    pairs = [("", {"sure": False}), ("", {"sure": True}), ("a", {"verdict": "a", "sure": True})]
    assert outcomes(project, pairs, **checks) == ["failed", "ungraded", "passed"]


def test_a_result_with_no_deciding_check_is_not_counted(project):
    checks = {
        "v": VERDICT | {"when": "label = 'a'"},
        "never": {"type": "expect", "that": "false", "advisory": True},
    }
    assert outcomes(project, [("a", {"verdict": "a"}), ("b", {})], **checks) == ["passed", "n/a"]
    metrics = project.run().metrics
    assert (metrics["pass_rate"].n, metrics["pass_rate"].ungraded, metrics["never.failed"].value) == (1, 0, 2)


@pytest.mark.parametrize(
    ("that", "output", "outcome", "reason"),
    [
        ("output.n <= 4", {"n": 6}, "failed", "expected output.n <= 4, but output.n is 6"),
        ("output.n <= 4", {}, "failed", "expected output.n <= 4, but output.n is absent"),
        ("output.n <= 4.5", {"n": "many"}, "failed", "output.n <= 4.5 cannot be evaluated"),
        ("steps <= 4", {}, "ungraded", "cannot tell whether steps <= 4: there is no steps"),
        ("output.n <= 4", {"n": 4}, "passed", ""),
    ],
)
def test_expect_says_what_it_found(project, that, output, outcome, reason):
    replay(project, [("a", output)], checks={"e": {"type": "expect", "that": that}})
    grade = project.analyse().grades[0].grades["e"]
    assert grade.outcome == outcome
    assert grade.reason.startswith(reason)


def test_a_check_can_name_a_turn_or_a_step(project):
    answer = With(output="b", turns=["a", "b"], trace=[{"kind": "step", "name": "draft", "output": "c"}])
    label = {"type": "label", "expected": "label"}
    assert outcomes(project, [("a", answer), ("b", answer)], v=label | {"turn": 1}) == ["passed", "failed"]
    assert outcomes(project, [("c", answer), ("b", answer)], v=label | {"step": "draft"}) == [
        "passed",
        "failed",
    ]


def test_labels_match_whatever_their_case_spaces_or_json_type(project):
    pairs = [("Spam", " spam\n"), ("true", True), ("false", "No"), ("1", 1.0), ("007", 7)]
    assert outcomes(project, pairs, v={"type": "label", "expected": "label"}) == ["passed"] * 4 + ["failed"]


def test_the_first_matching_failure_type_wins(project):
    types = {"missed": "label = 'spam' and output = 'ham'", "any spam": "label = 'spam'"}
    replay(
        project, [("spam", "ham"), ("spam", "unsure"), ("ham", "spam"), ("spam", "spam")], failure_types=types
    )
    assert [f.type for f in project.analyse().failures] == [
        "missed",
        "any spam",
        "verdict: ham taken for spam",
    ]


def test_a_bool_answers_labels_written_as_1_and_0_or_yes_and_no(project):
    pairs = [("1", True), ("0", False), ("Yes", True), ("0", True)]
    assert outcomes(project, pairs, v={"type": "label", "expected": "label"}) == ["passed"] * 3 + ["failed"]
    assert project.run().confusion["v"]["0"] == {"0": 1, "1": 1}


def test_a_secret_in_an_output_is_masked_and_the_report_says_so(project):
    leak = {"type": "expect", "that": "not contains(output, '[redacted]')"}
    assert outcomes(project, [("a", "use sk-Abc123def456ghi789jkl012")], leak=leak) == ["failed"]
    assert any("held what looks like a secret" in warning for warning in project.run().warnings)


def test_a_check_that_looks_for_a_masked_secret_does_not_pass(project):
    key = "sk-Abc123def456ghi789jkl012"
    by_check = {"type": "expect", "that": f"not contains(output, '{key}')"}
    assert outcomes(project, [("a", f"use {key}"), ("a", "no")], leak=by_check) == ["ungraded", "passed"]
    by_label = {"type": "expect", "that": "not contains(output, label)"}
    assert outcomes(project, [(key, f"use {key}"), (key, "no")], leak=by_label) == ["ungraded", "passed"]
