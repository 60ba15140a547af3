"""Notes and decisions as a spreadsheet. Each row's key remembers what the row held."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.records.values import as_text, digest, excerpt, unwrapped
from eval_pipeline.review.browsing import ReviewedResult, reviewed_at
from eval_pipeline.review.open_suite import Review
from eval_pipeline.tables.write import table_bytes
from eval_pipeline.triage.decisions import Decision, in_words

DECIDED = ("modes", "label_wrong", "flagged", "step")
_SHOWN = ("case", "run", "type", "input", "expected", "output", "reason", "proposed")
COLUMNS = (*_SHOWN, "disagreement", *DECIDED, "notes", "author", "key")
_CELL_CHARACTERS = 2000


@dataclass(frozen=True)
class RowKey:
    case: str
    """The `case_mark`, since a spreadsheet may rewrite an id."""
    hashes: tuple[str | None, str | None, str | None]
    cells: dict[str, str]
    """The `mark` of each of `DECIDED`."""
    annotations: list[str]
    """The `mark` of the id of each decision and note that the row shows."""
    failed_on: str | None = None
    """If its result had failed, the hash of its labels."""

    def __str__(self) -> str:
        first, second, trace = (part or "" for part in self.hashes)
        rest = trace, ".".join(self.annotations), self.failed_on or ""
        return "/".join([self.case, first, second, *self.cells.values(), *rest])

    @classmethod
    def read(cls, text: str) -> "RowKey | None":
        """The keys of release 1 end after the cells."""
        match text.split("/"):
            case [case, first, second, a, b, c, d, *rest] if len(rest) in (0, 3):
                trace, ids, failed_on = rest or ("", "", "")
                cells = dict(zip(DECIDED, (a, b, c, d), strict=True))
                return cls(
                    case,
                    (first or None, second or None, trace or None),
                    cells,
                    ids.split("."),
                    failed_on or None,
                )
        return None


def export_sheet(review: Review) -> tuple[bytes, int]:
    """A CSV file and its number of rows: the run's failures, its passed sample, and all that is annotated."""
    places, decisions, labels = review.places, review.decisions, review.suite.label_columns()
    annotated = {i for case_id in decisions.by_case for i in places.get(case_id or "", {}).values()}
    listed, rows = dict.fromkeys([*review.findings, *review.row_index.passed_sample]), {}
    for index in [*listed, *sorted(annotated.difference(listed))]:
        key = review.view.rows[index].output_key
        if (index in listed or decisions.on(key)) and key not in rows:
            rows[key] = {"run": review.view.run.name} | _shown(reviewed_at(review, index), labels)
    covered = set(map(decisions.key_of, rows))
    runs = {said.output_key: said.run for said in decisions.active}
    rows |= {key: {"run": runs.get(key)} for key in decisions.by_output if key not in covered}
    failed = {review.view.rows[i].output_key: Seen.of(review, i).failed_on for i in review.findings}
    table = [
        shown | _decided(key, decisions.on(key) or Decision(), failed.get(key)) for key, shown in rows.items()
    ]
    columns = {name: [row.get(name) for row in table] for name in COLUMNS}
    return table_bytes(columns, Path("sheet.csv")), len(table)


def cells_of(decision: Decision) -> dict[str, Any]:
    return {name: getattr(decision, name) for name in DECIDED} | {"label_wrong": decision.label_wrong or None}


def modes_cell(modes: list[str]) -> str:
    return ("\n" if any(";" in mode for mode in modes) else "; ").join(modes)


def mark(value: Any) -> str:
    return digest(value)[:6]


def case_mark(case_id: str | None) -> str:
    return "k" + digest(case_id)[:12]


def _shown(reviewed: ReviewedResult, labels: list[str]) -> dict[str, Any]:
    case, result, grades = reviewed.row.case, reviewed.row.result, reviewed.graded.grades.items()
    reasons = [f"{name}: {g.reason}" for name, g in grades if g.outcome in ("failed", "ungraded")]
    cells = {
        "input": unwrapped(case.inputs),
        "expected": unwrapped({name: case.row[name] for name in labels}) if labels else None,
        "output": result and result.output,
        "reason": "; ".join(reasons) if reviewed.row.answered else result and result.error,
    }
    kind = (reviewed.finding and reviewed.finding.type) or reviewed.outcome
    texts = {name: excerpt(as_text(cell), _CELL_CHARACTERS) for name, cell in cells.items()}
    return {"type": kind, "proposed": reviewed.proposed, **texts}


def _decided(key: OutputKey, decision: Decision, failed_on: str | None) -> dict[str, Any]:
    cells, shown = cells_of(decision), [said.id for said in (*decision.history, *decision.notes)]
    sides = (said for clash in decision.clashes for said in (decision.opposing(clash), clash))
    marks = {name: mark(value) for name, value in cells.items()}
    authors = filter(None, dict.fromkeys([decision.author, *(note.author for note in decision.notes)]))
    return cells | {
        "case": key[0],
        "disagreement": "\n".join(dict.fromkeys(f"{said.author}: {in_words(said)}" for said in sides)),
        "modes": modes_cell(decision.modes),
        "notes": "\n\n".join(note.note or "" for note in decision.notes),
        "author": ", ".join(authors),
        "key": str(
            RowKey(
                case_mark(key[0]),
                key[1:],
                marks,
                list(dict.fromkeys(map(mark, shown))),
                failed_on or decision.failed_on,
            )
        ),
    }
