"""The ANOVA kernel and its posterior, against a dense Gaussian process."""

from itertools import combinations

import numpy as np
import pytest
from helpers import assert_close, problem_of
from scipy import stats

from nanova.data.rows import Rows
from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.posterior import GPPosterior
from nanova.trainers.gp.prior import KernelPrior
from nanova.trainers.hyperparameters import GP, ROUGH_KERNEL, SMOOTH_KERNEL
from nanova.trainers.interface import Budget


def wavy(x):
    return np.exp(x[:, 0] * x[:, 1]) + np.sin(2 * x[:, 2]) * x[:, 0] + x[:, 1] * x[:, 2] * x[:, 3]


@pytest.fixture(
    params=[(SMOOTH_KERNEL, None), (ROUGH_KERNEL, 2), (SMOOTH_KERNEL, 1)],
    ids=["smooth", "rough pairs", "additive"],
)
def case(request):
    """A prior, some parameters, and rows with weights, groups and an empty cell."""
    spec, order = request.param
    rng = np.random.default_rng(0)
    x = rng.random((25, 4))
    seen = Rows.from_arrays(
        np.where(x > 0.97, np.nan, x), wavy(x), rng.uniform(0.5, 2, 25), rng.integers(12, size=25)
    )
    prior = KernelPrior(GPFeatures.from_problem(problem_of(seen, order), spec, Budget()))
    return prior, 0.3 * rng.normal(size=prior.n_parameters), prior.features.observations(seen)


def dense(kernel, left, right):
    """The kernel, summed term by term."""
    additive, relative, scale, *_ = kernel.variances
    parts = [left[:, block] * relative[block] @ right[:, block].T for block in kernel.blocks]
    terms = (chosen for order in range(2, kernel.fit_order + 1) for chosen in combinations(parts, order))
    return 1 + left * additive @ right.T + scale * sum(np.prod(chosen, axis=0) for chosen in terms)


def noise_of(kernel, seen):
    offsets = np.eye(len(seen.group))[seen.group] / np.sqrt(seen.precision)[:, None]
    assert kernel.variances.group_noise > 0
    return np.diag(kernel.variances.row_noise(seen)) + kernel.variances.group_noise * offsets @ offsets.T


def test_the_evidence_is_a_normal_density_and_its_gradient_is_right(case):
    prior, parameters, seen = case
    kernel, direction = prior.kernel(parameters), np.random.default_rng(1).normal(size=len(parameters))
    covariance = dense(kernel, seen.design, seen.design) + noise_of(kernel, seen)
    density = stats.multivariate_normal.logpdf(seen.target, cov=covariance)
    assert seen.n_missing.any()
    assert_close(kernel.neg_log_evidence(seen)[0], -density - 25 / 2 * np.log(2 * np.pi), 1e-7)
    ahead, behind = (
        prior.neg_log_posterior(parameters + step * direction, seen)[0] for step in (1e-5, -1e-5)
    )
    assert_close(prior.neg_log_posterior(parameters, seen)[1] @ direction, (ahead - behind) / 2e-5, 1e-5)


def test_the_network_and_its_draws_are_those_of_a_dense_gaussian_process(case, monkeypatch):
    monkeypatch.setattr("nanova.trainers.gp.posterior.GP", GP._replace(max_misfit=np.inf))
    (prior, parameters, seen), rng = case, np.random.default_rng(1)
    kernel, new = prior.kernel(parameters), prior.features.design(x := rng.random((10, 4)))
    posterior = GPPosterior(prior.features, kernel, np.vstack([seen.design, new]), seen)
    covariance = dense(kernel, seen.design, seen.design) + noise_of(kernel, seen)
    gain = np.linalg.solve(covariance, between := dense(kernel, seen.design, new))
    assert_close(posterior.mean.predict(x), seen.target @ gain, 1e-6)
    variance = np.diag(dense(kernel, new, new) - between.T @ gain)
    np.testing.assert_allclose(posterior.sample(4000, rng).predict_draws(x).var(axis=1), variance, rtol=0.1)


def test_a_noise_that_the_rows_belie_is_raised(case):
    (prior, parameters, seen), rng = case, np.random.default_rng(1)
    kernel = prior.kernel(parameters)
    twice = type(seen)(*(np.concatenate([column] * 8) for column in seen))
    noisy = twice._replace(target=twice.target + rng.normal(size=200), group=np.arange(200))
    assert kernel.variances.total_noise < 0.1
    assert GPPosterior(prior.features, kernel, seen.design, noisy).noise == pytest.approx(1, rel=0.4)
