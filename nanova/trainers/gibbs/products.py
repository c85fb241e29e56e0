"""One Gibbs pass over the products of the network, and the prior of their factors.

An input's factor in unit r is constant[r] + Σ_b φ_b(x) · varying[b, r], with the prior

    constant[r]   ~ N(centre, constant_variance)
    varying[b, r] ~ N(0, feature_variance[b] · unit_variance[r])

The variances are scaled inverse χ², and with enough rows the centre's prior is flat. The scales of an input's
feature variances share a χ² factor, its relevance, so that an input without effect can leave the products.

Given the other inputs, the network is linear in all the weights of one input. They are drawn as one block,
together with the offset and the input's additive weights. Those form column 0: a unit whose other factors are
all one.

                   column 0           units 1..rank
    constant       offset             constant
    features       additive weights   varying
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.product import truncated_polynomial as poly
from nanova.trainers.gibbs.additive import ShapeFunction, prior_variance
from nanova.trainers.gibbs.bins import RowBins
from nanova.trainers.gibbs.gaussian import BayesianRegression, Vector
from nanova.trainers.hyperparameters import GIBBS

_Block = Float[np.ndarray, "1+features 1+rank"]
_Cofactors = Float[np.ndarray, "rows 1+rank"]  # What multiplies an input's factor in each unit, at each row.

_OFFSET_VARIANCE = 100.0
_FEW_INPUTS = 5  # With more interacting inputs than this, the factors' prior narrows.


class FactorPrior(NamedTuple):
    """The scaled inverse χ² priors on the variances of one input's factors.

    Attributes
    ----------
    dof
        The degrees of freedom ν.
    constant_scale
        The scale of the constants' variance.
    feature_scale
        The scale of each feature's variance, before it is multiplied by the input's relevance.
    """

    dof: int
    constant_scale: float
    feature_scale: Float[np.ndarray, " features"]

    @classmethod
    def from_degrees(cls, degree: Float[np.ndarray, " features"], n_inputs: int, n_rows: int) -> Self:
        """Set the prior for the size of the problem.

        Parameters
        ----------
        degree
            The degree of each feature. Its scale is inversely proportional to that.
        n_inputs
            The number of interacting inputs. The more there are, the narrower the prior: a product of many
            factors stays moderate only if each is near its centre.
        n_rows
            The number of training rows. With few, the prior is narrower and has lighter tails, or the
            products would fit the noise.
        """
        rows_per_input = n_rows / n_inputs
        dof = 1 + int(GIBBS.ample_rows_per_input / 2 / rows_per_input)
        scale = GIBBS.constant_scale * min(1, _FEW_INPUTS / n_inputs) ** 2
        shrinkage = min(1, rows_per_input / GIBBS.ample_rows_per_input) ** 3
        return cls(dof, scale, shrinkage * scale * GIBBS.feature_scale / degree)


class Factors(NamedTuple):
    """One draw of an input's factors in all the units, and of their hyperparameters.

    Attributes
    ----------
    constant, varying
        The factors' weights.
    signed
        Whether this is the one input that carries the units' signs. Its centre is expected at 0, and that
        of the other inputs at 1.
    centre, constant_variance, feature_variance, unit_variance
        The weights' prior, as in the module's formula.
    """

    constant: Float[np.ndarray, " rank"]
    varying: Float[np.ndarray, "features rank"]
    signed: bool
    centre: float
    constant_variance: float
    feature_variance: Float[np.ndarray, " features"]
    unit_variance: Float[np.ndarray, " rank"]

    @classmethod
    def initial(cls, prior: FactorPrior, rank: int, rng: np.random.Generator, *, signed: bool) -> Self:
        """Draw nearly constant factors: one, or if `signed` of alternating sign, so that the units cancel."""
        constant = (-1) ** np.arange(rank) / np.sqrt(rank) if signed else np.ones(rank)
        normals = rng.normal(size=(len(prior.feature_scale), rank))
        varying = 0.1 * normals * np.sqrt(prior.feature_scale)[:, None] * constant
        centre = 0.0 if signed else 1.0
        constant_variance = 1 / rank if signed else prior.constant_scale
        return cls(constant, varying, signed, centre, constant_variance, prior.feature_scale, np.ones(rank))

    def sample_hyperparameters(self, prior: FactorPrior, rng: np.random.Generator) -> Self:
        """Draw the centre and the variances, each from its full conditional."""
        n_features, rank = self.varying.shape
        dof = prior.dof

        # relevance ~ χ²(ν · features + 1) / (1 + ν · Σ_b scale_b / variance_b)
        ratios = prior.feature_scale / self.feature_variance
        relevance = rng.chisquare(dof * n_features + 1) / (1 + dof * ratios.sum())

        # With the prior N(m, 1 / p):
        # centre ~ N(h / Λ, 1 / Λ),   Λ = rank / variance + p,   h = Σ_r constant_r / variance + p · m
        prior_precision = (dof - 1) / prior.constant_scale
        precision = rank / self.constant_variance + prior_precision
        information = self.constant.sum() / self.constant_variance + (0 if self.signed else prior_precision)
        centre = rng.normal(information / precision, precision**-0.5)

        # variance ~ (ν · scale + Σ weight²) / χ²(ν + the number of weights)
        squares = self.varying**2
        feature_sums = dof * (relevance * prior.feature_scale) + squares @ (1 / self.unit_variance)
        feature_variance = feature_sums / rng.chisquare(dof + rank, n_features)
        constant_sum = dof * prior.constant_scale + ((self.constant - centre) ** 2).sum()
        unit_sums = dof + (1 / feature_variance) @ squares
        return self._replace(
            centre=centre,
            constant_variance=constant_sum / rng.chisquare(dof + rank),
            feature_variance=feature_variance,
            unit_variance=unit_sums / rng.chisquare(dof + n_features, rank),
        )


@dataclass(frozen=True)
class ProductSampler:
    """Evaluates the products at the training rows, and draws their factors.

    Attributes
    ----------
    inputs
        The binned rows of each interacting input.
    rank
        The number of units.
    fit_order
        The most inputs in an interaction.
    """

    inputs: Sequence[RowBins]
    rank: int
    fit_order: int

    @cached_property
    def priors(self) -> list[FactorPrior]:
        """The prior of each input's factors."""
        n_inputs = len(self.inputs)
        return [FactorPrior.from_degrees(bins.degree, n_inputs, len(bins.bin_of_row)) for bins in self.inputs]

    def predict(self, factors: Sequence[Factors]) -> PerRow:
        """Evaluate the sum of the products at the training rows, given each input's factors."""
        return _sum_units(reduce(_multiply, zip(self.inputs, factors, strict=True), self._empty_product))

    def sample(
        self,
        factors: Sequence[Factors],
        shape_functions: Sequence[ShapeFunction],
        target: PerRow,
        precision: PerRow,
        rng: np.random.Generator,
    ) -> tuple[list[Factors], list[ShapeFunction], float, PerRow, PerRow]:
        """Draw each input's block of weights in turn, and after each block its hyperparameters.

        Parameters
        ----------
        factors, shape_functions
            The current draws of the interacting inputs.
        target
            What the products and the offset are to fit: the target less all the shape functions.
        precision
            One over each row's noise variance.
        rng
            The source of randomness.

        Returns
        -------
        factors, shape_functions, offset
            The new draws.
        products
            The sum of the new products at each row.
        residual
            What the new draws leave of the target.
        """
        # An input's cofactors combine the new factors before it with the old ones after it.
        prefix = self._empty_product
        last_to_second = zip(self.inputs[:0:-1], factors[:0:-1], strict=True)
        suffixes = list(accumulate(last_to_second, _multiply, initial=self._empty_product))
        new_factors = []
        new_functions = []
        for bins, prior, old, shape in zip(self.inputs, self.priors, factors, shape_functions, strict=True):
            features = bins.design[:, 1:]
            n_features = len(bins.degree)
            target = target + (features @ shape.weights[:n_features])[bins.bin_of_row]
            regression = _normal_equations(bins, *poly.cofactors(prefix, suffixes.pop()), target, precision)
            block = _sample_block(regression, old, prior_variance(shape.grid_indices, bins.degree), rng)
            target -= (features @ block[1:, 0])[bins.bin_of_row]

            new = old._replace(constant=block[0, 1:], varying=block[1:, 1:])
            new_factors.append(new.sample_hyperparameters(prior, rng))
            weights = np.concatenate([block[1:, 0], shape.weights[n_features:]])
            new_functions.append(shape._replace(weights=weights))
            prefix = _multiply(prefix, (bins, new))
        offset = block[0, 0]
        products = _sum_units(prefix)
        return new_factors, new_functions, offset, products, target - offset - products

    @cached_property
    def _empty_product(self) -> poly.Polynomial:
        n_orders = poly.n_coefficients(self.fit_order, len(self.inputs))
        return poly.constant_one(n_orders, (len(self.inputs[0].bin_of_row), 1 + self.rank))


def _multiply(product: poly.Polynomial, binned_factors: tuple[RowBins, Factors]) -> poly.Polynomial:
    """Multiply each unit at each row by one input's factor. In column 0 that factor is one."""
    bins, factors = binned_factors
    block = np.zeros((bins.design.shape[1], product.shape[-1]))
    block[0, 0] = 1
    block[0, 1:] = factors.constant
    block[1:, 1:] = factors.varying
    # Only the factor's last coefficient depends on the bin, and must be spread over the rows.
    *constant, by_bin = poly.linear_factor(block[0], bins.design[:, 1:] @ block[1:], len(product))
    return poly.multiply(product, [*constant, by_bin.take(bins.bin_of_row, axis=0)])


def _sum_units(product: poly.Polynomial) -> PerRow:
    """Sum over the orders and the units, without column 0."""
    return np.einsum("onr->n", product[..., 1:])


def _sample_block(
    regression: BayesianRegression, factors: Factors, additive_variance: Vector, rng: np.random.Generator
) -> _Block:
    """Draw one input's block, under the prior that its hyperparameters set."""
    mean, variance = np.zeros((2, 1 + len(additive_variance), 1 + len(factors.constant)))
    mean[0, 1:] = factors.centre
    variance[0, 0] = _OFFSET_VARIANCE
    variance[0, 1:] = factors.constant_variance
    variance[1:, 0] = additive_variance
    variance[1:, 1:] = factors.feature_variance[:, None] * factors.unit_variance
    # Draw the deviations from the prior's mean m. Their information is h − Λm, and only m's first row counts.
    precision, information = regression
    deviations = BayesianRegression(precision, information - mean[0] @ precision[: mean.shape[1]])
    return mean + deviations.sample(variance.ravel(), rng).reshape(mean.shape)


def _normal_equations(
    bins: RowBins, for_constant: _Cofactors, for_varying: _Cofactors, target: PerRow, precision: PerRow
) -> BayesianRegression:
    """Compute Λ = Dᵀ · precision · D and h = Dᵀ · precision · target, for the design D of one input's block.

    A column of D is a feature times a cofactor. The features are constant within a bin, so the cofactors'
    products are summed over each bin first. That costs rank² per row, where DᵀD costs (features · rank)².
    """
    feature_pairs, pair_index = bins.pairs
    n_units = for_varying.shape[1]
    cofactors = for_varying.take(bins.rows, axis=0)
    weighted = cofactors * (precision[bins.rows] * bins.occupied)[..., None]
    # Λ[(b, r), (c, s)] = Σ_bins φ_b · φ_c · Σ_rows precision · cofactor_r · cofactor_s
    by_pair = feature_pairs @ (weighted.mT @ cofactors).reshape(len(cofactors), -1)
    blocks = by_pair.reshape(-1, n_units, n_units)[pair_index]
    gram = blocks.swapaxes(1, 2).reshape(len(pair_index) * n_units, -1)
    moment = bins.design.T @ (target[bins.rows][:, None] @ weighted)[:, 0]

    # If the order is limited, the constants have other cofactors. Their rows and columns are then replaced.
    if for_constant is not for_varying:
        border = np.tensordot(bins.design, weighted.mT @ for_constant.take(bins.rows, axis=0), (0, 0))
        border[0] = for_constant.T * precision @ for_constant
        gram[:, :n_units] = border.reshape(-1, n_units)
        gram[:n_units] = border.reshape(-1, n_units).T
        moment[0] = precision * target @ for_constant
    return BayesianRegression(gram, moment.ravel())
