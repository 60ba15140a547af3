"""Edits the modes, their judges and the slices in suite.yaml, keeping its comments."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eval_pipeline.grading.check import Check
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.suite import yaml_edit
from eval_pipeline.suite.file_edits import editing_suite_file
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.modes import NAMED_HARMS, UNCLASSIFIED, Mode


class ModeEdits:
    """The text of suite.yaml, and the modes that it is meant to hold."""

    def __init__(
        self, text: str, modes: dict[str, Mode], slices: list[str], checks: dict[str, Check]
    ) -> None:
        self.text, self.modes, self.slices, self.checks = text, dict(modes), list(slices), dict(checks)

    def set_check(self, name: str, check: Check) -> None:
        """Adds the check, or writes those of its keys that have changed."""
        before, after = (_keys_of(one) if one else {} for one in (self.checks.get(name), check))
        self.checks[name] = check
        if not before:
            self.text = yaml_edit.set_key(self.text, ["checks", name], after)
            return
        for key in (key for key in before if key not in after):
            self.text = yaml_edit.remove_key(self.text, ["checks", name, key])
        for key in (key for key in after if after[key] != before.get(key)):
            self.text = yaml_edit.set_key(self.text, ["checks", name, key], after[key])

    def add_slice(self, expression: str) -> None:
        if expression not in self.slices:
            self.slices.append(expression)
            self.text = yaml_edit.set_key(self.text, ["cases", "slices"], self.slices)

    def mode(self, name: str) -> Mode:
        if name not in self.modes:
            hint = suggest(name, self.modes)
            raise BadInput(f'There is no mode "{name}": somebody may have renamed it. {hint}')
        return self.modes[name]

    def add(self, name: str, mode: Mode) -> str:
        name = self._free(name)
        self.text = yaml_edit.set_key(self.text, ["modes", name], _written(mode))
        self.modes[name] = mode
        return name

    def change(self, name: str, **fields: Any) -> None:
        before = _written(self.mode(name))
        self.modes[name] = self.modes[name].model_copy(update=fields)
        after = _written(self.modes[name])
        for key in fields:
            if key in after and after[key] != before.get(key):
                self.text = yaml_edit.set_key(self.text, ["modes", name, key], after[key])
            elif key in before and key not in after:
                self.text = yaml_edit.remove_key(self.text, ["modes", name, key])

    def rename(self, old: str, new: str) -> str:
        self.mode(old)
        new = self._free(new, besides=old)
        self.text = yaml_edit.rename_key(self.text, ["modes", old], new)
        self.modes = {new if name == old else name: mode for name, mode in self.modes.items()}
        return new

    def remove(self, name: str, merged_into: str | None = None) -> None:
        self.mode(name)
        remark = f'(of "{name}", ' + (f'now part of "{merged_into}")' if merged_into else "a removed mode)")
        heir = ["modes", merged_into] if merged_into else None
        self.text = yaml_edit.remove_key(self.text, ["modes", name], " ".join(remark.split()), heir)
        del self.modes[name]

    def use_one_scale(self) -> None:
        """Where some harms are numbers, gives the others as numbers too. No mode's weight changes."""
        if any(isinstance(mode.harm, int | float) for mode in self.modes.values()):
            for name, mode in list(self.modes.items()):
                if isinstance(mode.harm, str):
                    self.change(name, harm=float(NAMED_HARMS[mode.harm]))

    def _free(self, name: str, besides: str | None = None) -> str:
        name = " ".join(name.split())
        if fold(name) in ("", UNCLASSIFIED):
            raise BadInput(f'A mode needs a name other than "{UNCLASSIFIED}". Say why such cases fail.')
        if any(fold(other) == fold(name) for other in self.modes if other != besides):
            raise BadInput(f'There is a mode "{name}" already. Pick another name, or merge the two.')
        return name


@contextmanager
def editing_modes(folder: Path) -> Iterator[ModeEdits]:
    """Edits the file as it is now, and writes all the edits or none. Raises `BadInput`."""
    with editing_suite_file(folder) as file:
        settings = file.settings
        edits = ModeEdits(file.text, settings.modes, settings.cases.slices, settings.checks)
        yield edits
        edits.use_one_scale()
        for name, mode in edits.modes.items():
            if mode.check not in (None, *edits.checks) and mode != settings.modes.get(name):
                raise BadInput(
                    f'There is no check "{mode.check}". {suggest(str(mode.check), settings.checks)}'
                )
        cases = settings.cases.model_copy(update={"slices": edits.slices})
        file.text, file.changed = edits.text, {"modes": edits.modes, "cases": cases, "checks": edits.checks}


def _keys_of(check: Check) -> dict[str, Any]:
    """Returns a check's keys as they are to be written: the type first, and the long ones last."""
    keys = check.model_dump(mode="json", exclude_unset=True)
    return {
        key: keys[key] for key in sorted(keys, key=lambda key: (key != "type", key in ("rubric", "examples")))
    }


def _written(mode: Mode) -> dict[str, Any]:
    fields = mode.model_dump(exclude_defaults=True)
    if isinstance(mode.harm, float) and mode.harm.is_integer():
        fields["harm"] = int(mode.harm)
    return fields
