"""Finding the inputs that depend on each other."""

import numpy as np

from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence


def columns(count):
    return [Column(f"x{k + 1}") for k in range(count)]


def test_dependence_is_found_whatever_its_form():
    rng, n = np.random.default_rng(0), 500
    u, kind, parts = rng.normal(size=n), rng.integers(3, size=n), rng.dirichlet(np.ones(12), n)
    x = np.c_[
        u, u**2 + rng.normal(size=n), kind, (kind == 1) + rng.normal(size=n), parts, rng.random((n, 30))
    ]
    x[::7, 1], inputs = np.nan, columns(46)
    inputs[2] = Column("kind", levels=("a", "b", "c"))
    dependence = Dependence.estimate(Rows.from_arrays(x), inputs)
    assert dependence.groups == [(0, 1), (2, 3), tuple(range(4, 16))]
    assert {(0, 1), (2, 3)} < set(dependence.strong_pairs)
