"""A run's settings, its folder and its MLflow record, for both `nanova fit` and `nanova train`."""
