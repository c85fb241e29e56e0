"""Products of factors in which the terms of too many inputs are left out.

A factor is constant + t · varying, so the power of t counts the inputs in a term, and a product is a
polynomial in t that is cut off at the highest order. If no term is left out, its value at t = 1 will do, and
stands as a single coefficient.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

Polynomial = Float[np.ndarray, "orders *shape"]  # A polynomial in t, as its coefficients.
Values = Float[np.ndarray, "*#shape"]


def n_coefficients(max_order: int, n_inputs: int) -> int:
    """How many coefficients a product needs, if only the sum of its terms is wanted."""
    return 1 + max_order if max_order < n_inputs else 1


def constant_one(n_orders: int, shape: Sequence[int]) -> Polynomial:
    polynomial = np.zeros((n_orders, *shape))
    polynomial[0] = 1
    return polynomial


def linear_factor(constant: Values, varying: Values, n_orders: int) -> Sequence[Values]:
    """A factor's coefficients, for a product that has this many."""
    return (constant, varying) if n_orders > 1 else (constant + varying,)


def multiply(left: Polynomial, right: Polynomial | Sequence[Values]) -> Polynomial:
    """The product, cut off where `left` is."""
    product = left * right[0]
    for power in range(1, len(right)):
        product[power:] += left[:-power] * right[power]
    return product


def cofactors(before: Polynomial, after: Polynomial) -> tuple[Values, Values]:
    """What multiplies the constant, and what the varying part, of the factor between these two products."""
    if len(before) == 1:
        return (both := before[0] * after[0]), both
    up_to = after.cumsum(axis=0)[::-1]
    return (before * up_to).sum(axis=0), (before[:-1] * up_to[1:]).sum(axis=0)
