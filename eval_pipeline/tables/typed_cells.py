"""A cell that has a type, as in Parquet or a DataFrame, as a JSON value."""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from eval_pipeline.tables import limits


def json_cell(value: Any, column: str, notes: list[str]) -> Any:
    """Dates are ISO text, and NaN is empty. Raises `ValueError` with the remedy."""
    if isinstance(value, str) and len(value) > limits.CELL_CHARACTERS:
        raise ValueError(limits.LONG_CELL)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if math.isinf(value) and (note := f'infinity in "{column}" was read as empty.') not in notes:
            notes.append(note)
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): json_cell(item, column, notes) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_cell(item, column, notes) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        try:
            return json_cell(value.decode(), column, notes)
        except UnicodeDecodeError:
            raise ValueError("this is binary data. Save it as a file, and name that file here.") from None
    return str(value)
