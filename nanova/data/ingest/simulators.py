"""Test functions from uqtestfuns, sampled under their default input distributions."""

import re
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveInt

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.ingest.source import DataSource, RowCount
from nanova.data.rows import Rows

if TYPE_CHECKING:
    from uqtestfuns import UQTestFun


class Simulator(DataSource):
    source: Literal["simulator"] = "simulator"
    n_samples: RowCount = 10_000
    dimension: PositiveInt | None = None  # For the functions that take any number of inputs.
    parameters: dict[str, float] = Field(default_factory=dict)

    def load(self, rng: np.random.Generator) -> Dataset:
        function = self._function()
        x = function.prob_input.get_sample(self.n_samples, rng)
        with np.errstate(all="ignore"):
            y = np.reshape(function(x), len(x))
        if failed := np.count_nonzero(~np.isfinite(y)):
            raise InputError(f"{function.name} has no finite value at {failed} of {len(y)} sampled points.")
        inputs = (
            Column(str(marginal.name), _unit(marginal.description or ""), marginal)
            for marginal in function.prob_input.marginals
        )
        return Dataset(tuple(inputs), Column(f"{function.name} output"), Rows.from_arrays(x, y))

    def _function(self) -> "UQTestFun":
        import uqtestfuns  # Takes a second, which a run on a table need not pay.

        names = uqtestfuns.list_functions(output_dimension=1, tabulate=False)
        if self.name not in names:
            raise unknown_choice_error("single-output uqtestfuns function", self.name, names)
        if self.dimension is None and self.name in uqtestfuns.list_functions(
            input_dimension="M", tabulate=False
        ):
            raise InputError(
                f"{self.name} takes any number of inputs. Choose one, as in dataset.dimension=4."
            )
        try:
            function = uqtestfuns.create(self.name, self.dimension)
        except ValueError as error:
            raise InputError(
                f"dataset.dimension={self.dimension} does not suit {self.name}: {error}"
            ) from error
        if not self.parameters:
            return function
        defaults = dict(function.parameters or {})
        scalars = [key for key, value in defaults.items() if np.isscalar(value)]
        if strangers := [key for key in self.parameters if key not in scalars]:
            raise unknown_choice_error(f"numeric parameter of {self.name}", strangers[0], scalars)
        parameters = uqtestfuns.Parameters(defaults | self.parameters)
        return uqtestfuns.create(self.name, self.dimension, parameters=parameters)


def _unit(description: str) -> str | None:
    """Descriptions end in their unit, as in "Piston weight [kg]". A dash stands for none."""
    match = re.search(r"\[(?!-\])([^\]]+)\]\s*$", description)
    return match[1] if match else None
