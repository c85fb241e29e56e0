"""A model under other conditions: the same function, with terms and indices that refer to those."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.data.marginals import Atoms, declared_marginal, midpoint_probabilities
from nanova.io.names import resolve_input_index
from nanova.model.component import Component
from nanova.model.input_distribution import InputDistribution
from nanova.model.input_space import InputSpace
from nanova.model.model import Model
from nanova.product.bases import Polyline
from nanova.product.change_measure import MeasureChange
from nanova.product.network import ProductNetwork
from nanova.questions.extrapolation import about_conditions, apart_from_conditions
from nanova.questions.parse_conditions import Condition

_POINTS = 512
_APART = ", apart from the stated conditions"


def under(model: Model, given: Mapping[Any, Any]) -> Model:
    """Return the model whose terms and indices refer to these conditions, which are by input name."""
    if not isinstance(given, Mapping):
        raise InputError(f"The conditions are {given!r}. They must be a dict, such as {{'load': (10, 20)}}.")
    if not given:
        return model
    if not isinstance(model.components[0].network, ProductNetwork):
        raise InputError(
            "Only model=product can be put under other conditions. nanova.decompose clones any model "
            "into one."
        )
    return Model.join([_under(part, _parse(part.space, given)) for part in model.parts])


def _under(old: Model, conditions: Mapping[int, Condition]) -> Model:
    space = _with_conditions(old.space, conditions)
    change = _measure_change(space, conditions)
    new = replace(old, components=tuple(_recentre(component, space, change) for component in old.components))
    if old.curve:
        rules = list(old.curve.rules)
        for k in change.marginals:
            knots = rules[k].nodes[::2]
            rules[k] = Polyline(knots).compress(change.rule(k, knots))
        new = replace(new, curve=replace(old.curve, rules=tuple(rules)))
    # What was worked out from the rows holds for their distribution alone.
    assessment = old.assessment
    return new.with_assessment(
        has_indices=assessment.has_indices and not space.is_fixed,
        diagnostics=(*apart_from_conditions(old), *about_conditions(new)),
        evaluation=assessment.evaluation and replace(assessment.evaluation, missing=None),
        drift_reference=assessment.drift_reference_without("moments"),
    )


def _parse(space: InputSpace, given: Mapping[Any, Any]) -> dict[int, Condition]:
    conditions = {}
    for name, value in given.items():
        k = resolve_input_index(name, space.names)
        if k in conditions:
            raise InputError(f"{space.names[k]!r} is given two conditions. Choose one.")
        conditions[k] = Condition.of(space.columns[k], value, is_count=space.inputs[k].distribution.is_count)
    return conditions


def _with_conditions(space: InputSpace, conditions: Mapping[int, Condition]) -> InputSpace:
    if not space.conditions:
        space = replace(space, measure=space.measure + _APART)
    for k, (distribution, words) in conditions.items():
        is_count = space.inputs[k].distribution.is_count
        stated = replace(InputDistribution.from_declared(distribution), is_count=is_count)
        space = space.with_input(k, distribution=stated, condition=words)
    return space


def _measure_change(space: InputSpace, conditions: Mapping[int, Condition]) -> MeasureChange:
    """Conditions may also change how often an input applies, and so how often it has its usual value."""
    distributions = {k: condition.distribution for k, condition in conditions.items()}
    for k, entry in enumerate(space.inputs):
        blank = entry.blank
        if not blank or blank.informative:
            continue
        if conditions.keys().isdisjoint([k, *(cut.input_index for cut in blank.region.cuts)]):
            continue
        inapplicable = blank.region.contains(space.sample(_POINTS)).mean()
        if inapplicable or k not in distributions:
            values = entry.distribution.table.icdf(midpoint_probabilities(_POINTS))
            masses = np.r_[np.full(_POINTS, (1 - inapplicable) / _POINTS), inapplicable]
            distributions[k] = Atoms.from_values(np.r_[values, blank.value], masses)
    scales = [entry.clipped_scale for entry in space.inputs]
    return MeasureChange({k: declared_marginal(distributions[k], scales[k]) for k in distributions})


def _recentre(old: Component, space: InputSpace, change: MeasureChange) -> Component:
    assert isinstance(old.network, ProductNetwork)
    network = change(old.network)
    return replace(
        old,
        space=space,
        network=network,
        posterior=old.posterior and old.posterior.map_networks(change),
        input_mixture=old.input_mixture and change.apply_to_mixture(old.input_mixture, old.network, network),
        hooker=None,
        duplicates=None,
    )
