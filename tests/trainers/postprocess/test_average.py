"""Several networks as one, and its main effects beyond the rows."""

import numpy as np
import pytest
from helpers import assert_close, axis, problem_of, random_product

from nanova.data.rows import Rows
from nanova.product.bases import Legendre, Polyline
from nanova.trainers.interface import Budget
from nanova.trainers.least_squares.trainer import LeastSquaresTrainer
from nanova.trainers.postprocess.average import average_networks, extrapolate_trends
from nanova.trainers.settings import LEAST_SQUARES, ProductSettings


@pytest.mark.parametrize("fit_order", [2, None])
def test_an_average_predicts_the_weighted_mean_of_networks_on_other_bases(fit_order):
    rng = np.random.default_rng(0)
    problem = problem_of(Rows.from_arrays(rng.random((50, 4)), rng.random(50)), fit_order)
    networks = [
        random_product(
            [axis(basis, marginal, rng) for marginal in problem.marginals], interacting, order, rng, rank=rank
        )
        for basis, interacting, order, rank in (
            (Legendre(0, 1, 4, warp=1.0), (0, 1, 2), fit_order or 3, 4),
            (Polyline(np.array([-0.5, 0.3, 0.4, 0.9])), (1, 3), 2, 2),
            (Polyline(np.array([0.0, 0.6, 0.7, 2])), (), 1, 0),
        )
    ]
    x, shares = rng.uniform(-0.2, 1.2, (200, 4)), [0.5, 0.3, 0.2]
    x[::7, 1] = np.nan
    expected = shares @ np.array([network.predict(x) for network in networks])
    close, coarse = (average_networks(networks, shares, problem, error) for error in (0, 30))
    assert_close(close.predict(x), expected, 1e-3)
    assert coarse.n_parameters < close.n_parameters
    assert np.std(coarse.predict(x) - expected) < 0.6


def test_a_straight_effect_carries_on_beyond_the_rows_and_a_bent_one_does_not():
    rng = np.random.default_rng(0)
    x = rng.random((200, 2))
    problem = problem_of(Rows.from_arrays(x, x[:, 0] + np.cos(2 * np.pi * x[:, 1])), max_order=1)
    levelling = LeastSquaresTrainer(ProductSettings(), LEAST_SQUARES).fit(problem, Budget(), rng).network
    network = extrapolate_trends(average_networks([levelling], [1], problem, 0), problem)
    network, levelling = (each.to_units(problem.transform) for each in (network, levelling))
    assert network.predict(x) == pytest.approx(levelling.predict(x), abs=1e-3)
    new = np.array([[0.5, 0.5], [1.8, 0.5], [-0.8, 0.5], [50, 0.5], [0.5, 1.8]])
    assert network.predict(new) - network.predict(new[:1]) == pytest.approx([0, 1.3, -1.3, 1.5, 2], abs=0.1)
