"""Block Gibbs sampling of a product network, for a standardised, noisy target.

A sweep has three steps, each of which takes a chain's state and returns a new one: the additive part, the
noise, and the products. The model of the likelihood's working response is

    target   ~ N(offset + Σ shape functions + Σ products, variance)
    variance = noise · inflation / (precision · robust weight)

A row's inflation grows with its missing inputs. Its robust weight is one, unless the noise is Student's t.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.rows import Rows
from nanova.inference.likelihood import Likelihood, WorkingResponse
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.features import FeatureSet
from nanova.trainers.gibbs.additive import ShapeFunction, sample_shape_functions
from nanova.trainers.gibbs.bins import KnotTable, RowBins
from nanova.trainers.gibbs.products import Factors, ProductSampler
from nanova.trainers.hyperparameters import GIBBS

_MIN_NOISE = 1e-8  # A variance.
_MIN_MISSING_NOISE = 1e-3
_MAX_INITIAL_DEVIATIONS = 3
_THREADED = 25_000  # Threads pay above this many rows times features in a factor.


class GibbsDraw(NamedTuple):
    """One draw of all the parameters.

    Attributes
    ----------
    offset
        The network's constant.
    shape_functions
        The additive effect of every input.
    factors
        The factors of every interacting input.
    noise
        The noise variance, or for Student's t the squared scale.
    missing_noise
        For each input, what a missing value adds to its row's noise variance, as a multiple of `noise`.
    """

    offset: float
    shape_functions: Sequence[ShapeFunction]
    factors: Sequence[Factors]
    noise: float
    missing_noise: Float[np.ndarray, " inputs"]


class ChainState(NamedTuple):
    """A chain's current draw, and the values at the training rows that the next step needs.

    Attributes
    ----------
    draw
        The parameters.
    products
        The sum of the products.
    residual
        The working target less the whole network.
    precision
        One over each row's variance.
    running_mean
        An exponential moving average of the network over the sweeps.
    working
        The likelihood's working response at that average.
    """

    draw: GibbsDraw
    products: PerRow
    residual: PerRow
    precision: PerRow
    running_mean: PerRow
    working: WorkingResponse


@dataclass(frozen=True)
class GibbsSampler:
    """The steps of the sampler for one set of rows. It holds no state, so any number of chains can share it.

    Attributes
    ----------
    rows
        The training rows.
    imputed_x
        Their inputs, with some missing values imputed. The rest are integrated out.
    feature_sets
        Each input's features, which must be polylines.
    interacting
        The inputs that enter the products.
    rank
        The number of products.
    fit_order
        The most inputs in an interaction.
    bin_width
        How coarsely the rows are binned. See `RowBins.from_knots`.
    """

    rows: Rows
    imputed_x: Points
    feature_sets: Sequence[FeatureSet]
    interacting: Subset
    rank: int
    fit_order: int
    bin_width: float = 0.25

    @cached_property
    def inputs(self) -> list[RowBins]:
        """Each input's binned rows.

        Rare levels stay out of the products. So do the features of high degree, if each input has few rows.
        """
        total_degree = max(GIBBS.total_degree, len(self.rows) / GIBBS.rows_per_degree)
        max_degree = max(GIBBS.min_degree, total_degree / max(len(self.interacting), 1))
        inputs = []
        for values, features in zip(self.imputed_x.T, self.feature_sets, strict=True):
            knots = KnotTable.from_values(values, features)
            n_multiplied = (features.degree <= max_degree).sum() - features.n_rare
            inputs.append(RowBins.from_knots(knots, self.bin_width, n_multiplied))
        return inputs

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Each input's axis, with only the features that enter the products."""
        return tuple(
            replace(axis, feature_coefficients=axis.feature_coefficients[:, : len(bins.degree)].copy())
            for (axis, *_), bins in zip(self.feature_sets, self.inputs, strict=True)
        )

    @cached_property
    def products(self) -> ProductSampler:
        """The sampler of the interacting inputs' factors."""
        return ProductSampler([self.inputs[k] for k in self.interacting], self.rank, self.fit_order)

    @property
    def sweep_cost(self) -> float:
        """The rough cost of a sweep. With few rows, an input counts 1/6, and 1 more if it interacts."""
        return (len(self.interacting) + len(self.feature_sets) / 6) * (1 + len(self.rows) / 3000)

    @property
    def benefits_from_threads(self) -> bool:
        """Whether the arrays are large enough that chains on threads would not just wait for the GIL."""
        n_features = [len(bins.degree) for bins in self.products.inputs]
        return len(self.rows) * np.mean(n_features or 1) > _THREADED

    def refine_bins(self, noise: float) -> Self:
        """Return a sampler whose bins hide little beside this noise variance: this one, if its bins do."""
        width = 2 ** np.round(np.log2(noise) / 2)  # The power of two nearest to the standard deviation.
        return self if width >= self.bin_width else replace(self, bin_width=width)

    def initial_draw(self, rng: np.random.Generator) -> GibbsDraw:
        """Draw a start near the zero function, with a noise variance of 1."""
        priors = self.products.priors
        factors = [Factors.initial(prior, self.rank, rng, signed=k == 0) for k, prior in enumerate(priors)]
        shape_functions = [ShapeFunction.zero(bins.knots) for bins in self.inputs]
        return GibbsDraw(0.0, shape_functions, factors, noise=1.0, missing_noise=np.ones(len(self.inputs)))

    def initial_state(self, draw: GibbsDraw, likelihood: Likelihood) -> ChainState:
        """Evaluate a draw at the rows, to start a chain.

        A row that is off by over 3 standard deviations starts with the variance that would make it 3.
        """
        working = likelihood.working_response(self.rows)
        additive = sum(map(ShapeFunction.predict, draw.shape_functions, self.inputs))
        products = self.products.predict(draw.factors) if self.interacting else np.zeros(len(self.rows))
        residual = working.target - draw.offset - additive - products
        variance = np.maximum(draw.noise * self._inflation(draw), residual**2 / _MAX_INITIAL_DEVIATIONS**2)
        precision = working.precision / variance
        return ChainState(draw, products, residual, precision, self.rows.initial_prediction, working)

    def sample_additive(
        self, state: ChainState, rng: np.random.Generator, full_update_probability: float = 1.0
    ) -> ChainState:
        """Draw the shape functions, as `sample_shape_functions` does, and then the offset."""
        precision = state.precision
        shape_functions, residual = sample_shape_functions(
            self.inputs, state.draw.shape_functions, state.residual, precision, rng, full_update_probability
        )
        # Under a flat prior, the offset's change is N(Σ precision · residual / Σ precision, 1 / Σ precision).
        shift = rng.normal(precision @ residual / precision.sum(), precision.sum() ** -0.5)
        draw = state.draw._replace(offset=state.draw.offset + shift, shape_functions=shape_functions)
        return state._replace(draw=draw, residual=residual - shift)

    def sample_products(self, state: ChainState, rng: np.random.Generator) -> ChainState:
        """Draw the factors, and with them the offset and the additive weights of the interacting inputs."""
        draw = state.draw
        target = state.residual + state.products + draw.offset
        factors, updated, offset, products, residual = self.products.sample(
            draw.factors, [draw.shape_functions[k] for k in self.interacting], target, state.precision, rng
        )
        shape_functions = list(draw.shape_functions)
        for k, shape_function in zip(self.interacting, updated, strict=True):
            shape_functions[k] = shape_function
        draw = draw._replace(offset=offset, shape_functions=shape_functions, factors=factors)
        return state._replace(draw=draw, products=products, residual=residual)

    def sample_noise(self, state: ChainState, likelihood: Likelihood, rng: np.random.Generator) -> ChainState:
        """Update the working response, and draw the robust weights and the noise."""
        state = self._update_working_response(state, likelihood)
        precision = state.working.precision
        inflation = self._inflation(state.draw)
        squares = precision * state.residual**2 / inflation
        robust = likelihood.robust_weights(squares / state.draw.noise, rng)
        noise = likelihood.known_noise
        if not noise:
            # noise ~ Σ robust weight · squares / χ²(rows)
            noise = max(robust @ squares / rng.chisquare(len(squares)), likelihood.min_noise) + _MIN_NOISE
        missing_noise = self._update_missing_noise(state.draw, robust * squares / noise, inflation)
        draw = state.draw._replace(noise=noise, missing_noise=missing_noise)
        return state._replace(draw=draw, precision=precision * robust / noise / inflation)

    def to_network(self, draws: Sequence[GibbsDraw]) -> ProductNetwork:
        """Build the network that holds these draws, and predicts their mean."""
        offset = np.array([draw.offset for draw in draws])
        additive = []
        for k, (axis, *_) in enumerate(self.feature_sets):
            weights = np.transpose([draw.shape_functions[k].weights for draw in draws])
            # The network has no knot for missing values, and its shape functions have mean zero.
            detail = np.transpose([draw.shape_functions[k].detail for draw in draws])[:-1]
            mean = axis.mean(detail)
            offset += mean
            additive.append(axis.feature_coefficients @ weights + detail - mean)

        positions = range(len(self.interacting))
        shape = (len(positions), len(draws), self.rank if self.interacting else 0)
        constant = np.reshape([[draw.factors[j].constant for draw in draws] for j in positions], shape)
        varying = tuple(np.stack([draw.factors[j].varying for draw in draws], axis=1) for j in positions)
        network_weights = Weights(offset, tuple(additive), constant, varying)
        return ProductNetwork(self.axes, self.interacting, self.fit_order, network_weights)

    @cached_property
    def _missing(self) -> tuple[Int[np.ndarray, " incomplete"], Float[np.ndarray, "incomplete rows"]]:
        """The inputs that have missing values, and a one for each such value, even if it was imputed."""
        is_missing = np.isnan(self.rows.x.T)
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        return incomplete, is_missing[incomplete].astype(float)

    def _inflation(self, draw: GibbsDraw) -> PerRow:
        """Compute each row's noise variance, as a multiple of a complete row's."""
        incomplete, is_missing = self._missing
        return 1 + draw.missing_noise[incomplete] @ is_missing

    def _update_working_response(self, state: ChainState, likelihood: Likelihood) -> ChainState:
        """Linearise the likelihood at the chain's running mean, which leads to Laplace's approximation."""
        f = state.working.target - state.residual
        running_mean = state.running_mean + GIBBS.running_mean_rate * (f - state.running_mean)
        working = likelihood.working_response(self.rows, running_mean)
        residual = state.residual + (working.target - state.working.target)
        return state._replace(residual=residual, running_mean=running_mean, working=working)

    def _update_missing_noise(self, draw: GibbsDraw, misfit: PerRow, inflation: PerRow) -> np.ndarray:
        """Take a fixed-point step toward the maximum likelihood of the missing values' variance components.

        With `misfit` the squared standardised residual, and sums over the rows that lack the input:

            missing_noise ← missing_noise · Σ (misfit / inflation) / Σ (1 / inflation)
        """
        incomplete, is_missing = self._missing
        observed = is_missing @ (misfit / inflation)
        expected = is_missing @ (1 / inflation) + 1e-300
        updated = draw.missing_noise.copy()
        updated[incomplete] = np.maximum(updated[incomplete] * observed / expected, _MIN_MISSING_NOISE)
        return updated
