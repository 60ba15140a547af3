"""What `improve` came to, and what its dry run says."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from eval_pipeline.records.values import counted
from eval_pipeline.report import phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.document import Diff, Document, Note, Section, Tone, notes
from eval_pipeline.report.report import FORMAT, Report
from eval_pipeline.report.verification import FixVerdict, Verification
from eval_pipeline.report.verification_document import verdict_section


@dataclass(frozen=True, repr=False)
class Improvement:
    """The best rewrite of a prompt, and the verdict on it."""

    verification: Verification
    """Without a `prompt`, it is of the system against itself."""
    prompt: str | None
    """None if no rewrite beat the original on the shown cases."""
    place: str
    diff: list[str]
    rewrites: int
    refused: int
    cut_short: str | None
    """Why the search ended before its last round, unless it had nothing left to gain."""
    cost: Cost
    """The search, its judges, its rewriter and its proof, over all its starts."""
    applied: bool = False
    not_saved: str | None = None
    """Why a better prompt could not be applied."""

    @property
    def verdict(self) -> FixVerdict:
        return self.verification.verdict

    @property
    def comparison(self) -> Comparison:
        return self.verification.comparison

    @property
    def report(self) -> Report:
        return self.verification.report

    def exit_code(self) -> int:
        """0 if the prompt is shown to be better; 1 if it is worse or its gain did not carry over; else 3."""
        return 3 if self.not_saved else self.verification.exit_code()

    def to_json(self) -> dict[str, Any]:
        """Outside scripts rely on these keys: add to them, and never take one away."""
        search = {"rewrites": self.rewrites, "refused": self.refused, "cut_short": self.cut_short}
        own = {"prompt": self.prompt, "diff": "\n".join(self.diff), "applied": self.applied, "search": search}
        return self.verification.to_json() | own | {"not_saved": self.not_saved, "cost": self.cost.to_json()}

    def __getitem__(self, key: str) -> Any:
        """A key of the JSON."""
        return self.to_json()[key]


def improvement_document(found: Improvement) -> Document:
    verdict = verdict_section(found.verification, found.cost, _next_step(found))
    if found.prompt is None:
        verdict = replace(verdict, blocks=verdict.blocks[-2:])
    refused = f", of which {found.refused:,} refused" if found.refused else ""
    stop = found.cut_short and f"The search stopped early: {found.cut_short.rstrip('.')}."
    diff = [Diff(found.place, found.diff)] if found.diff else []
    run = found.report.run
    return Document.of(
        f"{run.suite}, variant {run.variant}: {counted(found.rewrites, 'rewrite')}{refused}",
        "",
        Section("prompt", "", [*notes([stop], Tone.UNSURE), *diff]),
        verdict,
    )


def _next_step(found: Improvement) -> str:
    if found.applied:
        return f"Saved to {found.place}."
    if found.not_saved:
        return f"It was not saved. {found.not_saved}"
    if found.exit_code() == 0:
        return "No file was changed. The same command with --apply saves this, and pays for nothing again."
    return "No file was changed. To fix it by hand, use `eval-pipeline run` and then `eval-pipeline brief`."


@dataclass(frozen=True)
class SearchForecast:
    suite: str
    variant: str
    place: str
    mode: str | None
    shown: int
    held_out: int
    rewrites: int
    most_calls: int
    """Of the system, without rechecks."""
    usd_a_call: float | None
    """With its judges, in the stored run. None without one."""
    spent_usd: float
    max_cost: float

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "dry_run": True, **asdict(self)}

    def document(self) -> Document:
        cost = "There is no finished run of today's system, so what a call costs is not known yet."
        if self.usd_a_call is not None:
            total = phrases.dollars(self.usd_a_call * self.most_calls)
            cost = (
                f"At the stored run's known cost a call, those would be about {total}, besides the rewriter."
            )
        lines = [
            f"It would rewrite {self.place}{f', aiming at {self.mode}' if self.mode else ''}.",
            f"It would search on {counted(self.shown, 'case')}, and prove on {self.held_out:,} others.",
            f"That is at most {counted(self.rewrites, 'rewrite')} and {self.most_calls:,} calls.",
            cost,
            f"The cap is {phrases.dollars(self.max_cost)}, with {phrases.dollars(self.spent_usd)} spent.",
        ]
        title = f"Dry run of {self.suite}, variant {self.variant}. Nothing was called."
        return Document.of(title, "", Section("forecast", "", [Note(line) for line in lines]))
