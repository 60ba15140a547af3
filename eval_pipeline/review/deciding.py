"""The app's ways of deciding: one output, a group of proposals, a disagreement, and notes as they are
typed.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.browsing import acceptable
from eval_pipeline.review.open_suite import Review
from eval_pipeline.store.annotations import append_annotations, editing, read_annotations
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.decisions import Decision, Decisions, Shown, topics_of


def decide(suite: SuiteFile, seen: Seen, author: str, **said: Any) -> Annotation:
    append_annotations(suite.folder, saved := seen.decision(author, suite.settings.modes, **said))
    return saved


def accept_proposals(review: Review, shown: Sequence[tuple[int, str]], author: str) -> list[Annotation]:
    """Confirms each row as the mode that it was shown with, unless somebody has decided it meanwhile."""
    still = set(acceptable(review, [index for index, _ in shown]))
    modes = review.settings.modes
    chosen = {
        Seen.of(review, i): Shown(mode, review.shown(review.findings[i]).proposer, fair=False)
        for i, mode in shown
        if i in still and mode in modes
    }
    said = [seen.decision(author, modes, one, [one.proposed or ""]) for seen, one in chosen.items()]
    append_annotations(review.suite.folder, *said)
    return said


def settle(suite: SuiteFile, seen: Seen, author: str, keep: str) -> Annotation:
    """Ends a disagreement. `keep` is the id of the decision that is to count, of those that `seen` saw."""
    with editing(suite.folder):
        decision = (
            Decisions(read_annotations(suite.folder)[0], suite.settings.modes).on(seen.key) or Decision()
        )
        if not decision.clashes or {said.id for said in decision.history} != set(seen.saw):
            raise BadInput("Somebody has just decided this case again. Reload the page.")
        kept = next((decision.after(said) for said in decision.clashes if said.id == keep), decision)
        said = {"modes": kept.modes, "flagged": kept.flagged, "label_wrong": kept.label_wrong}
        return decide(suite, replace(seen, failed_on=kept.failed_on), author, step=kept.step or 0, **said)


def is_only_a_note(said: Annotation) -> bool:
    """Whether a new wording can replace it without taking a decision along."""
    return said.act is Act.DECISION and not topics_of(said)


def save_note(
    folder: Path, seen: Seen, author: str, text: str, draft: str, version: int, rewords: str | None = None
) -> bool:
    """Saves one version of the note being typed in one box, and says whether that took a new line.

    `draft` names the box, and `rewords` the note that it opened with. Versions may come twice or out of
    order. A box only ever replaces its own text, so two tabs that type at once leave two notes.
    """
    with editing(folder):
        everything = read_annotations(folder)[0]
        prefix = f"{draft}-"
        own = {int(n): a for a in everything if (n := a.id.removeprefix(prefix)) != a.id and n.isdecimal()}
        if own and max(own) >= version:
            return False
        named = {author, *((a.details or {}).get("was") for a in everything if a.author == author)}
        opened = (
            a
            for a in everything
            if (a.id, a.case_id) == (rewords, seen.case_id) and a.author in named and is_only_a_note(a)
        )
        earlier = own[max(own)] if own else next(opened, None)
        if text.strip() == ((earlier and earlier.note) or ""):
            return False
        # A note that names no trace goes on holding for every trace with that output.
        about = replace(seen, trace_hash=earlier.trace_hash) if earlier else seen
        replaces, details = (earlier.id, earlier.details) if earlier else (None, None)
        said = about.annotation(
            author, note=text.strip(), replaces=replaces, details=details, id=f"{prefix}{version}"
        )
        append_annotations(folder, said)
    return True
