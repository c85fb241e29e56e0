"""What the regressor and the classifier share: the fit, the tables, and the file."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nanova.base.defaults import DEFAULT_MISSING_RULE, EXPLAINED_ORDER
from nanova.base.diagnostics import Diagnostic, messages
from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.data.dataset import Dataset
from nanova.estimator.arguments import (
    Seed,
    TableLike,
    as_rows,
    checked_order,
    in_order,
    is_named,
    like,
    places_of,
    real_values_in,
    warn,
)
from nanova.estimator.asking import Asking
from nanova.inference.posterior import LEVEL
from nanova.io.names import default_input_names
from nanova.io.output_file import OutputFile
from nanova.io.paths import expand_home
from nanova.model.explain import dependent_shares, shap_values, term_values
from nanova.model.model import Model, RowsByPart
from nanova.model.new_rows.match_columns import BETWEEN, OUTSIDE, UNSEEN, MatchedRows, absent_column_warnings
from nanova.model.new_rows.screen import NewRowScreen
from nanova.model.per_target import stack_tables
from nanova.storage import archive


class Estimator(Asking, BaseEstimator):
    """With several targets, a table has the target's name as the first level of its index."""

    model: str
    fit_order: int | None
    distributions: Mapping[str, Any] | None
    categorical: Sequence[str] | None
    options: Mapping[str, Any] | None
    validation: Any
    link: str
    curve: bool
    monotone: Mapping[str, Any] | None
    real_values: Mapping[str, Any] | None
    random_state: Seed

    _model: Model
    rmse_: Any
    r2_: Any
    warnings_: list[str]
    n_features_in_: int

    @property
    def feature_importances_(self) -> np.ndarray:
        """The Shapley effect of each of `feature_names_in_`. A column that was set aside has 0.

        For several targets it is their mean, and for a curve that of the whole.
        """
        model = self._whole
        try:
            shapley = pd.Series(model.importances(), model.names)
        except InputError as error:  # Whoever asks with `hasattr` expects this kind.
            raise AttributeError(str(error)) from error
        return shapley.reindex(self._columns, fill_value=0.0).to_numpy(copy=True)

    def predict_interval(
        self, X: TableLike, *, level: float = LEVEL, missing: str = DEFAULT_MISSING_RULE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold this share of new targets, by the errors on the held-out rows.

        For two classes, they bound the probability.
        """
        if not 0 < level < 1:
            raise InputError(f"level={level} must lie between 0 and 1, as 0.9 does.")
        model = self._whole.with_missing_rule(missing)
        _, low, high = self._squeezed(model.interval(self._read(X, model, missing), level))
        return low, high

    def terms(
        self, X: TableLike, *, max_order: int | None = EXPLAINED_ORDER, dependent: bool = False
    ) -> pd.DataFrame:
        """Columns "mean", one for each term, and "rest". Each row sums to its prediction, or its link.

        The terms are those of independent inputs, or if `dependent` Hooker's, under the training rows.
        """
        x, order = self._read(X, self._whole), checked_order(max_order, least=0)

        def table(model: Model, rows: Points) -> pd.DataFrame:
            return term_values(model, rows, order, model.linear_predictor(rows)[:, 0], dependent=dependent)

        return self._by_row(X, x, table)

    def shap(self, X: TableLike) -> pd.DataFrame:
        """Exact SHAP values, a column for each input. Each row sums to that of `terms`, less the mean."""
        x = self._read(X, self._whole)
        return self._by_row(
            X, x, lambda model, rows: pd.DataFrame(shap_values(model, rows), columns=model.names)
        )

    def sobol(self, *, max_order: int | None = EXPLAINED_ORDER, dependent: bool = False) -> pd.DataFrame:
        """Each term's share of the variance, largest first, with 90% bounds. The shares sum to one.

        If `dependent`, they are of Hooker's terms, with their structural and correlative parts and no bounds.
        """
        order = checked_order(max_order, least=1)
        if not dependent:
            return self._indexed(self._whole.sobol(order), "term")
        tables = {model.response.name: dependent_shares(model, order) for model in self._whole.each_target()}
        return self._indexed(stack_tables(tables), "term")

    def sensitivity(self, groups: Mapping[str, Iterable[str]] | None = None) -> pd.DataFrame:
        """First-order, total and Shapley indices with 90% bounds: of each input, or of each named group."""
        if groups is None:
            return self._indexed(self._whole.sensitivity(), "input")
        if not (groups and isinstance(groups, Mapping)):
            raise InputError(f"groups={groups!r} must be a dict, such as {{'size': ['length', 'width']}}.")
        names = self._whole.names
        places = {group: tuple(sorted(set(places_of(members, names)))) for group, members in groups.items()}
        return self._indexed(self._whole.sensitivity(places), "group")

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a model file, for `nanova.load` and `nanova predict`.

        It replaces an earlier model file. Any other file at `path` is an error, unless `force` is true.
        """
        output = OutputFile(
            expand_home(path), "nanova model", archive.SIGNATURE, force=force, force_option="force=True"
        )
        output.write(archive.to_bytes(self._whole))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.model == "product"
        # "mixed" predicts with NaN but cannot be fitted to it, and no other tag allows that.
        tags.no_validation = self.model != "product"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file's bytes, so that it depends on no internal name."""
        state = dict(super().__getstate__())
        return state | {"_model": archive.to_bytes(self._model)} if "_model" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"real_values": None} | state)  # Earlier pickles lack that parameter.
        if "_model" in state:
            self._model = archive.from_bytes(state["_model"], "The pickled model")

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """What a notebook shows: the ranked inputs once there are any, and before that the settings."""
        from nanova.reporting.html.rendering import render_for_notebook

        if not hasattr(self, "_model"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": render_for_notebook(self._model)}

    @property
    def _whole(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        return self._model

    @property
    def _columns(self) -> Sequence[str]:
        """The names of the columns that `fit` was given."""
        return getattr(self, "feature_names_in_", default_input_names(self.n_features_in_))

    @property
    def _other_columns(self) -> Sequence[str]:
        """The names that a new table may have, and that are known to be no misspelt input."""
        return [*self._columns, *self._whole.target_names]

    @property
    def _screening(self) -> NewRowScreen:
        return NewRowScreen(real_values_in(self.real_values, self._other_columns))

    def _fit(
        self,
        X: TableLike,
        targets: Sequence[pd.Series],
        sample_weight: Any,
        groups: Any,
        adapted: Callable[[Dataset], Dataset] = lambda dataset: replace(dataset, classes=()),
    ) -> Self:
        from nanova.estimator.fitting import Given  # A loaded model does without the trainers.

        given = Given.of(self, X, targets, sample_weight, groups)
        warn((model := given.fitted(adapted)).diagnostics, depth=4)
        self._adopt(model, given.names, named=given.named)
        return self

    def _adopt(self, model: Model, columns: Sequence[str], *, named: bool) -> None:
        """Take on all of a fitted model's attributes at once, and keep none of an earlier one's."""
        fitted = self._attributes(model) | {"n_features_in_": len(columns)}
        if named:
            fitted["feature_names_in_"] = np.array(columns, object)
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | fitted

    def _attributes(self, model: Model) -> dict[str, Any]:
        errors = model.errors() if len(model.targets) > 1 else model.assessment
        found = {
            "_model": model,
            "warnings_": messages(model.diagnostics),
            "rmse_": errors.rmse,
            "r2_": errors.r2,
        }
        if cloning := model.surrogate:
            found |= {
                "fidelity_": model.assessment.r2,
                "n_evaluations_": cloning.n_evaluations,
                "n_failed_": cloning.n_failed,
            }
        return found

    def _squeezed(self, values: np.ndarray) -> np.ndarray:
        """As scikit-learn has it, a single target has no axis."""
        return values[..., 0] if len(self._whole.targets) == 1 else values

    def _indexed(self, table: pd.DataFrame, key: str) -> pd.DataFrame:
        table = table.set_index(["target", key])
        return self._on_its_scale(table.droplevel("target") if len(self._whole.targets) == 1 else table)

    def _by_row(
        self, X: TableLike, x: RowsByPart, table: Callable[[Model, Points], pd.DataFrame]
    ) -> pd.DataFrame:
        """A term that is not listed for one target is part of its rest."""
        tables = {
            model.response.name: like(X, table(model, rows))
            for part, rows in zip(self._whole.parts, x, strict=True)
            for model in part.each_target()
        }
        first, *others = tables.values()
        return self._on_its_scale(pd.concat(tables, names=["target"]).fillna(0) if others else first)

    def _read(self, X: TableLike, model: Model, missing: str | None = None) -> RowsByPart:
        return np.stack([rows.x for rows in self._match_rows(X, model, missing)])

    def _match_rows(self, X: TableLike, model: Model, missing: str | None) -> list[MatchedRows]:
        """New rows as each part of the model reads them. A plain array bypasses pandas.

        It stops at what would be misread, and warns of what the model has not seen. `missing` is the rule for
        missing inputs, if the caller could have chosen another.
        """
        is_plain = not any(column.levels or column.codes for column in model.columns)
        is_numeric = type(X) is np.ndarray and X.dtype.kind in "fi" and X.shape[1:] == (len(model.inputs),)
        table = None if is_plain and is_numeric and len(X) else self._name_columns(X)
        if table is None:
            self._warn_of_unnamed_columns()
            matched = [MatchedRows.from_array(X.astype(float), part, part.names) for part in model.parts]
        else:
            matched = [MatchedRows.from_table(table, part, self._other_columns) for part in model.parts]
        weak_signs = self._screening.screen_inputs(model, matched[0], table, missing)
        absent = absent_column_warnings(model.names, matched[0].headings)
        warn(absent + weak_signs + matched[0].warnings(UNSEEN, OUTSIDE, BETWEEN), depth=5)
        return matched

    def _name_columns(self, X: TableLike) -> pd.DataFrame:
        """New rows under their names. Columns without any count in order, as do all if `fit` had none."""
        if isinstance(X := as_rows(X), pd.DataFrame) and set(map(str, X)) == set(self._whole.names):
            return X.rename(columns=str)
        if is_named(X) and (hasattr(self, "feature_names_in_") or ("x1" in X and "x0" not in X)):
            return X.rename(columns=str)
        table = in_order(X, self, text=any(column.levels for column in self._whole.columns))
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if is_named(X):
            warn(
                [
                    Diagnostic(
                        "feature_names",
                        f"X has feature names, but {type(self).__name__} was fitted without feature names",
                    )
                ],
                depth=6,
            )
        self._warn_of_unnamed_columns()
        return table.set_axis(self._columns, axis=1)

    def _warn_of_unnamed_columns(self) -> None:
        """In scikit-learn's words, by which people filter this warning."""
        if hasattr(self, "feature_names_in_"):
            name = type(self).__name__
            warn(
                [
                    Diagnostic(
                        "feature_names",
                        f"X does not have valid feature names, but {name} was fitted with feature names",
                    )
                ],
                depth=6,
            )
