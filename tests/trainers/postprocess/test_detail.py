"""Rough additive detail: its algebra against the dense formulas, and when a fit gets any."""

from dataclasses import replace

import numpy as np
from helpers import assert_close, problem_of
from scipy import stats

from nanova.data.rows import Rows
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.hyperparameters import SMOOTH_KERNEL
from nanova.trainers.interface import Budget
from nanova.trainers.postprocess.detail import OURegression
from nanova.trainers.settings import ProductSettings


def test_the_posterior_and_the_evidence_equal_the_dense_formulas():
    rng = np.random.default_rng(0)
    precision, y, knots = rng.uniform(0.5, 3, 6), rng.normal(size=6), np.sort(rng.random(6))
    regression = OURegression(precision, precision * y)
    variances, lengths = np.array([0.7, 2.0]), np.array([1.0, 0.1])
    correlations = np.exp(-np.diff(knots, append=np.inf) / lengths[:, None])
    noise = np.diag(1 / precision)
    density = stats.multivariate_normal.logpdf
    means, log_evidences = regression.solve(variances, correlations)
    for variance, length, mean, log_evidence in zip(variances, lengths, means, log_evidences, strict=True):
        prior = variance * np.exp(-np.abs(knots[:, None] - knots) / length)
        assert_close(mean, prior @ np.linalg.solve(prior + noise, y))
        assert_close(log_evidence, density(y, cov=prior + noise) - density(y, cov=noise))


def test_a_smooth_kernel_learns_the_effects_of_single_values_and_invents_none():
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(60, size=2000) / 60, rng.random(2000)]
    by_value = rng.normal(0, 0.5, 60)[np.round(60 * x[:, 0]).astype(int)]
    rows = Rows.from_arrays(x, x[:, 1] + rng.normal(0, 0.3, 2000))

    def error(effect):
        problem = problem_of(replace(rows, y=rows.y + effect))
        network = GPTrainer(ProductSettings(), SMOOTH_KERNEL, 20).fit(problem, Budget(), rng).network
        return np.std(problem.transform.to_units(network.predict(x)) - x[:, 1] - effect)

    assert error(by_value) < 0.1
    assert error(0) < 0.035
