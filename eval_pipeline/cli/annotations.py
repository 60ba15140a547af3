"""`eval-pipeline annotations`."""

import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from eval_pipeline.cli.output import author_option, json_option, print_json, run_option, show, suite_argument
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.follow.regression_cases import require_a_log
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import counted
from eval_pipeline.review.answer_sheet import export_answers, import_answers, read_answer_sheet
from eval_pipeline.review.browsing import Filter, select
from eval_pipeline.review.open_suite import OpenSuite, Review
from eval_pipeline.review.picking import pick
from eval_pipeline.review.sheet_export import export_sheet
from eval_pipeline.review.sheet_import import import_sheet
from eval_pipeline.store.annotations import default_author

_FILE = click.Path(path_type=Path)


@click.command()
@suite_argument
@click.option("--export", "target", type=_FILE, metavar="FILE", help="Write them to this CSV file.")
@click.option(
    "--import", "source", type=_FILE, metavar="FILE", help="Record what is new in this CSV or xlsx."
)
@click.option(
    "--pick",
    "listed",
    type=click.Choice(["failures", "passed", "unrated", "all"]),
    help="Export these cases of a log, for a person to give their right answers.",
)
@click.option("--mode", help="Pick only the failures with this mode or type.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Pick a varied sample of this size.")
@run_option
@author_option
@json_option
def command(
    suite: Path,
    target: Path | None,
    source: Path | None,
    listed: str | None,
    mode: str | None,
    sample: int | None,
    run: str | None,
    author: str | None,
    as_json: bool,
) -> None:
    """Move the notes and decisions of SUITE to a spreadsheet, or back. With --pick, the sheet asks for right
    answers, and importing it makes labelled cases."""
    if (target is None) == (source is None):
        raise BadInput("Give either --export FILE or --import FILE.")
    if (mode or sample) and not listed:
        raise BadInput("--mode and --sample narrow what is picked. Add --pick failures, or --pick all.")
    if source and listed:
        raise BadInput("--pick goes with --export. An import needs only the file.")
    opened = OpenSuite(suite)
    if source and (answers := read_answer_sheet(source)):
        saved = import_answers(opened, answers)
        print_json(asdict(saved)) if as_json else show(str(saved))
    elif source:
        imported = import_sheet(opened.review(run), source, author or default_author())
        print_json(asdict(imported)) if as_json else show(str(imported))
    elif target:
        review = opened.review(run)
        refuse_overwriting(review.suite, [target])
        if target.suffix.lower() != ".csv":
            raise BadInput(f"The export is CSV, which any spreadsheet opens. Name it {target.stem}.csv.")
        rows, said = (
            _export_picked(review, _filter(review, listed, mode), sample, target, suite)
            if listed
            else _export_notes(review, target)
        )
        print_json({"file": str(target), "rows": rows}) if as_json else show(said)


def _export_notes(review: Review, target: Path) -> tuple[int, str]:
    answers = None
    with suppress(BadInput):
        answers = read_answer_sheet(target)
    if answers:
        message = "this sheet may hold people's answers. Add --pick to extend it, or name another file."
        raise BadInput(Problem(message, str(target)))
    content, rows = export_sheet(review)
    write_files({target: content})
    return rows, f"Wrote {counted(rows, 'row')} to {target}."


def _filter(review: Review, listed: str, mode: str | None) -> Filter:
    modes, types = [row.mode for row in review.ranking.rows], review.row_index.types
    if mode is None or mode in modes:
        return Filter(listed, mode=mode or "")
    if mode not in types:
        raise BadInput(f'No failure has the mode or type "{mode}". {suggest(mode, sorted({*modes, *types}))}')
    return Filter(listed, type=mode)


def _export_picked(
    review: Review, wanted: Filter, sample: int | None, target: Path, suite: Path
) -> tuple[int, str]:
    require_a_log(review.suite)
    earlier = read_answer_sheet(target)
    if earlier is None and target.is_file() and target.stat().st_size:
        raise BadInput(Problem("this file exists, and is no sheet of answers. Name another.", str(target)))
    content, rows = export_answers(review, pick(review, select(review, wanted), sample), earlier)
    if not rows:
        return 0, f"Nothing new to pick: no such case is missing from both {target} and the labelled file."
    write_files({target: content})
    kept = f", below the {len(earlier.rows):,} that it had" if earlier else ""
    command = shlex.join(["eval-pipeline", "annotations", str(suite), "--import", str(target)])
    return (
        rows,
        f"Wrote {counted(rows, 'row')} to {target}{kept}.\nFill in the right answers. Then: {command}",
    )
