"""`Suite`'s arguments as the settings of suite.yaml, and suite.yaml's problems as those of arguments."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from eval_pipeline.api.functions.describing import GivenFunction
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import digest
from eval_pipeline.suite.settings import Cases, SuiteSettings
from eval_pipeline.suite.suite_file import FILE, slug

CASES_FILE = "cases.jsonl"
_EXAMPLES = {
    "variants": 'variants={"mine": answer}',
    "checks": 'checks={"right": lambda output, label: output == label}',
}


def settings_data(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What suite.yaml would hold, with callables still in it. A key of `cases` is an argument of its own."""
    known = [*Cases.model_fields, *SuiteSettings.model_fields, "folder"]
    known = [key for key in known if key not in ("file", "asset", "follow")]
    problems = [
        Problem(f"Suite takes no such argument. {suggest(key, known)}", key)
        for key in arguments
        if key not in known
    ]
    data: dict[str, Any] = {"name": arguments["name"], "cases": {"file": CASES_FILE}}
    for key, value in arguments.items():
        (data["cases"] if key in Cases.model_fields else data)[key] = _copied(value)
    for section, example in _EXAMPLES.items():
        if not isinstance(given := data.get(section) or {}, dict):
            problems.append(Problem(f"give each a name, as in {example}.", section))
            continue
        data[section] = {str(name): _with_type(entry) for name, entry in given.items()}
        problems += [
            Problem(
                f"it must be a function, not yet called, or a dict of settings, as in {example}.",
                f"{section}.{n}",
            )
            for n, entry in data[section].items()
            if not isinstance(entry, dict)
        ]
    if not arguments.get("variants"):
        problems.append(Problem(f"there is none. Add one, as in {_EXAMPLES['variants']}.", "variants"))
    if problems:
        raise BadInput(*problems)
    return data


def given_functions(data: dict[str, Any], caller: str, folder: Path) -> list[GivenFunction]:
    """The callables among the settings, each with a file of its own."""
    found: list[GivenFunction] = []
    for section, kind in (("variants", "variant"), ("checks", "check")):
        for name, entry in data[section].items():
            tools = entry.get("tools") if kind == "variant" and isinstance(entry.get("tools"), list) else []
            places: list[tuple[Any, tuple[str | int, ...]]] = [
                (entry.get(k), (k,)) for k in ("function", "setup")
            ]
            places += [(tool, ("tools", at)) for at, tool in enumerate(tools)]
            if kind == "variant" and isinstance(user := entry.get("user"), dict):
                places.append((user.get("function"), ("user", "function")))
            ignored = entry.get("ignore") if isinstance(entry.get("ignore"), list) else []
            for value, keys in places:
                if not callable(value):
                    continue
                role: Any = "tool" if keys[0] == "tools" else kind
                own = {"variant": "answer", "check": slug(name)}.get(role) or getattr(value, "__name__", "")
                if role == "tool" and not own.isidentifier():
                    message = "a model sees a tool's name, and this one has none. Define it with def."
                    raise BadInput(Problem(message, f"{section}.{name}.tools"))
                stem = f"{kind}_{slug(name)}" + {"setup": "_setup", "user": "_user", "tools": f"_{own}"}.get(
                    str(keys[0]), ""
                )
                if any(other.file.lower() == f"{stem}.py".lower() for other in found):
                    stem += f"_{digest([name, keys])[:6]}"
                path = (section, name, *keys)
                found.append(GivenFunction(value, path, role, f"{stem}.py", own, caller, ignored, folder))
    return found


def with_value(holder: Any, path: tuple[str | int, ...], value: Any) -> Any:
    """A copy of settings, or of their data, with one value replaced. Nothing is validated."""
    if not path:
        return value
    key: Any = path[0]
    if isinstance(holder, list):
        return [with_value(item, path[1:], value) if at == key else item for at, item in enumerate(holder)]
    if isinstance(holder, dict):
        return holder | {key: with_value(holder[key], path[1:], value)}
    return holder.model_copy(update={key: with_value(getattr(holder, key), path[1:], value)})


@contextmanager
def naming_arguments() -> Iterator[None]:
    """Rewords errors to name Python arguments, in place of suite.yaml's keys and the flags."""
    try:
        yield
    except BadInput as bad:
        raise BadInput(*map(_of_argument, bad.problems)) from None


def _of_argument(problem: Problem) -> Problem:
    message = problem.message.replace("cases.input", "input").replace("input: [text]", 'input=["text"]')
    message = re.sub(r"`eval-pipeline run SUITE --variant (.+?)`", r'evaluate(suite, "\1")', message)
    message = message.replace("`eval-pipeline run SUITE`", "evaluate(suite)").removeprefix(f"{FILE}: ")
    if problem.file != FILE:
        return replace(problem, message=message)
    return Problem(message, (problem.column or "").removeprefix("cases.") or None)


def _with_type(entry: Any) -> Any:
    if callable(entry) or (isinstance(entry, str) and ":" in entry):
        return {"type": "python", "function": entry}
    return {"type": "python"} | entry if isinstance(entry, dict) and "function" in entry else entry


def _copied(value: Any) -> Any:
    """Returns a copy in YAML's types, so that a later change to what was given does not reach the suite."""
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): _copied(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return _copied(value.tolist()) if callable(getattr(type(value), "tolist", None)) else value
