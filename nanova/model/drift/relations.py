"""The correlations between inputs, from sums that can be added up chunk by chunk.

They are correlations of features, which depend only on the bin that a value is in. So they are rank
correlations, and no wild value sways them. A pair counts in the rows in which neither input is empty.
"""

from collections.abc import Sequence
from math import comb
from typing import Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow

ByPair = Float[np.ndarray, "features features"]
PowerSums = Float[np.ndarray, "features features 5 5"]  # [a, b, i, j] = Σ aⁱ · bʲ
Scores = Float[np.ndarray, "rows features"]

_POWERS = np.arange(5)
_BINOMIALS = np.array([[comb(i, j) for j in _POWERS] for i in _POWERS])
_BLOCK_ROWS = 4096


class Feature(NamedTuple):
    """A function of one input.

    Attributes
    ----------
    input
        The input's index.
    kind
        A number's "rank", or that rank's "distance" from the middle, which shows a U-shaped relation. Or the
        indicator of a "category".
    level
        That category's index.
    """

    input: int
    kind: Literal["rank", "distance", "category"]
    level: int = 0

    def scores(self, n_bins: int) -> Float[np.ndarray, " bins"]:
        """Compute its value in each of the input's bins. That of the empty cells is NaN."""
        ranks = np.linspace(-1, 1, n_bins - 1)
        by_kind = {"rank": ranks, "distance": np.abs(ranks), "category": np.arange(n_bins - 1) == self.level}
        return np.r_[by_kind[self.kind], np.nan]


def sum_powers(scores: Scores, weight: PerRow | None = None) -> PowerSums:
    """Sum the products of the powers of each two features, over the rows in which both are known."""
    n_rows, n_features = scores.shape
    roots = np.ones(n_rows) if weight is None else np.sqrt(weight)
    sums = np.zeros((n_features * len(_POWERS),) * 2)
    for first in range(0, n_rows, _BLOCK_ROWS):
        block = scores[first : first + _BLOCK_ROWS]
        powers = np.vander(np.nan_to_num(block).ravel(), len(_POWERS), increasing=True)
        powers *= (~np.isnan(block) * roots[first : first + _BLOCK_ROWS, None]).reshape(-1, 1)
        powers = powers.reshape(len(block), len(sums))
        sums += powers.T @ powers
    return sums.reshape((n_features, len(_POWERS)) * 2).swapaxes(1, 2)


class Relations(NamedTuple):
    """The correlation of each two features.

    Attributes
    ----------
    features
        Of a wide table, only some.
    n_rows
        The rows in which both are known, or 0 if either is constant there.
    correlations
        Pearson's.
    variances
        Of a correlation, times the number of independent rows. They assume no particular distribution.
    """

    features: tuple[Feature, ...]
    n_rows: ByPair
    correlations: ByPair
    variances: ByPair

    @classmethod
    def from_sums(cls, features: Sequence[Feature], sums: PowerSums) -> Self:
        """Compute the correlations from the result of `sum_powers`."""
        n_rows = sums[..., 0, 0]
        raw = sums / n_rows.clip(1e-300)[..., None, None]
        means = raw[..., 1, 0]
        variances = raw[..., 2, 0] - means**2
        varies = np.minimum(variances, variances.T) > 1e-9
        stds = np.sqrt(np.where(varies, variances, 1))

        # ((a − mean) / std)ⁱ = Σⱼ C(i, j) · (−mean)ⁱ⁻ʲ · aʲ / stdⁱ
        i = _POWERS[:, None]
        standardise = _BINOMIALS * (-means[..., None, None]) ** (i - _POWERS).clip(0)
        standardise /= stds[..., None, None] ** i
        m = np.moveaxis(standardise @ raw @ standardise.swapaxes(0, 1).mT, (2, 3), (0, 1)) * varies

        # By the delta method, n · Var r = E[(ab − r · (a² + b²) / 2)²] for standardised a and b.
        r = m[1, 1].clip(-1, 1)
        spread = m[2, 2] - r * (m[3, 1] + m[1, 3]) + r**2 * (m[4, 0] + 2 * m[2, 2] + m[0, 4]) / 4
        return cls(tuple(features), n_rows * varies, r, spread.clip(0))
