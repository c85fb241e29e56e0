"""One Gibbs pass over the products. Given the other inputs, f is linear in all the weights of one input.

They are drawn as a block: [a constant, the features] × [the additive unit, the products' units]. The additive
unit is the offset and the input's smooth curve. Its other factors are one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow
from nanova.product import truncated_polynomial
from nanova.product.truncated_polynomial import Graded
from nanova.trainers.gibbs.additive import Additive, prior_variance
from nanova.trainers.gibbs.binned import Bins
from nanova.trainers.gibbs.factors import Factors, Prior
from nanova.trainers.gibbs.gaussian import Regression

_OFFSET_VARIANCE = 100.0

Block = Float[np.ndarray, "1+features 1+rank"]
Cofactors = Float[np.ndarray, "rows 1+rank"]


@dataclass(frozen=True)
class Products:
    inputs: Sequence[Bins]
    rank: int
    fit_order: int

    @cached_property
    def priors(self) -> list[Prior]:
        return [Prior.of(bins.degree, len(self.inputs), len(bins.of_row)) for bins in self.inputs]

    def at_rows(self, factors: Sequence[Factors]) -> PerRow:
        return _total(reduce(_times, zip(self.inputs, factors, strict=True), self._one))

    def resample(
        self,
        factors: Sequence[Factors],
        curves: Sequence[Additive],
        target: PerRow,
        precision: PerRow,
        rng: np.random.Generator,
    ) -> tuple[list[Factors], list[Additive], float, PerRow, PerRow]:
        """Fit `target` by the products, an offset, and changes to the curves.

        Returns those three, the products at the rows, and the residual.
        """
        later = zip(self.inputs[:0:-1], factors[:0:-1], strict=True)
        before, afters = self._one, list(accumulate(later, _times, initial=self._one))
        new_factors, new_curves = [], []
        for bins, prior, old, curve in zip(self.inputs, self.priors, factors, curves, strict=True):
            features, weights = bins.design[:, 1:], curve.weights.copy()
            target = target + (features @ weights[: len(bins.degree)])[bins.of_row]
            regression = _regression(
                bins, *truncated_polynomial.cofactors(before, afters.pop()), target, precision
            )
            block = _block(regression, old, prior_variance(curve.sizes, bins.degree), rng)
            new = old._replace(constant=block[0, 1:], varying=block[1:, 1:]).with_new_prior(prior, rng)
            weights[: len(bins.degree)] = block[1:, 0]
            target -= (features @ block[1:, 0])[bins.of_row]
            before = _times(before, (bins, new))
            new_factors.append(new)
            new_curves.append(curve._replace(weights=weights))
        offset, products = block[0, 0], _total(before)
        return new_factors, new_curves, offset, products, target - offset - products

    @cached_property
    def _one(self) -> Graded:
        n_orders = truncated_polynomial.n_coefficients(self.fit_order, len(self.inputs))
        return truncated_polynomial.one(n_orders, (len(self.inputs[0].of_row), 1 + self.rank))


def _times(product: Graded, of_input: tuple[Bins, Factors]) -> Graded:
    bins, factors = of_input
    block = np.zeros((bins.design.shape[1], product.shape[-1]))
    block[0, 0], block[0, 1:], block[1:, 1:] = 1, factors.constant, factors.varying
    *constant, varying = truncated_polynomial.factor(block[0], bins.design[:, 1:] @ block[1:], len(product))
    return truncated_polynomial.times(product, [*constant, varying.take(bins.of_row, axis=0)])


def _total(product: Graded) -> PerRow:
    return np.einsum("onr->n", product[..., 1:])


def _block(regression: Regression, old: Factors, of_curve: np.ndarray, rng: np.random.Generator) -> Block:
    """The prior has a mean m, so draw the deviations from it. Their information is h − Λm."""
    mean, variance = np.zeros((2, 1 + len(of_curve), 1 + len(old.constant)))
    mean[0, 1:] = old.centre
    variance[0, 0], variance[0, 1:] = _OFFSET_VARIANCE, old.constant_variance
    variance[1:, 0], variance[1:, 1:] = of_curve, old.feature_variance[:, None] * old.unit_variance
    precision, information = regression
    deviations = Regression(precision, information - mean[0] @ precision[: mean.shape[1]])
    return mean + deviations.draw(variance.ravel(), rng).reshape(mean.shape)


def _regression(
    bins: Bins, of_constant: Cofactors, of_varying: Cofactors, target: PerRow, precision: PerRow
) -> Regression:
    """Λ = Dᵀ · precision · D and h = Dᵀ · precision · target, for the design D of one input's block.

    A column of the design is a feature times a cofactor. Summing the cofactors' products in each bin first
    leaves a cost per row of rank², where the design times itself has (features · rank)².
    """
    (pairs, number), n_units = bins.pairs, of_varying.shape[1]
    cofactors = of_varying.take(bins.rows, axis=0)
    weighted = cofactors * (precision[bins.rows] * bins.taken)[..., None]
    sums = pairs @ (weighted.mT @ cofactors).reshape(len(cofactors), -1)
    gram = sums.reshape(-1, n_units, n_units)[number].swapaxes(1, 2).reshape(len(number) * n_units, -1)
    moment = bins.design.T @ (target[bins.rows][:, None] @ weighted)[:, 0]
    if of_constant is not of_varying:
        edge = np.tensordot(bins.design, weighted.mT @ of_constant.take(bins.rows, axis=0), (0, 0))
        edge[0], moment[0] = of_constant.T * precision @ of_constant, precision * target @ of_constant
        gram[:, :n_units], gram[:n_units] = edge.reshape(-1, n_units), edge.reshape(-1, n_units).T
    return Regression(gram, moment.ravel())
