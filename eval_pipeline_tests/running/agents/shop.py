"""The tool that every agent here has."""


def look_up(order: str) -> str:
    """Looks an order up."""
    if order == "A3":
        raise LookupError("no such order")
    return f"{order} has shipped"
