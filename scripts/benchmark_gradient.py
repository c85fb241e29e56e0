"""Time one loss and gradient of the mixed-derivative network, beside nested `jax.grad`.

Both sides get the same rows, weights and cores, in float64, and must agree before they are timed.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from tabulate import tabulate

from nanova.data.rows import Rows
from nanova.mixed.nested import nested_derivative
from nanova.mixed.network import MixedNetwork
from nanova.mixed.objective import Objective, flatten
from nanova.mixed.settings import Mixed

CALLS_PER_TURN = 5

LossAndGradient = Callable[[], tuple[float, np.ndarray]]


def nested(network: MixedNetwork, rows: Rows) -> LossAndGradient:
    @jax.jit
    @jax.value_and_grad
    def loss(network: MixedNetwork, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.mean((jax.vmap(partial(nested_derivative, network))(x) - y) ** 2)

    def evaluate() -> tuple[float, np.ndarray]:
        value, gradient = loss(network, rows.x, rows.y)
        return float(value), flatten(gradient)

    return evaluate


def seconds(function: LossAndGradient) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def compare(n_inputs: int, n_rows: int, n_turns: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    rows = Rows.from_arrays(rng.random((n_rows, n_inputs)), rng.random(n_rows))
    network = Mixed().start(rows, "sigmoid", rng)
    ours = partial(Objective(network, rows).value_and_gradient, flatten(network))
    theirs = nested(network, rows)
    first = np.array([seconds(ours), seconds(theirs)])
    for actual, expected in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9 * np.abs(expected).max())
    # The sides take turns, to share any drift of the machine. A turn is several calls, as in training.
    turns = [
        [seconds(side) for side in (ours, theirs) for _ in range(CALLS_PER_TURN)] for _ in range(n_turns)
    ]
    later = np.median(np.reshape(turns, (n_turns, 2, CALLS_PER_TURN)), axis=(0, 2))
    return {
        "K": n_inputs,
        "jets (s)": later[0],
        "nested (s)": later[1],
        "speed-up": later[1] / later[0],
        "jets compile (s)": first[0] - later[0],
        "nested compile (s)": first[1] - later[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, nargs="+", default=range(3, 9), help="the values of K")
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    with jax.enable_x64(True):
        results = [compare(n_inputs, arguments.rows, arguments.turns) for n_inputs in arguments.inputs]
    print(tabulate(results, "keys", "github", floatfmt=".3g"))


if __name__ == "__main__":
    main()
