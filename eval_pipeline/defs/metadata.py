"""Users' text as Dagster metadata: it stays text, and holds no secret."""

import base64
import html
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.report.markdown import backticks
from eval_pipeline.runtime.secrets import redact
from eval_pipeline.triage.ranking import Ranking

MOST_ROWS = 100
_MOST_BARS = 15
_TYPES = {bool: "bool", int: "int", float: "float"}
_NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def plain(value: Any) -> str:
    return redact(as_text(value)).encode(errors="replace").decode().replace("\0", "")


def fenced(text: str) -> str:
    """Markdown that shows this text as text."""
    fence = backticks(text)
    # Dagster's pages grow as wide as the longest line.
    lines = (textwrap.fill(line, 90, subsequent_indent="  ") for line in plain(text).splitlines())
    return "\n".join([fence, *lines, fence])


def code_span(line: str) -> str:
    """Markdown that shows one line of text as text, inside a paragraph."""
    ticks = backticks(line, 1)
    return f"{ticks} {line} {ticks}"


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
        rest = f"and {len(rows) - most:,} more"
        records.append({name: "" if index else rest for index, name in enumerate(rows[0])})
    columns = [dg.TableColumn(name, _TYPES.get(type(value), "string")) for name, value in records[0].items()]
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], dg.TableSchema(columns))


def ranking_chart(ranking: Ranking) -> dg.MetadataValue[Any]:
    """A bar of priority for each mode. As SVG, which costs `run` no plotting library's import."""
    rows = ranking.rows[:_MOST_BARS]
    scale, height = 300 / max([1e-9, *(row.priority for row in rows)]), 40 * len(rows) + 36
    texts: list[tuple[float, int, str]] = []
    whole, sure = [], []
    for index, row in enumerate(rows):
        y, mode = 24 + 40 * index, html.escape(_NOT_XML.sub("", excerpt(plain(row.mode), 60)))
        product = f"{row.priority:,g} = {row.estimate.value:,g} × {row.harm:g}"
        texts += [(8, y - 5, mode), (14 + row.priority * scale, y + 12, product)]
        whole.append((8, y, row.priority * scale))
        sure.append((8, y, row.confirmed * row.harm * scale))
    y = height - 22
    texts += [
        (26, y + 12, "confirmed"),
        (126, y + 12, "the others"),
        (220, y + 12, "priority = cases × harm"),
    ]

    def bars(boxes: list[tuple[int, int, float]], colour: str) -> str:
        outline = "".join(f"M{x} {y}h{width:.0f}v14H{x}z" for x, y, width in boxes)
        return f'<path fill="{colour}" d="{outline}"/>'

    # Narrow enough for Dagster's metadata table, which does not scale an image down.
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="450" height="{height}" font-family="sans-serif" '
        f'font-size="13"><rect width="450" height="{height}" fill="#fff"/>'
        + bars([*whole, (108, y, 14)], "#a9c4ee")
        + bars([*sure, (8, y, 14)], "#2456a6")
        + "".join(f'<text x="{x:.0f}" y="{y}">{text}</text>' for x, y, text in texts)
        + "</svg>"
    )
    data = base64.b64encode(svg.encode()).decode()
    return dg.MetadataValue.md(f"![Priority of each mode](data:image/svg+xml;base64,{data})")
