"""One input's factors in the products, and their prior.

    constant[r] ~ N(centre, constant_variance)
    varying[b, r] ~ N(0, feature_variance[b] · unit_variance[r])

The variances are scaled inverse χ², and with enough rows the centre is flat. The scales of the feature
variances share a χ² factor, the input's relevance, so that an idle input can leave the products.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.product import truncated_polynomial
from nanova.product.truncated_polynomial import Polynomial
from nanova.trainers.gibbs.additive import ShapeFunction, prior_variance
from nanova.trainers.gibbs.bins import RowBins
from nanova.trainers.gibbs.gaussian import BayesianRegression
from nanova.trainers.hyperparameters import GIBBS


class FactorPrior(NamedTuple):
    """The variances' degrees of freedom ν, and their scales for a constant and for each feature."""

    dof: int
    constant_scale: float
    feature_scale: Float[np.ndarray, " features"]

    @classmethod
    def from_degrees(cls, degree: Float[np.ndarray, " features"], n_inputs: int, n_rows: int) -> Self:
        """A product of many factors stays tame only if each is near its centre. With few rows, a prior as
        wide and heavy-tailed as many rows need would let the products fit the noise."""
        scale, rows_per_input = GIBBS.constant_scale * min(1, 5 / n_inputs) ** 2, n_rows / n_inputs
        room = min(1, rows_per_input / GIBBS.ample_rows_per_input) ** 3
        return cls(
            1 + int(GIBBS.ample_rows_per_input / 2 / rows_per_input),
            scale,
            room * scale * GIBBS.feature_scale / degree,
        )


class Factors(NamedTuple):
    constant: Float[np.ndarray, " rank"]
    varying: Float[np.ndarray, "features rank"]
    signed: bool  # One input carries the units' signs. Its centre is expected at 0, and the others' at 1.
    centre: float
    constant_variance: float
    feature_variance: Float[np.ndarray, " features"]
    unit_variance: Float[np.ndarray, " rank"]

    @classmethod
    def initial(cls, prior: FactorPrior, rank: int, rng: np.random.Generator, *, signed: bool) -> Self:
        """Factors near one, or with alternating signs, so that the products begin as the zero function."""
        constant = (-1) ** np.arange(rank) / np.sqrt(rank) if signed else np.ones(rank)
        varying = (
            0.1 * rng.normal(size=(len(prior.feature_scale), rank)) * np.sqrt(prior.feature_scale)[:, None]
        )
        variance = 1 / rank if signed else prior.constant_scale
        return cls(
            constant, varying * constant, signed, 1.0 - signed, variance, prior.feature_scale, np.ones(rank)
        )

    def sample_hyperparameters(self, prior: FactorPrior, rng: np.random.Generator) -> Self:
        """Draw the centre and the variances, each given the others.

        variance ~ (ν · scale + Σ weight²) / χ²(ν + the number of weights)
        """
        (n_features, rank), squares, freedom = self.varying.shape, self.varying**2, prior.dof
        scale, centre = self._relevance(prior, rng) * prior.feature_scale, self._centre(prior, rng)
        of_constant = freedom * prior.constant_scale + ((self.constant - centre) ** 2).sum()
        of_feature = freedom * scale + squares @ (1 / self.unit_variance)
        feature_variance = of_feature / rng.chisquare(freedom + rank, n_features)
        of_unit = freedom + (1 / feature_variance) @ squares
        return self._replace(
            centre=centre,
            constant_variance=of_constant / rng.chisquare(freedom + rank),
            feature_variance=feature_variance,
            unit_variance=of_unit / rng.chisquare(freedom + n_features, rank),
        )

    def _relevance(self, prior: FactorPrior, rng: np.random.Generator) -> float:
        """relevance ~ χ²(ν · features + 1) / (1 + ν · Σ_b scale_b / variance_b)"""
        ratios = prior.feature_scale / self.feature_variance
        return rng.chisquare(prior.dof * len(ratios) + 1) / (1 + prior.dof * ratios.sum())

    def _centre(self, prior: FactorPrior, rng: np.random.Generator) -> float:
        """centre ~ N(h / Λ, 1 / Λ),   Λ = rank / variance + pull,   h = Σ_r constant_r / variance + pull · m

        The prior's mean is m, and its precision is the pull.
        """
        pull = (prior.dof - 1) / prior.constant_scale
        precision = len(self.constant) / self.constant_variance + pull
        information = self.constant.sum() / self.constant_variance + pull * (not self.signed)
        return rng.normal(information / precision, precision**-0.5)


# One Gibbs pass over the products. Given the other inputs, f is linear in all the weights of one input.
#
# They are drawn as a block: [a constant, the features] × [the additive unit, the products' units]. The additive
# unit is the offset and the input's smooth curve. Its other factors are one.

_OFFSET_VARIANCE = 100.0

Block = Float[np.ndarray, "1+features 1+rank"]
Cofactors = Float[np.ndarray, "rows 1+rank"]


@dataclass(frozen=True)
class ProductSampler:
    inputs: Sequence[RowBins]
    rank: int
    fit_order: int

    @cached_property
    def priors(self) -> list[FactorPrior]:
        return [
            FactorPrior.from_degrees(bins.degree, len(self.inputs), len(bins.bin_of_row))
            for bins in self.inputs
        ]

    def predict(self, factors: Sequence[Factors]) -> PerRow:
        return _total(reduce(_times, zip(self.inputs, factors, strict=True), self._one))

    def sample(
        self,
        factors: Sequence[Factors],
        curves: Sequence[ShapeFunction],
        target: PerRow,
        precision: PerRow,
        rng: np.random.Generator,
    ) -> tuple[list[Factors], list[ShapeFunction], float, PerRow, PerRow]:
        """Fit `target` by the products, an offset, and changes to the curves.

        Returns those three, the products at the rows, and the residual.
        """
        later = zip(self.inputs[:0:-1], factors[:0:-1], strict=True)
        before, afters = self._one, list(accumulate(later, _times, initial=self._one))
        new_factors, new_curves = [], []
        for bins, prior, old, curve in zip(self.inputs, self.priors, factors, curves, strict=True):
            features, weights = bins.design[:, 1:], curve.weights.copy()
            target = target + (features @ weights[: len(bins.degree)])[bins.bin_of_row]
            regression = _normal_equations(
                bins, *truncated_polynomial.cofactors(before, afters.pop()), target, precision
            )
            block = _block(regression, old, prior_variance(curve.grid_indices, bins.degree), rng)
            new = old._replace(constant=block[0, 1:], varying=block[1:, 1:]).sample_hyperparameters(
                prior, rng
            )
            weights[: len(bins.degree)] = block[1:, 0]
            target -= (features @ block[1:, 0])[bins.bin_of_row]
            before = _times(before, (bins, new))
            new_factors.append(new)
            new_curves.append(curve._replace(weights=weights))
        offset, products = block[0, 0], _total(before)
        return new_factors, new_curves, offset, products, target - offset - products

    @cached_property
    def _one(self) -> Polynomial:
        n_orders = truncated_polynomial.n_coefficients(self.fit_order, len(self.inputs))
        return truncated_polynomial.constant_one(n_orders, (len(self.inputs[0].bin_of_row), 1 + self.rank))


def _times(product: Polynomial, of_input: tuple[RowBins, Factors]) -> Polynomial:
    bins, factors = of_input
    block = np.zeros((bins.design.shape[1], product.shape[-1]))
    block[0, 0], block[0, 1:], block[1:, 1:] = 1, factors.constant, factors.varying
    *constant, varying = truncated_polynomial.linear_factor(
        block[0], bins.design[:, 1:] @ block[1:], len(product)
    )
    return truncated_polynomial.multiply(product, [*constant, varying.take(bins.bin_of_row, axis=0)])


def _total(product: Polynomial) -> PerRow:
    return np.einsum("onr->n", product[..., 1:])


def _block(
    regression: BayesianRegression, old: Factors, of_curve: np.ndarray, rng: np.random.Generator
) -> Block:
    """The prior has a mean m, so draw the deviations from it. Their information is h − Λm."""
    mean, variance = np.zeros((2, 1 + len(of_curve), 1 + len(old.constant)))
    mean[0, 1:] = old.centre
    variance[0, 0], variance[0, 1:] = _OFFSET_VARIANCE, old.constant_variance
    variance[1:, 0], variance[1:, 1:] = of_curve, old.feature_variance[:, None] * old.unit_variance
    precision, information = regression
    deviations = BayesianRegression(precision, information - mean[0] @ precision[: mean.shape[1]])
    return mean + deviations.sample(variance.ravel(), rng).reshape(mean.shape)


def _normal_equations(
    bins: RowBins, of_constant: Cofactors, of_varying: Cofactors, target: PerRow, precision: PerRow
) -> BayesianRegression:
    """Λ = Dᵀ · precision · D and h = Dᵀ · precision · target, for the design D of one input's block.

    A column of the design is a feature times a cofactor. Summing the cofactors' products in each bin first
    leaves a cost per row of rank², where the design times itself has (features · rank)².
    """
    (pairs, number), n_units = bins.pairs, of_varying.shape[1]
    cofactors = of_varying.take(bins.rows, axis=0)
    weighted = cofactors * (precision[bins.rows] * bins.occupied)[..., None]
    sums = pairs @ (weighted.mT @ cofactors).reshape(len(cofactors), -1)
    gram = sums.reshape(-1, n_units, n_units)[number].swapaxes(1, 2).reshape(len(number) * n_units, -1)
    moment = bins.design.T @ (target[bins.rows][:, None] @ weighted)[:, 0]
    if of_constant is not of_varying:
        edge = np.tensordot(bins.design, weighted.mT @ of_constant.take(bins.rows, axis=0), (0, 0))
        edge[0], moment[0] = of_constant.T * precision @ of_constant, precision * target @ of_constant
        gram[:, :n_units], gram[:n_units] = edge.reshape(-1, n_units), edge.reshape(-1, n_units).T
    return BayesianRegression(gram, moment.ravel())
