"""The loss that the optimizers minimise, as a function of one flat vector of a network's parameters."""

from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from nanova.base.errors import InputError
from nanova.base.protocols import PerRow
from nanova.data.rows import Rows
from nanova.inference.levenberg_marquardt import Linearisation, Parameters
from nanova.inference.likelihood import NORMAL
from nanova.mixed.blocks import in_chunks, jax_settings, jit, map_blocks, on_gpu
from nanova.mixed.layers import LayeredNetwork, RowInputs, RowValues


def flatten(network: PyTree, xp: ModuleType = np) -> Any:
    """Return all of a network's weights and biases as one vector, of NumPy or of the module `xp`."""
    return xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(network)])


def unflatten(template: LayeredNetwork, parameters: Parameters | Array) -> LayeredNetwork:
    """Return a network of the template's shape with these parameters. It is the inverse of `flatten`."""
    leaves, structure = jax.tree.flatten(template)
    bounds = np.cumsum([0, *(leaf.size for leaf in leaves)])
    pieces = [parameters[bounds[n] : bounds[n + 1]].reshape(leaf.shape) for n, leaf in enumerate(leaves)]
    return jax.tree.unflatten(structure, pieces)


class Penalty(Protocol):
    """A term that the user adds to the loss, as a function of the network."""

    def traced(self, network: LayeredNetwork) -> Float[Array, ""]:
        """Return its value, inside a JAX computation."""

    def linearised(self, network: LayeredNetwork, around: LayeredNetwork) -> Float[Array, ""]:
        """Return its value if the network's outputs were linear in the parameters, as they are near `around`.

        The Hessian of this is the penalty's Gauss–Newton matrix.
        """


@dataclass(frozen=True)
class Objective:
    """The loss mean(precision · (f(x) − y)²) + l2 · ‖weights‖² + the user's penalty.

    Attributes
    ----------
    template
        A network of the shape that the parameters belong to.
    rows
        The rows to fit.
    l2
        The coefficient of the penalty. Biases are not penalised.
    user_penalty
        A further term, if there is one.
    """

    template: LayeredNetwork
    rows: Rows
    l2: float = 0.0
    user_penalty: Penalty | None = None

    @cached_property
    def precision(self) -> PerRow:
        """Each row's weight in the loss."""
        return NORMAL.working_response(self.rows).precision

    @cached_property
    def decay(self) -> Parameters:
        """Each parameter's coefficient in the penalty."""
        return self.l2 * self.template.relative_decay

    def penalty(self, parameters: Parameters) -> float:
        """Return all of the loss but the error."""
        return float(self.decay @ parameters**2) + self.user_penalty_at(parameters)

    def user_penalty_at(self, parameters: Parameters) -> float:
        """Return the user's penalty, or 0 if there is none."""
        if not self.user_penalty:
            return 0.0
        with jax_settings():
            return float(_penalty(self.user_penalty, unflatten(self.template, parameters)))

    def residuals(self, parameters: Parameters) -> PerRow:
        """Return √precision · (f(x) − y)."""
        predicted = unflatten(self.template, parameters).predict(self.rows.x)
        return np.sqrt(self.precision) * (predicted - self.rows.y)

    def rmse(self, parameters: Parameters) -> float:
        """Return the root mean square of the residuals."""
        return float(np.sqrt(np.mean(self.residuals(parameters) ** 2)))

    def value_and_gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        """Return the loss, including the penalty, and its gradient."""
        network = unflatten(self.template, parameters)
        weights = self.precision / len(self.rows)  # The rows that pad the last block get a weight of zero.
        parts = map_blocks(partial(_error_block, network), self.rows.x, self.rows.y, weights)
        if self.user_penalty:
            with jax_settings():
                parts.append(jax.device_get(_penalty_and_gradient(self.user_penalty, network)))
            if np.isfinite(parts[-1][0]):
                _require_finite(flatten(parts[-1][1]))
        values, gradients = zip(*parts, strict=True)
        value = float(sum(values) + self.decay @ parameters**2)
        return value, sum(map(flatten, gradients)) + 2 * self.decay * parameters

    def jacobian(self, parameters: Parameters) -> Float[np.ndarray, "rows parameters"]:
        """Return the derivatives of the residuals, to the precision of float32."""
        of_block = partial(_jacobian_block, unflatten(self.template, parameters))
        return np.concatenate(map_blocks(of_block, self.rows.x, np.sqrt(self.precision)), dtype=float)[
            : len(self.rows)
        ]

    def linearise(self, parameters: Parameters) -> Linearisation:
        """Return what a Gauss–Newton step needs. A GPU also multiplies the Jacobian by itself."""
        network = unflatten(self.template, parameters)
        if on_gpu():
            blocks = map_blocks(partial(_jacobian_and_gram, network), self.rows.x, np.sqrt(self.precision))
            jacobians, grams = zip(*blocks, strict=True)
            linear = Linearisation(
                np.vstack(jacobians)[: len(self.rows)], np.sum(grams, axis=0) / len(self.rows)
            )
        else:
            linear = Linearisation.at(self, parameters)
        if not self.user_penalty:
            return linear
        with jax_settings():
            gradient, curvature = jax.device_get(_penalty_expansion(self.user_penalty, network))
        _require_finite(gradient + curvature.diagonal())
        return Linearisation(linear.jacobian, linear.gram + curvature / 2, gradient / 2)


def _require_finite(derivatives: np.ndarray) -> None:
    """Otherwise no step would be found, and the training would seem to have converged."""
    if not np.isfinite(derivatives).all():
        raise InputError(
            "The penalty's derivatives are not finite. A square root or a norm has none at zero: use its "
            "square, or add a small number inside it."
        )


def weighted_error_and_gradient(
    network: LayeredNetwork, x: RowInputs, y: RowValues, weights: RowValues
) -> tuple[Float[Array, ""], LayeredNetwork]:
    """Return Σ weights · (f(x) − y)² and its gradient in the parameters, inside a JAX computation.

    Each chunk of rows goes forward and backward while it is still in the cache.
    """

    @jax.value_and_grad
    def error(network: LayeredNetwork, x: Array, y: Array, weights: Array) -> Float[Array, ""]:
        return weights @ (network(x) - y) ** 2

    def add_chunk(total: PyTree, chunk: list[Array]) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, total, error(network, *chunk)), None

    chunks = [in_chunks(array, network.numbers_per_row) for array in (x, y, weights)]
    return jax.lax.scan(add_chunk, jax.tree.map(jnp.zeros_like, (0.0, network)), chunks)[0]


_error_block = jit(weighted_error_and_gradient)


def _jacobian(network: LayeredNetwork, x: RowInputs, scale: RowValues) -> Float[Array, "rows parameters"]:
    """It only sets a step's direction, and float64 judges the step. So float32 does, in half the time."""
    network, x, scale = jax.tree.map(lambda array: array.astype(jnp.float32), (network, x, scale))

    def chunk_jacobian(chunk: Float[Array, "chunk inputs"]) -> Float[Array, "chunk parameters"]:
        return jnp.hstack([leaf.reshape(len(chunk), -1) for leaf in jax.tree.leaves(network.jacobian(chunk))])

    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        jacobian = jax.lax.map(chunk_jacobian, in_chunks(x, network.numbers_per_row))
        return scale[:, None] * jacobian.reshape(len(x), -1)


_jacobian_block = jit(_jacobian)


@jit
def _jacobian_and_gram(network: LayeredNetwork, x: RowInputs, scale: RowValues) -> tuple[Array, Array]:
    jacobian = _jacobian(network, x, scale).astype(jnp.float64)  # Its square has eigenvalues down to 1e-14.
    return jacobian, jacobian.T @ jacobian


@partial(jit, static_argnums=0)
def _penalty(penalty: Penalty, network: LayeredNetwork) -> Array:
    return penalty.traced(network)


@partial(jit, static_argnums=0)
def _penalty_and_gradient(penalty: Penalty, network: LayeredNetwork) -> tuple[Array, LayeredNetwork]:
    return jax.value_and_grad(penalty.traced)(network)


@partial(jit, static_argnums=0)
def _penalty_expansion(penalty: Penalty, network: LayeredNetwork) -> tuple[Array, Array]:
    """Return the penalty's gradient, and its Gauss–Newton matrix."""
    gradient = jax.grad(lambda parameters: penalty.linearised(unflatten(network, parameters), network))
    slope, along = jax.linearize(gradient, flatten(network, jnp))
    return slope, jax.vmap(along)(jnp.eye(len(slope)))
