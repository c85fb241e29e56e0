"""Posterior draws of a Gaussian process or of wave units, stored as product networks that share their units.

The draws differ only in their additive parts and in the amplitudes of their units. So they take little more
memory than one network, and a variance is a quadratic form in the amplitudes whose matrix is built once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points, Subset
from nanova.data.target_scale import TargetTransform
from nanova.product.evaluation import Evaluator
from nanova.product.network import ProductNetwork, Weights

_PerDraw = Float[np.ndarray, "n draws"]


@dataclass(frozen=True)
class SharedUnitDraws:
    """Draws of the form f_d = additive_d + Σ_r amplitudes[r, d] · unit_r.

    The methods mean the same as those of `ProductNetwork`.

    Attributes
    ----------
    additive
        The offset and additive part of every draw, as a network of rank 0.
    units
        The shared units, on the same axes. Each unit is stored as a "draw" of rank 1. Their additive part is
        a single column of zeros.
    amplitudes
        The weight of each unit in each draw.
    """

    additive: ProductNetwork
    units: ProductNetwork
    amplitudes: Float[np.ndarray, "units draws"]

    @classmethod
    def from_parts(
        cls,
        offset: Float[np.ndarray, " draws"],
        effects: Sequence[Float[np.ndarray, "size draws"]],
        units: ProductNetwork,
        amplitudes: Float[np.ndarray, "units draws"],
    ) -> Self:
        """Put draws together from their offsets, each input's centred additive part, and the units."""
        _, _, constant, varying = units.weights
        no_varying = tuple(np.zeros((len(block), len(offset), 0)) for block in varying)
        additive = Weights(offset, tuple(effects), np.zeros((len(constant), len(offset), 0)), no_varying)
        return cls(replace(units, weights=additive), units, amplitudes)

    @property
    def n_draws(self) -> int:
        """The number of draws."""
        return self.additive.n_draws

    @cached_property
    def main_effects(self) -> list[Float[np.ndarray, "size draws"]]:
        """The coefficients of each main effect f_k."""
        pairs = zip(self.additive.main_effects, self.units.main_effects, strict=True)
        return [self.combine(of_additive, of_units) for of_additive, of_units in pairs]

    def combine(self, of_additive: _PerDraw, of_units: Float[np.ndarray, "n #units"]) -> _PerDraw:
        """Return a linear quantity in each draw, from its values for the additive parts and the units."""
        shape = (len(of_additive), len(self.amplitudes))
        return of_additive + np.broadcast_to(of_units, shape) @ self.amplitudes

    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows draws"]:
        """Return each draw's f at each row."""
        return self.additive.weights.offset + self._evaluator(x, lambda units: units @ self.amplitudes)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return self.units.evaluator(self.additive.weights.additive)

    def term(self, x: Points, subset: Subset) -> Float[np.ndarray, "rows draws"]:
        """Return one ANOVA term f_S, in each draw."""
        return self.combine(self.additive.term(x, subset), self.units.term(x, subset))

    def draw(self, index: int) -> ProductNetwork:
        """Return one draw, as an ordinary network."""
        _, _, constant, varying = self.units.weights
        weights = self.additive.draw(index).weights
        if not self.units.interacting:
            return replace(self.additive, weights=weights)
        weights = weights._replace(constant=constant.mT, varying=tuple(block.mT for block in varying))
        return replace(self.additive, weights=weights.scale_units(self.amplitudes[:, index]))

    def mean(self) -> ProductNetwork:
        """Return the mean of the draws, as an ordinary network."""
        offset, additive, _, _ = self.additive.weights
        effects = [effect.mean(axis=1, keepdims=True) for effect in additive]
        amplitudes = self.amplitudes.mean(axis=1, keepdims=True)
        return self.from_parts(offset.mean(keepdims=True), effects, self.units, amplitudes).draw(0)

    def to_units(self, transform: TargetTransform) -> Self:
        """Return the draws that predict `transform.to_units(f)`."""
        amplitudes = np.multiply(transform.scale, self.amplitudes, order="C")
        return replace(self, additive=self.additive.to_units(transform), amplitudes=amplitudes)

    def embed(self, used: Subset, n_inputs: int) -> Self:
        """Return the same functions of `n_inputs` inputs, of which only those at `used` have an effect."""
        additive = self.additive.embed(used, n_inputs)
        return replace(self, additive=additive, units=self.units.embed(used, n_inputs))

    def tie_inputs(self, group: Subset, x: Points) -> Self:
        """Return the draws in which a group of inputs is drawn jointly, as one of the rows of `x`."""
        additive = self.additive.tie_inputs(group, x)
        return replace(self, additive=additive, units=self.units.tie_inputs(group, x))


NetworkDraws = ProductNetwork | SharedUnitDraws
