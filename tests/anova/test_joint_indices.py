"""Indices under a joint distribution, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from nanova.anova.joint_indices import JointIndices, Outputs
from nanova.data.marginals import Atoms, Quantiles
from nanova.joint.distribution import JointDistribution
from scripts.benchmarks.suites.dependent import KINDS, gaussian_indices

SCORES = np.linspace(-6, 6, 241)
NORMAL = Quantiles(stats.norm.cdf(SCORES), SCORES)


def estimate(tables, correlation, f, groups=None, with_sum=False):
    def evaluate(x):
        return f(x).reshape(len(x), -1)

    outputs = Outputs(evaluate, lambda x: 0 * evaluate(x)[..., None], with_sum)
    joint = JointDistribution.gaussian_copula(dict(enumerate(tables)), correlation)
    return JointIndices(joint, outputs).of_groups(groups or [(k,) for k in range(len(tables))])


@pytest.mark.parametrize("rho", [0.5, -0.95])
def test_a_quadratic_function_of_gaussian_inputs(rho):
    covariance = np.array([[1, rho, 0], [rho, 1, 0.2], [0, 0.2, 1]])
    slopes, pairs = np.array([1, 0.5, 0]), np.array([[0, 0, 0.4], [0, 0.2, 0], [0.4, 0, 0]])
    (found,) = estimate(
        [NORMAL] * 3, {(0, 1): rho, (1, 2): 0.2}, lambda x: x @ slopes + np.sum(x @ pairs * x, axis=1)
    )
    truth = gaussian_indices(covariance, slopes, pairs)
    for kind in KINDS:
        np.testing.assert_allclose(found.values[kind], truth[kind], atol=0.015)


def test_many_inputs_that_repeat_each_other_share_alike():
    correlation = {(j, k): 0.9 for j in range(20) for k in range(j + 1, 20)}
    (found,) = estimate([NORMAL] * 20, correlation, lambda x: x.sum(axis=1))
    np.testing.assert_allclose(found.values["shapley"], 1 / 20, atol=0.005)
    np.testing.assert_allclose(found.values["first"], (1 + 19 * 0.9) / 20, atol=0.01)


def test_a_group_is_independent_of_the_rest():
    coin = Atoms(np.array([-1.0, 1.0]), np.full(2, 0.5))
    (found,) = estimate([NORMAL, NORMAL, coin], {(0, 1): 0.5}, lambda x: x.sum(axis=1), [(0, 1), (2,)])
    for kind in KINDS:
        np.testing.assert_allclose(found.values[kind], [0.75, 0.25], atol=0.01)


def test_a_whole_curve_counts_its_samples_by_their_variance():
    whole, *samples = estimate([NORMAL] * 2, {(0, 1): 0.6}, lambda x: x * [1, 3], with_sum=True)
    np.testing.assert_allclose(samples[0].values["first"], [1, 0.36], atol=0.01)
    np.testing.assert_allclose(whole.values["total"], [0.064, 0.576], atol=0.01)
