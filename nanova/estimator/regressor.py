"""The scikit-learn face of nanova."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from nanova.base.defaults import DEFAULT_RULE, EXPLAINED_ORDER, MODEL_FOR_TABLES, SEED
from nanova.base.errors import InputError, unknown
from nanova.base.protocols import Points
from nanova.data.dataset import Dataset
from nanova.data.frames import dataset_of
from nanova.data.native import as_pandas
from nanova.data.splits import Splitter
from nanova.estimator import old_pickles
from nanova.estimator.arguments import (
    Seed,
    TableLike,
    as_rows,
    checked_order,
    generator,
    in_order,
    is_named,
    like,
    listed,
    places_of,
)
from nanova.estimator.explaining import Explaining
from nanova.io.files import write_bytes
from nanova.io.names import numbered, resolve
from nanova.io.paths import expanded
from nanova.model import storage
from nanova.model.fitted import FittedModel
from nanova.model.matching import BETWEEN, OUTSIDE, UNSEEN, Matched
from nanova.training.uncertainty import LEVEL

_MODELS = ("product", "mixed")


class NeuralANOVA(Explaining, RegressorMixin, BaseEstimator):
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
    validation : "auto", "time" to predict later rows from earlier ones, or a scikit-learn splitter.
    random_state : the seed.

    Attributes
    ----------
    rmse_, r2_ : on held-out rows.
    warnings_ : what `fit` warned of, as a list of sentences. It is saved with the model.
    feature_importances_ : the Shapley effects.
    """

    __module__ = "nanova.estimator"  # A pickle names this, so it must not follow the file.

    _model: FittedModel
    rmse_: float
    r2_: float
    warnings_: list[str]
    n_features_in_: int

    # Only a clone from `decompose` has these.
    fidelity_: float
    n_evaluations_: int
    n_failed_: int

    def __init__(
        self,
        model: str = MODEL_FOR_TABLES,
        *,
        fit_order: int | None = None,
        distributions: Mapping[str, Any] | None = None,
        categorical: Sequence[str] | None = None,
        options: Mapping[str, Any] | None = None,
        validation: Any = "auto",
        random_state: Seed = SEED,
    ) -> None:
        self.model = model
        self.fit_order = fit_order
        self.distributions = distributions
        self.categorical = categorical
        self.options = options
        self.validation = validation
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any, *, groups: Any = None) -> Self:
        """Whatever is left out, and every reason to doubt the fit, is a `UserWarning`.

        Rows with the same label in `groups` are held out together, so the errors are those of a new group.
        If this raises, the estimator stays as it was.
        """
        from nanova.estimator.validation import separated
        from nanova.fitting.fit import fit  # A loaded model does without the trainers.
        from nanova.fitting.recipe import Recipe

        if self.model not in _MODELS:
            raise unknown("model", str(self.model), _MODELS)
        if not isinstance(self.options, Mapping | None):
            raise InputError(
                f"options={self.options!r} must be a dict, such as {{'optimizer.max_steps': 50}}."
            )
        order = {} if self.fit_order is None else {"model.fit_order": self.fit_order}
        recipe = Recipe.with_options(self.model, {**(self.options or {}), **order})
        if y is None:
            raise InputError("NeuralANOVA requires y to be passed, but the target y is None.")
        X, y, groups = map(as_pandas, (X, y, groups))
        table = X.rename(columns=str) if is_named(X) else in_order(X, self, text=self.categorical is not None)
        names = list(table) if is_named(X) else numbered(table.shape[1])
        dataset = self._dataset(table.set_axis(names, axis=1), y, required=() if is_named(X) else names)
        dataset = separated(dataset, self.validation, table, y, groups)
        model = fit(dataset, recipe, Splitter(refit=True), generator(self.random_state)).model
        warn(model.warnings)
        self._adopt(model, names, named=is_named(X))
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """The Shapley effect of each of `feature_names_in_`. A column that was set aside has 0."""
        try:
            shapley = self.sensitivity().shapley
        except InputError as error:  # Whoever asks with `hasattr` expects this kind.
            raise AttributeError(str(error)) from error
        return shapley.reindex(self._columns, fill_value=0.0).to_numpy(copy=True)

    def predict(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_RULE
    ) -> np.ndarray:
        """The predictions, from the terms of at most `max_order` inputs.

        With inputs missing, "conditional" gives the mean given the known ones, and "drop" leaves out the
        others' terms. The two agree for independent inputs. "auto" is "conditional" for a product network,
        except that a NaN which was informative in training is read as it was there.
        """
        model = self._fitted.with_rule(missing)
        return model.predict(self._inputs(X, model), checked_order(max_order, least=0))

    def predict_interval(
        self, X: TableLike, *, level: float = LEVEL, missing: str = DEFAULT_RULE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold this share of new targets, by the errors on the held-out rows."""
        if not 0 < level < 1:
            raise InputError(f"level={level} must lie between 0 and 1, as 0.9 does.")
        model = self._fitted.with_rule(missing)
        _, low, high = model.interval(self._inputs(X, model), level)
        return low, high

    def terms(
        self, X: TableLike, *, max_order: int | None = EXPLAINED_ORDER, dependent: bool = False
    ) -> pd.DataFrame:
        """Columns "mean", one for each term, and "rest". Each row sums to its prediction.

        The terms are those of independent inputs, or if `dependent` Hooker's, under the training rows.
        """
        x, order = self._inputs(X), checked_order(max_order, least=0)
        return like(X, self._fitted.terms(x, order, self._fitted.predict(x), dependent=dependent))

    def shap(self, X: TableLike) -> pd.DataFrame:
        """Exact SHAP values, a column for each input. Each row sums to its prediction less the mean."""
        x = self._inputs(X)
        return like(X, pd.DataFrame(self._fitted.shap(x), columns=self._fitted.names))

    def sobol(self, *, max_order: int | None = EXPLAINED_ORDER, dependent: bool = False) -> pd.DataFrame:
        """Each term's share of the variance, largest first, with 90% bounds. The shares sum to one.

        If `dependent`, they are of Hooker's terms, with their structural and correlative parts and no bounds.
        """
        return self._fitted.sobol(checked_order(max_order, least=1), dependent=dependent).set_index("term")

    def sensitivity(self, groups: Mapping[str, Iterable[str]] | None = None) -> pd.DataFrame:
        """First-order, total and Shapley indices with 90% bounds: of each input, or of each named group."""
        if groups is None:
            return self._fitted.sensitivity().set_index("input")
        if not (groups and isinstance(groups, Mapping)):
            raise InputError(f"groups={groups!r} must be a dict, such as {{'size': ['length', 'width']}}.")
        names = self._fitted.names
        places = {group: tuple(sorted(set(places_of(members, names)))) for group, members in groups.items()}
        return self._fitted.sensitivity(places).set_index("group")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `nanova.load` and `nanova predict`."""
        write_bytes(expanded(path), storage.to_bytes(self._fitted))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.model == "product"
        # "mixed" predicts with NaN but cannot be fitted to it, and no other tag allows that.
        tags.no_validation = self.model != "product"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file's bytes, so that it depends on no internal name."""
        state = dict(super().__getstate__())
        return state | {"_model": storage.to_bytes(self._model)} if "_model" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"validation": "auto"} | state)  # A pickle of 0.1 has none.
        if "_model" in state:
            self._model = storage.from_bytes(state["_model"], "The pickled model")
        elif "_surrogate" in state:
            self._model = old_pickles.model_of(self.__dict__.pop("_surrogate"))
            self.warnings_ = list(self._model.warnings)

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """What a notebook shows: the ranked inputs once there are any, and before that the settings."""
        from nanova.reporting.notebook import as_html

        if not hasattr(self, "_model"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": as_html(self._model)}

    @property
    def _fitted(self) -> FittedModel:
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        return self._model

    @property
    def _columns(self) -> Sequence[str]:
        """The names of the columns that `fit` was given."""
        return getattr(self, "feature_names_in_", numbered(self.n_features_in_))

    def _adopt(self, model: FittedModel, columns: Sequence[str], *, named: bool) -> None:
        """Take on all of a fitted model's attributes at once, and keep none of an earlier one's."""
        fitted = {"_model": model, "n_features_in_": len(columns), "warnings_": list(model.warnings)}
        fitted |= {"rmse_": model.rmse, "r2_": model.r2}
        if named:
            fitted["feature_names_in_"] = np.array(columns, object)
        if cloning := model.cloning:
            fitted |= {
                "fidelity_": model.r2,
                "n_evaluations_": cloning.n_evaluations,
                "n_failed_": cloning.n_failed,
            }
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | fitted

    def _dataset(self, table: pd.DataFrame, y: Any, required: Sequence[str]) -> Dataset:
        name, names = getattr(y, "name", None), list(table)
        target = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        check_consistent_length(table, target)
        return dataset_of(
            table,
            pd.Series(getattr(target, "array", target), table.index, name="y" if name is None else str(name)),
            categorical=[resolve(name, names) for name in listed(self.categorical)],
            distributions={
                resolve(name, names): frozen for name, frozen in (self.distributions or {}).items()
            },
            required=required,
        )

    def _inputs(self, X: TableLike, model: FittedModel | None = None) -> Points:
        model = model or self._fitted
        text, shape = any(column.levels for column in model.columns), (len(model.inputs),)
        plain = not (text or any(column.codes for column in model.columns))
        if type(X) is np.ndarray and X.dtype.kind in "fi" and X.shape[1:] == shape and len(X) and plain:
            matched = Matched.of_numbers(X.astype(float), model, model.names)  # Spares pandas' delay.
        else:
            matched = Matched.of(self._with_names(as_rows(X), text=text), model)
        warn(
            matched.about_absent() + matched.about_fractions(model) + matched.about(UNSEEN, OUTSIDE, BETWEEN),
            depth=4,
        )
        return matched.x

    def _with_names(self, X: TableLike, *, text: bool) -> pd.DataFrame:
        """New rows under their names. Columns without any count in order, as do all if `fit` had none."""
        if isinstance(X, pd.DataFrame) and set(map(str, X)) == set(self._fitted.names):
            return X.rename(columns=str)
        if is_named(X) and (hasattr(self, "feature_names_in_") or ("x1" in X and "x0" not in X)):
            return X.rename(columns=str)
        table = in_order(X, self, text=text)
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but NeuralANOVA is expecting {self.n_features_in_} "
                "features as input."
            )
        return table.set_axis(self._columns, axis=1)


def load(path: str | os.PathLike[str]) -> NeuralANOVA:
    """The fitted estimator in a model file. Its predictions are those of the saved one, to the bit."""
    return estimator_of(storage.read(expanded(path)))


def estimator_of(model: FittedModel) -> NeuralANOVA:
    structure, optimizer = dict(model.settings["model"]), dict(model.settings["optimizer"])
    name, fit_order = structure.pop("name"), structure.pop("fit_order", None)
    options = {"model": structure, "activation": model.settings["activation"], "optimizer": optimizer}
    categorical = [column.name for column in model.columns if column.levels]
    estimator = NeuralANOVA(name, fit_order=fit_order, categorical=categorical or None, options=options)
    estimator._adopt(model, model.names, named=model.names != numbered(len(model.inputs)))
    return estimator


def warn(messages: Iterable[str], depth: int = 3) -> None:
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=depth)
