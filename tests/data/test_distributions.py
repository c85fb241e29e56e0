"""The distributions that a user can declare."""

import pytest
from scipy import stats

from nanova.data.distributions import ScipyDistribution


@pytest.mark.parametrize("family", [stats.norm, stats.Normal, stats.poisson, stats.norm([0, 1]), "normal"])
def test_a_family_is_no_distribution(family):
    with pytest.raises(ValueError, match="The distribution of 'a'"):
        ScipyDistribution.from_frozen("a", family)
