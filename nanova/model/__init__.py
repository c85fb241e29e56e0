"""The fitted model, from which every prediction, table, figure and page is computed. Start at `model.py`."""
