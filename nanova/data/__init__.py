"""Datasets: their rows and columns, how they are read and screened, and how they are scaled for a network."""
