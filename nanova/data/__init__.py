"""Datasets, their splits, and the encodings that take them to the unit box."""
