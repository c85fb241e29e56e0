"""Take terms that an expert rejects out of a model. Every other term stays exactly as it was."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.anova.indices import TINY
from nanova.anova.naming import parse_term, term_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, Subset
from nanova.model.component import Component
from nanova.model.model import Model
from nanova.model.target import Assessment
from nanova.product.network import ProductNetwork
from nanova.product.remove_terms import TermRemover

_N_POINTS = 2000  # For measuring what is taken out.
_NOTABLE_SHARE = 0.005  # Of the variance, like the next.
_ROUND_OFF_SHARE = 1e-18


class _Removal(NamedTuple):
    """One component without the terms, and what that changes on a sample of the inputs.

    Attributes
    ----------
    component
        What remains.
    before, after
        The network's values with and without the terms.
    total_effects
        For each input, the sum of the remaining terms that involve it.
    retained
        For each input, the share of the variance of its total effect that remains.
    """

    component: Component
    before: PerRow
    after: PerRow
    total_effects: Float[np.ndarray, "rows inputs"]
    retained: Float[np.ndarray, " inputs"]


def without(model: Model, terms: Iterable[Any]) -> Model:
    """Return the model less these terms.

    Its errors are not measured, because they were those of another function. Its prediction intervals are
    widened by what was taken out, so that they still hold if the terms were real.

    Parameters
    ----------
    model
        A product model.
    terms
        Each is a term's name, such as "a:b", or a list of inputs.
    """
    if not isinstance(model.components[0].network, ProductNetwork):
        raise InputError(
            "Only model=product can have terms taken out. nanova.decompose clones any model into one."
        )
    subsets = list(dict.fromkeys(parse_term(term, model.names) for term in terms))
    return Model.join([_part_without(part, subsets) for part in model.parts]) if subsets else model


def _part_without(old: Model, subsets: Sequence[Subset]) -> Model:
    x = old.space.sample(_N_POINTS)
    removals = [_remove(component, subsets, x) for component in old.components]
    differences = np.array([removal.before - removal.after for removal in removals])
    effects = np.transpose([removal.total_effects for removal in removals])  # (inputs, rows, components)
    targets = []
    for target, loadings in zip(old.targets, old.loadings, strict=True):
        unmodelled = target.calibration.unmodelled_variance + float(np.mean((loadings @ differences) ** 2))
        calibration = replace(target.calibration, unmodelled_variance=unmodelled)
        losses = np.minimum(target.assessment.losses, (effects @ loadings).std(axis=1))
        assessment = Assessment(rmse=np.nan, r2=np.nan, losses=losses)
        targets.append(replace(target, calibration=calibration, assessment=assessment))
    removed = tuple(dict.fromkeys([*old.removed, *subsets]))
    components = tuple(removal.component for removal in removals)
    new = replace(old, components=components, targets=tuple(targets), removed=removed)

    # A whole curve is described by its strongest component, which is the first.
    if old.curve:
        unmodelled = old.curve.unmodelled_variance + float(np.mean(differences[0] ** 2))
        new = replace(new, curve=replace(old.curve, unmodelled_variance=unmodelled))
    varies = any(removal.after.var() > _ROUND_OFF_SHARE * removal.before.var() for removal in removals)
    earlier = [warning for warning in old.assessment.diagnostics if warning.code != "terms_removed"]
    return new.with_assessment(
        rmse=np.nan,
        r2=np.nan,
        evaluation=None,
        losses=old.assessment.losses * removals[0].retained ** 0.5,
        has_indices=old.assessment.has_indices and varies,
        diagnostics=(_removal_notice(new), *_check_inputs(old, subsets, removals[0]), *earlier),
        drift_reference=old.assessment.drift_reference_without("moments"),
    )


def _remove(old: Component, subsets: Sequence[Subset], x: Points) -> _Removal:
    assert isinstance(old.network, ProductNetwork)
    assert old.posterior
    remover = TermRemover(subsets)
    network = remover(old.network)
    scaled = old.to_scaled(x)
    effects = network.total_effects(scaled)
    retained = (effects.var(axis=0) / old.network.total_effects(scaled).var(axis=0).clip(TINY)).clip(max=1)
    aliases = [[term for term in chain if term not in subsets] for chain in old.posterior.aliased]
    component = Component(
        old.space,
        network,
        replace(old.posterior.map_networks(remover), aliased=[chain for chain in aliases if len(chain) > 1]),
        old.input_mixture and remover.apply_to_mixture(old.input_mixture, old.network, retained),
        old.choices,
        old.holds_rows,
        monotone={k: sign for k, sign in old.monotone.items() if not any(k in subset for subset in subsets)},
    )
    return _Removal(component, old.network.predict(scaled), network.predict(scaled), effects, retained)


def _removal_notice(model: Model) -> Diagnostic:
    names = ", ".join(repr(term_name(subset, model.names)) for subset in model.removed)
    return Diagnostic(
        "terms_removed",
        f"Taken out after the fit: {names}. The model's errors are no longer measured, and its "
        "prediction intervals are widened by what was taken out. Measure them on new rows, with "
        "`nanova check MODEL TABLE` (in Python, `check`).",
    )


def _check_inputs(old: Model, subsets: Sequence[Subset], removal: _Removal) -> Iterator[Diagnostic]:
    """Warn of inputs that still act without their main effect, or have lost their guarantee of a trend."""
    shares = removal.total_effects.var(axis=0) / (removal.before.var() or 1)
    for k, name in enumerate(old.names):
        if (k,) in subsets and shares[k] >= _NOTABLE_SHARE:
            yield Diagnostic(
                "interactions_remain",
                f"Only the main effect of {name!r} is taken out. Its interactions stay, with about "
                f"{shares[k]:.1%} of the former variance. To do without the input, fit again without it.",
            )
        if k in old.components[0].monotone and k not in removal.component.monotone:
            message = f"The model is no longer guaranteed to be monotone in {name!r}, which has lost a term."
            yield Diagnostic("monotone_lost", message)
