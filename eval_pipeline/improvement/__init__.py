"""Searching for a better prompt, and proving it."""
