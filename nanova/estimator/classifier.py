"""The scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nanova.base.defaults import DEFAULT_MISSING_RULE, DEFAULT_SEED, DEFAULT_TABLE_MODEL
from nanova.base.errors import InputError
from nanova.data.links import LOGIT
from nanova.data.parsing.targets import check_classes
from nanova.estimator.arguments import Seed, TableLike, check_order, split_targets
from nanova.estimator.decisions import DecisionMixin
from nanova.estimator.plots import PlotMixin
from nanova.estimator.queries import QueryMixin
from nanova.model.model import Model


class NeuralANOVAClassifier(ClassifierMixin, QueryMixin, DecisionMixin, PlotMixin):
    """A classifier of two classes, whose log-odds are split into main effects and interactions.

    Terms, indices and SHAP values are of the log-odds of `classes_[1]`, and `predict_interval` bounds that
    class's probability.

    Parameters
    ----------
    fit_order : int, optional
        The most inputs in a fitted interaction. 1 is an additive model. By default there is no limit.
    distributions : dict, optional
        By input name, frozen `scipy.stats` distributions for the indices to refer to. By default they refer
        to the training values.
    categorical : list of str, optional
        The inputs whose numbers stand for categories. Text and booleans always do.
    options : dict, optional
        Settings as on the command line, such as ``{"optimizer.max_steps": 50}``.
    validation : {"auto", "rows", "time"} or cross-validation splitter, default="auto"
        How rows are held out to measure the error, as for `NeuralANOVA`.
    monotone : dict, optional
        By input name, "increasing" or "decreasing". The probability of `classes_[1]` is guaranteed to follow
        it.
    real_values : dict, optional
        By column name, real numbers that look like a code for a missing value, such as -999.
    random_state : int, RandomState or None, default=0
        The seed.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    log_loss_, auc_ : float
        The log loss and the area under the ROC curve, on held-out rows.
    rmse_, r2_ : float
        Those of the probabilities, on held-out rows.
    warnings_, feature_importances_, n_features_in_, feature_names_in_
        As for `NeuralANOVA`.

    Examples
    --------
    >>> fit = NeuralANOVAClassifier().fit(X, passed)
    >>> fit.auc_, fit.predict_proba(X)[:, 1], fit.sensitivity()
    """

    __module__ = "nanova.estimator"  # A pickle names this, so it must not follow the file.

    # The regressor has these as parameters.
    model = DEFAULT_TABLE_MODEL
    link = LOGIT.name
    curve = False
    deterministic = False

    classes_: np.ndarray
    log_loss_: float
    auc_: float

    def __init__(
        self,
        *,
        fit_order: int | None = None,
        distributions: Mapping[str, Any] | None = None,
        correlation: Mapping[tuple[str, str], float] | None = None,
        categorical: Sequence[str] | None = None,
        options: Mapping[str, Any] | None = None,
        validation: Any = "auto",
        monotone: Mapping[str, Any] | None = None,
        real_values: Mapping[str, Any] | None = None,
        random_state: Seed = DEFAULT_SEED,
    ) -> None:
        self.fit_order = fit_order
        self.distributions = distributions
        self.correlation = correlation
        self.categorical = categorical
        self.options = options
        self.validation = validation
        self.monotone = monotone
        self.real_values = real_values
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the network, and measure its error on held-out rows.

        Whatever is left out, and every reason to distrust the fit, is a `UserWarning`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The inputs. A table may be of pandas, polars or Arrow, and may hold categories and empty cells.
        y : array-like of shape (n_samples,)
            The labels, of two classes. A row whose label is missing is left out.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label here are held out together, so the errors are those of a new group.

        Returns
        -------
        self
            The fitted estimator.
        """
        labels, *others = split_targets(y, type(self).__name__)
        if others:
            raise InputError("A classifier has one target. For several, use NeuralANOVA(link='logit').")
        column_or_1d(np.zeros(np.asarray(y).shape), warn=True)  # For scikit-learn's warning of a column.
        known = labels.dropna().astype(object).infer_objects().to_numpy()
        with np.errstate(invalid="ignore"):  # It casts an infinite label to an integer before refusing it.
            check_classification_targets(known)
        classes = np.unique(known).tolist()
        check_classes(str(labels.name), tuple(map(str, classes)))
        is_second = pd.Series(labels.isin(classes[1:]), dtype=float).mask(labels.isna())
        return self._fit(X, [is_second], sample_weight, groups, classes)

    def decision_function(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """Predict the log-odds of `classes_[1]`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The new rows. NaN or an absent column is a missing input.
        max_order : int, optional
            Count only the terms of at most so many inputs. By default all count.
        missing : {"auto", "blank", "conditional", "drop"}, default="auto"
            The rule for missing inputs, as in `NeuralANOVA.predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive where that class is the likelier one.
        """
        model = self._single_target_model().with_missing_rule(missing)
        check_order(max_order, minimum=0)
        return model.linear_predictor(self._read_rows(X, model, missing), max_order)[:, 0]

    def predict_proba(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The new rows. NaN or an absent column is a missing input.
        max_order : int, optional
            Count only the terms of at most so many inputs. By default all count.
        missing : {"auto", "blank", "conditional", "drop"}, default="auto"
            The rule for missing inputs, as in `NeuralANOVA.predict`.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            A column for each of `classes_`.
        """
        log_odds = self.decision_function(X, max_order=max_order, missing=missing)
        return LOGIT.inverse(np.outer(log_odds, [-1, 1]))

    def predict(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """Predict the likelier class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The new rows. NaN or an absent column is a missing input.
        max_order : int, optional
            Count only the terms of at most so many inputs. By default all count.
        missing : {"auto", "blank", "conditional", "drop"}, default="auto"
            The rule for missing inputs, as in `NeuralANOVA.predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
            One of `classes_` for each row.
        """
        is_second = self.decision_function(X, max_order=max_order, missing=missing) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _fitted_attributes(self, model: Model) -> dict[str, Any]:
        evaluation = model.assessment.evaluation
        return super()._fitted_attributes(model) | {
            "classes_": np.array(model.target.classes),
            "log_loss_": evaluation.scores["log_loss"] if evaluation else np.nan,
            "auc_": evaluation.scores["auc"] if evaluation else np.nan,
        }
