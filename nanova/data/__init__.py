"""Columns, rows and their splits, and the encodings that take them to a network's units."""
