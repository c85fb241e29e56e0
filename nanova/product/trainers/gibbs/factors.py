"""One Gibbs pass over the products. Given the other inputs, f is linear in all the weights of one input.

    constant[k, r] ~ N(centre[k], constant_variance[k])
    varying[k, b, r] ~ N(0, feature_variance[k, b] · unit_variance[k, r])

The variances are scaled inverse χ², and with enough rows the centre is flat. The scales of an input's feature
variances share a χ² factor, its relevance, so that an idle input can leave the products. The input's smooth
additive curve and the offset are drawn in the same block, as one more unit whose other factors are one.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nanova.product.trainers import orders
from nanova.product.trainers.gibbs.binned import Binned
from nanova.product.trainers.gibbs.gaussian import Regression

_OFFSET_VARIANCE = 100.0
_CHUNK_ROWS = 64
_ROWS_PER_INPUT = 60  # With fewer, the prior tightens.


class Factors(NamedTuple):
    constant: Float[Array, "inputs rank"]
    varying: Float[Array, "inputs features rank"]
    centre: Float[Array, " inputs"]
    constant_variance: Float[Array, " inputs"]
    feature_variance: Float[Array, "inputs features"]
    unit_variance: Float[Array, "inputs rank"]

    @classmethod
    def start(
        cls, degree: Float[Array, "inputs features"], n_rows: int, rank: int, rng: np.random.Generator
    ) -> Self:
        """The zero function: the units are near one, and the first input gives them alternating signs."""
        n_inputs = len(degree)
        signs = np.ones((n_inputs, rank))
        signs[0] = (-1) ** np.arange(rank) / np.sqrt(rank)
        _, of_constant, of_feature = _prior(degree, n_rows)
        varying = rng.normal(size=(*degree.shape, rank)) * 0.1 * of_feature[..., None] ** 0.5
        return cls._make(
            [
                signs,
                varying * signs[:, None],
                np.r_[0.0, np.ones(n_inputs - 1)],
                np.r_[1 / rank, np.full(n_inputs - 1, of_constant)],
                of_feature,
                np.ones((n_inputs, rank)),
            ]
        )


def _prior(degree: Array, n_rows: int) -> tuple[int, float, Array]:
    """The variances' degrees of freedom, and their scales for a constant and for each feature.

    A product of many factors stays tame only if each is near its centre. With few rows, a prior as wide and
    heavy-tailed as many rows need would let the products fit the noise.
    """
    scale, rows_per_input = 0.2 * min(1, 5 / len(degree)) ** 2, n_rows / len(degree)
    room = min(1, rows_per_input / _ROWS_PER_INPUT) ** 3
    return 1 + int(_ROWS_PER_INPUT / 2 / rows_per_input), scale, room * scale * 0.1 / degree


def resample(
    key: Array,
    data: Binned,
    factors: Factors,
    additive_variance: Float[Array, "inputs features"],
    target: Float[Array, " rows"],
    additive: Float[Array, "inputs features"],
    precision: Float[Array, " rows"],
    fit_order: int,
) -> tuple[
    Factors, Float[Array, "inputs features"], Float[Array, ""], Float[Array, " rows"], Float[Array, " rows"]
]:
    """Fit `target` by the products, an offset, and changes to `additive`. Returns those, and the residual."""
    n_inputs, n_features, rank = factors.varying.shape
    weights_key, prior_key = jax.random.split(key)
    normals = jax.random.normal(weights_key, (n_inputs, (1 + n_features) * (1 + rank)))
    # A block is [constant, features] × [the additive unit, the products' units].
    mean = jnp.zeros((n_inputs, 1 + n_features, 1 + rank)).at[:, 0, 1:].set(factors.centre[:, None])
    variance = jnp.block(
        [
            [
                jnp.full((n_inputs, 1, 1), _OFFSET_VARIANCE),
                factors.constant_variance[:, None, None].repeat(rank, 2),
            ],
            [
                additive_variance[..., None],
                factors.feature_variance[..., None] * factors.unit_variance[:, None],
            ],
        ]
    )

    def extend(product: Array, factor: tuple[Array, ...]) -> tuple[Array, Array]:
        knot, features, constant, varying = factor
        return orders.times(product, constant, (features @ varying)[knot]), product

    one = orders.one((n_inputs, len(target), rank), fit_order)
    _, afters = jax.lax.scan(extend, one, (data.knot, data.features, *factors[:2]), reverse=True)

    def update(carry: tuple[Array, Array], of_input: tuple) -> tuple[tuple[Array, Array], Array]:
        (before, target), (knot, features, old, after, mean, variance, normal) = carry, of_input
        # block | the rest ~ N(mean + Σ (h − Λ·mean), Σ), with Σ = (Λ + 1 / variance)⁻¹
        target += (features @ old)[knot]
        gram, moment = _normal_equations(knot, features, *orders.cofactors(before, after), target, precision)
        posterior = Regression.given(variance.ravel(), gram, moment - gram @ mean.ravel())
        block = mean + posterior.draw(normal).reshape(mean.shape)
        product, _ = extend(before, (knot, features, block[0, 1:], block[1:, 1:]))
        return (product, target - (features @ block[1:, 0])[knot]), block

    by_input = (data.knot, data.features, additive, afters, mean, variance, normals)
    (product, target), blocks = jax.lax.scan(update, (one, target), by_input)
    factors = _resample_prior(
        prior_key,
        factors._replace(constant=blocks[:, 0, 1:], varying=blocks[:, 1:, 1:]),
        data.degree,
        len(target),
    )
    offset, products = blocks[-1, 0, 0], product.sum(axis=(0, 2))
    return factors, blocks[:, 1:, 0], offset, products, target - offset - products


def _normal_equations(
    knot: Array, features: Array, of_constant: Array, of_varying: Array, target: Array, precision: Array
) -> tuple[Float[Array, "block block"], Float[Array, " block"]]:
    """Λ = Dᵀ · precision · D and h = Dᵀ · precision · target, for the design D of one input's block.

    A column of the design is a feature times a cofactor. Summing the cofactors' products at each knot first
    leaves a cost per row of rank², where the design times itself has (features · rank)².
    """
    n_knots, n_features = features.shape
    alike = of_constant is of_varying
    of_constant, of_varying = (
        jnp.pad(w, ((0, 0), (1, 0)), constant_values=1) for w in (of_constant, of_varying)
    )
    weighted, n_units = precision[:, None] * of_varying, of_varying.shape[1]
    corner = of_constant.T * precision @ of_constant
    with_varying = _outer_at_knots(knot, weighted, of_varying, n_knots)
    with_constant = with_varying if alike else _outer_at_knots(knot, weighted, of_constant, n_knots)
    edge = jnp.einsum("jb,jrs->brs", features, with_constant)
    inner = jnp.einsum("abj,jrs->arbs", features.T[:, None] * features.T, with_varying)
    edge, size = edge.reshape(-1, n_units), n_features * n_units
    gram = jnp.block([[corner, edge.T], [edge, inner.reshape(size, size)]])
    moment = features.T @ jax.ops.segment_sum(weighted * target[:, None], knot, n_knots)
    return gram, jnp.concatenate([precision * target @ of_constant, moment.ravel()])


def _outer_at_knots(
    knot: Array, left: Float[Array, "rows units"], right: Float[Array, "rows units"], n_knots: int
) -> Float[Array, "knots units units"]:
    """The rows' outer products, summed at each knot. In chunks, or XLA would first store them all."""

    def chunked(rows: Array) -> Array:
        padded = jnp.pad(rows, [(0, -len(rows) % _CHUNK_ROWS)] + [(0, 0)] * (rows.ndim - 1))
        return padded.reshape(-1, _CHUNK_ROWS, *rows.shape[1:])

    def add(sums: Array, chunk: tuple[Array, ...]) -> tuple[Array, None]:
        knot, left, right = chunk
        return sums.at[knot].add(left[:, :, None] * right[:, None]), None

    zeros = jnp.zeros((n_knots, left.shape[1], right.shape[1]))
    return jax.lax.scan(add, zeros, jax.tree.map(chunked, (knot, left, right)))[0]


def _resample_prior(
    key: Array, factors: Factors, degree: Float[Array, "inputs features"], n_rows: int
) -> Factors:
    """Draw the prior's centres and variances, each given the others. ν is the variances' freedom."""
    n_inputs, n_features, rank = factors.varying.shape
    freedom, of_constant, of_feature = _prior(degree, n_rows)
    real = jnp.isfinite(degree)
    # Enough standard normals for every χ², which is a sum of their squares.
    normals = jax.random.normal(key, (3, n_inputs, freedom + n_features, freedom + rank))
    # χ²(ν + rank), for the constant and for each feature.
    by_feature = (normals[0, :, : 1 + n_features] ** 2).sum(axis=2)
    # χ²(ν + features), for each unit. Padding is not counted.
    counted = jnp.pad(real, ((0, 0), (0, freedom)), constant_values=True)
    by_unit = (normals[1, ..., :rank] ** 2 * counted[..., None]).sum(axis=1)
    # χ²(ν · features), for each input.
    by_input = (normals[2, :, :n_features, :freedom] ** 2 * real[..., None]).sum(axis=(1, 2))

    ratios = of_feature / jnp.where(real, factors.feature_variance, 1)
    of_feature *= _relevance(ratios, freedom, by_input + normals[2, :, -1, -1] ** 2)[:, None]
    centre = _centre(factors, (freedom - 1) / of_constant, normals[1, :, 0, -1])
    deviations, squares = (factors.constant - centre[:, None]) ** 2, factors.varying**2
    constant_variance = _variance(freedom * of_constant, deviations.sum(axis=1), by_feature[:, 0])
    over_units = (squares / factors.unit_variance[:, None]).sum(axis=2)
    feature_variance = _variance(freedom * of_feature, over_units, by_feature[:, 1:])
    over_features = (squares / jnp.where(real, feature_variance, 1)[..., None]).sum(axis=1)
    unit_variance = _variance(freedom, over_features, by_unit)
    return Factors(*factors[:2], centre, constant_variance, feature_variance, unit_variance)


def _relevance(
    ratios: Float[Array, "inputs features"], freedom: int, chi_squared: Float[Array, " inputs"]
) -> Float[Array, " inputs"]:
    """relevance ~ χ²(ν · features + 1) / (1 + ν · Σ_b scale_b / variance_b)"""
    return chi_squared / (1 + freedom * ratios.sum(axis=1))


def _centre(factors: Factors, pull: float, normal: Float[Array, " inputs"]) -> Float[Array, " inputs"]:
    """centre ~ N(h / Λ, 1 / Λ),   Λ = rank / variance + pull,   h = Σ_r constant_r / variance + pull · m

    The prior's mean m is 0 for the first input, which carries the units' signs, and 1 for the others.
    """
    n_inputs, rank = factors.constant.shape
    precision = rank / factors.constant_variance + pull
    information = factors.constant.sum(axis=1) / factors.constant_variance + pull * (np.arange(n_inputs) > 0)
    return (information + normal * jnp.sqrt(precision)) / precision


def _variance(prior_squares: Array | float, squares: Array, chi_squared: Array) -> Array:
    """variance ~ (ν · scale + Σ weight²) / χ²(ν + the number of weights)"""
    return (prior_squares + squares) / chi_squared
