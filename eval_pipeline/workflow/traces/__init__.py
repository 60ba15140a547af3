"""Suites made of other tools' logs and of production traces."""
