"""The fitted model, which every table, figure and page is drawn from, and its file."""
