"""The SQL store and the annotations file."""
