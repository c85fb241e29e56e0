"""Many networks that differ only in their additive parts and in the amplitudes of their units.

The draws of a Gaussian process are such networks. They share one set of factors, so they take little more
room than one of them, and a variance is a quadratic form in the amplitudes that is built once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points, Subset
from nanova.data.target_scale import TargetTransform
from nanova.product.network import ProductNetwork, Weights


@dataclass(frozen=True)
class GPDraws:
    """Member m is additive_m + Σ_r amplitudes[r, m] · unit_r."""

    additive: ProductNetwork  # It has every member, and rank 0.
    units: ProductNetwork  # On the same axes. Each unit is a member of rank 1, and they have one curve: zero.
    amplitudes: Float[np.ndarray, "units members"]

    @property
    def n_draws(self) -> int:
        return self.additive.n_draws

    @cached_property
    def main_effects(self) -> list[Float[np.ndarray, "size members"]]:
        return list(map(self.combined, self.additive.main_effects, self.units.main_effects))

    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows members"]:
        def of_chunk(rows: Points) -> np.ndarray:
            return self.combined(self.additive.predict_draws(rows), self.units.predict_draws(rows))

        return self.units.in_chunks(of_chunk, x)

    def term(self, x: Points, subset: Subset) -> Float[np.ndarray, "rows members"]:
        return self.combined(self.additive.term(x, subset), self.units.term(x, subset))

    def draw(self, number: int) -> ProductNetwork:
        (offset, additive, _, _), amplitudes = (
            self.additive.draw(number).weights,
            self.amplitudes[:, number],
        )
        _, _, constant, varying = self.units.weights
        scales = [amplitudes, *np.ones(len(constant))][: len(constant)]
        weights = Weights(
            offset,
            additive,
            np.reshape(list(map(np.multiply, constant.mT, scales)), constant.mT.shape),
            tuple(block.mT * scale for block, scale in zip(varying, scales, strict=True)),
        )
        return replace(self.additive, weights=weights)

    def in_units(self, transform: TargetTransform) -> Self:
        amplitudes = np.multiply(transform.scale, self.amplitudes, order="C")
        return replace(self, additive=self.additive.in_units(transform), amplitudes=amplitudes)

    def embed(self, used: Subset, n_inputs: int) -> Self:
        return replace(
            self, additive=self.additive.embed(used, n_inputs), units=self.units.embed(used, n_inputs)
        )

    def tie_inputs(self, group: Subset, x: Points) -> Self:
        return replace(
            self, additive=self.additive.tie_inputs(group, x), units=self.units.tie_inputs(group, x)
        )

    def combined(
        self, own: Float[np.ndarray, "n members"], of_units: Float[np.ndarray, "n #units"]
    ) -> Float[np.ndarray, "n members"]:
        return own + np.broadcast_to(of_units, (len(own), len(self.amplitudes))) @ self.amplitudes


NetworkDraws = ProductNetwork | GPDraws
