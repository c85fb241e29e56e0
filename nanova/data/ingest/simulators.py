"""Datasets that are sampled from a function: one of uqtestfuns, or the user's own."""

import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy
from pydantic import Field, NonNegativeInt, PositiveInt

from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.protocols import PerRow, Points
from nanova.base.settings import NonEmptyText
from nanova.base.user_code import Function, UserCode, blame, names_in
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.distributions import ScipyDistribution, parse_distribution, split_declaration
from nanova.data.ingest.source import DataSource, RowCount
from nanova.data.rows import Rows


class SampledSource(DataSource):
    """A function that is evaluated at random points.

    Attributes
    ----------
    n_reference
        Further evaluations, from which the function's own indices are estimated, to judge the fit's by.
    """

    n_samples: RowCount = 10_000
    n_reference: NonNegativeInt = 0

    @abstractmethod
    def _prepare(self) -> tuple[tuple[Column, ...], Callable[[Points], Any]]:
        """Return the inputs, with their distributions, and the function."""

    def reference_indices(self) -> pd.DataFrame | None:
        """Estimate each input's `first` and `total` index by Saltelli's method, if `n_reference` allows."""
        inputs, function = self._prepare()
        # SciPy holds all the points at once, so many inputs get fewer.
        n_points = self.n_reference // (len(inputs) + 2) // max(1, len(inputs) // 10)
        if n_points < 2:
            return None
        with np.errstate(all="ignore"):
            indices = scipy.stats.sobol_indices(
                func=lambda u: self._evaluate(function, _at_quantiles(inputs, u.T)),
                n=2 ** int(np.log2(n_points)),
                dists=[scipy.stats.uniform()] * len(inputs),
                rng=0,
            )
        by_kind = {"first": np.ravel(indices.first_order), "total": np.ravel(indices.total_order)}
        return pd.DataFrame(by_kind, [column.name for column in inputs])

    def _evaluate(self, function: Callable[[Points], Any], x: Points) -> PerRow:
        with np.errstate(all="ignore"), blame(f"{self.title}, on an array of shape {x.shape},"):
            y = np.asarray(function(x.copy()), float)
        if y.shape not in ((len(x),), (len(x), 1)):
            raise InputError(
                f"{self.title} must return a number for each of its {len(x)} rows, not the shape {y.shape}."
            )
        if n_failed := np.count_nonzero(~np.isfinite(y)):
            raise InputError(f"{self.title} has no finite value at {n_failed} of {len(y)} sampled points.")
        return y.ravel()


def _at_quantiles(inputs: tuple[Column, ...], probabilities: Points) -> Points:
    distributions = [column.distribution for column in inputs if column.distribution]
    return np.column_stack([each.icdf(p) for each, p in zip(distributions, probabilities.T, strict=True)])


class OwnFunction(SampledSource):
    """The user's function.

    Attributes
    ----------
    function
        Takes an array of shape (n, K), and returns n numbers.
    distributions
        Each is NAME=family(parameters), in the order of the array's columns.
    """

    source: Literal["function"] = "function"
    name: str = "function"
    function: UserCode
    distributions: list[NonEmptyText] = Field(min_length=1)

    @property
    def title(self) -> str:
        """The function's name."""
        return names_in(self.function)[0]

    def load(self, rng: np.random.Generator) -> Dataset:
        """Evaluate the function at `n_samples` random points."""
        inputs, function = self._prepare()
        x = _at_quantiles(inputs, rng.random((self.n_samples, len(inputs))))
        return Dataset(inputs, Column("y"), Rows.from_arrays(x, self._evaluate(function, x)))

    def _prepare(self) -> tuple[tuple[Column, ...], Callable[[Points], Any]]:
        inputs: dict[str, Column] = {}
        for item in self.distributions:
            name, text = split_declaration(item)
            if not name or name in inputs:
                raise InputError(
                    f"Cannot read {item!r}. Write NAME=uniform(0, 1), with a name for each input."
                )
            inputs[name] = Column(name, None, ScipyDistribution.from_frozen(name, parse_distribution(text)))
        return tuple(inputs.values()), Function.build(self.function).callable


class Simulator(SampledSource):
    """A test function of uqtestfuns with one output, such as Ishigami, under its default input distributions.

    Attributes
    ----------
    name
        The function's name in uqtestfuns.
    dimension
        The number of inputs, for a function that takes any number.
    parameters
        Values that replace the defaults of the function's numeric parameters.
    """

    source: Literal["simulator"] = "simulator"
    n_reference: NonNegativeInt = 2**20
    dimension: PositiveInt | None = None
    parameters: dict[str, float] = Field(default_factory=dict)

    def load(self, rng: np.random.Generator) -> Dataset:
        """Evaluate the function at `n_samples` random points."""
        function = self._create_function()
        x = function.prob_input.get_sample(self.n_samples, rng)
        y = self._evaluate(function, x)
        inputs = tuple(map(_input_column, function.prob_input.marginals))
        return Dataset(inputs, Column(f"{function.name} output"), Rows.from_arrays(x, y))

    def _prepare(self) -> tuple[tuple[Column, ...], Callable[[Points], Any]]:
        function = self._create_function()
        return tuple(map(_input_column, function.prob_input.marginals)), function

    def _create_function(self) -> Any:
        import uqtestfuns  # Takes a second, which a run on a table need not pay.

        names = uqtestfuns.list_functions(output_dimension=1, tabulate=False)
        if self.name not in names:
            raise unknown_choice_error("single-output uqtestfuns function", self.name, names)
        of_any_dimension = uqtestfuns.list_functions(input_dimension="M", tabulate=False)
        if self.dimension is None and self.name in of_any_dimension:
            raise InputError(
                f"{self.name} takes any number of inputs. Choose one, as in dataset.dimension=4."
            )
        try:
            function = uqtestfuns.create(self.name, self.dimension)
        except ValueError as error:
            message = f"dataset.dimension={self.dimension} does not suit {self.name}: {error}"
            raise InputError(message) from error
        if not self.parameters:
            return function
        defaults = dict(function.parameters or {})
        scalars = [key for key, value in defaults.items() if np.isscalar(value)]
        for key in self.parameters:
            if key not in scalars:
                raise unknown_choice_error(f"numeric parameter of {self.name}", key, scalars)
        parameters = uqtestfuns.Parameters(defaults | self.parameters)
        return uqtestfuns.create(self.name, self.dimension, parameters=parameters)


def _input_column(marginal: Any) -> Column:
    # A description ends in its unit, as in "Piston weight [kg]". A dash stands for none.
    unit = re.search(r"\[(?!-\])([^\]]+)\]\s*$", marginal.description or "")
    return Column(str(marginal.name), unit[1] if unit else None, marginal)
