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
from nanova.data.rows import Rows
from nanova.product.network import ProductNetwork, Weights
from nanova.product.trainers.axes import FeatureSet
from nanova.product.trainers.gibbs import additive, factors
from nanova.product.trainers.gibbs.additive import Additive
from nanova.product.trainers.gibbs.binned import Binned
from nanova.product.trainers.gibbs.factors import Factors
from nanova.training.blocks import jit
from nanova.training.likelihood import N_NORMALS, Likelihood

_LEAST_NOISE = 1e-8  # A variance.
_LEAST_EXCESS = 1e-3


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
    feature_sets: Sequence[FeatureSet]
    interacting: Subset
    rank: int
    fit_order: int

    @cached_property
    def data(self) -> Binned:
        return Binned.of(self.guessed, np.isnan(self.rows.x.T), self.feature_sets)

    @cached_property
    def interacting_data(self) -> Binned:
        return jax.tree.map(lambda leaf: leaf[list(self.interacting)], self.data)

    def start(self, likelihood: Likelihood, rng: np.random.Generator) -> State:
        """The zero function with a noise of 1. A target beyond ±3 is trusted as if it lay at ±3."""
        y, precision = likelihood.working(self.rows)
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
                precision / np.maximum(1, y**2 / 9),
                np.ones(len(self.feature_sets)),
            ]
        )

    def sweep(self, key: np.ndarray, state: State, likelihood: Likelihood, *, products: bool = True) -> State:
        state = _additive_sweep(key, self.data, state, likelihood, likelihood.working(self.rows).precision)
        if self.interacting and products:
            state = _product_sweep(
                key, self.interacting_data, np.array(self.interacting), state, self.fit_order
            )
        return state

    def network(self, draws: Sequence[Draw]) -> ProductNetwork:
        """The network that has each draw as a member."""
        axes = tuple(feature_set.axis for feature_set in self.feature_sets)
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
def _additive_sweep(
    key: Array, data: Binned, state: State, likelihood: Likelihood, precision: Float[Array, " rows"]
) -> State:
    """Draw the additive part, the offset, and the noise. `precision` is the likelihood's, for each row."""
    additive_key, noise_key = jax.random.split(jax.random.fold_in(key, 0))
    curves, residual = additive.resample(additive_key, data, state.additive, state.residual, state.precision)
    normals = jax.random.normal(noise_key, (2 + N_NORMALS, len(residual)))

    # shift ~ N(Σ precision · residual / Σ precision, 1 / Σ precision)
    total = state.precision.sum()
    shift = state.precision @ residual / total + normals[0, 0] / jnp.sqrt(total)
    residual -= shift

    # A row's variance is noise · relative / (precision · trust), and noise ~ Σ trust · squares / χ²(rows).
    relative = jnp.ones_like(residual) if data.empty is None else 1 + state.excess @ data.empty
    squares = precision * residual**2 / relative
    trust = likelihood.trust(squares / state.noise, normals[2:])
    noise = trust @ squares / (normals[1] @ normals[1]) + _LEAST_NOISE

    excess = state.excess
    if data.empty is not None:
        excess = _next_excess(excess, data.empty, trust * squares / noise, relative)
    return state._replace(
        offset=state.offset + shift,
        additive=curves,
        residual=residual,
        noise=noise,
        precision=precision * trust / noise / relative,
        excess=excess,
    )


def _next_excess(
    excess: Float[Array, " inputs"],
    empty: Float[Array, "inputs rows"],
    misfit: Float[Array, " rows"],
    relative: Float[Array, " rows"],
) -> Float[Array, " inputs"]:
    """A step toward the variance components' maximum likelihood, with sums over an input's empty cells:

    excess ← excess · √(Σ (misfit / relative) / Σ (1 / relative))
    """
    found, expected = empty @ (misfit / relative), empty @ (1 / relative)
    return jnp.maximum(excess * jnp.sqrt((found + 1e-12) / (expected + 1e-12)), _LEAST_EXCESS)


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
