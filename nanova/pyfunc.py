"""Where MLflow finds the loader of a logged model. Logged models name this module, so it must stay here."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nanova.base.defaults import DEFAULT_MISSING_RULE
from nanova.estimator.loading import as_regressor
from nanova.io.paths import expand_home
from nanova.model.model import Model
from nanova.reporting.predictions import tabulate_predictions
from nanova.storage import archive


class _Served:
    """Two classes are served as the second one's probability."""

    def __init__(self, model: Model) -> None:
        self.model, self.regressor = model, as_regressor(model)

    def predict(self, X: Any, params: Mapping[str, Any] | None = None) -> Any:
        """`params` may name the rule for `missing` inputs. With `interval`, the result is the table that
        `nanova predict` writes, with the bounds and the flags."""
        missing = (params or {}).get("missing", DEFAULT_MISSING_RULE)
        if (params or {}).get("interval"):
            model = self.model.with_missing_rule(missing)
            return tabulate_predictions(
                model, self.regressor._match_rows(self.regressor._name_columns(X), model, missing)
            )
        predictions = self.regressor.predict(X, missing=missing)
        if len(self.model.targets) > 1:
            return pd.DataFrame(predictions, columns=self.model.target_names)
        return predictions


def _load_pyfunc(path: str) -> _Served:
    return _Served(archive.read(expand_home(path)))
