"""The estimators' methods that answer a question with numbers: terms, indices, what-ifs and checks."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from nanova.anova.naming import split_term_name
from nanova.base.defaults import EXPLAINED_ORDER
from nanova.base.diagnostics import messages
from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.estimator.arguments import TableLike, as_list, as_rows, check_order, input_indices, warn
from nanova.estimator.base import BaseNeuralANOVA
from nanova.io.names import find_name
from nanova.io.paths import expand_home
from nanova.model import effects
from nanova.model.explain import dependent_shares, shap_values, term_values
from nanova.model.model import Model, RowsByPart
from nanova.model.per_target import stack_tables
from nanova.questions import distribution
from nanova.questions.conditions import under
from nanova.questions.extrapolation import check_sampling
from nanova.questions.removal import without


class QueryMixin(BaseNeuralANOVA):
    """Questions to a fitted estimator.

    With several targets, a table has the target's name as the first level of its index. Under a link, terms
    and indices are on the link's scale, and the name of a table's column axis says so. Checks and searches
    are imported when they are called, to keep `load` quick.
    """

    # Terms and indices.

    @property
    def feature_importances_(self) -> np.ndarray:
        """The Shapley effect of each of `feature_names_in_`. A column that was set aside has 0.

        For several targets it is their mean, and for a curve that of the whole.
        """
        model = self._fitted_model
        try:
            shapley = pd.Series(model.importances(), model.names)
        except InputError as error:  # Whoever asks with `hasattr` expects an AttributeError.
            raise AttributeError(str(error)) from error
        return shapley.reindex(self._training_columns, fill_value=0.0).to_numpy(copy=True)

    def terms(
        self, X: TableLike, *, max_order: int | None = EXPLAINED_ORDER, dependent: bool = False
    ) -> pd.DataFrame:
        """Split each row's prediction into the mean, main effects and interactions.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to explain.
        max_order : int or None, default=2
            The most inputs in a listed term. None sets no limit.
        dependent : bool, default=False
            Whether to give Hooker's terms, which allow for the dependence between the inputs in the training
            rows and go up to pairs. By default, the inputs are taken as independent.

        Returns
        -------
        DataFrame
            The columns "mean", one for each term, such as "a" or "a:b", and "rest". Each row sums to its
            prediction, on the link's scale.

        Examples
        --------
        >>> fit.terms(X.head()).sum(axis=1)  # The same as fit.predict(X.head())
        """
        x = self._read_rows(X, self._fitted_model)
        check_order(max_order, minimum=0)

        def tabulate(model: Model, rows: Points) -> pd.DataFrame:
            totals = model.linear_predictor(rows)[:, 0]
            return term_values(model, rows, max_order, totals, dependent=dependent)

        return self._tabulate_rows(X, x, tabulate)

    def shap(self, X: TableLike) -> pd.DataFrame:
        """Compute exact SHAP values, which share each term equally among its inputs.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        DataFrame
            A column for each input. Each row sums to that of `terms`, less the mean.
        """

        def tabulate(model: Model, rows: Points) -> pd.DataFrame:
            return pd.DataFrame(shap_values(model, rows), columns=model.names)

        return self._tabulate_rows(X, self._read_rows(X, self._fitted_model), tabulate)

    def sobol(self, *, max_order: int | None = EXPLAINED_ORDER, dependent: bool = False) -> pd.DataFrame:
        """Compute each term's Sobol index: its share of the predictions' variance.

        Parameters
        ----------
        max_order : int or None, default=2
            The most inputs in a listed term. None sets no limit.
        dependent : bool, default=False
            Whether to give the shares of Hooker's terms, as in `terms`. They have a `structural` and a
            `correlative` part, and no bounds.

        Returns
        -------
        DataFrame
            A row for each term, largest first, with its `order`, its `share`, and 90% bounds `low` and
            `high`. With the last row, "rest", the shares sum to one.
        """
        check_order(max_order, minimum=1)
        model = self._fitted_model
        if not dependent:
            return self._index_by(model.sobol(max_order), "term")
        tables = {single.response.name: dependent_shares(single, max_order) for single in model.each_target()}
        return self._index_by(stack_tables(tables), "term")

    def sensitivity(
        self, groups: Mapping[str, Iterable[str]] | None = None, dependent: bool | None = None
    ) -> pd.DataFrame:
        """Compute the first-order, total and Shapley index of each input, or of each group of inputs.

        The first-order index is the share of the variance that an input explains alone. The total index is
        the share that all the others leave unexplained. The Shapley indices divide the variance fairly, and
        sum to one. If an input depends on others, its first-order index may exceed its total: it tells much,
        but little that they do not.

        Parameters
        ----------
        groups : dict of str to list of str, optional
            Named sets of inputs, each of which is treated as one input.
        dependent : bool, optional
            By default the inputs vary together as the rows or the declared correlations do. False takes them
            as independent, which shows what each would do if you could set it freely.

        Returns
        -------
        DataFrame
            A row for each input or group. The columns are `first`, `total` and `shapley`, and their 90%
            bounds, such as `first_low` and `first_high`.

        Examples
        --------
        >>> fit.sensitivity().total
        >>> fit.sensitivity({"size": ["length", "width"]})
        """
        if not isinstance(dependent, bool | np.bool_ | None):
            raise InputError(f"dependent={dependent!r} must be None, True or False.")
        dependent = dependent is None or dependent
        if groups is None:
            return self._index_by(self._fitted_model.sensitivity(dependent=dependent), "input")
        if not (groups and isinstance(groups, Mapping)):
            raise InputError(f"groups={groups!r} must be a dict, such as {{'size': ['length', 'width']}}.")
        model = self._fitted_model
        subsets = {name: tuple(sorted(set(input_indices(groups[name], model.names)))) for name in groups}
        return self._index_by(model.sensitivity(subsets, dependent=dependent), "group")

    def effect(self, *inputs: str) -> pd.DataFrame:
        """Tabulate the main effect of one input, or what a pair adds to its two main effects, on a grid.

        Parameters
        ----------
        *inputs : str
            The names of one or two inputs. A pair may also be named as in `sobol`: "a:b".

        Returns
        -------
        DataFrame
            A row for each point, with a column for each input. Then come `effect`, its 90% bounds `low` and
            `high`, and `rows`: how many training rows lie near the point. Several targets are told apart by
            a column `target`.

        Examples
        --------
        >>> fit.effect("load").plot(x="load", y="effect")
        """
        model = self._fitted_model
        is_term = len(inputs) == 1 and isinstance(inputs[0], str) and not find_name(inputs[0], model.names)
        indices = input_indices(split_term_name(inputs[0]) if is_term else inputs, model.names)
        if not 1 <= len(indices) == len(set(indices)) <= 2:
            raise InputError(f"effect takes one input, or two different ones. It was given {list(inputs)}.")
        tables = {single.response.name: effects.effect(single, indices) for single in model.each_target()}
        first, *others = tables.values()
        return self._label_scale(stack_tables(tables) if others else first)

    # Changed models.

    def under(
        self,
        conditions: Mapping[str, Any] | None = None,
        correlation: Mapping[tuple[str, str], float] | None = None,
    ) -> Self:
        """Return a model whose inputs follow other distributions.

        Its terms, indices, output distribution and optimum refer to these conditions. Its predictions for
        complete rows do not change. A condition on one input carries over to those that depend on it, unless
        they have conditions too.

        Parameters
        ----------
        conditions : dict, optional
            By input name: a frozen `scipy.stats` distribution, a range (low, high), one value, a list of
            categories or of three or more numbers, or a dict of their weights.
        correlation : dict, optional
            By pair of inputs, the correlations of a Gaussian copula, such as ``{("load", "wind"): 0.8}``.

        Returns
        -------
        estimator
            A new fitted estimator. This one stays as it is.

        Examples
        --------
        >>> fit.under({"load": stats.norm(20, 3), "alloy": "steel"}).sensitivity()
        """
        return self._copy_with(
            under(self._fitted_model, {} if conditions is None else conditions, correlation)
        )

    def without(self, terms: Iterable[Any]) -> Self:
        """Return a model whose predictions are this one's less some terms, exactly.

        Parameters
        ----------
        terms : list
            Each term is named as in `sobol`, or is a list of inputs. "c" is only the main effect of c.

        Returns
        -------
        estimator
            A new fitted estimator. Its errors are not measured, so `rmse_` and `r2_` are NaN. `check`
            measures them on new rows.

        Examples
        --------
        >>> fit.without(["site", "site:load"]).predict(X)
        """
        return self._copy_with(without(self._fitted_model, as_list(terms)))

    # Checks and outcomes.

    def check(self, expectations: Any = None, X: TableLike = None, y: Any = None) -> pd.DataFrame:
        """Test what you expect of the model, and compare new rows with the training rows.

        Parameters
        ----------
        expectations : str, path-like or list of dict, optional
            The path of a YAML file of expectations, or a list of the same form. See docs/checks.md.
        X : DataFrame or array-like of shape (n_samples, n_features), optional
            New rows, to be tested for drift.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            Their targets, with which the errors are compared too.

        Returns
        -------
        DataFrame
            A row for each check: `check`, `verdict` ("pass", "fail" or "undecided"), `value` and `detail`.
            `attrs["counterexamples"]` has, by the number of a row of the result, the inputs that speak
            against it, as a list of dicts that `predict` takes.

        Examples
        --------
        >>> fit.check([{"input": "load", "trend": "increasing"}, {"rmse": {"max": 0.3}}])
        >>> fit.check(X=new_X, y=new_y)
        """
        from nanova.checks.checker import Checker

        if hasattr(expectations, "shape"):
            raise InputError("The first argument holds expectations. Give new rows as check(X=X, y=y).")
        if X is None and (expectations is None or y is not None):
            raise InputError("check needs expectations, or new rows X. With X, y may hold their targets.")
        if isinstance(expectations, str | os.PathLike):
            expectations = expand_home(expectations)
        model = self._fitted_model
        checker = Checker.from_expectations(model, expectations)
        may_have_targets = y is not None
        if X is not None:
            table = self._name_columns(X)
            may_have_targets |= table.shape[1] > len(model.names)
            targets = {} if y is None else self._match_targets(y, len(table))
            warn(checker.add_table(table, targets, self._make_screen(), self._known_columns))
        checks = checker.run()
        warn(checker.warnings(expects_targets=may_have_targets))
        result = checks.as_table()
        counterexamples = {number: rows.to_dict("records") for number, rows in checks.counterexamples.items()}
        result.attrs["counterexamples"] = counterexamples
        return result

    def output_distribution(self, *, noise: bool = True) -> pd.DataFrame:
        """Estimate the target's mean, standard deviation and quantiles as the inputs vary.

        Parameters
        ----------
        noise : bool, default=True
            Whether to describe new measurements, with their noise, or only the predictions.

        Returns
        -------
        DataFrame
            A row for each statistic, with its `value` and 90% bounds `low` and `high`. The name of the column
            axis says whether noise is included. `attrs["sampling_error"]` has the Monte Carlo errors.
        """
        warn(check_sampling(self._fitted_model))
        tables = {
            model.response.name: distribution.summary_table(distribution.estimate_summary(model, noise=noise))
            for model in self._fitted_model.each_target()
        }
        first, *others = tables.values()
        return pd.concat(tables, names=["target"]) if others else first

    def probability(
        self,
        above: float | None = None,
        below: float | None = None,
        *,
        noise: bool = True,
        target: str | None = None,
    ) -> distribution.Probability:
        """Estimate how often the target passes a limit as the inputs vary, down to about 1e-7.

        Parameters
        ----------
        above, below : float, optional
            The limits. With both, the event is either side of a band, or the band itself if `above` is the
            lower one.
        noise : bool, default=True
            Whether the event concerns new measurements, with their noise, or only the predictions.
        target : str, optional
            Which of several targets is meant.

        Returns
        -------
        Probability
            The named tuple (value, low, high), with 90% bounds. It also has the attributes `noise`,
            `sampling_error`, and `failure_point`: the likeliest inputs at which the event occurs. For an
            event that no sample reached, read `high` as a bound.

        Examples
        --------
        >>> value, low, high = fit.probability(above=250)
        """
        model = self._single_target_model() if target is None else self._fitted_model.select(target)
        event = distribution.LimitEvent(above, below)
        estimate = distribution.estimate_probability(model, event, noise=noise)
        warn([*check_sampling(model), *distribution.check_limits(estimate, event)])
        return distribution.Probability.from_estimate(estimate)

    def _copy_with(self, model: Model) -> Self:
        """Copy the estimator with another model, and issue the warnings that are new."""
        issued = messages(self._model.diagnostics)
        new = [diagnostic for diagnostic in model.diagnostics if diagnostic.message not in issued]
        warn(new, stacklevel=4)
        copy = object.__new__(type(self))  # `copy.copy` would write and read the model file.
        copy.__dict__ = vars(self) | self._fitted_attributes(model)
        copy.__dict__.pop("runs_", None)  # They need not be runs of the new model.
        return copy

    def _tabulate_rows(
        self, X: TableLike, x: RowsByPart, tabulate: Callable[[Model, Points], pd.DataFrame]
    ) -> pd.DataFrame:
        """Stack each target's table for the rows `x`, with the index of `X` if that has one."""
        index = as_rows(X).index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(x.shape[1])
        tables = {
            model.response.name: tabulate(model, rows).set_axis(index)
            for part, rows in zip(self._model.parts, x, strict=True)
            for model in part.each_target()
        }
        first, *others = tables.values()
        # A term that is not listed for one target is part of its rest.
        return self._label_scale(pd.concat(tables, names=["target"]).fillna(0) if others else first)

    def _index_by(self, table: pd.DataFrame, column: str) -> pd.DataFrame:
        table = table.set_index(["target", column])
        return self._label_scale(table.droplevel("target") if len(self._model.targets) == 1 else table)

    def _label_scale(self, table: pd.DataFrame) -> pd.DataFrame:
        """Name the column axis after the link's scale, if there is one. The table stays all numbers."""
        scales = dict.fromkeys(part.link.scale_name for part in self._model.parts)
        if not any(scales):
            return table
        return table.rename_axis(columns=" or ".join(scale or "own" for scale in scales) + " scale")
