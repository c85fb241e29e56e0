"""Findings in words, for the console and the pages."""
