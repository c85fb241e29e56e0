"""A fit stays near the targets' range at every combination of the inputs' training values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import axis, problem_of, random_product
from product_cases import UNIFORM

from nanova import NeuralANOVA
from nanova.data.rows import Rows
from nanova.product.bases import Legendre
from nanova.product.extremes import find_extremes
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.hyperparameters import SMOOTH_KERNEL
from nanova.trainers.interface import Budget
from nanova.trainers.postprocess.restrain import restrain
from nanova.trainers.settings import ProductSettings


@pytest.mark.parametrize(("fit_order", "is_complex"), [(3, False), (2, False), (3, True)])
def test_the_search_finds_the_extremes_of_the_whole_grid(fit_order, is_complex):
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 3), UNIFORM, rng) for _ in range(4)]
    network = random_product(axes, (0, 1, 3), fit_order, rng, rank=3, is_complex=is_complex)
    grids = [np.linspace(0, 1, 6)] * 4
    values = network.predict(np.array(list(product(*grids))))
    assert find_extremes(network.packed, grids) == pytest.approx((values.min(), values.max()))


def skewed_rows():
    """A product of five inputs with long tails. No row has two of them large at once."""
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.7, (400, 5))
    return x, (1 + x).prod(axis=1) ** 0.8 * rng.normal(1, 0.1, 400)


def overshoot(values, y):
    return max(y.min() - values.min(), values.max() - y.max()) / np.ptp(y)


def corners(x):
    return np.array(list(product(*np.quantile(x, [0, 0.5, 0.98, 1], axis=0).T)))


def test_a_cap_brings_the_corners_back_and_leaves_ordinary_rows_alone():
    x, y = skewed_rows()
    x /= x.max(axis=0)
    problem = problem_of(Rows.from_arrays(x, y))
    free = (
        GPTrainer(ProductSettings(), SMOOTH_KERNEL, 100)
        .fit(problem, Budget(), np.random.default_rng(0))
        .network
    )
    (capped,), _ = restrain([free], [1.0], problem, error=0.3)
    assert overshoot(free.predict(corners(x)), problem.rows.y) > 3.5
    assert overshoot(capped.predict(corners(x)), problem.rows.y) < 3
    assert np.median(np.abs(capped.predict(x) - free.predict(x))) < 1e-3


@pytest.mark.filterwarnings("ignore:.*unexplained", "ignore:.*link")
def test_a_default_fit_stays_within_three_ranges_of_the_targets():
    x, y = skewed_rows()
    fit = NeuralANOVA().fit(pd.DataFrame(x, columns=list("abcde")), y)
    assert fit.r2_ > 0.8
    assert overshoot(fit.predict(pd.DataFrame(corners(x), columns=list("abcde"))), y) < 3
