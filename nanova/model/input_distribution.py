"""An input's distribution in its own units, in a form that can be saved, and the settings that it allows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.data.column import Column, DiscreteDistribution, UnivariateDistribution
from nanova.data.marginals import (
    Atoms,
    EmpiricalMarginal,
    Marginal,
    Quantiles,
    Range,
    UniformMarginal,
    midpoint_probabilities,
)

_PROBABILITIES = np.r_[0, 1 / (1 + np.exp(np.linspace(14, -14, 255))), 1]  # They crowd in the tails.
# A declared distribution is known as far out as a rare failure lies.
_FAR_TAIL = 1 / (1 + np.exp(np.arange(25, 14, -0.2)))
_DECLARED_PROBABILITIES = np.r_[0, _FAR_TAIL, _PROBABILITIES[1:-1], 1 - _FAR_TAIL[::-1], 1]
_TAIL = 0.001  # Settings leave out this much of either tail of an unbounded distribution.
_MAX_ATOMS = 256
_MAX_COUNT = 30  # Larger whole numbers are more often rounded measurements.
_MIN_WHOLE_VALUES = 8  # Fewer may be the levels of a design, such as -1, 0 and 1.
_SETTING_DIGITS = 5
_TAIL_ROWS = 6  # The most extreme rows, which show how long a tail is.


@dataclass(frozen=True, eq=False)
class InputDistribution:
    """The distribution of one input, and the settings that a search or a design may give it.

    Attributes
    ----------
    table
        The distribution itself, as point masses or as quantiles.
    low, high
        The range of the settings.
    choices
        The only settings, if there are few. Otherwise it is empty.
    is_count
        Whether a range that is asked for means the whole numbers in it.
    n_rows
        The number of rows that it was observed in. A declared distribution has none, and is known exactly.
    is_whole
        Whether only whole numbers are settings, though there are too many to be `choices`.
    """

    table: Atoms | Quantiles
    low: float
    high: float
    choices: Float[np.ndarray, " choices"] = field(default_factory=lambda: np.zeros(0))
    is_count: bool = False
    n_rows: int = 0
    is_whole: bool = False

    @classmethod
    def from_marginal(
        cls, column: Column, scale: UnivariateDistribution, marginal: Marginal, low: float, high: float
    ) -> Self:
        """Tabulate the marginal that a fit refers to.

        Parameters
        ----------
        column
            The input, with its declared distribution if it has one.
        scale
            The map from its units to the network's.
        marginal
            Its distribution in the network's units.
        low, high
            The range of the training values. A blank's value may lie beyond it.
        """
        if isinstance(marginal, EmpiricalMarginal):
            low, high = _undo_round_off(np.array([low, high])).tolist()
            return cls._from_values(column, _undo_round_off(scale.icdf(marginal.values)), low, high)
        if column.distribution and not isinstance(marginal, UniformMarginal):
            return cls.from_declared(column.distribution)
        return cls.from_declared(Range(low, high - low))

    @classmethod
    def from_declared(cls, distribution: UnivariateDistribution) -> Self:
        """Tabulate a distribution that is known exactly."""
        ends, bulk = distribution.icdf(np.array([[0, 1], [_TAIL, 1 - _TAIL]]))
        is_bounded = np.ptp(ends) <= 2 * np.ptp(bulk)  # A simulator's normal one may end at ±8σ.
        low, high = _undo_round_off(ends if is_bounded else bulk).tolist()
        if not isinstance(distribution, DiscreteDistribution):
            probabilities = _PROBABILITIES if isinstance(distribution, Range) else _DECLARED_PROBABILITIES
            finite = probabilities if is_bounded else probabilities.clip(*probabilities[[1, -2]])
            return cls(Quantiles(probabilities, np.asarray(distribution.icdf(finite), float)), low, high)
        atoms = Atoms(*distribution.atoms())
        if len(atoms.values) > _MAX_ATOMS:
            return cls(atoms, low, high, atoms.values[(low <= atoms.values) & (atoms.values <= high)])
        choices = atoms.values[atoms.masses > _TAIL / _MAX_ATOMS]
        return cls(atoms, float(choices[0]), float(choices[-1]), choices)

    @classmethod
    def _from_values(cls, column: Column, values: np.ndarray, low: float, high: float) -> Self:
        n_rows = len(values)
        atoms = Atoms.from_values(values, np.ones(n_rows))
        if column.levels:
            return cls(atoms, low, high, atoms.values, n_rows=n_rows)
        if 0 <= low < high <= _MAX_COUNT and not (atoms.values.clip(low, high) % 1).any():
            return cls(atoms, low, high, np.arange(low, high + 1), is_count=True, n_rows=n_rows)
        is_whole = len(atoms.values) >= _MIN_WHOLE_VALUES and not (atoms.values.clip(low, high) % 1).any()
        if len(atoms.values) <= min(_MAX_ATOMS, n_rows / 2):
            return cls(atoms, low, high, n_rows=n_rows, is_whole=is_whole)
        quantiles = Quantiles(_PROBABILITIES, np.quantile(values, _PROBABILITIES, method="hazen"))
        return cls(quantiles, low, high, n_rows=n_rows, is_whole=is_whole)

    @property
    def is_fixed(self) -> bool:
        """Whether there is only one setting."""
        return self.low == self.high

    @property
    def is_discrete(self) -> bool:
        """Whether there are gaps between the settings."""
        return bool(self.choices.size) or self.is_whole

    def bootstrap_quantiles(self, probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw these quantiles of another distribution that could have given the same rows.

        This is Rubin's Bayesian bootstrap. Beyond the rows, the tails are exponential, and as long as the
        most extreme rows suggest.
        """
        n = self.n_rows
        if not n:
            return self.table.icdf(probabilities)
        # The probabilities between order statistics are Dirichlet, which is normalised gamma.
        ranks = np.unique(np.r_[1, np.ceil(n * _PROBABILITIES[1:]), n])
        gaps = rng.gamma(np.diff(ranks, prepend=0, append=n + 1))
        cdf = gaps.cumsum()[:-1] / gaps.sum()
        values = self.table.icdf(np.interp(probabilities, cdf, (ranks - 0.5) / n))
        if isinstance(self.table, Atoms):
            return values
        # Each tail adds (mean excess of its last rows) · log(P(beyond the last row) / P(beyond here)).
        extreme = (np.arange(min(_TAIL_ROWS, n - 1) + 1) + 0.5) / n
        tails = [self.table.icdf(extreme), self.table.icdf(1 - extreme)]
        mean_excess = [np.mean(tail[:-1] - tail[-1]) for tail in tails]
        depth = np.log([cdf[0] / probabilities, (1 - cdf[-1]) / (1 - probabilities)]).clip(0)
        return values + mean_excess @ depth

    def settings_at(self, fractions: np.ndarray) -> np.ndarray:
        """Spread fractions from 0 to 1 evenly over the settings."""
        n_choices = len(self.choices)
        if n_choices:
            return self.choices[np.minimum(fractions * n_choices, n_choices - 1).astype(int)]
        return self.low + fractions * (self.high - self.low)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Round drawn values to the digits of a setting, within the distribution's support."""
        if self.is_whole:
            return values.round()
        if isinstance(self.table, Atoms):
            return values
        return round_settings(values, self.high - self.low, self.low).clip(*self.table.values[[0, -1]])

    def nearest_settings(self, values: np.ndarray) -> np.ndarray:
        """Find the nearest settings, with no more digits than anyone could set."""
        if self.choices.size:
            return self.choices[np.searchsorted((self.choices[1:] + self.choices[:-1]) / 2, values)]
        inside = values.clip(self.low, self.high)
        if self.is_whole:
            return inside.round()
        return round_settings(inside, self.high - self.low, self.low).clip(self.low, self.high)


def latin_hypercube(n_rows: int, n_columns: int) -> Float[np.ndarray, "rows columns"]:
    """Return a Latin hypercube of probabilities. It is always the same, and spares a fit SciPy's import."""
    midpoints = np.tile(midpoint_probabilities(n_rows), (n_columns, 1))
    return np.random.default_rng(0).permuted(midpoints, axis=1).T


def round_settings(values: np.ndarray, width: float, low: float) -> np.ndarray:
    """Round to a few digits of `width`, the size of a range that starts at `low`.

    A positive input may span decades, so each of its values keeps as many digits of its own.
    """
    size = np.minimum(width, np.where((low >= 0) & (values > 0), values, np.inf))
    decimals = _SETTING_DIGITS - np.ceil(np.log10(size.clip(1e-300))).astype(int)
    return np.array(list(map(round, values.tolist(), decimals.tolist())), float)


def _undo_round_off(values: np.ndarray) -> np.ndarray:
    """Scaling there and back turns 0.3 into 0.30000000000000004."""
    largest = np.abs(values).max().clip(1e-250)
    rounded = values.round(12 - int(np.ceil(np.log10(largest))))
    return np.where(np.abs(rounded - values) <= 4 * np.spacing(largest), rounded, values)
