"""The scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nanova.base.defaults import DEFAULT_MISSING_RULE, DEFAULT_SEED, DEFAULT_TABLE_MODEL
from nanova.base.errors import InputError
from nanova.data.dataset import Dataset
from nanova.data.links import LOGIT
from nanova.data.parsing.targets import check_classes
from nanova.estimator.arguments import Seed, TableLike, checked_order, targets_in
from nanova.estimator.base import Estimator
from nanova.model.model import Model


class NeuralANOVAClassifier(ClassifierMixin, Estimator):
    """A classifier of two classes, whose log-odds are split into main effects and interactions.

    Terms, indices and SHAP values are of the log-odds of `classes_[1]`, and `predict_interval` bounds that
    class's probability. The parameters and the other methods are those of `NeuralANOVA`.

    Attributes
    ----------
    classes_ : the two labels, sorted.
    log_loss_, auc_ : on held-out rows. `rmse_` and `r2_` are those of the probabilities.
    """

    __module__ = "nanova.estimator"  # A pickle names this, so it must not follow the file.

    model, link, curve = DEFAULT_TABLE_MODEL, LOGIT.name, False
    classes_: np.ndarray
    log_loss_: float
    auc_: float

    def __init__(
        self,
        *,
        fit_order: int | None = None,
        distributions: Mapping[str, Any] | None = None,
        categorical: Sequence[str] | None = None,
        options: Mapping[str, Any] | None = None,
        validation: Any = "auto",
        monotone: Mapping[str, Any] | None = None,
        real_values: Mapping[str, Any] | None = None,
        random_state: Seed = DEFAULT_SEED,
    ) -> None:
        self.fit_order = fit_order
        self.distributions = distributions
        self.categorical = categorical
        self.options = options
        self.validation = validation
        self.monotone = monotone
        self.real_values = real_values
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """As `NeuralANOVA.fit`. A row whose label is missing is left out."""
        labels, *others = targets_in(y, self)
        if others:
            raise InputError("A classifier has one target. For several, use NeuralANOVA(link='logit').")
        column_or_1d(np.zeros(np.asarray(y).shape), warn=True)
        known = labels.dropna().astype(object).infer_objects()
        check_classification_targets(known := known.to_numpy())
        classes = np.unique(known).tolist()
        check_classes(str(labels.name), names := tuple(map(str, classes)))
        is_second = pd.Series(labels.isin(classes[1:]), dtype=float).mask(labels.isna())

        def named(dataset: Dataset) -> Dataset:
            return replace(dataset, target=replace(dataset.target, levels=names), classes=classes)

        return self._fit(X, [is_second], sample_weight, groups, named)

    def decision_function(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """The log-odds of `classes_[1]`. The arguments are those of `NeuralANOVA.predict`."""
        model = self._fitted.with_missing_rule(missing)
        return model.linear_predictor(self._read(X, model, missing), checked_order(max_order, least=0))[:, 0]

    def predict_proba(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """A column for each of `classes_`."""
        return LOGIT.inverse(
            np.outer(self.decision_function(X, max_order=max_order, missing=missing), [-1, 1])
        )

    def predict(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """The likelier class."""
        is_second = self.decision_function(X, max_order=max_order, missing=missing) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _attributes(self, model: Model) -> dict[str, Any]:
        scores = {
            f"{name}_": model.assessment.evaluation.scores[name] if model.assessment.evaluation else np.nan
            for name in ("log_loss", "auc")
        }
        return super()._attributes(model) | scores | {"classes_": np.array(model.target.classes)}
