"""Change the distributions of some inputs of a product network. The function stays, and its terms change.

A factor is its mean plus a deviation. Under another distribution the deviation has a mean of its own, the
shift, which moves over to the constant: g = (constant + shift) + (varying − shift).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from nanova.data.marginals import Marginal
from nanova.product.bases import Axis, QuadratureRule
from nanova.product.expansion import Expansion
from nanova.product.input_mixture import Coordinate, InputMixture
from nanova.product.network import Constants, ProductNetwork
from nanova.product.shared_draws import SharedUnitDraws

Networks = TypeVar("Networks", ProductNetwork, SharedUnitDraws)


@dataclass(frozen=True)
class MeasureChange:
    """A change of some inputs' distributions. Call it on a network, or on draws, to apply it.

    Attributes
    ----------
    marginals
        The new distributions, by the index of their input.
    """

    marginals: Mapping[int, Marginal]
    _rules: dict[tuple[int, bytes], QuadratureRule] = field(default_factory=dict, init=False)

    def __call__(self, networks: Networks) -> Networks:
        """Return the same function, with its terms centred under the new distributions."""
        if not self.marginals:
            return networks
        return (
            self._change_shared(networks)
            if isinstance(networks, SharedUnitDraws)
            else self._change_network(networks)
        )

    def rule(self, k: int, breaks: np.ndarray) -> QuadratureRule:
        """Return a rule for the new distribution of input k, for functions with kinks at `breaks`.

        Rules are cached, because quantiles are slow to compute and the draws mostly share their bases.
        """
        key = (k, breaks.tobytes())
        if key not in self._rules:
            self._rules[key] = QuadratureRule(*self.marginals[k].quadrature(breaks))
        return self._rules[key]

    def apply_to_mixture(
        self, mixture: InputMixture, old: ProductNetwork, new: ProductNetwork
    ) -> InputMixture:
        """Adapt the input mixture of `old` to `new`, which is that network after the change.

        A changed input still informs on the others when it is known. When it is missing, it follows its new
        distribution, whatever the others are.
        """

        def adapt(coordinate: Coordinate) -> Coordinate:
            k = coordinate.index
            features, additive = coordinate.feature_means, coordinate.additive_mean
            if k in self.marginals:
                variance = np.full_like(coordinate.variance, new.main_variances[k])
                centred = replace(coordinate, feature_means=0 * features, additive_mean=0 * additive)
                return replace(centred, variance=variance)
            if not features.size:
                return coordinate
            # Whatever a_k has gained from the units is a combination of the features.
            gain = new.basis_coefficients[k][:, 0] - old.basis_coefficients[k][:, 0]
            slopes = np.linalg.lstsq(new.axes[k].feature_coefficients, gain)[0]
            return replace(coordinate, additive_mean=additive + features @ slopes)

        return mixture.map_coordinates(adapt)

    def _change_axis(self, k: int, old: Axis) -> Axis:
        exact = self.rule(k, old.basis.breaks)
        # A distribution with few values is kept as it is, because it has no negative masses.
        shortest = min(exact, old.basis.compress(exact), key=lambda rule: len(rule.nodes))
        return Axis(old.basis, shortest, replace(old, rule=shortest).centred(old.feature_coefficients))

    def _change_network(self, old: ProductNetwork) -> ProductNetwork:
        offset, old_additive, constant, varying = old.weights
        axes = list(old.axes)
        additive = list(old_additive)
        shifts = np.zeros_like(constant)
        for k in self.marginals:
            axes[k] = self._change_axis(k, old.axes[k])
            offset = offset + axes[k].mean(additive[k])
            additive[k] = axes[k].centred(additive[k])
            if k in old.interacting:
                n = old.interacting.index(k)
                shifts[n] = np.tensordot(axes[k].mean(old.axes[k].feature_coefficients), varying[n], 1)
        new = replace(old, axes=tuple(axes)).with_weights(offset=offset, additive=tuple(additive))
        if old.fit_order < len(constant) and shifts.any():
            return _shift_truncated(new, shifts)
        return new.with_weights(constant=constant + shifts)

    def _change_shared(self, old: SharedUnitDraws) -> SharedUnitDraws:
        additive = self._change_network(old.additive)
        units = self._change_network(old.units)
        # The change may give the units an offset and an additive part. Those move to the draws.
        offset, gains, constant, varying = units.weights
        shapes = tuple(old.combine(a, gain) for a, gain in zip(additive.weights.additive, gains, strict=True))
        offsets = additive.weights.offset + offset @ old.amplitudes
        additive = additive.with_weights(offset=offsets, additive=shapes)
        # It may also turn each unit into several. Each of those becomes a unit of its own, of rank 1.
        n_units = units.n_draws * units.rank
        split_units = units.with_weights(
            offset=np.zeros(n_units),
            additive=old.units.weights.additive,
            constant=constant.reshape(len(constant), n_units, 1),
            varying=tuple(block.reshape(len(block), n_units, 1) for block in varying),
        )
        return SharedUnitDraws(additive, split_units, old.amplitudes.repeat(units.rank, axis=0))


def _shift_truncated(network: ProductNetwork, shifts: Constants) -> ProductNetwork:
    """Add `shifts` to the varying parts of units that are truncated at an order.

    A shift counts toward that order and a constant does not, so the two cannot simply be added. If the order
    is 2, the pairs' terms stay as they are. Above that, each unit becomes a weighted sum of copies,

        Σ_i w_i · Π_k (constant_k + s_i · (shift_k + varying_k)),

    in which the powers of s beyond the order cancel. The additive part then makes up the mean and the main
    effects.
    """
    offset, additive, constant, varying = network.weights
    order = network.fit_order
    at_shifts = Expansion(constant, shifts, order)
    effects = list(additive)
    for n, k in enumerate(network.interacting):
        slopes = (varying[n] * at_shifts.cofactor(n)).real.sum(axis=-1)
        effects[k] = effects[k] + network.axes[k].feature_coefficients @ slopes
    if order > 2:
        n_shifted = shifts.any(axis=(1, 2)).sum()
        powers = np.arange(2, 1 + min(len(constant), order + n_shifted))
        s = np.cos(np.pi * (np.arange(len(powers)) + 1 / 4) / len(powers))
        # Σ_i w_i · s_i^p is 1 up to the order, and 0 beyond. The first factor carries the weights w.
        w = np.ones((len(constant), len(s)))
        w[0] = np.linalg.solve(s ** powers[:, None], powers <= order)
        factors = range(len(constant))
        constant = np.array([np.kron(w[n], constant[n]) + np.kron(w[n] * s, shifts[n]) for n in factors])
        varying = tuple(np.kron(w[n] * s, varying[n]) for n in factors)
    return network.with_products(constant, varying, offset + at_shifts.total(), effects)
