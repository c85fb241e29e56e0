"""Where MLflow finds the loader of a logged model. Logged models name this module, so it must stay here."""

from typing import Any

import pandas as pd

from nanova.estimator import NeuralANOVA
from nanova.estimator.loading import regressor_of
from nanova.io.paths import expanded
from nanova.model import storage
from nanova.model.outputs import Outputs


class _ByTarget:
    def __init__(self, regressor: NeuralANOVA, names: list[str]) -> None:
        self.regressor, self.names = regressor, names

    def predict(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(self.regressor.predict(X), columns=self.names)


def _load_pyfunc(path: str) -> NeuralANOVA | _ByTarget:
    """Two classes are served as the second one's probability."""
    regressor = regressor_of(model := storage.read(expanded(path)))
    return (
        _ByTarget(regressor, [one.name for one in model.targets]) if isinstance(model, Outputs) else regressor
    )
