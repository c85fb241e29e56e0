"""A config in; a run folder and MLflow runs out."""
