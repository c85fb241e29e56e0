"""The loader of a model that is logged to MLflow. Logged models name this module, so it must stay here."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nanova.base.defaults import DEFAULT_MISSING_RULE
from nanova.estimator.loading import as_regressor
from nanova.io.paths import expand_home
from nanova.model.model import Model
from nanova.reporting.predictions import tabulate_predictions
from nanova.storage import archive


class _ServedModel:
    """A model with the `predict` that MLflow calls."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.regressor = as_regressor(model)

    def predict(self, X: Any, params: Mapping[str, Any] | None = None) -> Any:
        """Predict for the rows of a request. For two classes, this is the second one's probability.

        Parameters
        ----------
        X
            The rows. Named columns are matched by name, and others by their order.
        params
            `missing` names the rule for missing inputs. With `interval`, the result is the table that
            `nanova predict` writes, with the bounds and the flags.
        """
        params = params or {}
        missing = params.get("missing", DEFAULT_MISSING_RULE)
        if params.get("interval"):
            model = self.model.with_missing_rule(missing)
            rows = self.regressor._match_rows(self.regressor._name_columns(X), model, missing)
            return tabulate_predictions(model, rows)
        predictions = self.regressor.predict(X, missing=missing)
        if len(self.model.targets) > 1:
            return pd.DataFrame(predictions, columns=self.model.target_names)
        return predictions


def _load_pyfunc(path: str) -> _ServedModel:
    """MLflow calls this, by its name, with the path of the model file."""
    return _ServedModel(archive.read(expand_home(path)))
