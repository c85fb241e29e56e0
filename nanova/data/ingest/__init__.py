"""Datasets from their sources: a DataFrame, a file, a test function or a UCI table."""
