"""Block Gibbs sampling of a product network, for a standardised, noisy target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.rows import Rows
from nanova.inference.likelihood import Likelihood, WorkingResponse
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.features import FeatureSet
from nanova.trainers.gibbs import additive
from nanova.trainers.gibbs.additive import ShapeFunction
from nanova.trainers.gibbs.bins import KnotTable, RowBins
from nanova.trainers.gibbs.products import Factors, ProductSampler
from nanova.trainers.hyperparameters import GIBBS

_LEAST_NOISE = 1e-8  # A variance.
_LEAST_EXCESS = 1e-3
_WIDEST = 0.25
_THREADED = 25_000  # Rows, times features in a product.

TrainingMask = Bool[np.ndarray, " rows"]  # The rows that a chain is fitted to. The others have no precision.


class GibbsDraw(NamedTuple):
    offset: float
    shape_functions: Sequence[ShapeFunction]
    factors: Sequence[Factors]  # Of the interacting inputs.
    noise: float  # The variance, or for Student's t the squared scale.
    missing_noise: Float[
        np.ndarray, " inputs"
    ]  # What an empty cell adds to its row's noise, as a multiple of it.


class ChainState(NamedTuple):
    """A draw, and what it gives at the rows."""

    draw: GibbsDraw
    products: PerRow
    residual: PerRow  # Of the working target.
    precision: PerRow
    running_mean: PerRow  # A running mean of f, at which the likelihood gives
    working: WorkingResponse  # this.


@dataclass(frozen=True)
class GibbsSampler:
    rows: Rows
    imputed_x: Points  # The inputs, with some empty cells filled.
    feature_sets: Sequence[FeatureSet]
    interacting: Subset
    rank: int
    fit_order: int
    bin_width: float = _WIDEST  # Of the bins.

    @cached_property
    def inputs(self) -> list[RowBins]:
        """Rare levels stay out of the products. So do the fastest features, if each input has few rows."""
        shared = max(GIBBS.total_degree, len(self.rows) / GIBBS.rows_per_degree)
        most = max(GIBBS.min_degree, shared / max(len(self.interacting), 1))
        return [
            RowBins.from_knots(
                KnotTable.from_values(values, features),
                self.bin_width,
                (features.degree <= most).sum() - features.n_rare,
            )
            for values, features in zip(self.imputed_x.T, self.feature_sets, strict=True)
        ]

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Each input's, with only the features that enter the products."""
        return tuple(
            replace(axis, feature_coefficients=axis.feature_coefficients[:, : len(bins.degree)].copy())
            for (axis, *_), bins in zip(self.feature_sets, self.inputs, strict=True)
        )

    @cached_property
    def products(self) -> ProductSampler:
        return ProductSampler([self.inputs[k] for k in self.interacting], self.rank, self.fit_order)

    @cached_property
    def _empty(self) -> tuple[Int[np.ndarray, " gappy"], Float[np.ndarray, "gappy rows"]]:
        """The inputs that have empty cells, and a one for each such cell, even if it has been guessed."""
        empty = np.isnan(self.rows.x.T)
        return np.flatnonzero(gappy := empty.any(axis=1)), 1.0 * empty[gappy]

    @property
    def sweep_cost(self) -> float:
        """A sweep's rough cost. With few rows, an input counts 1/6, and 1 more if it is in the products."""
        return (len(self.interacting) + len(self.feature_sets) / 6) * (1 + len(self.rows) / 3000)

    @property
    def benefits_from_threads(self) -> bool:
        """With few rows and small blocks, threads would only wait for each other's turn at Python."""
        sizes = [len(bins.degree) for bins in self.products.inputs]
        return len(self.rows) * np.mean(sizes or 1) > _THREADED

    def refine_bins(self, noise: float) -> Self:
        """A sampler whose bins hide little beside this noise: this one, unless they must be halved."""
        width = 2 ** np.round(np.log2(noise) / 2)
        return self if width >= self.bin_width else replace(self, bin_width=width)

    def initial_draw(self, rng: np.random.Generator) -> GibbsDraw:
        """The zero function, with a noise of 1."""
        factors = [
            Factors.initial(prior, self.rank, rng, signed=n == 0)
            for n, prior in enumerate(self.products.priors)
        ]
        curves = [ShapeFunction.zero(bins.knots) for bins in self.inputs]
        return GibbsDraw(0.0, curves, factors, 1.0, np.ones(len(curves)))

    def initial_state(self, draw: GibbsDraw, likelihood: Likelihood, seen: TrainingMask) -> ChainState:
        """A row that is off by over 3 standard deviations is trusted as if it were off by 3."""
        y, precision = working = likelihood.working_response(self.rows)
        products = self.products.predict(draw.factors) if self.interacting else 0 * y
        residual = (
            y - draw.offset - sum(map(ShapeFunction.predict, draw.shape_functions, self.inputs)) - products
        )
        variance = np.maximum(draw.noise * self._relative(draw), residual**2 / 9)
        return ChainState(
            draw, products, residual, seen * precision / variance, self.rows.initial_prediction, working
        )

    def sample_additive(self, state: ChainState, rng: np.random.Generator, chance: float = 1.0) -> ChainState:
        """Draw the additive part, and then the offset."""
        draw, _, residual, precision, *_ = state
        curves, residual = additive.sample_shape_functions(
            self.inputs, draw.shape_functions, residual, precision, rng, chance
        )
        shift = rng.normal(precision @ residual / precision.sum(), precision.sum() ** -0.5)
        draw = draw._replace(offset=draw.offset + shift, shape_functions=curves)
        return state._replace(draw=draw, residual=residual - shift)

    def sample_products(self, state: ChainState, rng: np.random.Generator) -> ChainState:
        draw, products, residual, precision, *_ = state
        factors, changed, offset, products, residual = self.products.sample(
            draw.factors,
            [draw.shape_functions[k] for k in self.interacting],
            residual + products + draw.offset,
            precision,
            rng,
        )
        curves = dict(enumerate(draw.shape_functions)) | dict(zip(self.interacting, changed, strict=True))
        draw = draw._replace(offset=offset, shape_functions=list(curves.values()), factors=factors)
        return state._replace(draw=draw, products=products, residual=residual)

    def sample_noise(
        self, state: ChainState, likelihood: Likelihood, seen: TrainingMask, rng: np.random.Generator
    ) -> ChainState:
        """A row's variance is noise · relative / (precision · trust). noise ~ Σ trust · squares / χ²(rows)"""
        state = self._recentred(state, likelihood)
        (gappy, empty), excess = self._empty, state.draw.missing_noise.copy()
        precision, relative = seen * state.working.precision, self._relative(state.draw)
        squares = precision * state.residual**2 / relative
        trust = likelihood.robust_weights(squares / state.draw.noise, rng)
        noise = (
            likelihood.known_noise
            or max(trust @ squares / rng.chisquare(seen.sum()), likelihood.min_noise) + _LEAST_NOISE
        )
        excess[gappy] = _next_excess(excess[gappy], seen * empty, trust * squares / noise, relative)
        draw = state.draw._replace(noise=noise, missing_noise=excess)
        return state._replace(draw=draw, precision=precision * trust / noise / relative)

    def _recentred(self, state: ChainState, likelihood: Likelihood) -> ChainState:
        """The working problem follows the chain's mean, and so becomes Laplace's approximation."""
        f = state.working.target - state.residual
        working = likelihood.working_response(
            self.rows, centre := state.running_mean + GIBBS.running_mean_rate * (f - state.running_mean)
        )
        residual = state.residual + (working.target - state.working.target)
        return state._replace(residual=residual, running_mean=centre, working=working)

    def _relative(self, draw: GibbsDraw) -> PerRow:
        """Each row's variance, as a multiple of a complete row's."""
        gappy, empty = self._empty
        return 1 + draw.missing_noise[gappy] @ empty

    def to_network(self, draws: Sequence[GibbsDraw]) -> ProductNetwork:
        """The network that has each draw as a member."""
        offset, curves = np.array([draw.offset for draw in draws]), []
        for k, (axis, *_) in enumerate(self.feature_sets):
            weights, detail, *_ = map(
                np.transpose, zip(*(draw.shape_functions[k] for draw in draws), strict=True)
            )
            offset += (mean := axis.mean(detail[:-1]))
            curves.append(axis.feature_coefficients @ weights + detail[:-1] - mean)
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
