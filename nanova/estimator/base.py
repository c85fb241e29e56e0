"""What every method of the estimators relies on: the fitted model, reading new rows, and saving."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nanova.base.defaults import DEFAULT_MISSING_RULE
from nanova.base.diagnostics import Diagnostic, messages
from nanova.base.errors import InputError
from nanova.data.parsing.dataframes import as_pandas
from nanova.estimator.arguments import (
    TableLike,
    as_positional,
    as_rows,
    default_target_names,
    has_names,
    parse_real_values,
    split_targets,
    warn,
)
from nanova.inference.posterior import LEVEL
from nanova.io.names import default_input_names, resolve_name
from nanova.io.output_file import OutputFile
from nanova.io.paths import expand_home
from nanova.model.model import Model, RowsByPart
from nanova.model.new_rows.match_columns import (
    BETWEEN,
    OUTSIDE,
    UNLIKE,
    UNSEEN,
    MatchedRows,
    absent_column_warnings,
)
from nanova.model.new_rows.screen import NewRowScreen
from nanova.storage import archive


class BaseNeuralANOVA(BaseEstimator):
    """The core of the regressor and the classifier: a scikit-learn estimator around a fitted `Model`."""

    _model: Model
    rmse_: Any
    r2_: Any
    warnings_: list[str]
    n_features_in_: int

    def predict_interval(
        self, X: TableLike, *, level: float = LEVEL, missing: str = DEFAULT_MISSING_RULE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predict an interval for each row's target, calibrated on the errors of the held-out rows.

        For two classes, it bounds the probability of the second.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The new rows. NaN is a missing input, which widens the interval.
        level : float, default=0.9
            The share of new targets that the intervals should hold.
        missing : {"auto", "blank", "conditional", "drop"}, default="auto"
            The rule for missing inputs, as in `NeuralANOVA.predict`.

        Returns
        -------
        low, high : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The bounds, in the target's units.

        Examples
        --------
        >>> low, high = fit.predict_interval(X, level=0.8)
        """
        if not 0 < level < 1:
            raise InputError(f"level={level} must lie between 0 and 1, as 0.9 does.")
        model = self._fitted_model.with_missing_rule(missing)
        _, low, high = self._squeeze(model.interval(self._read_rows(X, model, missing), level))
        return low, high

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a model file, for `nanova.load` and `nanova predict`.

        Parameters
        ----------
        path : str or path-like
            The file, such as "model.nanova". An earlier model file there is replaced.
        force : bool, default=False
            Whether to replace any other file at `path`, which is otherwise an error.
        """
        function = self._fitted_model.own_activation
        if function and not function.is_named:
            raise InputError(
                f"The activation {function} has no name by which a file could import it. Define it with def "
                "at the top level of a module, and fit again."
            )
        file = OutputFile(
            expand_home(path), "nanova model", archive.SIGNATURE, force=force, force_option="force=True"
        )
        file.write(archive.to_bytes(self._fitted_model))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.model == "product"
        # "mixed" predicts with NaN but cannot be fitted to it, and no other tag allows that.
        tags.no_validation = self.model != "product"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file's bytes, so that it depends on no internal name."""
        state = dict(super().__getstate__())
        state.pop("runs_", None)  # Nor does it hold rows.
        if "_model" not in state:
            return state
        function = self._model.own_activation  # Whoever opens a pickle trusts it already.
        return state | {
            "_model": archive.to_bytes(self._model),
            "_trusted": [function.as_setting] if function else [],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        added = {"real_values": None, "correlation": None}  # Earlier pickles lack those.
        super().__setstate__(added | state)
        trusted = self.__dict__.pop("_trusted", ())
        if "_model" in state:
            self._model = archive.from_bytes(state["_model"], "The pickled model", trusted)

    # The fitted model.

    @property
    def _fitted_model(self) -> Model:
        """The model. Before `fit`, this raises scikit-learn's `NotFittedError`."""
        if not hasattr(self, "_model"):  # scikit-learn's check is slow beside the prediction of one row.
            check_is_fitted(self, "_model")
        return self._model

    def _single_target_model(self) -> Model:
        """Return the model. If it has several targets, this raises an error that says how to choose one."""
        self._fitted_model.require_one_target()
        return self._model

    def _fit(
        self, X: TableLike, targets: list[pd.Series], weight: Any, groups: Any, classes: Sequence[Any] = ()
    ) -> Self:
        from nanova.estimator.fitting import fit_frame  # A loaded model does without the trainers.

        X = as_pandas(X)
        if is_named := has_names(X):
            table = X.rename(columns=str)
        else:
            table = as_positional(X, type(self).__name__, allow_text=self.categorical is not None)
            table = table.set_axis(default_input_names(table.shape[1]), axis=1)
        # The classifier has these as constants of its class.
        params = vars(self) | {
            name: getattr(self, name) for name in ("model", "link", "curve", "deterministic")
        }
        model = fit_frame(params, table, targets, weight, groups, classes, keep_all_columns=not is_named)
        warn(model.diagnostics, stacklevel=4)
        return self._set_model(model, list(table), is_named=is_named)

    def _set_model(self, model: Model, columns: Sequence[str], *, is_named: bool) -> Self:
        """Set all the fitted attributes at once, and keep none of an earlier fit's."""
        fitted = self._fitted_attributes(model) | {"n_features_in_": len(columns)}
        if is_named:
            fitted["feature_names_in_"] = np.array(columns, object)
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | fitted
        return self

    def _fitted_attributes(self, model: Model) -> dict[str, Any]:
        errors = model.errors() if len(model.targets) > 1 else model.assessment
        attributes = {"warnings_": messages(model.diagnostics), "rmse_": errors.rmse, "r2_": errors.r2}
        if model.surrogate:
            attributes["fidelity_"] = model.assessment.r2
            attributes["n_evaluations_"] = model.surrogate.n_evaluations
            attributes["n_failed_"] = model.surrogate.n_failed
        return {"_model": model} | attributes

    def _squeeze(self, values: np.ndarray) -> np.ndarray:
        """Drop the axis of a single target, as scikit-learn does."""
        return values[..., 0] if len(self._model.targets) == 1 else values

    # New rows.

    @property
    def _training_columns(self) -> Sequence[str]:
        """The names of the columns that `fit` was given, with any that it set aside."""
        return getattr(self, "feature_names_in_", default_input_names(self.n_features_in_))

    @property
    def _known_columns(self) -> Sequence[str]:
        """The names that a new table may have without being taken for a misspelt input."""
        return [*self._training_columns, *self._model.target_names]

    def _make_screen(self) -> NewRowScreen:
        return NewRowScreen(parse_real_values(self.real_values, self._known_columns))

    def _read_rows(self, X: TableLike, model: Model, missing: str | None = None) -> RowsByPart:
        """Convert new rows to the array that `model` takes. See `_match_rows`."""
        return np.stack([rows.x for rows in self._match_rows(X, model, missing)])

    def _match_rows(self, X: TableLike, model: Model, missing: str | None) -> list[MatchedRows]:
        """Read new rows as each part of the model does. A plain array bypasses pandas.

        It raises at what would be misread, and warns of what the model has not seen. `missing` is the rule
        for missing inputs, if the caller could have chosen another.
        """
        is_plain = not any(column.levels or column.codes for column in model.columns)
        is_numeric = type(X) is np.ndarray and X.dtype.kind in "fi" and X.shape[1:] == (len(model.inputs),)
        if is_plain and is_numeric and len(X):
            table = None
            self._warn_of_positional_columns(x_has_names=False)
            matched = [MatchedRows.from_array(X.astype(float), part, part.names) for part in model.parts]
        else:
            table = self._name_columns(X)
            matched = [MatchedRows.from_table(table, part, self._known_columns) for part in model.parts]
        suspect = self._make_screen().screen_inputs(model, matched[0], table, missing)
        absent = absent_column_warnings(model.names, matched[0].headings)
        warn(absent + suspect + matched[0].warnings(UNSEEN, OUTSIDE, BETWEEN, UNLIKE), stacklevel=5)
        return matched

    def _name_columns(self, X: TableLike) -> pd.DataFrame:
        """Return new rows as a table with names. Columns count by position if `X` or the fit has no names."""
        model = self._fitted_model
        X = as_rows(X)
        if isinstance(X, pd.DataFrame) and X.columns.tolist() == model.names:
            return X
        if isinstance(X, pd.DataFrame) and set(map(str, X)) == set(model.names):
            return X.rename(columns=str)
        # The columns of a fitted array are called x1, x2, …, whereas other libraries start at x0.
        if has_names(X) and (hasattr(self, "feature_names_in_") or ("x1" in X and "x0" not in X)):
            return X.rename(columns=str)
        has_categories = any(column.levels for column in model.columns)
        table = as_positional(X, type(self).__name__, allow_text=has_categories)
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        self._warn_of_positional_columns(x_has_names=has_names(X))
        return table.set_axis(self._training_columns, axis=1)

    def _match_targets(self, y: Any, n_rows: int) -> dict[str, pd.Series]:
        """Return the targets of new rows, under the model's names.

        Several targets are matched by name, and by position only if `y` or the model has no names for them.
        """
        names = self._model.target_names
        y = as_pandas(y)
        targets = split_targets(y, type(self).__name__)
        if len(targets[0]) != n_rows:
            raise InputError(f"X has {n_rows} rows, and y has {len(targets[0])}.")
        y_has_names = has_names(y) or isinstance(y, pd.Series)
        by_name = y_has_names and len(names) > 1 and names != default_target_names(len(names))
        if len(targets) == len(names) and not by_name:
            return dict(zip(names, targets, strict=True))
        if not y_has_names:
            raise InputError(f"y has {len(targets)} column(s), and the model has {len(names)} target(s).")
        return {resolve_name(target.name, names, "target"): target for target in targets}

    def _warn_of_positional_columns(self, *, x_has_names: bool) -> None:
        """Warn if only one side has names. The words are scikit-learn's, by which people filter it."""
        name = type(self).__name__
        if x_has_names:
            message = f"X has feature names, but {name} was fitted without feature names"
        elif hasattr(self, "feature_names_in_"):
            message = f"X does not have valid feature names, but {name} was fitted with feature names"
        else:
            return
        warn([Diagnostic("feature_names", message)], stacklevel=6)
