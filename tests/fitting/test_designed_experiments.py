"""Fits of designed experiments: the terms that they show, and those that they cannot tell apart."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from table_files import codes, warning_text

import nanova
from nanova import NeuralANOVA

CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
HALF = np.c_[CUBE, CUBE.prod(axis=1)]  # 2⁴⁻¹, with d = abc.


@pytest.mark.filterwarnings("ignore:.*rows are few for")
def test_the_interactions_of_a_two_level_factorial_are_found():
    a, b, c = (x := np.tile(CUBE, (2, 1))).T
    y = 3 * a + 2 * b + 2 * a * b - 1.5 * b * c + np.random.default_rng(0).normal(0, 0.2, 16)
    fit = NeuralANOVA().fit(pd.DataFrame(x, columns=list("abc")), y)
    shares = fit.sobol().share[["a", "b", "a:b", "b:c"]]
    np.testing.assert_allclose(shares, np.array([9, 4, 4, 2.25]) / 19.25, atol=0.02)
    assert not codes(fit._model) & {"aliased_terms", "partly_aliased_terms"}


@pytest.mark.filterwarnings(
    "ignore:.*rows are few for", "ignore:.*are duplicates of others", "ignore:Between the training levels"
)
def test_a_central_composite_without_noise_gives_its_quadratic():
    def quadratic(x):
        return x[:, 0] - x[:, 1] ** 2 + x[:, 0] * x[:, 2] + 0.5 * x[:, 2] ** 2

    x = np.vstack([CUBE, 1.68 * np.eye(3), -1.68 * np.eye(3), np.zeros((6, 3))])
    fresh = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    assert NeuralANOVA().fit(x, quadratic(x)).score(fresh, quadratic(fresh)) > 0.99


@pytest.mark.filterwarnings("ignore:.*rows are few for", "ignore:These terms are aliased")
def test_an_aliased_pair_is_named_and_no_interval_rules_it_out():
    a, b, *_ = (x := np.tile(HALF, (2, 1))).T
    y = 2 * a + b + 2 * a * b + np.random.default_rng(0).normal(0, 0.05, 16)
    NeuralANOVA().fit(pd.DataFrame(x, columns=list("abcd")), y).save("model")
    fit = nanova.load("model")
    terms, inputs, groups = fit.sobol(), fit.sensitivity(), fit.sensitivity({"cd": ["c", "d"]})
    assert "a:b = c:d" in warning_text(fit._model, "aliased_terms")
    assert terms.share["a:b"] == pytest.approx(4 / 9, abs=0.05)
    assert terms.low["a:b"] == pytest.approx(0, abs=0.01)
    assert min(terms.high["c:d"], inputs.total_high["c"], groups.first_high["cd"]) > 0.43
    assert max(terms.high["a:c"], inputs.first_high["c"]) < 0.02
    assert terms.low["a"] > 0.35
