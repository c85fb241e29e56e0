"""A model in another language."""
