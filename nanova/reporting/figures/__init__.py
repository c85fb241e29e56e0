"""Figures, each drawn from a table alone, so that its CSV file is enough to draw it again."""
