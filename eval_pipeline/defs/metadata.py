"""Users' text as Dagster metadata: it stays text, and holds no secret."""

import base64
import html
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.models.secrets import redact
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.triage.ranking import Ranking

MOST_ROWS = 100
_MOST_BARS = 15
_TYPES = {bool: "bool", int: "int", float: "float"}
_NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def plain(value: Any) -> str:
    return redact(as_text(value)).encode(errors="replace").decode().replace("\0", "")


def fenced(text: str) -> str:
    """Markdown that shows this text as text."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    # Dagster's pages grow as wide as the longest line.
    lines = (textwrap.fill(line, 90, subsequent_indent="  ") for line in plain(text).splitlines())
    return "\n".join([fence, *lines, fence])


def code_block(text: str) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.md(fenced(text))


def table(rows: Sequence[Mapping[str, Any]], most: int = MOST_ROWS) -> dg.MetadataValue[Any]:
    """The first rows, and a last one that counts the rest."""
    if not rows:
        return dg.MetadataValue.text("none")

    def cell(value: Any) -> str | int | float | bool:
        return value if isinstance(value, int | float) else excerpt(plain(value), 300)

    records = [{name: cell(value) for name, value in row.items()} for row in rows[:most]]
    if len(rows) > most:
        records.append(dict.fromkeys(rows[0], "") | {next(iter(rows[0])): f"and {len(rows) - most:,} more"})
    columns = [dg.TableColumn(name, _TYPES.get(type(value), "string")) for name, value in records[0].items()]
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], dg.TableSchema(columns))


def code_tag(version: str) -> dict[str, str]:
    """The version of what was really used, which the loaded definitions may be older or newer than."""
    return {"dagster/code_version": version}


def ranking_chart(ranking: Ranking) -> dg.MetadataValue[Any]:
    """A bar of priority for each mode. As SVG, which costs `run` no plotting library's import."""
    rows = ranking.rows[:_MOST_BARS]
    scale = 330 / max([1e-9, *(row.priority for row in rows)])
    height = 30 * len(rows) + 44
    parts = [f'<rect width="760" height="{height}" fill="#fff"/>']
    for index, row in enumerate(rows):
        y, sure = 12 + 30 * index, row.confirmed * row.harm * scale
        mode = html.escape(_NOT_XML.sub("", excerpt(plain(row.mode), 42)))
        parts += [
            f'<text x="290" y="{y + 15}" text-anchor="end">{mode}</text>',
            f'<rect x="300" y="{y}" width="{row.priority * scale:.1f}" height="20" fill="#a9c4ee"/>',
            f'<rect x="300" y="{y}" width="{sure:.1f}" height="20" fill="#2456a6"/>',
            f'<text x="{306 + row.priority * scale:.1f}" y="{y + 15}">'
            f"{row.priority:,g} = {row.count:,} × {row.harm:g}</text>",
        ]
    parts.append(f'<text x="290" y="{height - 12}" text-anchor="end">priority = cases × harm</text>')
    for x, colour, word in ((300, "#2456a6", "confirmed"), (400, "#a9c4ee", "proposed")):
        parts.append(f'<rect x="{x}" y="{height - 23}" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 17}" y="{height - 12}">{word}</text>')
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" viewBox="0 0 760 {height}" '
        f'font-family="sans-serif" font-size="13" fill="#222">{"".join(parts)}</svg>'
    )
    data = base64.b64encode(svg.encode()).decode()
    return dg.MetadataValue.md(f"![Priority of each mode](data:image/svg+xml;base64,{data})")
