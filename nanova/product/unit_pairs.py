"""The covariances between a product network's units, from which all its variances follow.

Cov(f_S, f′_S) is a term of an `Expansion` that has a unit for each pair r, s of units of f and f′, with the
factors E[g_kr] · E[g_ks] + t · Cov(g_kr, g_ks). A complex unit stands for its real part, and

    Re u · Re v = Re(u · v + u · v̄) / 2

so a pair of complex units gives two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np
from jaxtyping import Bool, Float

from nanova.product.evaluation import Factors, complex_units
from nanova.product.expansion import Expansion

_BLOCK_NUMBERS = 2**16  # In the factors of one block of pairs, so that they stay in the cache.
_MIN_BLOCK_UNITS = 16
_NEGLIGIBLE = 1e-7  # Of the units' size, so that a variance is off by less than its rounding.


@dataclass(frozen=True)
class UnitPairs:
    """Pairs of some units.

    Attributes
    ----------
    factors, covariances
        For each interacting input, its factors in the units, and the covariance matrix of its features.
    max_order
        The most inputs in a term.
    """

    factors: Sequence[Factors]
    covariances: Sequence[Float[np.ndarray, "features features"]]
    max_order: int

    def between(self, left: slice, right: slice) -> Expansion:
        """Return the expansion of the pairs of these units. Its last three axes are (left, right, 1 or 2)."""
        is_left_complex, is_right_complex = self._is_complex[left].any(), self._is_complex[right].any()
        constant: list[np.ndarray] = []
        varying = []
        for factors, with_features in zip(self.factors, self._with_features, strict=True):
            first = factors[:, left] if is_left_complex else factors[:, left].real
            second = with_features[:, right, None] if is_right_complex else with_features[:, right, None].real
            if is_left_complex and is_right_complex:  # The first input's factors carry the half.
                second = np.concatenate([second, second.conj()], axis=-1) / (1 if constant else 2)
            constant.append(first[0, :, None, None] * second[0])
            varying.append(np.tensordot(first[1:], second[1:], (0, 0)))
        return Expansion(np.array(constant), np.array(varying), self.max_order)

    def blocks(self) -> Iterator[tuple[slice, slice, int]]:
        """Yield each unordered pair of blocks of units, and how often it counts in the sum over all pairs."""
        size = max(_MIN_BLOCK_UNITS, int(np.sqrt(_BLOCK_NUMBERS / len(self.factors))))
        n_units = len(self._is_complex)
        first_complex = self._is_complex.argmax()  # A mean of trainers has its real units first.
        edges = [*range(0, first_complex, size), *range(first_complex, n_units, size), n_units]
        blocks = [slice(start, end) for start, end in pairwise(edges)]
        for left, right in combinations_with_replacement(blocks, 2):
            yield left, right, 1 if left == right else 2

    @cached_property
    def significant_order(self) -> int:
        """The order beyond which the terms have no variance to speak of. Wave units take in every input."""
        # Real units may cancel each other, so their size says little. They keep all their terms.
        of_real_units = sum(bool(factors[1:, ~self._is_complex].any()) for factors in self.factors)
        if self.max_order <= of_real_units or not self._is_complex.any():
            return self.max_order
        squares = [(a * b.conj()).real for a, b in zip(self.factors, self._with_features, strict=True)]
        constant = np.array([each[0] for each in squares])
        varying = np.array([each[1:].sum(axis=0) for each in squares])
        by_order = Expansion(constant[..., None], varying[..., None], self.max_order).by_order()
        from_order = np.sqrt(by_order[::-1].cumsum(axis=0)[::-1].clip(0))[:, self._is_complex].sum(axis=1)
        return max(1, of_real_units, int(np.sum(from_order > _NEGLIGIBLE * from_order[0])) - 1)

    @cached_property
    def _is_complex(self) -> Bool[np.ndarray, " units"]:
        return complex_units(self.factors)

    @cached_property
    def _with_features(self) -> list[Factors]:
        """Each factor's mean, and then its covariances with the features."""
        pairs = zip(self.factors, self.covariances, strict=True)
        return [np.vstack([factors[:1], covariance @ factors[1:]]) for factors, covariance in pairs]
