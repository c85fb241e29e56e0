"""Let the inputs in which an exact fit is straight carry on beyond the rows, where polynomials level off."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nanova.base.protocols import Subset
from nanova.product.bases import Axis, Legendre, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork
from nanova.trainers.features import basis_domain
from nanova.trainers.hyperparameters import FEATURES, LSQ
from nanova.trainers.least_squares.evidence import EvidenceFit, FeatureBatch
from nanova.trainers.problem import Problem, rms

_N_KNOTS = 64  # They trace the higher degrees to about 1e-3 of their size, which is itself that of the noise.
_N_ROWS = 2000
_ROUNDING = 1e-10


def find_straight_inputs(fits: Sequence[EvidenceFit], batch: FeatureBatch, axes: Sequence[Axis]) -> Subset:
    """Find the inputs whose degrees above 1 add no more than noise to a fit that has next to none."""
    noise = min(fit.noise for fit in fits) ** 0.5
    if noise > LSQ.straight_noise:
        return ()
    batch = batch.take(slice(_N_ROWS))

    def predict(features: np.ndarray) -> np.ndarray:
        return np.mean([fit.predict(batch._replace(features=features)) for fit in fits], axis=0)

    whole = predict(batch.features)
    straight = []
    for k, axis in enumerate(axes):
        if isinstance(axis.basis, Legendre) and not axis.basis.warp:
            features = batch.features.copy()
            features[k, 2:] = 0
            if rms(predict(features) - whole) <= noise + _ROUNDING:
                straight.append(k)
    return tuple(straight)


def continue_lines(network: ProductNetwork, inputs: Subset, problem: Problem) -> ProductNetwork:
    """Trace these inputs' polynomials as polylines, in which degree 1 goes on as far as a kernel's line.

    It does so in the main effect and in the products. Among the rows, the function stays as it is.
    """
    axes = list(network.axes)
    offset, additive, constant, varying = network.weights
    shapes = list(additive)
    constant = constant.copy()
    for k in inputs:
        basis, marginal = axes[k].basis, problem.marginals[k]
        assert isinstance(basis, Legendre)
        ends = basis_domain(problem.known_values[k], marginal, FEATURES.trend_margin)
        knots = np.union1d(basis.chebyshev_knots(_N_KNOTS), ends)
        traced = basis.evaluate(knots, np.eye(basis.size))
        traced[:, 1] = np.sqrt(3) * (2 * (knots - basis.low) / (basis.high - basis.low) - 1)

        # A distribution's tails may reach where the line is new. That moves its mean into the constants.
        features = traced @ axes[k].feature_coefficients
        rule = QuadratureRule(*marginal.quadrature(knots))
        axes[k] = Axis.from_distribution(rule, Polyline(knots), features)
        shapes[k] = axes[k].centred(traced @ additive[k])
        offset = offset + axes[k].mean(traced @ additive[k])
        if network.interacting:
            constant[k] += np.tensordot(axes[k].mean(features), varying[k], 1)
    network = replace(network, axes=tuple(axes))
    return network.with_weights(offset=offset, additive=tuple(shapes), constant=constant)
