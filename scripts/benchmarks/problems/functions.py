"""Test functions on the unit cube, and exact Sobol indices by quadrature."""

from collections.abc import Callable

import numpy as np
from scipy.special import roots_sh_legendre

Function = Callable[[np.ndarray], np.ndarray]

_GRID_POINTS = 5e6
_MOST_NODES = 40
_G_WEIGHTS = np.r_[0, 1, 4.5, 9, [99] * 96]


def friedman(x: np.ndarray) -> np.ndarray:
    """Friedman 1, which uses the first five inputs."""
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]


def ishigami(x: np.ndarray) -> np.ndarray:
    """Ishigami's function of three inputs, with a = 7 and b = 0.1."""
    a, b, c = (np.pi * (2 * x - 1)).T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def sobol_g(x: np.ndarray) -> np.ndarray:
    """Sobol's G function of up to 100 inputs, of which the first four matter."""
    weights = _G_WEIGHTS[: x.shape[1]]
    return ((np.abs(4 * x - 2) + weights) / (1 + weights)).prod(axis=1)


def sobol_g_indices() -> np.ndarray:
    """Return the first-order and total indices of `sobol_g` with 100 inputs, in closed form."""
    first = 1 / (3 * (1 + _G_WEIGHTS) ** 2)
    total = first * (1 + first).prod() / (1 + first)
    return np.array([first, total]) / ((1 + first).prod() - 1)


def partial_variances(function: Function, n_inputs: int, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Integrate a function of uniform inputs, with one output or several, on a Gauss–Legendre grid.

    Returns
    -------
    partial
        Var E[f | xₖ] and Var f − Var E[f | all but xₖ], with the shape (2, inputs, outputs).
    variance
        Var f, for each output.
    """
    nodes, weights = roots_sh_legendre(n_nodes)
    points = np.stack(np.meshgrid(*[nodes] * n_inputs, indexing="ij"), axis=-1).reshape(-1, n_inputs)
    values = function(points).T.reshape(
        -1, *[n_nodes] * n_inputs
    )  # An axis for the outputs, then the inputs.

    def mean(array: np.ndarray, n_kept: int = 0) -> np.ndarray:
        while array.ndim > 1 + n_kept:
            array = array @ weights
        return array

    values = values - mean(values).reshape(-1, *[1] * n_inputs)
    axes = range(1, n_inputs + 1)
    first = [mean(mean(np.moveaxis(values, axis, 1), n_kept=1) ** 2) for axis in axes]
    others = [mean((np.moveaxis(values, axis, -1) @ weights) ** 2) for axis in axes]
    variance = mean(values**2)
    return np.array([first, variance - others]), variance


def exact_indices(function: Function, n_inputs: int, n_idle: int = 0) -> np.ndarray:
    """Return the first-order and total indices of one output, with zeros for `n_idle` further inputs."""
    n_nodes = min(_MOST_NODES, int(_GRID_POINTS ** (1 / n_inputs)))
    partial, variance = partial_variances(function, n_inputs, n_nodes)
    return np.pad((partial / variance)[..., 0], ((0, 0), (0, n_idle)))
