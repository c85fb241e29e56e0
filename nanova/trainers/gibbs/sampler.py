"""Block Gibbs sampling of a product network, for a standardised, noisy target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.rows import Rows
from nanova.inference.likelihood import Likelihood, Working
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.features import FeatureSet
from nanova.trainers.gibbs import additive
from nanova.trainers.gibbs.additive import Additive
from nanova.trainers.gibbs.binned import Bins, Knots
from nanova.trainers.gibbs.factors import Factors
from nanova.trainers.gibbs.products import Products
from nanova.trainers.hyperparameters import SAMPLING

_LEAST_NOISE = 1e-8  # A variance.
_LEAST_EXCESS = 1e-3
_WIDEST = 0.25
_THREADED = 25_000  # Rows, times features in a product.

Seen = Bool[np.ndarray, " rows"]  # The rows that a chain is fitted to. The others have no precision.


class Draw(NamedTuple):
    offset: float
    curves: Sequence[Additive]
    factors: Sequence[Factors]  # Of the interacting inputs.
    noise: float  # The variance, or for Student's t the squared scale.
    excess: Float[np.ndarray, " inputs"]  # What an empty cell adds to its row's noise, as a multiple of it.


class State(NamedTuple):
    """A draw, and what it gives at the rows."""

    draw: Draw
    products: PerRow
    residual: PerRow  # Of the working target.
    precision: PerRow
    centre: PerRow  # A running mean of f, at which the likelihood gives
    working: Working  # this.


@dataclass(frozen=True)
class Sampler:
    rows: Rows
    guessed: Points  # The inputs, with some empty cells filled.
    feature_sets: Sequence[FeatureSet]
    interacting: Subset
    rank: int
    fit_order: int
    width: float = _WIDEST  # Of the bins.

    @cached_property
    def inputs(self) -> list[Bins]:
        """Rare levels stay out of the products. So do the fastest features, if each input has few rows."""
        shared = max(SAMPLING.degrees, len(self.rows) / SAMPLING.rows_per_degree)
        most = max(SAMPLING.least_degree, shared / max(len(self.interacting), 1))
        return [
            Bins.of(Knots.of(values, features), self.width, (features.degree <= most).sum() - features.n_rare)
            for values, features in zip(self.guessed.T, self.feature_sets, strict=True)
        ]

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Each input's, with only the features that enter the products."""
        return tuple(
            replace(axis, shapes=axis.shapes[:, : len(bins.degree)].copy())
            for (axis, *_), bins in zip(self.feature_sets, self.inputs, strict=True)
        )

    @cached_property
    def products(self) -> Products:
        return Products([self.inputs[k] for k in self.interacting], self.rank, self.fit_order)

    @cached_property
    def _empty(self) -> tuple[Int[np.ndarray, " gappy"], Float[np.ndarray, "gappy rows"]]:
        """The inputs that have empty cells, and a one for each such cell, even if it has been guessed."""
        empty = np.isnan(self.rows.x.T)
        return np.flatnonzero(gappy := empty.any(axis=1)), 1.0 * empty[gappy]

    @property
    def work(self) -> float:
        """A sweep's rough cost. With few rows, an input counts 1/6, and 1 more if it is in the products."""
        return (len(self.interacting) + len(self.feature_sets) / 6) * (1 + len(self.rows) / 3000)

    @property
    def gains_by_threads(self) -> bool:
        """With few rows and small blocks, threads would only wait for each other's turn at Python."""
        sizes = [len(bins.degree) for bins in self.products.inputs]
        return len(self.rows) * np.mean(sizes or 1) > _THREADED

    def for_noise(self, noise: float) -> Self:
        """A sampler whose bins hide little beside this noise: this one, unless they must be halved."""
        width = 2 ** np.round(np.log2(noise) / 2)
        return self if width >= self.width else replace(self, width=width)

    def start(self, rng: np.random.Generator) -> Draw:
        """The zero function, with a noise of 1."""
        factors = [
            Factors.start(prior, self.rank, rng, signed=n == 0)
            for n, prior in enumerate(self.products.priors)
        ]
        curves = [Additive.start(bins.knots) for bins in self.inputs]
        return Draw(0.0, curves, factors, 1.0, np.ones(len(curves)))

    def at(self, draw: Draw, likelihood: Likelihood, seen: Seen) -> State:
        """A row that is off by over 3 standard deviations is trusted as if it were off by 3."""
        y, precision = working = likelihood.working(self.rows)
        products = self.products.at_rows(draw.factors) if self.interacting else 0 * y
        residual = y - draw.offset - sum(map(Additive.at_rows, draw.curves, self.inputs)) - products
        variance = np.maximum(draw.noise * self._relative(draw), residual**2 / 9)
        return State(draw, products, residual, seen * precision / variance, self.rows.guess, working)

    def with_new_curves(self, state: State, rng: np.random.Generator, chance: float = 1.0) -> State:
        """Draw the additive part, and then the offset."""
        draw, _, residual, precision, *_ = state
        curves, residual = additive.resample(self.inputs, draw.curves, residual, precision, rng, chance)
        shift = rng.normal(precision @ residual / precision.sum(), precision.sum() ** -0.5)
        draw = draw._replace(offset=draw.offset + shift, curves=curves)
        return state._replace(draw=draw, residual=residual - shift)

    def with_new_products(self, state: State, rng: np.random.Generator) -> State:
        draw, products, residual, precision, *_ = state
        factors, changed, offset, products, residual = self.products.resample(
            draw.factors,
            [draw.curves[k] for k in self.interacting],
            residual + products + draw.offset,
            precision,
            rng,
        )
        curves = dict(enumerate(draw.curves)) | dict(zip(self.interacting, changed, strict=True))
        draw = draw._replace(offset=offset, curves=list(curves.values()), factors=factors)
        return state._replace(draw=draw, products=products, residual=residual)

    def with_new_noise(
        self, state: State, likelihood: Likelihood, seen: Seen, rng: np.random.Generator
    ) -> State:
        """A row's variance is noise · relative / (precision · trust). noise ~ Σ trust · squares / χ²(rows)"""
        state = self._recentred(state, likelihood)
        (gappy, empty), excess = self._empty, state.draw.excess.copy()
        precision, relative = seen * state.working.precision, self._relative(state.draw)
        squares = precision * state.residual**2 / relative
        trust = likelihood.trust(squares / state.draw.noise, rng)
        noise = (
            likelihood.noise
            or max(trust @ squares / rng.chisquare(seen.sum()), likelihood.least_noise) + _LEAST_NOISE
        )
        excess[gappy] = _next_excess(excess[gappy], seen * empty, trust * squares / noise, relative)
        draw = state.draw._replace(noise=noise, excess=excess)
        return state._replace(draw=draw, precision=precision * trust / noise / relative)

    def _recentred(self, state: State, likelihood: Likelihood) -> State:
        """The working problem follows the chain's mean, and so becomes Laplace's approximation."""
        f = state.working.target - state.residual
        working = likelihood.working(
            self.rows, centre := state.centre + SAMPLING.following * (f - state.centre)
        )
        residual = state.residual + (working.target - state.working.target)
        return state._replace(residual=residual, centre=centre, working=working)

    def _relative(self, draw: Draw) -> PerRow:
        """Each row's variance, as a multiple of a complete row's."""
        gappy, empty = self._empty
        return 1 + draw.excess[gappy] @ empty

    def network(self, draws: Sequence[Draw]) -> ProductNetwork:
        """The network that has each draw as a member."""
        offset, curves = np.array([draw.offset for draw in draws]), []
        for k, (axis, *_) in enumerate(self.feature_sets):
            weights, detail, *_ = map(np.transpose, zip(*(draw.curves[k] for draw in draws), strict=True))
            offset += (mean := axis.mean(detail[:-1]))
            curves.append(axis.shapes @ weights + detail[:-1] - mean)
        by_input = list(zip(*(draw.factors for draw in draws), strict=True))
        constant = np.reshape(
            [[factors.constant for factors in of_input] for of_input in by_input],
            (len(by_input), len(draws), self.rank if by_input else 0),
        )
        varying = tuple(np.stack([factors.varying for factors in of_input], axis=1) for of_input in by_input)
        return ProductNetwork(
            self.axes, self.interacting, self.fit_order, Weights(offset, tuple(curves), constant, varying)
        )


def _next_excess(
    excess: Float[np.ndarray, " inputs"],
    empty: Float[np.ndarray, "inputs rows"],
    misfit: PerRow,
    relative: PerRow,
) -> Float[np.ndarray, " inputs"]:
    """A step toward the variance components' maximum likelihood, with sums over an input's empty cells:

    excess ← excess · Σ (misfit / relative) / Σ (1 / relative)
    """
    return np.maximum(
        excess * (empty @ (misfit / relative)) / (empty @ (1 / relative) + 1e-300), _LEAST_EXCESS
    )
