"""The decomposition of a sum of sines, by the closed forms of the product network's wave units."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import spherical_jn

from nanova.anova.closed_form import ClosedForm
from nanova.anova.decomposition import ScaledModel
from nanova.product.bases import Axis, Legendre, QuadratureRule
from nanova.product.network import ProductNetwork, Weights

if TYPE_CHECKING:
    from nanova.mixed.sine import SineNetwork

_MAX_DEGREE = 1000


@dataclass(frozen=True, eq=False)
class SineWaves(ClosedForm):
    """A sum of sines, written as a product network. As the paper's network, it has independent inputs."""

    require_conditional_means = ScaledModel.require_conditional_means


def to_product(network: "SineNetwork") -> ProductNetwork:
    """Write each sine as the real part of a product, by sin z = Re(−i · exp(i·z)).

    Each factor is expanded in Legendre polynomials of t = 2x − 1, up to rounding, by Rayleigh's formula

        exp(i·a·t) = Σ_n (2n + 1) · iⁿ · j_n(a) · P_n(t)

    where a is half the frequency, and j_n the spherical Bessel function, which vanishes soon after n = a.
    """
    hidden, last = network.layers
    axes, constants, varying = [], [], []
    for k, frequencies in enumerate(np.asarray(hidden.weight)):
        reach = np.abs(frequencies).max() / 2
        degrees = np.arange(min(math.ceil(reach + 8 * reach ** (1 / 3)) + 6, _MAX_DEGREE))[:, None]
        factors = np.sqrt(2 * degrees + 1) * 1j**degrees * spherical_jn(degrees, frequencies / 2)
        basis = Legendre(0.0, 1.0, len(degrees))
        axis = Axis.from_distribution(
            QuadratureRule(*network.rule(k).atoms()), basis, np.eye(basis.size)[:, 1:]
        )
        axes.append(axis)
        constants.append(axis.mean(factors))
        varying.append(factors[1:, None])
    no_effects = tuple(np.zeros((axis.basis.size, 1)) for axis in axes)
    weights = Weights(np.asarray(last.bias), no_effects, np.array(constants)[:, None], tuple(varying))
    amplitudes = -1j * np.exp(1j * np.asarray(hidden.bias)) * np.asarray(last.weight)[:, 0]
    return ProductNetwork(tuple(axes), tuple(range(len(axes))), len(axes), weights.scale_units(amplitudes))
