"""`eval_pipeline.Suite`: a suite that is made in Python."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eval_pipeline.api import saving
from eval_pipeline.api.arguments import (
    CASES_FILE,
    given_functions,
    naming_arguments,
    settings_data,
    with_value,
)
from eval_pipeline.api.functions.describing import Description, GivenFunction
from eval_pipeline.labels.in_memory import labels_of
from eval_pipeline.labels.load import with_cases
from eval_pipeline.labels.read import read_labels
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.runtime.garbage import collecting_seldom
from eval_pipeline.runtime.secrets import notice_environment
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile, parse_settings
from eval_pipeline.tables.in_memory import memory_rows

if TYPE_CHECKING:
    import pandas as pd

FunctionOrSettings = Callable[..., Any] | Mapping[str, Any] | str
_CALL = 'Suite(name="routing", cases=frame, input=["text"], variants={"mine": answer}, checks={…})'


@dataclass(frozen=True)
class SuiteNow:
    """The suite with its functions as they are at one moment."""

    suite: Suite
    data: dict[str, Any]
    """The suite's settings as suite.yaml would hold them."""
    functions: list[tuple[GivenFunction, Description]]


class PythonSuite:
    """A suite that is made in Python, for `evaluate` and `compare`. Raises `BadInput` with all its problems.

    The cases and the settings are copied now. The functions, and what they use, are looked at by each call.

    Args:
        name: Its runs are stored under this.
        cases: A DataFrame, a list of dicts, or the path of a labelled file.
        input: The only columns that a variant sees. A function gets each as a keyword argument.
        variants: By name, a function or a variant's settings. The first is the default, and the baseline.
        checks: By name, a function or a check's settings.
        folder: Where relative paths start. By default the working folder.
        **settings: Any other key of suite.yaml, such as `modes`, or of its `cases`, such as `id`.
    """

    def __init__(
        self,
        name: str | None = None,
        cases: "pd.DataFrame | Iterable[Mapping[str, Any]] | os.PathLike[str] | str | None" = None,
        input: Sequence[str] | str = (),
        variants: Mapping[str, FunctionOrSettings] | None = None,
        checks: Mapping[str, FunctionOrSettings] | None = None,
        *,
        folder: os.PathLike[str] | str | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip() or cases is None:
            raise BadInput(f"A suite needs a name, under which its runs are stored, and cases: {_CALL}")
        self.name = name
        self.folder = Path(folder or ".").expanduser().resolve()
        if not self.folder.is_dir():
            raise BadInput(Problem(f"there is no folder {self.folder}.", "folder"))
        self._data = settings_data(
            {"name": name, "input": input, "variants": variants, "checks": checks} | settings
        )
        is_file = isinstance(cases, str | os.PathLike)
        self._rows = None if is_file else memory_rows(cases)
        if self._rows is None:
            self._data["cases"]["file"] = str(cases)
        elif self._rows.index:
            self._data["cases"].setdefault("id", self._rows.index)
        self._functions = given_functions(
            self._data, sys._getframe(1).f_globals.get("__name__", ""), self.folder
        )
        with collecting_seldom():
            self._size = len(self._now().suite.cases)

    def save(
        self, folder: os.PathLike[str] | str, *, overwrite: bool = False, incomplete: bool = False
    ) -> Path:
        """Writes the suite as a folder for the command line, the review app and Dagster. Returns its path.

        Raises `BadInput`, and writes nothing, if there is anything that it cannot write.

        Args:
            folder: It is made if need be.
            overwrite: Replace files that an earlier `save` did not write, or that were edited since.
            incomplete: Write it although some values cannot be written. A function that lacks one raises
                when it is called, until you fill that in.
        """
        now, target = self._now(), Path(folder).expanduser().resolve()
        saving.save(now.suite, now.data, now.functions, self._rows, target, overwrite, incomplete)
        return target

    def __repr__(self) -> str:
        variants, checks = (
            excerpt(", ".join(self._data[key]), 80) or "none" for key in ("variants", "checks")
        )
        return f"<Suite {self.name}: {counted(self._size, 'case')}; variants {variants}; checks {checks}>"

    def _now(self) -> SuiteNow:
        notice_environment()
        functions, problems = [], []
        for function in self._functions:
            try:
                functions.append((function, function.describe()))
            except BadInput as bad:
                problems += [Problem(p.message, ".".join(map(str, function.path[:2]))) for p in bad.problems]
        if problems:
            raise BadInput(*problems)
        references = {function.path: function.reference(described) for function, described in functions}
        data = self._data
        for path, reference in references.items():
            data = with_value(data, path, str(reference))
        with naming_arguments():
            settings = parse_settings(data, {})
            for path, reference in references.items():
                settings = with_value(settings, path, reference)
            file = SuiteFile(self.folder, settings, saved_in=saving.saved_folder(self.name, self.folder))
            suite = with_cases(file, partial(labels_of, self._rows) if self._rows else read_labels)
        notes = [note.replace(CASES_FILE, "cases", bool(self._rows)) for note in suite.notes]
        return SuiteNow(replace(suite, notes=notes), data, functions)
