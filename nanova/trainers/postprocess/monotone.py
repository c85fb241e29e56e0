"""The nearest network that is monotone in some inputs, by construction and at every value of the others.

Every term of such an input A is replaced. With ramps S_i that rise from 0 to 1 between neighbouring knots,
and hats H_j that are never negative, what takes their place is

    Σ_i S_i(A) · (d_i + Σ_k Σ_j w_ikj · H_j(x_k)),   with every d and w ≥ 0

So A keeps its main effect and its pairs, and loses its terms of three or more inputs. If x_k is monotone too,
the pair is made of S_i · S_j and −(1 − S_i) · (1 − S_j), which rise with both. The weights come from
non-negative least squares, toward the free network's predictions.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from jaxtyping import Float
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from nanova.base.protocols import Points, Subset
from nanova.data.basis_functions import rank_positions
from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.hyperparameters import MONOTONE
from nanova.trainers.postprocess.average import average_networks
from nanova.trainers.problem import Problem

Curves = Float[np.ndarray, "knots curves"]
# The products of each curve of one input with each of another. A main effect has only the one input.
Block = Mapping[int, Curves]

_RIDGE = 1e-10
_TILT = 1e-9  # The least rise over an input's range, so that rounding cannot make a flat stretch fall.


def make_monotone(
    network: ProductNetwork, task: Problem, error: float, rng: np.random.Generator
) -> ProductNetwork:
    """`error` is the network's on held-out rows. Pairs that are far smaller are left out."""
    rows = task.rows.sample(MONOTONE.n_rows)
    shuffled = rng.permuted(np.resize(rows.x, (MONOTONE.n_rows, rows.x.shape[1])), axis=0)
    # Shuffled rows keep the terms in shape where no row lies.
    information = task.likelihood.fisher_information(rows)
    weight = np.r_[
        information / information.sum(), np.full(len(shuffled), MONOTONE.shuffled_weight / len(shuffled))
    ]
    rest, x = _without(network, task.monotone), np.vstack([rows.x, shuffled])
    terms = _Terms(network, task, _strongest_pairs(network, task, shuffled, error))
    return average_networks(
        [rest, terms.fitted(x, network.predict(x) - rest.predict(x), weight)], [1, 1], task, 0
    )


def _without(network: ProductNetwork, inputs: Mapping[int, int]) -> ProductNetwork:
    """These inputs, integrated out."""
    weights = network.weights
    additive = tuple(curve * (k not in inputs) for k, curve in enumerate(weights.additive))
    varying = tuple(
        block * (k not in inputs) for k, block in zip(network.interacting, weights.varying, strict=True)
    )
    return replace(network, weights=weights._replace(additive=additive, varying=varying))


def _strongest_pairs(network: ProductNetwork, task: Problem, x: Points, error: float) -> list[Subset]:
    few = [k for k in network.interacting if len(task.columns[k].levels) <= MONOTONE.max_levels]
    pairs = [pair for pair in combinations(few, 2) if task.monotone.keys() & pair]
    sizes = network.terms(x, pairs).std(axis=0) if pairs else np.zeros(0)
    return [
        pairs[n]
        for n in np.argsort(-sizes)[: MONOTONE.max_pairs]
        if sizes[n] > MONOTONE.min_pair_size * error
    ]


@dataclass(frozen=True)
class _Terms:
    free: ProductNetwork
    task: Problem
    pairs: Sequence[Subset]

    def fitted(self, x: Points, target: np.ndarray, weight: np.ndarray) -> ProductNetwork:
        """The other inputs of the pairs get main effects of any sign, to take back what the pairs bring."""
        partners = sorted({k for pair in self.pairs for k in pair} - self.task.monotone.keys())
        free = [{k: self._hats(k)} for k in partners]
        held = [{k: sign * self._ramps(k, self._fine(k))} for k, sign in self.task.monotone.items()]
        blocks = [*free, *held, *(block for pair in self.pairs for block in self._of_pair(pair))]
        designs = [np.ones((len(x), 1)), *(self._design(block, x) for block in blocks)]
        ends = np.cumsum([design.shape[1] for design in designs])
        solution = _least_squares(np.hstack(designs), target, weight, n_free=ends[len(free)])
        (offset,), *weights = np.split(solution, ends[:-1])
        return self._network(offset, blocks, weights)

    def _of_pair(self, pair: Subset) -> Iterator[Block]:
        """A falling input has its ramps reversed: 1 − S falls as S rises."""
        signs = self.task.monotone
        rising = {k: (signs[k] < 0) + signs[k] * self._ramps(k, self._coarse(k)) for k in pair if k in signs}
        yield {k: rising[k] if k in rising else self._hats(k) for k in pair}
        if len(rising) == 2:
            yield {pair[0]: rising[pair[0]] - 1, pair[1]: 1 - rising[pair[1]]}

    def _coarse(self, k: int) -> np.ndarray:
        """The knots of an input in a pair. The fewer the pairs, the more each may have."""
        if levels := self.task.columns[k].levels:
            return np.arange(float(len(levels)))
        return self._knots(
            k, min(MONOTONE.pair_knots, int(np.sqrt(MONOTONE.max_weights / (len(self.pairs) or 1))))
        )

    def _fine(self, k: int) -> np.ndarray:
        """Those of a main effect."""
        count = np.clip(
            MONOTONE.max_weights // len(self.task.monotone), MONOTONE.pair_knots, MONOTONE.main_knots
        )
        return np.union1d(self._coarse(k), self._knots(k, count))

    def _knots(self, k: int, count: int) -> np.ndarray:
        """They are spaced half by rank and half by the free main effect. A jump has one on either side."""
        values, place = self._places[k]
        chosen = place.searchsorted(np.linspace(0, place[-1], count))
        jumps = chosen[np.diff(place, prepend=0)[chosen] > place[-1] / count / 2]
        return values[np.union1d(chosen, jumps - 1)]

    @cached_property
    def _places(self) -> list[tuple[np.ndarray, np.ndarray]]:
        def along(k: int) -> tuple[np.ndarray, np.ndarray]:
            values, rank = rank_positions(self.task.known_values[k])
            rise = np.r_[0, np.abs(np.diff(self._main_effect(k, values))).cumsum()]
            return values, rank + rise / (rise[-1] or 1)

        return list(map(along, range(self.free.n_inputs)))

    def _main_effect(self, k: int, values: np.ndarray) -> np.ndarray:
        return self.free.axes[k].evaluate(values, self.free.main_effects[k]).mean(axis=1)

    @cached_property
    def _axes(self) -> list[Axis]:
        def axis(k: int) -> Axis:
            knots = self._coarse(k)
            if k in self.task.monotone:
                knots, breaks = self._fine(k), self.free.axes[k].basis.breaks
                knots = np.union1d(knots, breaks[(breaks < knots[0]) | (breaks > knots[-1])])
            rule = QuadratureRule(*self.task.marginals[k].quadrature(knots))
            return Axis.from_distribution(rule, Polyline(knots), np.zeros((len(knots), 0)))

        return list(map(axis, range(self.free.n_inputs)))

    def _hats(self, k: int) -> Curves:
        return np.eye(self._axes[k].basis.size)

    def _ramps(self, k: int, knots: np.ndarray) -> Curves:
        return ((self._axes[k].basis.breaks[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)

    def _design(self, block: Block, x: Points) -> Float[np.ndarray, "rows products"]:
        design = np.ones((len(x), 1))
        for k, curves in block.items():
            axis = self._axes[k]
            values = axis.mean(curves) + axis.evaluate(x[:, k], axis.centred(curves))
            design = (design[:, :, None] * values[:, None]).reshape(len(x), -1)
        return design

    def _beyond(self, k: int) -> np.ndarray:
        """Outside the rows, the free main effect is followed wherever it goes the right way."""
        knots, sign, values = self._axes[k].basis.breaks, self.task.monotone[k], self.task.known_values[k]
        outside = (knots[1:] <= values.min()) | (knots[:-1] >= values.max())
        rises = (sign * np.diff(self._main_effect(k, knots))).clip(0) * outside
        return sign * np.r_[0, rises.cumsum()] + sign * _TILT * knots

    def _network(
        self, offset: float, blocks: Sequence[Block], weights: Sequence[np.ndarray]
    ) -> ProductNetwork:
        """A pair has one unit for each curve of its first input."""
        axes, interacting = list(self._axes), tuple(sorted({k for pair in self.pairs for k in pair}))
        curves, units = [np.zeros(axis.basis.size) for axis in axes], list[Mapping[int, Curves]]()
        for block, own in zip(blocks, weights, strict=True):
            (j, first), *others = block.items()
            for k, second in others:
                # Interacting inputs need a unit, so the first stays even if all its weights are zero.
                used = np.union1d(0, np.nonzero(matrix := own.reshape(first.shape[1], -1))[0])
                units.append({j: first[:, used], k: second @ matrix[used].T})
            curves[j] += 0 if others else first @ own
        for k in self.task.monotone:
            curves[k] += self._beyond(k)
            offset -= self._beyond(k)[axes[k].basis.breaks.searchsorted(self.task.known_values[k].min())]
        offset += sum(axis.mean(curve[:, None])[0] for axis, curve in zip(axes, curves, strict=True))
        constant, varying = [], []
        for k in interacting:
            sizes = [next(iter(of_pair.values())).shape[1] for of_pair in units]
            tables = [
                of_pair.get(k, np.ones((axes[k].basis.size, n)))
                for of_pair, n in zip(units, sizes, strict=True)
            ]
            constant.append(axes[k].mean(table := np.hstack(tables)))
            # A polyline on the coarse knots is fixed by its values there.
            hats = np.transpose(
                [
                    np.interp(axes[k].basis.breaks, self._coarse(k), one)
                    for one in np.eye(len(self._coarse(k)))
                ]
            )
            axes[k] = replace(axes[k], feature_coefficients=axes[k].centred(hats))
            varying.append(table[axes[k].basis.breaks.searchsorted(self._coarse(k))][:, None])
        additive = tuple(axis.centred(curve[:, None]) for axis, curve in zip(axes, curves, strict=True))
        constants = np.reshape(constant, (len(interacting), 1, len(constant[0]) if constant else 0))
        return ProductNetwork(
            tuple(axes), interacting, 2, Weights(np.array([offset]), additive, constants, tuple(varying))
        )


def _least_squares(design: np.ndarray, target: np.ndarray, weight: np.ndarray, n_free: int) -> np.ndarray:
    """All but the first weights are non-negative. In the triangular form, those can be solved for alone."""
    gram = design.T * weight @ design
    root = cholesky(gram + _RIDGE * np.eye(len(gram)))
    whitened = solve_triangular(root, weight * target @ design, trans="T")
    free, held = slice(n_free), slice(n_free, None)
    positive = nnls(root[held, held], whitened[held], maxiter=50 * len(gram))[0]
    return np.r_[solve_triangular(root[free, free], whitened[free] - root[free, held] @ positive), positive]
