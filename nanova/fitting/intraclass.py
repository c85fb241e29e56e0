"""How alike the values within a cluster are: a one-way analysis of variance."""

import numpy as np
from jaxtyping import Int
from scipy.special import fdtrc

from nanova.base.protocols import PerRow


def intraclass(values: PerRow, cluster: Int[np.ndarray, " rows"]) -> tuple[float, float]:
    """The share of the variance that lies between the clusters, and the chance of so much by accident."""
    _, cluster, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    if not 2 <= len(sizes) <= len(values) / 1.5:
        return 0.0, 1.0
    means, degrees = np.bincount(cluster, values) / sizes, (len(sizes) - 1, len(values) - len(sizes))
    between = sizes @ (means - values.mean()) ** 2 / degrees[0]
    within = np.sum((values - means[cluster]) ** 2) / degrees[1] + 1e-12 * between + 1e-300
    size = (len(values) - sizes @ sizes / len(values)) / degrees[0]
    return (between - within) / (between + (size - 1) * within), fdtrc(*degrees, between / within)


def n_independent(cluster: Int[np.ndarray, " rows"], *values: PerRow) -> int:
    """The number of independent rows that would say as much about the mean of one variable (Kish's effective
    size), or about the relation of two (Moulton's)."""
    sizes, n_rows = np.unique(cluster, return_counts=True)[1], len(cluster)
    if len(sizes) > n_rows / 1.5:
        return len(sizes)
    alike = np.prod([max(intraclass(one, cluster)[0], 0) for one in values])
    return max(len(sizes), round(n_rows / (1 + (sizes @ sizes / n_rows - 1) * alike)))
