"""The moments of the functions of one input."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import axis
from scipy import stats

from nanova.data.marginals import DeclaredMarginal, Range
from nanova.product.bases import Legendre, Polyline


@pytest.mark.parametrize("basis", [Polyline(np.array([0.2, 0.5, 2, 9])), Legendre(0.1, 12, 6, warp=3)])
def test_moments_are_those_of_the_declared_distribution(basis):
    class LogNormal:
        cdf, icdf = staticmethod(stats.lognorm(1).cdf), staticmethod(stats.lognorm(1).ppf)

    lognormal = axis(basis, DeclaredMarginal(LogNormal, Range(0, 1)), np.random.default_rng(0), n_features=1)

    def moment(power):
        ends = [0, *basis.breaks, np.inf]
        return sum(
            stats.lognorm(1).expect(
                lambda x: lognormal.features(np.array([x]))[0, 0] ** power, lb=low, ub=high
            )
            for low, high in pairwise(ends)
        )

    assert moment(1) == pytest.approx(0, abs=1e-8)
    assert lognormal.covariance[0, 0] == pytest.approx(moment(2), rel=1e-8)
