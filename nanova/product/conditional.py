"""E[f | the known inputs] for a product network whose inputs depend on each other.

Within a component c of an `InputMixture`, the inputs are independent. So

    E[f | known] = Σ_c P(c | known) · (f, with each missing input's factors replaced by their means in c)

Groups are independent of each other, so each one mixes its own factors of the products.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points
from nanova.data.links import MissingOutcomes
from nanova.data.rows import RowPositions
from nanova.product.evaluation import combine_features
from nanova.product.input_mixture import Coordinate, InputMixture, PerComponent, RowsByComponent
from nanova.product.network import ProductNetwork
from nanova.product.truncated_polynomial import Polynomial, constant_one, linear_factor, multiply

_CHUNK_ROWS = 256


class Expectation(NamedTuple):
    """What a group's missing inputs contribute to f, in the components that have any weight.

    Attributes
    ----------
    weights
        P(c | known).
    factors
        The product of their factors' means, with the axes (orders, components, units).
    additive
        The sum of their additive parts' means.
    variance
        The variance that they add to f.
    """

    weights: RowsByComponent
    factors: Polynomial
    additive: PerComponent
    variance: PerComponent


class _Outcomes(NamedTuple):
    """How f varies with one group's missing inputs: P(c | known), E[f | c] − E[f], and Var(f | c)."""

    weights: RowsByComponent
    changes: RowsByComponent
    variance: PerComponent


class ConditionalMeans:
    """Predictions of a network for rows with missing inputs, under the mixture that was fitted for it.

    A missing input that is in no group is integrated out, and adds no variance here.
    """

    def __init__(self, network: ProductNetwork, input_mixture: InputMixture) -> None:
        self._packed = network.packed
        self._mixture = input_mixture
        self._is_dependent = np.isin(range(network.n_inputs), input_mixture.inputs)
        self._factor_means: dict[int, Polynomial] = {}

    def moments(self, x: Points) -> Float[np.ndarray, "2 rows"]:
        """Return the mean and the variance of f, given the known inputs of each row."""
        moments = np.zeros((2, len(x)))
        for rows, mean, groups in self._by_pattern(x):
            moments[0, rows] = mean
            # Var f = Σ_groups E_c[(E[f | c] − E[f])² + Var(f | c)]
            moments[1, rows] = sum(np.vecdot(p, changes**2 + variance) for p, changes, variance in groups)
        return moments

    def missing_outcomes(self, x: Points) -> Iterator[MissingOutcomes]:
        """Yield a discrete distribution of what each group's missing inputs add to f, for chunks of rows.

        Each component is represented by two points, one standard deviation to either side of its mean.
        """
        incomplete = np.flatnonzero((np.isnan(x) & self._is_dependent).any(axis=1))
        for rows, _, groups in self._by_pattern(x[incomplete]):
            for weights, changes, variance in groups:
                sides = [changes + sign * np.sqrt(variance) for sign in (-1, 1)]
                yield MissingOutcomes(incomplete[rows], np.tile(weights / 2, 2), np.hstack(sides))

    def expectation(self, missing: Sequence[Coordinate], weights: RowsByComponent) -> Expectation:
        """Return what these inputs of one group contribute to f, given the weights of its components."""
        used = np.flatnonzero(weights.any(axis=0))
        factors = [
            self._means_of_factors(each).take(used, axis=1) for each in missing if each.feature_means.size
        ]
        if not factors or self._packed.n_orders > 1:
            factors.insert(0, constant_one(self._packed.n_orders, (len(used), self._packed.n_units)))
        additive = sum(each.additive_mean for each in missing)
        variance = sum(each.variance for each in missing)
        return Expectation(
            weights[:, used], reduce(multiply, factors), np.take(additive, used), np.take(variance, used)
        )

    def _by_pattern(self, x: Points) -> Iterator[tuple[RowPositions, PerRow, list[_Outcomes]]]:
        """Yield rows that lack the same dependent inputs, with E[f | known] and each group's outcomes."""
        is_missing = np.isnan(x) & self._is_dependent
        pattern = np.packbits(is_missing, axis=1)
        order = np.lexsort(pattern.T)
        coordinates = self._mixture.coordinates
        for chunk in np.split(order, range(_CHUNK_ROWS, len(x), _CHUNK_ROWS)) if len(x) else ():
            # What needs no pattern is done for all the rows at once.
            additive, known = self._packed.partial_products(x[chunk], is_missing[chunk])
            weights: dict[int, RowsByComponent] = {}
            starts = 1 + np.flatnonzero(np.diff(pattern[chunk], axis=0).any(axis=1))
            for start, end in pairwise([0, *starts.tolist(), len(chunk)]):
                by_group = defaultdict(list)
                for k in is_missing[chunk[start]].nonzero()[0].tolist():
                    by_group[self._mixture.group_of[k]].append(coordinates[k])
                for n in by_group.keys() - weights.keys():
                    weights[n] = self._mixture.mixtures[n].weights(x[chunk])
                groups = [
                    self.expectation(missing, weights[n][start:end])
                    for n, missing in sorted(by_group.items())
                ]
                mean, outcomes = _mix(known[:, start:end], groups)
                yield chunk[start:end], additive[start:end] + mean, outcomes

    def _means_of_factors(self, coordinate: Coordinate) -> Polynomial:
        """An input's factors, averaged within each component. They are kept, as many patterns need them."""
        if coordinate.index not in self._factor_means:
            factors = self._packed.inputs[coordinate.index].factors
            assert factors is not None
            varying = np.empty((len(coordinate.feature_means), factors.shape[1]), factors.dtype)
            combine_features(coordinate.feature_means, factors[1:], varying)
            parts = linear_factor(factors[0], varying, self._packed.n_orders)
            self._factor_means[coordinate.index] = np.array(np.broadcast_arrays(*parts))
        return self._factor_means[coordinate.index]


def _mix(known: Polynomial, groups: Sequence[Expectation]) -> tuple[PerRow, list[_Outcomes]]:
    """Return Σ_units known · Π_groups Σ_c P(c | known) · factors_c, plus the groups' additive parts.

    Also return how that varies with one group at a time.
    """
    if not groups:
        return known.real.sum(axis=(0, 2)), []
    mixed = [group.weights @ group.factors for group in groups] if groups[1:] else []
    outcomes = []
    additive = np.zeros(known.shape[1])
    for n, group in enumerate(groups):
        others = reduce(multiply, mixed[:n] + mixed[n + 1 :], known)
        # A term of order j in this group may join the others' terms up to the highest order less j.
        allowed = others.cumsum(axis=0)[::-1] if len(others) > 1 else others
        of_units = (allowed @ group.factors.mT).real.sum(axis=0)
        values = of_units + group.additive
        additive += group.weights @ group.additive
        outcomes.append(
            _Outcomes(group.weights, values - np.vecdot(group.weights, values)[:, None], group.variance)
        )
    return additive + np.vecdot(group.weights, of_units), outcomes
