"""Failures, proposals, decisions and the ranking."""
