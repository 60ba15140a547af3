"""`eval-pipeline skill`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import say, show
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput, Problem

_NAME = "eval-pipeline"
SKILL = Path(__file__).parents[1] / "skills" / _NAME / "SKILL.md"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default=f".agents/skills/{_NAME}")
@click.option("--force", is_flag=True, help="Replace a SKILL.md that differs.")
def command(folder: Path, force: bool) -> None:
    """Write the skill for coding agents into FOLDER, as SKILL.md.

    FOLDER is .agents/skills/eval-pipeline by default. Claude Code reads .claude/skills/eval-pipeline.
    """
    path, skill = folder / SKILL.name, SKILL.read_bytes()
    if path.exists() and path.read_bytes() == skill:
        show(f"{path} is up to date.")
    elif path.exists() and not force:
        remedy = "Name another folder, or replace it with --force."
        raise BadInput(
            Problem(f"it differs from this version's skill, and was left alone. {remedy}", str(path))
        )
    else:
        write_files({path: skill})
        show(f"Wrote {path}.")
    if folder.resolve().name != _NAME:
        say(f"Warning: an agent may pass over this skill unless its folder is called {_NAME}.", "yellow")
