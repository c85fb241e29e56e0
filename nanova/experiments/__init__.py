"""A config in; a run folder and MLflow runs out. Only this package knows Hydra or MLflow."""
