"""A model without the terms that an expert rejects. Every other term stays exactly as it was."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nanova.anova.naming import parse_term, term_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, Subset
from nanova.inference.conformal import Calibration
from nanova.model.curve import Component, Curve
from nanova.model.fitted import FittedModel
from nanova.model.outputs import Model, Several, first_of
from nanova.product.network import ProductNetwork
from nanova.product.remove_terms import TermRemover

_POINTS = 2000  # That measure what is taken out.
_NOTABLE, _NOTHING = 0.005, 1e-18  # Shares of the variance.


def without(model: Model, terms: Iterable[Any]) -> Model:
    first = first_of(model)
    if not isinstance(first.network, ProductNetwork):
        raise InputError(
            "Only model=product can have terms taken out. nanova.decompose clones any model into one."
        )
    if not (subsets := list(dict.fromkeys(parse_term(term, model.names) for term in terms))):
        return model
    if isinstance(model, Several):
        return Several(tuple(_Removal(one, subsets).model for one in model.models))
    return _of_curve(model, subsets) if isinstance(model, Curve) else _Removal(first, subsets).model


@dataclass(frozen=True)
class _Removal:
    old: FittedModel
    subsets: Sequence[Subset]

    @cached_property
    def model(self) -> FittedModel:
        old, touched = self.old, {k for subset in self.subsets for k in subset}
        earlier = (one for one in old.diagnostics if one.code != "terms_removed")
        return replace(
            old.without_findings(),
            **vars(self.part),
            inputs=tuple(
                replace(one, loss=one.loss * kept**0.5)
                for one, kept in zip(old.inputs, self._kept, strict=True)
            ),
            calibration=_widened(old.calibration, self.taken),
            removed=self._all,
            monotone={k: sign for k, sign in old.monotone.items() if k not in touched},
            has_indices=old.has_indices and self._network.predict(self.x).var() > _NOTHING * self._variance,
            diagnostics=(self._notice, *self._warnings(), *earlier),
            # All this was worked out from the rows, for the network as it was.
            rmse=np.nan,
            r2=np.nan,
            evaluation=None,
            stacking=None,
        )

    @cached_property
    def part(self) -> Component:
        old, removing = self.old, TermRemover(self.subsets)
        assert old.posterior
        aliased = ([term for term in chain if term not in self.subsets] for chain in old.posterior.aliased)
        uncertainty = replace(
            old.posterior.map_networks(removing),
            aliased=[chain for chain in aliased if chain[1:]],
        )
        return Component(
            self._network,
            uncertainty,
            old.input_mixture and removing.apply_to_mixture(old.input_mixture, self.before, self._kept),
        )

    @property
    def before(self) -> ProductNetwork:
        assert isinstance(self.old.network, ProductNetwork)
        return self.old.network

    @cached_property
    def x(self) -> Points:
        return self.old.to_scaled(self.old.sample(_POINTS))

    @cached_property
    def taken(self) -> PerRow:
        return self.before.predict(self.x) - self._network.predict(self.x)

    @cached_property
    def _network(self) -> ProductNetwork:
        return TermRemover(self.subsets)(self.before)

    @cached_property
    def _variance(self) -> float:
        return float(self.before.predict(self.x).var())

    @cached_property
    def _totals(self) -> np.ndarray:
        """The variance that each input is involved in, before and after."""
        return np.array([one.total_effects(self.x).var(axis=0) for one in (self.before, self._network)])

    @property
    def _kept(self) -> np.ndarray:
        return (self._totals[1] / self._totals[0].clip(1e-300)).clip(max=1)

    @property
    def _all(self) -> tuple[Subset, ...]:
        return tuple(dict.fromkeys([*self.old.removed, *self.subsets]))

    @property
    def _notice(self) -> Diagnostic:
        listed = ", ".join(repr(term_name(subset, self.old.names)) for subset in self._all)
        return Diagnostic(
            "terms_removed",
            f"Taken out after the fit: {listed}. The model's errors are no longer measured, and its "
            "prediction intervals are widened by what was taken out. Measure them on new rows, with "
            "`nanova check MODEL TABLE` (in Python, `check`).",
        )

    def _warnings(self) -> Iterator[Diagnostic]:
        for k, name in enumerate(self.old.names):
            if (k,) in self.subsets and (share := self._totals[1, k] / (self._variance or 1)) >= _NOTABLE:
                yield (
                    Diagnostic(
                        "interactions_remain",
                        f"Only the main effect of {name!r} is taken out. Its interactions stay, with about "
                        f"{share:.1%} of the former variance. To do without the input, fit again without it.",
                    )
                )
            if k in self.old.monotone and any(k in subset for subset in self.subsets):
                yield Diagnostic(
                    "monotone_lost",
                    f"The model is no longer guaranteed to be monotone in {name!r}, which has lost a term.",
                )


def _widened(calibration: Calibration, taken: PerRow) -> Calibration:
    """So that intervals still hold if the terms were real."""
    return replace(
        calibration, unmodelled_variance=calibration.unmodelled_variance + float(np.mean(taken**2))
    )


def _of_curve(curve: Curve, subsets: Sequence[Subset]) -> Curve:
    removals = [_Removal(part, subsets) for part in curve.parts]
    parts = [removal.part for removal in removals]
    effects = np.transpose([part.network.total_effects(removals[0].x) for part in parts], (2, 1, 0))
    samples = (
        replace(
            sample,
            calibration=_widened(
                sample.calibration, sample.loadings @ [removal.taken for removal in removals]
            ),
            rmse=np.nan,
            r2=np.nan,
            losses=np.minimum(sample.losses, (effects @ sample.loadings).std(axis=1)),
        )
        for sample in curve.samples
    )
    outline = replace(removals[0].model, has_indices=any(removal.model.has_indices for removal in removals))
    return replace(curve, outline=outline, components=tuple(parts), samples=tuple(samples))
