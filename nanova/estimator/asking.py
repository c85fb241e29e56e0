"""The estimator's methods that put a question to a fitted model, and the design that comes before any fit."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from nanova.base.defaults import SEED
from nanova.estimator.arguments import Seed, generator, warn
from nanova.estimator.explaining import Explaining
from nanova.model.fitted import FittedModel
from nanova.model.outputs import Model, Outputs, first_of
from nanova.studies import distribution
from nanova.studies.conditions import under
from nanova.studies.support import about_sampling


class Asking(Explaining):
    @abstractmethod
    def _attributes(self, model: Model) -> dict[str, Any]: ...

    def under(self, conditions: Mapping[str, Any]) -> Self:
        """A new model, whose terms, indices, output distribution and optimum refer to these conditions.

        By input: a frozen `scipy.stats` distribution, a range (low, high), one value, a list of categories
        or of three or more numbers, or a dict of their weights. Predictions for complete rows do not change.
        """
        model, new = under(self._whole, conditions), object.__new__(type(self))
        warn(text for text in model.warnings if text not in self._whole.warnings)
        vars(new).update(vars(self) | self._attributes(model))
        return new

    def output_distribution(self, *, noise: bool = True) -> pd.DataFrame:
        """The target's mean, sd and quantiles as the inputs vary: `value`, and 90% bounds `low` and `high`.

        With `noise` it is that of new measurements, and without it that of the predictions. The name of the
        columns' axis says which. `attrs["sampling_error"]` has the standard errors of the sampling.
        """

        def table(one: FittedModel) -> pd.DataFrame:
            return distribution.as_table(distribution.summary(one, noise=noise))

        warn(about_sampling(first_of(model := self._whole)))
        if isinstance(model, Outputs):
            return pd.concat({one.target.name: table(one) for one in model.each()}, names=["target"])
        return table(model)

    def probability(
        self, above: float | None = None, below: float | None = None, *, noise: bool = True
    ) -> distribution.Probability:
        """How often the target passes a limit as the inputs vary: (value, low, high), with 90% bounds.

        With both limits it is either side of a band, or the band itself if `above` is the lower one. `noise`
        is as for `output_distribution`. For an event that no sample reached, read `high` as a bound.
        """
        found = distribution.probability(
            self._fitted, limits := distribution.Limits(above, below), noise=noise
        )
        warn([*about_sampling(self._fitted), *distribution.about_limits(found, limits)])
        return distribution.Probability.of(found)

    def optimum(self, goal: str | float) -> pd.Series:
        """The inputs at which the prediction is lowest ("min"), highest ("max") or nearest to a number,
        followed by `prediction` and its 90% bounds `low` and `high`.

        The search keeps to the rows' ranges, or to those of `under`. The inputs that hardly matter at the
        optimum are in the Series' name, and in its `attrs["hardly_matter"]`.
        """
        from nanova.studies.optimum import Optimum

        warn((found := Optimum.of(self._fitted, goal)).warnings)
        return found.as_series()

    def suggest(self, n: int, goal: str = "indices") -> pd.DataFrame:
        """The inputs of `n` further runs: to sharpen the "indices", or to approach the "min" or the "max".

        They stay out of regions where runs failed. To tell of a failed run, give `fit` its target as NaN.
        """
        from nanova.studies.suggesting import suggest

        runs, warnings = suggest(self._fitted if goal in ("min", "max") else self._whole, n, goal)
        warn(warnings)
        return runs


def design(distributions: Mapping[str, Any], n: int, random_state: Seed = SEED) -> pd.DataFrame:
    """The inputs of `n` first runs, which fill the space evenly and follow the distributions.

    By input: a frozen `scipy.stats` distribution, a range (low, high), one value, or a list of levels.
    """
    from nanova.studies.design import design

    return design(distributions, n, generator(random_state))
