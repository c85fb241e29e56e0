"""The estimator's methods that put a question to a fitted model, and the design that comes before any fit."""

import os
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

import pandas as pd

from nanova.base.defaults import DEFAULT_SEED
from nanova.base.diagnostics import messages
from nanova.base.errors import InputError
from nanova.estimator.arguments import Seed, TableLike, generator, listed, targets_by_name, warn
from nanova.estimator.explaining import Explaining
from nanova.io.paths import expand_home
from nanova.model.model import Model
from nanova.model.new_rows.screen import NewRowScreen
from nanova.questions import distribution
from nanova.questions.conditions import under
from nanova.questions.extrapolation import check_sampling
from nanova.questions.removal import without


class Asking(Explaining):
    @abstractmethod
    def _attributes(self, model: Model) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def _screening(self) -> NewRowScreen: ...

    @property
    @abstractmethod
    def _other_columns(self) -> Collection[str]: ...

    @abstractmethod
    def _name_columns(self, X: TableLike) -> pd.DataFrame: ...

    def under(self, conditions: Mapping[str, Any]) -> Self:
        """A new model, whose terms, indices, output distribution and optimum refer to these conditions.

        By input: a frozen `scipy.stats` distribution, a range (low, high), one value, a list of categories
        or of three or more numbers, or a dict of their weights. Predictions for complete rows do not change.
        """
        return self._with(under(self._whole, conditions))

    def without(self, terms: Iterable[Any]) -> Self:
        """A new model, whose predictions are this one's less these terms, exactly.

        A term is named as in `sobol()`, or is a list of inputs. "c" is only the main effect of c. The errors
        are no longer measured, so `rmse_` and `r2_` are NaN. `check` measures them on new rows.
        """
        return self._with(without(self._whole, listed(terms)))

    def check(self, expectations: Any = None, X: TableLike = None, y: Any = None) -> pd.DataFrame:
        """A row for each check: `check`, `verdict` ("pass", "fail" or "undecided"), `value` and `detail`.

        `expectations` is the path of a YAML file, or a list of dicts of the same form. New rows `X` are
        compared with the training rows, and with `y` their errors too. `attrs["counterexamples"]` has, by the
        number of a row of the result, the inputs that speak against it, as a list of dicts that `predict`
        takes.
        """
        from nanova.checks.checker import Checker

        if hasattr(expectations, "shape"):
            raise InputError("The first argument holds expectations. Give new rows as check(X=X, y=y).")
        if X is None and (expectations is None or y is not None):
            raise InputError("check needs expectations, or new rows X. With X, y may hold their targets.")
        is_path = isinstance(expectations, str | os.PathLike)
        checking = Checker.from_expectations(
            self._whole, expand_home(expectations) if is_path else expectations
        )
        may_have_targets = y is not None
        if X is not None:
            table = self._name_columns(X)
            may_have_targets |= table.shape[1] > len(self._whole.names)
            targets = {} if y is None else targets_by_name(y, self, self._whole.target_columns, len(table))
            warn(checking.add_table(table, targets, self._screening, self._other_columns))
        checks = checking.run()
        warn(checking.warnings(expects_targets=may_have_targets))
        result = checks.as_table()
        result.attrs["counterexamples"] = {
            n: rows.to_dict("records") for n, rows in checks.counterexamples.items()
        }
        return result

    def output_distribution(self, *, noise: bool = True) -> pd.DataFrame:
        """The target's mean, sd and quantiles as the inputs vary: `value`, and 90% bounds `low` and `high`.

        With `noise` it is that of new measurements, and without it that of the predictions. The name of the
        columns' axis says which. `attrs["sampling_error"]` has the standard errors of the sampling.
        """

        warn(check_sampling(self._whole))
        tables = {
            model.response.name: distribution.summary_table(distribution.estimate_summary(model, noise=noise))
            for model in self._whole.each_target()
        }
        first, *others = tables.values()
        return pd.concat(tables, names=["target"]) if others else first

    def probability(
        self, above: float | None = None, below: float | None = None, *, noise: bool = True
    ) -> distribution.Probability:
        """How often the target passes a limit as the inputs vary: (value, low, high), with 90% bounds.

        With both limits it is either side of a band, or the band itself if `above` is the lower one. `noise`
        is as for `output_distribution`. For an event that no sample reached, read `high` as a bound.
        """
        found = distribution.estimate_probability(
            self._fitted, limits := distribution.LimitEvent(above, below), noise=noise
        )
        warn([*check_sampling(self._fitted), *distribution.check_limits(found, limits)])
        return distribution.Probability.from_estimate(found)

    def optimum(self, goal: str | float) -> pd.Series:
        """The inputs at which the prediction is lowest ("min"), highest ("max") or nearest to a number,
        followed by `prediction` and its 90% bounds `low` and `high`.

        The search keeps to the rows' ranges, or to those of `under`. The inputs that hardly matter at the
        optimum are in the Series' name, and in its `attrs["hardly_matter"]`.
        """
        from nanova.questions.optimum import Optimum

        warn((found := Optimum.find(self._fitted, goal)).warnings)
        return found.to_series()

    def suggest(self, n: int, goal: str = "indices") -> pd.DataFrame:
        """The inputs of `n` further runs: to sharpen the "indices", or to approach the "min" or the "max".

        They stay out of regions where runs failed. To tell of a failed run, give `fit` its target as NaN.
        """
        from nanova.questions.planning import suggest_runs

        runs, warnings = suggest_runs(self._fitted if goal in ("min", "max") else self._whole, n, goal)
        warn(warnings)
        return runs

    def _with(self, model: Model) -> Self:
        new = object.__new__(type(self))
        told = messages(self._whole.diagnostics)
        warn((one for one in model.diagnostics if one.message not in told), depth=4)
        vars(new).update(vars(self) | self._attributes(model))
        return new


def design(distributions: Mapping[str, Any], n: int, random_state: Seed = DEFAULT_SEED) -> pd.DataFrame:
    """The inputs of `n` first runs, which fill the space evenly and follow the distributions.

    By input: a frozen `scipy.stats` distribution, a range (low, high), one value, or a list of levels.
    """
    from nanova.questions.planning import design_runs

    return design_runs(distributions, n, generator(random_state))
