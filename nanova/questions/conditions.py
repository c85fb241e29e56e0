"""Put a model under other conditions, by changing the distributions of some of its inputs.

The function stays the same. Its terms and indices change, because they are integrals over the inputs.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.data.column import UnivariateDistribution
from nanova.data.conditions import parse_condition
from nanova.data.correlation import parse_correlation
from nanova.data.marginals import Atoms, declared_marginal, midpoint_probabilities
from nanova.io.names import resolve_input_index
from nanova.model.component import Component
from nanova.model.input_distribution import InputDistribution
from nanova.model.input_space import InputSpace
from nanova.model.model import Model
from nanova.product.bases import Polyline
from nanova.product.change_measure import MeasureChange
from nanova.product.network import ProductNetwork
from nanova.questions.extrapolation import current_diagnostics

_N_POINTS = 512  # For the distribution of an input that does not always apply.


def under(model: Model, conditions: Mapping[Any, Any], correlation: Any = None) -> Model:
    """Return the model whose terms and indices refer to these conditions.

    Parameters
    ----------
    model
        A product model. It may be under other conditions already.
    conditions
        By input name, anything that `parse_condition` reads.
    correlation
        What `parse_correlation` reads. Among these inputs and those with conditions, other pairs have none.

    Examples
    --------
    >>> under(model, {"load": (10, 20), "adhesive": "epoxy"}).sensitivity()
    """
    if not isinstance(conditions, Mapping):
        raise InputError(
            f"The conditions are {conditions!r}. They must be a dict, such as {{'load': (10, 20)}}."
        )
    pairs = {} if correlation is None else parse_correlation(correlation, model.columns)
    if not (conditions or pairs):
        return model
    if not isinstance(model.components[0].network, ProductNetwork):
        raise InputError(
            "Only model=product can be put under other conditions. nanova.decompose clones any model "
            "into one."
        )
    return Model.join([_part_under(part, conditions, pairs) for part in model.parts])


def _part_under(old: Model, conditions: Mapping[Any, Any], correlation: Mapping[Subset, float]) -> Model:
    space, distributions = _apply_conditions(old.space, conditions)
    space = _join(old.space, space, distributions, correlation)
    change = _measure_change(space, distributions)
    new = replace(old, components=tuple(_recentre(component, space, change) for component in old.components))
    if old.curve:
        rules = list(old.curve.rules)
        for k in change.marginals:
            knots = rules[k].nodes[::2]
            rules[k] = Polyline(knots).compress(change.rule(k, knots))
        new = replace(new, curve=replace(old.curve, rules=tuple(rules)))
    # The errors with missing inputs and the moments hold only for the distribution of the training rows.
    assessment = old.assessment
    return new.with_assessment(
        has_indices=assessment.has_indices and not space.is_fixed,
        diagnostics=current_diagnostics(new),
        evaluation=assessment.evaluation and replace(assessment.evaluation, missing=None),
        drift_reference=assessment.drift_reference_without("moments"),
    )


def _apply_conditions(
    space: InputSpace, conditions: Mapping[Any, Any]
) -> tuple[InputSpace, dict[int, UnivariateDistribution]]:
    """Return the space with the stated distributions tabulated, and the exact ones by input index."""
    if conditions and not space.conditions:
        space = replace(space, measure=f"{space.measure}, apart from the stated conditions")
    distributions = {}
    for name, stated in conditions.items():
        k = resolve_input_index(name, space.names)
        if k in distributions:
            raise InputError(f"{space.names[k]!r} is given two conditions. Choose one.")
        is_count = space.inputs[k].distribution.is_count
        distributions[k], description = parse_condition(space.columns[k], stated, is_count=is_count)
        tabulated = InputDistribution.from_declared(distributions[k])
        has_whole_ends = not (tabulated.low % 1 or tabulated.high % 1 or tabulated.choices.size)
        is_whole = space.inputs[k].distribution.is_whole and has_whole_ends
        tabulated = replace(tabulated, is_count=is_count, is_whole=is_whole)
        space = space.with_input(k, distribution=tabulated, condition=description)
    return space, distributions


def _join(
    old: InputSpace, space: InputSpace, stated: Collection[int], correlation: Mapping[Subset, float]
) -> InputSpace:
    """Return the new `space`, in which the `stated` and the correlated inputs are drawn before all others.

    A fixed value has no correlation. Such an input has it under its `old` distribution, and is then fixed.
    """
    correlated = {k for pair in correlation for k in pair}
    fixed = {k for k in correlated if space.inputs[k].distribution.is_fixed}
    tables = {
        k: (old if k in fixed else space).inputs[k].distribution.table for k in sorted({*stated, *correlated})
    }
    joint = space.joint.with_stated(tables, correlation)
    joint = joint.with_stated({k: space.inputs[k].distribution.table for k in sorted(fixed)}, {})

    described = {f"{space.names[j]!r} and {space.names[k]!r} have": r for (j, k), r in correlation.items()}
    earlier = [text for text in space.stated_correlations if not text.startswith(tuple(described))]
    texts = (*earlier, *(f"{pair} the correlation {value:g}" for pair, value in described.items()))
    return replace(space, joint=joint, stated_correlations=texts)


def _measure_change(space: InputSpace, stated: Mapping[int, UnivariateDistribution]) -> MeasureChange:
    """Collect the new distributions, on the network's scale.

    An input that does not apply in some region is held at its usual value there. Its distribution is a
    mixture with a point mass at that value, and conditions on other inputs can change the size of that mass.
    """
    distributions = dict(stated)
    for k, entry in enumerate(space.inputs):
        blank = entry.blank
        if not blank or blank.informative:
            continue
        if k not in stated and not any(cut.input_index in stated for cut in blank.region.cuts):
            continue
        inapplicable = blank.region.contains(space.sample(_N_POINTS)).mean()
        if inapplicable or k not in stated:
            values = entry.distribution.table.icdf(midpoint_probabilities(_N_POINTS))
            masses = np.r_[np.full(_N_POINTS, (1 - inapplicable) / _N_POINTS), inapplicable]
            distributions[k] = Atoms.from_values(np.r_[values, blank.value], masses)
    scales = [entry.clipped_scale for entry in space.inputs]
    return MeasureChange({k: declared_marginal(distributions[k], scales[k]) for k in distributions})


def _recentre(old: Component, space: InputSpace, change: MeasureChange) -> Component:
    """Centre a component's terms anew, and drop the results that were computed from the training rows."""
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
        prediction_map=None,
    )
