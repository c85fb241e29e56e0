"""Two correlated normal inputs, for which the terms and the conditional means have closed forms."""

from functools import cache

import numpy as np

from nanova import NeuralANOVA

RHO = 0.5
C = RHO / (1 + RHO**2)


def gaussian(n_rows, seed):
    """Standard normal inputs with correlation RHO, and x1 + x2 + x1·x2."""
    x = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, RHO], [RHO, 1]], n_rows)
    return x, x.sum(axis=1) + x.prod(axis=1)


def gaussian_terms(x):
    """Hooker's terms of `gaussian`, in closed form."""
    return np.c_[x + C * (x**2 - 1), x.prod(axis=1) - C * (x**2).sum(axis=1) + C * (1 - RHO**2)]


@cache
def gaussian_fit():
    return NeuralANOVA(options={"optimizer": "lm", "model.rank": 2}).fit(*gaussian(20_000, seed=0))
