"""One loss and gradient of the mixed-derivative network by jets, beside nested `jax.grad`.

Both sides get the same rows, weights and cores, in float64, and must agree before they are timed.
"""

from timeit import repeat, timeit

import numpy as np

from scripts.benchmarks import internals
from scripts.benchmarks.suite import Measures, Suite, grid
from scripts.benchmarks.summaries import case_means

_N_ROWS = 6000
_N_TURNS = 3
_CALLS_PER_TURN = 5


def measure(n_inputs: int, seed: int) -> Measures:
    """Time the first call of each side, which compiles it, and the median later call."""
    import jax  # It is slow to import, and no other suite needs it.

    rng = np.random.default_rng(seed)
    with jax.enable_x64(True):
        sides = internals.loss_and_gradient(rng.random((_N_ROWS, n_inputs)), rng.random(_N_ROWS), rng)
        first_jets, first_nested = (timeit(side, number=1) for side in sides)
        for actual, expected in zip(*(side() for side in sides), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9 * np.abs(expected).max())
        # The sides take turns, to share any drift of the machine. A turn is several calls, as in training.
        turns = [[repeat(side, number=1, repeat=_CALLS_PER_TURN) for side in sides] for _ in range(_N_TURNS)]
    jets, nested = np.median(turns, axis=(0, 2))
    return {
        "jets (s)": jets,
        "nested (s)": nested,
        "speed-up": nested / jets,
        "jets compile (s)": first_jets - jets,
        "nested compile (s)": first_nested - nested,
    }


SUITES = {"gradient": Suite(grid(n_inputs=range(3, 9)), measure, case_means, timed=True)}
