"""The Python way in: `Suite`, `evaluate` and `compare`."""
