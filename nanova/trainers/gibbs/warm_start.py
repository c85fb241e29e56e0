"""Turns the draws of chains that ran on some of the rows into starts for chains on all of them.

More rows give an input other knots, and perhaps more steps or levels. So each function is projected onto the
new features by least squares. A new feature takes the prior variance of the old one that is most like it.
"""

from collections.abc import Sequence

import numpy as np

from nanova.product.bases import Axis
from nanova.trainers.gibbs.additive import ShapeFunction
from nanova.trainers.gibbs.products import FactorPrior, Factors
from nanova.trainers.gibbs.sampler import GibbsDraw, GibbsSampler

_RIDGE = 1e-6


def transfer_draws(
    draws: Sequence[GibbsDraw],
    old: GibbsSampler,
    new: GibbsSampler,
    old_inputs: list[int],
    rng: np.random.Generator,
) -> list[GibbsDraw]:
    """Express the draws of one sampler in the features of another.

    An input that is new, or new to the products, starts as it would in a first fit.

    Parameters
    ----------
    draws
        Draws of the old sampler.
    old, new
        The two samplers. Every input that interacts in the old one must interact in the new one.
    old_inputs
        The index that each of the old sampler's inputs has in the new one.
    rng
        The source of randomness for the new inputs' factors.
    """
    # The projections for the shape functions and for the factors, by the input's new index.
    additive = {
        k: _Projection(old.feature_sets[j].axis, new.feature_sets[k].axis) for j, k in enumerate(old_inputs)
    }
    product = {old_inputs[j]: _Projection(old.axes[j], new.axes[old_inputs[j]]) for j in old.interacting}

    def transfer(draw: GibbsDraw) -> GibbsDraw:
        initial = new.initial_draw(rng)
        initial.missing_noise[old_inputs] = draw.missing_noise
        shape_functions = list(initial.shape_functions)
        for k, shape_function in zip(old_inputs, draw.shape_functions, strict=True):
            shape_functions[k] = additive[k].shape_function(shape_function)
        old_factors = dict(zip(product, draw.factors, strict=True))
        factors: Sequence[Factors] = [
            product[k].factors(old_factors[k], prior)
            if k in old_factors
            else Factors.initial(prior, new.rank, rng, signed=False)
            for k, prior in zip(new.interacting, new.products.priors, strict=True)
        ]
        if not old_factors:  # No input carries the units' signs yet.
            factors = initial.factors
        return GibbsDraw(draw.offset, shape_functions, factors, draw.noise, initial.missing_noise)

    return [transfer(draw) for draw in draws]


class _Projection:
    """The least-squares map from one input's old features to its new ones, under the new distribution."""

    def __init__(self, old: Axis, new: Axis) -> None:
        self.old_knots = old.basis.breaks
        self.new_knots = new.basis.breaks
        nodes, masses = new.rule
        covariance = new.features(nodes).T * masses @ old.features(nodes)
        self.matrix = np.linalg.solve(new.covariance + _RIDGE * np.eye(len(covariance)), covariance)
        self.most_correlated = np.argmax(covariance**2 / (old.covariance.diagonal() + _RIDGE), axis=1)

    def shape_function(self, old: ShapeFunction) -> ShapeFunction:
        """Project the weights, and interpolate the detail. Its last knot is that of the missing values."""
        detail = np.append(np.interp(self.new_knots, self.old_knots, old.detail[:-1]), old.detail[-1])
        return old._replace(weights=self.matrix @ old.weights, detail=detail)

    def factors(self, old: Factors, prior: FactorPrior) -> Factors:
        """Project the weights, and raise each feature's variance to at least its prior scale.

        A variance that has died out would be slow to return, though more rows may call for it.
        """
        variance = np.maximum(old.feature_variance[self.most_correlated], prior.feature_scale)
        return old._replace(varying=self.matrix @ old.varying, feature_variance=variance)
