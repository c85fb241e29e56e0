"""Reasons not to take a fit's indices at face value, and signs that another link would suit its target."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nanova.anova.naming import term_name
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Subset
from nanova.data.constraint import InputConstraint
from nanova.data.dataset import Dataset
from nanova.data.encoding import Encoding
from nanova.data.links import IDENTITY, LOGIT, LogLink
from nanova.data.marginals import EmpiricalMarginal
from nanova.data.screening.aliases import Aliases
from nanova.data.screening.duplicate_rows import MIN_DUPLICATE_SHARE
from nanova.fitting.out_of_fold import OutOfFold
from nanova.fitting.splits import Splits
from nanova.joint.inputs import JointInputs
from nanova.model.evaluation import GOOD_R2
from nanova.model.marginal_grid import few_distinct_values

# Errors of the integrals, in standard deviations of the target: one to warn of, and one that ruins the terms.
_NOTABLE_CANCELLATION = 1e-3
MAX_CANCELLATION = 5e-2
_MAX_LISTED = 15  # Terms, or sets of them, in a warning.
_MAX_MISMATCH = 0.5
_WORSE_THAN_CONSTANT = 1.05
_FREQUENT_VALUE = 1 / 3  # A share of the rows.
_FEW_ROWS = 0.01  # The share of the rows whose errors are named if they are most of the whole.
# A target is zero in a region if this share of the predictions is below this share of the mean.
_ZERO_REGION_SHARE = 0.05
_NEARLY_ZERO = 0.003
# The log link is advised for this many rows, with a target this skewed, and errors that grow this much from
# the lowest third of the predictions to the highest. Closer fits are of simulators, whose errors are misfit.
_MIN_ROWS = 60
_MIN_SKEW = 0.75
_MIN_GROWTH = 2.5
_MIN_GROWTH_OF_COUNTS = 1.3
_MAX_R2 = 0.99

CONSTANT_PREDICTION = Diagnostic(
    "constant_prediction",
    "The network predicts a constant, so there is no variance to share out. Check the choice of the target "
    "and the inputs.",
)


def check_accuracy(oof: OutOfFold, explained: float) -> Iterator[Diagnostic]:
    """Warn if the held-out rows leave much unexplained. `explained` is R², or its counterpart."""
    link = oof.encoding.link
    if oof.is_uninformative:
        yield Diagnostic(
            "uniform_held_out_targets",
            "The held-out rows all have the same target, so they cannot show whether the fit tells one "
            "outcome from another. Test it on rows with different outcomes.",
        )
    elif not oof.beats_constant():
        yield Diagnostic(
            "nothing_explained",
            "The network found nothing to explain: on held-out rows it predicts no better than a constant. "
            "Its indices share out noise, so do not trust them. More rows may help, or an input that is not "
            "yet in the table.",
        )
    elif explained < GOOD_R2 and link != LOGIT:  # Classes are always left partly to chance.
        squares = np.sort(oof.rows.weight * oof.predictions.to_interval_scale(link).errors ** 2)[::-1]
        count = 1 + squares.cumsum().searchsorted(0.8 * squares.sum())
        advice = "If the rest is not noise, more rows or further inputs would help."
        if count <= max(1, _FEW_ROWS * len(squares)):
            advice = (
                f"Most of that is from {count} of the {len(squares)} rows, so check those with the most "
                "extreme targets or inputs."
            )
        measure = "variance" if link == IDENTITY else "deviance"
        yield Diagnostic(
            "poor_fit",
            f"The network leaves {min(1 - explained, 1):.0%} of the target's {measure} unexplained on "
            "held-out rows. The indices describe the network, and may be far from those of the true "
            f"function. {advice}",
        )


def check_row_groups(splits: Splits) -> Iterator[Diagnostic]:
    """Warn of a screening design with few levels, and of many duplicate rows."""
    rows, encoding = splits.all, splits.encoding
    if splits.split_rule.kind == "blocks":
        names = [
            repr(column.name)
            for k, column in enumerate(encoding.inputs)
            if not column.levels and few_distinct_values(rows.observed_values(k)).size
        ]
        if names:
            yield Diagnostic.severe(
                "screening_design",
                "The rows form a screening design, such as Morris's, with only a few levels of "
                f"{_list(names)}. The errors and shares hold at those levels, and between them the model "
                "only guesses. Runs at other values, as in a Latin hypercube, would show the curves.",
            )
    elif splits.split_rule.kind == "repeats" and encoding.link != LOGIT:  # Two classes agree by chance.
        n_copies = pd.DataFrame(np.c_[rows.x, rows.y]).duplicated().sum()
        if n_copies >= MIN_DUPLICATE_SHARE * len(rows):
            yield Diagnostic(
                "duplicate_rows",
                f"{n_copies} of the {len(rows)} rows are duplicates of others, in the inputs and the target. "
                "They are held out together, so the errors are fair. If they were copied by mistake, delete "
                "them.",
            )


def check_tied_inputs(
    encoding: Encoding, duplicates: Sequence[Subset], constraints: Sequence[InputConstraint]
) -> Iterator[Diagnostic]:
    """Warn of each group of near-duplicate inputs, and of other inputs that an equation ties together."""
    for group in duplicates:
        yield Diagnostic(
            "near_duplicate_inputs",
            f"{' and '.join(repr(encoding.names[k]) for k in group)} are near-duplicates, so the rows cannot "
            "tell their effects apart. What each would do alone may be far off, and so may its indices as an "
            "independent input. Read them as a group. If they measure the same, drop all but one.",
        )
    if constraints:
        equations = _list([constraint.describe(encoding.inputs) for constraint in constraints], "; ")
        yield Diagnostic.severe(
            "constrained_inputs",
            f"The inputs are tied by a constraint: {equations}. None of them can change alone, so the rows "
            "cannot tell their effects apart. Read them as a group, or drop one input of each equation. An "
            "optimum and suggested runs keep to it.",
            bears_on=["shares", "effects"],
        )


def check_joint(joint: JointInputs) -> Iterator[Diagnostic]:
    """Warn if rows that are drawn from the learned joint distribution are far from the real ones."""
    if joint.mismatch > _MAX_MISMATCH:
        yield Diagnostic.severe(
            "joint_mismatch",
            "The inputs depend on each other more tightly than could be learned: rows that are drawn like "
            "them get quite other predictions. The shares, and answers under conditions, may be far off. "
            "Fewer inputs would help, if some nearly repeat others.",
            bears_on=["shares"],
        )


def check_aliases(aliases: Aliases, names: Sequence[str]) -> Iterator[Diagnostic]:
    """Warn of terms that a designed experiment cannot tell apart."""

    def name_terms(terms: Sequence[Subset]) -> list[str]:
        return [f"{term_name(t[:1], names)}²" if t[1:] == t[:1] else term_name(t, names) for t in terms]

    if aliases.chains:
        chains = _list([_list(name_terms(chain), " = ") for chain in aliases.chains], "; ")
        yield Diagnostic(
            "aliased_terms",
            f"These terms are aliased, so the design cannot tell them apart: {chains}. An effect may belong "
            "to any term of its set, and only runs at other settings can decide. The intervals allow for "
            "that among main effects and pairs, and take terms of three inputs as small.",
        )
    if aliases.partly_aliased:
        yield Diagnostic(
            "partly_aliased_terms",
            f"These pairs are partly aliased with main effects: {_list(name_terms(aliases.partly_aliased))}. "
            "The runs are too few to tell them all apart, so a main effect may hide an interaction. Add the "
            "same runs with every sign reversed.",
        )


def check_cancellation(error: float) -> Iterator[Diagnostic]:
    """Warn if the closed-form integrals are off by `error` standard deviations of the target."""
    if not error <= _NOTABLE_CANCELLATION:
        verdict = (
            "Smaller terms are unreliable."
            if error <= MAX_CANCELLATION
            else "No terms or indices can be trusted."
        )
        yield Diagnostic(
            "cancellation",
            "Cancellation in the corner sums: the closed-form integrals differ from quadrature by "
            f"{error:.1e} standard deviations of the target. {verdict} Try a larger optimizer.l2 or another "
            "activation.",
        )


def check_low_orders(errors: pd.DataFrame, constant_rmse: float) -> Iterator[Diagnostic]:
    """Warn if the terms up to some order predict clearly worse than a constant, by `Evaluation.errors`."""
    worse = errors[(errors.max_order != "all") & (errors.rmse > _WORSE_THAN_CONSTANT * constant_rmse)]
    full = errors.rmse[(errors.split == "test") & (errors.max_order == "all")].item()
    if len(worse) and full < constant_rmse:
        yield Diagnostic.severe(
            "unsound_terms",
            f"Predictions at order {_list(worse.max_order.tolist(), ' and ')} are worse than a constant: an "
            f"RMSE of up to {worse.rmse.max():.3g}, against {constant_rmse:.3g}. So the terms and indices "
            "mostly show what the network does where no row lies. Raise model.anchor, or use model=product.",
            bears_on=["shares"],
        )


def check_repeated_values(encoding: Encoding) -> Iterator[Diagnostic]:
    """Warn of inputs with a value so frequent that a network on the uniform box misjudges their shares."""
    names = [
        repr(name)
        for name, marginal in zip(encoding.names, encoding.marginals, strict=True)
        if isinstance(marginal, EmpiricalMarginal)
        and marginal.quadrature(np.zeros(0))[1].max() > _FREQUENT_VALUE
    ]
    if names:
        yield Diagnostic(
            "repeated_values",
            f"Many rows share one value of {_list(names)}. This network's terms also count the values in "
            "between, which no row has, so its shares may be off. activation=sin with model.hidden_layers=1 "
            "counts only the rows' values.",
        )


def check_link(dataset: Dataset, oof: OutOfFold) -> Iterator[Diagnostic]:
    """Warn if the log link does not suit the target, or if a user's target would gain from a link."""
    name, y, link = dataset.target.name, dataset.rows.y, dataset.link
    predicted = oof.predictions.predicted
    if isinstance(link, LogLink) and link.offset:
        share = np.mean(predicted < _NEARLY_ZERO * oof.rows.y.mean())
        if share > _ZERO_REGION_SHARE and oof.beats_constant():
            yield Diagnostic.severe(
                "zero_region",
                f"{name!r} is zero throughout a region, with {share:.0%} of the rows. Zero has no logarithm, "
                "so how far the fit falls there is arbitrary, and that rules the shares. Fit whether it is "
                "zero as two classes, and its size on the other rows; or fit it without the link.",
                bears_on=["shares"],
            )
    if link != IDENTITY or dataset.table_positions is None or dataset.curve:
        return
    if len(np.unique(y)) == 2:
        yield Diagnostic(
            "two_valued_target",
            f"{name!r} is only ever {y.min():g} or {y.max():g}, and is fitted as a number, so a prediction "
            "may leave that range. If those are two classes, --link logit gives probabilities (in Python, "
            "NeuralANOVAClassifier).",
        )
    elif (
        y.min() >= 0
        and len(predicted) >= _MIN_ROWS
        and oof.r2 < _MAX_R2
        and pd.Series(y / y.max()).skew() > _MIN_SKEW
    ):
        sizes = np.abs(oof.predictions.errors[predicted.argsort()])
        low, _, high = map(np.mean, np.array_split(sizes, 3))
        if high > (_MIN_GROWTH if (y % 1).any() else _MIN_GROWTH_OF_COUNTS) * low:
            yield Diagnostic(
                "skewed_target",
                f"{name!r} is skewed and never negative, and its errors grow with the prediction, as for a "
                "count or a price. Effects that multiply may suit it better: try --link log (in Python, "
                "link='log').",
            )


def _list(texts: Sequence[str], separator: str = ", ") -> str:
    if len(texts) > _MAX_LISTED:
        texts = [*texts[:_MAX_LISTED], f"{len(texts) - _MAX_LISTED} more"]
    return separator.join(texts)
