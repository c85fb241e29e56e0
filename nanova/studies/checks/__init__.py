"""A model held to an expert's expectations, and to new rows. `checking` runs all the others."""
