"""Search for the least and the greatest value of a product network on a grid, by coordinate descent.

With the other inputs fixed, the network is linear in one input's additive part and features. So the best of
all that input's settings takes one matrix product, and a sweep over the inputs is hardly more work than a
prediction.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from jaxtyping import Float

from nanova.product.packed import PackedNetwork
from nanova.product.truncated_polynomial import Polynomial, cofactors, constant_one, linear_factor, multiply

_N_STARTS = 12  # For each of the two extremes.
_N_SWEEPS = 3
_OVERSHOOT = 0.3  # Starts are drawn this far beyond a grid's ends and clipped, so that many lie at an end.


def find_extremes(
    network: PackedNetwork, grids: Sequence[Float[np.ndarray, " settings"]]
) -> tuple[float, float]:
    """Return the lowest and the highest value that the search finds. The true ones may lie beyond.

    Parameters
    ----------
    network
        The function to search.
    grids
        Each input's settings, in ascending order.
    """
    rng = np.random.default_rng(0)
    signs = np.repeat([-1, 1], _N_STARTS)[:, None]
    tables = [
        basis.evaluate(grid, coefficients)
        for (basis, coefficients, _), grid in zip(network.inputs, grids, strict=True)
    ]
    positions = rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, (len(tables), len(signs))).clip(0, 1)
    values = [
        table[(each * (len(table) - 1)).round().astype(int)]
        for table, each in zip(tables, positions, strict=True)
    ]
    factors = {k: entry.factors for k, entry in enumerate(network.inputs) if entry.factors is not None}
    empty = constant_one(network.n_orders, (len(signs), network.n_units))

    def times_factor(product: Polynomial, k: int) -> Polynomial:
        varying = values[k][:, 1:] @ factors[k][1:]
        return multiply(product, linear_factor(factors[k][0], varying, network.n_orders))

    for _ in range(_N_SWEEPS):
        before = empty
        after = list(accumulate(list(factors)[:0:-1], times_factor, initial=empty))
        for k, table in enumerate(tables):
            effects = table[:, 0]
            if k in factors:
                slopes = (cofactors(before, after.pop())[1] @ factors[k][1:].T).real
                effects = effects + slopes @ table[:, 1:].T
            values[k] = table[(signs * effects).argmax(axis=1)]
            if k in factors:
                before = times_factor(before, k)
    f = network.offset + sum(each[:, 0] for each in values) + before.real.sum(axis=(0, 2))
    return float(f.min()), float(f.max())
