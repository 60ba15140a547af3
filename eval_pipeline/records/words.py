"""A command given as one text."""

import os
import shlex


def split_command(text: str, backslash_escapes: bool = os.name != "nt") -> list[str]:
    """Its words, as quotes group them. On Windows a backslash is part of a path. Raises `ValueError`."""
    return shlex.split(text if backslash_escapes else text.replace("\\", "\\\\"))
