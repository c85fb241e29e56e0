"""The scikit-learn face of nanova."""

import os
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from nanova.base.errors import InputError
from nanova.data.dataset import Dataset
from nanova.data.frames import dataset_of
from nanova.data.splits import split
from nanova.fitting.doubts import about_fit
from nanova.io.files import write_bytes
from nanova.io.names import resolve
from nanova.model import storage
from nanova.model.fitted import Surrogate
from nanova.model.matching import OUTSIDE, UNSEEN, Matched

Table = Any  # A DataFrame, or anything that makes an array of rows.


class NeuralANOVA(RegressorMixin, BaseEstimator):
    """A regressor that splits its predictions into main effects and interactions, with their Sobol indices.

    `fit` measures a network on held-out rows, and then fits one to all of them. Results are in the data's
    units. A DataFrame's columns are matched by name, and an array's are called x1, x2, ….
    NaN is a missing input.

    Parameters
    ----------
    model : "product", or the paper's network, "mixed".
    fit_order : the most inputs in a fitted interaction, for "product". 1 is an additive model.
    distributions : by input name, frozen `scipy.stats` distributions for the indices to refer to.
    categorical : the names of inputs whose numbers stand for categories. Text and booleans always do.
    options : settings as on the command line, such as ``{"optimizer.max_steps": 50}``.
    random_state : the seed.

    Attributes
    ----------
    rmse_, r2_ : of the first fit, on the rows that were held out of it.
    """

    # Only a clone from `decompose` has these.
    fidelity_: float
    n_evaluations_: int
    n_failed_: int

    def __init__(
        self,
        model: str = "product",
        *,
        fit_order: int | None = None,
        distributions: Mapping[str, Any] | None = None,
        categorical: Sequence[str] | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.fit_order = fit_order
        self.distributions = distributions
        self.categorical = categorical
        self.options = options
        self.random_state = random_state

    def fit(self, X: Table, y: Any) -> Self:
        """Whatever is left out, and every reason to doubt the fit, is a `UserWarning`."""
        from nanova.fitting.delivery import Delivery  # JAX, which a loaded product model does without.
        from nanova.fitting.recipe import Recipe

        if not isinstance(self.options, Mapping | None):
            raise InputError(
                f"options={self.options!r} must be a dict, such as {{'optimizer.max_steps': 50}}."
            )
        order = {} if self.fit_order is None else {"model.fit_order": self.fit_order}
        recipe = Recipe.with_options(self.model, {**(self.options or {}), **order})
        dataset, rng = self._dataset(X, y), generator(self.random_state)
        splits = split(dataset, rng, measure=recipe.model.measure, for_refit=True)
        delivery = Delivery.of(recipe, splits, rng)
        first, final = delivery.first, delivery.final
        if first.diverged:
            raise RuntimeError(" ".join(first.warnings))
        self._adopt(delivery.surrogate)
        _warn([*dataset.notices, *final.warnings, *about_fit(first.network, final.network, splits)])
        return self

    def predict(self, X: Table, *, max_order: int | None = None, missing: str = "auto") -> np.ndarray:
        """From the terms of at most `max_order` inputs.

        With inputs missing, "conditional" gives the mean given the known ones, and "drop" leaves out the
        others' terms. The two agree for independent inputs. "auto" is "conditional" for a product network.
        """
        x = self._inputs(X)
        return self._surrogate.with_rule(missing).predict(x, _order(max_order, least=0))

    def predict_interval(self, X: Table, *, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold this share of new targets, by the errors on the held-out rows."""
        if not 0 < level < 1:
            raise InputError(f"level={level} must lie between 0 and 1, as 0.9 does.")
        x = self._inputs(X)
        _, low, high = self._surrogate.interval(x, level)
        return low, high

    def terms(self, X: Table, *, max_order: int | None = 2, dependent: bool = False) -> pd.DataFrame:
        """Columns "mean", one for each term, and "rest". Each row sums to its prediction.

        The terms are those of independent inputs, or if `dependent` Hooker's, under the training rows.
        """
        x, order = self._inputs(X), _order(max_order, least=0)
        return _like(X, self._surrogate.terms(x, order, self._surrogate.predict(x), dependent=dependent))

    def shap(self, X: Table) -> pd.DataFrame:
        """Exact SHAP values, a column for each input. Each row sums to its prediction less the mean."""
        x = self._inputs(X)
        return _like(X, pd.DataFrame(self._surrogate.shap(x), columns=self._surrogate.names))

    def sobol(self, *, max_order: int | None = 2, dependent: bool = False) -> pd.DataFrame:
        """Each term's share of the variance, largest first, with 90% bounds. The shares sum to one.

        If `dependent`, they are of Hooker's terms, with their structural and correlative parts and no bounds.
        """
        check_is_fitted(self)
        return self._surrogate.sobol(_order(max_order, least=1), dependent=dependent).set_index("term")

    def sensitivity(self, groups: Mapping[str, Iterable[str]] | None = None) -> pd.DataFrame:
        """First-order, total and Shapley indices with 90% bounds: of each input, or of each named group."""
        check_is_fitted(self)
        if groups is None:
            return self._surrogate.sensitivity(None).set_index("input")
        if not (groups and isinstance(groups, Mapping)):
            raise InputError(f"groups={groups!r} must be a dict, such as {{'size': ['length', 'width']}}.")
        names = self._surrogate.names
        places = {
            group: tuple(sorted({names.index(resolve(name, names, "input")) for name in _listed(members)}))
            for group, members in groups.items()
        }
        return self._surrogate.sensitivity(places).set_index("group")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `nanova.load` and `nanova predict`."""
        check_is_fitted(self)
        write_bytes(Path(path), storage.to_bytes(self._surrogate))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.model == "product"
        # "mixed" predicts with NaN but cannot be fitted to it, and no other tag allows that.
        tags.no_validation = self.model != "product"
        return tags

    def _adopt(self, surrogate: Surrogate) -> None:
        self._surrogate = surrogate
        self.rmse_, self.r2_ = surrogate.rmse, surrogate.r2

    def _dataset(self, X: Table, y: Any) -> Dataset:
        if y is None:
            raise InputError("NeuralANOVA requires y to be passed, but the target y is None.")
        table = self._table(X, reset=True, text=self.categorical is not None)
        name = getattr(y, "name", None)
        target = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        check_consistent_length(table, target)
        names = list(table)
        return dataset_of(
            table,
            pd.Series(getattr(target, "array", target), table.index, name="y" if name is None else str(name)),
            categorical=[resolve(name, names) for name in _listed(self.categorical)],
            distributions={resolve(name, names): own for name, own in (self.distributions or {}).items()},
            required=() if _is_named(X) else names,
        )

    def _inputs(self, X: Table) -> np.ndarray:
        check_is_fitted(self)
        surrogate = self._surrogate
        text, shape = any(own.column.levels for own in surrogate.inputs), (len(surrogate.inputs),)
        if type(X) is np.ndarray and X.dtype.kind in "fi" and X.shape[1:] == shape and len(X) and not text:
            matched = Matched.of_numbers(X.astype(float), surrogate, surrogate.names)  # Spares pandas' delay.
        else:
            matched = Matched.of(self._table(X, reset=False, text=text), surrogate)
        _warn(matched.about_absent() + matched.about(UNSEEN, OUTSIDE), depth=4)
        return matched.x

    def _table(self, X: Table, *, reset: bool, text: bool) -> pd.DataFrame:
        """Columns without names are taken in order, as are named ones if the fit had none."""
        if not reset and isinstance(X, pd.DataFrame) and set(map(str, X)) == set(self._surrogate.names):
            return X.rename(columns=str)
        if _is_named(X) and (reset or hasattr(self, "feature_names_in_") or ("x1" in X and "x0" not in X)):
            if reset:
                self.n_features_in_, self.feature_names_in_ = X.shape[1], np.array(list(map(str, X)), object)
            return X.rename(columns=str)
        if reset and hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(
                check_array(X, dtype=None if text else float, ensure_all_finite=False, estimator=self)
            )
        elif not _is_named(X):
            X = X.sort_index(axis=1)
        if reset:
            self.n_features_in_ = X.shape[1]
        elif X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but NeuralANOVA is expecting {self.n_features_in_} features "
                "as input."
            )
        return X.set_axis(getattr(self, "feature_names_in_", _numbered(X.shape[1])), axis=1)


def load(path: str | os.PathLike[str]) -> NeuralANOVA:
    """The fitted estimator in a model file. Its predictions are those of the saved one, to the bit."""
    return estimator_of(storage.read(Path(path)))


def estimator_of(surrogate: Surrogate) -> NeuralANOVA:
    model, optimizer = dict(surrogate.settings["model"]), dict(surrogate.settings["optimizer"])
    name, fit_order = model.pop("name"), model.pop("fit_order", None)
    options = {"model": model, "activation": surrogate.settings["activation"], "optimizer": optimizer}
    categorical = [own.column.name for own in surrogate.inputs if own.column.levels]
    estimator = NeuralANOVA(name, fit_order=fit_order, categorical=categorical or None, options=options)
    estimator._adopt(surrogate)
    estimator.n_features_in_ = len(surrogate.inputs)
    if surrogate.names != _numbered(len(surrogate.inputs)):
        estimator.feature_names_in_ = np.array(surrogate.names, object)
    return estimator


def generator(seed: int | np.random.RandomState | None) -> np.random.Generator:
    return np.random.default_rng(
        seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
    )


def _is_named(X: Table) -> bool:
    return isinstance(X, pd.DataFrame) and set(X) != set(range(X.shape[1]))


def _numbered(n_inputs: int) -> list[str]:
    return [f"x{k + 1}" for k in range(n_inputs)]


def _listed(names: Iterable[Hashable] | None) -> list[Hashable]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _order(max_order: int | None, least: int) -> int | None:
    if max_order is not None and not (isinstance(max_order, Integral) and max_order >= least):
        raise InputError(f"max_order={max_order!r} must be None, or a whole number from {least} up.")
    return max_order


def _like(X: Table, result: pd.DataFrame) -> pd.DataFrame:
    return result.set_axis(X.index) if isinstance(X, pd.DataFrame) else result


def _warn(messages: Iterable[str], depth: int = 3) -> None:
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=depth)
