"""Arithmetic on jets, which hold every mixed derivative of a quantity at once.

The jet of u over K inputs holds ∂_S u for each subset S of the inputs. It is indexed by the integer whose bit
k says whether input k is in S. So `jet[0]` is u itself, `jet[-1]` is ∂^K u / ∂x_1…∂x_K, and `jet[::-1]`
pairs each subset with its complement.

A linear map acts on each entry alone. Products and compositions mix entries, by the rules in this module.
"""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from nanova.mixed.blocks import as_one_kernel, plain_jax
from nanova.mixed.layers import Tensor

Jet = Float[Array, "subsets rows width"]
Derivatives = Float[Array, "orders rows width"]

_PRODUCTS_PER_STEP = 4


def compose_affine(derivatives: Derivatives, weight: Float[Tensor, "inputs width"]) -> Jet:
    """Return the jet of σ(z) for z = x·weight + bias, by ∂_S σ(z) = σ^(|S|)(z) · Π_{k∈S} weight[k].

    Parameters
    ----------
    derivatives
        σ(z), σ′(z), …, σ^(K)(z).
    weight
        The weights of the K inputs that the jet is taken over.
    """
    products = jnp.ones((1, weight.shape[1]), weight.dtype)
    for row in weight:
        products = jnp.concatenate([products, products * row])
    orders = np.array([subset.bit_count() for subset in range(len(products))])

    def multiply(derivatives: Derivatives, products: Float[Array, "subsets width"]) -> Jet:
        return derivatives.at[orders].get(mode="promise_in_bounds") * products[:, None]

    # If XLA fused this with its inputs, it would compute σ^(|S|) again for each subset.
    return as_one_kernel(multiply, derivatives, products)


def compose(derivatives: Derivatives, z: Jet) -> Jet:
    """Return the jet of σ(z) over the first K inputs, for any z.

    The chain rule gets σ^(m)(z) over k inputs from σ^(m+1)(z) over k − 1, so it starts from σ^(K).

    Parameters
    ----------
    derivatives
        σ(z), σ′(z), …, σ^(K)(z).
    z
        The jet of z, over at least K inputs.
    """
    jet = derivatives[-1:]
    for value in derivatives[-2::-1]:
        jet = chain(value, z, jet, range(2 * len(jet)))
    return jet


def chain(value: Float[Array, "rows width"], z: Jet, slope: Jet, subsets: Sequence[int]) -> Jet:
    """Apply the chain rule once, to get entries of the jet of σ(z) from the jet of σ′(z).

    With a the last input in S,

        ∂_S σ(z) = ∂_{S∖a} (∂_a z · σ′(z)) = Σ_{T⊆S∖a} z[T∪a] · slope[S∖a∖T]

    Parameters
    ----------
    value
        σ(z), which is the entry of the empty subset.
    z
        The jet of z.
    slope
        The jet of σ′(z). It need not cover the last input.
    subsets
        The entries to compute.
    """

    def pairs(subset: int) -> list[tuple[int, int]]:
        last = 1 << subset.bit_length() >> 1
        return [(part | last, rest) for part, rest in _splits(subset ^ last)] if subset else []

    start = jnp.where((np.array(subsets) == 0)[:, None, None], value, 0)
    return _add_products(start, z, slope, [pairs(subset) for subset in subsets])


def pull_back(adjoint: Jet, slope: Jet, subsets: Sequence[int]) -> Jet:
    """Backpropagate through an activation, to get entries of ∂f/∂z.

    Since ∂σ(z)[S] / ∂z[B] = slope[S∖B] for B ⊆ S,

        ∂f/∂z[B] = Σ_{T∩B=∅} adjoint[B∪T] · slope[T]

    Parameters
    ----------
    adjoint
        The derivative of f in each entry of the jet of σ(z).
    slope
        The jet of σ′(z).
    subsets
        The entries B to compute.
    """
    all_inputs = len(slope) - 1
    pairs = [[(subset | part, part) for part, _ in _splits(all_inputs ^ subset)] for subset in subsets]
    return _add_products(jnp.zeros((len(subsets), *slope.shape[1:]), slope.dtype), adjoint, slope, pairs)


def _entry(jet: Jet, index: Array) -> Float[Array, "rows width"]:
    return lax.dynamic_index_in_dim(jet, index, keepdims=False, allow_negative_indices=False)


def _splits(subset: int) -> list[tuple[int, int]]:
    """Return every (T, S∖T) with T ⊆ S."""
    return [(part, subset ^ part) for part in range(subset + 1) if part & subset == part]


def _add_products(start: Jet, u: Jet, v: Jet, pairs: list[list[tuple[int, int]]]) -> Jet:
    """Return start[n] + Σ u[i] · v[j] over the (i, j) in pairs[n], whose length is zero or a power of two.

    There are up to 3^K products. Unrolled, they take minutes to compile, and as one gather they do not
    vectorise on a CPU. A scan over a table of indices compiles in constant time to one vectorised kernel, and
    several products a step spread the cost of the loop. A sum too short to fill a step is repeated
    until it does, and scaled down to match.
    """
    if plain_jax.value:
        entries, i, j = np.array([(n, *pair) for n, group in enumerate(pairs) for pair in group]).T
        return start.at[entries].add(u[i] * v[j], indices_are_sorted=True)
    per_step = min(_PRODUCTS_PER_STEP, max(map(len, pairs)))
    steps = [
        (n, min(1.0, len(group) / per_step), list(islice(cycle(group), first, first + per_step)))
        for n, group in enumerate(pairs)
        for first in range(0, len(group), per_step)
    ]

    def step(u: Jet, v: Jet, total: Jet, row: tuple[Array, Array, Array]) -> tuple[Jet, None]:
        n, scale, indices = row
        update = _entry(total, n) + scale * sum(_entry(u, i) * _entry(v, j) for i, j in indices)
        return lax.dynamic_update_index_in_dim(total, update, n, 0, allow_negative_indices=False), None

    table = tuple(np.array(column) for column in zip(*steps, strict=True))
    return as_one_kernel(lambda start, u, v: lax.scan(partial(step, u, v), start, table)[0], start, u, v)
