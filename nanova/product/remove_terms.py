"""Remove some ANOVA terms from a product network, exactly.

A main effect is subtracted from its input's additive part. An interaction is cancelled by further units. They
are the old units with only the varying parts of its inputs, and only the constants of the others:

    f_S = Σ_r Π_{k∈S} varying_kr · Π_{k∉S} constant_kr
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Subset
from nanova.product.change_measure import Networks
from nanova.product.input_mixture import Coordinate, InputMixture
from nanova.product.network import Constants, ProductNetwork, Varying, Weights
from nanova.product.shared_draws import NetworkDraws, SharedUnitDraws

_Units = tuple[Constants, Sequence[Varying]]


@dataclass(frozen=True)
class TermRemover:
    """The removal of some terms. Call it on a network, or on draws, to apply it.

    Attributes
    ----------
    subsets
        The inputs of each term. No term may be listed twice.
    """

    subsets: Sequence[Subset]

    def __call__(self, networks: Networks) -> Networks:
        """Return the function less these terms."""
        return (
            self._from_shared(networks)
            if isinstance(networks, SharedUnitDraws)
            else self._from_network(networks)
        )

    def apply_to_mixture(
        self, mixture: InputMixture, old: ProductNetwork, kept: Float[np.ndarray, " inputs"]
    ) -> InputMixture:
        """Adapt an input mixture to the network without these terms.

        Parameters
        ----------
        mixture, old
            The mixture and its network, before the removal.
        kept
            The fraction of the variance of each input's total effect that remains.
        """

        def adapt(coordinate: Coordinate) -> Coordinate:
            k = coordinate.index
            additive = coordinate.additive_mean
            if (k,) in self.subsets and k in old.interacting:
                # Without a main effect, a_k is minus the units' terms in x_k alone.
                (varying,) = _term_factors(old, (old.interacting.index(k),))
                additive = -coordinate.feature_means @ varying.real.sum(axis=-1).mean(axis=-1)
            elif (k,) in self.subsets:
                additive = 0 * additive
            return replace(coordinate, additive_mean=additive, variance=kept[k] * coordinate.variance)

        return mixture.map_coordinates(adapt)

    def _from_network(self, old: ProductNetwork) -> ProductNetwork:
        cancelling = [_cancelling_units(old, subset) for subset in self._interactions(old)]
        constant, varying = _append_units(old, cancelling, axis=-1)
        return old.with_weights(additive=self._additive(old, old), constant=constant, varying=varying)

    def _from_shared(self, old: SharedUnitDraws) -> SharedUnitDraws:
        terms = [_shared_term(old, subset) for subset in self._interactions(old.units)]
        constant, varying = _append_units(old.units, [units for units, _ in terms], axis=1)
        amplitudes = np.vstack([old.amplitudes, *(-weights for _, weights in terms)])
        zeros = tuple(np.zeros((axis.basis.size, 1)) for axis in old.units.axes)
        units = replace(old.units, weights=Weights(np.zeros(len(amplitudes)), zeros, constant, varying))
        additive = old.additive.with_weights(additive=self._additive(old.additive, old))
        return SharedUnitDraws(additive, units, amplitudes)

    def _additive(self, network: ProductNetwork, whole: NetworkDraws) -> tuple[np.ndarray, ...]:
        """Return the additive part of `network`, less the removed main effects of `whole`."""
        additive = enumerate(network.weights.additive)
        return tuple(a - whole.main_effects[k] if (k,) in self.subsets else a for k, a in additive)

    def _interactions(self, network: ProductNetwork) -> list[Subset]:
        """List the removed interactions that the network has, as indices among its interacting inputs."""
        return [
            tuple(map(network.interacting.index, subset))
            for subset in self.subsets
            if 1 < len(subset) <= network.fit_order and set(subset) <= set(network.interacting)
        ]


def _term_factors(network: ProductNetwork, subset: Subset) -> list[Varying]:
    """Return the factors of a term: its inputs' varying parts, with the other constants in the first."""
    first, *others = (network.weights.varying[n] for n in subset)
    return [first * network.weights.other_constants(subset), *others]


def _cancelling_units(network: ProductNetwork, subset: Subset) -> _Units:
    """Return units whose sum is −f_S."""
    first, *others = _term_factors(network, subset)
    if len(subset) == 2 and len(first) < network.rank:
        # A pair's term is a matrix between two inputs' features, so one unit per feature is enough.
        matrix = np.einsum("amr,bmr->bma", first, others[0]).real
        identity = np.eye(len(first))[:, None].repeat(network.n_draws, 1)
        return _pure_units(network, subset, [identity, -matrix])
    return _pure_units(network, subset, [-first, *others])


def _shared_term(draws: SharedUnitDraws, subset: Subset) -> tuple[_Units, Float[np.ndarray, "units draws"]]:
    """Return shared units, and their amplitudes, whose sum is f_S in every draw."""
    factors = _term_factors(draws.units, subset)
    sizes = [len(factor) for factor in factors]
    if len(subset) == 2 and sizes[0] * sizes[1] < len(draws.amplitudes):
        # Each draw has a matrix of its own for a pair, so it takes one unit per entry of that matrix.
        rows, columns = np.indices(sizes).reshape(2, -1)
        indicators = [np.eye(sizes[0])[:, rows, None], np.eye(sizes[1])[:, columns, None]]
        entries = (factors[0][rows] * factors[1][columns]).real[..., 0]
        return _pure_units(draws.units, subset, indicators), entries @ draws.amplitudes
    return _pure_units(draws.units, subset, factors), draws.amplitudes


def _pure_units(network: ProductNetwork, subset: Subset, factors: Sequence[Varying]) -> _Units:
    """Return units that are the product of these varying parts alone, and so have no term but f_S."""
    shape = factors[0].shape[1:]
    constant = np.ones((len(network.interacting), *shape), network.weights.constant.dtype)
    varying = [np.zeros((len(block), *shape), block.dtype) for block in network.weights.varying]
    for n, factor in zip(subset, factors, strict=True):
        constant[n] = 0
        varying[n] = factor
    return constant, varying


def _append_units(
    network: ProductNetwork, added: Sequence[_Units], axis: int
) -> tuple[Constants, tuple[Varying, ...]]:
    """Join the network's units and the added ones, along the axis of draws (1) or of the rank (−1)."""
    constants, varying = zip((network.weights.constant, network.weights.varying), *added, strict=True)
    by_input = zip(*varying, strict=True)
    return np.concatenate(constants, axis), tuple(np.concatenate(blocks, axis) for blocks in by_input)
