"""`verify`: runs today's system, and gives one verdict on it against an earlier run."""
