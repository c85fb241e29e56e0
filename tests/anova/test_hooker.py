"""Hooker's decomposition for dependent inputs."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from correlated_inputs import RHO, C, gaussian, gaussian_fit, gaussian_terms

from nanova import NeuralANOVA
from nanova.anova.hooker import fit_hooker
from nanova.anova.quadrature import Quadrature
from nanova.data.column import Column
from nanova.data.rows import Rows


def columns(count):
    return [Column(f"x{k + 1}") for k in range(count)]


def hooker_of(function, x):
    network = Quadrature(SimpleNamespace(predict=function), x.mean(axis=0), max_points=128)
    result = fit_hooker(network, Rows.from_arrays(x), columns(x.shape[1]))
    return result, result.terms(network, x)


@pytest.fixture
def fitted():
    return gaussian_fit()


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_the_gaussian_case_has_its_closed_form(fitted):
    x, _ = gaussian(2000, seed=1)
    terms, exact = fitted.terms(x, dependent=True), gaussian_terms(x)
    assert list(terms) == ["mean", "x1", "x2", "x1:x2", "rest"]
    assert np.sqrt(((terms - np.c_[np.full(2000, RHO), exact, np.zeros(2000)]) ** 2).mean()).max() < 0.05

    shares, variance = fitted.sobol(dependent=True), 2 + 2 * RHO + 1 + RHO**2
    main, overlap = (1 + 2 * C**2) / variance, (RHO + 2 * (C * RHO) ** 2) / variance
    expected = [[main, overlap], [main, overlap], [1 - 2 * (main + overlap), 0], [0, 0]]
    np.testing.assert_allclose(shares[["structural", "correlative"]], expected, atol=0.015)
    assert fitted.sobol(max_order=1, dependent=True).structural["rest"] == pytest.approx(
        expected[2][0], abs=0.015
    )


def test_terms_are_hierarchically_orthogonal_for_any_predictor():
    x, _ = gaussian(20_000, seed=2)
    _, terms = hooker_of(lambda x: x.sum(axis=1) + x.prod(axis=1), x)
    assert np.sqrt(((terms - gaussian_terms(x)) ** 2).mean(axis=0)).max() < 0.05
    assert np.abs(terms.mean(axis=0)).max() < 1e-9
    assert np.abs(np.corrcoef(terms[:, 2], np.c_[terms[:, :2], x, np.sin(x)].T)[0, 1:]).max() < 0.01


def test_independent_inputs_give_the_ordinary_decomposition():
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (10_000, 3))
    result, _ = hooker_of(lambda x: np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2, x)
    np.testing.assert_allclose(result.shares, [0.3139, 0.4424, 0, 0, 0.2437, 0], atol=0.015)


def test_near_duplicates_share_an_effect_and_pairs_are_found_among_50_inputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 50)) + 0.5 * rng.normal(size=(3000, 1))
    x[:, 1] = x[:, 0] + 1e-3 * rng.normal(size=3000)
    result, _ = hooker_of(lambda x: 2 * x[:, 0] + x[:, 7] * x[:, 31] + 0.3 * x[:, 4] * x[:, 40], x)
    shares = pd.Series(result.shares, result.bases.subsets)
    assert list(shares[50:].nlargest(2).index) == [(7, 31), (4, 40)]
    np.testing.assert_allclose(result.shares[:2], 2.5 / 6.8, atol=0.04)
    assert result.structural.sum() < 1
    assert result.residual_shares[1] < 1e-3


def test_the_mixed_network_has_hookers_terms_but_no_conditional_means():
    options = {"model.width": 8, "optimizer.max_steps": 30}
    x, y = gaussian(2000, seed=4)
    fit = NeuralANOVA("mixed", options=options).fit(x, y)
    _, expected = hooker_of(lambda x: x.sum(axis=1) + x.prod(axis=1), x)
    assert np.sqrt(((fit.terms(x, dependent=True).iloc[:, 1:4] - expected) ** 2).mean()).max() < 0.1
    with pytest.raises(ValueError, match="Only model=product"):
        fit.predict(x, missing="conditional")
    with pytest.raises(ValueError, match="up to order 2"):
        fit.sobol(max_order=3, dependent=True)
