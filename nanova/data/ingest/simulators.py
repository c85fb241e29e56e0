"""Datasets sampled from the test functions of uqtestfuns, under their default input distributions."""

import re
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.ingest.source import DataSource, RowCount
from nanova.data.rows import Rows


class Simulator(DataSource):
    """A test function with one output, such as Ishigami.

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
    n_samples: RowCount = 10_000
    dimension: PositiveInt | None = None
    parameters: dict[str, float] = Field(default_factory=dict)

    def load(self, rng: np.random.Generator) -> Dataset:
        """Evaluate the function at `n_samples` random points."""
        function = self._create_function()
        x = function.prob_input.get_sample(self.n_samples, rng)
        with np.errstate(all="ignore"):
            y = np.reshape(function(x), len(x))
        if n_failed := np.count_nonzero(~np.isfinite(y)):
            raise InputError(f"{function.name} has no finite value at {n_failed} of {len(y)} sampled points.")
        inputs = tuple(map(_input_column, function.prob_input.marginals))
        return Dataset(inputs, Column(f"{function.name} output"), Rows.from_arrays(x, y))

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
