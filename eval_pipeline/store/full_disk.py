"""A full disk, wherever it shows first: in the store, in Dagster's instance or in a step's file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from eval_pipeline.records.problems import BadInput, Fatal, StoreFault

# By its words, since SQLite, Arrow and Dagster each wrap the error in a type of their own.
_SIGNS = re.compile(
    r"no space left|not enough space|disk is full|disk i/o error|disk quota exceeded|file too large",
    re.IGNORECASE,
)


@contextmanager
def stopping_at_a_full_disk() -> Iterator[None]:
    """Raises `StoreFault` in place of an error that a full disk caused."""
    try:
        yield
    except (BadInput, Fatal):
        raise
    except Exception as error:
        link: BaseException | None = error
        while link is not None:
            if sign := _SIGNS.search(str(link)):
                raise StoreFault(
                    f"The run stopped because it cannot write to disk ({sign[0]}). Stored results are kept. "
                    "Free some disk space, then run again."
                ) from None
            link = link.__cause__ or link.__context__
        raise
