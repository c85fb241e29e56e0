"""Reasons not to take the indices at face value."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova.anova.decomposition import Decomposition
from nanova.anova.naming import term_name
from nanova.anova.tables import groups_table
from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, Subset
from nanova.data.links import LOGIT, Link, LogLink
from nanova.data.rows import Rows
from nanova.data.screening.aliases import Aliases
from nanova.data.screening.dependence import find_constraints
from nanova.data.screening.duplicate_rows import MIN_DUPLICATE_SHARE
from nanova.fitting.out_of_fold import Judging
from nanova.fitting.splits import Splits
from nanova.model.evaluation import GOOD_R2
from nanova.model.marginal_grid import few_distinct_values

_DOUBTFUL, _RUINED = 1e-3, 5e-2  # Errors of the integrals, in standard deviations of the target.
_LISTED = 15  # Terms, or sets of them, in a warning.
_ROWS = 1000  # That show whether the predictions vary.
_FEW = 0.01  # The share of the rows whose errors are named if they are most of the whole.


class Doubts(NamedTuple):
    warnings: Sequence[Diagnostic] = ()
    ranked: bool = False  # Whether the indices are worth reporting in spite of them.
    duplicates: Deferred[pd.DataFrame] | None = None  # The indices of near-duplicate inputs, taken as one.


def doubts_about(
    delivered: Decomposition, judging: Judging, aliases: Aliases, explained: float | None
) -> Doubts:
    """`explained` stands in for the judged R², if it is given."""
    splits = judging.stages.splits
    names, columns = splits.encoding.names, splits.encoding.inputs
    groups = delivered.near_duplicates(splits.all, columns)
    error = delivered.integral_error() / (splits.train.y.std() or 1)
    constant = np.ptp(delivered.predict(splits.train.sample(_ROWS).x)) == 0
    warnings = [
        *_about_the_fit(judging, judging.explained if explained is None else explained),
        *_about_ties(splits),
    ]
    warnings += [_about_duplicates(group, names) for group in groups]
    warnings += [*_about_constraints(splits, groups), *_about_aliases(aliases, names)]
    if not error <= _DOUBTFUL:
        warnings.append(_about_cancellation(error))
    if constant:
        warnings.append(
            Diagnostic(
                "constant_prediction",
                "The network predicts a constant, so there is no variance to share out. Check the choice of "
                "the target and the inputs.",
            )
        )

    def tied() -> pd.DataFrame:
        return groups_table(
            delivered.tied_indices(groups, splits.train), [term_name(g, names) for g in groups]
        )

    return Doubts(warnings, bool(error <= _RUINED and not constant), Deferred(tied) if groups else None)


def _about_the_fit(judging: Judging, explained: float) -> Iterator[Diagnostic]:
    if judging.is_blind:
        yield (
            Diagnostic(
                "uniform_held_out_targets",
                "The held-out rows all have the same target, so they cannot show whether the fit tells one "
                "outcome from another. Test it on rows with different outcomes.",
            )
        )
    elif not judging.explains:
        yield (
            Diagnostic(
                "nothing_explained",
                "The network found nothing to explain: on held-out rows it predicts no better than a "
                "constant. Its indices share out noise, so do not trust them. More rows may help, or an "
                "input that is not yet in the table.",
            )
        )
    elif explained < GOOD_R2 and judging.link != LOGIT:  # Classes are always left partly to chance.
        outcome = judging.outcome.evened(judging.link)
        squares, n_rows = np.sort(outcome.rows.weight * outcome.errors**2)[::-1], len(outcome.rows)
        advice = "If the rest is not noise, more rows or further inputs would help."
        if (count := 1 + squares.cumsum().searchsorted(0.8 * squares.sum())) <= max(1, _FEW * n_rows):
            advice = (
                f"Most of that is from {count} of the {n_rows} rows, so check those with the most extreme "
                "targets or inputs."
            )
        yield (
            Diagnostic(
                "poor_fit",
                f"The network leaves {min(1 - explained, 1):.0%} of the target's variance unexplained on "
                "held-out rows. The indices describe the network, and may be far from those of the true "
                f"function. {advice}",
            )
        )


def _about_ties(splits: Splits) -> Iterator[Diagnostic]:
    rows, columns = splits.all, splits.encoding.inputs
    if splits.novelty.kind == "blocks":
        few = [
            repr(column.name)
            for k, column in enumerate(columns)
            if not column.levels and few_distinct_values(rows.observed_values(k)).size
        ]
        if few:
            yield Diagnostic.severe(
                "screening_design",
                "The rows form a screening design, such as Morris's, with only a few levels of "
                f"{_listed(few)}. The errors and shares hold at those levels, and between them the model "
                "only guesses. Runs at other values, as in a Latin hypercube, would show the curves.",
            )
    elif splits.novelty.kind == "repeats":
        n_copies = pd.DataFrame(np.c_[rows.x, rows.y]).duplicated().sum()
        if (
            n_copies >= MIN_DUPLICATE_SHARE * len(rows) and splits.encoding.link != LOGIT
        ):  # Two classes agree by chance.
            yield (
                Diagnostic(
                    "duplicate_rows",
                    f"{n_copies} of the {len(rows)} rows are duplicates of others, in the inputs and the "
                    "target. They are held out together, so the errors are fair. If they were copied by "
                    "mistake, delete them.",
                )
            )


def _about_constraints(splits: Splits, duplicates: Sequence[Subset]) -> Iterator[Diagnostic]:
    encoding = splits.encoding
    rows = Rows.from_arrays(encoding.from_unit_box(splits.all.sample(_ROWS).x))
    found = find_constraints(rows, encoding.inputs, [k for group in duplicates for k in group])
    if equations := [one.describe(encoding.inputs) for one in found]:
        yield Diagnostic.severe(
            "constrained_inputs",
            f"The inputs are tied by a constraint: {_listed(equations, '; ')}. None of them can change "
            "alone, so the rows cannot tell their shares apart. Drop one input of each equation, or read "
            "them as a group.",
            bears_on=["shares", "effects"],
        )


def _listed(texts: Sequence[str], separator: str = ", ") -> str:
    return separator.join([*texts[:_LISTED], *[f"{len(texts) - _LISTED} more"] * (len(texts) > _LISTED)])


def _about_duplicates(group: Subset, names: Sequence[str]) -> Diagnostic:
    return Diagnostic(
        "near_duplicate_inputs",
        f"{' and '.join(repr(names[k]) for k in group)} are near-duplicates, so the rows cannot tell their "
        "effects apart. Their own indices and intervals may be far off. Read them as a group, or drop "
        "all but one.",
    )


def _about_aliases(found: Aliases, names: Sequence[str]) -> list[Diagnostic]:
    def name(term: Subset) -> str:
        return f"{term_name(term[:1], names)}²" if term[1:] == term[:1] else term_name(term, names)

    chains, warnings = [_listed(list(map(name, chain)), " = ") for chain in found.chains], []
    if chains:
        warnings.append(
            Diagnostic(
                "aliased_terms",
                f"These terms are aliased, so the design cannot tell them apart: {_listed(chains, '; ')}. An "
                "effect may belong to any term of its set, and only runs at other settings can decide. The "
                "intervals allow for that among main effects and pairs, and take terms of three inputs as "
                "small.",
            )
        )
    if pairs := _listed(list(map(name, found.partly_aliased)), ", "):
        warnings.append(
            Diagnostic(
                "partly_aliased_terms",
                f"These pairs are partly aliased with main effects: {pairs}. The runs are too few to tell "
                "them all apart, so a main effect may hide an interaction. Add the same runs with every sign "
                "reversed.",
            )
        )
    return warnings


def _about_cancellation(error: float) -> Diagnostic:
    verdict = "Smaller terms are unreliable." if error <= _RUINED else "No terms or indices can be trusted."
    return Diagnostic(
        "cancellation",
        f"Cancellation in the corner sums: the closed-form integrals differ from quadrature by {error:.1e} "
        f"standard deviations of the target. {verdict} Try a larger optimizer.l2 or another activation.",
    )


# Warnings that a link would suit a target, or that it does not.

_FEWEST = 60  # Rows, to show that the errors grow with the prediction.
_SKEWED = 0.75
_GROWTH, _GROWTH_OF_COUNTS = 2.5, 1.3  # Of the errors, from the lowest third of the rows to the highest.
_NIL, _STRETCH = 0.003, 0.05  # A prediction as a share of the mean, and a share of the rows.
_NOISY = 0.99  # R². Closer fits are of simulators, whose errors are the fit's own.


def about_zeros(name: str, link: Link, rows: Rows, predicted: PerRow) -> Iterator[Diagnostic]:
    if (
        isinstance(link, LogLink)
        and link.offset
        and (share := np.mean(predicted < _NIL * rows.y.mean())) > _STRETCH
    ):
        yield Diagnostic.severe(
            "zero_region",
            f"{name!r} is zero throughout a region, with {share:.0%} of the rows. Zero has no logarithm, so "
            "how far the fit falls there is arbitrary, and that rules the shares. Fit whether it is zero as "
            "two classes, and its size on the other rows; or fit it without the link.",
            bears_on=["shares"],
        )


def about_a_link(name: str, y: PerRow, errors: PerRow, predicted: PerRow, r2: float) -> Iterator[Diagnostic]:
    """`y` has all the targets, in their own units. The others are of the held-out rows."""
    if len(values := np.unique(y)) == 2:
        yield (
            Diagnostic(
                "two_valued_target",
                f"{name!r} is only ever {values[0]:g} or {values[1]:g}, and is fitted as a number, so a "
                "prediction may leave that range. If those are two classes, --link logit gives probabilities "
                "(in Python, NeuralANOVAClassifier).",
            )
        )
    elif y.min() >= 0 and len(errors) >= _FEWEST and r2 < _NOISY and _skew(y / y.max()) > _SKEWED:
        low, _, high = (np.abs(part).mean() for part in np.array_split(errors[predicted.argsort()], 3))
        if high > (_GROWTH if (y % 1).any() else _GROWTH_OF_COUNTS) * low:
            yield (
                Diagnostic(
                    "skewed_target",
                    f"{name!r} is skewed and never negative, and its errors grow with the prediction, as for "
                    "a count or a price. Effects that multiply may suit it better: try --link log (in "
                    "Python, link='log').",
                )
            )


def _skew(values: PerRow) -> float:
    """SciPy's is in scipy.stats, whose import would slow the start of every fit."""
    return float(np.mean((values - values.mean()) ** 3) / values.std() ** 3)
