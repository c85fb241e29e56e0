"""Figures. Each of a report's is drawn from a table, so that its CSV file is enough to draw it again.

A `plot_*` function returns a new figure, and a `draw_*` function draws on axes that it is given.
"""
