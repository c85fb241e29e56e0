"""A fitted network with all that it takes to use and explain it in the user's units. A model file holds this.

Inputs come as numbers in the user's units, or as places among a category's levels. NaN is a missing input.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from nanova.anova import tables
from nanova.anova.decomposition import Decomposition, PerInput, ScaledModel, Terms
from nanova.anova.dispatch import build_scaled_model
from nanova.anova.hooker import Hooker
from nanova.anova.indices import Indices
from nanova.anova.naming import term_name
from nanova.base.defaults import MISSING_RULES
from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.protocols import PerRow, Points, Predictor, Subset
from nanova.data.column import Column
from nanova.data.links import IDENTITY, Link
from nanova.data.regions import Region
from nanova.data.target_scale import TargetSupport, TargetTransform
from nanova.inference.conformal import Calibration
from nanova.inference.posterior import Uncertainty, critical_value
from nanova.inference.trainer import StackingResult
from nanova.model.drift.reference import DriftReference
from nanova.model.evaluation import Evaluation, ReportOptions, SurrogateInfo
from nanova.model.input_distribution import latin_hypercube
from nanova.model.inputs import Input
from nanova.model.marginal_grid import PairCounts
from nanova.product.input_mixture import InputMixture


@dataclass(frozen=True, eq=False)
class FittedModel:
    inputs: tuple[Input, ...]
    target: Column
    transform: TargetTransform
    network: Predictor
    posterior: Uncertainty[Any] | None
    input_mixture: InputMixture | None  # If it is a product network, and its inputs depend on each other.
    hooker: Deferred[Hooker] | None  # If it has terms. Until they are asked for or saved, it holds the rows.
    link: Link  # Terms, indices and SHAP values are on its scale.
    monotone: Mapping[int, int]  # By input: 1 if predictions never fall as it rises, or −1.
    calibration: Calibration
    floor: float | None  # Where the targets pile up. No prediction goes below it, and so no interval does.
    rmse: float  # On held-out rows, in the target's units. NaN once terms are taken out, as is R².
    r2: float
    n_rows: int  # That it learned from.
    measure: str  # The distribution that terms and indices refer to, in words.
    measure_is_observed: bool  # Whether it was fitted for the rows' own distribution, with none declared.
    settings: Mapping[str, Any]  # The model, activation and optimizer.
    choices: Mapping[str, str]  # What was decided from the rows.
    stacking: StackingResult | None  # Of a product network's members.
    holds_rows: bool  # Whether the inputs of training rows can be read from it.
    options: ReportOptions
    has_indices: bool  # Whether its indices were asked for, exist, and are sound enough to be reported.
    diagnostics: tuple[Diagnostic, ...]  # Of the fit, and of any later change to the model.
    evaluation: Evaluation | None  # A file of version 1 has none, and nor has a model with terms taken out.
    pair_counts: tuple[PairCounts, ...]
    dependence: pd.DataFrame | None  # pair, strength. Only the pairs that clearly depend on each other.
    duplicates: Deferred[pd.DataFrame] | None  # The indices of near-duplicate inputs, as a table of groups.
    failures: tuple[Region, ...]  # Where runs gave no result, in the inputs' units.
    support: TargetSupport
    drift_reference: Deferred[DriftReference] | None  # A file of version 1 has none.
    surrogate: SurrogateInfo | None = None
    removed: tuple[Subset, ...] = ()  # The terms that were taken out after the fit.
    reads_blanks: bool = True  # Whether an empty cell means what it did in training. This is not saved.

    @property
    def conditions(self) -> str:
        """The conditions that the model was put under, in words. Empty if there are none."""
        return "; ".join(f"{one.column.name!r} {one.condition}" for one in self.inputs if one.condition)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def columns(self) -> list[Column]:
        return [entry.column for entry in self.inputs]

    @cached_property
    def scaled(self) -> ScaledModel:
        means = np.array([entry.mean for entry in self.inputs])
        return build_scaled_model(self.network, means, self.n_rows, self.posterior, self.input_mixture)

    @property
    def decomposition(self) -> Decomposition:
        """The scaled model's terms. It is an error to ask a network that has none."""
        if not isinstance(self.scaled, Decomposition):
            name = self.settings["model"]["name"]
            raise InputError(
                self.scaled.obstacle or f"model={name} only predicts: it has no terms or indices."
            )
        return self.scaled

    @property
    def indices(self) -> Indices:
        """With the terms that the fit was asked to report."""
        return self.decomposition.indices(self.options.max_order)

    def without_findings(self) -> Self:
        """Without what was worked out from the rows for these very terms."""
        baseline = self.drift_reference and self.drift_reference.map(lambda known: known.without("level"))
        return replace(self, hooker=None, duplicates=None, drift_reference=baseline)

    def annotated(self, **findings: Any) -> Self:
        """A copy with other findings about the same network. It keeps the indices that are worked out."""
        copy = replace(self, **findings)
        vars(copy)["scaled"] = self.scaled
        return copy

    def with_rule(self, missing: str) -> Self:
        """The model with this rule for missing inputs."""
        if missing not in MISSING_RULES:
            raise unknown_choice_error("rule for missing inputs", str(missing), MISSING_RULES)
        if missing == "conditional":
            self.scaled.require_conditional_means()
        if missing in ("auto", "blank"):
            return self
        if missing == "drop" and self.input_mixture:
            return replace(self, input_mixture=None, reads_blanks=False)
        return self.annotated(reads_blanks=False)

    def predict(self, x: Points, max_order: int | None = None) -> PerRow:
        """The target's mean given the inputs that are known, or that by the terms of at most `max_order`."""
        return self.link.inverse(self.linear(x, max_order))

    def linear(self, x: Points, max_order: int | None = None) -> PerRow:
        """The prediction on the link's scale."""
        if max_order is None or max_order >= len(self.inputs):
            return self.floored(self._unfloored(x))
        parts = self._in_units(self.decomposition.parts_up_to(self.to_scaled(x), max_order))
        return self.floored(parts.sum(axis=1))

    def floored(self, predictions: np.ndarray) -> np.ndarray:
        """Only a model without a link has a floor, so this also serves on the link's scale."""
        return predictions if self.floor is None else np.maximum(predictions, self.floor)

    def interval(self, x: Points, level: float) -> Float[np.ndarray, "3 rows"]:
        """The prediction, and its bounds."""
        f, lost = self.scaled.moments(scaled := self.to_scaled(x))
        return self.bounded(x, f, lost, self.scaled.predictive_std(scaled), level, self._linked(scaled, f))

    def bounded(
        self, x: Points, f: PerRow, lost: PerRow, spread: PerRow, level: float, linear: PerRow
    ) -> Float[np.ndarray, "3 rows"]:
        """The same, from the scaled model's moments and spread. What is missing adds the variance that it
        would have explained, and a value unlike the training rows' adds that of a guess."""
        link = self.link
        lost = (
            lost
            + self.calibration.unmodelled_variance
            + np.isnan(x) @ np.where(self.scaled.is_dependent, 0, self.losses**2)
        )
        if self.drift_reference:  # A file of version 1 keeps its intervals.
            lost += sum(
                entry.extrapolation_variance(values, self.error)
                for entry, values in zip(self.inputs, x.T, strict=True)
            )
        sides, centre = np.array([[-1], [1]]), link.to_interval_scale(link.inverse(f))
        known = self.calibration.half_widths(centre, spread, level)
        known[1] = np.minimum(
            known[1], link.to_interval_scale(link.interval_ceiling(link.inverse(f), level)) - centre
        )
        unknown = (
            link.to_interval_scale(link.inverse(f + sides * critical_value(level) * np.sqrt(lost))) - centre
        )
        low, high = self.transform.to_units(
            link.from_interval_scale(centre + sides * np.hypot(known, unknown))
        )
        prediction = self.floored(unfloored := link.inverse(linear))
        high += prediction - unfloored  # The floor lifts the whole interval.
        if (lowest := self.calibration.lower_limit) is not None:
            low = np.where(prediction < lowest, low, np.maximum(low, lowest))
        return np.array([prediction, self.floored(np.minimum(low, prediction)), np.maximum(high, prediction)])

    def terms(
        self, x: Points, max_order: int | None, total: PerRow, *, dependent: bool = False
    ) -> pd.DataFrame:
        """The mean, the terms, and the rest of `total`, which is on the link's scale. Of very many
        interactions, only the strongest."""
        highest = len(self.inputs) if max_order is None else min(max_order, len(self.inputs))
        if dependent:
            hooker = self._hooker(max_order)
            listed = [subset for subset in [(), *hooker.bases.subsets] if len(subset) <= highest]
            every = np.c_[np.full(len(x), hooker.mean), hooker.terms(self.decomposition, self.to_scaled(x))]
            values = self._in_units(every[:, : len(listed)])
        else:
            listed = self.decomposition.listed_terms(highest)
            values = self._in_units(self.decomposition.terms(self.to_scaled(x), listed))
        names = [term_name(subset, self.names) if subset else "mean" for subset in listed]
        return pd.DataFrame(np.c_[values, total - values.sum(axis=1)], columns=[*names, "rest"])

    def shap(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        """Where the floor holds a prediction up, the inputs that pull it down share the difference."""
        values = self.decomposition.shap(self.to_scaled(x), self.losses, self.transform, self.link)
        if self.floor is None:
            return values
        lift, pulls = np.maximum(self.floor - self._unfloored(x), 0), np.minimum(values, -1e-300)
        return values + lift[:, None] * (pulls / pulls.sum(axis=1, keepdims=True))

    def sobol(self, max_order: int | None, *, dependent: bool = False) -> pd.DataFrame:
        if dependent:
            return tables.hooker_table(self._hooker(max_order), self.names, max_order)
        return tables.terms_table(self.decomposition.indices(max_order), self.names, max_order)

    def sensitivity(self, groups: Mapping[str, Subset] | None = None) -> pd.DataFrame:
        if groups is None:
            return tables.inputs_table(self.decomposition.indices(1), self.names)
        return tables.groups_table(self.decomposition.group_indices(list(groups.values())), list(groups))

    def rows_near(
        self, pair: Subset, first: np.ndarray, second: np.ndarray, *, whole: bool = False
    ) -> Int[np.ndarray, "first second"] | None:
        """The rows about each combination of two inputs' values, if the model has counted them. A window is
        cut off at the ends of a range, unless it is to stay `whole`."""
        if not (counts := next((counts for counts in self.pair_counts if counts.pair == pair), None)):
            return None
        (left, of_left), (right, of_right) = (
            self.inputs[k].among_coarse(values) for k, values in zip(pair, (first, second), strict=True)
        )
        nearby = counts.nearby((self.inputs[pair[0]].map_axis, self.inputs[pair[1]].map_axis), whole=whole)
        return nearby[np.ix_(left, right)] * np.outer(of_left, of_right)

    @cached_property
    def losses(self) -> PerInput:
        return np.array([entry.loss for entry in self.inputs])

    @property
    def error(self) -> float:
        """The size of a typical error, on the network's scale."""
        if (self.link != IDENTITY or self.removed) and self.posterior:
            return (self.posterior.noise + self.calibration.unmodelled_variance) ** 0.5
        return self.rmse / self.transform.scale

    def _unfloored(self, x: Points) -> PerRow:
        scaled = self.to_scaled(x)
        return self._linked(scaled, self.scaled.moments(scaled)[0])

    def _linked(self, scaled: Points, f: PerRow) -> PerRow:
        return self.transform.to_units(self.scaled.link_of_mean(scaled, f, self.link))

    def _hooker(self, max_order: int | None) -> Hooker:
        if (max_order or 0) > 2:
            raise InputError(f"max_order={max_order} is too high: dependent=True has terms up to order 2.")
        _ = self.decomposition
        if not self.hooker:
            raise InputError(
                "The terms for dependent inputs refer to the training rows. Ask the model as it was fitted, "
                "without conditions and with all its terms."
                if self.removed or self.conditions
                else "A curve has no terms for dependent inputs. Fit the sample as a target of its own."
            )
        return self.hooker.value

    def to_scaled(self, x: Points) -> Points:
        with np.errstate(over="ignore"):
            scaled = [entry.scaled(values) for entry, values in zip(self.inputs, x.T, strict=True)]
        return self.scaled.clip_inputs(np.transpose(scaled))

    def scaled_grid(self, k: int, values: np.ndarray) -> np.ndarray:
        return self.to_scaled(np.where(np.arange(len(self.inputs)) == k, values[:, None], np.nan))[:, k]

    def at_quantiles(self, probabilities: Points) -> Points:
        """The inputs at these quantiles of their distributions."""
        both = zip(self.inputs, probabilities.T, strict=True)
        return self.hold_inapplicable(
            np.transpose([entry.distribution.table.icdf(own) for entry, own in both])
        )

    def sample(self, n_rows: int) -> Points:
        return self.at_quantiles(latin_hypercube(n_rows, len(self.inputs)))

    def hold_inapplicable(self, x: Points) -> Points:
        """The rows, with each input at its usual value wherever it does not apply."""
        x = x.copy()
        for k, blank in enumerate(entry.blank for entry in self.inputs):
            if blank and not blank.informative:
                x[blank.region.contains(x), k] = blank.value
        return x

    def network_values(self, x: Points) -> PerRow:
        """For complete rows, on the network's scale."""
        return self.scaled.predict(self.to_scaled(x))

    def as_predictions(self, f: np.ndarray) -> np.ndarray:
        """The network's values, in the target's units."""
        return self.floored(self.link.inverse(self.transform.to_units(f)))

    def posterior_deviations(self, x: Points) -> Float[np.ndarray, "rows draws"]:
        """How far each draw from the posterior lies from their mean, on the network's scale."""
        assert self.posterior
        scaled = self.to_scaled(x)
        values = self.posterior.evaluate_draws(lambda networks: networks.predict_draws(scaled))
        return values - values.mean(axis=1, keepdims=True)

    def as_table(self, x: Points) -> pd.DataFrame:
        """Rows as the user would write them."""
        return pd.DataFrame(
            {
                name: entry.to_cells(x, k)
                for k, (name, entry) in enumerate(zip(self.names, self.inputs, strict=True))
            }
        )

    def _in_units(self, values: Terms) -> Terms:
        """Columns in the target's units. The first one holds the mean, and the others are differences."""
        return np.c_[self.transform.to_units(values[:, 0]), self.transform.difference_to_units(values[:, 1:])]
