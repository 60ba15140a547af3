"""No command that the skill asks for prints more than 12,000 characters, however awkward the suite."""

import json
import random
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline.cli.progress import TerminalListener
from eval_pipeline.records.run import Purpose
from eval_pipeline.running.runner import Progress

MOST = 12_000


def words(seed, n):
    draw = random.Random(seed)
    return " ".join("".join(draw.choices("abcdefghijklmnop", k=draw.randint(3, 9))) for _ in range(n))


def printed(project, verb, *arguments, exit_codes=(0,)):
    result = project.cli(verb, *arguments)
    assert result.exit_code in exit_codes, result.output[-2000:]
    assert len(result.output) <= MOST, verb
    return result.output


def many_cases(project, turn):
    """Thousands of cases in 300 classes with long names, of which a fifth error, each in its own way."""
    classes = [words(n, 12) for n in range(300)]
    project.labels([(n, words(n, 10), classes[n % 300]) for n in range(2000)])
    return [
        {"id": n, "error": words(n, 200)}
        if n % 5 == 0
        else {"id": n, "output": classes[(n + n % turn) % 300]}
        for n in range(2000)
    ]


def long_texts(project, turn):
    """Ids, inputs, classes and outputs that each fill a screen."""
    ids = [words(n, 200).replace(" ", "-") for n in range(40)]
    project.labels([(case, words(case, 3000), words(n % 3, 1000)) for n, case in enumerate(ids)])
    return [{"id": case, "output": words(n % 3 + n % turn, 1000)} for n, case in enumerate(ids)]


def many_columns(project, turn):
    """150 inputs, and as many slices, checks and gates. A third of the checks can grade nothing."""
    inputs, labels = (
        [f"{kind}_{words(n, 6).replace(' ', '_')}" for n in range(150)] for kind in ("in", "is")
    )
    rows = [
        (n, *[f"{words(n, 90)} ann@example.com"] * 150, *[words(n % 2, 9), words(n % 2, 9), ""] * 50)
        for n in range(24)
    ]
    project.labels(rows, header=("id", *inputs, *labels))
    project.configure(
        cases={"file": "labels.csv", "input": inputs, "slices": labels},
        checks={name: {"type": "label", "expected": name} for name in labels},
        gates=[f"{name}.accuracy >= 0.99" for name in labels],
    )
    return [{"id": n, "output": words(n % 2 + n % turn, 9)} for n in range(24)]


@pytest.mark.parametrize(
    "suite", [long_texts, *(pytest.param(one, marks=pytest.mark.slow) for one in (many_cases, many_columns))]
)
def test_each_step_from_init_to_verify_fits(project, suite, tmp_path):
    def answer(turn):
        project.write("out.jsonl", "".join(json.dumps(row) + "\n" for row in suite(project, turn)))

    answer(2)
    project.configure(variants={"past": {"type": "recorded", "file": "out.jsonl"}})
    header = (project.folder / "labels.csv").read_text().partition("\n")[0].split(",")
    flags = [
        f"--label={header[-2 if len(header) > 3 else -1]}",
        *(f"--input={name}" for name in header[1:151][:-1]),
    ]
    drafted = CliRunner().invoke(
        main, ["init", str(tmp_path / "new"), f"--from={project.folder}/labels.csv", *flags]
    )
    assert drafted.exit_code == 0, drafted.output[-2000:]
    assert len(drafted.output) <= MOST

    assert "is valid" in printed(project, "check")
    printed(project, "run", "--dry-run", "--probe")
    assert "pass_rate" in printed(project, "run", exit_codes=(0, 3))
    assert "## Prove the fix" in printed(project, "brief")
    assert "\nCase " in printed(project, "failures")
    failed = [failure["case_id"] for failure in project.json("failures")]
    project.configure(modes={"a cause": {}})
    printed(project, "annotate", *failed, "--propose", "--mode", "a cause", "--note", words(0, 3000))
    printed(project, "brief", "--mode", "a cause")
    printed(project, "failures")
    answer(3)
    assert "pass_rate" in printed(project, "verify", exit_codes=(1, 3))


def test_a_file_with_thousands_of_problems_gives_the_first_and_counts_the_rest(project):
    project.labels([(n, "text", words(n, 40)) for n in range(3000)])
    values = [words(-n, 12) for n in range(3001, 3040)]
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "columns": {"label": {"values": values}}}
    )
    assert "more problems, all of which --json lists" in printed(project, "check", exit_codes=[2])


def test_a_system_that_raises_long_errors_fits(project):
    project.agent("raise ValueError(text + ' went wrong' * 5000)")
    printed(project, "run", "--dry-run", "--probe", exit_codes=(0, 2, 3))
    assert "went wrong" in printed(project, "run", exit_codes=[3])
    project.write("agent.py", "def answer(text): ...\nraise ValueError('cannot load ' * 5000)")
    printed(project, "run", "--dry-run", "--probe", exit_codes=(0, 2, 3))
    assert "cannot load" in printed(project, "run", exit_codes=(2, 3))


def test_the_progress_of_a_day_s_run_takes_few_lines(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("eval_pipeline.cli.progress.time", clock)
    listener, progress = TerminalListener(), Progress(total=100_000)
    for second in range(0, 86_400, 5):
        clock.monotonic = lambda now=second: now
        listener.watch(Purpose.TRIAGE, progress)
    assert 20 < len(capsys.readouterr().err.splitlines()) < 45
