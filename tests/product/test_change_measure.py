"""A product network under other distributions of its inputs."""

import numpy as np
import pytest
from helpers import assert_close, axis, random_product
from scipy.special import roots_sh_legendre

from nanova.data.marginals import DeclaredMarginal, Range
from nanova.product.bases import Legendre
from nanova.product.change_measure import MeasureChange

UNIT = Range(0.0, 1.0)


@pytest.mark.parametrize("fit_order", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_network_that_is_cut_off_at_an_order_stays_the_same_function(fit_order, is_complex):
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 4), DeclaredMarginal(UNIT, UNIT), rng) for _ in range(5)]
    old = random_product(axes, (0, 1, 2, 3, 4), fit_order, rng, rank=4, is_complex=is_complex)
    new = MeasureChange({k: DeclaredMarginal(Range(0.1 * k, 0.3), UNIT) for k in (0, 2, 3)})(old)
    assert_close(new.predict_draws(x := rng.random((20, 5))), old.predict_draws(x))
    nodes, masses = roots_sh_legendre(4)
    line = np.where(np.arange(5) == 2, 0.2 + 0.3 * nodes[:, None], x[0])
    assert_close(new.predict(np.where(np.arange(5) == 2, np.nan, x[:1])), masses @ old.predict(line))
