"""Draws that were made for some of the rows, as starts for chains on all of them.

More rows give an input other knots, and perhaps more steps or levels. The new features take over each curve
as well as least squares can, and each has the prior variance of the old feature that is most like it.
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
    places: list[int],
    rng: np.random.Generator,
) -> list[GibbsDraw]:
    """`places` are those of the old inputs among the new ones. Every one that interacted must still do so.

    An input that is new, or new to the products, starts as it would in a first fit.
    """
    of_curves = [
        _Translation(feature_set.axis, new.feature_sets[k].axis)
        for feature_set, k in zip(old.feature_sets, places, strict=True)
    ]
    of_factors = {places[j]: _Translation(old.axes[j], new.axes[places[j]]) for j in old.interacting}

    def translated(draw: GibbsDraw) -> GibbsDraw:
        _, curves, _, _, excess = fresh = new.initial_draw(rng)
        curves, excess[places] = list(curves), draw.missing_noise
        for k, translation, curve in zip(places, of_curves, draw.shape_functions, strict=True):
            curves[k] = translation.curve(curve)
        before = dict(zip(of_factors, draw.factors, strict=True))
        factors = [
            of_factors[k].factors(before[k], prior)
            if k in before
            else Factors.initial(prior, new.rank, rng, signed=False)
            for k, prior in zip(new.interacting, new.products.priors, strict=True)
        ]
        return GibbsDraw(draw.offset, curves, factors if before else fresh.factors, draw.noise, excess)

    return list(map(translated, draws))


class _Translation:
    """From one input's old features to its new ones."""

    def __init__(self, old: Axis, new: Axis) -> None:
        self.knots = new.basis.breaks, old.basis.breaks
        nodes, masses = new.rule
        covariance = new.features(nodes).T * masses @ old.features(nodes)
        self.weights = np.linalg.solve(new.covariance + _RIDGE * np.eye(len(covariance)), covariance)
        self.alike = np.argmax(covariance**2 / (old.covariance.diagonal() + _RIDGE), axis=1)

    def curve(self, old: ShapeFunction) -> ShapeFunction:
        detail = np.append(np.interp(*self.knots, old.detail[:-1]), old.detail[-1])
        return old._replace(weights=self.weights @ old.weights, detail=detail)

    def factors(self, old: Factors, prior: FactorPrior) -> Factors:
        """A variance that has died out would be slow to return, though more rows may call for it."""
        variance = np.maximum(old.feature_variance[self.alike], prior.feature_scale)
        return old._replace(varying=self.weights @ old.varying, feature_variance=variance)
