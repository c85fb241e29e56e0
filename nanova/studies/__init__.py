"""Questions that are put to a model."""
