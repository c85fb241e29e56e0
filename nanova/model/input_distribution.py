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
_TAIL = 0.001  # Settings leave out this much of either tail of an unbounded distribution.
_MOST_ATOMS = 256
_LARGEST_COUNT = 30  # Larger whole numbers are more often rounded measurements.
_DIGITS, _LAST_ROWS = 5, 6


@dataclass(frozen=True, eq=False)
class InputDistribution:
    table: Atoms | Quantiles
    low: float  # The range of the settings.
    high: float
    # The only settings, if it has few.
    choices: Float[np.ndarray, " choices"] = field(default_factory=lambda: np.zeros(0))
    is_count: bool = False  # If so, a range that is asked for means the whole numbers in it.
    n_rows: int = 0  # That it was observed in. A declared one has none, and is in no doubt.

    @classmethod
    def from_marginal(
        cls, column: Column, scale: UnivariateDistribution, marginal: Marginal, low: float, high: float
    ) -> Self:
        """`low` and `high` are those of the training values. A blank's value may lie beyond them."""
        if isinstance(marginal, EmpiricalMarginal):
            return cls._observed(
                column, _tidy(scale.icdf(marginal.values)), *_tidy(np.array([low, high])).tolist()
            )
        if column.distribution and not isinstance(marginal, UniformMarginal):
            return cls.from_declared(column.distribution)
        return cls.from_declared(Range(low, high - low))

    @classmethod
    def from_declared(cls, distribution: UnivariateDistribution) -> Self:
        ends, bulk = distribution.icdf(np.array([[0, 1], [_TAIL, 1 - _TAIL]]))
        is_bounded = np.ptp(ends) <= 2 * np.ptp(bulk)  # A simulator's normal one may end at ±8σ.
        low, high = _tidy(ends if is_bounded else bulk).tolist()
        if isinstance(distribution, DiscreteDistribution):
            atoms = Atoms(*distribution.atoms())
            if len(atoms.values) > _MOST_ATOMS:
                return cls(atoms, low, high, atoms.values[(low <= atoms.values) & (atoms.values <= high)])
            choices = atoms.values[(atoms.masses > _TAIL / _MOST_ATOMS)]
            return cls(atoms, float(choices[0]), float(choices[-1]), choices)
        inner = _PROBABILITIES if is_bounded else _PROBABILITIES.clip(*_PROBABILITIES[[1, -2]])
        return cls(Quantiles(_PROBABILITIES, np.asarray(distribution.icdf(inner), float)), low, high)

    @classmethod
    def _observed(cls, column: Column, values: np.ndarray, low: float, high: float) -> Self:
        distinct = (atoms := Atoms.from_values(values, np.ones(len(values)))).values
        if column.levels:
            return cls(atoms, low, high, distinct, n_rows=len(values))
        if 0 <= low < high <= _LARGEST_COUNT and not (distinct.clip(low, high) % 1).any():
            return cls(atoms, low, high, np.arange(low, high + 1), is_count=True, n_rows=len(values))
        if len(distinct) <= min(_MOST_ATOMS, len(values) / 2):
            return cls(atoms, low, high, n_rows=len(values))
        smooth = Quantiles(_PROBABILITIES, np.quantile(values, _PROBABILITIES, method="hazen"))
        return cls(smooth, low, high, n_rows=len(values))

    def bootstrap_quantiles(self, probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """These quantiles of another distribution that could have given the same rows (Rubin's Bayesian
        bootstrap). Beyond the rows its tails are exponential, as long as the last few rows suggest."""
        if not (n := self.n_rows):
            return self.table.icdf(probabilities)
        ranks = np.unique(np.r_[1, np.ceil(n * _PROBABILITIES[1:]), n])
        gaps = rng.gamma(np.diff(ranks, prepend=0, append=n + 1))
        reached = gaps.cumsum()[:-1] / gaps.sum()
        values = self.table.icdf(np.interp(probabilities, reached, (ranks - 0.5) / n))
        if isinstance(self.table, Atoms):
            return values
        last = (np.arange(min(_LAST_ROWS, n - 1) + 1) + 0.5) / n
        down, up = (np.mean(ends[:-1] - ends[-1]) for ends in map(self.table.icdf, (last, 1 - last)))
        beyond = np.log([reached[0] / probabilities, (1 - reached[-1]) / (1 - probabilities)]).clip(0)
        return values + [down, up] @ beyond

    @property
    def is_fixed(self) -> bool:
        return self.low == self.high

    def settings_at(self, shares: np.ndarray) -> np.ndarray:
        """Shares from 0 to 1, spread evenly over the settings."""
        if self.choices.size:
            return self.choices[np.minimum(shares * len(self.choices), len(self.choices) - 1).astype(int)]
        return self.low + shares * (self.high - self.low)

    def nearest_settings(self, values: np.ndarray) -> np.ndarray:
        """The nearest settings, with no more digits than anyone could set."""
        if self.choices.size:
            return self.choices[np.searchsorted((self.choices[1:] + self.choices[:-1]) / 2, values)]
        low, high = self.low, self.high
        return round_settings(values.clip(low, high), high - low, low).clip(low, high)


def latin_hypercube(n_rows: int, n_columns: int) -> Float[np.ndarray, "rows columns"]:
    """A Latin hypercube of probabilities. It is always the same, and spares a fit the import of SciPy's."""
    return (
        np.random.default_rng(0).permuted(np.tile(midpoint_probabilities(n_rows), (n_columns, 1)), axis=1).T
    )


def round_settings(values: np.ndarray, width: float, low: float) -> np.ndarray:
    """To a few digits of `width`. A positive input may span decades, so it keeps as many of its own."""
    size = np.minimum(width, np.where((low >= 0) & (values > 0), values, np.inf))
    decimals = _DIGITS - np.ceil(np.log10(size.clip(1e-300))).astype(int)
    return np.array(list(map(round, values.tolist(), decimals.tolist())), float)


def _tidy(values: np.ndarray) -> np.ndarray:
    """Scaling there and back turns 0.3 into 0.30000000000000004."""
    largest = np.abs(values).max().clip(1e-250)
    short = values.round(12 - int(np.ceil(np.log10(largest))))
    return np.where(np.abs(short - values) <= 4 * np.spacing(largest), short, values)
