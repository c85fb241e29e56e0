"""The input along which the errors on new rows run, if there is one.

The errors are regressed on one *contrast* at a time. For any input, contrasts are polynomials of its rank, or
its categories. For a number, they are also what a faulty sensor would add to the prediction f:

    a reading that is too high by δ:  δ · ∂f/∂x        one that is too high by the share δ:  δ · x · ∂f/∂x

Those tell a sensor from its neighbours, and find it even if its effect levels off or acts through others.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from scipy import stats

from nanova.model.baseline import Errors
from nanova.model.fitted import FittedModel
from nanova.studies.checks.finding import Finding

_DEGREE = 3
_AS_GOOD = 0.9  # Of the best input's share of the errors' variance.
_GAIN = 0  # Its place in `Errors.by_fault`.

Moments = Float[np.ndarray, "contrasts 3 3"]  # [c, i, j] = Σ contrast^i · error^j


class _Regression(NamedTuple):
    slopes: np.ndarray
    variances: np.ndarray  # White's, which hold for uneven noise.
    spreads: np.ndarray  # The contrasts' sums of squares about their means.
    shares: np.ndarray  # Of the errors' variance.

    @classmethod
    def of(cls, moments: Moments) -> "_Regression":
        def centring(means: np.ndarray) -> np.ndarray:
            """Takes the powers 0, 1 and 2 of a variable to those of its deviation."""
            one, zero = np.ones_like(means), np.zeros_like(means)
            return np.transpose(
                [[one, zero, zero], [-means, one, zero], [means**2, -2 * means, one]], (2, 0, 1)
            )

        n_rows = moments[:, 0, 0]
        central = centring(moments[:, 1, 0] / n_rows) @ moments @ centring(moments[:, 0, 1] / n_rows).mT
        spreads = np.where(central[:, 2, 0] > 1e-9 * moments[:, 2, 0], central[:, 2, 0], np.inf)
        slopes = central[:, 1, 1] / spreads
        shares = slopes * central[:, 1, 1] / central[:, 0, 2].clip(1e-300)
        return cls(slopes, central[:, 2, 2].clip(0) / spreads / spreads, spreads, shares)


@dataclass(frozen=True)
class Patterns:
    model: FittedModel
    old: Errors
    new: Errors
    floor: float  # An error that is too small to count.

    def finding(self, risk: float, suspects: Collection[int]) -> Finding:
        """Inputs that move together, or that multiply, share a pattern. The one that accounts for most of it
        is named. Among equals, that is one of the `suspects`."""
        chances, shares = np.transpose(list(map(self._pattern, range(len(self.new.by_bin)))))
        if chances.min() >= risk / len(chances):
            return Finding(
                "errors along an input", "pass", shares.max(), "The errors follow no input, beyond chance."
            )
        shares = np.where(chances < risk, shares, -1)
        equals = np.flatnonzero(shares >= _AS_GOOD * shares.max()).tolist()
        k, *rivals = sorted(equals, key=lambda k: (k not in suspects, -shares[k]))
        detail = (
            f"This input accounts for {shares[k]:.0%} of the errors' variance. {self._in_words(k, shares[k])}"
        )
        if others := [self.model.names[j] for j in rivals if (j in suspects) == (k in suspects)]:
            detail += f" It could as well be {' or '.join(others)}."
        return Finding(f"errors along {self.model.names[k]}", "fail", shares[k], detail)

    def _pattern(self, k: int) -> tuple[float, float]:
        """The chance of so clear a pattern, and its share of the variance. It counts only if it differs both
        from none, and from the one that the held-out errors had."""
        old, new = self.old, self.new
        now = _Regression.of(self._moments(k, new))
        # The held-out rows' own scatter says little where they were few, so it is at least the usual one.
        earlier, doubt = 0 * now.slopes, old.rmse**2 / now.spreads * new.n_rows / old.n_rows
        if old.by_bin:
            before = _Regression.of(self._moments(k, old))
            earlier, doubt = before.slopes, np.maximum(doubt, before.variances)
        gaps = np.minimum(np.abs(now.slopes), np.abs(now.slopes - earlier))
        variances = old.alike * (now.variances + doubt) + self.floor**2 * new.n_rows / now.spreads
        chance = 2 * len(gaps) * stats.norm.sf(np.max(gaps / np.sqrt(variances + 1e-300)))
        return chance, max(now.shares.max(), _between_bins(new.by_bin[k]))

    def _moments(self, k: int, errors: Errors) -> Moments:
        rows = self.new.by_bin[k][0]
        if self.model.columns[k].levels:
            return np.eye(len(rows))[:, None] ** np.arange(3)[:, None] @ errors.by_bin[k].T
        ranks = 2 * (rows[:-1].cumsum() - rows[:-1] / 2) / max(rows[:-1].sum(), 1) - 1
        contrasts = np.pad(legvander(ranks, _DEGREE).T[1:], ((0, 0), (0, 1)))
        by_bins = contrasts[:, None] ** np.arange(3)[:, None] @ errors.by_bin[k].T
        return np.concatenate([by_bins, errors.by_fault[k]])

    def _in_words(self, k: int, share: float) -> str:
        (rows, sums, _), levels = self.new.by_bin[k][:, :-1], self.model.columns[k].levels
        if self.new.by_fault[k].size and not levels:
            fault = _Regression.of(self.new.by_fault[k])
            if fault.shares[_GAIN] >= _AS_GOOD * share and fault.slopes[_GAIN] < 1 / 2:
                return (
                    f"They are as if it read about {1 / (1 - fault.slopes[_GAIN]):.3g} times its true value. "
                    "Check its sensor."
                )
        if levels:
            means = sums / np.maximum(rows, 1)
            ends = [f"{means[n]:+.3g} for {levels[n]!r}" for n in (means.argmin(), means.argmax())]
        else:
            thirds = np.minimum(3 * (rows.cumsum() - rows / 2) // max(rows.sum(), 1), 2)
            ends = [
                f"{sums[thirds == third].sum() / rows[thirds == third].sum():+.3g} at its {word} values"
                for third, word in enumerate(("low", "middle", "high"))
                if rows[thirds == third].any()
            ]
        return (
            f"The mean of prediction − target is {', and '.join(ends)}. Check its sensor and its unit, or "
            "whether its effect has changed."
        )


def _between_bins(sums: Float[np.ndarray, "3 bins"]) -> float:
    """The share of the errors' variance between the bins, less what chance puts there (ω²)."""
    rows, first, second = sums[:, sums[0] > 0]
    total = second.sum() - first.sum() ** 2 / rows.sum()
    if total <= 0 or rows.sum() < 2 * len(rows):
        return 0.0
    within = (second - first**2 / rows).sum() / (rows.sum() - len(rows))
    return float(max(1 - within * (rows.sum() - 1) / total, 0))
