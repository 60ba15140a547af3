"""What a button pays for, and what to press when it could not finish the job."""

from collections.abc import Sequence

from eval_pipeline.defs.materializations import unjudged_cases
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import VariantNames
from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.model_notes import paid_graders
from eval_pipeline.records.values import counted
from eval_pipeline.report.phrases import some
from eval_pipeline.variants.turn_taking import user_of


def with_cost(description: str, parts: Sequence[str]) -> str:
    """The cost comes first, since Dagster's graph cuts a description short."""
    named = plain(", ".join(parts)).replace("[", "(").replace("]", ")").replace("<", "‹")
    return f"Can cost money: it pays for {named}. {description}" if parts else description


def press_job(names: VariantNames) -> str:
    return f'open the job {names.group}, press "Materialize all" and choose "All" partitions'


def no_run(names: VariantNames) -> str:
    return plain(f"{names.suite.name} has no run of {names.variant} yet. To make one, {press_job(names)}.")


def left_out(names: VariantNames) -> str:
    """Returns the notice for a variant that a launch covered and may not pay for."""
    variant = names.suite.settings.variants[names.variant]
    if variant.type == "stub":
        return plain(f"{names.variant} was not run, since it is a stub. Set allow_stub in its own job.")
    if variant.is_free:
        return no_run(names)
    free = " If it costs nothing, set `free: true` in suite.yaml." if variant.type == "python" else ""
    free = "" if (user := user_of(variant)) and user.model else free
    return plain(
        f"{names.variant} was not called, since it can cost money, and only its job starts a paid run. "
        f"To run it, {press_job(names)}.{free}"
    )


def of_report(names: VariantNames, analysis: Analysis, may_pay: bool) -> dict[str, str]:
    """The states that Dagster cannot show."""
    notices, statuses = {}, list(analysis.view.statuses.values())
    if changes := analysis.view.out_of_date:
        which = "Some of these answers" if analysis.view.run.mixed else "These answers"
        notices["out of date"] = (
            f"{which} are an older system's ({some(list(changes), 8)}). To run today's, {press_job(names)}."
        )
    if errored := statuses.count(Status.ERRORED):
        notices["errors"] = (
            f"{counted(errored, 'case')} errored. To call them again, launch the job {names.retry_job}."
        )
    if missing := statuses.count(Status.MISSING):
        notices["unfinished"] = (
            f"No call has finished for {counted(missing, 'case')}. To run them, {press_job(names)}."
        )
    if not may_pay and (unjudged_cases(analysis) or analysis.lacks_model_proposals):
        notices["not bought"] = (
            f"This was built without paying for {', '.join(paid_graders(analysis.suite))}, so some verdicts "
            f"or proposals are missing. To buy them, open the job {names.group}, select grades and the "
            'assets after it, and press "Materialize selected".'
        )
    return {label: plain(text) for label, text in notices.items()}
