"""The scikit-learn regressor."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length

from nanova.base.defaults import DEFAULT_MISSING_RULE, DEFAULT_SEED, DEFAULT_TABLE_MODEL
from nanova.base.diagnostics import messages
from nanova.data.parsing.targets import parse_target_values
from nanova.estimator.arguments import Seed, TableLike, checked_order, targets_by_name, targets_in
from nanova.estimator.base import Estimator
from nanova.storage import old_pickles


class NeuralANOVA(RegressorMixin, Estimator):
    """A regressor that splits its predictions into main effects and interactions, with their Sobol indices.

    `fit` fits a network to all the rows, and measures the same steps in folds. Results are in the data's
    units. A DataFrame's columns are matched by name, and an array's are called x1, x2, ….
    NaN is a missing input.

    Parameters
    ----------
    model : "product", or the paper's network, "mixed".
    fit_order : the most inputs in a fitted interaction, for "product". 1 is an additive model.
    distributions : by input name, frozen `scipy.stats` distributions for the indices to refer to.
    categorical : the names of inputs whose numbers stand for categories. Text and booleans always do.
    options : settings as on the command line, such as ``{"optimizer.max_steps": 50}``.
    validation : "auto", "rows" to hold out single rows even if they come in clusters, "time" to predict
        later rows from earlier ones, or a scikit-learn splitter.
    link : "identity", "log" for effects that multiply, or "logit" for two classes. Predictions stay means or
        probabilities. Terms, indices and SHAP values are on the link's scale.
    curve : whether the columns of `y` are ordered samples of one quantity, such as a time series.
    monotone : by input name, "increasing" or "decreasing". Predictions are guaranteed to follow it.
    real_values : by column name, real numbers that look like a code for a missing value, such as -999.
    random_state : the seed.

    Attributes
    ----------
    rmse_, r2_ : on held-out rows. With several targets, each is a Series.
    warnings_ : what `fit` warned of, as a list of sentences. It is saved with the model.
    feature_importances_ : the Shapley effects.
    """

    __module__ = "nanova.estimator"  # A pickle names this, so it must not follow the file.

    # Only a clone from `decompose` has these.
    fidelity_: float
    n_evaluations_: int
    n_failed_: int

    def __init__(
        self,
        model: str = DEFAULT_TABLE_MODEL,
        *,
        fit_order: int | None = None,
        distributions: Mapping[str, Any] | None = None,
        categorical: Sequence[str] | None = None,
        options: Mapping[str, Any] | None = None,
        validation: Any = "auto",
        link: str = "identity",
        curve: bool = False,
        monotone: Mapping[str, Any] | None = None,
        real_values: Mapping[str, Any] | None = None,
        random_state: Seed = DEFAULT_SEED,
    ) -> None:
        self.model = model
        self.fit_order = fit_order
        self.distributions = distributions
        self.categorical = categorical
        self.options = options
        self.validation = validation
        self.link = link
        self.curve = curve
        self.monotone = monotone
        self.real_values = real_values
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Whatever is left out, and every reason to doubt the fit, is a `UserWarning`.

        `y` may have a column for each of several targets. A weight is a row's relative precision. Rows with
        the same label in `groups` are held out together, so the errors are those of a new group.
        If this raises, the estimator stays as it was.
        """
        return self._fit(X, targets_in(y, self), sample_weight, groups)

    def predict(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """The predictions, from the terms of at most `max_order` inputs. Several targets have a column each.

        With inputs missing, "conditional" gives the mean given the known ones, and "drop" leaves out the
        others' terms. The two agree for independent inputs. "blank" is "conditional" for a product network,
        except that a NaN which was informative in training is read as it was there. So is "auto", which
        raises an error if X has far more such NaN than training had.
        """
        model, order = self._whole.with_missing_rule(missing), checked_order(max_order, least=0)
        return self._squeezed(model.predict(self._read(X, model, missing), order))

    def score(self, X: TableLike, y: Any, sample_weight: Any = None) -> float:
        """The mean of the targets' R², where they are known. Of two classes, the second counts as 1.

        The columns of `y` are matched by name, if they have the targets' names.
        """
        columns = self._whole.target_columns
        every = self.predict(X).reshape(-1, len(columns))
        given = targets_by_name(y, self, columns, len(every))
        values = {one.name: parse_target_values(given[one.name], one) for one in columns if one.name in given}
        for part in self._whole.parts:
            if (name := part.response.name) in values:
                self._screening.screen_target(part, name, values[name])
        observed = np.transpose(list(values.values()))
        predicted = every[:, [one.name in given for one in columns]]
        check_consistent_length(observed, predicted, sample_weight)
        weights = np.isfinite(observed.T) * (1.0 if sample_weight is None else np.asarray(sample_weight))
        known = np.where(np.isfinite(observed), observed, 0).T
        both = zip(known, predicted.T, weights, strict=True)
        return float(np.mean([r2_score(true, own, sample_weight=weight) for true, own, weight in both]))

    def target(self, name: str) -> "NeuralANOVA":
        """One target's own model."""
        own = NeuralANOVA(**self.get_params(deep=False) | {"curve": False})
        own._adopt(self._whole.select(name), self._columns, named=hasattr(self, "feature_names_in_"))
        return own

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.link == "log"
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        added = {"validation": "auto", "link": "identity", "curve": False, "monotone": None}  # Since 0.1.
        super().__setstate__(added | state)
        if "_surrogate" in state:
            self._model = old_pickles.model_of(self.__dict__.pop("_surrogate"))
            self.warnings_ = messages(self._model.diagnostics)
