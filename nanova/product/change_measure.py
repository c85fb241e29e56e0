"""The same product network, with its terms referred to other distributions of some inputs.

A factor is its mean plus a deviation. Under another distribution the deviation has a mean of its own, the
shift, which moves over to the constant: g = (constant + shift) + (varying − shift).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from jaxtyping import Float

from nanova.data.marginals import Marginal
from nanova.product.bases import Axis, QuadratureRule
from nanova.product.expansion import Expansion
from nanova.product.gp_draws import GPDraws
from nanova.product.input_mixture import Coordinate, InputMixture
from nanova.product.network import ProductNetwork, Weights

Networks = TypeVar("Networks", ProductNetwork, GPDraws)
PerUnit = Float[np.ndarray, "interacting members rank"]


@dataclass(frozen=True)
class MeasureChange:
    marginals: Mapping[int, Marginal]  # By input.
    _rules: dict[tuple[int, bytes], QuadratureRule] = field(default_factory=dict, init=False)

    def __call__(self, networks: Networks) -> Networks:
        if not self.marginals:
            return networks
        return self._shared(networks) if isinstance(networks, GPDraws) else self._network(networks)

    def rule(self, k: int, breaks: np.ndarray) -> QuadratureRule:
        """The draws mostly have the same bases, and a distribution's quantiles take a while."""
        if (key := (k, breaks.tobytes())) not in self._rules:
            self._rules[key] = QuadratureRule(*self.marginals[k].quadrature(breaks))
        return self._rules[key]

    def apply_to_mixture(self, joint: InputMixture, old: ProductNetwork, new: ProductNetwork) -> InputMixture:
        """An input with a new distribution still tells of the others, but they no longer tell of it."""

        def coordinate(one: Coordinate) -> Coordinate:
            axis, (before, after) = (
                new.axes[k := one.index],
                (n.basis_coefficients[k][:, 0] for n in (old, new)),
            )
            if k in self.marginals:
                spread = np.full_like(one.variance, new.main_variances[k])
                return replace(
                    one,
                    feature_means=0 * one.feature_means,
                    additive_mean=0 * one.additive_mean,
                    variance=spread,
                )
            if not one.feature_means.size:
                return one
            gained = np.linalg.lstsq(axis.feature_coefficients, after - before)[0]
            return replace(one, additive_mean=one.additive_mean + one.feature_means @ gained)

        return joint.map_coordinates(coordinate)

    def _network(self, old: ProductNetwork) -> ProductNetwork:
        offset, curves, constant, varying = old.weights
        axes, additive, shifts = list(old.axes), list(curves), np.zeros_like(constant)
        for k in self.marginals:
            axes[k] = axis = self._axis(k, old.axes[k])
            offset, additive[k] = offset + axis.mean(curves[k]), axis.centred(curves[k])
            if k in old.interacting:
                n = old.interacting.index(k)
                shifts[n] = np.tensordot(axis.mean(old.axes[k].feature_coefficients), varying[n], 1)
        moved = replace(old, axes=tuple(axes), weights=Weights(offset, tuple(additive), constant, varying))
        if old.fit_order < len(constant) and shifts.any():
            return _capped(moved, shifts)
        return replace(moved, weights=moved.weights._replace(constant=constant + shifts))

    def _axis(self, k: int, old: Axis) -> Axis:
        """A distribution with few values is its own rule, which has no negative masses."""
        rule = self.rule(k, old.basis.breaks)
        rule = min(rule, old.basis.compress(rule), key=lambda one: len(one.nodes))
        return Axis(old.basis, rule, replace(old, rule=rule).centred(old.feature_coefficients))

    def _shared(self, old: GPDraws) -> GPDraws:
        """What the units gain besides their products goes to the additive part."""
        own, units = self._network(old.additive), self._network(old.units)
        (offset, curves, constant, varying), amplitudes = units.weights, old.amplitudes
        additive = own.weights._replace(
            offset=own.weights.offset + offset @ amplitudes,
            additive=tuple(map(old.combined, own.weights.additive, curves)),
        )
        n_units = units.n_draws * units.rank
        singly = Weights(
            np.zeros(n_units),
            old.units.weights.additive,
            constant.reshape(len(constant), n_units, 1),
            tuple(block.reshape(len(block), n_units, 1) for block in varying),
        )
        return GPDraws(
            replace(own, weights=additive),
            replace(units, weights=singly),
            amplitudes.repeat(units.rank, axis=0),
        )


def _capped(network: ProductNetwork, shifts: PerUnit) -> ProductNetwork:
    """Products that are cut off at an order, whose deviations lack these shifts.

    Shifts count toward that order, and constants do not, so one cannot simply join the other. Up to pairs,
    the pairs stay as they are. Otherwise each unit becomes several copies Π (constant + s · (shift +
    varying)), weighted so that the powers of s beyond the order cancel. The additive part then makes up the
    mean and the main effects.
    """
    (offset, additive, constant, varying), order = network.weights, network.fit_order
    products, effects = Expansion(constant, shifts, order), list(additive)
    for n, k in enumerate(network.interacting):
        effects[k] = effects[k] + network.axes[k].feature_coefficients @ (
            varying[n] * products.cofactor(n)
        ).sum(axis=-1)
    if order > 2:
        powers = np.arange(2, 1 + min(len(constant), order + shifts.any(axis=(1, 2)).sum()))
        s = np.cos(np.pi * (np.arange(len(powers)) + 1 / 4) / len(powers))
        sizes = np.ones((len(constant), len(s)))
        sizes[0] = np.linalg.solve(s ** powers[:, None], powers <= order)
        constant = np.array(
            [np.kron(w, c) + np.kron(w * s, m) for w, c, m in zip(sizes, constant, shifts, strict=True)]
        )
        varying = tuple(np.kron(w * s, block) for w, block in zip(sizes, varying, strict=True))
    return network.with_products(constant, varying, offset + products.total(), effects)
