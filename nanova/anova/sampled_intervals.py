"""Intervals on the indices of sums of networks, whose draws have no units in common.

The closed forms would take too long over every pair of networks in every draw. So a draw's indices are
estimated at random points, and only their difference from the delivered networks' at the same points is used.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float

from nanova.base.protocols import Points
from nanova.data.marginals import midpoint_probabilities
from nanova.inference.posterior import Uncertainty, thin_draws
from nanova.product.gp_draws import NetworkDraws
from nanova.product.network import ProductNetwork

# A variance is Σ form[c, d] · Cov(f_c, f_d), for the networks f.
Forms = Float[np.ndarray, "functions networks networks"]
ByKind = Mapping[str, Float[np.ndarray, "groups functions"]]

_POINTS = 500


def sampled_bounds(
    networks: Sequence[ProductNetwork],
    doubts: Sequence[Uncertainty[NetworkDraws]],
    forms: Forms,
    groups: Bool[np.ndarray, "groups inputs"],
    values: ByKind,
    drawn_forms: Float[np.ndarray, "functions draws networks networks"] | None = None,
) -> dict[str, Float[np.ndarray, "2 groups functions"]]:
    """A Shapley effect is taken to move as the mean of the other two indices does, as it would with pairs.

    If the forms are in doubt too, each draw has its own.
    """
    x = _points(networks[0])

    def parts(members: NetworkDraws) -> Float[np.ndarray, "parts points members"]:
        """f less its mean, what each group gives alone, and what f loses without it."""
        whole, mean = members.predict_draws(x), members.term(x[:1], ())
        alone = (
            members.term(x, (int(group.argmax()),))
            if group.sum() == 1
            else members.predict_draws(np.where(group, x, np.nan)) - mean
            for group in groups
        )
        lost = (whole - members.predict_draws(np.where(group, np.nan, x)) for group in groups)
        return np.array([whole - mean, *alone, *lost])

    def shares(
        by_network: Sequence[np.ndarray], forms: np.ndarray
    ) -> Float[np.ndarray, "2 groups functions members"]:
        stacked = np.transpose(by_network, (1, 3, 0, 2))
        variances = np.einsum("pmcd,fmcd->pfm", stacked @ stacked.mT, forms, optimize=True)
        return np.array(np.split(variances[1:] / variances[0].clip(1e-300), 2))

    delivered = shares([parts(network).mean(axis=-1, keepdims=True) for network in networks], forms[:, None])
    of_draws = [thin_draws(doubt.evaluate_draws(parts)) for doubt in doubts]
    first, total = shares(of_draws, forms[:, None] if drawn_forms is None else drawn_forms) - delivered
    changes = {"first": first, "total": total, "shapley": (first + total) / 2}
    return {
        kind: doubts[0].credible_interval(values[kind], values[kind][..., None] + change).clip(0, 1)
        for kind, change in changes.items()
    }


def _points(network: ProductNetwork) -> Points:
    """A Latin hypercube."""
    rules = (axis.positive_rule for axis in network.axes)
    quantiles = [
        nodes[masses.cumsum().searchsorted(midpoint_probabilities(_POINTS))] for nodes, masses in rules
    ]
    return np.random.default_rng(0).permuted(np.transpose(quantiles), axis=0)
