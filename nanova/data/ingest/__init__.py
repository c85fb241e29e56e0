"""Build a `Dataset` from a DataFrame, a user's file, a test function or a UCI table."""
