"""Gaussian mixtures, the scores that they are fitted to, and the distributions that are made of both."""

import numpy as np
import pytest
from scipy import stats

from nanova.data.column import Column
from nanova.data.marginals import Atoms
from nanova.joint.em import fit_gaussian_mixture
from nanova.joint.learn import learn_joint
from nanova.joint.mixture import GaussianMixture
from nanova.joint.scores import ScoreMap

MIXTURE = GaussianMixture(
    np.array([0.3, 0.7]),
    np.array([[-1.0, 2.0], [1.0, -1.0]]),
    np.array([[[1, 0.8], [0.8, 1]], [[0.5, -0.2], [-0.2, 2]]]),
)


def rng():
    return np.random.default_rng(0)


def density(z):
    parts = zip(MIXTURE.weights, MIXTURE.means, MIXTURE.covariances, strict=True)
    return sum(
        weight * stats.multivariate_normal(mean, covariance).pdf(z) for weight, mean, covariance in parts
    )


def draws(n_rows, first, n_known):
    random = rng()
    z = np.tile([first, 0.0], (n_rows, 1))
    return MIXTURE.redraw(z, [n_known], random.normal(size=z.shape), random.random(n_rows))[0]


def test_the_density_is_scipys():
    z = rng().normal(size=(20, 2))
    np.testing.assert_allclose(np.exp(MIXTURE.log_density(z)) / (2 * np.pi), density(z))


@pytest.mark.parametrize("first", [-1.5, 0.0, 2.0])
def test_a_conditional_draw_follows_a_slice_of_the_density(first):
    grid = np.linspace(-10, 10, 2001)
    cdf = density(np.c_[np.full(len(grid), first), grid]).cumsum()
    drawn = draws(20_000, first, n_known=1)
    assert (drawn[:, 0] == first).all()
    assert stats.kstest(drawn[:, 1], lambda z: np.interp(z, grid, cdf / cdf[-1])).statistic < 0.015


def test_em_finds_a_mixture_and_leaves_a_gaussian_alone():
    fresh = draws(5000, 0.0, n_known=0)[2000:]
    fitted, _ = fit_gaussian_mixture(draws(2000, 0.0, n_known=0), 500)
    assert np.mean(MIXTURE.log_density(fresh) - fitted.log_density(fresh)) < 0.02
    single, _ = fit_gaussian_mixture(rng().multivariate_normal([0, 0], MIXTURE.covariances[0], 1000), 250)
    assert len(single.weights) == 1


def test_categories_have_normal_scores_in_any_order():
    masses = np.array([0.2, 0.5, 0.3])
    scores = ScoreMap.normal(Atoms(np.arange(3.0), masses), order=np.array([2, 0, 1]))
    random = rng()
    levels = random.choice(3, 5000, p=masses).astype(float)
    z = scores.to_scores(levels, random.random(5000))
    assert stats.kstest(z, "norm").pvalue > 0.01
    assert z[levels == 2].max() < z[levels == 0].min()
    np.testing.assert_array_equal(scores.to_values(z), levels)


def test_a_curved_relation_and_a_category_are_learned_through_empty_cells():
    random = rng()
    a = random.uniform(-1, 1, 1500)
    x = np.c_[a, a**2 + 0.05 * random.normal(size=1500), a > 0.4]
    x[::10, 1] = np.nan
    columns = [Column("a"), Column("b"), Column("c", levels=("no", "yes"))]
    learned, _ = learn_joint(x, (0, 1, 2), columns, lambda x: np.nansum(x, axis=1))
    a, b, c = learned.joint.draw(np.zeros((4000, 3)), random.random((4000, 3))).T
    assert np.median(np.abs(b - a**2)) < 0.06
    assert np.mean(c == (a > 0.4)) > 0.97
    unlikeness = learned.unlikeness(np.array([[0.8, 0.64, 1], [0, 0.9, 0], [0, np.nan, 0]]))
    np.testing.assert_array_equal(unlikeness > 1, [False, True, False])


def test_a_category_that_sets_a_number_keeps_it_under_a_condition():
    random = rng()
    kind = random.integers(3, size=300)
    x = np.c_[kind, np.array([0, 10, 5])[kind] + 0.5 * random.normal(size=300)]
    columns = [Column("kind", levels=("a", "b", "c")), Column("size")]
    learned, _ = learn_joint(x, (0, 1), columns, lambda x: 3 * (x[:, 0] == 2) + 0.2 * x[:, 1])
    sizes = learned.joint.draw(np.ones((2000, 2)), random.random((2000, 2)), known=[0])[:, 1]
    np.testing.assert_allclose([sizes.mean(), sizes.std()], [10, 0.5], atol=0.15)
