"""The concurrent, resumable runner."""
