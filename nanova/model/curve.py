"""What a model knows about a curve as a whole, and how one sample of it becomes a model of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.functional_indices import FunctionalIndices
from nanova.data.column import Column
from nanova.inference.posterior import SummedUncertainty
from nanova.model.component import Component
from nanova.model.target import Assessment, Target
from nanova.product.bases import QuadratureRule
from nanova.product.network import ProductNetwork
from nanova.product.weighted_sum import sum_mixtures, sum_networks


class SampleInfo(NamedTuple):
    """What a sample of a curve has beyond its `Target`.

    Attributes
    ----------
    n_rows
        The number of rows in which it is known.
    omitted_variance
        The part of its `residual_variance` that is more than noise: that of the components without a network.
    scatter
        Its held-out predictions, as in `Evaluation`.
    """

    n_rows: int
    omitted_variance: float
    scatter: pd.DataFrame


@dataclass(frozen=True, eq=False)
class CurveInfo:
    """The targets of a model, seen as the ordered samples of one quantity.

    Attributes
    ----------
    column
        The name and unit of that quantity.
    assessment
        The errors over all samples, and the warnings of the fit.
    samples
        One for each target.
    rules
        For each input, a quadrature rule on the knots of all the components.
    unmodelled_variance
        The variance of the terms that were taken out of the strongest component.
    """

    column: Column
    assessment: Assessment
    samples: tuple[SampleInfo, ...]
    rules: tuple[QuadratureRule, ...]
    unmodelled_variance: float = 0.0

    def extract(
        self, t: int, components: Sequence[Component], target: Target, loadings: Float[np.ndarray, " n"]
    ) -> tuple[Component, Target]:
        """Sum the components into a single network for sample t, and give its target a full assessment."""
        space = replace(components[0].space, n_rows=self.samples[t].n_rows)
        mixtures = [component.input_mixture for component in components if component.input_mixture]
        posteriors = tuple(component.posterior for component in components if component.posterior)
        noise = target.residual_variance + np.dot(loadings**2, [component.noise for component in components])
        summed = Component(
            space,
            self._sum(components, loadings.tolist()),
            SummedUncertainty((), float(noise), (), posteriors, loadings),
            sum_mixtures(mixtures, loadings.tolist()) if mixtures else None,
            components[0].choices,
            any(component.holds_rows for component in components),
        )
        is_emptied = np.isnan(self.assessment.rmse) and not self.assessment.has_indices  # No term is left.
        varies = loadings.any() and not space.is_fixed and not is_emptied
        assessment = replace(self._assess_sample(t, target), has_indices=bool(varies))
        return summed, replace(target, assessment=assessment, residual_variance=0.0)

    def functional_indices(
        self, components: Sequence[Component], targets: Sequence[Target], weights: Float[np.ndarray, "n t"]
    ) -> FunctionalIndices:
        """Set up the indices of the whole curve and of each sample. `weights` are as in `Model`."""
        squared_scales = np.array([target.transform.scale**2 for target in targets])
        omitted = squared_scales * [sample.omitted_variance for sample in self.samples]
        noise = squared_scales * [target.residual_variance for target in targets] * weights.any(axis=0)
        return FunctionalIndices(
            _networks(components),
            [component.posterior for component in components if component.posterior],
            self.rules,
            self._sum(components, [1.0] * len(components)),
            weights,
            omitted,
            noise / [sample.n_rows for sample in self.samples],
        )

    def _sum(self, components: Sequence[Component], loadings: Sequence[float]) -> ProductNetwork:
        knots = [rule.nodes[::2] for rule in self.rules]
        return sum_networks(_networks(components), loadings, knots, self.rules)

    def _assess_sample(self, t: int, target: Target) -> Assessment:
        """The sample's own errors, with the folds, warnings and training rows of the whole curve."""
        evaluation = self.assessment.evaluation
        scaled_rmse = target.assessment.rmse / target.transform.scale
        if evaluation:
            evaluation = replace(
                evaluation,
                errors=pd.DataFrame({"split": ["test"], "max_order": ["all"], "rmse": [scaled_rmse]}),
                missing=None,
                by_group=None,
                over_time=None,
                scatter=self.samples[t].scatter,
                beats_constant=evaluation.beats_constant and target.assessment.r2 > 0,
            )
        return replace(
            target.assessment,
            diagnostics=self.assessment.diagnostics,
            evaluation=evaluation,
            drift_reference=self.assessment.drift_reference_without("errors", "moments"),
        )


def _networks(components: Sequence[Component]) -> list[Any]:
    """A curve has only product networks."""
    return [component.network for component in components]
