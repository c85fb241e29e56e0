"""First-order, total and Shapley indices under a joint distribution of the inputs, by Monte Carlo.

With v(S) = Var E[f | x_S] / Var f, the indices of input k are (Kucherenko et al. 2012; Song et al. 2016)

    first = v({k}),   total = 1 − v(all but k),   shapley = the mean of v(S ∪ {k}) − v(S),

where S holds the inputs before k in a random order. For independent inputs, these are the Sobol indices.
If x′ is drawn anew given x_S, then the loss ½ (f(x) − f(x′))² has the mean (1 − v(S)) · Var f (Jansen 1999).
So every index is a ratio of mean losses, along some order of the inputs.

A linear function of Gaussian scores has its indices in closed form. The one nearest to f is estimated from
the same random numbers, as a control variate.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second.
from jaxtyping import Float, Int

from nanova.anova.indices import INDEX_KINDS, TINY, GroupIndices, subset_masks
from nanova.base.protocols import Points, Subset
from nanova.base.threads import map_threads
from nanova.inference.posterior import LEVEL, critical_value
from nanova.joint.distribution import JointDistribution
from nanova.joint.scores import normal_scores

_N_EVALUATIONS = 2**17  # For the Shapley effects. Each of the other kinds gets half as many.
_MIN_POINTS = 512
_MAX_POINTS = 2**14
_POINTS_PER_ROW = 5  # That a distribution was learned from. With more, the rows' own error would still rule.
_MIN_ORDER_POINTS = 4
_MIN_PAIRS = 24  # Of an order and its reverse.
_LINEAR_ORDERS = 40  # For each input.
_LINEAR_WORK = 2e9  # Orders times the cube of the number of inputs.
_DRAWN_SHARE = 1 / 16  # Of the points, at which the posterior draws are evaluated too.
# Standard errors. That of the rows is relative to that of as many points. The other is per unit of mismatch.
_ROW_ERROR = 0.8
_MISMATCH_ERROR = 0.3

Order = Int[np.ndarray, " inputs"]
Estimates = Float[np.ndarray, "indices outputs"]


class Outputs(NamedTuple):
    """The functions whose indices are wanted.

    Attributes
    ----------
    evaluate
        Their values at some rows.
    deviations
        How far each posterior draw lies from those values.
    with_sum
        Whether a further output comes first, whose variances are the sums of theirs, as for a whole curve.
    """

    evaluate: Callable[[Points], Float[np.ndarray, "rows outputs"]]
    deviations: Callable[[Points], Float[np.ndarray, "rows outputs draws"]]
    with_sum: bool = False


class _Losses(NamedTuple):
    """The losses at some points, for some numbers of known inputs. The axes are (cuts, points, outputs, …).

    Attributes
    ----------
    fitted, linear
        Of the functions, and of their control variates.
    x
        A few of the points, as the last of the cuts, and their draws.
    """

    fitted: np.ndarray
    linear: np.ndarray
    x: Float[np.ndarray, "cuts+1 few inputs"]


class _Estimate(NamedTuple):
    """Some indices, with the variances of their errors, and how far the posterior's mean lies from them."""

    value: Estimates
    variance: Estimates
    shift: Estimates


@dataclass
class JointIndices:
    """The estimator of the indices. Making it takes the work of the Shapley effects.

    Attributes
    ----------
    joint
        The distribution of all the inputs.
    outputs
        The functions.
    mismatch
        How far that distribution is from the rows, as in `LearnedDistribution`. It widens the intervals.
    """

    joint: JointDistribution
    outputs: Outputs
    mismatch: float = 0.0

    def __post_init__(self) -> None:
        n_inputs = len(self.joint.inputs)
        useful = min(_POINTS_PER_ROW * self.joint.n_rows or _MAX_POINTS, _MAX_POINTS)
        n_points = max(min(_N_EVALUATIONS / (2 * n_inputs + 2), useful), _MIN_POINTS)
        sobol = scipy.stats.qmc.Sobol(2 * n_inputs + 2, rng=0)
        p = sobol.random_base2(int(np.ceil(np.log2(n_points))))
        # Each point has its scores, and the random numbers with which it is drawn anew.
        first, self._normals = np.split(normal_scores(p[:, 2:]), 2, axis=1)
        self._uniforms = p[:, 1]
        self._z = self.joint.mixture.redraw(first, [0], first, p[:, 0])[0]
        self._f = self.outputs.evaluate(self.joint.to_values(self._z))

        self._slopes = np.linalg.lstsq(self._z - self._z.mean(axis=0), self._f - self._f.mean(axis=0))[0]
        self._shapley = self._estimate_shapley()
        self._by_groups: dict[tuple[Subset, ...], list[GroupIndices]] = {}

    def of_groups(self, groups: Sequence[Subset]) -> list[GroupIndices]:
        """Estimate each output's indices of these groups. A group's Shapley effect is its inputs' sum."""
        if tuple(groups) not in self._by_groups:
            self._by_groups[tuple(groups)] = self._estimate_groups(groups)
        return self._by_groups[tuple(groups)]

    def _estimate_groups(self, groups: Sequence[Subset]) -> list[GroupIndices]:
        masks = subset_masks(groups, len(self.joint.inputs))
        value, variance, shift = self._shapley
        estimates = {
            "first": self._estimate_closed(masks, is_total=False),
            "total": self._estimate_closed(~masks, is_total=True),
            "shapley": _Estimate(masks @ value, masks @ variance, masks @ shift),
        }
        values, bounds = {}, {}
        for kind, (value, variance, shift) in estimates.items():
            values[kind] = value = value.clip(0, 1)
            margin = critical_value(LEVEL) * np.sqrt(
                variance + (_MISMATCH_ERROR * self.mismatch) ** 2 * value
            )
            ends = [value + shift.clip(max=0) - margin, value + shift.clip(min=0) + margin]
            bounds[kind] = np.clip(ends, 0, 1)
        return [
            GroupIndices(*({kind: each[kind][..., t] for kind in INDEX_KINDS} for each in (values, bounds)))
            for t in range(value.shape[1])
        ]

    def _estimate_closed(self, known: np.ndarray, *, is_total: bool) -> _Estimate:
        """Estimate v of each set of known inputs, or 1 − v."""
        n_points = max(_MIN_POINTS, min(len(self._z), _N_EVALUATIONS // (4 * known.shape[1])))
        orders = np.argsort(~known, axis=1, kind="stable")
        sizes = known.sum(axis=1)
        losses = map_threads(
            lambda n: self._losses(orders[n], [0, sizes[n]], slice(n_points)), range(len(known))
        )
        remaining = np.array(
            [self._linear_losses(order)[size] for order, size in zip(orders, sizes, strict=True)]
        )

        def split(by_set: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            whole, rest = np.stack(by_set, axis=2)[:, :, None]
            return (rest if is_total else whole - rest), whole

        return self._estimate(losses, split, remaining if is_total else 1 - remaining)

    def _estimate_shapley(self) -> _Estimate:
        """Each order is paired with its reverse, and each input takes each place about equally often."""
        n_inputs = len(self.joint.inputs)
        rng = np.random.default_rng(0)
        n_points = len(self._z)
        n_pairs = min(n_inputs * math.ceil(_MIN_PAIRS / n_inputs), n_points // _MIN_ORDER_POINTS)
        if n_inputs * n_points > _N_EVALUATIONS:
            n_pairs = max(_MIN_PAIRS, _N_EVALUATIONS // (2 * n_inputs * _MIN_ORDER_POINTS))
            n_points = min(n_points, n_pairs * _MIN_ORDER_POINTS)
        orders = [order for each in _balanced_orders(n_inputs, n_pairs, rng) for order in (each, each[::-1])]
        size = n_points // n_pairs
        blocks = [slice(n // 2 * size, (n // 2 + 1) * size) for n in range(len(orders))]
        losses = map_threads(
            lambda n: self._losses(orders[n], range(n_inputs), blocks[n]), range(len(orders))
        )

        def by_input(losses: np.ndarray, order: Order) -> np.ndarray:
            return -np.diff(losses, axis=0, append=0)[np.argsort(order)]

        def split(by_order: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            steps = np.array(list(map(by_input, by_order, orders)))
            paired = np.moveaxis(steps[::2] + steps[1::2], [0, 1, 2], [1, 2, 0])
            return paired, paired.sum(axis=2, keepdims=True)

        n_linear = int(max(min(_LINEAR_WORK / n_inputs**3, _LINEAR_ORDERS * n_inputs), n_pairs))
        many = _balanced_orders(n_inputs, n_inputs * math.ceil(n_linear / n_inputs), rng)
        exact = np.mean([by_input(self._linear_losses(order)[:-1], order) for order in many], axis=0)
        estimate = self._estimate(losses, split, exact)
        value = estimate.value.clip(0)
        return estimate._replace(value=value / value.sum(axis=0).clip(TINY))

    def _estimate(
        self,
        losses: Sequence[_Losses],
        split: Callable[[Sequence[np.ndarray]], tuple[np.ndarray, np.ndarray]],
        exact: Estimates,
    ) -> _Estimate:
        """Estimate ratios of means, with the delta method for their errors.

        Parameters
        ----------
        losses
            Along each order.
        split
            Turns those into numerators and denominators, with the axes (points, blocks, indices, outputs, …).
            The points of a block share their orders.
        exact
            The same ratios for the control variates.
        """

        def ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
            return numerators.mean(axis=(0, 1)) / denominators.mean(axis=(0, 1)).clip(TINY)

        parts, wholes = split([each.fitted for each in losses])
        value = ratio(parts, wholes)
        scale = wholes.mean(axis=(0, 1)).clip(TINY)
        influence = (parts - value * wholes) / scale
        linear_parts, linear_wholes = split([each.linear for each in losses])
        control = (linear_parts - exact * linear_wholes) / scale

        # The independent samples are the blocks, or else the points of the only one.
        samples, controls = (
            each.mean(axis=0) if each.shape[1] > 1 else each[:, 0] for each in (influence, control)
        )
        slope = np.sum(samples * controls, axis=0) / np.sum(controls**2, axis=0).clip(TINY)
        value = value - slope * controls.mean(axis=0)
        variance = (samples - slope * controls).var(axis=0) / len(samples)
        if self.joint.n_rows:  # The rows are a sample of the distribution too, much as the points are.
            variance += _ROW_ERROR**2 * influence.var(axis=0, ddof=1).mean(axis=0) / self.joint.n_rows

        x = np.array([each.x for each in losses])
        f = self.outputs.evaluate(x.reshape(-1, x.shape[-1]))[..., None]
        f = np.concatenate([f, f + self.outputs.deviations(x.reshape(-1, x.shape[-1]))], axis=-1)
        f = f.reshape(*x.shape[:-1], *f.shape[1:])
        drawn = ratio(*split([self._halved_squares(each[:-1] - each[-1]) for each in f]))
        changes = drawn[..., 1:] - drawn[..., :1]
        return _Estimate(value, variance + changes.var(axis=-1), changes.mean(axis=-1))

    def _losses(self, order: Order, cuts: Sequence[int], points: slice) -> _Losses:
        """Draw some points anew, given each of these numbers of the first inputs in an order."""
        z, normals = self._z[points], self._normals[points]
        known = z[:, order]
        if list(cuts) == [0, 1]:
            # A score may say more of the others than its value does, so it is drawn anew given that value.
            first = self.joint.maps[order[0]]
            known[:, 0] = first.to_scores(
                first.to_values(known[:, 0]), scipy.special.ndtr(normals[:, order[0]])
            )
        drawn = self.joint.mixture.marginal(order).redraw(
            known, cuts, normals[:, order], self._uniforms[points]
        )
        x = self.joint.to_values(np.vstack([*drawn[..., np.argsort(order)], z])).reshape(-1, *z.shape)
        f = self.outputs.evaluate(x[:-1].reshape(-1, len(order))).reshape(len(cuts), len(z), -1)

        root = self._root(order)
        whitened = scipy.linalg.solve_triangular(root, (z - self.joint.mixture.mean)[:, order].T, lower=True)
        changes = (normals[:, order].T - whitened)[..., None] * (root.T @ self._slopes[order])[:, None]
        linear = _sums_from(changes)[list(cuts)]
        few = x[:, : max(2, int(_DRAWN_SHARE * len(z)))]
        return _Losses(self._halved_squares(f - self._f[points]), self._halved_squares(linear), few)

    def _linear_losses(self, order: Order) -> Float[np.ndarray, "1+inputs outputs"]:
        """Return 1 − v for the control variates, with the first 0, 1, 2, … inputs of an order known."""
        steps = self._halved_squares((self._root(order).T @ self._slopes[order])[:, None])[:, 0]
        return _sums_from(steps) / steps.sum(axis=0).clip(TINY)

    def _root(self, order: Order) -> np.ndarray:
        return np.linalg.cholesky(self.joint.mixture.covariance[np.ix_(order, order)])

    def _halved_squares(self, differences: np.ndarray) -> np.ndarray:
        squares = differences**2 / 2
        if self.outputs.with_sum:
            return np.concatenate([squares.sum(axis=2, keepdims=True), squares], axis=2)
        return squares


def _sums_from(steps: np.ndarray) -> np.ndarray:
    """Sum along the first axis from each place to the end. The last sum is empty."""
    return np.concatenate([steps[::-1].cumsum(axis=0)[::-1], 0 * steps[:1]])


def _balanced_orders(n_inputs: int, n_orders: int, rng: np.random.Generator) -> list[Order]:
    """Return rows of random Latin squares, in each of which every input takes every place once."""
    orders: list[Order] = []
    while len(orders) < n_orders:
        labels, places = rng.permutation(n_inputs), rng.permutation(n_inputs)
        orders += [labels[(places + shift) % n_inputs] for shift in range(n_inputs)]
    return orders[:n_orders]
