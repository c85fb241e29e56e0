"""The probability that a run gives no result, at each setting of the inputs.

A simulator crashes beyond some thresholds, and now and then by chance. So runs fail at one rate inside a few
regions, and at another outside. A region is cut out by a few hyperplanes, which may be oblique, as a
limit on a ratio is. Gibbs sampling draws the regions from their posterior, with both rates integrated out.
"""

from dataclasses import dataclass
from itertools import combinations
from math import lgamma
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nanova.base.protocols import PerRow, Points, RowMask

MAX_CRASH_ROWS = 500
_SHAPE = (3, 4)  # The most regions, and the most cuts of each.
_MAX_FEATURES = 24  # Those whose values differ most between failures and successes.
_MAX_PAIRED = 6
_N_ANGLES = 12  # Of a cut through two features.
_N_DENSE = 32  # Cuts through more of them.
_PRIOR_OF_KINDS = (0.5, 0.4, 0.1)  # That a cut has one feature, two, or more.
_PRIOR_OF_CUT = 0.12  # That it is used.
_INSIDE, _OUTSIDE = (2, 0.4), (0.5, 2)  # The Beta priors of the two rates.
_N_CHAINS = 3
_WORK = 1500  # Rows times the sweeps of a chain.
_SWEEPS = (6, 20)
_EDGE = 0.004  # The width over which a cut fades, so that an optimiser finds a slope.
_FAR = 1e3  # The offset of a cut that holds everywhere.
_CHUNK_ROWS = 1024

Features = Float[np.ndarray, "rows features"]


@dataclass(frozen=True, eq=False)
class CrashModel:
    """Draws of the regions in which runs fail. In one, weights · features + offset > 0 for each cut.

    Attributes
    ----------
    inputs, levels
        Each feature is the value of this input, or if its level is not −1, the indicator of that level.
    weights, offsets
        Of each cut.
    risks
        By draw, the probability of a failure in its regions that is not due to chance.
    chance
        The probability of a failure outside them.
    """

    inputs: Int[np.ndarray, " features"]
    levels: Int[np.ndarray, " features"]
    weights: Float[np.ndarray, "draws regions cuts features"]
    offsets: Float[np.ndarray, "draws regions cuts"]
    risks: Float[np.ndarray, " draws"]
    chance: float

    @classmethod
    def fit(cls, x: Points, failed: RowMask, n_levels: list[int]) -> Self | None:
        """Learn from complete rows. Without both outcomes, or an input that varies, there is no model."""
        pairs = [(k, level) for k, count in enumerate(n_levels) for level in range(count) or [-1]]
        inputs, levels = np.transpose(pairs)
        features = _features(x, inputs, levels)
        if failed.all() or not failed.any() or not np.ptp(features, axis=0).any():
            return None
        chosen = _most_telling(features, failed)
        low, width = features[:, chosen].min(axis=0), np.ptp(features[:, chosen], axis=0)
        sampler = _Sampler((features[:, chosen] - low) / width, failed)
        draws = [draw for _ in range(_N_CHAINS) for draw in sampler.run_chain()]
        weights, offsets, inside, outside = map(np.array, zip(*draws, strict=True))
        weights /= width
        risks = ((inside - outside) / (1 - outside)).clip(0)
        return cls(
            inputs[chosen], levels[chosen], weights, offsets - weights @ low, risks, outside.mean().item()
        )

    def risk(self, x: Points) -> PerRow:
        """Compute the probability that a run fails because of its setting."""
        risks = []
        for rows in np.split(x, range(_CHUNK_ROWS, len(x), _CHUNK_ROWS)):
            depths = self.weights @ _features(rows, self.inputs, self.levels).T + self.offsets[..., None]
            risks.append(self.risks @ (0.5 + np.tanh(depths.min(axis=2).max(axis=1) / _EDGE) / 2))
        return np.concatenate(risks) / len(self.risks)


def _features(x: Points, inputs: np.ndarray, levels: np.ndarray) -> Features:
    return np.where(levels < 0, x[:, inputs], x[:, inputs] == levels)


def _most_telling(features: Features, failed: RowMask) -> Int[np.ndarray, " chosen"]:
    """Rank the features that vary, by how far the failures' mean and variance are from all the rows'."""
    varying = np.flatnonzero(np.ptp(features, axis=0))
    z = ((features - features.mean(axis=0))[:, varying] / features[:, varying].std(axis=0))[failed]
    scores = z.mean(axis=0) ** 2 + (np.mean(z**2, axis=0) - 1) ** 2 / 2
    return varying[np.argsort(-scores, kind="stable")[:_MAX_FEATURES]]


class _Sampler:
    """Redraws one cut at a time, among a fixed set of directions and all the gaps between rows along each."""

    def __init__(self, features: Features, failed: RowMask) -> None:
        self.features, self.failed = features, failed
        self.rng = np.random.default_rng(0)
        self.directions, masses = self._directions()
        projections = self.directions @ features.T
        self.order = np.argsort(-projections, axis=1)
        self.sorted = np.take_along_axis(projections, self.order, axis=1)
        gaps = -np.diff(self.sorted)
        self.prior = _PRIOR_OF_CUT * masses[:, None] * gaps / gaps.sum(axis=1, keepdims=True).clip(1e-300)
        self.log_evidence = self._tabulate_evidence()

    def run_chain(self) -> list[tuple[np.ndarray, np.ndarray, float, float]]:
        """Return draws of the weights, the offsets, and the mean rates inside and outside."""
        weights = np.zeros((*_SHAPE, self.features.shape[1]))
        offsets = np.full(_SHAPE, _FAR)
        draws = []
        for _ in range(np.clip(_WORK // len(self.failed), *_SWEEPS)):
            for region, cut in np.ndindex(_SHAPE):
                weights[region, cut], offsets[region, cut] = 0, _FAR
                weights[region, cut], offsets[region, cut] = self._redraw(weights, offsets, region)
            members = self._members(weights, offsets)
            inside = members.any(axis=0)
            is_supported = (members & self.failed).any(axis=1)  # Any other region is only the prior's.
            rates = _mean_rate(self.failed[inside], _INSIDE), _mean_rate(self.failed[~inside], _OUTSIDE)
            draws.append((weights.copy(), np.where(is_supported[:, None], offsets, -_FAR), *rates))
        return draws[len(draws) // 4 :]

    def _members(self, weights: np.ndarray, offsets: np.ndarray) -> Bool[np.ndarray, "regions rows"]:
        """A region without any cut is empty."""
        holds = weights @ self.features.T + offsets[..., None] > 0
        return holds.all(axis=1) & np.any(weights, axis=(1, 2), keepdims=True)[:, 0]

    def _redraw(
        self, weights: np.ndarray, offsets: np.ndarray, region: int
    ) -> tuple[np.ndarray | float, float]:
        """Draw a further cut for a region, or none."""
        members = self._members(weights, offsets)
        elsewhere = np.delete(members, region, axis=0).any(axis=0)
        undecided = ~elsewhere & (members[region] | ~weights[region].any())
        counts = [
            np.sum(elsewhere & outcome) + (undecided & outcome)[self.order[:, :-1]].cumsum(axis=1)
            for outcome in (self.failed, ~self.failed)
        ]
        with_cut = self.log_evidence[counts[0], counts[1]]
        uncut = members.any(axis=0)
        without = self.log_evidence[np.sum(uncut & self.failed), np.sum(uncut & ~self.failed)]
        top = max(with_cut.max(), without)
        cumulative = np.cumsum(self.prior * np.exp(with_cut - top))
        total = cumulative[-1] + (1 - _PRIOR_OF_CUT) * np.exp(without - top)
        chosen = cumulative.searchsorted(total * self.rng.random())
        if chosen == len(cumulative):
            return 0, _FAR
        direction, gap = np.unravel_index(chosen, self.prior.shape)
        return self.directions[direction], -self.rng.uniform(*self.sorted[direction, [gap + 1, gap]])

    def _directions(self) -> tuple[Features, PerRow]:
        """Return unit vectors, and the prior of each. The dense ones scatter about a linear model's."""
        axes = np.eye(self.features.shape[1])
        angles = np.pi / 2 * (np.arange(_N_ANGLES) + 0.5) / (_N_ANGLES / 2)
        pairs = [
            np.cos(t) * a + np.sin(t) * b for a, b in combinations(axes[:_MAX_PAIRED], 2) for t in angles
        ]
        slopes = np.linalg.lstsq(self.features - self.features.mean(axis=0), 1.0 * self.failed)[0] + 1e-12
        dense = slopes * self.rng.lognormal(0, 0.4, (_N_DENSE, len(axes)))
        kinds = [
            axes,
            np.reshape(pairs, (-1, len(axes))),
            dense / np.linalg.norm(dense, axis=1, keepdims=True),
        ]
        masses = [
            np.full(len(kind), mass / 2) / len(kind)
            for kind, mass in zip(kinds, _PRIOR_OF_KINDS, strict=True)
        ]
        return np.vstack([*kinds, *map(np.negative, kinds)]), np.concatenate(2 * masses)

    def _tabulate_evidence(self) -> Float[np.ndarray, "failures successes"]:
        """The log marginal likelihood, by the numbers of failures and of successes inside the regions."""
        failures, successes = np.ogrid[: self.failed.sum() + 1, : np.sum(~self.failed) + 1]

        def log_beta(prior: tuple[float, float]) -> np.ndarray:
            of_a, of_b, of_sum = (
                np.array([lgamma(start + n) for n in range(len(self.failed) + 1)])
                for start in (*prior, sum(prior))
            )
            return of_a[failures] + of_b[successes] - of_sum[failures + successes]

        return log_beta(_INSIDE) + log_beta(_OUTSIDE)[::-1, ::-1]


def _mean_rate(failed: RowMask, prior: tuple[float, float]) -> float:
    return (failed.sum() + prior[0]) / (len(failed) + sum(prior))
