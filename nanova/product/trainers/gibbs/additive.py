"""One Gibbs pass over the additive part: a_k = a line + a smooth curve + rough detail.

How large each of the three is, zero included, is drawn from a grid with the curve integrated out. The inputs
share a Pólya urn over each grid: where most of them do nothing, the next one is expected to do nothing too.
"""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from nanova.product.trainers.gibbs.binned import LENGTHS, Binned
from nanova.product.trainers.gibbs.gaussian import Regression, RoughCurve

_GRID = 8
# Variances are in those of the target. A feature of degree b gets the curve's, divided by b to the decay.
_SMOOTH = np.array(
    [
        np.r_[0, np.geomspace(2e-4, 1, _GRID - 1)],
        np.r_[0, np.geomspace(1e-4, 2, _GRID - 1)],
        np.linspace(1, 8, _GRID),
    ]
)
_DETAIL = np.r_[0, np.geomspace(3e-5, 0.1, _GRID - 1)]
# Before any input is counted. With few rows these decide: a line is likely, and a curve or detail is not.
_URNS = np.array(
    [
        [0.3, 0.07, 0.07, 0.07, 0.12, 0.3, 0.55, 0.55],
        np.r_[2.5, np.full(_GRID - 1, 1 / (_GRID - 1))],
        np.ones(_GRID),
        np.r_[3, np.full(_GRID - 1, 0.5 / (_GRID - 1))],
    ]
)


class Additive(NamedTuple):
    weights: Float[Array, "inputs features"]
    detail: Float[Array, "inputs knots"]
    sizes: Int[Array, "inputs 4"]  # Places in the grids of the line, the curve, its decay, and the detail.

    @classmethod
    def start(cls, data: Binned) -> Self:
        n_inputs, n_knots, n_features = data.features.shape
        sizes = np.tile([0, 0, 3, 0], (n_inputs, 1))
        return cls._make([np.zeros((n_inputs, n_features)), np.zeros((n_inputs, n_knots)), sizes])


def prior_variance(sizes: Int[Array, " 4"], degree: Float[Array, " features"]) -> Float[Array, " features"]:
    line, curve, decay = jnp.asarray(_SMOOTH)[np.arange(3), sizes[:3]]
    return (curve * degree**-decay).at[0].set(line)


def resample(
    key: Array, data: Binned, additive: Additive, residual: Float[Array, " rows"], precision: Array
) -> tuple[Additive, Float[Array, " rows"]]:
    """Draw each input's curve in turn. `precision` is one over each row's noise variance."""
    n_inputs, n_knots, n_features = data.features.shape
    normal_key, gumbel_key = jax.random.split(key)
    normals = jax.random.normal(normal_key, (n_inputs, n_features + n_knots))
    gumbels = jax.random.gumbel(gumbel_key, (n_inputs, 3 + len(LENGTHS), _GRID))
    balls = partial(jax.nn.one_hot, num_classes=_GRID)

    def update(carry: tuple[Array, Array], of_input: tuple) -> tuple[tuple[Array, Array], Additive]:
        (residual, urns), (data, old, normal, gumbel) = carry, of_input
        urns -= balls(old.sizes)
        # At knot j, the likelihood has Λ_j = Σ precision and h_j = Σ precision · residual, over its rows.
        # A part's own value is added back to the residual, as Λ · value, before that part is drawn.
        at_knots = partial(jax.ops.segment_sum, segment_ids=data.knot, num_segments=n_knots)
        weight, information = at_knots(precision), at_knots(precision * residual)
        smooth = data.features @ old.weights

        sizes, weights = _smooth(
            data, weight, information + weight * smooth, old.sizes, jnp.log(urns[:3]) + gumbel[:3], normal
        )
        change = data.features @ weights - smooth
        size, detail = _detail(
            data, weight, information + weight * (old.detail - change), jnp.log(urns[3]) + gumbel[3:], normal
        )
        new = Additive(weights, detail, sizes.at[3].set(size))
        return (residual - (change + detail - old.detail)[data.knot], urns + balls(new.sizes)), new

    urns = balls(additive.sizes).sum(axis=0) + _URNS
    (residual, _), additive = jax.lax.scan(update, (residual, urns), (data, additive, normals, gumbels))
    return additive, residual


def _smooth(
    data: Binned, weight: Array, information: Array, sizes: Array, scores: Array, normal: Array
) -> tuple[Int[Array, " 4"], Float[Array, " features"]]:
    """Draw the sizes of the line and the curve, and then their weights.

    `scores` are log priors plus Gumbel noise, so argmax(log evidence + score) is a draw from the posterior.
    """
    gram, moment = data.features.T * weight @ data.features, information @ data.features

    def posterior(sizes: Array) -> Regression:
        return Regression.given(prior_variance(sizes, data.degree), gram, moment)

    def choose(n: Array, sizes: Array) -> Array:
        evidence = jax.vmap(lambda size: posterior(sizes.at[n].set(size)).log_evidence())(jnp.arange(_GRID))
        return sizes.at[n].set(jnp.argmax(evidence + scores[n]))

    sizes = jax.lax.fori_loop(0, 3, choose, sizes)
    return sizes, posterior(sizes).draw(normal[: len(moment)])


def _detail(
    data: Binned, weight: Array, information: Array, scores: Array, normal: Array
) -> tuple[Int[Array, ""], Float[Array, " knots"]]:
    """Draw the rough detail's size and length together, in the same way, and then its values."""
    correlation = data.correlation.repeat(_GRID, axis=1)
    variance = data.roughness * jnp.tile(_DETAIL, len(LENGTHS))
    curves, evidence = RoughCurve.given(variance, correlation, weight, information)
    chosen = jnp.argmax(evidence + scores.ravel())
    return chosen % _GRID, jax.tree.map(lambda leaf: leaf[:, chosen], curves).draw(normal[-len(weight) :])
