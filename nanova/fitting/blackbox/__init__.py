"""Surrogates of a function or of another library's model."""
