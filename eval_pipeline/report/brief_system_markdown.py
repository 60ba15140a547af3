"""A brief's part on the system as Markdown: its prompts, tools, settings and files."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import PurePath
from typing import Any

from eval_pipeline.records.values import as_text, counted, excerpt
from eval_pipeline.report.brief import Brief, BriefSystem
from eval_pipeline.report.html_failures import Shortener
from eval_pipeline.report.markdown import fenced, paragraphs, text
from eval_pipeline.runtime.secrets import redact

_LONGEST_PATH = 300
_FRAMING = 200
"""Characters for a part's heading, fence and remarks."""
_CUT = "Not all of it fits. `--max-characters` allows a longer brief."


def system_blocks(brief: Brief, most: int) -> list[str]:
    """Writes about `most` characters. The files come first, then the prompts, and the tools get the rest."""
    system = brief.system
    variant = _variant(brief, most // 2 if system.prompts or system.tools else most)
    left = most - len(paragraphs(variant))
    for_tools = min(left // 6, len(as_text(system.tools)) + _FRAMING) if system.tools else 0
    prompts = _prompts(system, left - for_tools) if system.prompts else []
    tools = _tools(system, left - len(paragraphs(prompts))) if system.tools else []
    return [*prompts, *tools, *variant]


def _prompts(system: BriefSystem, most: int) -> list[str]:
    blocks, left, is_cut = ["## The system prompt"], most - _FRAMING, False
    if system.prompts_case is not None:
        blocks.append(f"It differs from case to case. This is what case {text(system.prompts_case, 80)} got.")
    for number, prompt in enumerate(system.prompts):
        later = sum(map(len, system.prompts[number + 1 :]))
        width = max(left - later, left // 2 if later else 0)
        is_cut |= len(prompt) > width
        if width >= min(len(prompt), _FRAMING):
            blocks.append(fenced(_cut(prompt, width), "text"))
            left -= len(blocks[-1])
    return [*blocks, _CUT] if is_cut else blocks


def _tools(system: BriefSystem, most: int) -> list[str]:
    """Gives as many definitions as fit, and names the other tools."""
    whole = [redact(as_text(tool)) for tool in system.tools]
    names = [tool["name"] for tool in system.tools]
    room = max(most - _FRAMING, _FRAMING)
    if len("\n".join(whole)) <= room:
        return ["## The tools", fenced("\n".join(whole), "text")]
    room -= (for_names := min(room // 3, len(", ".join(names))))
    lines = _first(whole, room) or [_cut(whole[0], room)]
    if others := names[len(lines) :]:
        lines.append(f"also: {excerpt(', '.join(others), for_names)}")
    return ["## The tools", fenced("\n".join(lines), "text"), _CUT]


def _variant(brief: Brief, most: int) -> list[str]:
    system, folder = brief.system, PurePath(brief.folder)
    blocks = [f"## The variant {text(brief.run.variant, 80)}"]
    if system.is_recorded:
        blocks.append("Its answers were recorded elsewhere, so the system's code is not in this suite.")
    files = [] if system.is_recorded else _files([folder / name for name in system.files], most * 2 // 3)
    if system.unnamed_files:
        files.append(f"and {counted(system.unnamed_files, 'file')} that it read, perhaps for the holdout")
    settings = {name: "(above)" if one in system.prompts else one for name, one in system.settings.items()}
    room = min(most - _FRAMING - len("\n".join(files)), most // 2 if system.prompts else most)
    lines = [f"settings, in {excerpt(str(folder / 'suite.yaml'), _LONGEST_PATH)}:"]
    return [*blocks, fenced("\n".join([*lines, *_settings(settings, room), *files]), "text")]


def _settings(settings: dict[str, Any], most: int) -> list[str]:
    """Cuts the longest values as far as is needed. Further lines are indented, so none passes for a key."""
    width = most
    while True:
        lines = [
            f"  {name}: " + "\n    ".join(_cut(value, width).splitlines()) for name, value in settings.items()
        ]
        if len("\n".join(lines)) <= most or width < 40:
            return lines
        width = width * 3 // 4


def _files(paths: Sequence[PurePath], most: int) -> list[str]:
    """Names every file. Where they are too many, the fullest folders stand for theirs."""
    by_folder: dict[PurePath, list[str]] = defaultdict(list)
    for path in paths:
        by_folder[path.parent].append(f"file: {excerpt(str(path), _LONGEST_PATH)}")
    for folder, own in sorted(by_folder.items(), key=lambda item: -len(item[1])):
        if len(own) == 1 or len("\n".join(chain(*by_folder.values()))) <= most:
            break
        by_folder[folder] = [f"{len(own):,} files in {excerpt(str(folder), _LONGEST_PATH)}"]
    lines = list(chain(*by_folder.values()))
    shown = _first(lines, most)
    return shown if len(shown) == len(lines) else [*shown, f"and more, {len(paths):,} files in all"]


def _first(lines: Sequence[str], most: int) -> list[str]:
    """Returns the lines, up to the first that does not fit."""
    kept = []
    for line in lines:
        if (most := most - len(line) - 1) < -1:
            break
        kept.append(line)
    return kept


def _cut(value: Any, width: int) -> str:
    return Shortener(width, width, 0).text(redact(as_text(value)))
