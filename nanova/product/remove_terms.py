"""The same product network without some of its terms.

A main effect comes off its input's additive curve. An interaction is cancelled by further units, which are
the old ones with only the varying parts of its inputs and only the constants of the others:

    f_S = Σ_r Π_{k∈S} varying_kr · Π_{k∉S} constant_kr
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Subset
from nanova.product.change_measure import Networks
from nanova.product.gp_draws import GPDraws
from nanova.product.input_mixture import Coordinate, InputMixture
from nanova.product.network import ProductNetwork, Weights

Factor = Float[np.ndarray, "features members rank"]
Units = tuple[Float[np.ndarray, "interacting members rank"], Sequence[Factor]]  # Constant, and varying.


@dataclass(frozen=True)
class TermRemover:
    subsets: Sequence[Subset]  # Each only once.

    def __call__(self, networks: Networks) -> Networks:
        return self._shared(networks) if isinstance(networks, GPDraws) else self._network(networks)

    def apply_to_mixture(
        self, joint: InputMixture, old: ProductNetwork, kept: Float[np.ndarray, " inputs"]
    ) -> InputMixture:
        """`kept` is the share of each input's total variance that is left."""

        def coordinate(one: Coordinate) -> Coordinate:
            k, curve = one.index, one.additive_mean
            if (k,) in self.subsets and k in old.interacting:
                (varying,), others = _factors(old, (old.interacting.index(k),))
                curve = -one.feature_means @ (varying * others).sum(axis=-1).mean(axis=-1)
            elif (k,) in self.subsets:
                curve = 0 * curve
            return replace(one, additive_mean=curve, variance=kept[k] * one.variance)

        return joint.map_coordinates(coordinate)

    def _network(self, old: ProductNetwork) -> ProductNetwork:
        offset, _, constant, varying = old.weights
        added = [_cancelling(old, subset) for subset in self._interactions(old)]
        constant, varying = _side_by_side([(constant, varying), *added], axis=-1)
        return replace(old, weights=Weights(offset, self._curves(old, old.main_effects), constant, varying))

    def _shared(self, old: GPDraws) -> GPDraws:
        parts, amplitudes = list[Units]([old.units.weights[2:]]), [old.amplitudes]
        for subset in self._interactions(old.units):
            added, own = _shared_term(old, subset)
            parts.append(added)
            amplitudes.append(-own)
        constant, varying = _side_by_side(parts, axis=1)
        no_curves = tuple(np.zeros((axis.basis.size, 1)) for axis in old.units.axes)
        units = Weights(np.zeros(sum(map(len, amplitudes))), no_curves, constant, varying)
        additive = old.additive.weights._replace(additive=self._curves(old.additive, old.main_effects))
        return GPDraws(
            replace(old.additive, weights=additive), replace(old.units, weights=units), np.vstack(amplitudes)
        )

    def _curves(self, network: ProductNetwork, main_effects: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        both = enumerate(zip(network.weights.additive, main_effects, strict=True))
        return tuple(curve - effect if (k,) in self.subsets else curve for k, (curve, effect) in both)

    def _interactions(self, network: ProductNetwork) -> list[Subset]:
        """Those that the network has, by their places among its interacting inputs."""
        return [
            tuple(map(network.interacting.index, subset))
            for subset in self.subsets
            if 1 < len(subset) <= network.fit_order and set(subset) <= set(network.interacting)
        ]


def _cancelling(network: ProductNetwork, subset: Subset) -> Units:
    """A pair is a matrix between two inputs' features, so one unit for each feature will do."""
    (first, *others), scale = _factors(network, subset)
    if len(others) == 1 and len(first) < network.rank:
        matrix = np.einsum("amr,bmr->bma", first * scale, others[0])
        return _units(network, subset, [np.eye(len(first))[:, None].repeat(network.n_draws, 1), -matrix])
    return _units(network, subset, [-scale * first, *others])


def _shared_term(shared: GPDraws, subset: Subset) -> tuple[Units, Float[np.ndarray, "units members"]]:
    """Each member has a matrix of its own for a pair, so that takes one unit for each entry."""
    (first, *others), scale = _factors(shared.units, subset)
    if len(others) == 1 and len(first) * len(others[0]) < len(shared.amplitudes):
        entries = np.indices((len(first), len(others[0]))).reshape(2, -1)
        picks = [np.eye(max(entry) + 1)[:, entry, None] for entry in entries]
        of_units = ((first * scale)[entries[0]] * others[0][entries[1]])[..., 0]
        return _units(shared.units, subset, picks), of_units @ shared.amplitudes
    return _units(shared.units, subset, [scale * first, *others]), shared.amplitudes


def _factors(
    network: ProductNetwork, subset: Subset
) -> tuple[list[Factor], Float[np.ndarray, "members rank"]]:
    """The varying parts of a term's inputs, and the product of the others' constants."""
    return [network.weights.varying[n] for n in subset], network.weights.other_constants(subset)


def _units(network: ProductNetwork, subset: Subset, factors: Sequence[Factor]) -> Units:
    """Units that are the product of these varying parts, and so have no other term."""
    shape, inside = factors[0].shape[1:], dict(zip(subset, factors, strict=True))
    constant = np.array([np.full(shape, float(n not in inside)) for n in range(len(network.interacting))])
    blocks = enumerate(network.weights.varying)
    return constant, [inside.get(n, np.zeros((len(block), *shape))) for n, block in blocks]


def _side_by_side(parts: Sequence[Units], axis: int) -> tuple[np.ndarray, tuple[Factor, ...]]:
    constants, varying = zip(*parts, strict=True)
    blocks = (np.concatenate(of_input, axis) for of_input in zip(*varying, strict=True))
    return np.concatenate(constants, axis), tuple(blocks)
