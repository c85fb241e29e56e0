"""Taking terms out of a product network."""

import numpy as np
import pytest
from helpers import assert_close, axis, random_product

from nanova.base.protocols import subsets
from nanova.data.marginals import EmpiricalMarginal
from nanova.product.bases import Legendre
from nanova.product.remove_terms import TermRemover
from nanova.product.shared_draws import SharedUnitDraws

GONE = [(0,), (3,), (0, 1), (1, 3), (0, 1, 2)]


@pytest.mark.parametrize("rank", [2, 30])
@pytest.mark.parametrize("fit_order", [2, 3])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("is_complex", [False, True])
def test_removed_terms_vanish_in_every_draw_and_the_others_stay(rank, fit_order, shared, is_complex):
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 5), EmpiricalMarginal(rng.random(50)), rng) for _ in range(4)]
    old = random_product(axes, (0, 1, 2), fit_order, rng, rank=rank, is_complex=is_complex)
    if shared:
        units = random_product(axes, (0, 1, 2), fit_order, rng, n_draws=rank, rank=1, is_complex=is_complex)
        bare = units.weights._replace(offset=np.zeros(rank), additive=(np.zeros((5, 1)),) * 4)
        units = type(units)(units.axes, units.interacting, fit_order, bare)
        old = SharedUnitDraws(
            random_product(axes, (0, 1, 2), fit_order, rng, rank=0), units, rng.normal(size=(rank, 3))
        )
    new = TermRemover(GONE)(old)
    x = rng.random((20, 4))
    assert_close(new.predict_draws(x), old.predict_draws(x) - sum(old.term(x, subset) for subset in GONE))
    for subset in subsets(4)[1:]:
        np.testing.assert_allclose(new.term(x, subset), old.term(x, subset) * (subset not in GONE), atol=1e-9)
