"""One file a format, numbered."""
