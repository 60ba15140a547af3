"""The booking desk of a bicycle workshop: two tools, and rules that talk to a customer."""

import re
from typing import Any

from eval_pipeline import trace

BOOKINGS = {"Ada Quill": "B-101", "Ben Marsh": "B-102", "Cleo Vance": "B-103", "Dev Rowan": "B-104"}


@trace.tool
def find_booking(name: str) -> str:
    """Gives the number of the booking that a customer made, from their full name."""
    return BOOKINGS.get(name, "There is no booking under that name.")


@trace.tool
def move_booking(booking: str, day: str) -> str:
    """Moves a booking, such as B-100, to a weekday, such as Monday."""
    return f"{booking} is moved to {day}." if booking in BOOKINGS.values() else "There is no such booking."


def reply(message: str, state: dict[str, Any]) -> str:
    """Asks for the number and the day, then for a yes."""
    for slot, pattern in (("booking", r"B-\d+"), ("day", r"\w+day")):
        if found := re.search(pattern, message):
            state.setdefault(slot, found[0])
    if "booking" not in state:
        return "What is your booking number?"
    if "day" not in state:
        return "Which day would you like?"
    if not message.lower().startswith("yes"):
        return f"Shall I move {state['booking']} to {state['day']}?"
    return move_booking(state["booking"], state["day"])
