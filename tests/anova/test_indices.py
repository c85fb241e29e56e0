"""The effective dimensions that follow from Sobol indices."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nanova.anova.indices import Indices
from nanova.base.protocols import subsets


@given(st.integers(0, 999))
def test_effective_dimensions_equal_brute_force(seed):
    every = subsets(4)[1:]
    shares = np.random.default_rng(seed).dirichlet(np.full(len(every), 0.05))
    indices = Indices.from_variances(every, np.array([shares] * 2))
    share = dict(zip(every, shares, strict=True))
    by_order = [sum(share[s] for s in every if len(s) <= d) for d in range(5)]
    by_size = [
        max(sum(share[s] for s in every if set(s) <= set(kept)) for kept in combinations(range(4), d))
        for d in range(5)
    ]
    assert indices.superposition_dimension == next(d for d in range(5) if by_order[d] >= 0.99)
    assert indices.truncation_dimension == next(d for d in range(5) if by_size[d] >= 0.99)
