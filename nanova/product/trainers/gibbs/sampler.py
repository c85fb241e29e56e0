"""Block Gibbs sampling of a product network, for a standardised, noisy target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nanova.base.protocols import Subset
from nanova.data.splits import Rows
from nanova.product.network import ProductNetwork, Weights
from nanova.product.trainers.axes import Design
from nanova.product.trainers.gibbs import additive, factors
from nanova.product.trainers.gibbs.additive import Additive
from nanova.product.trainers.gibbs.binned import Binned
from nanova.product.trainers.gibbs.factors import Factors
from nanova.training.blocks import jit

_LEAST_NOISE = 1e-8  # A variance.
_LEAST_EXCESS = 1e-3
_STUDENT_DEGREES = 3


class Draw(NamedTuple):
    offset: Float[Array, ""]
    additive: Additive
    factors: Factors | None
    noise: Float[Array, ""]


class State(NamedTuple):
    offset: Float[Array, ""]
    additive: Additive
    factors: Factors | None
    products: Float[Array, " rows"]
    residual: Float[Array, " rows"]
    noise: Float[Array, ""]  # The variance, or for Student's t the squared scale.
    precision: Float[Array, " rows"]
    excess: Float[Array, " inputs"]  # What an empty cell adds to its row's noise, as a multiple of it.

    @property
    def draw(self) -> Draw:
        return Draw(self.offset, self.additive, self.factors, self.noise)


@dataclass(frozen=True)
class Sampler:
    rows: Rows
    # The inputs, with some empty cells filled. Integrating out one that others predict would hand them its
    # effect, and invent an interaction to take that back in the complete rows.
    guessed: Float[np.ndarray, "rows inputs"]
    designs: Sequence[Design]
    interacting: Subset
    rank: int
    fit_order: int

    @cached_property
    def data(self) -> Binned:
        return Binned.of(self.guessed, np.isnan(self.rows.x.T), self.designs)

    @cached_property
    def interacting_data(self) -> Binned:
        return jax.tree.map(lambda leaf: leaf[list(self.interacting)], self.data)

    def start(self, rng: np.random.Generator) -> State:
        y = self.rows.y
        units = (
            Factors.start(self.interacting_data.degree, len(y), self.rank, rng) if self.interacting else None
        )
        return State._make(
            [
                np.zeros(()),
                Additive.start(self.data),
                units,
                0 * y,
                y,
                np.ones(()),
                1 / np.maximum(1, y**2 / 9),
                np.ones(len(self.designs)),
            ]
        )

    def sweep(self, key: np.ndarray, state: State, *, heavy_tails: bool, products: bool = True) -> State:
        state = _additive_sweep(key, self.data, state, heavy_tails)
        if self.interacting and products:
            state = _product_sweep(
                key, self.interacting_data, np.array(self.interacting), state, self.fit_order
            )
        return state

    def network(self, draws: Sequence[Draw]) -> ProductNetwork:
        """With each draw as a member."""
        axes = tuple(design.axis for design in self.designs)
        offset, (weights, detail, _), units, _ = jax.tree.map(
            lambda *leaves: np.stack(leaves, axis=-1), *draws
        )
        curves = []
        for k, axis in enumerate(axes):
            size, n_features = axis.shapes.shape
            offset = offset + axis.mean(detail[k, :size])
            curves.append(axis.shapes @ weights[k, :n_features] + axis.centred(detail[k, :size]))
        constant = units.constant.swapaxes(1, 2) if units else np.zeros((0, len(draws), 0))
        varying = (
            units.varying[n, : axes[k].shapes.shape[1]].swapaxes(1, 2) for n, k in enumerate(self.interacting)
        )
        return ProductNetwork(
            axes, self.interacting, self.fit_order, Weights(offset, tuple(curves), constant, tuple(varying))
        )


@jit
def _additive_sweep(key: Array, data: Binned, state: State, heavy_tails: bool) -> State:
    """The additive part, the offset, and the noise."""
    additive_key, noise_key = jax.random.split(jax.random.fold_in(key, 0))
    curves, residual = additive.resample(additive_key, data, state.additive, state.residual, state.precision)
    normals = jax.random.normal(noise_key, (_STUDENT_DEGREES + 3, len(residual)))
    total = state.precision.sum()
    shift = state.precision @ residual / total + normals[0, 0] / jnp.sqrt(total)
    residual -= shift
    # Student's t is a normal distribution with a weight for each row.
    chi_squared = (normals[2:] ** 2).sum(axis=0)
    relative = jnp.ones_like(residual) if data.empty is None else 1 + state.excess @ data.empty
    squares = residual**2 / relative
    weights = jnp.where(heavy_tails, chi_squared / (_STUDENT_DEGREES + squares / state.noise), 1)
    noise = weights @ squares / (normals[1] @ normals[1]) + _LEAST_NOISE
    excess = state.excess
    if data.empty is not None:  # A step toward the variance components' maximum likelihood.
        found, expected = data.empty @ (weights * squares / noise / relative), data.empty @ (1 / relative)
        excess = jnp.maximum(excess * jnp.sqrt((found + 1e-12) / (expected + 1e-12)), _LEAST_EXCESS)
    return state._replace(
        offset=state.offset + shift,
        additive=curves,
        residual=residual,
        noise=noise,
        precision=weights / noise / relative,
        excess=excess,
    )


@partial(jit, static_argnames="fit_order")
def _product_sweep(key: Array, data: Binned, inputs: Array, state: State, fit_order: int) -> State:
    assert state.factors is not None
    variance = jax.vmap(additive.prior_variance)(state.additive.sizes[inputs], data.degree)
    target = state.residual + state.products + state.offset
    units, weights, offset, products, residual = factors.resample(
        jax.random.fold_in(key, 1),
        data,
        state.factors,
        variance,
        target,
        state.additive.weights[inputs],
        state.precision,
        fit_order,
    )
    curves = state.additive._replace(weights=state.additive.weights.at[inputs].set(weights))
    return state._replace(offset=offset, additive=curves, factors=units, products=products, residual=residual)
