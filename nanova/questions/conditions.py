"""A model under other conditions: the same function, with terms and indices that refer to those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

import numpy as np

from nanova.base.errors import InputError
from nanova.data.marginals import Atoms, declared_marginal, midpoint_probabilities
from nanova.io.names import resolve_input_index
from nanova.model.curve import Component, Curve
from nanova.model.fitted import FittedModel
from nanova.model.input_distribution import InputDistribution
from nanova.model.outputs import Model, Several, first_of
from nanova.product.bases import Polyline, QuadratureRule
from nanova.product.change_measure import MeasureChange
from nanova.product.network import ProductNetwork
from nanova.questions.extrapolation import about_conditions, apart_from_conditions
from nanova.questions.parse_conditions import Condition

Part = TypeVar("Part", FittedModel, Component)

_POINTS = 512
_APART = ", apart from the stated conditions"


def under(model: Model, given: Mapping[Any, Any]) -> Model:
    if not isinstance(given, Mapping):
        raise InputError(f"The conditions are {given!r}. They must be a dict, such as {{'load': (10, 20)}}.")
    if not given:
        return model
    if isinstance(model, Several):
        return Several(tuple(_Conditions(one, given).model for one in model.models))
    conditions = _Conditions(first_of(model), given)
    if not isinstance(model, Curve):
        return conditions.model
    components, rules = (
        map(conditions.recentred, model.components),
        starmap(conditions.rule, enumerate(model.rules)),
    )
    return replace(model, outline=conditions.model, components=tuple(components), rules=tuple(rules))


@dataclass(frozen=True)
class _Conditions:
    old: FittedModel
    given: Mapping[Any, Any]

    @cached_property
    def model(self) -> FittedModel:
        old = self.old
        if not isinstance(old.network, ProductNetwork):
            raise InputError(
                "Only model=product can be put under other conditions. nanova.decompose clones any model "
                "into one."
            )
        inputs = self._stated.inputs
        # What was worked out from the rows holds for their distribution alone.
        new = replace(
            self.recentred(old).without_findings(),
            inputs=inputs,
            measure=old.measure if old.conditions else old.measure + _APART,
            has_indices=old.has_indices and not all(entry.distribution.is_fixed for entry in inputs),
            evaluation=old.evaluation and replace(old.evaluation, missing=None),
        )
        return new.annotated(diagnostics=(*apart_from_conditions(old), *about_conditions(new)))

    def recentred(self, part: Part) -> Part:
        assert isinstance(part.network, ProductNetwork)
        recentring = self._recentring
        network = recentring(part.network)
        return replace(
            part,
            network=network,
            posterior=part.posterior and part.posterior.map_networks(recentring),
            input_mixture=part.input_mixture
            and recentring.apply_to_mixture(part.input_mixture, part.network, network),
        )

    def rule(self, k: int, old: QuadratureRule) -> QuadratureRule:
        """A curve's rule for this input."""
        knots = old.nodes[::2]
        return (
            Polyline(knots).compress(self._recentring.rule(k, knots))
            if k in self._recentring.marginals
            else old
        )

    @cached_property
    def _by_place(self) -> dict[int, Condition]:
        names, found = self.old.names, dict[int, Condition]()
        for name, given in self.given.items():
            if (k := resolve_input_index(name, names)) in found:
                raise InputError(f"{names[k]!r} is given two conditions. Choose one.")
            found[k] = Condition.of(
                self.old.columns[k], given, is_count=self.old.inputs[k].distribution.is_count
            )
        return found

    @cached_property
    def _stated(self) -> FittedModel:
        """The old network, with the new laws."""
        inputs = list(self.old.inputs)
        for k, (distribution, words) in self._by_place.items():
            law = replace(
                InputDistribution.from_declared(distribution), is_count=inputs[k].distribution.is_count
            )
            inputs[k] = replace(inputs[k], distribution=law, condition=words)
        return replace(self.old, inputs=tuple(inputs))

    @cached_property
    def _recentring(self) -> MeasureChange:
        """Conditions may also change how often an input applies, and so how often it has its usual value."""
        distributions, model = {k: one.distribution for k, one in self._by_place.items()}, self._stated
        for k, blank in enumerate(entry.blank for entry in model.inputs):
            if (
                not blank
                or blank.informative
                or self._by_place.keys().isdisjoint([k, *(cut.input_index for cut in blank.region.cuts)])
            ):
                continue
            if (elsewhere := blank.region.contains(model.sample(_POINTS)).mean()) or k not in distributions:
                values = model.inputs[k].distribution.table.icdf(midpoint_probabilities(_POINTS))
                masses = np.r_[np.full(_POINTS, (1 - elsewhere) / _POINTS), elsewhere]
                distributions[k] = Atoms.from_values(np.r_[values, blank.value], masses)
        return MeasureChange(
            {k: declared_marginal(one, model.inputs[k].clipped_scale) for k, one in distributions.items()}
        )
