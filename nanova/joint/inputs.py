"""All that a model knows of how its inputs vary together: what the rows show, and what was stated since.

These are distributions of overlapping sets of inputs. They are taken in turn, the latest statement first and
the rows' own last, and each gives its further inputs conditional on those before. So a condition on one
input carries over to those that depend on it, unless they have conditions too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.column import Column
from nanova.data.constraint import InputConstraint
from nanova.joint.distribution import JointDistribution, LearnedDistribution, Tables

_REFIT_ROWS = 8192
_MIN_EFFECTIVE_ROWS = 3
_CLEAR_CORRELATION = 0.3
# The variance of an unlike row. It goes with the anomaly score, and so with the squared distance.
_UNLIKE_GROWTH = 4
_MAX_UNLIKE_VARIANCE = 100


class Layer(NamedTuple):
    """A `joint` distribution, and those of its inputs that are `known` by its turn."""

    joint: JointDistribution
    known: Subset


@dataclass(frozen=True, eq=False)
class JointInputs:
    """The dependence among a model's inputs. By default there is none.

    Attributes
    ----------
    learned
        The distribution of the inputs that depend on each other in the training rows.
    stated
        Gaussian copulas of the inputs that were given distributions, conditions or correlations. The latest
        comes first.
    constraints
        The equations that hold in the training rows.
    """

    learned: LearnedDistribution | None = None
    stated: tuple[JointDistribution, ...] = ()
    constraints: tuple[InputConstraint, ...] = ()

    def with_stated(self, tables: Tables, correlation: Mapping[Subset, float], n_rows: int = 0) -> Self:
        """Return a copy in which some inputs have these distributions, and no correlations but these."""
        if not (tables and (correlation or self.learned or self.stated)):
            return self
        return replace(
            self, stated=(JointDistribution.gaussian_copula(tables, correlation, n_rows), *self.stated)
        )

    def marginal(self, kept: set[int]) -> Self:
        """Return the dependence among some inputs, with the others integrated out."""
        stated = tuple(joint.marginal(kept) for joint in self.stated if kept.intersection(joint.inputs))
        learned = self.learned if self.learned and kept.intersection(self.learned.joint.inputs) else None
        return type(self)(learned and replace(learned, joint=learned.joint.marginal(kept)), stated)

    @cached_property
    def layers(self) -> list[Layer]:
        """The distributions that still decide something, in turn. Independent inputs have none."""
        layers = []
        known: set[int] = set()
        for joint in [*self.stated, *([self.learned.joint] if self.learned else [])]:
            if not (known.issuperset(joint.inputs) or joint.is_independent):
                layers.append(Layer(joint, tuple(sorted(known.intersection(joint.inputs)))))
            known.update(joint.inputs)
        return layers

    @cached_property
    def inputs(self) -> Subset:
        """The inputs that depend on others, or that others depend on."""
        return tuple(sorted({k for layer in self.layers for k in layer.joint.inputs}))

    @property
    def n_rows(self) -> int:
        """The number of rows that the dependence was learned from. It is 0 if all of it was declared."""
        return max((layer.joint.n_rows for layer in self.layers), default=0)

    def effective_rows(self, x: Points) -> int:
        """Estimate how many of `n_rows` stand behind the draws `x`. Few do, given a value that is far out."""
        shares = [1.0]
        for joint, known in self.layers:
            if known and joint.n_rows:
                z = joint.typical_scores(x)[:, np.isin(joint.inputs, known)]
                shares.append(np.exp(-np.mean(z**2, axis=1) / 2).mean())
        return self.n_rows and max(round(self.n_rows * min(shares)), _MIN_EFFECTIVE_ROWS)

    @property
    def mismatch(self) -> float:
        """That of the learned distribution, if it still decides something."""
        learned = self.learned
        return (
            learned.mismatch
            if learned and any(layer.joint is learned.joint for layer in self.layers)
            else 0.0
        )

    @property
    def correlated_pairs(self) -> list[Subset]:
        """The pairs that a stated copula correlates clearly."""
        return [
            (joint.inputs[i], joint.inputs[j])
            for joint in self.stated
            for i, j in np.argwhere(
                np.triu(np.abs(joint.mixture.covariance), 1) >= _CLEAR_CORRELATION
            ).tolist()
        ]

    def joins(self, pair: Sequence[int]) -> bool:
        """Tell whether the draws of two inputs keep to how they depend on each other."""
        return any(
            set(pair) <= set(joint.inputs) and not set(pair) <= set(known) for joint, known in self.layers
        )

    def draw(self, x: Points, probabilities: Points) -> Points:
        """Make rows dependent, whose inputs `x` were drawn independently at these `probabilities`."""
        for joint, known in self.layers:
            x = joint.draw(x, probabilities, known)
        return x

    def anomaly_score(self, x: Points) -> PerRow:
        """Compute how rarely the inputs combine as in each row, as minus a logarithm."""
        return sum((joint.anomaly_score(x, known) for joint, known in self.layers), np.zeros(len(x)))

    def unlikeness(self, x: Points) -> PerRow:
        """Measure how unlike the training rows each row is as a whole. Beyond 1, it counts as unlike them."""
        return self.learned.unlikeness(x) if self.learned else np.zeros(len(x))

    def unlike_cells(self, x: Points) -> Bool[np.ndarray, "rows inputs"]:
        """Mark the rows that are unlike the training rows, in the inputs that go least with the others."""
        cells = np.zeros(x.shape, bool)
        if self.learned and (rows := np.flatnonzero(self.unlikeness(x) > 1)).size:
            cells[rows[:, None], self.learned.joint.inputs] = self.learned.joint.least_fitting(x[rows])
        return cells

    def unlike_variances(self, x: Points) -> PerRow:
        """Compute the variance that a row adds by being unlike them, in squares of the typical error."""
        excess = self.unlikeness(x) - 1
        return np.where(excess > 0, 1 + _UNLIKE_GROWTH * excess, 0).clip(max=_MAX_UNLIKE_VARIANCE)

    def as_one(
        self, sample: Callable[[int], Points], columns: Sequence[Column], predict: Callable[[Points], PerRow]
    ) -> JointDistribution | None:
        """Return a single distribution of the dependent inputs, if there are any that vary.

        Overlapping ones are not conditioned in closed form, so one is then learned from a large `sample`.
        The other arguments are those of `learn_joint`.
        """
        if len(self.layers) == 1 and not self.layers[0].known:
            return self.layers[0].joint
        from nanova.joint.learn import learn_joint  # A prediction must not wait for SciPy.

        x = sample(_REFIT_ROWS)
        varying = tuple(k for k in self.inputs if np.ptp(x[:, k]))
        if not varying:
            return None
        learned, _ = learn_joint(x, varying, columns, predict, self.summed)
        return replace(learned.joint, n_rows=min(self.effective_rows(x) or _REFIT_ROWS, _REFIT_ROWS))

    @property
    def summed(self) -> set[int]:
        """The inputs that are parts of a constant sum."""
        return {k for constraint in self.constraints if not constraint.is_product for k in constraint.inputs}
