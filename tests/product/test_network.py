"""A product network's terms, integrals and SHAP values, against brute force."""

from itertools import product
from math import factorial

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, axis, compiled_quickly, random_product
from numpy.polynomial import Legendre as LegendreSeries
from numpy.polynomial import Polynomial
from product_cases import GRIDS, UNIFORM, FullGrid

from nanova.anova.exact_indices import exact_indices
from nanova.anova.quadrature import quadrature_indices
from nanova.base.protocols import subsets
from nanova.mixed.nested import differentiate
from nanova.product.bases import Legendre


@pytest.fixture(scope="module", params=GRIDS)
def grid(request):
    return FullGrid(*GRIDS[request.param])


def test_terms_and_integrals_equal_means_over_the_grid(grid):
    network, rows = grid.network, slice(None, None, 97)
    x, scale = grid.x[rows], np.abs(grid.integrals[0, 1, 2, 3, 4]).max()
    for subset, term in grid.terms.items():
        np.testing.assert_allclose(network.term(x, subset).mean(axis=1), term[rows], atol=1e-11 * scale)
        assert_close(network.integral(x, subset), grid.integrals[subset][rows])
    by_order = [sum(term[rows] for subset, term in grid.terms.items() if len(subset) == d) for d in range(6)]
    assert_close(network.by_order(x).T, by_order[: network.fit_order + 1])
    assert_close(network.by_order(x).sum(axis=1), network.predict(x))


def test_shap_values_follow_shapleys_definition(grid):
    rows = slice(None, None, 97)

    def shapley(k):
        return sum(
            (grid.integrals[tuple(sorted((*before, k)))] - grid.integrals[before])[rows]
            * (factorial(len(before)) * factorial(4 - len(before)) / factorial(5))
            for before in subsets(5)
            if k not in before
        )

    assert_close(grid.network.shap(grid.x[rows]).T, [shapley(k) for k in range(5)])


def test_a_total_effect_is_what_integrating_its_input_out_takes_away(grid):
    rows, inputs = slice(None, None, 97), tuple(range(5))
    lost = [grid.integrals[inputs] - grid.integrals[inputs[:k] + inputs[k + 1 :]] for k in inputs]
    assert_close(grid.network.total_effects(grid.x[rows]).T, np.array(lost)[:, rows])


def test_the_network_is_the_mixed_derivative_of_an_antiderivative(float64):
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 4), UNIFORM, rng) for _ in range(3)]
    network = random_product(axes, (0, 1, 2), 3, rng, 1, rank=2)
    offset, additive, constant, varying = network.weights

    def integrated(mean, coefficients):
        series = LegendreSeries(coefficients * np.sqrt([1, 3, 5, 7]), domain=(0, 1))
        return (series.convert(kind=Polynomial) + mean).integ().coef[::-1]

    def unit(curves):
        return [integrated(*curves.get(k, (1, np.zeros(4)))) for k in range(3)]

    units = [unit({0: (offset[0], np.zeros(4))}), *(unit({k: (0, additive[k][:, 0])}) for k in range(3))]
    units += [
        unit({k: (constant[k, 0, r], axes[k].feature_coefficients @ varying[k][:, 0, r]) for k in range(3)})
        for r in (0, 1)
    ]

    def antiderivative(x):
        return sum(jnp.prod(jnp.array([jnp.polyval(g, x[k]) for k, g in enumerate(unit)])) for unit in units)

    x = rng.random(3)
    for subset in subsets(3):
        derivative = compiled_quickly(differentiate(antiderivative, subset))
        others = [k for k in range(3) if k not in subset]
        corner_sum = sum(
            (-1) ** corner.count(0) * derivative(jnp.array(x).at[np.array(others, int)].set(np.array(corner)))
            for corner in product((0, 1), repeat=len(others))
        )
        assert_close(network.integral(x[None], subset)[0], corner_sum)
    assert_close(exact_indices(network, None, None).total, quadrature_indices(network, rng).total, 1e-3)
