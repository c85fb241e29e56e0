"""The distributions that a user can declare."""

import numpy as np
import pytest
from scipy import stats

from nanova.data.distributions import ScipyDistribution, parse_distribution


@pytest.mark.parametrize("family", [stats.norm, stats.Normal, stats.poisson, stats.norm([0, 1]), "normal"])
def test_a_family_is_no_distribution(family):
    with pytest.raises(ValueError, match="The distribution of 'a'"):
        ScipyDistribution.from_frozen("a", family)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gumbel(10, 2)", stats.gumbel_r(10, 2)),
        ("weibull(2, 8)", stats.weibull_min(2, scale=8)),
        ("exponential(mean=3)", stats.expon(scale=3)),
        ("gamma(2, scale=3)", stats.gamma(2, scale=3)),
        ("normal(mean=20, sd=2, low=19, high=26)", stats.truncnorm(-0.5, 3, 20, 2)),
        (
            "uniform(2e-15, 3e-15, step=5e-16)",
            stats.rv_discrete(values=([2e-15, 2.5e-15, 3e-15], [1 / 3] * 3)),
        ),
        ("uniform(low=2, high=8, step=1)", stats.randint(2, 9)),
    ],
)
def test_text_names_a_distribution(text, expected):
    probabilities = np.linspace(0.01, 0.99, 12)
    assert parse_distribution(text).ppf(probabilities) == pytest.approx(
        expected.ppf(probabilities), abs=0, rel=1e-6
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gamma()", "Write gamma.a, loc=0, scale=1"),
        ("normal(0, 1, low=50)", "next to no probability"),
        ("uniform(0, 1, step=1e-9)", "must have from 2 to"),
        ("ttest_ind(1, 2)", "Any other of scipy.stats"),
    ],
)
def test_text_that_names_none_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        parse_distribution(text)
