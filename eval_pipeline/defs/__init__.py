"""Dagster definitions: wiring only."""
