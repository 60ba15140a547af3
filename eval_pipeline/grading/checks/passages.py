"""Source files, the passages in them, and citations of those."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from eval_pipeline.expressions.words import lowered
from eval_pipeline.grading.checks.mentions import BRACKETED, text_of
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.tables.documents import read_text

_HEADING = re.compile(r"^#{1,6}[ \t]+(.+)$", re.M)


def read_sources(folder: Path, globs: list[str]) -> dict[str, str]:
    """The text of each file that the globs match, by its path from the folder."""
    texts, problems = {}, []
    for glob in globs:
        if not glob or Path(glob).anchor:
            problems.append(Problem(f'files: "{glob}" must be a path from the suite\'s folder.'))
            continue
        paths = sorted(path for path in folder.glob(glob) if path.is_file())
        if not paths:
            problems.append(Problem(f'files: nothing in the suite\'s folder matches "{glob}".'))
        for path in paths:
            name = path.relative_to(folder).as_posix()
            try:
                texts[name] = read_text(path, name).replace("\r\n", "\n")
            except BadInput as bad:
                problems += bad.problems
            # Read as text, a PDF would back nothing, and every true statement would be called invented.
            if texts.get(name, "").startswith(("%PDF", "PK\x03\x04")):
                problems.append(Problem("this is not a text file. Save its text as .txt or .md.", name))
    if problems:
        raise BadInput(*problems)
    return texts


def name_of(citation: Any) -> str:
    """A citation without the marks around it: `[§3.2]` and `3.2` are one."""
    return re.sub(r"^(?:section|sec\.)\s+", "", lowered(text_of(citation)).strip("[]§#^.: \n"))


def cited_in(text: str) -> list[str]:
    """The names in square brackets, as in `[3.2]` or `[3.2, 4.1]`."""
    names = (name_of(part) for inside in BRACKETED.findall(text) for part in re.split("[,;]", inside))
    return list(dict.fromkeys(filter(None, names)))


def mentions_citation(source: str, name: str) -> bool:
    """Whether the name occurs whole in the source: `3.2` is not in `13.2` or `3.2.1`."""
    return bool(re.search(rf"(?<!\w)(?<!\w\.){re.escape(name)}(?!\w|\.\d)", source, re.I))


def passages_of(files: dict[str, str]) -> dict[str, str]:
    """The text that each name cites.

    A file is cited by its path, name or stem; a Markdown section by its heading, or by the heading's
    first word if that holds a digit; an entry of a JSON file by its key or its `id`.
    """
    passages: dict[str, str] = {}
    for path, text in files.items():
        file = PurePosixPath(path)
        named = [(name, text) for name in {path, file.name, file.stem}]
        for name, passage in named + (_entries(text) if file.suffix == ".json" else _sections(text)):
            passages[name_of(name)] = f"{passages.get(name_of(name), '')}\n{passage}"
    return passages


def _sections(text: str) -> list[tuple[str, str]]:
    _, *parts = _HEADING.split(text)
    sections = []
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        first, _, title = heading.strip().partition(" ")
        numbered = any(map(str.isdigit, first))
        names = {heading, first} if numbered else {heading}
        sections += [(name, f"{title if numbered else heading}{body}") for name in names]
    return sections


def _entries(text: str) -> list[tuple[str, str]]:
    try:
        data = json.loads(text)
    except ValueError:
        return []
    keyed = {key: text_of(entry) for key, entry in data.items()} if isinstance(data, dict) else {}
    return list((keyed | retrieved(data)).items())


def retrieved(value: Any) -> dict[str, str]:
    """The passages inside a JSON value, such as a search tool's result: each object that has an `id`."""
    if isinstance(value, dict) and value.get("id") is not None:
        return {name_of(value["id"]): text_of([part for key, part in value.items() if key != "id"])}
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {name: text for part in parts for name, text in retrieved(part).items()}
