"""A model of a curve: each sample is its mean plus a weighted sum of a few components."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova import tables
from nanova.anova.functional_indices import FunctionalIndices
from nanova.anova.indices import Indices
from nanova.base.defaults import WHOLE_CURVE
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Subset
from nanova.data.column import Column
from nanova.data.target_scale import TargetTransform
from nanova.inference.conformal import Calibration
from nanova.inference.posterior import SummedUncertainty, Uncertainty
from nanova.model.fitted import FittedModel
from nanova.model.outputs import Outputs, Read, by_target
from nanova.product.bases import QuadratureRule
from nanova.product.input_mixture import InputMixture
from nanova.product.network import ProductNetwork
from nanova.product.weighted_sum import sum_mixtures, sum_networks


@dataclass(frozen=True, eq=False)
class Component:
    network: ProductNetwork
    posterior: Uncertainty[Any]
    input_mixture: InputMixture | None  # Those of all the components weigh their mixtures alike.


@dataclass(frozen=True, eq=False)
class Sample:
    """All but the transform and the errors is in the sample's own standard deviations."""

    column: Column
    transform: TargetTransform
    loadings: Float[np.ndarray, " components"]
    losses: Float[np.ndarray, " inputs"]  # As `Input.loss`.
    noise: float  # The variance that no component has.
    n_rows: int  # In which it is known.
    omitted: float  # The part of that variance which is more than noise.
    calibration: Calibration
    rmse: float
    r2: float
    scatter: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Curve(Outputs):
    # Its inputs, settings, errors and warnings are the curve's. Its network is the strongest component's.
    outline: FittedModel
    components: tuple[Component, ...]
    rules: tuple[QuadratureRule, ...]  # Each input's, on the knots of all the components.
    samples: tuple[Sample, ...]

    @property
    def targets(self) -> list[Column]:
        return [sample.column for sample in self.samples]

    @property
    def first(self) -> FittedModel:
        return self.outline

    @property
    def diagnostics(self) -> Sequence[Diagnostic]:
        return self.outline.diagnostics

    @property
    def errors(self) -> pd.DataFrame:
        found = {WHOLE_CURVE: self.outline} | {sample.column.name: sample for sample in self.samples}
        return pd.DataFrame(
            {name: {"rmse": one.rmse, "r2": one.r2} for name, one in found.items()}
        ).T.rename_axis("target")

    @cached_property
    def means(self) -> Float[np.ndarray, " samples"]:
        return np.array([sample.transform.shift for sample in self.samples])

    @cached_property
    def loadings(self) -> Float[np.ndarray, "components samples"]:
        """In the samples' units."""
        return np.transpose(
            [sample.transform.difference_to_units(sample.loadings) for sample in self.samples]
        )

    def with_rule(self, missing: str) -> Self:
        if (outline := self.outline.with_rule(missing)) is self.outline:
            return self
        kept = (part if missing != "drop" else replace(part, input_mixture=None) for part in self.components)
        return replace(self, outline=outline, components=tuple(kept))

    def target(self, place: int) -> FittedModel:
        sample, parts, shares = self.samples[place], self.components, self.samples[place].loadings.tolist()
        joints = [part.input_mixture for part in parts if part.input_mixture]
        return replace(
            self._bare(sample),
            network=self._summed(shares),
            input_mixture=sum_mixtures(joints, shares) if joints else None,
        )

    def predict(self, read: Read, max_order: int | None = None) -> Float[np.ndarray, "rows samples"]:
        x = read(self.outline)
        scores = [part.predict(x, max_order) for part in self.parts]
        return self.means + np.transpose(scores) @ self.loadings

    def interval(self, read: Read, level: float) -> Float[np.ndarray, "3 rows samples"]:
        x, parts = read(self.outline), self.parts
        f, lost = np.transpose([part.scaled.moments(part.to_scaled(x)) for part in parts], (1, 2, 0))
        variances = np.transpose([part.scaled.predictive_std(part.to_scaled(x)) for part in parts]) ** 2

        def of_sample(sample: Sample, model: FittedModel) -> np.ndarray:
            spread = np.sqrt(sample.noise + variances @ sample.loadings**2)
            own = f @ sample.loadings
            return model.bounded(
                x, own, lost @ sample.loadings**2, spread, level, sample.transform.to_units(own)
            )

        return np.stack(list(map(of_sample, self.samples, self._bare_samples)), axis=-1)

    def sensitivity(self, groups: Mapping[str, Subset] | None = None) -> pd.DataFrame:
        if groups is None:
            return self.of_indices(lambda indices: tables.inputs_table(indices, self.names))
        with threadpool_limits(1):
            found = self._along.group_indices(list(groups.values()))
        return by_target(
            (name, tables.groups_table(one, list(groups)))
            for name, one in zip(self._rows, found, strict=True)
        )

    def sobol(self, max_order: int | None) -> pd.DataFrame:
        return self.of_indices(lambda indices: tables.terms_table(indices, self.names, max_order))

    def importances(self) -> pd.Series:
        return pd.Series(self._indices[0].shapley, self.names)

    def of_indices(self, table: Callable[[Indices], pd.DataFrame]) -> pd.DataFrame:
        """A table for the whole curve, and then for each sample."""
        return by_target(zip(self._rows, map(table, self._indices), strict=True))

    @property
    def variances(self) -> Float[np.ndarray, " samples"]:
        """Of the predictions."""
        return self._along.variances.by_order.sum(axis=0)[1:]

    @property
    def _rows(self) -> list[str]:
        return [WHOLE_CURVE, *(sample.column.name for sample in self.samples)]

    @cached_property
    def _indices(self) -> list[Indices]:
        with threadpool_limits(1):  # As in a fit, so that no digit depends on the number of cores.
            return self._along.indices

    @cached_property
    def _along(self) -> FunctionalIndices:
        return FunctionalIndices(
            [part.network for part in self.components],
            [part.posterior for part in self.components],
            self.rules,
            self._summed([1.0] * len(self.components)),
            self.loadings,
            np.array([sample.omitted * sample.transform.scale**2 for sample in self.samples]),
            np.array(
                [one.noise * one.transform.scale**2 * one.loadings.any() / one.n_rows for one in self.samples]
            ),
        )

    @cached_property
    def parts(self) -> list[FittedModel]:
        """Each component, as a model that predicts its score."""
        return [replace(self.outline, **vars(part)) for part in self.components]

    @cached_property
    def _bare_samples(self) -> list[FittedModel]:
        return list(map(self._bare, self.samples))

    def _bare(self, sample: Sample) -> FittedModel:
        """The sample's model, but for its network."""
        outline, evaluation = self.outline, self.outline.evaluation
        doubts = tuple(part.posterior for part in self.components)
        noise = sample.noise + np.dot(np.square(sample.loadings.tolist()), [doubt.noise for doubt in doubts])
        is_constant = all(entry.distribution.is_fixed for entry in outline.inputs) or (
            outline.removed and not outline.has_indices
        )
        errors = pd.DataFrame(
            {"split": ["test"], "max_order": ["all"], "rmse": [sample.rmse / sample.transform.scale]}
        )
        return replace(
            outline,
            inputs=tuple(
                replace(entry, loss=loss) for entry, loss in zip(outline.inputs, sample.losses, strict=True)
            ),
            posterior=SummedUncertainty((), float(noise), (), doubts, sample.loadings),
            target=sample.column,
            transform=sample.transform,
            calibration=sample.calibration,
            rmse=sample.rmse,
            r2=sample.r2,
            n_rows=sample.n_rows,
            has_indices=bool(sample.loadings.any()) and not is_constant,
            drift_reference=outline.drift_reference
            and outline.drift_reference.map(lambda known: known.without("errors", "level")),
            evaluation=evaluation
            and replace(
                evaluation,
                errors=errors,
                missing=None,
                by_group=None,
                over_time=None,
                scatter=sample.scatter,
                beats_constant=evaluation.beats_constant and sample.r2 > 0,
            ),
        )

    def _summed(self, shares: Sequence[float]) -> ProductNetwork:
        networks = [part.network for part in self.components]
        return sum_networks(networks, shares, [rule.nodes[::2] for rule in self.rules], self.rules)
