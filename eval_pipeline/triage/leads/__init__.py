"""Leads: groups of failures that code has found, ranked by the cases that mending each could win."""
