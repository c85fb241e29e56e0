"""Write nets of wave units as a product network with complex factors, and draw from its posterior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Complex, Float
from scipy.linalg import cholesky, solve_triangular

from nanova.base.protocols import PerRow
from nanova.product.bases import Axis, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.product.shared_draws import SharedUnitDraws
from nanova.trainers.hyperparameters import WAVES
from nanova.trainers.problem import Problem
from nanova.trainers.waves.features import WaveFeatures
from nanova.trainers.waves.net import Design, WaveNet

_MIN_PRIOR_VARIANCE = 1e-4  # Of a weight, so that one which training has left at zero is still uncertain.


def mean_net(nets: Sequence[WaveNet]) -> WaveNet:
    """Return the mean of some nets, as one with the units of them all."""
    offset, additive, amplitude, bias, phase, decay = zip(*nets, strict=True)
    units = (np.hstack(amplitude) / len(nets), np.hstack(bias), np.hstack(phase), np.hstack(decay))
    return WaveNet(np.mean(offset), np.mean(additive, axis=0), *units)


def draw_output_weights(
    nets: Sequence[WaveNet], design: Design, precision: PerRow, count: int, rng: np.random.Generator
) -> Float[np.ndarray, "1+features+units draws"]:
    """Draw the offset, the additive weights and the amplitudes of the `mean_net`.

    A draw has two sources of uncertainty. Given the waves, these weights are a linear regression with a
    Gaussian posterior. The waves themselves are as uncertain as the nets differ, so a draw also weighs the
    nets at random.

    Parameters
    ----------
    nets
        Trained on the same rows, from different starts.
    design, precision
        A sample of those rows, and one over each one's noise variance, scaled up to stand for them all.
    count, rng
        The number of draws, and their source.
    """
    net = mean_net(nets)
    regressors = (
        np.c_[np.ones(len(precision)), design.features, net.waves(design)] * precision[:, None] ** 0.5
    )
    prior = np.r_[1, *(np.full(len(part), np.mean(part**2)) for part in (net.additive, net.amplitude))]
    root = cholesky(regressors.T @ regressors + np.diag(1 / (prior + _MIN_PRIOR_VARIANCE)))
    deviations = solve_triangular(root, rng.normal(size=(len(root), count)))

    shares = rng.normal(size=(len(nets), count)) / np.sqrt(len(nets) - 1)
    shares += 1 / len(nets) - shares.mean(axis=0)
    shared = np.transpose([np.r_[each.offset, each.additive] for each in nets]) @ shares
    amplitudes = [np.outer(each.amplitude, share) for each, share in zip(nets, shares, strict=True)]
    draws = np.vstack([shared, *amplitudes]) + deviations
    return draws + (np.r_[net.offset, net.additive, net.amplitude] - draws.mean(axis=1))[:, None]


def to_networks(
    net: WaveNet,
    weights: Float[np.ndarray, "1+features+units draws"],
    features: WaveFeatures,
    problem: Problem,
    design: Design,
    tolerance: float,
) -> SharedUnitDraws:
    """Turn each column of output weights on a net's waves into a product network.

    Each factor exp(−v² + i·h) becomes a polyline through its values at the knots. An input's features are the
    principal components of its factors, so that a prediction needs few of them.

    Parameters
    ----------
    net, weights
        The waves, and the result of `draw_output_weights`.
    features, problem
        What the net was trained with.
    design
        Some training rows, at which the size of each unit is measured.
    tolerance
        About the RMS change that dropping small units and small features may cause there.
    """
    (offset,), additive, amplitudes = np.split(weights, [1, 1 + len(net.additive)])
    sizes = np.abs(net.amplitude) * np.sqrt(np.mean(net.envelopes(design) ** 2, axis=0) / 2)
    kept = _largest(sizes**2, tolerance**2 / 2)
    factors = [
        np.exp(1j * phase - decay)
        for phase, decay in zip(
            features.feature_sums(net.phase[:, kept]), features.hat_sums(net.decay[:, kept]), strict=True
        )
    ]
    axes, constants, varying = [], [], {}
    for k, at_knots in enumerate(factors):
        basis = features.tables[k].basis
        axis = Axis.from_distribution(
            QuadratureRule(*problem.marginals[k].quadrature(basis.breaks)), basis, at_knots.real[:, :0]
        )
        centred = axis.centred(at_knots)
        relative = sizes[kept] / np.sqrt(np.mean(np.abs(at_knots) ** 2, axis=0)).clip(1e-100)
        components = _principal_components(centred * relative, tolerance**2 / (2 * len(factors)))
        axes.append(replace(axis, feature_coefficients=axis.centred(components)))
        constants.append(axis.mean(at_knots))
        if components.size:
            varying[k] = (components.T @ centred / len(components))[:, :, None]

    effects = features.feature_sums(additive)
    offset = offset + sum(axis.mean(effect) for axis, effect in zip(axes, effects, strict=True))
    effects = [axis.centred(effect) for axis, effect in zip(axes, effects, strict=True)]
    # The factors that are left as constants join the first one that is not.
    rotation = np.exp(1j * net.bias[kept]) * np.delete(constants, list(varying), axis=0).prod(axis=0)
    if not varying:
        offset = offset + rotation.real @ amplitudes[kept]
    constant = np.array(constants)[list(varying), :, None]
    no_effects = tuple(np.zeros((axis.basis.size, 1)) for axis in axes)
    units = Weights(np.zeros(len(kept)), no_effects, constant, tuple(varying.values())).scale_units(
        rotation[:, None]
    )
    network = ProductNetwork(tuple(axes), tuple(varying), min(problem.fit_order, len(varying) or 1), units)
    return SharedUnitDraws.from_parts(offset, effects, network, amplitudes[kept])


def _principal_components(
    functions: Complex[np.ndarray, "knots units"], tolerance: float
) -> Float[np.ndarray, "knots components"]:
    """Return real functions with mean square 1, whose span holds these but for a mean square `tolerance`."""
    variances, directions = np.linalg.eigh((functions @ functions.conj().T).real / len(functions))
    kept = _largest(variances, tolerance)[: WAVES.max_features]
    return np.sqrt(len(functions)) * directions[:, kept]


def _largest(squares: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the indices of the largest values, in descending order, leaving out a sum of `tolerance`."""
    order = np.argsort(squares, kind="stable")
    return order[squares[order].cumsum() > tolerance][::-1]
