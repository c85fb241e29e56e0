"""A model without the terms that an expert rejects. Every other term stays exactly as it was."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from nanova.anova.naming import parse_term, term_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, Subset
from nanova.model.component import Component
from nanova.model.model import Model
from nanova.model.target import Assessment
from nanova.product.network import ProductNetwork
from nanova.product.remove_terms import TermRemover

_POINTS = 2000  # That measure what is taken out.
_NOTABLE, _NOTHING = 0.005, 1e-18  # Shares of the variance.


class _Removal(NamedTuple):
    """One component without the terms, and what that changes on a sample of the inputs."""

    component: Component
    taken: PerRow  # The sum of the terms.
    total_effects: Float[np.ndarray, "rows inputs"]  # Of what is left.
    kept: Float[
        np.ndarray, " inputs"
    ]  # The share that is left of the variance that each input is involved in.
    former_variance: float
    variance: float


def without(model: Model, terms: Iterable[Any]) -> Model:
    """Return the model less these terms, each of which is a term's name or a list of inputs."""
    if not isinstance(model.components[0].network, ProductNetwork):
        raise InputError(
            "Only model=product can have terms taken out. nanova.decompose clones any model into one."
        )
    subsets = list(dict.fromkeys(parse_term(term, model.names) for term in terms))
    return Model.join([_without(part, subsets) for part in model.parts]) if subsets else model


def _without(old: Model, subsets: Sequence[Subset]) -> Model:
    x = old.space.sample(_POINTS)
    removals = [_remove(component, subsets, x) for component in old.components]
    strongest = removals[0]
    taken = np.array([removal.taken for removal in removals])
    effects = np.transpose([removal.total_effects for removal in removals], (2, 1, 0))
    targets = []
    for target, loadings in zip(old.targets, old.loadings, strict=True):
        # The intervals are widened, so that they still hold if the terms were real.
        unmodelled = target.calibration.unmodelled_variance + float(np.mean((loadings @ taken) ** 2))
        calibration = replace(target.calibration, unmodelled_variance=unmodelled)
        losses = np.minimum(target.assessment.losses, (effects @ loadings).std(axis=1))
        targets.append(
            replace(target, calibration=calibration, assessment=Assessment(np.nan, np.nan, losses))
        )
    removed = tuple(dict.fromkeys([*old.removed, *subsets]))
    components = tuple(removal.component for removal in removals)
    new = replace(old, components=components, targets=tuple(targets), removed=removed)
    if old.curve:
        unmodelled = old.curve.unmodelled_variance + float(np.mean(strongest.taken**2))
        new = replace(new, curve=replace(old.curve, unmodelled_variance=unmodelled))
    varies = any(removal.variance > _NOTHING * removal.former_variance for removal in removals)
    earlier = [warning for warning in old.assessment.diagnostics if warning.code != "terms_removed"]
    # The errors were measured for the network as it was.
    return new.with_assessment(
        rmse=np.nan,
        r2=np.nan,
        evaluation=None,
        losses=old.assessment.losses * strongest.kept**0.5,
        has_indices=old.assessment.has_indices and varies,
        diagnostics=(_notice(new), *_warnings(old, subsets, strongest), *earlier),
        drift_reference=old.assessment.drift_reference_without("moments"),
    )


def _remove(old: Component, subsets: Sequence[Subset], x: Points) -> _Removal:
    assert isinstance(old.network, ProductNetwork)
    assert old.posterior
    remover = TermRemover(subsets)
    network = remover(old.network)
    scaled = old.to_scaled(x)
    effects = network.total_effects(scaled)
    kept = (effects.var(axis=0) / old.network.total_effects(scaled).var(axis=0).clip(1e-300)).clip(max=1)
    chains = [[term for term in chain if term not in subsets] for chain in old.posterior.aliased]
    component = Component(
        old.space,
        network,
        replace(old.posterior.map_networks(remover), aliased=[chain for chain in chains if len(chain) > 1]),
        old.input_mixture and remover.apply_to_mixture(old.input_mixture, old.network, kept),
        old.choices,
        old.holds_rows,
        {k: sign for k, sign in old.monotone.items() if not any(k in subset for subset in subsets)},
    )
    before = old.network.predict(scaled)
    after = network.predict(scaled)
    return _Removal(component, before - after, effects, kept, before.var(), after.var())


def _notice(model: Model) -> Diagnostic:
    listed = ", ".join(repr(term_name(subset, model.names)) for subset in model.removed)
    return Diagnostic(
        "terms_removed",
        f"Taken out after the fit: {listed}. The model's errors are no longer measured, and its "
        "prediction intervals are widened by what was taken out. Measure them on new rows, with "
        "`nanova check MODEL TABLE` (in Python, `check`).",
    )


def _warnings(old: Model, subsets: Sequence[Subset], removal: _Removal) -> Iterator[Diagnostic]:
    shares = removal.total_effects.var(axis=0) / (removal.former_variance or 1)
    for k, name in enumerate(old.names):
        if (k,) in subsets and shares[k] >= _NOTABLE:
            yield Diagnostic(
                "interactions_remain",
                f"Only the main effect of {name!r} is taken out. Its interactions stay, with about "
                f"{shares[k]:.1%} of the former variance. To do without the input, fit again without it.",
            )
        if k in old.components[0].monotone and k not in removal.component.monotone:
            yield Diagnostic(
                "monotone_lost",
                f"The model is no longer guaranteed to be monotone in {name!r}, which has lost a term.",
            )
