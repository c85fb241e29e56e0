"""Probabilities far in the tails, and the most likely failure."""

import re

import numpy as np
import pytest
from scipy import stats

from nanova import NeuralANOVA, design
from nanova.questions.importance import adapt_proposal


@pytest.fixture(scope="module")
def summed():
    X = design(dict.fromkeys("ab", (-7.0, 7.0)), 60)
    fit = NeuralANOVA(deterministic=True, options={"optimizer": "kernel"}).fit(X, (X.a + 2 * X.b).rename("y"))
    return fit.under(dict.fromkeys("ab", stats.norm()))


@pytest.mark.parametrize(
    ("margin", "n_dims", "truth"),
    [
        (lambda z: z.sum(axis=1) / 20**0.5 - 5, 20, stats.norm.sf(5)),
        (lambda z: np.abs(z[:, :2]).max(axis=1) - 5, 4, 4 * stats.norm.sf(5)),
        (lambda z: np.sum(z**2, axis=1) - 30, 3, stats.chi2(3).sf(30)),
    ],
    ids=["many inputs", "four regions", "all around"],
)
def test_importance_sampling_finds_every_region(margin, n_dims, truth):
    z, weights = adapt_proposal(margin, n_dims).sample(2**15)
    assert weights @ (margin(z) > 0) == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize("truth", [0.02, 1e-4, 1e-7])
def test_a_probability_comes_with_its_most_likely_failure(summed, truth):
    limit = 5**0.5 * stats.norm.isf(truth)
    probability = summed.probability(above=limit)
    assert probability.value == pytest.approx(truth, rel=0.04)
    assert probability.low <= truth <= probability.high < 1.2 * truth
    assert probability.failure_point.tolist() == pytest.approx([limit / 5, 2 * limit / 5], abs=0.01)
    assert 1 - summed.probability(below=limit).value == pytest.approx(truth, rel=0.04)


def test_a_declared_correlation_reaches_into_the_tail(summed):
    tied = summed.under({}, correlation={("a", "b"): 0.5})
    assert tied.probability(above=13).value == pytest.approx(stats.norm.sf(13 / 7**0.5), rel=0.05)


@pytest.mark.filterwarnings("ignore:The shares refer to the rows")
def test_suggested_runs_lie_on_the_limit_surface(summed):
    runs = summed.suggest(6, "probability", above=9)
    assert (runs.eval("a + 2*b") - 9).abs().max() < 0.5
    assert runs.a.std() > 0.2


@pytest.mark.usefixtures("blank_figures")
def test_the_report_prints_both(nanova, summed):
    summed.save("model.nanova")
    out = nanova("report", "model.nanova", "--out", "page", "--above", "10")[1]
    assert "e-06 (90% interval" in out
    point = re.search(r"most likely failure is at a = (\S+), b = (\S+)\.\n", out).groups()
    assert list(map(float, point)) == pytest.approx([2, 4], abs=0.01)
