"""Reads suite.yaml, and says on which line a mistake is."""

import re
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from eval_pipeline.grading.checks.kinds import CHECKS
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.settings import descriptions
from eval_pipeline.records.values import digest, excerpt
from eval_pipeline.runtime.secrets import notice_environment
from eval_pipeline.suite.settings import LARGEST_SETTING, MOST, SuiteSettings
from eval_pipeline.tables.documents import load_yaml
from eval_pipeline.tables.yaml_text import KeyPath
from eval_pipeline.variants.kinds import VARIANTS
from eval_pipeline.variants.variant import Variant

FILE = "suite.yaml"
REGRESSIONS = "regressions"
"""The folder, inside a log's, of the suite that is drafted around its regression cases."""
_OF_ANY_SIZE = {"value", "output", "body", "threshold", "tolerance"}
"""The keys whose numbers are the user's own data, or are only compared with it."""


@dataclass(frozen=True)
class SuiteFile:
    """A suite's settings, without its cases."""

    folder: Path
    settings: SuiteSettings
    lines: Mapping[KeyPath, int] = field(default_factory=dict)
    saved_in: Path | None = None
    """Set for a suite that was made in Python, whose `folder` is only where its paths start."""

    @property
    def own_folder(self) -> Path:
        """The folder that holds its annotations, and that its runs belong to."""
        return self.saved_in or self.folder

    @property
    def name(self) -> str:
        return self.settings.name or self.folder.name

    def variant(self, name: str | None) -> tuple[str, Variant]:
        """The named variant, or else the first."""
        variants = self.settings.variants
        name = next(iter(variants), "") if name is None else name
        if name not in variants:
            raise BadInput(f'{self.name} has no variant "{name}". {suggest(name, variants)}')
        return name, variants[name]

    def with_settings(self, **changed: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changed))

    def problem(self, message: str, *path: str | int) -> Problem:
        return _problem(message, path, self.lines)


def slug(name: str) -> str:
    """The name as Dagster allows it. One with no Latin letter or digit gets a hash."""
    latin = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    text = re.sub(r"[^A-Za-z0-9_]+", "_", latin)
    return text if text.strip("_") else f"x{digest(name)[:8]}"


def read_suite_file(folder: Path | str) -> SuiteFile:
    """Raises `BadInput` with every key that is unknown, absent or of the wrong kind."""
    given = Path(folder).expanduser()
    found = (given.parent if given.name == FILE else given).resolve()
    if not (found / FILE).is_file():
        remedy = "Name a suite's folder, or make one with `eval-pipeline init DIR`."
        raise BadInput(f"There is no {FILE} in {given}. {remedy}")
    data, lines = load_yaml(found / FILE, FILE, _is_a_right_answer)
    return SuiteFile(found, parse_settings(data, lines), lines)


def _is_a_right_answer(path: KeyPath) -> bool:
    """Whether the path is a check's `value`, or an item of it."""
    return path[:1] == ("checks",) and path[2:3] == ("value",) and all(type(key) is int for key in path[3:])


def parse_settings(data: Any, lines: Mapping[KeyPath, int]) -> SuiteSettings:
    notice_environment()
    if not isinstance(data, dict):
        raise BadInput(Problem("it must hold keys such as cases, variants and checks.", FILE, 1))
    try:
        settings = SuiteSettings.model_validate(data)
    except ValidationError as invalid:
        problems: dict[KeyPath, Problem] = {}
        for error in invalid.errors():
            path, model = _locate(error["loc"], data)
            message = _explain(error, model)
            if error["type"] == "missing":
                path = (*path, error["loc"][-1])
            # A value that may be of several kinds fails once for each.
            if (earlier := problems.get(path)) and error["msg"].startswith("Input should be"):
                kind = re.sub(r"^Input should be|, (unable|got) .*", "", error["msg"])
                message = earlier.message.replace(", not ", f", or{kind}, not ", 1)
            problems[path] = _problem(message, path, lines)
        raise BadInput(*sorted(problems.values(), key=lambda problem: problem.line or 0)) from None
    # Not a rule of the models, since a stored run must open whatever its settings were.
    if absurd := [_problem(message, path, lines) for path, message in _absurd_numbers(settings, ())]:
        raise BadInput(*absurd)
    return settings


def _absurd_numbers(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yields each setting that is so large that sums of it would overflow, or that would exhaust memory."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _absurd_numbers(item, (*path, key))
    elif isinstance(value, BaseModel):
        for key, item in value:
            most = MOST.get(key, LARGEST_SETTING)
            if type(item) in (int, float) and key not in _OF_ANY_SIZE and abs(item) > most:
                yield (*path, key), f'it must be at most {most:,}, not "{excerpt(item, 40)}".'
            yield from _absurd_numbers(item, (*path, key))


def _problem(message: str, path: KeyPath, lines: Mapping[KeyPath, int]) -> Problem:
    line = next((lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in lines), None)
    return Problem(message, FILE, line, ".".join(key for key in path if isinstance(key, str)) or None)


def _locate(location: KeyPath, data: Any) -> tuple[KeyPath, type[BaseModel]]:
    """The part of pydantic's location that is in the file, and the model that its last key belongs to."""
    path: list[str | int] = []
    model: type[BaseModel] = SuiteSettings
    for key in location:
        if len(path) == 2 and (kind := _kinds(path[0]).get(str(key))) and model is SuiteSettings:
            model = kind
        elif (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            known = model.model_fields.get(str(key))
            inner = list(models_in(known.annotation)) if known else []
            data = data[int(key)] if isinstance(data, list) else data[key]
            model = inner[0] if len(inner) == 1 else model
            path.append(key)
    return tuple(path), model


def _kinds(section: str | int) -> dict[str, type[BaseModel]]:
    kinds: Any = {"checks": CHECKS, "variants": VARIANTS}.get(str(section), ())
    return {typing.get_args(kind.model_fields["type"].annotation)[0]: kind for kind in kinds}


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if (
        typing.get_origin(annotation) is None
        and isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
    ):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    key, section = str(error["loc"][-1]), error["loc"][0]
    match error["type"]:
        case "extra_forbidden":
            return f'no key "{key}". {suggest(key, model.model_fields)}'
        case "missing":
            return f"this key is missing. Add it. {descriptions(model).get(key, '')}".strip()
        case "union_tag_invalid":
            tag = str(error["ctx"]["tag"])
            return f'no {str(section)[:-1]} type "{tag}". {suggest(tag, _kinds(section))}'
        case "union_tag_not_found":
            return f"it needs a `type`. Use one of: {', '.join(_kinds(section))}."
        case "value_error":
            return error["msg"].removeprefix("Value error, ").rstrip(".") + "."
        case "model_type" | "dict_type" | "model_attributes_type":
            return f'it must hold keys with values, not "{excerpt(error["input"], 40)}".'
    return f'{error["msg"].replace("Input should", "it must")}, not "{excerpt(error["input"], 40)}".'
