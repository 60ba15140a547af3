"""What suite.yaml can say about how a file is read."""

from typing import Literal

from pydantic import Field, field_validator

from eval_pipeline.records.settings import Settings

Format = Literal["csv", "tsv", "json", "jsonl", "yaml", "xlsx", "parquet"]


class ReadOptions(Settings):
    """How to read a file. Most files need none of these: an error names the one that would settle it."""

    format: Format | None = None
    """The file's format. By default its content and its extension tell."""
    header: list[str] | None = Field(default=None, min_length=1)
    """The names of the columns, for a file that has no header row."""
    skip_lines: int | None = Field(default=None, ge=0)
    """How many lines are above the table. By default title rows are found and skipped."""
    delimiter: str | None = None
    """The character between cells. By default a comma, tab, semicolon or bar, whichever fits."""
    quoting: bool | None = None
    """Whether `"` encloses cells. By default it does, except in a tab-separated file that shows otherwise."""
    encoding: str | None = None
    """The text encoding, such as `shift_jis`. By default it is detected, and an unclear file is refused."""
    sheet: str | None = None
    """The sheet of a workbook, by name or by number from 1."""
    rows_key: str | None = None
    """The key that holds the rows, in a JSON or YAML file. A dot leads inwards, as in `run.cases`."""
    unnamed: Literal["keep", "join"] = "keep"
    """Cells right of the last named column: `keep` them as columns, or `join` them back onto that column."""
    decimal_comma: bool | None = None
    """Whether 1,5 means one and a half. By default the file's numbers tell."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. By default the column's other dates must tell."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError('use one character, such as ";", or the word tab')
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f'"{encoding}" is not an encoding. Use one such as utf-8 or cp1251') from None
        return encoding
