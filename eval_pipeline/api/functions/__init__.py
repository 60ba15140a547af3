"""Writes a function of this process, with all that it uses, as the text of one module."""
