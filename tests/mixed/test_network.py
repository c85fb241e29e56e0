"""The fast path against nested `jax.grad`, and the closed-form integrals against quadrature."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers import ByQuadrature, assert_close, compiled_quickly, random_network

from nanova.base.protocols import subsets
from nanova.data.rows import Rows
from nanova.mixed.nested import nested_derivative
from nanova.mixed.objective import Objective, flatten

pytestmark = pytest.mark.usefixtures("float64")

SMOOTH = ("sigmoid", "swish", "rep")


@pytest.mark.parametrize(
    ("activation", "depth", "n_inputs"),
    [
        *((activation, depth, 3) for activation in SMOOTH for depth in (1, 2, 3)),
        ("sigmoid", 2, 1),
        ("swish", 3, 2),
        ("gelu", 2, 3),
        ("sigmoid", 3, 4),
        ("sigmoid", 2, 5),
    ],
)
def test_values_gradients_and_jacobians_equal_nested_grad(activation, depth, n_inputs):
    network = random_network(n_inputs, depth, activation, gain=3.0)
    network.layers[-1].bias[:] = 0  # It would hide errors in a small derivative.
    rng = np.random.default_rng(1)
    x = rng.random((7, n_inputs))
    values, by_row = compiled_quickly(jax.vmap(jax.value_and_grad(nested_derivative), (None, 0)))(network, x)
    jacobian = np.hstack([leaf.reshape(len(x), -1) for leaf in jax.tree.leaves(by_row)])
    y = np.asarray(values) * rng.normal(size=len(x))
    objective, residuals = Objective(network, Rows.from_arrays(x, y)), np.asarray(values) - y

    loss, gradient = objective.value_and_gradient(flatten(network))

    assert_close(network.predict(x), values)
    assert_close(objective.jacobian(flatten(network))[:, :-1], jacobian[:, :-1], 1e-4)  # It is in float32.
    assert_close(loss, np.mean(residuals**2))
    assert_close(gradient[:-1], 2 * residuals @ jacobian[:, :-1] / len(x))
    assert_close(gradient[-1], 2 * residuals.mean())
    slopes = compiled_quickly(jax.vmap(jax.grad(nested_derivative, 1), (None, 0)))(network, x)
    assert_close(compiled_quickly(jax.grad(lambda x: network(x).sum()))(x), slopes)


@pytest.mark.parametrize(
    ("activation", "depth", "n_nodes", "tolerance"),
    [("sigmoid", 1, 30, 1e-9), ("sigmoid", 2, 30, 1e-9), ("swish", 3, 30, 1e-9), ("rep", 1, 80, 1e-3)],
)
def test_integrals_equal_quadrature(activation, depth, n_nodes, tolerance):
    """Quadrature converges slowly across the kinks that rep leaves in f."""
    network = random_network(3, depth, activation, gain=3.0 if depth == 1 else 2.0)
    network.layers[-1].bias[:] = 1e-3
    x, oracle = np.random.default_rng(2).random((3, 3)), ByQuadrature(network.predict, 3, n_nodes)
    for subset in subsets(3):
        assert_close(network.integral(x, subset), oracle.integral(x, subset), tolerance)


def test_an_integral_does_not_read_missing_inputs():
    network, x = random_network(3), np.random.default_rng(0).random((5, 3))
    holed = np.where([False, True, False], np.nan, x)
    np.testing.assert_array_equal(network.integral(holed, (0, 2)), network.integral(x, (0, 2)))


def test_a_rows_prediction_does_not_depend_on_its_block():
    network, x = random_network(3), np.random.default_rng(0).random((1103, 3))
    assert_close(network.predict(x)[::-1], network.predict(x[::-1]), 1e-14)
    assert network.predict(x[:0]).shape == (0,)


def test_relu_predicts_a_constant_and_says_why():
    network, x = random_network(3, activation="relu"), np.random.default_rng(0).random((9, 3))
    assert_close(network.predict(x), jax.vmap(partial(nested_derivative, network))(x))
    assert np.ptp(network.predict(x)) == 0
    assert "zero almost everywhere" in network.obstacle
    assert random_network(1, activation="relu").obstacle is None
