"""Make a network monotone in some inputs, by construction and at every value of the other inputs.

Every term that involves such an input A is replaced. With ramps S_i that rise from 0 to 1 between adjacent
knots, and hat functions H_j that are never negative, the replacement is

    Σ_i S_i(A) · (d_i + Σ_k Σ_j w_ikj · H_j(x_k)),   with every d and w ≥ 0

So A keeps its main effect and its pairs, and loses its terms of three or more inputs. If x_k is monotone too,
the pair is made of S_i · S_j and −(1 − S_i) · (1 − S_j), which rise with both. The weights are fitted to the
unconstrained network's predictions by non-negative least squares.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.basis_functions import rank_positions
from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.hyperparameters import MONOTONE
from nanova.trainers.postprocess.average import average_networks
from nanova.trainers.problem import Problem

# Piecewise linear functions of one input, by their values at the knots of its axis.
_Functions = Float[np.ndarray, "knots functions"]
# One block of regressors, as functions by input. A pair's are all products of one function of each input.
_Block = Mapping[int, _Functions]
_FittedBlock = tuple[_Block, np.ndarray]  # With its coefficients.

_RIDGE = 1e-10
_MIN_SLOPE = 1e-9  # So that rounding cannot make a flat stretch go the wrong way.


class _Grid(NamedTuple):
    """The knots of one input in the replacement terms."""

    axis: Axis  # A polyline basis. Its knots include the others.
    pair_knots: np.ndarray
    main_knots: np.ndarray

    def hats(self) -> _Functions:
        return np.eye(self.axis.basis.size)

    def ramps(self, knots: np.ndarray) -> _Functions:
        return ((self.axis.basis.breaks[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)


def make_monotone(
    network: ProductNetwork, problem: Problem, error: float, rng: np.random.Generator
) -> ProductNetwork:
    """Return the nearest network that obeys the problem's monotone constraints.

    Parameters
    ----------
    network
        The unconstrained network.
    problem
        The problem that it was trained on. Its `monotone` has the sign of each constrained input.
    error
        The network's held-out RMSE. Pairs that are far smaller are dropped.
    rng
        Shuffles the rows' columns.
    """
    # The fit is made at the rows, and with less weight at shuffled rows, which cover empty regions.
    rows = problem.rows.sample(MONOTONE.n_rows)
    shuffled = rng.permuted(np.resize(rows.x, (MONOTONE.n_rows, rows.x.shape[1])), axis=0)
    x = np.vstack([rows.x, shuffled])
    information = problem.likelihood.fisher_information(rows)
    shuffled_weight = np.full(len(shuffled), MONOTONE.shuffled_weight / len(shuffled))
    weight = np.r_[information / information.sum(), shuffled_weight]

    rest = _integrate_out(network, problem.monotone)
    pairs = _strongest_pairs(network, problem, shuffled, error)
    terms = _fit_terms(network, problem, pairs, x, network.predict(x) - rest.predict(x), weight)
    return average_networks([rest, terms], [1, 1], problem, 0)


def _integrate_out(network: ProductNetwork, inputs: Collection[int]) -> ProductNetwork:
    """Remove every term that involves one of these inputs."""
    weights = network.weights
    additive = tuple(block * (k not in inputs) for k, block in enumerate(weights.additive))
    varying = tuple(weights.varying[n] * (k not in inputs) for n, k in enumerate(network.interacting))
    return network.with_weights(additive=additive, varying=varying)


def _strongest_pairs(network: ProductNetwork, problem: Problem, x: Points, error: float) -> list[Subset]:
    """Return the pairs with a monotone input that are worth keeping, by the size of their terms at x."""
    eligible = [k for k in network.interacting if len(problem.columns[k].levels) <= MONOTONE.max_levels]
    pairs = [pair for pair in combinations(eligible, 2) if problem.monotone.keys() & pair]
    sizes = network.terms(x, pairs).std(axis=0) if pairs else np.zeros(0)
    largest = np.argsort(-sizes)[: MONOTONE.max_pairs]
    return [pairs[n] for n in largest if sizes[n] > MONOTONE.min_pair_size * error]


def _fit_terms(
    network: ProductNetwork, problem: Problem, pairs: list[Subset], x: Points, target: PerRow, weight: PerRow
) -> ProductNetwork:
    """Fit the monotone inputs' main effects and these pairs to a target, and return them as a network."""
    signs = problem.monotone
    grids = [_make_grid(network, problem, k, len(pairs)) for k in range(network.n_inputs)]
    # A pair's regressors are not centred, so they add a main effect to its other input. To take that back,
    # that input gets a main effect of any sign.
    partners = sorted({k for pair in pairs for k in pair} - signs.keys())
    main_blocks = {k: grids[k].hats() for k in partners}
    main_blocks |= {k: sign * grids[k].ramps(grids[k].main_knots) for k, sign in signs.items()}
    pair_blocks = [block for pair in pairs for block in _pair_blocks(pair, grids, signs)]

    blocks = [{k: functions} for k, functions in main_blocks.items()] + pair_blocks
    designs = [np.ones((len(x), 1)), *(_design(block, grids, x) for block in blocks)]
    ends = np.cumsum([design.shape[1] for design in designs])
    solution = _partly_nonnegative_least_squares(np.hstack(designs), target, weight, ends[len(partners)])
    (offset,), *coefficients = np.split(solution, ends[:-1])

    # Each input's additive function, at its knots.
    additive = [np.zeros(grid.axis.basis.size) for grid in grids]
    for n, (k, functions) in enumerate(main_blocks.items()):
        additive[k] += functions @ coefficients[n]
    for k in signs:
        knots = grids[k].axis.basis.breaks
        extension = _extend_main_effect(network, problem, k, knots)
        additive[k] += extension
        offset -= extension[knots.searchsorted(problem.known_values[k].min())]
    fitted_pairs = list(zip(pair_blocks, coefficients[len(main_blocks) :], strict=True))
    return _build_network(grids, offset, additive, fitted_pairs)


def _make_grid(network: ProductNetwork, problem: Problem, k: int, n_pairs: int) -> _Grid:
    """Choose the knots of input k. They are spaced half by rank, and half by its main effect's change."""
    values, ranks = rank_positions(problem.known_values[k])
    variation = np.r_[0, np.abs(np.diff(_main_effect(network, k, values))).cumsum()]
    position = ranks + variation / (variation[-1] or 1)

    def spaced_knots(count: int) -> np.ndarray:
        chosen = position.searchsorted(np.linspace(0, position[-1], count))
        # A jump gets a knot on either side.
        jumps = chosen[np.diff(position, prepend=0)[chosen] > position[-1] / count / 2]
        return values[np.union1d(chosen, jumps - 1)]

    # The fewer the pairs, the more knots each may have.
    n_pair_knots = min(MONOTONE.pair_knots, int(np.sqrt(MONOTONE.max_weights / (n_pairs or 1))))
    n_levels = len(problem.columns[k].levels)
    knots = main_knots = pair_knots = np.arange(float(n_levels)) if n_levels else spaced_knots(n_pair_knots)
    if k in problem.monotone:
        budget = MONOTONE.max_weights // len(problem.monotone)
        n_main_knots = np.clip(budget, MONOTONE.pair_knots, MONOTONE.main_knots)
        main_knots = np.union1d(pair_knots, spaced_knots(n_main_knots))
        # Beyond the rows, the unconstrained network's knots are kept.
        breaks = network.axes[k].basis.breaks
        knots = np.union1d(main_knots, breaks[(breaks < main_knots[0]) | (breaks > main_knots[-1])])
    rule = QuadratureRule(*problem.marginals[k].quadrature(knots))
    axis = Axis.from_distribution(rule, Polyline(knots), np.zeros((len(knots), 0)))
    return _Grid(axis, pair_knots, main_knots)


def _main_effect(network: ProductNetwork, k: int, values: np.ndarray) -> np.ndarray:
    return network.axes[k].evaluate(values, network.main_effects[k]).mean(axis=1)


def _pair_blocks(pair: Subset, grids: Sequence[_Grid], signs: Mapping[int, int]) -> Iterator[_Block]:
    """Yield a pair's regressors: one block, or two if both of its inputs are monotone."""
    ramps = {k: grids[k].ramps(grids[k].pair_knots) for k in pair if k in signs}
    # A decreasing input has 1 − S in place of S, which is not negative either.
    ramps = {k: rising if signs[k] > 0 else 1 - rising for k, rising in ramps.items()}
    yield {k: ramps[k] if k in ramps else grids[k].hats() for k in pair}
    if len(ramps) == 2:
        j, k = pair
        yield {j: ramps[j] - 1, k: 1 - ramps[k]}


def _design(block: _Block, grids: Sequence[_Grid], x: Points) -> Float[np.ndarray, "rows regressors"]:
    """Evaluate a block's regressors. In an empty cell, a function takes its mean."""
    design = np.ones((len(x), 1))
    for k, functions in block.items():
        axis = grids[k].axis
        values = axis.mean(functions) + axis.evaluate(x[:, k], axis.centred(functions))
        design = (design[:, :, None] * values[:, None]).reshape(len(x), -1)
    return design


def _partly_nonnegative_least_squares(
    design: Float[np.ndarray, "rows regressors"], target: PerRow, weight: PerRow, n_free: int
) -> Float[np.ndarray, " regressors"]:
    """Solve weighted least squares in which all but the first `n_free` coefficients are non-negative.

    With the Cholesky factor R of the Gram matrix, the loss is ‖R·β − z‖² plus a constant. As R is upper
    triangular, its last rows are a problem in the constrained coefficients alone. Its first rows can then be
    solved exactly.
    """
    gram = design.T * weight @ design
    root = cholesky(gram + _RIDGE * np.eye(len(gram)))
    z = solve_triangular(root, weight * target @ design, trans="T")
    constrained = nnls(root[n_free:, n_free:], z[n_free:], maxiter=50 * len(gram))[0]
    free = solve_triangular(root[:n_free, :n_free], z[:n_free] - root[:n_free, n_free:] @ constrained)
    return np.r_[free, constrained]


def _extend_main_effect(network: ProductNetwork, problem: Problem, k: int, knots: np.ndarray) -> np.ndarray:
    """Return what to add to input k's fitted main effect, which is flat beyond the rows, at each knot.

    There, the unconstrained main effect is followed wherever it goes the right way.
    """
    sign = problem.monotone[k]
    values = problem.known_values[k]
    outside = (knots[1:] <= values.min()) | (knots[:-1] >= values.max())
    rises = (sign * np.diff(_main_effect(network, k, knots))).clip(0) * outside
    return sign * (np.r_[0, rises.cumsum()] + _MIN_SLOPE * knots)


def _build_network(
    grids: Sequence[_Grid], offset: float, additive: Sequence[np.ndarray], pairs: Sequence[_FittedBlock]
) -> ProductNetwork:
    """Write offset + Σ additive + Σ pairs as a product network.

    A pair Σ_ij w_ij · g_i(x_a) · h_j(x_b) becomes one unit g_i(x_a) · Σ_j w_ij · h_j(x_b) for each i in use.
    """
    axes = [grid.axis for grid in grids]
    offset += sum(axis.mean(values[:, None])[0] for axis, values in zip(axes, additive, strict=True))
    centred = tuple(axis.centred(values[:, None]) for axis, values in zip(axes, additive, strict=True))

    interacting = tuple(sorted({k for block, _ in pairs for k in block}))
    factors = {k: np.zeros((axes[k].basis.size, 0)) for k in interacting}  # At the knots, by unit.
    for block, coefficients in pairs:
        (a, g), (b, h) = block.items()
        w = coefficients.reshape(g.shape[1], -1)
        # Interacting inputs need a unit, so the first stays even if all its weights are zero.
        used = np.union1d(0, np.nonzero(w)[0])
        units = {a: g[:, used], b: h @ w[used].T}
        for k, earlier in factors.items():
            factors[k] = np.hstack([earlier, units.get(k, np.ones((len(earlier), len(used))))])

    means = [axes[k].mean(factors[k]) for k in interacting]
    constant = np.array(means)[:, None] if means else np.zeros((0, 1, 0))
    varying = []
    for k in interacting:
        # The features are the hat functions on the pair knots, so a factor's weights are its values there.
        knots = axes[k].basis.breaks
        pair_knots = grids[k].pair_knots
        hats = np.transpose([np.interp(knots, pair_knots, peak) for peak in np.eye(len(pair_knots))])
        axes[k] = replace(axes[k], feature_coefficients=axes[k].centred(hats))
        varying.append(factors[k][knots.searchsorted(pair_knots)][:, None])
    weights = Weights(np.array([offset]), centred, constant, tuple(varying))
    return ProductNetwork(tuple(axes), interacting, 2, weights)
