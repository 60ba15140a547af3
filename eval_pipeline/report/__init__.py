"""The report and comparison objects, and their renderers."""
