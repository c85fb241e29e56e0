"""A network's inputs taken together: their distribution, and where its training rows lie."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.data.regions import Region
from nanova.model.input_distribution import latin_hypercube
from nanova.model.inputs import Input
from nanova.model.marginal_grid import PairCounts


@dataclass(frozen=True, eq=False)
class InputSpace:
    """The inputs as one fit saw them. It holds summaries of the training rows, and no row.

    Independent targets each have their own, because each is fitted to the rows in which it is known.

    Attributes
    ----------
    inputs
        The preprocessing and the marginal distribution of each.
    n_rows
        The number of rows that the fit learned from.
    checksum
        The SHA-256 of a user's table: of its file, or else of its numbers.
    measure
        The distribution that terms and indices refer to, in words.
    measure_is_observed
        Whether the fit was made for the rows' own distribution, with none declared.
    pair_counts
        Histograms of the rows over pairs of the strongest inputs.
    dependence
        The pairs that clearly depend on each other, in the columns `pair` and `strength`.
    failures
        The regions in which runs gave no result, in the inputs' units.
    """

    inputs: tuple[Input, ...]
    n_rows: int
    checksum: str | None
    measure: str
    measure_is_observed: bool
    pair_counts: tuple[PairCounts, ...]
    dependence: pd.DataFrame | None
    failures: tuple[Region, ...]

    @cached_property
    def columns(self) -> list[Column]:
        """The inputs' columns."""
        return [entry.column for entry in self.inputs]

    @cached_property
    def names(self) -> list[str]:
        """The inputs' names."""
        return [column.name for column in self.columns]

    @cached_property
    def ranges(self) -> Float[np.ndarray, "2 inputs"]:
        """The lowest and the highest training value of each input."""
        return np.array([(entry.low, entry.high) for entry in self.inputs]).T

    @property
    def conditions(self) -> str:
        """The conditions that the inputs were put under, in words. Empty if there are none."""
        stated = [f"{entry.column.name!r} {entry.condition}" for entry in self.inputs if entry.condition]
        return "; ".join(stated)

    @property
    def is_fixed(self) -> bool:
        """Whether conditions hold every input at one value."""
        return all(entry.distribution.is_fixed for entry in self.inputs)

    def with_input(self, k: int, **changes: Any) -> Self:
        """Return a copy with these fields of input k replaced."""
        changed = replace(self.inputs[k], **changes)
        return replace(self, inputs=(*self.inputs[:k], changed, *self.inputs[k + 1 :]))

    def sample(self, n_rows: int) -> Points:
        """Draw a Latin hypercube sample of independent inputs. It is the same in every call."""
        return self.at_quantiles(latin_hypercube(n_rows, len(self.inputs)))

    def at_quantiles(self, probabilities: Points) -> Points:
        """Return the rows in which the inputs are at these quantiles of their distributions."""
        columns = [entry.distribution.table.icdf(probabilities[:, k]) for k, entry in enumerate(self.inputs)]
        return self.hold_inapplicable(np.transpose(columns))

    def hold_inapplicable(self, x: Points) -> Points:
        """Return the rows with each input at its usual value wherever it does not apply."""
        x = x.copy()
        for k, entry in enumerate(self.inputs):
            if entry.blank and not entry.blank.informative:
                x[entry.blank.region.contains(x), k] = entry.blank.value
        return x

    def rows_with_only(self, k: int, values: Float[np.ndarray, " rows"]) -> Points:
        """Return rows in which input k has these values, and all others are missing."""
        return np.where(np.arange(len(self.inputs)) == k, values[:, None], np.nan)

    def blanks_to_nan(self, x: Points) -> Points:
        """Return the rows with NaN wherever a value beyond a number's range stands for its blank."""
        return np.where(x == np.array([entry.blank_value for entry in self.inputs], float), np.nan, x)

    def as_table(self, x: Points) -> pd.DataFrame:
        """Return the rows as the user would write them."""
        return pd.DataFrame({entry.column.name: entry.to_cells(x, k) for k, entry in enumerate(self.inputs)})

    def extrapolation_factors(self, x: Points) -> Float[np.ndarray, "inputs rows"]:
        """Compute `Input.extrapolation_factor` for every input."""
        return np.array([entry.extrapolation_factor(x[:, k]) for k, entry in enumerate(self.inputs)])

    def rows_near(
        self, pair: Subset, first: np.ndarray, second: np.ndarray, *, whole: bool = False
    ) -> Int[np.ndarray, "first second"] | None:
        """Estimate how many training rows lie near each combination of two inputs' values.

        Parameters
        ----------
        pair
            The two inputs' indices, in ascending order.
        first, second
            Their values.
        whole
            Whether a window at the end of a range is moved inwards. Otherwise it is cut off there.

        Returns
        -------
        The counts, or None if the rows were not counted over this pair.
        """
        histogram = next((counts for counts in self.pair_counts if counts.pair == pair), None)
        if not histogram:
            return None
        left, right = (self.inputs[k] for k in pair)
        left_points, left_in_reach = left.nearest_coarse_points(first)
        right_points, right_in_reach = right.nearest_coarse_points(second)
        nearby = histogram.nearby((left.map_axis, right.map_axis), whole=whole)
        return nearby[np.ix_(left_points, right_points)] * np.outer(left_in_reach, right_in_reach)
