"""What the cells of a table mean: numbers, units, times, categories, and what is no data."""
