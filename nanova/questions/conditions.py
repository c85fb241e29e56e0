"""A model under other conditions: the same function, with terms and indices that refer to those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

import numpy as np

from nanova.base.errors import InputError
from nanova.data.marginals import Atoms, declared, middles
from nanova.io.names import place_of
from nanova.model.curve import Component, Curve
from nanova.model.fitted import FittedModel
from nanova.model.input_distribution import Law
from nanova.model.outputs import Model, Several, first_of
from nanova.product.bases import Polyline, Rule
from nanova.product.change_measure import Recentring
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
            ranked=old.ranked and not all(entry.law.is_fixed for entry in inputs),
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
            uncertainty=part.uncertainty and part.uncertainty.changed(recentring),
            joint=part.joint and recentring.joint(part.joint, part.network, network),
        )

    def rule(self, k: int, old: Rule) -> Rule:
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
            if (k := place_of(name, names)) in found:
                raise InputError(f"{names[k]!r} is given two conditions. Choose one.")
            found[k] = Condition.of(self.old.columns[k], given, is_count=self.old.inputs[k].law.is_count)
        return found

    @cached_property
    def _stated(self) -> FittedModel:
        """The old network, with the new laws."""
        inputs = list(self.old.inputs)
        for k, (distribution, words) in self._by_place.items():
            law = replace(Law.declared(distribution), is_count=inputs[k].law.is_count)
            inputs[k] = replace(inputs[k], law=law, condition=words)
        return replace(self.old, inputs=tuple(inputs))

    @cached_property
    def _recentring(self) -> Recentring:
        """Conditions may also change how often an input applies, and so how often it has its usual value."""
        distributions, model = {k: one.distribution for k, one in self._by_place.items()}, self._stated
        for k, blank in enumerate(entry.blank for entry in model.inputs):
            if (
                not blank
                or blank.telling
                or self._by_place.keys().isdisjoint([k, *(cut.place for cut in blank.where.cuts)])
            ):
                continue
            if (elsewhere := blank.where.holds(model.sample(_POINTS)).mean()) or k not in distributions:
                values = model.inputs[k].law.distribution.icdf(middles(_POINTS))
                masses = np.r_[np.full(_POINTS, (1 - elsewhere) / _POINTS), elsewhere]
                distributions[k] = Atoms.of(np.r_[values, blank.value], masses)
        return Recentring(
            {k: declared(one, model.inputs[k].clipped_scale) for k, one in distributions.items()}
        )
