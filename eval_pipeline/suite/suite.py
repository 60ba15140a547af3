"""A suite with its cases."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from eval_pipeline.expressions.frame import Frame, Unevaluable, truth
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.labels import Label, label_text
from eval_pipeline.grading.rows import case_frame, is_about_cases
from eval_pipeline.models.prices import Prices
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.settings import MAY_HOLD_SECRETS
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.secrets import concealed
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite_file import SuiteFile


@dataclass(frozen=True, kw_only=True)
class Suite(SuiteFile):
    cases: list[Case]
    columns: list[str]
    pins: dict[str, Any]
    """What each check needs from the folder."""
    notes: list[str] = field(default_factory=list)
    held_today: frozenset[str] | None = None
    """For a stored run's cases, those that are held out now."""

    @cached_property
    def holdout(self) -> frozenset[str]:
        """The ids of the cases that are never shown. Raises `ValueError` for an expression that is wrong."""
        if self.held_today is not None:
            return self.held_today
        if isinstance(rule := self.settings.cases.holdout, str):
            pairs = zip(self.cases, self.frame.evaluate(rule), strict=True)
            return frozenset(case.id for case, value in pairs if truth(value))
        ids = (case.id for case in self.cases) if rule else ()
        return frozenset(one for one in ids if int(digest(["holdout", one])[:12], 16) < (rule or 0) * 16**12)

    @property
    def shown_cases(self) -> list[Case]:
        return [case for case in self.cases if case.id not in self.holdout]

    def refuse_held_out(self, case_id: str) -> None:
        if case_id in self.holdout:
            raise BadInput(
                f"Case {case_id} is in the holdout, so it is neither shown nor run alone. Pick another."
            )

    @cached_property
    def asset_version(self) -> str | None:
        """A hash of the cases, if they come from an asset. It is the data version of `labels`."""
        return (
            digest([[c.id, c.input_hash, c.row] for c in self.cases]) if self.settings.cases.asset else None
        )

    @cached_property
    def frame(self) -> Frame:
        return case_frame(self.cases, self.columns)

    @cached_property
    def prices(self) -> Prices:
        return Prices(self.settings.prices)

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """Returns each label check's classes: the labels that occur, and the vocabulary of its column."""
        found = {}
        for name, check in self.settings.checks.items():
            if isinstance(check, Label):
                column = self.settings.cases.columns.get(check.expected)
                labels = [v for v in self.frame.evaluate(check.expected) if not isinstance(v, Unevaluable)]
                found[name] = check.classes([*labels, *(column and column.values or ())])  # noqa: RUF021
        return found

    @cached_property
    def metric_parts(self) -> dict[str, list[str]]:
        """What a check has metrics for each of: a label check's classes, or an extraction's fields."""

        def shown_labels(expected: str) -> list[Any]:
            labels = zip(self.cases, self.frame.evaluate(expected), strict=True)
            return [label for case, label in labels if case.id not in self.holdout]

        fields = {
            name: check.names(shown_labels(check.expected) if check.expected else [check.value])
            for name, check in self.settings.checks.items()
            if isinstance(check, Fields)
        }
        return self.classes | fields

    @property
    def case_slices(self) -> list[str]:
        """The slices that are about the cases alone, and so are the same in every run."""
        return [text for text in self.settings.cases.slices if is_about_cases(text, self.columns)]

    def label_columns(self, only_classes: bool = False) -> list[str]:
        """The columns that checks take the right answer from; or of them, those that hold classes."""
        cases = self.settings.cases
        checks = [c for c in self.settings.checks.values() if isinstance(c, Label) or not only_classes]
        expressions = [text for check in checks if (text := check.expressions().get("expected"))]
        named = [str(path[0]) for text in expressions for path in self.frame.paths(text) if len(path) == 1]
        named += [name for name, column in cases.columns.items() if column.values]
        return [
            n for n in dict.fromkeys(named) if n in self.columns and n not in (*cases.input, cases.id or "id")
        ]

    def class_counts(self) -> dict[str, dict[str, int]]:
        """Returns, for each column that holds classes, how many cases have each."""
        cases, checks = self.settings.cases, self.settings.checks.values()
        declared = [
            name for name, c in cases.columns.items() if c.values or c.min_per_value or c.type == "bool"
        ]
        expected = [
            c.expected
            for c in checks
            if isinstance(c, Label) and (c.expected in self.columns or not declared)
        ]
        return {
            name: dict(
                Counter(label_text(value) or "(empty)" for value in self.frame.evaluate(name)).most_common()
            )
            for name in dict.fromkeys([*declared, *self.case_slices, *expected])
        }

    def snapshot(self) -> dict[str, Any]:
        """All that grading needs, as JSON. It leaves out the variants, which may hold secrets."""
        kept = {"cases", "checks", "failure_types", "modes", "gates", "run", "triage", "evidence", "prices"}
        settings = self.settings.model_dump(mode="json", include=kept, exclude_unset=True)
        return {
            "settings": {"name": self.name, **_concealed(self.settings, settings)},
            "columns": self.columns,
            "pins": self.pins,
            "cases": [[c.id, c.input_hash, c.row, _inputs_beside_the_row(c), c.paths] for c in self.cases],
        }

    @classmethod
    def from_snapshot(cls, folder: Path, snapshot: dict[str, Any]) -> Self:
        settings = SuiteSettings.model_validate(snapshot["settings"])
        cases = [
            Case(
                case_id,
                row,
                {name: row[name] for name in settings.cases.input} | read,
                input_hash,
                paths=tuple(paths),
                for_user=tuple(name for name in read if name not in settings.cases.input),
            )
            for case_id, input_hash, row, read, paths in snapshot["cases"]
        ]
        return cls(folder, settings, cases=cases, columns=snapshot["columns"], pins=snapshot["pins"])


def _concealed(model: Any, dumped: Any) -> Any:
    """Returns the JSON of settings, without the secrets in the keys that are marked `MAY_HOLD_SECRETS`."""
    if not isinstance(dumped, dict) or not isinstance(model, BaseModel | dict):
        return dumped
    fields = type(model).model_fields if isinstance(model, BaseModel) else {}
    marked = {key for key, field in fields.items() if MAY_HOLD_SECRETS in field.metadata}
    parts = dict(model)
    return {k: concealed(v) if k in marked else _concealed(parts.get(k), v) for k, v in dumped.items()}


def _inputs_beside_the_row(case: Case) -> dict[str, Any]:
    """Returns the case's inputs that the row and `cases.input` do not give."""
    return {k: v for k, v in case.inputs.items() if v != case.row[k] or k in case.for_user}
