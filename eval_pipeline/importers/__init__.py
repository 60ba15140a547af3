"""Other tools' logs and traces."""
