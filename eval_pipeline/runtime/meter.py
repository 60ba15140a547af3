"""`meter(client)`, for code that wants its client's requests to be its whole trace."""

from __future__ import annotations

from typing import TypeVar

Client = TypeVar("Client")


def meter(client: Client) -> Client:
    """Returns a client of Anthropic's or OpenAI's SDK, marked as one whose requests show all tool calls.

    Every request is counted, capped and traced without this. But where a call offers the model no tools and
    reports none, its tools are unknown; with this, it has called none.
    """
    # Copies of the client share its HTTP client, for which neither SDK has a public name.
    http = getattr(client, "_client", None)
    if http is None or not callable(getattr(http, "send", None)):
        raise TypeError(f"meter() takes an Anthropic or OpenAI client, not {type(client).__name__}")
    http.is_metered = True
    return client
