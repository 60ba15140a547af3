"""Checks, metrics and gates."""
