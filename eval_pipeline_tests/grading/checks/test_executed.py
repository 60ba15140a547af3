import psutil
import pytest

from eval_pipeline.grading.checks.executed import Executed
from eval_pipeline.records.problems import BadInput, CallError
from eval_pipeline_tests.support.items import item, said, verdicts


def run(folder, outputs, expected=None, row=None, **settings):
    check = Executed(type="executed", expected=expected and "gold", **settings)
    return verdicts(
        check, folder, *(item(o, expected=expected, row=row, pinned=check.pin(folder)) for o in outputs)
    )


def test_a_command_runs_the_output(tmp_path):
    outputs = ["Here:\n```python\nprint(6 * 7)\n```\nDone.", "print(41)", "1 / 0", ""]
    assert list(map(said, run(tmp_path, outputs, "42", command="{python} {file}", file="answer.py"))) == [
        "passed",
        'failed: printed "41", expected "42"',
        "failed: exit code 1: ZeroDivisionError: division by zero",
        "failed: output is absent",
    ]


def test_a_script_of_the_suite_gets_the_output_and_the_case_as_text(tmp_path):
    script = "import json, sys\nsys.exit(sys.stdin.read() != json.load(open(sys.argv[1]))['want'])"
    (tmp_path / "verify.py").write_text(script, encoding="utf-8")
    text = "$(echo hi); {suite}"
    grades = run(tmp_path, [text, "hi"], row={"want": text}, command=["{python}", "verify.py", "{case}"])
    assert list(map(said, grades)) == ["passed", "failed: exit code 1"]


def test_editing_the_script_makes_a_new_question(tmp_path):
    check, pins = Executed(type="executed", command="{python} verify.py"), []
    for source in ("pass", "raise SystemExit(1)"):
        (tmp_path / "verify.py").write_text(source, encoding="utf-8")
        pins.append(check.question(item("x", pinned=check.pin(tmp_path))))
    assert pins[0] != pins[1]


def test_an_endless_output_fails_and_is_ended(tmp_path):
    note = tmp_path / "pid"
    loop = f"import os\nopen({str(note)!r}, 'w').write(str(os.getpid()))\nwhile True: print('x' * 999)"
    [grade] = run(tmp_path, [loop], command="{python} -S -", timeout=1)
    assert said(grade) == "failed: did not finish in 1 s"
    assert not psutil.pid_exists(int(note.read_text(encoding="utf-8")))


def test_the_output_is_not_handed_our_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    code = "import os; print(os.getenv('ANTHROPIC_API_KEY'), os.getenv('MODE'))"
    assert said(run(tmp_path, [code], "None dry", command="{python} -", env={"MODE": "dry"})[0]) == "passed"


def test_a_missing_program_is_not_the_outputs_fault(tmp_path):
    [error] = run(tmp_path, ["x"], command="no-such-program")
    assert isinstance(error, CallError)
    assert error.cause.startswith("cannot start no-such-program")


def test_a_missing_script_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match=r"there is no file verify\.py"):
        Executed(type="executed", command="{python} verify.py {file}").pin(tmp_path)


def test_the_outputs_file_wins_over_a_suites_file_of_that_name(tmp_path):
    (tmp_path / "answer.py").write_text("print(42)", encoding="utf-8")
    [grade] = run(tmp_path, ["print(41)"], "42", command="{python} answer.py", file="answer.py")
    assert said(grade) == 'failed: printed "41", expected "42"'


def test_a_function_runs_the_output(tmp_path):
    (tmp_path / "sim.py").write_text("def run(output):\n    return eval(output)", encoding="utf-8")
    outputs = ["6 * 7", "6 * 8", "6 *", "__import__('time').sleep(60)"]
    right, wrong, broken, slow = run(tmp_path, outputs, "42", function="sim.py:run", timeout=1)
    assert (said(right), said(wrong)) == ("passed", 'failed: returned 48, expected "42"')
    assert said(broken).startswith("failed: SyntaxError")
    assert said(slow) == "failed: did not finish in 1 s"
