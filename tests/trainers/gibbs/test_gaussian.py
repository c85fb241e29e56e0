"""The sampler's Gaussian conditionals, against the dense formulas."""

from unittest.mock import Mock

import numpy as np
import pytest
from helpers import assert_close
from scipy import stats

from nanova.trainers.gibbs.gaussian import BayesianRegression, OURegression


@pytest.mark.parametrize("rough", [False, True])
def test_gaussian_posteriors_equal_the_dense_formulas(rough):
    rng = np.random.default_rng(0)
    precision, y, knots = rng.uniform(0.5, 3, 6), rng.normal(size=6), np.sort(rng.random(6))
    if rough:
        prior, posterior = (
            0.7 * np.exp(-np.abs(knots[:, None] - knots)),
            OURegression(precision, precision * y),
        )
        settings = np.array(0.7), np.r_[np.exp(-np.diff(knots)), 0]
    else:
        prior, posterior, settings = (
            np.diag(knots),
            BayesianRegression(np.diag(precision), precision * y),
            [knots],
        )
    mean, *draws = (
        posterior.sample(*settings, Mock(standard_normal=Mock(return_value=normal)))
        for normal in np.eye(7, 6, -1)
    )
    covariance, noise = np.linalg.inv(np.linalg.inv(prior) + np.diag(precision)), np.diag(1 / precision)
    assert_close(mean, covariance @ (precision * y), 1e-9)
    assert_close((draws - mean).T @ (draws - mean), covariance, 1e-9)
    density = stats.multivariate_normal.logpdf
    evidence = posterior.log_evidence(*(np.array([0 * setting, setting]) for setting in settings))
    assert_close(evidence, [0, density(y, cov=prior + noise) - density(y, cov=noise)], 1e-9)
