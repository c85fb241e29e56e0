"""A network's inputs taken together: their distribution, and where its training rows lie."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from nanova.anova.naming import split_term_name
from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.column import Column
from nanova.data.crashes import CrashModel
from nanova.data.marginals import Range
from nanova.data.regions import Region, in_any_region
from nanova.joint.inputs import JointInputs
from nanova.model.input_distribution import latin_hypercube
from nanova.model.inputs import Input
from nanova.model.marginal_grid import PairCounts

Cells = Bool[np.ndarray, "rows inputs"]

_RANGE_TOLERANCE = 1e-9  # Of an input's range.
_MAX_GROUPS = 10
_SPARSE_SHARE = 0.3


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
        The regions in which the target's results are missing, in the inputs' units.
    joint
        How the inputs vary together.
    stated_correlations
        The correlations among the conditions that they were put under, in words.
    crashes
        The probability that a run gives no result, if some gave none.
    """

    inputs: tuple[Input, ...]
    n_rows: int
    checksum: str | None
    measure: str
    measure_is_observed: bool
    pair_counts: tuple[PairCounts, ...]
    dependence: pd.DataFrame | None
    failures: tuple[Region, ...]
    joint: JointInputs = field(default_factory=JointInputs)
    stated_correlations: tuple[str, ...] = ()
    crashes: CrashModel | None = None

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

    @cached_property
    def is_category(self) -> Bool[np.ndarray, " inputs"]:
        """Which inputs are categorical."""
        return np.array([bool(column.levels) for column in self.columns])

    @cached_property
    def has_blanks(self) -> bool:
        """Whether any input's empty cells mean something."""
        return any(entry.blank for entry in self.inputs)

    def to_scaled(self, x: Points) -> Points:
        """Map rows to the network's units. The inputs that have a plain linear scale are mapped at once."""
        low, width, others = self._linear_scales
        scaled = (x - low) / width
        for k in others:
            scaled[:, k] = self.inputs[k].to_scaled(x[:, k])
        return scaled

    def is_outside(self, x: Points) -> Cells:
        """Mark the numbers that lie beyond their training range, by more than rounding."""
        low, high = self._tolerated_ranges
        return (x < low) | (x > high)

    def is_between_steps(self, x: Points) -> Cells:
        """Mark the numbers that lie between the few values that their input has in the training rows."""
        is_between = np.zeros(x.shape, bool)
        stepped, steps = self._steps
        is_off_steps = ~(x[:, stepped, None] == steps).any(axis=2).all(axis=0)
        for k in stepped[is_off_steps]:
            is_between[:, k] = self.inputs[k].is_between_steps(x[:, k])
        return is_between

    @cached_property
    def _linear_scales(self) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Each input's `low` and `width`, and the inputs that these do not serve."""
        scales = [
            entry.scale if isinstance(entry.scale, Range) and entry.blank_value is None else None
            for entry in self.inputs
        ]
        low, width = np.transpose([(scale.low, scale.width) if scale else (0.0, 1.0) for scale in scales])
        return low, width, [k for k, scale in enumerate(scales) if not scale]

    @cached_property
    def _tolerated_ranges(self) -> Float[np.ndarray, "2 inputs"]:
        low, high = self.ranges
        slack = _RANGE_TOLERANCE * (high - low) + 4 * np.spacing(np.maximum(abs(low), abs(high)))
        slack[self.is_category] = np.inf
        return np.array([low - slack, high + slack])

    @cached_property
    def _steps(self) -> tuple[Int[np.ndarray, " stepped"], Float[np.ndarray, "stepped steps"]]:
        """The inputs that have `steps`, and those steps, repeated to one length."""
        stepped = np.flatnonzero([entry.steps.size for entry in self.inputs])
        length = max(entry.steps.size for entry in self.inputs)
        return stepped, np.reshape(
            [np.resize(self.inputs[k].steps, length) for k in stepped], (len(stepped), length)
        )

    @property
    def conditions(self) -> str:
        """The conditions that the inputs were put under, in words. Empty if there are none."""
        stated = [f"{entry.column.name!r} {entry.condition}" for entry in self.inputs if entry.condition]
        return "; ".join([*stated, *self.stated_correlations])

    @property
    def is_dependent(self) -> bool:
        """Whether some inputs depend on others, in the rows or by a statement."""
        return bool(self.joint.layers)

    @property
    def joint_measure(self) -> str:
        """The joint distribution in words. If the inputs are independent, it is `measure`."""
        if not self.is_dependent:
            return self.measure
        how = "as they vary together in the rows" if self.joint.n_rows else "with their stated correlations"
        return f"the inputs {how}" + (", under the stated conditions" if self.conditions else "")

    @cached_property
    def dependent_pairs(self) -> list[Subset]:
        """The indices of the pairs in `dependence`, the strongest first."""
        pairs = [] if self.dependence is None else self.dependence.pair
        return [tuple(sorted(map(self.names.index, split_term_name(pair)))) for pair in pairs]

    def correlated_groups(self) -> list[Subset]:
        """Gather the inputs into groups within which every pair is clearly dependent, the strongest first.

        A group of all the inputs would say nothing, and is left out.
        """
        pairs = list(
            dict.fromkeys(filter(self.joint.joins, [*self.joint.correlated_pairs, *self.dependent_pairs]))
        )
        linked = set(pairs)
        group_of: dict[int, Subset] = {}
        for j, k in pairs:
            merged = tuple(sorted({*group_of.get(j, (j,)), *group_of.get(k, (k,))}))
            if len(merged) < len(self.inputs) and linked.issuperset(combinations(merged, 2)):
                group_of |= dict.fromkeys(merged, merged)
        return list(dict.fromkeys(group_of.values()))[:_MAX_GROUPS]

    @property
    def is_fixed(self) -> bool:
        """Whether conditions hold every input at one value."""
        return all(entry.distribution.is_fixed for entry in self.inputs)

    def crash_risk(self, x: Points) -> PerRow:
        """Estimate the probability that a run gives no result because of its setting, and not by chance."""
        return self.crashes.risk(x) if self.crashes else 1.0 * in_any_region(self.failures, x)

    def crash_probability(self, x: Points) -> PerRow:
        """Estimate the probability that a run gives no result, for whatever reason."""
        chance = self.crashes.chance if self.crashes else 0.0
        return chance + (1 - chance) * self.crash_risk(x)

    def with_input(self, k: int, **changes: Any) -> Self:
        """Return a copy with these fields of input k replaced."""
        changed = replace(self.inputs[k], **changes)
        return replace(self, inputs=(*self.inputs[:k], changed, *self.inputs[k + 1 :]))

    @property
    def setting_widths(self) -> Float[np.ndarray, " inputs"]:
        """The range of each input's settings. That of a category is 0, so that no other is near it."""
        return np.where(
            self.is_category, 0, [each.distribution.high - each.distribution.low for each in self.inputs]
        )

    def rounded(self, x: Points) -> Points:
        """Round drawn rows to the digits of a setting. They may lie beyond the settings' usual range."""
        return np.transpose([each.distribution.rounded(x[:, k]) for k, each in enumerate(self.inputs)])

    def sample(self, n_rows: int) -> Points:
        """Draw rows from the inputs' joint distribution, by a Latin hypercube that is always the same."""
        return self.at_quantiles(latin_hypercube(n_rows, len(self.inputs)))

    def at_quantiles(self, probabilities: Points) -> Points:
        """Return the rows in which each input is at these quantiles, given the inputs before it."""
        columns = [entry.distribution.table.icdf(probabilities[:, k]) for k, entry in enumerate(self.inputs)]
        return self.hold_inapplicable(self.joint.draw(np.transpose(columns), probabilities))

    def some_at_quantiles(self, inputs: Subset, probabilities: Points) -> Float[np.ndarray, "rows some"]:
        """Do the same for some inputs alone, under their marginal distribution."""
        if inputs not in self._marginals:
            fixed = [k for k, entry in enumerate(self.inputs) if entry.distribution.is_fixed]
            self._marginals[inputs] = replace(self, joint=self.joint.marginal({*inputs, *fixed}))
        of_all = np.full((len(probabilities), len(self.inputs)), 0.5)
        of_all[:, inputs] = probabilities
        return self._marginals[inputs].at_quantiles(of_all)[:, inputs]

    @cached_property
    def _marginals(self) -> dict[Subset, Self]:
        return {}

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
        factors = np.zeros(x.T.shape)
        low, high = self.ranges
        for k in np.flatnonzero(((x < low) | (x > high) | self.is_between_steps(x)).any(axis=0)):
            factors[k] = self.inputs[k].extrapolation_factor(x[:, k])
        return factors

    def occupied_cells(self, pair: Subset) -> Bool[np.ndarray, "first second"] | None:
        """Mark the points of two inputs' coarse grids that lie among the rows, if those were counted.

        Past the edge of the rows, a window still catches a few, but far fewer than for independent inputs.
        """
        counts = self.rows_near(pair, *(self.inputs[k].marginal.coarse.values for k in pair))
        if counts is None or not counts.any():
            return None
        if_independent = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        return counts > _SPARSE_SHARE * if_independent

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
