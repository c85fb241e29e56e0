"""The likelihoods of classes, amounts and counts, against SciPy's densities."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close
from scipy import stats
from scipy.special import expit

from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform
from nanova.inference.likelihood import Bernoulli, Multiplicative


@pytest.mark.parametrize(
    ("kind", "log_density"),
    [
        (Bernoulli, lambda y, eta: stats.bernoulli.logpmf(y, expit(eta))),
        (Multiplicative, lambda y, eta: stats.expon.logpdf(y, scale=np.exp(eta))),
        (
            lambda *arguments: Multiplicative(*arguments, knee=3),
            lambda y, eta: stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(eta))) / 3,
        ),
    ],
    ids=["classes", "amounts", "counts"],
)
def test_the_working_problem_and_the_errors_have_the_likelihoods_gradient(kind, log_density):
    rng, likelihood = np.random.default_rng(0), kind(transform := TargetTransform(0.5, 2.0), 0.25)
    y = rng.integers(2 if kind is Bernoulli else 9, size=50) + (kind is Multiplicative)
    rows, f = Rows.from_arrays(np.zeros((50, 1)), y, rng.uniform(0.5, 2, 50)), rng.uniform(-2.4, 3, 50)

    def slope(function):
        return (function(f + 1e-6) - function(f - 1e-6)) / 2e-6

    wanted = rows.weight * slope(lambda f: log_density(y, transform.to_units(f))) / (0.25 * 2**2)
    target, precision = likelihood.working_response(replace(rows, initial_prediction=f))
    assert_close(precision * (target - f), wanted, 1e-6)
    assert_close(-slope(lambda f: likelihood.deviance_residuals(rows, f) ** 2) / 2, wanted, 1e-6)
