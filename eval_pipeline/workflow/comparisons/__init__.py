"""Comparing runs, and the files that carry a run."""
