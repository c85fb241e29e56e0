"""Where MLflow finds the loader of a logged model. Logged models name this module, so it must stay here."""

from nanova.estimator import load as _load_pyfunc

__all__ = ["_load_pyfunc"]
