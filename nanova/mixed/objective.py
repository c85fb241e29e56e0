"""The loss that the optimizers minimise, as a function of one flat vector of a network's parameters."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree
from numpy.polynomial.legendre import legvander

from nanova.base.protocols import PerRow, Points
from nanova.data.rows import Rows
from nanova.inference.levenberg_marquardt import Parameters
from nanova.inference.likelihood import NORMAL
from nanova.mixed.blocks import in_chunks, jit, map_blocks, map_rows
from nanova.mixed.layers import LayeredNetwork, RowInputs, RowValues

_N_POINTS = 500  # That `add_anchor_rows` adds.
_DEGREE = 3  # Of its additive fit.


def flatten(network: LayeredNetwork) -> Parameters:
    """Return all of a network's weights and biases as one NumPy vector."""
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(network)])


def unflatten(template: LayeredNetwork, parameters: Parameters | Array) -> LayeredNetwork:
    """Return a network of the template's shape with these parameters. It is the inverse of `flatten`."""
    leaves, structure = jax.tree.flatten(template)
    bounds = np.cumsum([0, *(leaf.size for leaf in leaves)])
    pieces = [parameters[bounds[n] : bounds[n + 1]].reshape(leaf.shape) for n, leaf in enumerate(leaves)]
    return jax.tree.unflatten(structure, pieces)


class Iterate(NamedTuple):
    """An optimizer's state after some steps.

    Attributes
    ----------
    step
        The number of steps taken.
    parameters
        The parameters that they led to.
    train_mse
        The mean squared error on the rows that the optimizer used, which may be a sample.
    """

    step: int
    parameters: Parameters
    train_mse: float


@dataclass(frozen=True)
class Objective:
    """The loss mean(precision · (f(x) − y)²) + l2 · ‖weights‖².

    Attributes
    ----------
    template
        A network of the shape that the parameters belong to. Its own values are not used.
    rows
        The rows to fit.
    l2
        The coefficient of the penalty. Biases are not penalised.
    """

    template: LayeredNetwork
    rows: Rows
    l2: float = 0.0

    @cached_property
    def precision(self) -> PerRow:
        """Each row's weight in the loss."""
        return NORMAL.working_response(self.rows).precision

    @cached_property
    def decay(self) -> Parameters:
        """Each parameter's coefficient in the penalty."""
        leaves = jax.tree.leaves_with_path(self.template)
        is_weight = np.concatenate([np.full(leaf.size, path[-1].name == "weight") for path, leaf in leaves])
        return self.l2 * is_weight

    def penalty(self, parameters: Parameters) -> float:
        """Return l2 · ‖weights‖²."""
        return float(self.decay @ parameters**2)

    def residuals(self, parameters: Parameters) -> PerRow:
        """Return √precision · (f(x) − y)."""
        predicted = unflatten(self.template, parameters).predict(self.rows.x)
        return np.sqrt(self.precision) * (predicted - self.rows.y)

    def rmse(self, parameters: Parameters) -> float:
        """Return the root mean square of the residuals."""
        return float(np.sqrt(np.mean(self.residuals(parameters) ** 2)))

    def value_and_gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        """Return the loss, including the penalty, and its gradient."""
        of_block = partial(_error_block, unflatten(self.template, parameters))
        weights = self.precision / len(self.rows)  # The rows that pad the last block get a weight of zero.
        errors, gradients = zip(*map_blocks(of_block, self.rows.x, self.rows.y, weights), strict=True)
        return float(sum(errors)) + self.penalty(parameters), sum(gradients) + 2 * self.decay * parameters

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        """Return the derivatives of the residuals."""
        jacobian = map_rows(partial(_jacobian_block, unflatten(self.template, parameters)), self.rows.x)
        jacobian *= np.sqrt(self.precision)[:, None]
        return jacobian


def weighted_error_and_gradient(
    network: LayeredNetwork, x: RowInputs, y: RowValues, weights: RowValues
) -> tuple[Float[Array, ""], Float[Array, " parameters"]]:
    """Return Σ weights · (f(x) − y)² and its gradient in the parameters, inside a JAX computation.

    Each chunk of rows goes forward and backward while it is still in the cache.
    """

    @jax.value_and_grad
    def error(network: LayeredNetwork, x: Array, y: Array, weights: Array) -> Float[Array, ""]:
        return weights @ (network(x) - y) ** 2

    def add_chunk(total: PyTree, chunk: list[Array]) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, total, error(network, *chunk)), None

    chunks = [in_chunks(array, network.numbers_per_row) for array in (x, y, weights)]
    (value, gradient), _ = jax.lax.scan(add_chunk, jax.tree.map(jnp.zeros_like, (0.0, network)), chunks)
    return value, ravel_pytree(gradient)[0]


_error_block = jit(weighted_error_and_gradient)


@jit
def _jacobian_block(network: LayeredNetwork, x: RowInputs) -> Float[Array, "rows parameters"]:
    def chunk_jacobian(chunk: Float[Array, "chunk inputs"]) -> Float[Array, "chunk parameters"]:
        return jnp.hstack([leaf.reshape(len(chunk), -1) for leaf in jax.tree.leaves(network.jacobian(chunk))])

    return jax.lax.map(chunk_jacobian, in_chunks(x, network.numbers_per_row)).reshape(len(x), -1)


def add_anchor_rows(rows: Rows, anchor: float, rng: np.random.Generator) -> Rows:
    """Return the rows, shuffled together with random points of the unit box that carry the penalty.

    The paper's terms are integrals over the whole unit box, and a table's rows fill little of it. Elsewhere
    the network is free, and what it does there enters every term. So the loss gains

        anchor · E[(f(u) − additive(u))²]

    for u uniform in the box, where `additive` is a least-squares fit to the rows with one cubic for each
    input. The penalty is a squared error like any other, so it is added to the loss as extra rows.

    Parameters
    ----------
    rows
        The training rows.
    anchor
        The points' total weight, relative to that of the rows. At 0, the rows are returned as they are.
    rng
        Source of the points.
    """
    if not anchor:
        return rows
    root_weight = np.sqrt(rows.weight)
    coefficients = np.linalg.lstsq(root_weight[:, None] * _additive_design(rows.x), root_weight * rows.y)[0]
    points = rng.random((_N_POINTS, rows.x.shape[1]))
    y = np.r_[rows.y, _additive_design(points) @ coefficients]
    weight = np.r_[rows.weight, np.full(_N_POINTS, anchor * rows.weight.sum() / _N_POINTS)]
    return Rows.from_arrays(np.r_[rows.x, points], y, weight).sample()


def _additive_design(x: Points) -> Float[np.ndarray, "rows features"]:
    """Return an intercept, and each input's Legendre polynomials."""
    return np.c_[np.ones(len(x)), legvander(2 * x - 1, _DEGREE)[..., 1:].reshape(len(x), -1)]
