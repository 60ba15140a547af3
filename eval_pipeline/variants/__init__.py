"""The kinds of system under test."""
