"""Credible intervals from a posterior's draws."""

import numpy as np
import pytest
from product_cases import line_axis, of_lines

from nanova.anova.exact_indices import exact_indices
from nanova.inference.posterior import Draws, Uncertainty
from nanova.product.network import ProductNetwork, Weights


def test_bounds_are_the_quantiles_of_the_draws_indices():
    """Each draw is slope · z1 + z2, so its first index is slope² / (slope² + 1)."""
    line = line_axis()
    slopes = np.linspace(0.9, 1.1, 99)
    curves = np.outer([0, 1], slopes), np.outer([0, 1], np.ones(99))
    draws = ProductNetwork((line, line), (), 1, Weights(np.zeros(99), curves, np.zeros((0, 99, 0)), ()))
    low, high = exact_indices(draws, Uncertainty((Draws(draws),), noise=1.0), None).bounds["first"][:, 0]
    fifth, ninety_fifth = slopes[[4, 94]] ** 2 / (slopes[[4, 94]] ** 2 + 1)
    assert (low, high) == pytest.approx(
        (0.5 + 1.05 * (fifth - 0.5), 0.5 + 1.05 * (ninety_fifth - 0.5)), abs=1e-3
    )


@pytest.mark.parametrize("value", [-3.0, 0.0, 3.0])
def test_bounds_leave_the_draws_spread_on_both_sides_of_the_value(value):
    draws = np.linspace(-1, 1, 99)
    network = of_lines(np.ones((1, 1)), np.ones((1, 1)))
    low, high = Uncertainty((Draws(network),), noise=1.0).credible_interval(np.array(value), draws)
    assert (min(value, 0) - low, high - max(value, 0)) == pytest.approx((0.95, 0.95), abs=0.04)
