"""Product networks whose terms are known: by brute force over a grid, or in closed form."""

from itertools import product

import numpy as np
from helpers import axis, random_product

from nanova.anova.indices import Indices
from nanova.anova.quadrature import terms_from_integrals
from nanova.base.protocols import subsets
from nanova.data.marginals import DeclaredMarginal, EmpiricalMarginal, Range
from nanova.product.bases import Axis, Legendre, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights

UNIFORM = DeclaredMarginal(Range(0, 1), Range(0, 1))
# The arguments of `FullGrid`, by name.
GRIDS = {
    "all": (4,),
    "triples": (3,),
    "pairs": (2,),
    "additive": (1,),
    "complex": (4, True),
    "complex pairs": (2, True),
}


class FullGrid:
    """A network over the observed values of five inputs, and its terms from means over their full grid."""

    def __init__(self, fit_order, is_complex=False):
        interacting = (0, 1, 3, 4) if fit_order > 1 else ()
        rng = np.random.default_rng(fit_order)
        values = rng.beta(1, 3, (5, 6))
        bases = [Polyline(np.array([0.1, 0.2, 0.45, 0.9])), Legendre(0.02, 0.8, 4, warp=1.5)]
        axes = [axis(bases[k % 2], EmpiricalMarginal(values[k]), rng) for k in range(5)]
        rank = 30 * bool(interacting)
        self.network = random_product(axes, interacting, fit_order, rng, rank=rank, is_complex=is_complex)
        self.x = np.array(list(product(*values)))
        f = self.network.predict(self.x).reshape([6] * 5)
        self.integrals = {
            subset: np.broadcast_to(f.mean(tuple({*range(5)} - {*subset}), keepdims=True), f.shape).ravel()
            for subset in subsets(5)
        }
        self.terms = terms_from_integrals(self.integrals)
        variances = [np.mean(self.terms[subset] ** 2) for subset in subsets(5)[1:]]
        self.indices = Indices.from_variances(subsets(5)[1:], np.array([variances] * 2))
        self.shares = dict(zip(self.indices.subsets, self.indices.shares, strict=True))


def line_axis():
    """A uniform input whose one feature is a line of variance one."""
    rule = QuadratureRule(*UNIFORM.quadrature(np.zeros(1)))
    return Axis.from_distribution(rule, Legendre(0, 1, 2), np.array([[0], [1.0]]))


def of_lines(constant, slope):
    """Σ_r Π_k (constant[k, r] + slope[k, r] · z_k), for z of variance one."""
    n_inputs = len(slope)
    weights = Weights(
        np.zeros(1), (np.zeros((2, 1)),) * n_inputs, constant[:, None], tuple(slope[:, None, None])
    )
    return ProductNetwork((line_axis(),) * n_inputs, tuple(range(n_inputs)), n_inputs, weights)
