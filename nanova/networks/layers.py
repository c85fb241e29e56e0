"""Dense layers, and their random start."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
from jaxtyping import Array, Float, PRNGKeyArray


class Dense(NamedTuple):
    weight: Float[Array, "fan_in fan_out"]
    bias: Float[Array, " fan_out"]

    def __call__(self, x: Float[Array, "*rows fan_in"]) -> Float[Array, "*rows fan_out"]:
        return x @ self.weight + self.bias


def random_layers(key: PRNGKeyArray, sizes: Sequence[int], gain: float) -> tuple[Dense, ...]:
    """Weights uniform in `gain` times Glorot's range, and biases N(0, 0.5²)."""

    def layer(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Dense:
        weight_key, bias_key = jax.random.split(key)
        limit = gain * math.sqrt(6 / (fan_in + fan_out))
        weight = jax.random.uniform(weight_key, (fan_in, fan_out), minval=-limit, maxval=limit)
        return Dense(weight, 0.5 * jax.random.normal(bias_key, (fan_out,)))

    keys = jax.random.split(key, len(sizes) - 1)
    return tuple(layer(key, *fans) for key, fans in zip(keys, pairwise(sizes), strict=True))


def centred(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Inputs measured from the middle of the unit box, where a unit with a small bias is most curved."""
    return x - 0.5
