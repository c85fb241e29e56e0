"""Warn when an answer rests on settings of the inputs that the training rows do not cover.

A model keeps no rows. Where they lay is told from their counts along each input and over pairs of inputs,
from the pairs that depend on each other, and from the regions in which runs failed.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np

from nanova.anova.indices import TINY
from nanova.anova.naming import split_term_name
from nanova.base.diagnostics import Diagnostic
from nanova.data.conditions import format_value
from nanova.data.marginals import midpoint_probabilities
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.network import ProductNetwork

_N_POINTS = 2000  # For estimating a share of a distribution.
_N_PAIR_POINTS = 200  # For each of two inputs, whose values are then taken in all combinations.
_NOTABLE_SHARE = 0.005  # Of a condition's probability, like the next.
_LARGE_SHARE = 0.1
NOTABLE_RISK = 0.2  # Of a crash at one point.
_FAR = 0.1  # A distance from the training rows, as a fraction of the input's range.
_FEW_ROWS = 5
_GUESS = "The model only guesses there"
# Every code that `_check_conditions` can give.
_CONDITION_CODES: tuple[str, ...] = (
    "beyond_training_range",
    "between_levels",
    "rare_category",
    "unseen_combinations",
    "conditions_where_runs_failed",
    "nothing_varies",
    "little_variation",
)


def current_diagnostics(model: Model) -> tuple[Diagnostic, ...]:
    """Return the model's warnings, with those about its conditions computed afresh.

    The stored ones may be out of date, if conditions were added or terms taken out since.
    """
    kept = tuple(warning for warning in model.diagnostics if warning.code not in _CONDITION_CODES)
    return (*kept, *_check_conditions(model)) if model.space.conditions else kept


def severe_warnings(model: Model) -> tuple[Diagnostic, ...]:
    """Return the severe warnings about the fit, and about the conditions that the model is under."""
    return tuple(warning for warning in current_diagnostics(model) if warning.is_severe)


def _check_conditions(model: Model) -> Iterator[Diagnostic]:
    stated = {entry.column.name: entry for entry in model.inputs if entry.condition}
    for entry in stated.values():
        quantiles = entry.distribution.table.icdf(midpoint_probabilities(_N_POINTS))
        yield from _check_values(entry, quantiles, model.space.n_rows)
    x = model.space.sample(_N_POINTS)
    for k in model.space.joint.inputs:
        entry = model.inputs[k]
        is_far = _distance_outside(entry, x[:, k]) * (x[:, k] != entry.blank_value) > _FAR * (
            entry.high - entry.low
        )
        if not entry.condition and is_far.mean() >= _LARGE_SHARE / 2:
            yield Diagnostic.severe(
                "beyond_training_range",
                f"The conditions carry over to {entry.column.name!r}, and take it well beyond the training "
                f"rows in {is_far.mean():.0%} of the cases. {_GUESS}, and such cases may be impossible.",
            )
    parted = [pair for pair in _unjoined_pairs(model) if stated.keys() & pair]
    pairs = [pair for pair in parted if _is_unseen(model, pair)]
    if pairs:
        yield Diagnostic.severe(
            "unseen_combinations",
            f"{_describe_dependence(pairs[0])}. The conditions take in combinations of them that no row has. "
            f"{_GUESS}. Choose conditions that go together, or leave one of the two free.",
        )
    elif (unlike := np.mean(model.space.joint.unlikeness(x) > 1)) >= _LARGE_SHARE:
        yield Diagnostic.severe(
            "unseen_combinations",
            f"{unlike:.0%} of these conditions combines the inputs as no row does. {_GUESS}.",
        )
    failed = _share_of_failures(model)
    if failed >= _LARGE_SHARE:
        yield Diagnostic.severe(
            "conditions_where_runs_failed",
            "These conditions reach where runs failed: a run under them fails with a probability of "
            f"{model.space.crash_probability(x).mean():.0%}. {_GUESS}.",
        )
    network = model.components[0].network
    if model.space.is_fixed:
        yield Diagnostic("nothing_varies", "Nothing varies under these conditions, so there are no shares.")
    elif isinstance(network, ProductNetwork):
        # The conditions are to blame only if the signal-to-noise ratio is far below that of the fit.
        # A classifier has no typical error, but its posterior may be just as wide.
        component = model.components[0]
        error = max(model.typical_error**2, component.posterior_deviations(x[:_N_PAIR_POINTS]).var(), TINY)
        signal_to_noise = component.evaluate(x).var() / error
        r2 = model.assessment.r2
        if signal_to_noise < min(1, r2 / max(1 - r2, TINY) / 4):
            yield Diagnostic.severe(
                "little_variation",
                f"Under these conditions, the predictions of {model.response.name!r} vary less than the "
                "model's typical error. The shares of so little variation may be far off. More rows there "
                "would help.",
                bears_on=["shares"],
            )


def check_sampling(model: Model) -> Iterator[Diagnostic]:
    """Warn of what may mislead in an answer for which the inputs are drawn."""
    free = {entry.column.name for entry in model.inputs if not entry.condition}
    pairs = [pair for pair in _unjoined_pairs(model) if free.intersection(pair)]
    if pairs:
        yield Diagnostic(
            "dependent_inputs",
            f"This is for inputs that vary independently. {_describe_dependence(pairs[0])}, so rows like "
            "those may spread the target quite differently.",
        )
    failed = 0 if model.space.conditions else _share_of_failures(model)  # Conditions have their own warning.
    if failed >= _LARGE_SHARE / 2:
        yield Diagnostic(
            "samples_where_runs_failed",
            f"{failed:.0%} of the samples lie where runs failed. {_GUESS}, as if they gave a result.",
        )


def check_planning(model: Model) -> Iterator[Diagnostic]:
    """Warn if suggested runs may be impossible to make, or would change what the indices refer to."""
    if pairs := _unjoined_pairs(model):
        yield Diagnostic(
            "dependent_inputs",
            f"{_describe_dependence(pairs[0])}. These runs set each input by itself, so check that they can "
            "be made.",
        )
    numbers = [entry for entry in model.inputs if not (entry.column.levels or entry.distribution.is_fixed)]
    if model.space.measure_is_observed and numbers:
        yield Diagnostic(
            "distorted_distribution",
            "The shares refer to the rows' own distribution, which these runs will distort. For the next "
            "fit, declare each input's distribution (--distribution, or `distributions` in Python).",
        )


def check_point(model: Model, point: np.ndarray, negligible: Collection[str]) -> Iterator[Diagnostic]:
    """Warn if a point lies away from the training rows, or where runs failed.

    Parameters
    ----------
    model
        The model that predicts there.
    point
        A value of each input.
    negligible
        The names of the inputs that hardly matter at the point. Only the others are checked for gaps between
        the rows, alone and in pairs.
    """
    names = model.names
    covered = []
    for k, entry in enumerate(model.inputs):
        if warnings := list(_check_values(entry, point[[k]], model.space.n_rows)):
            yield from warnings
        elif names[k] in negligible:
            continue
        elif _is_in_gap(entry, point[k], model.space.n_rows):
            yield Diagnostic("gap_in_rows", f"No row has {names[k]!r} near {point[k]:g}. {_GUESS}.")
        else:
            covered.append(k)

    dependent = [set(pair) for pair in _dependent_pairs(model)]
    settings = {k: f"{names[k]!r} at {format_value(model.columns[k], point[k])}" for k in covered}
    unseen = []
    for i, j in combinations(covered, 2):
        # A window that is cut off in a corner is often empty by chance, so only dependent inputs get one.
        is_independent = {names[i], names[j]} not in dependent
        if model.space.rows_near((i, j), point[[i]], point[[j]], whole=is_independent) == 0:
            unseen.append(f"{settings[i]} and {settings[j]}")
    if unseen:
        yield Diagnostic(
            "no_rows_near",
            f"No row lies near this point: none has {', or '.join(unseen[:3])}. {_GUESS}, and the "
            "interval may be too narrow. Confirm it with a run, or narrow the ranges.",
        )

    elif (cells := model.space.joint.unlike_cells(point[None])[0]).any():
        yield Diagnostic(
            "unlike_training_rows",
            f"This point is unlike the training rows, most of all in how it combines "
            f"{', '.join(map(repr, np.compress(cells, names).tolist()))}. {_GUESS}. "
            "Confirm it with a run.",
        )
    if model.space.crash_risk(point[None]) >= NOTABLE_RISK:
        yield Diagnostic(
            "point_where_runs_failed",
            "This point lies in or near where runs failed: a run there fails with a probability of "
            f"{model.space.crash_probability(point[None]).item():.0%}. {_GUESS}. Confirm it with a run.",
        )


def _check_values(entry: Input, values: np.ndarray, n_rows: int) -> Iterator[Diagnostic]:
    """Warn if many of these equally likely values are rare, out of range, or between an input's few steps."""
    name = entry.column.name
    if entry.column.levels:
        counts = entry.marginal.rows
        levels = values.astype(int)
        if counts is not None and np.mean(counts[levels] < _FEW_ROWS) > _LARGE_SHARE:
            rare = levels[counts[levels] < _FEW_ROWS][0]
            message = f"{name!r} is {format_value(entry.column, rare)} in only {counts[rare]} of the rows."
            yield Diagnostic("rare_category", message)
        return
    width = entry.high - entry.low
    distances = _distance_outside(entry, values) * (values != entry.blank_value)
    tolerance = width * min(4 / n_rows, _FAR / 2)  # Random rows stop a little short of their range's ends.
    share = float(np.mean(distances > tolerance))
    if share >= _NOTABLE_SHARE:
        message = _describe_excess(entry, values[distances.argmax()], share if np.ptp(values) else None)
        is_far = np.mean(distances > _FAR * width) >= _LARGE_SHARE
        yield (Diagnostic.severe if is_far else Diagnostic)("beyond_training_range", message)
    elif entry.is_between_steps(values).mean() > _LARGE_SHARE and entry.extrapolation_factor(values).any():
        steps = ", ".join(f"{step:.6g}" for step in entry.steps)
        message = f"{name!r} lies between the few values that it has in the rows: {steps}. {_GUESS}."
        yield Diagnostic("between_levels", message)


def _describe_excess(entry: Input, farthest: float, share: float | None) -> str:
    """Say how far an input lies outside the rows. If it varies, it has this `share` of probability there."""
    ends = np.array([entry.distribution.low, entry.distribution.high])
    if share and _distance_outside(entry, ends).max() > 0:  # The user knows a range by its ends.
        farthest = ends[_distance_outside(entry, ends).argmax()]
    distance = _distance_outside(entry, farthest)
    text = (
        f"{entry.column.name!r} {'reaches' if share else 'is'} {farthest:.6g}, which is {distance:.3g} "
        f"beyond the training rows. They go from {entry.low:.6g} to {entry.high:.6g}"
    )
    if entry.high > entry.low:
        text += f", so that is {distance / (entry.high - entry.low):.0%} of their range"
    if share:
        text += f", and {share:.1%} of its probability lies outside"
    return f"{text}. {_GUESS}."


def _distance_outside(entry: Input, values: np.ndarray | float) -> np.ndarray:
    """Measure the distance from the range of the training rows. It is negative inside."""
    return np.maximum(entry.low - values, values - entry.high)


def _is_in_gap(entry: Input, value: float, n_rows: int) -> bool:
    """Tell whether a continuous input's value is within the rows' range, but far from every row."""
    is_inside = entry.low < value < entry.high
    if entry.column.levels or entry.steps.size or entry.marginal.rows is None or not is_inside:
        return False
    observed = np.r_[entry.low, entry.marginal.fine.values[entry.marginal.rows > 0], entry.high]
    return bool(np.abs(observed - value).min() > max(_FAR, 3 / n_rows) * (entry.high - entry.low))


def _is_unseen(model: Model, pair: Sequence[str]) -> bool:
    """Tell whether two inputs, drawn independently, often combine as in no row. Without counts, yes."""
    i, j = sorted(model.names.index(name) for name in pair)
    x = model.space.sample(_N_PAIR_POINTS)
    counts = model.space.rows_near((i, j), x[:, i], x[:, j])
    return counts is None or bool(np.mean(counts == 0) >= _LARGE_SHARE)


def _share_of_failures(model: Model) -> float:
    """Estimate the probability that a run fails because of its inputs."""
    space = model.space
    return float(space.crash_risk(space.sample(_N_POINTS)).mean()) if space.crashes or space.failures else 0.0


def _dependent_pairs(model: Model) -> list[list[str]]:
    """Name the pairs that depend on each other in the rows, other than by where an input applies."""
    respected = [
        {entry.column.name, model.names[cut.input_index]}
        for entry in model.inputs
        if entry.blank
        for cut in entry.blank.region.cuts
    ]
    pairs = [] if model.space.dependence is None else model.space.dependence.pair
    return [pair for pair in map(split_term_name, pairs) if set(pair) not in respected]


def _unjoined_pairs(model: Model) -> list[list[str]]:
    """Name the dependent pairs that are drawn independently: under conditions on both, or in an old file."""
    return [
        pair
        for pair in _dependent_pairs(model)
        if not model.space.joint.joins(list(map(model.names.index, pair)))
    ]


def _describe_dependence(pair: Sequence[str]) -> str:
    return f"In the rows, {pair[0]!r} and {pair[1]!r} move together"
