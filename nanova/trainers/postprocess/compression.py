"""Approximate a product network of many draws or units by one of few units, which predicts faster.

The network's products are a tensor in the inputs' features, written as a sum of rank-one units (a CP
decomposition). Under independent inputs, the squared distance between two such tensors follows from products
of Gram matrices. So alternating least squares can lower the rank without any rows.
"""

import math
from itertools import accumulate

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag, cho_factor, cho_solve, cholesky, solve_triangular

from nanova.base.protocols import Points
from nanova.data.rows import Rows
from nanova.inference.posterior import Uncertainty
from nanova.product.evaluation import Factors
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS

_RANKS = (128, 256)  # That `compress_network` tries.
_SLACK_BY_RANK = {16: 1, 48: 1, 128: 2}  # That `compress_to_tolerance` tries, with factors on the tolerance.
_MAX_TEST_ROWS = 500
_SWEEPS = 8
_RIDGE = 1e-8


def compress_network(
    network: ProductNetwork,
    uncertainty: Uncertainty[ProductNetwork],
    rows: Rows,
    rng: np.random.Generator,
    max_weights: int = LIMITS.weights,
) -> ProductNetwork:
    """Compress a network as far as its predictions change little beside their uncertainty.

    Parameters
    ----------
    network
        The network to compress.
    uncertainty
        Changes are measured in its predictive standard deviations.
    rows
        Changes must be small at these rows, and at points whose inputs are drawn from them independently.
    rng
        Source of those points, and of the units that the compression starts from.
    max_weights
        A hard limit on the number of weights in the result's products.

    Returns
    -------
    ProductNetwork
        The smallest candidate that is close enough. If none is, the network itself, or if that exceeds the
        limit, the largest approximation within it.
    """
    x = _test_points(rows, rng)
    original = network.predict(x)
    std = uncertainty.predictive_std(x)
    n_units = network.n_draws * network.rank
    max_rank = max_weights // (1 + sum(1 + len(weights) for weights in network.weights.varying))
    for rank in _RANKS:
        if rank <= min(max_rank, n_units / 2):
            smaller = compress_to_rank(network, rank, rng)
            changes = np.reshape((smaller.predict(x) - original) / std, (2, -1))  # By kind of point.
            tolerance = ENSEMBLE.compression_tolerance * rank / _RANKS[-1]
            if np.sqrt(np.mean(changes**2, axis=1)).max() <= tolerance:
                return smaller
    return network if n_units <= max_rank else compress_to_rank(network, max_rank, rng)


def compress_to_tolerance(
    network: ProductNetwork, rows: Rows, tolerance: float, rng: np.random.Generator
) -> ProductNetwork:
    """Compress a network to very few units, as far as its predictions stay within a tolerance.

    Parameters
    ----------
    network
        The network to compress.
    rows
        The change is measured at these rows, and at points whose inputs are drawn from them independently.
    tolerance
        The largest standard deviation of the change. The largest candidate is allowed twice as much.
    rng
        Source of those points, and of the units that the compression starts from.

    Returns
    -------
    ProductNetwork
        The smallest candidate that is close enough, or else the network itself. That can happen if some of
        its units cancel each other.
    """
    x = _test_points(rows, rng)
    original = network.predict(x)
    for rank, slack in _SLACK_BY_RANK.items():
        if rank < network.n_draws * network.rank:
            smaller = compress_to_rank(network, rank, rng)
            if np.std(smaller.predict(x) - original) <= slack * tolerance:
                return smaller
    return network


def compress_to_rank(network: ProductNetwork, rank: int, rng: np.random.Generator) -> ProductNetwork:
    """Approximate the mean of a network's draws by a single draw with this many units.

    The overall mean and the main effects stay exact, since the additive part makes up what the products lose.
    """
    _, _, constant, varying = network.weights
    # These roots whiten the features, so that inner products of functions become those of their weights.
    covariances = [network.axes[k].covariance for k in network.interacting]
    roots = [block_diag(1, cholesky(matrix + _RIDGE * np.eye(len(matrix)))) for matrix in covariances]
    factors = [
        root @ np.concatenate([means[None], weights]).reshape(len(root), -1)
        for root, means, weights in zip(roots, constant, varying, strict=True)
    ]
    factors[0] /= network.n_draws
    factors = _alternating_least_squares(factors, rank, rng)
    factors = [solve_triangular(root, factor) for root, factor in zip(roots, factors, strict=True)]
    constant = np.array([factor[:1] for factor in factors])
    varying = tuple(factor[1:, None].copy() for factor in factors)
    effects = [effect.mean(axis=1, keepdims=True) for effect in network.main_effects]
    return network.with_products(constant, varying, network.means.mean(keepdims=True), effects)


def _test_points(rows: Rows, rng: np.random.Generator) -> Points:
    """Return some of the rows, followed by the same number with each column shuffled independently."""
    x = rows.sample().x[:: math.ceil(len(rows) / _MAX_TEST_ROWS)]
    return np.vstack([x, rng.permuted(x, axis=0)])


def _alternating_least_squares(factors: list[Factors], rank: int, rng: np.random.Generator) -> list[Factors]:
    """Approximate a sum of rank-one units by `rank` units, improving one input's factor at a time.

    With A the old factors, scaled to unit length, and B the new ones, the best B_k for input k solves

        B_k · Π_{j≠k} (B_jᵀ B_j) = A_k · sizes · Π_{j≠k} (A_jᵀ B_j),   Π taken entry by entry

    For complex factors, each B_j on the right of an inner product is conjugated.
    """
    inputs = range(len(factors))
    sizes = np.prod([_column_norms(factor) for factor in factors], axis=0)
    old = [factor / _column_norms(factor) for factor in factors]
    # Start from old units, drawn without replacement with probabilities in proportion to their sizes.
    chosen = np.argsort(rng.exponential(size=len(sizes)) / sizes)[:rank]
    new = [factor[:, chosen] for factor in old]

    def inner_products(k: int) -> np.ndarray:
        """Return A_kᵀ B_k, stacked above B_kᵀ B_k."""
        return np.hstack([old[k], new[k]]).T @ new[k].conj()

    grams = [inner_products(k) for k in inputs]
    # If most units are kept, the start is already good.
    n_sweeps = _SWEEPS if 2 * rank <= len(sizes) else _SWEEPS // 2
    for _ in range(n_sweeps):
        # The products of the Gram matrices before each input, and after it.
        before = np.ones_like(grams[0])
        after = list(accumulate([np.ones(1), *grams[:0:-1]], np.multiply))
        for k in inputs:
            old_by_new, new_by_new = np.split(before * after.pop(), [len(sizes)])
            root = cho_factor(new_by_new.T + _RIDGE * np.eye(rank), check_finite=False)
            solution = cho_solve(root, old_by_new.T @ (old[k] * sizes).T, check_finite=False).T
            new_sizes = _column_norms(solution)
            new[k] = solution / new_sizes
            grams[k] = inner_products(k)
            before *= grams[k]
    return [*new[:-1], new[-1] * new_sizes]


def _column_norms(factor: Factors) -> Float[np.ndarray, " units"]:
    return np.linalg.norm(factor, axis=0).clip(1e-100)
