"""Reasons not to take the indices at face value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova.anova.decomposition import Decomposition
from nanova.anova.tables import groups_table, term_name
from nanova.base.deferred import Deferred
from nanova.base.protocols import Predictor, Subset
from nanova.data.aliases import Aliases
from nanova.data.rows import Rows
from nanova.data.splits import Splits

_POOR_FIT = 0.05  # The share of the validation rows' variance that is left unexplained.
_NOTHING = 0.02  # The share that is explained.
_DOUBTFUL, _RUINED = 1e-3, 5e-2  # Errors of the integrals, in standard deviations of the target.
_LISTED = 15  # Terms, or sets of them, in a warning.
_ROWS = 1000  # That show whether the predictions vary.


class Doubts(NamedTuple):
    warnings: Sequence[str] = ()
    ranked: bool = False  # Whether the indices are worth reporting in spite of them.
    duplicates: Deferred[pd.DataFrame] | None = None  # The indices of near-duplicate inputs, taken as one.


def doubts_about(delivered: Decomposition, measured: Predictor, splits: Splits, aliases: Aliases) -> Doubts:
    """`measured` is the network that has not seen the validation rows."""
    names, groups = splits.encoding.names, delivered.near_duplicates(splits.train)
    error = delivered.integral_error() / splits.train.y.std()
    constant = np.ptp(delivered.predict(splits.train.sample(_ROWS).x)) == 0
    warnings = poor_fit(measured, splits.validation) + [_about_duplicates(group, names) for group in groups]
    warnings += _about_aliases(aliases, names)
    if not error <= _DOUBTFUL:
        warnings.append(_about_cancellation(error))
    if constant:
        warnings.append("The network predicts a constant, so there is no variance to share out.")

    def tied() -> pd.DataFrame:
        return groups_table(
            delivered.tied_indices(groups, splits.train), [term_name(g, names) for g in groups]
        )

    return Doubts(warnings, bool(error <= _RUINED and not constant), Deferred(tied) if groups else None)


def poor_fit(network: Predictor, validation: Rows) -> list[str]:
    """A fit explains nothing unless it beats the rows' mean by more than a standard error."""
    y, weight = validation.y, validation.weight
    errors = weight * (network.predict(validation.x) - y) ** 2
    spread = weight * (y - np.average(y, weights=weight)) ** 2
    if errors.mean() <= _POOR_FIT * spread.mean():
        return []
    gains = spread - errors
    if gains.mean() <= max(_NOTHING * spread.mean(), gains.std() / np.sqrt(len(gains))):
        return [
            "The network found nothing to explain: on the validation rows it predicts no better than a "
            "constant. Its indices share out noise, so do not trust them."
        ]
    return [
        f"The network leaves {errors.mean() / spread.mean():.0%} of the validation rows' variance "
        "unexplained. The indices describe the network, and may be far from those of the true function."
    ]


def _about_duplicates(group: Subset, names: Sequence[str]) -> str:
    return (
        f"{' and '.join(repr(names[k]) for k in group)} are near-duplicates, so the rows cannot tell their "
        "effects apart. Their own indices and intervals may be far off. Read them as a group, or drop "
        "all but one."
    )


def _about_aliases(found: Aliases, names: Sequence[str]) -> list[str]:
    def name(term: Subset) -> str:
        return f"{term_name(term[:1], names)}²" if term[1:] == term[:1] else term_name(term, names)

    def listed(texts: Sequence[str], separator: str) -> str:
        more = [f"{len(texts) - _LISTED} more"] * (len(texts) > _LISTED)
        return separator.join([*texts[:_LISTED], *more])

    chains, warnings = [listed(list(map(name, chain)), " = ") for chain in found.chains], []
    if chains:
        warnings.append(
            f"These terms are aliased, so the design cannot tell them apart: {listed(chains, '; ')}. An "
            "effect may belong to any term of its set, and only runs at other settings can decide. The "
            "intervals allow for that among main effects and pairs, and take terms of three inputs as small."
        )
    if pairs := listed(list(map(name, found.partly)), ", "):
        warnings.append(
            f"These pairs are partly aliased with main effects: {pairs}. The runs are too few to tell them "
            "all apart, so a main effect may hide an interaction."
        )
    return warnings


def _about_cancellation(error: float) -> str:
    verdict = "Smaller terms are unreliable." if error <= _RUINED else "No terms or indices can be trusted."
    return (
        f"Cancellation in the corner sums: the closed-form integrals differ from quadrature by {error:.1e} "
        f"standard deviations of the target. {verdict} Try a larger optimizer.l2 or another activation."
    )
