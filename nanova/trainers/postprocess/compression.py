"""The mean of many draws or members as one network of few units, so that it predicts quickly.

The products are a tensor in the inputs' features, and under independent inputs the squared distance between
two such tensors is a product of Gram matrices. So alternating least squares needs no rows.
"""

from itertools import accumulate

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag, cho_factor, cho_solve, cholesky, solve_triangular

from nanova.base.protocols import Points
from nanova.data.rows import Rows
from nanova.inference.posterior import Uncertainty
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS

_RANKS, _FEW_UNITS = (128, 256), {16: 1, 48: 1, 128: 2}
_SWEEPS, _RIDGE = 8, 1e-8
_ROWS = 500

Block = Float[np.ndarray, "1+features units"]


def compress_network(
    network: ProductNetwork,
    uncertainty: Uncertainty[ProductNetwork],
    rows: Rows,
    rng: np.random.Generator,
    max_weights: int = LIMITS.weights,
) -> ProductNetwork:
    """The network with the fewest units that hardly change the predictions: at these rows, or at independent
    inputs. If nothing smaller will do, it stays as it is, or as large as the limit allows."""
    x = _probes(rows, rng)
    n_units, wanted, spread = (
        network.n_draws * network.rank,
        network.predict(x),
        uncertainty.predictive_std(x),
    )
    most = max_weights // sum((1 + len(weights) for weights in network.weights.varying), 1)
    for rank in (rank for rank in _RANKS if rank <= min(most, n_units / 2)):
        smaller = compress_to_rank(network, rank, rng)
        gaps = np.reshape((smaller.predict(x) - wanted) / spread, (2, -1))
        if np.sqrt(np.mean(gaps**2, axis=1)).max() <= ENSEMBLE.compression_tolerance * rank / _RANKS[-1]:
            return smaller
    return network if n_units <= most else compress_to_rank(network, most, rng)


def compress_to_tolerance(
    network: ProductNetwork, rows: Rows, tolerance: float, rng: np.random.Generator
) -> ProductNetwork:
    """The network with the fewest units that keep to this RMS error. The most of them may leave more.

    Units that cancel each other may defeat the compression, and the network then stays as it is.
    """
    wanted = network.predict(x := _probes(rows, rng))
    for rank, slack in _FEW_UNITS.items():
        if rank < network.n_draws * network.rank:
            smaller = compress_to_rank(network, rank, rng)
            if np.std(smaller.predict(x) - wanted) <= slack * tolerance:
                return smaller
    return network


def _probes(rows: Rows, rng: np.random.Generator) -> Points:
    """Some of the rows, and as many points at which the inputs are independent."""
    x = rows.sample().x[:: -(-len(rows) // _ROWS)]
    return np.vstack([x, rng.permuted(x, axis=0)])


def compress_to_rank(network: ProductNetwork, rank: int, rng: np.random.Generator) -> ProductNetwork:
    """The additive part takes up what the products lose of the mean and the main effects."""
    _, _, constant, varying = network.weights
    covariances = (network.axes[k].covariance for k in network.interacting)
    roots = [block_diag(1, cholesky(matrix + _RIDGE * np.eye(len(matrix)))) for matrix in covariances]
    blocks = [
        root @ np.concatenate([c[None], v]).reshape(len(root), -1)
        for root, c, v in zip(roots, constant, varying, strict=True)
    ]
    blocks[0] /= network.n_draws
    fewer = list(map(solve_triangular, roots, _alternate(blocks, rank, rng)))
    products = np.array([block[:1] for block in fewer]), tuple(block[1:, None].copy() for block in fewer)
    effects = [effect.mean(axis=1, keepdims=True) for effect in network.main_effects]
    return network.with_products(*products, network.means.mean(keepdims=True), effects)


def _alternate(blocks: list[Block], rank: int, rng: np.random.Generator) -> list[Block]:
    """Alternating least squares, starting from units that are drawn by their sizes.

    With A the old factors and B the new ones, both in orthonormal features, input k's best B_k solves

        B_k · Π_{j≠k} (B_jᵀ B_j) = A_k · sizes · Π_{j≠k} (A_jᵀ B_j),   Π taken entry by entry
    """

    def norms(block: Block) -> np.ndarray:
        return np.linalg.norm(block, axis=0).clip(1e-100)

    lengths = list(map(norms, blocks))
    sizes, units = np.prod(lengths, axis=0), list(map(np.divide, blocks, lengths))
    chosen = np.argsort(rng.exponential(size=len(sizes)) / sizes)[:rank]
    fewer = [unit[:, chosen] for unit in units]

    def overlaps(k: int) -> np.ndarray:
        """The inner products of input k's new factors with the old ones, and below those with each other."""
        return np.hstack([units[k], fewer[k]]).T @ fewer[k]

    inputs, scale = range(len(blocks)), np.ones(rank)
    known = [overlaps(k) for k in inputs]
    for _ in range(_SWEEPS if 2 * rank <= len(sizes) else _SWEEPS // 2):  # Most units then start in place.
        before, after = np.ones_like(known[0]), list(accumulate([np.ones(1), *known[:0:-1]], np.multiply))
        for k in inputs:
            old, new = np.split(before * after.pop(), [len(sizes)])
            root = cho_factor(new + _RIDGE * np.eye(rank), check_finite=False)
            block = cho_solve(root, old.T @ (units[k] * sizes).T, check_finite=False).T
            fewer[k] = block / (scale := norms(block))
            known[k] = overlaps(k)
            before *= known[k]
    return [*fewer[:-1], fewer[-1] * scale]
