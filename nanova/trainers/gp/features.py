"""The features that a kernel is made of: polynomials for a smooth one, and cosines for a rough one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from nanova.base.protocols import Points, Subset
from nanova.data.rows import Rows
from nanova.product.bases import Axis
from nanova.trainers.features import FeatureSet, count_knots, polyline_features, traced_polynomial_features
from nanova.trainers.gp.kernel import Design, GPObservations, PerFeature
from nanova.trainers.hyperparameters import ENSEMBLE, FEATURES, GP, LIMITS, KernelSpec
from nanova.trainers.interface import Budget
from nanova.trainers.problem import Problem


@dataclass(frozen=True)
class GPFeatures:
    """The features of all the inputs, side by side.

    Attributes
    ----------
    problem, spec
        What they were made for.
    axes
        Each input's basis and features.
    interacting
        The inputs that enter the products.
    input_index, variance, degree
        Of each feature: its input, its variance, and its degree or frequency.
    is_linear
        Marks the features of a linear model: a number's line and steps, and a category's indicators.
    is_curved
        Marks those of shape functions and factors. A line is none, so that they level off beyond the rows.
    max_centres, tuning_rows
        The budget's, or fewer if many inputs interact.
    solving_rows
        The budget's.
    """

    problem: Problem
    spec: KernelSpec
    axes: tuple[Axis, ...]
    interacting: Subset
    input_index: Int[np.ndarray, " features"]
    variance: PerFeature
    degree: PerFeature
    is_linear: Bool[np.ndarray, " features"]
    is_curved: Bool[np.ndarray, " features"]
    max_centres: int
    tuning_rows: int
    solving_rows: int

    @classmethod
    def from_problem(
        cls, problem: Problem, spec: KernelSpec, budget: Budget, interacting: Subset | None = None
    ) -> Self:
        """Make the features. By default, the inputs with the clearest effects interact."""
        if interacting is None:
            interacting = _choose_interacting(problem, spec)
        sets = [_input_features(problem, spec, k, k in interacting) for k in range(len(problem.inputs))]
        input_index = np.repeat(range(len(sets)), [len(features.degree) for features in sets])
        is_ordered = np.array([features.ordered for features in sets])[input_index]
        is_first = np.diff(input_index, prepend=-1) > 0
        # A step follows its input's line. Its size says nothing of how rough the rest of the effect is.
        n_steps = np.array([len(jumps) for jumps in problem.screening.jumps]) * (spec.basis == "cosine")
        is_line_or_step = (
            np.arange(len(input_index)) - input_index.searchsorted(input_index) <= n_steps[input_index]
        )
        max_centres = min(budget.max_centres, LIMITS.gp_factors // (len(interacting) or 1))
        return cls(
            problem,
            spec,
            tuple(features.axis for features in sets),
            interacting,
            input_index,
            np.concatenate([features.axis.covariance.diagonal() for features in sets]),
            np.concatenate([features.degree for features in sets]),
            is_line_or_step | ~is_ordered,
            ~(is_first & is_ordered),
            max_centres,
            min(budget.tuning_rows, max_centres),
            budget.solving_rows,
        )

    @cached_property
    def blocks(self) -> list[slice]:
        """The features of each input."""
        return [slice(*ends) for ends in pairwise(self.input_index.searchsorted(range(len(self.axes) + 1)))]

    def design(self, x: Points) -> Design:
        """Return the design matrix at these points."""
        return np.hstack([axis.features(values) for axis, values in zip(self.axes, x.T, strict=True)])

    def observations(self, rows: Rows) -> GPObservations:
        """Return some of the training rows, in the form that a kernel takes."""
        design = self.design(self.problem.imputed_x[self.problem.rows.positions_of(rows)])
        target, precision = self.problem.likelihood.working_response(rows)
        group = np.unique(rows.group, return_inverse=True)[1]
        return GPObservations(design, target, precision, np.isnan(rows.x).sum(axis=1), group)

    def tuning_sample(self) -> GPObservations:
        """Return the rows to tune on. A row's chance of being among them goes with its Fisher information."""
        rows = self.problem.rows
        information = self.problem.likelihood.fisher_information(rows)
        if len(rows) <= self.tuning_rows or not np.ptp(information):
            return self.observations(rows.sample(self.tuning_rows))
        uniform = (np.arange(len(rows)) + 1 / 2) / len(rows)  # The rows are in random order.
        return self.observations(rows.take(np.argsort(uniform / information)[: self.tuning_rows]))


def _choose_interacting(problem: Problem, spec: KernelSpec) -> Subset:
    """The inputs with the clearest effects. Among many, one without any would only add noise."""
    evidence = problem.screening.evidence
    chosen = np.argsort(-evidence)[: LIMITS.interacting_inputs]
    if spec.is_sparse and len(evidence) > GP.all_interact_up_to and len(problem.rows) > ENSEMBLE.few_rows:
        chosen = chosen[: max(2, np.sum(evidence > 0))]
    return tuple(sorted(chosen.tolist())) if problem.fit_order > 1 else ()


def _input_features(problem: Problem, spec: KernelSpec, k: int, interacts: bool) -> FeatureSet:
    """Input k's features. A category's are scaled so that their variances sum to 1, as a line's is."""
    values, marginal = problem.known_values[k], problem.marginals[k]
    if spec.basis == "cosine":
        jumps = problem.screening.jumps[k]
        axis, degree, ordered = polyline_features(
            values, marginal, "cosine", problem.n_knots, jumps, spec.degree, FEATURES.trend_margin
        )
    else:
        n_knots = count_knots(problem.columns)
        axis, degree, ordered = traced_polynomial_features(values, marginal, n_knots, spec.degree)
    scale = 1 if ordered else np.sqrt(axis.covariance.trace()) or 1
    kept = slice(None if interacts else max(LIMITS.gp_features // len(problem.inputs), 2))
    axis = replace(axis, feature_coefficients=axis.feature_coefficients[:, kept] / scale)
    return FeatureSet(axis, degree[kept], ordered)
