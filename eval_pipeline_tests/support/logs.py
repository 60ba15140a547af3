"""Flat logs with users' feedback, imported through the command line."""

import csv

from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline_tests.support.projects import Project

COLUMNS = ("--input", "question", "--output", "answer")


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def log_rows(*feedback, column="feedback", **more):
    """A row for each value, with ids from 1. `more` has further columns, as lists."""
    return [
        {"id": n, "question": f"question {n}", "answer": f"answer {n}", column: value}
        | {name: cells[n - 1] for name, cells in more.items()}
        for n, value in enumerate(feedback, 1)
    ]


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def import_log(source, *flags):
    """The new suite beside the file, with what `import` printed in `.printed`."""
    project = Project(source.parent / "support")
    result = cli("import", source, project.folder, *flags)
    assert result.exit_code == 0, result.output
    project.printed = result.output
    return project


def refusal(source, *flags):
    """What `import` says, having written nothing."""
    result = cli("import", source, source.parent / "support", *flags)
    assert (result.exit_code, (source.parent / "support").exists()) == (2, False), result.output
    return result.output


def outcomes(project):
    """A sign for each case, in the order of ids: + passed, - failed, . neither, ? ungraded."""
    signs = {"passed": "+", "failed": "-", "n/a": ".", "ungraded": "?"}
    return "".join(signs[graded.outcome] for graded in project.analyse().grades)
