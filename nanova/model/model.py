"""The fitted model: networks, targets, and the loadings that connect them.

With f_c the network of component c, the predicted mean of target t is

    link⁻¹(shift_t + scale_t · Σ_c loadings[t, c] · f_c(x))

One target, and several that were fitted independently, have the identity matrix as their loadings. The
samples of a curve share a few principal components, so their loadings are dense.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, repeat
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova import tables
from nanova.anova.decomposition import Decomposition
from nanova.anova.functional_indices import FunctionalIndices
from nanova.anova.indices import Indices
from nanova.base.defaults import MISSING_RULES, WHOLE_CURVE
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.protocols import Points, Subset
from nanova.base.user_code import Function
from nanova.data.column import Column
from nanova.data.links import IDENTITY, Link
from nanova.io.names import resolve_name
from nanova.model.component import Component
from nanova.model.curve import CurveInfo
from nanova.model.evaluation import ReportOptions, SurrogateInfo
from nanova.model.extrapolation import Extrapolation
from nanova.model.input_space import InputSpace
from nanova.model.inputs import Input
from nanova.model.joint_shares import estimate_joint_indices
from nanova.model.per_target import merge_remarks, stack_tables
from nanova.model.target import Assessment, Target
from nanova.model.unattributed import Shares, allow_for_unattributed, unattributed_variance

if TYPE_CHECKING:
    from nanova.anova.joint_indices import JointIndices

RowsByPart = Float[np.ndarray, "*parts rows inputs"]
Predictions = Float[np.ndarray, "rows targets"]


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model of one or more targets, with all that it takes to use and explain it.

    Predictions and indices always have a target axis. For a question about one target, `select` it first.
    The result is again a `Model`, whose `target` and `component` are the only ones that it has.

    Rows `x` hold numbers in the user's units, and a category as its index among the levels. NaN is a missing
    input. What an empty cell means can differ between the `parts` of a model, so `x` may have a leading axis
    with the rows as each part reads them.

    Attributes
    ----------
    components
        The networks, each with its preprocessing and its posterior.
    targets
        What is predicted.
    loadings
        The weight of each component in each scaled target.
    settings
        The model, activation and optimizer of the fit.
    options
        What the fit was asked to report.
    curve
        What concerns the targets as a whole, if they are the samples of a curve.
    surrogate
        The cost of the fit, if the model imitates a function.
    removed
        The terms that were taken out after the fit.
    reads_blanks
        Whether an empty cell of a new row means what it did in training. This is not saved.

    Examples
    --------
    >>> model.predict(x)  # (rows, targets)
    >>> hardness = model.select("Hardness")
    >>> hardness.assessment.rmse, hardness.component.network
    """

    components: tuple[Component, ...]
    targets: tuple[Target, ...]
    loadings: Float[np.ndarray, "targets components"]
    settings: Mapping[str, Any]
    options: ReportOptions
    curve: CurveInfo | None = None
    surrogate: SurrogateInfo | None = None
    removed: tuple[Subset, ...] = ()
    reads_blanks: bool = True

    # Splitting and joining.

    @cached_property
    def spaces(self) -> list[InputSpace]:
        """The distinct input spaces. Components that were fitted together share one."""
        return list(dict.fromkeys(component.space for component in self.components))

    @cached_property
    def parts(self) -> Sequence[Self]:
        """The independent fits that make up the model: one for each of several targets, or else itself.

        Within a part, the components read the same rows and the targets go through one link.
        """
        if len(self.spaces) == 1:
            return [self]
        return list(map(self._with_only, self.components, self.targets))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Combine models of one target each, which have the same inputs. This is the inverse of `parts`."""
        if len(parts) == 1:
            return parts[0]
        components = tuple(part.component for part in parts)
        targets = tuple(part.target for part in parts)
        return replace(parts[0], components=components, targets=targets, loadings=np.eye(len(parts)))

    def select(self, name: str) -> Self:
        """Return the model of the target with this name alone."""
        return self._select(self.target_names.index(resolve_name(name, self.target_names, "target")))

    def each_target(self) -> Iterator[Self]:
        """Yield the model of each target alone."""
        return map(self._select, range(len(self.targets)))

    def _select(self, t: int) -> Self:
        if self.curve:
            return self._with_only(*self.curve.extract(t, self.components, self.targets[t], self.loadings[t]))
        return self.parts[t]

    def _with_only(self, component: Component, target: Target) -> Self:
        return replace(self, components=(component,), targets=(target,), loadings=np.eye(1), curve=None)

    # Predictions.

    def with_missing_rule(self, missing: str) -> Self:
        """Return the model that treats missing inputs by this rule, which is one of `MISSING_RULES`."""
        if missing not in MISSING_RULES:
            raise unknown_choice_error("rule for missing inputs", str(missing), MISSING_RULES)
        if missing == "conditional":
            self.components[0].scaled.require_conditional_means()
            return replace(self, reads_blanks=False)
        if missing == "drop":
            components = tuple(component.without_mixture() for component in self.components)
            return replace(self, components=components, reads_blanks=False)
        return self

    def predict(self, x: RowsByPart, max_order: int | None = None) -> Predictions:
        """Predict each target's mean, given the inputs that are known.

        With `max_order`, only the terms of at most so many inputs count.
        """
        means = [part.link.inverse(part._linear(rows, max_order)) for part, rows in self._with_rows(x)]
        return np.concatenate(means, axis=1)

    def linear_predictor(self, x: RowsByPart, max_order: int | None = None) -> Predictions:
        """Compute what `predict` does, on the link's scale."""
        return np.concatenate([part._linear(rows, max_order) for part, rows in self._with_rows(x)], axis=1)

    def interval(self, x: RowsByPart, level: float) -> Float[np.ndarray, "3 rows targets"]:
        """Compute the predictions, and the lower and upper bounds that hold this share of new targets."""
        intervals = [bounds for part, rows in self._with_rows(x) for bounds in part._intervals(rows, level)]
        return np.stack(intervals, axis=-1)

    def _with_rows(self, x: RowsByPart) -> Iterable[tuple[Self, Points]]:
        return zip(self.parts, x if x.ndim == 3 else repeat(x, len(self.parts)), strict=True)

    def _linear(self, x: Points, max_order: int | None) -> Predictions:
        if max_order is None or max_order >= len(self.inputs):
            f = [component.linear_predictor(x, self.link) for component in self.components]
        else:
            f = [
                decomposition.parts_up_to(component.to_scaled(x), max_order).sum(axis=1)
                for component, decomposition in zip(self.components, self.decompositions, strict=True)
            ]
        return np.maximum(self.intercepts + np.array(f).T @ self.weights, self._floors)

    def _intervals(self, x: Points, level: float) -> Iterator[Float[np.ndarray, "3 rows"]]:
        """The components are independent, so their variances add with the squares of the loadings.

        A missing input adds the variance that it would have explained, and a value unlike the training rows'
        adds that of an extrapolation. So does a row that is unlike them as a whole.
        """
        moments = np.array([component.moments(x, self.link) for component in self.components])
        f, linear, unexplained, variances = moments.transpose(1, 2, 0)
        is_missing = np.isnan(x)
        is_dependent = self.components[0].scaled.is_dependent  # Those are in `unexplained` already.
        extrapolation = Extrapolation.measure(self.components, x)
        unlike = self.space.joint.unlike_variances(x)
        scaled = self.components[0].to_scaled(x)
        for target, loadings in zip(self.targets, self.loadings, strict=True):
            squared_losses = target.assessment.losses**2
            extra = unexplained @ loadings**2 + target.calibration.unmodelled_variance
            extra += is_missing @ np.where(is_dependent, 0, squared_losses)
            if self.assessment.drift_reference:  # A file of version 1 has none, and keeps its intervals.
                error = self._typical_error(target, loadings)
                extra += sum(extrapolation.variances(target.assessment.losses, error)) + error**2 * unlike
            std = np.sqrt(target.residual_variance + variances @ loadings**2)
            yield target.interval(f @ loadings, linear @ loadings, scaled, std, extra, level)

    @cached_property
    def intercepts(self) -> Float[np.ndarray, " targets"]:
        """The linear predictor where every network is zero."""
        return np.array([target.transform.shift for target in self.targets])

    @cached_property
    def weights(self) -> Float[np.ndarray, "components targets"]:
        """The loadings in the targets' units: the linear predictor is `intercepts + f @ weights`."""
        return self.loadings.T * [target.transform.scale for target in self.targets]

    @cached_property
    def _floors(self) -> Float[np.ndarray, " targets"]:
        return np.array([-np.inf if target.floor is None else target.floor for target in self.targets])

    # Indices. Those of a whole curve come before its samples', under the name `WHOLE_CURVE`.

    def indices(self, max_order: int | None) -> dict[str, Indices]:
        """Compute each target's indices for independent inputs, with the strongest terms up to an order."""
        if self.curve:
            with threadpool_limits(1):  # As in a fit, so that no digit depends on the number of cores.
                return self._with_unattributed(self.functional_indices.indices)
        return self._with_unattributed(
            [decomposition.indices(max_order) for decomposition in self.decompositions]
        )

    def sobol(self, max_order: int | None) -> pd.DataFrame:
        """Tabulate each term's share of each target's variance."""
        indices = self.indices(max_order)
        return stack_tables({t: tables.terms_table(indices[t], self.names, max_order) for t in indices})

    def sensitivity(
        self, groups: Mapping[str, Subset] | None = None, *, dependent: bool = True
    ) -> pd.DataFrame:
        """Tabulate the first-order, total and Shapley indices by target, of each input or named group.

        They are under the inputs' joint distribution. Unless `dependent`, the inputs count as independent.
        """
        if len(self.parts) > 1:
            return pd.concat(
                [part.sensitivity(groups, dependent=dependent) for part in self.parts], ignore_index=True
            )
        is_joint = dependent and self.space.is_dependent
        if groups is None and not is_joint:
            indices = self.indices(1)
            return stack_tables({t: tables.inputs_table(indices[t], self.names) for t in indices})

        named = groups or {name: (k,) for k, name in enumerate(self.names)}
        subsets = tuple(named.values())
        with threadpool_limits(1):
            if is_joint:
                by_target = self._joint_indices.of_groups(subsets)
            elif self.curve:
                by_target = self.functional_indices.group_indices(subsets)
            else:
                by_target = [self.decomposition.group_indices(subsets)]
        shares = self._with_unattributed(by_target, subsets)
        table = stack_tables({t: tables.groups_table(shares[t], list(named)) for t in shares})
        return table if groups else table.rename(columns={"group": "input"})

    @property
    def reports_joint(self) -> bool:
        """Whether a report leads with the indices under a joint distribution of dependent inputs."""
        return self.options.dependent and any(space.is_dependent for space in self.spaces)

    @property
    def ranking_index(self) -> str:
        """The kind of index by which a report ranks the inputs. A dependent input's total may well be 0."""
        return "shapley" if self.reports_joint else "total"

    def overall_indices(self, max_order: int | None) -> Indices:
        """Compute the indices of the only target, or of the whole curve."""
        return self.indices(max_order)[WHOLE_CURVE if self.curve else self.target.column.name]

    def importances(self) -> Float[np.ndarray, " inputs"]:
        """Compute each input's Shapley effect, as a mean over the parts."""
        return np.mean([part.sensitivity().shapley[: len(self.inputs)] for part in self.parts], axis=0)

    @property
    def own_activation(self) -> Function | None:
        """The user's function that the networks need, if any. A file can be opened only by trusting it."""
        network = self.components[0].network
        perceptron = getattr(network, "parts", network)
        return getattr(getattr(perceptron, "activation", None), "function", None)

    def require_terms(self) -> None:
        """Raise an `InputError` that gives the reason, if a network has no ANOVA terms."""
        for component in self.components:
            if not isinstance(component.scaled, Decomposition):
                reason = f"model={self.settings['model']['name']} only predicts: it has no terms or indices."
                raise InputError(component.scaled.obstacle or reason)

    @property
    def decompositions(self) -> list[Decomposition]:
        """Each component's terms. It raises an `InputError` if a network has none."""
        self.require_terms()
        return [cast(Decomposition, component.scaled) for component in self.components]

    @cached_property
    def functional_indices(self) -> FunctionalIndices:
        """The variances and indices along a curve."""
        assert self.curve
        return self.curve.functional_indices(self.components, self.targets, self.weights)

    @cached_property
    def _joint_indices(self) -> "JointIndices":
        self.require_terms()
        return estimate_joint_indices(self.components, self.weights, with_sum=bool(self.curve))

    def _with_unattributed(
        self, by_target: Iterable[Shares], groups: Sequence[Subset] = ()
    ) -> dict[str, Shares]:
        """Name the targets' indices of the inputs or some groups, and allow for what the fit missed."""
        groups = groups or [(k,) for k in range(len(self.inputs))]
        return self._by_name(
            allow_for_unattributed(shares, part.unattributed_variance, part.space, groups)
            for shares, part in zip(by_target, cycle(self.parts))
        )

    def _by_name(self, values: Iterable[Any]) -> dict[str, Any]:
        names = [WHOLE_CURVE, *self.target_names] if self.curve else self.target_names
        return dict(zip(names, values, strict=True))

    # Errors and warnings.

    def errors(self) -> pd.DataFrame:
        """Tabulate the held-out rmse, r2 and any further scores, with the targets' names as the index."""
        assessments = [self.curve.assessment] if self.curve else []
        assessments += [target.assessment for target in self.targets]
        scores = self._by_name(assessment.scores for assessment in assessments)
        return pd.DataFrame(list(scores.values()), pd.Index(list(scores), name="target"))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The warnings of all parts. One that concerns only some of them names those."""
        return merge_remarks({part.response.name: part.assessment.diagnostics for part in self.parts})

    # The inputs. Their names are the same for all parts, and the rest is as the first part has it.

    @property
    def space(self) -> InputSpace:
        """The inputs' preprocessing and distribution."""
        return self.components[0].space

    @property
    def inputs(self) -> tuple[Input, ...]:
        """What is known of each input."""
        return self.space.inputs

    @property
    def names(self) -> list[str]:
        """The inputs' names."""
        return self.space.names

    @property
    def columns(self) -> list[Column]:
        """The inputs' columns."""
        return self.space.columns

    @property
    def target_columns(self) -> list[Column]:
        """The targets' columns."""
        return [target.column for target in self.targets]

    @cached_property
    def target_names(self) -> list[str]:
        """The labels of the target axis."""
        return [target.column.name for target in self.targets]

    # For a model of one part: a single target, or a whole curve.

    @property
    def link(self) -> Link:
        """The link of the targets. Terms, indices and SHAP values are on its scale."""
        return self.targets[0].link

    @property
    def response(self) -> Column:
        """The column of the only target, or the name and unit of the whole curve."""
        return (self.curve or self.target).column

    @property
    def assessment(self) -> Assessment:
        """The errors and warnings of the only target, or of the whole curve."""
        return (self.curve or self.target).assessment

    def with_assessment(self, **changes: Any) -> Self:
        """Return a copy with these fields of `assessment` replaced."""
        assessment = replace(self.assessment, **changes)
        if self.curve:
            return replace(self, curve=replace(self.curve, assessment=assessment))
        return replace(self, targets=(replace(self.target, assessment=assessment),))

    @property
    def n_independent(self) -> int:
        """The effective number of held-out rows. Without an evaluation, it is that of the calibration."""
        evaluation = self.assessment.evaluation
        return evaluation.n_independent if evaluation else len(self.targets[0].calibration.scores)

    @property
    def unattributed_variance(self) -> float:
        """The variance that may be an effect which the fit has missed, relative to what it explains."""
        return unattributed_variance(self.assessment, self.space, self.targets[0])

    @cached_property
    def held_out_rmse(self) -> float:
        """The RMSE of the held-out rows as it was measured, before any correction for the final fit."""
        evaluation = self.assessment.evaluation
        if not evaluation or self.curve or self.surrogate:
            return self.assessment.rmse
        errors = evaluation.errors
        scaled = errors.rmse[(errors.split == "test") & (errors.max_order == "all")].item()
        return self.target.transform.difference_to_units(scaled)

    @property
    def typical_error(self) -> float:
        """The size of an error on the network's scale. A curve's is on that of its strongest component."""
        if not self.curve:
            return self._typical_error(self.target, self.loadings[0])
        if self.removed:
            return (self.components[0].noise + self.curve.unmodelled_variance) ** 0.5
        return self.assessment.rmse

    def _typical_error(self, target: Target, loadings: Float[np.ndarray, " components"]) -> float:
        """The posterior's noise stands in for an RMSE that is on another scale, or is not measured."""
        if (target.link == IDENTITY and not self.removed) or not self.components[0].posterior:
            return (target.assessment.rmse if self.curve else self.held_out_rmse) / target.transform.scale
        noise = target.residual_variance + loadings**2 @ [component.noise for component in self.components]
        return float(noise + target.calibration.unmodelled_variance) ** 0.5

    # For a model of one target.

    def require_one_target(self) -> None:
        """Raise an `InputError` if there is more than one target."""
        if len(self.targets) > 1:
            raise InputError(
                f"This model has {len(self.targets)} targets. Choose one first, as in "
                f"fit.target({self.target_names[0]!r})."
            )

    @property
    def target(self) -> Target:
        """The only target."""
        self.require_one_target()
        return self.targets[0]

    @property
    def component(self) -> Component:
        """The only target's component."""
        self.require_one_target()
        return self.components[0]

    @property
    def decomposition(self) -> Decomposition:
        """The only target's terms. It raises an `InputError` if the network has none."""
        self.require_one_target()
        return self.decompositions[0]

    def extrapolation_variances(self, x: Points) -> Float[np.ndarray, "inputs rows"]:
        """Compute the variance that each input adds where it is unlike the training rows'."""
        return Extrapolation.measure(self.components, x).variances(self.assessment.losses, self.typical_error)
