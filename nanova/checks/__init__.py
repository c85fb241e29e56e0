"""Checks of a model against an expert's expectations, and against new rows."""
