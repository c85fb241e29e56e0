"""Whether the training rows bear out an answer about other conditions, or about one point."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np

from nanova.anova.naming import split_term_name
from nanova.anova.variances import TermVariances
from nanova.base.diagnostics import Code, Diagnostic
from nanova.data.marginals import midpoint_probabilities
from nanova.data.regions import in_any_region
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.questions.parse_conditions import format_value

_PROBABILITIES = midpoint_probabilities(2000)
_STRAY, _MUCH = 0.005, 0.1  # Shares of a condition's probability.
_FAR = 0.1  # Of an input's range.
_FEW_ROWS, _PAIRED_POINTS = 5, 200
_GUESS = "The model only guesses there"
# All that `about_conditions` can give.
_OF_CONDITIONS: tuple[Code, ...] = (
    "beyond_training_range",
    "between_levels",
    "rare_category",
    "unseen_combinations",
    "conditions_where_runs_failed",
    "nothing_varies",
    "little_variation",
)


def severe_warnings(model: Model) -> tuple[Diagnostic, ...]:
    """Those of the fit, and those about the conditions that the model was put under.

    The latter are worked out anew, since terms may have been taken out after they were stated.
    """
    found = (*apart_from_conditions(model), *(about_conditions(model) if model.space.conditions else ()))
    return tuple(one for one in found if one.is_severe)


def apart_from_conditions(model: Model) -> tuple[Diagnostic, ...]:
    """The model's diagnostics that hold under any conditions."""
    return tuple(one for one in model.diagnostics if one.code not in _OF_CONDITIONS)


def about_conditions(model: Model) -> Iterator[Diagnostic]:
    stated = [entry for entry in model.inputs if entry.condition]
    for entry in stated:
        yield from _about_reach(entry, entry.distribution.table.icdf(_PROBABILITIES), model.space.n_rows)
    names = {entry.column.name for entry in stated}
    if pairs := [pair for pair in _dependent_pairs(model) if names & set(pair) and _is_parted(model, pair)]:
        yield Diagnostic.severe(
            "unseen_combinations",
            f"In the rows, {pairs[0][0]!r} and {pairs[0][1]!r} move together. The conditions take in "
            f"combinations of them that no row has. {_GUESS}. State conditions for both that go together.",
        )
    if stated and (share := _share_of_failures(model)) >= _MUCH:
        yield Diagnostic.severe(
            "conditions_where_runs_failed",
            f"{share:.0%} of these conditions lies where runs failed, and no row stands behind it. {_GUESS}.",
        )
    if model.space.is_fixed:
        yield Diagnostic("nothing_varies", "Nothing varies under these conditions, so there are no shares.")
    elif stated and isinstance(model.components[0].network, ProductNetwork):
        variance = TermVariances.from_mean(model.components[0].network).by_order.sum()
        ratio = variance / max(model.typical_error**2, 1e-300)
        if ratio < min(1, model.assessment.r2 / max(1 - model.assessment.r2, 1e-300) / 4):
            yield Diagnostic.severe(
                "little_variation",
                f"Under these conditions, the predictions of {model.response.name!r} vary less than the "
                "model's typical error. The shares of so little variation may be far off. More rows there "
                "would help.",
                bears_on=["shares"],
            )


def check_sampling(model: Model) -> Iterator[Diagnostic]:
    """Of an answer for which each input is drawn by itself."""
    free = {entry.column.name for entry in model.inputs if not entry.condition}
    if pairs := [pair for pair in _dependent_pairs(model) if free & set(pair)]:
        yield (
            Diagnostic(
                "dependent_inputs",
                f"This is for inputs that vary independently. In the rows, {pairs[0][0]!r} and "
                f"{pairs[0][1]!r} move together, so rows like those may spread the target quite differently.",
            )
        )
    if len(free) == len(model.inputs) and (share := _share_of_failures(model)) >= _MUCH / 2:
        yield Diagnostic(
            "samples_where_runs_failed",
            f"{share:.0%} of the samples lie where runs failed. {_GUESS}, as if they gave a result.",
        )


def check_planning(model: Model) -> Iterator[Diagnostic]:
    if pairs := _dependent_pairs(model):
        yield (
            Diagnostic(
                "dependent_inputs",
                f"In the rows, {pairs[0][0]!r} and {pairs[0][1]!r} move together. These runs set each input "
                "by itself, so check that they can be made.",
            )
        )
    numbers = [entry for entry in model.inputs if not (entry.column.levels or entry.distribution.is_fixed)]
    if model.space.measure_is_observed and numbers:
        yield (
            Diagnostic(
                "distorted_distribution",
                "The shares refer to the rows' own distribution, which these runs will distort. For the next "
                "fit, declare each input's distribution (--distribution, or `distributions` in Python).",
            )
        )


def about_point(model: Model, point: np.ndarray, mattering: Collection[int]) -> Iterator[Diagnostic]:
    """Where the rows lie is told from their counts along each input, and over pairs of them."""
    names, unremarked = model.names, list[int]()
    for k, entry in enumerate(model.inputs):
        if remarks := list(_about_reach(entry, point[k : k + 1], model.space.n_rows)):
            yield from remarks
        elif k in mattering and _is_in_a_gap(entry, point[k], model.space.n_rows):
            yield Diagnostic("gap_in_rows", f"No row has {names[k]!r} near {point[k]:g}. {_GUESS}.")
        elif k in mattering:
            unremarked.append(k)
    dependent = list(map(set, _dependent_pairs(model)))
    voids = [
        " and ".join(f"{names[k]!r} at {format_value(model.columns[k], point[k])}" for k in (i, j))
        for i, j in combinations(unremarked, 2)
        # By chance alone, the small window in a corner is often empty.
        if model.space.rows_near((i, j), point[[i]], point[[j]], whole={names[i], names[j]} not in dependent)
        == 0
    ]
    if voids:
        yield (
            Diagnostic(
                "no_rows_near",
                f"No row lies near this point: none has {', or '.join(voids[:3])}. {_GUESS}, and the "
                "interval may be too narrow. Confirm it with a run, or narrow the ranges.",
            )
        )
    if region := next((region for region in model.space.failures if region.contains(point[None])), None):
        yield (
            Diagnostic(
                "point_where_runs_failed",
                "This point lies where runs failed, and no row stands behind it: "
                f"{region.describe(model.columns)}. Narrow the ranges to leave that out.",
            )
        )


def _about_reach(entry: Input, values: np.ndarray, n_rows: int) -> Iterator[Diagnostic]:
    """`values` are equally likely ones, in ascending order. Rows that are drawn at random stop a little short
    of their range's ends."""
    name, width, rows = entry.column.name, entry.high - entry.low, entry.marginal.rows
    if entry.column.levels:
        if rows is not None and (rare := rows[values.astype(int)] < _FEW_ROWS).mean() > _MUCH:
            level = int(values[rare][0])
            yield Diagnostic(
                "rare_category",
                f"{name!r} is {format_value(entry.column, level)} in only {rows[level]} of the rows.",
            )
        return
    beyond = np.maximum(entry.low - values, values - entry.high) * (values != entry.blank_value)
    if (share := np.mean(beyond > width * min(4 / n_rows, _FAR / 2))) >= _STRAY:
        ends = np.array([entry.distribution.low, entry.distribution.high]) if np.ptp(values) else values[:1]
        excess = np.maximum(entry.low - ends, ends - entry.high)
        end, distance = (
            (ends[excess.argmax()], excess.max())
            if excess.max() > 0
            else (values[beyond.argmax()], beyond.max())
        )
        text = (
            f"{name!r} {'reaches' if np.ptp(values) else 'is'} {end:.6g}, which is {distance:.3g} beyond the "
            f"training rows. They go from {entry.low:.6g} to {entry.high:.6g}"
            + (f", so that is {distance / width:.0%} of their range" if width else "")
            + (f", and {share:.1%} of its probability lies outside" if np.ptp(values) else "")
            + f". {_GUESS}."
        )
        is_far = np.mean(beyond > _FAR * width) >= _MUCH
        yield (Diagnostic.severe if is_far else Diagnostic)("beyond_training_range", text)
    elif entry.is_between_steps(values).mean() > _MUCH and entry.extrapolation_factor(values).any():
        steps = ", ".join(f"{step:.6g}" for step in entry.steps)
        yield Diagnostic(
            "between_levels",
            f"{name!r} lies between the few values that it has in the rows: {steps}. {_GUESS}.",
        )


def _is_in_a_gap(entry: Input, value: float, n_rows: int) -> bool:
    is_inside = entry.low < value < entry.high
    if entry.column.levels or entry.steps.size or entry.marginal.rows is None or not is_inside:
        return False
    known = np.r_[entry.low, entry.marginal.fine.values[entry.marginal.rows > 0], entry.high]
    return bool(np.abs(known - value).min() > max(_FAR, 3 / n_rows) * (entry.high - entry.low))


def _is_parted(model: Model, names: Sequence[str]) -> bool:
    x, (i, j) = model.space.sample(_PAIRED_POINTS), sorted(map(model.names.index, names))
    rows = model.space.rows_near((i, j), x[:, i], x[:, j])
    return rows is None or bool(np.mean(rows == 0) >= _MUCH)


def _share_of_failures(model: Model) -> float:
    if not model.space.failures:
        return 0.0
    return float(in_any_region(model.space.failures, model.space.sample(len(_PROBABILITIES))).mean())


def _dependent_pairs(model: Model) -> list[list[str]]:
    """Not an input and one that says where it applies: samples keep to that."""
    kept_to = [
        {one.column.name, model.names[cut.input_index]}
        for one in model.inputs
        if one.blank
        for cut in one.blank.region.cuts
    ]
    pairs = [] if model.space.dependence is None else model.space.dependence.pair
    return [pair for pair in map(split_term_name, pairs) if set(pair) not in kept_to]
