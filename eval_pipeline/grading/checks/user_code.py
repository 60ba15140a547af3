"""What a check's own code is given, and how a change to that code shows."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from eval_pipeline.grading.check import Item
from eval_pipeline.records.grade import NO_TRACE, Grade
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.variants.sources import function_problem, parameters, source_files, written_code


def code_hash(folder: Path, files: Iterable[Path], watch: list[str]) -> str:
    """A hash of the files and of those that the globs match, which moving the folder does not change."""
    paths = set(files)
    for glob in watch:
        matches = [] if not glob or Path(glob).anchor else [p for p in folder.glob(glob) if p.is_file()]
        if not matches:
            raise BadInput(Problem(f'watch: nothing in the suite\'s folder matches "{glob}".'))
        paths.update(path for path in matches if "__pycache__" not in path.parts)
    return digest(sorted((path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in paths))


def pin_function(folder: Path, function: str, watch: list[str]) -> dict[str, Any]:
    """The function's hash and parameters, found without running it."""
    if problem := function_problem(folder, function):
        raise BadInput(Problem(problem))
    # Where the parameters cannot be read, as under a decorator, these two are the documented ones.
    required, optional, takes_any = ["output", "case"], [], False
    if found := parameters(folder, function):
        positional = [parameter.arg for parameter in found.args]
        cut = len(positional) - len(found.defaults)
        required, optional, takes_any = positional[:cut], positional[cut:], found.kwarg is not None
        for parameter, default in zip(found.kwonlyargs, found.kw_defaults, strict=True):
            (optional if default else required).append(parameter.arg)
    if written := written_code(folder, function):
        hashes = {name: hashlib.sha256(text).hexdigest() for name, text in written.items()}
        code = digest([hashes, code_hash(folder, [], watch)])
    else:
        code = code_hash(folder, source_files(folder, function), watch)
    return {"code": code, "required": required, "optional": optional, "takes_any": takes_any}


def arguments_for(function: str, item: Item, args: dict[str, Any]) -> dict[str, Any] | Grade:
    """The question for a function: only what it takes, so that editing another column asks nothing again."""
    pinned, result = item.pinned, item.result
    columns = item.case.row | item.case.inputs
    traced = {
        "trace": [step.to_json(with_definitions=False) for step in item.trace] if item.has_trace else None,
        "tools": result.tools,
    }
    offered = {**columns, "case": columns, **traced, "output": item.values["got"], **args}
    for name in pinned["required"]:
        if name not in offered:
            return Grade.ungraded(f'{function} takes "{name}", which is no column. {suggest(name, offered)}')
        if offered[name] is None and name in traced:
            return NO_TRACE
    names = offered if pinned["takes_any"] else [*pinned["required"], *pinned["optional"], *args]
    return {
        "function": function,
        "code": pinned["code"],
        "files": item.case.input_hash if item.case.paths else None,
        "arguments": plain({name: offered[name] for name in names if name in offered}),
    }
