"""A model's reply, kept under the request that asked for it."""

from dataclasses import dataclass

REPLAYED_FOR_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Recording:
    body: bytes
    """The response's body, as it was received."""
    began: float
    """When the request was sent."""
    seconds: float | None
    """How long it took, or `QUEUED`. None for a request of a batch."""
    bought_by: str = ""
    """The id of the run that paid for it."""
    run: str = ""
    """The id of the run that holds this copy. Each run that replays a recording keeps a copy."""
