def look(word: str):
    """Looks a word up."""
    return f"{word} is unknown"
