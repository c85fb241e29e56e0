"""Products of factors in which terms above an order are left out, as in `product.expansion`.

A running product is a polynomial in t, cut off at that order. If nothing is left out, one number does.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

Running = Float[Array, "orders rows rank"]


def one(shape: tuple[int, ...], fit_order: int) -> Running:
    """The start of a product of factors that have this shape: inputs, rows, rank."""
    return jnp.zeros((1 + fit_order * (fit_order < shape[0]), *shape[1:])).at[0].set(1)


def times(
    product: Running, constant: Float[Array, "*#rows rank"], varying: Float[Array, "rows rank"]
) -> Running:
    if len(product) == 1:
        return product * (constant + varying)
    return product * constant + jnp.pad(product[:-1] * varying, ((1, 0), (0, 0), (0, 0)))


def cofactors(before: Running, after: Running) -> tuple[Float[Array, "rows rank"], Float[Array, "rows rank"]]:
    """What multiplies the constant and the varying part of the factor between these two products."""
    if len(before) == 1:
        return (both := before[0] * after[0]), both
    up_to = after.cumsum(axis=0)[::-1]
    return (before * up_to).sum(axis=0), (before[:-1] * up_to[1:]).sum(axis=0)
