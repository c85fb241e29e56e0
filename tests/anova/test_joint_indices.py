"""Indices under a joint distribution, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from nanova.anova.indices import INDEX_KINDS
from nanova.anova.joint_indices import JointIndices, Outputs
from nanova.data.marginals import Atoms, Quantiles
from nanova.joint.distribution import JointDistribution

SCORES = np.linspace(-6, 6, 241)
NORMAL = Quantiles(stats.norm.cdf(SCORES), SCORES)


def estimate(tables, correlation, f, groups=None, with_sum=False):
    def evaluate(x):
        return f(x).reshape(len(x), -1)

    outputs = Outputs(evaluate, lambda x: 0 * evaluate(x)[..., None], with_sum)
    joint = JointDistribution.gaussian_copula(dict(enumerate(tables)), correlation)
    return JointIndices(joint, outputs).of_groups(groups or [(k,) for k in range(len(tables))])


@pytest.mark.parametrize("rho", [0.5, -0.95])
def test_a_correlated_pair_of_which_one_interacts_with_a_third(rho):
    (found,) = estimate([NORMAL] * 3, {(0, 1): rho}, lambda x: x[:, 0] + x[:, 1] * x[:, 2])
    # Var E[f | S] is 1 for {0}, rho² for {1}, 0 for {2}, 1 for {0, 1}, 1 + rho² for {0, 2} and {1, 2}, and 2.
    r = rho**2
    shapley = [1 - r / 3, 1 / 2 + r / 6, 1 / 2 + r / 6]
    truth = {"first": [1, r, 0], "total": [1 - r, 1 - r, 1], "shapley": shapley}
    for kind in INDEX_KINDS:
        np.testing.assert_allclose(found.values[kind], np.divide(truth[kind], 2), atol=0.015)


def test_many_inputs_that_repeat_each_other_share_alike():
    correlation = {(j, k): 0.9 for j in range(20) for k in range(j + 1, 20)}
    (found,) = estimate([NORMAL] * 20, correlation, lambda x: x.sum(axis=1))
    np.testing.assert_allclose(found.values["shapley"], 1 / 20, atol=0.005)
    np.testing.assert_allclose(found.values["first"], (1 + 19 * 0.9) / 20, atol=0.01)


def test_a_group_is_independent_of_the_rest():
    coin = Atoms(np.array([-1.0, 1.0]), np.full(2, 0.5))
    (found,) = estimate([NORMAL, NORMAL, coin], {(0, 1): 0.5}, lambda x: x.sum(axis=1), [(0, 1), (2,)])
    for kind in INDEX_KINDS:
        np.testing.assert_allclose(found.values[kind], [0.75, 0.25], atol=0.01)


def test_a_whole_curve_counts_its_samples_by_their_variance():
    whole, *samples = estimate([NORMAL] * 2, {(0, 1): 0.6}, lambda x: x * [1, 3], with_sum=True)
    np.testing.assert_allclose(samples[0].values["first"], [1, 0.36], atol=0.01)
    np.testing.assert_allclose(whole.values["total"], [0.064, 0.576], atol=0.01)
