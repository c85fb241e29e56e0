"""The warnings that follow from a fit's results."""
