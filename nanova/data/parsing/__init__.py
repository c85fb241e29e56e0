"""Interpret a table's cells as numbers, units, times and categories, and recognise what is not data."""
