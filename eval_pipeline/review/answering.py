"""Records the right answers that a person gave to logged results, in the app or in a sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eval_pipeline.follow.regression_cases import Added, Form, NewCase, add_regressions
from eval_pipeline.follow.regression_suite import draft_regression_suite
from eval_pipeline.grading.rows import Row
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, counted, digest, excerpt
from eval_pipeline.review.browsing import reviewed_at
from eval_pipeline.review.open_suite import Review
from eval_pipeline.suite.suite_file import SuiteFile


@dataclass(frozen=True)
class SavedAnswers:
    added: list[Added]
    unanswered: int
    """How many cases were left blank, and so were not added."""
    notes: list[str]

    def __str__(self) -> str:
        new, known = sum(one.new for one in self.added), sum(not one.new for one in self.added)
        said = [f"Added {counted(new, 'case')}{f' to {self.added[0].file}' if self.added else ''}."]
        if known:
            said.append(f"It had {known:,} already.")
        if self.unanswered:
            said.append(f"Left out {counted(self.unanswered, 'case')} with no answer.")
        if kept := [one.case_id for one in self.added if one.differs]:
            said.append(
                f"The file has another answer for {counted(len(kept), 'case')}, and keeps it: "
                f"{excerpt(', '.join(kept), 200)}. To change one, edit the file."
            )
        return "\n".join([" ".join(said), *self.notes])


def input_mark(row: Row) -> str:
    """A short name of the case's inputs, which a spreadsheet leaves as it is."""
    return "k" + digest(row.case.inputs)[:12]


def result_mark(row: Row) -> str:
    """Names all that a person saw of a result, so that no answer is given to another."""
    return f"{input_mark(row)}.{digest([row.case.id, row.result and row.result.output])[:12]}"


def replies_in(row: Row) -> int:
    return len(row.result.turns or [None]) if row.result else 0


def new_case(review: Review, index: int, values: Mapping[str, str], where: Problem | None = None) -> NewCase:
    reviewed = reviewed_at(review, index)
    modes = reviewed.finding.confirmed if reviewed.finding else ()
    note = "\n".join(said.note or "" for said in reviewed.decision.notes)
    return NewCase(reviewed.row.case, values, review.view.run.name, modes, note, where)


def given_values(form: Form, row: Row, typed: Mapping[str, str], output_is_right: bool) -> dict[str, str]:
    """The cells that were filled in. The output is among them only if the person said that it is right."""
    values = {
        field.name: typed[field.name] for field in form.open_fields if typed.get(field.name, "").strip()
    }
    if output_is_right and form.label:
        if replies_in(row) > 1:
            raise BadInput(
                "the output ends a conversation, but the case is only its first message. Answer that."
            )
        output = as_text(row.answered and row.answered.output)
        if values.get(form.label, output).strip() != output.strip():
            raise BadInput(
                f"the output is marked as right, but {form.label} differs from it. Clear one of them."
            )
        values[form.label] = output
    return values


def save_answers(suite: SuiteFile, cases: Sequence[NewCase], unanswered: int = 0) -> SavedAnswers:
    """Adds all the cases to the labelled suite, which is drafted if need be; or raises `BadInput`."""
    if not cases:
        return SavedAnswers([], unanswered, [])
    added = add_regressions(suite, cases)
    return SavedAnswers(added, unanswered, draft_regression_suite(suite))
