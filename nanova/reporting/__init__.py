"""Present a fitted model as tables, figures, an HTML page and console text."""
