"""Products of factors that leave out the terms of too many inputs.

Write a factor as constant + t · varying. The power of t then counts the inputs in a term, and a product is a
polynomial in t that is truncated at the highest order. If no term is left out and only the total is wanted,
the value at t = 1 suffices. It is stored as a polynomial with a single coefficient.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Inexact
from numpy.typing import DTypeLike

Polynomial = Inexact[np.ndarray, "orders *shape"]  # The coefficients of t⁰, t¹, …
Values = Inexact[np.ndarray, "*#shape"]


def n_coefficients(max_order: int, n_inputs: int) -> int:
    """Return how many coefficients a product needs, if only the sum of its terms is wanted."""
    return 1 + max_order if max_order < n_inputs else 1


def constant_one(n_orders: int, shape: Sequence[int], dtype: DTypeLike = float) -> Polynomial:
    """Return the empty product, with `n_orders` coefficients of this shape."""
    polynomial = np.zeros((n_orders, *shape), dtype)
    polynomial[0] = 1
    return polynomial


def linear_factor(constant: Values, varying: Values, n_orders: int) -> Sequence[Values]:
    """Return the coefficients of constant + t · varying, for a product with `n_orders` coefficients."""
    return (constant, varying) if n_orders > 1 else (constant + varying,)


def multiply(left: Polynomial, right: Polynomial | Sequence[Values]) -> Polynomial:
    """Multiply two polynomials, and truncate the result to the length of `left`."""
    product = left * right[0]
    for power in range(1, len(right)):
        product[power:] += left[:-power] * right[power]
    return product


def cofactors(before: Polynomial, after: Polynomial) -> tuple[Values, Values]:
    """Differentiate the total of a truncated product with respect to one of its factors.

    Parameters
    ----------
    before, after
        The products of the factors on either side of it.

    Returns
    -------
    What multiplies the factor's constant, and what multiplies its varying part.
    """
    if len(before) == 1:
        cofactor = before[0] * after[0]
        return cofactor, cofactor
    # allowed[j] = Σ_{i ≤ max_order − j} after[i]: the terms of `after` that may join a term of order j.
    allowed = after.cumsum(axis=0)[::-1]
    return (before * allowed).sum(axis=0), (before[:-1] * allowed[1:]).sum(axis=0)
