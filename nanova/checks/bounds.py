"""Whether the prediction keeps within limits: anywhere in the inputs' ranges, or in one curated case."""

from typing import NamedTuple

import numpy as np

from nanova.checks.expectations import Bound, Case
from nanova.checks.mean_interval import AFTER_A_SEARCH, USUAL, Doubt
from nanova.checks.result import Finding, Verdict, in_words, worst
from nanova.data.links import IDENTITY, LOGIT
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import BETWEEN, OUTSIDE, MatchedRows
from nanova.questions.search import N_STARTS, CoordinateSearch

_JUDGED = 512  # Of the most extreme random settings, and as many others. The doubt may be larger at those.


class _Side(NamedTuple):
    verdict: Verdict
    prediction: float
    detail: str
    point: np.ndarray | None = None  # Unless it passes.


def check_bound(model: Model, bound: Bound) -> Finding:
    search, doubt, limit = CoordinateSearch.thorough(model), Doubt(model), bound.limit
    ends = {sign: end for sign, end in ((1, limit.most), (-1, limit.least)) if np.isfinite(end)}
    sides = [_side(search, doubt, sign, end) for sign, end in ends.items()]
    verdict = worst(side.verdict for side in sides)
    told = [side for side in sides if side.verdict != "pass"] or sides
    detail = " ".join(side.detail for side in told)
    is_guaranteed = all(_is_implied(model, *end) for end in ends.items())
    if verdict == "pass" and is_guaranteed:
        floor = model.target.floor
        cause = f"{model.link.name} link" if floor is None else f"floor at {floor:g}"
        detail += f" Guaranteed: the {cause} allows nothing else."
    elif verdict == "pass":
        detail += (
            f" That is from a search of {search.n_random:,} settings, followed by a descent from "
            f"{N_STARTS} of them."
        )
    points = [side.point for side in told if side.point is not None]
    finding = Finding(
        f"prediction {limit}",
        verdict,
        next(side.prediction for side in sides if side.verdict == verdict),
        detail + doubt.remark,
        model.space.as_table(np.array(points)) if points else None,
    )
    return finding if is_guaranteed else finding.unless_warned(model, "effects")


def check_case(model: Model, case: Case) -> Finding:
    given = [name if k in case.given else None for k, name in enumerate(model.names)]
    matched, doubt = MatchedRows.from_array(case.point[None], model, given), Doubt(model)
    reach = USUAL * model.target.transform.difference_to_units(doubt.of_values(matched.x))
    linear = model.linear_predictor(matched.x)[0] + reach * [0, -1, 1]
    prediction, low, high = model.target.apply_floor(model.link.inverse(linear))
    detail = (
        f"The prediction is {prediction:.6g}, and the model's doubt about it goes from {low:.6g} to "
        f"{high:.6g}."
    )
    if missing := [name for name, known in zip(model.names, given, strict=True) if not known]:
        detail += f" It is the mean over what is not given: {', '.join(missing)}."
    for kind in (OUTSIDE, BETWEEN):
        detail += "".join(f" {name} is {kind}." for name in np.compress(matched.flags[kind][0], model.names))
    verdict = case.limit.verdict(low, high)
    row = model.space.as_table(np.nan_to_num(matched.x)).drop(columns=missing)
    check = f"prediction {case.limit} at {in_words(model, matched.x[0], case.given)}"
    finding = Finding(check, verdict, prediction, detail + doubt.remark, None if verdict == "pass" else row)
    return finding.unless_warned(model, "effects")


def _side(search: CoordinateSearch, doubt: Doubt, sign: int, limit: float) -> _Side:
    """`sign` is 1 for an upper limit."""
    model, extreme = search.model, np.argsort(-sign * search.random_values, kind="stable")[:_JUDGED]
    found = search.nearest_settings(search.find_minima(lambda f: -sign * f))
    x = np.vstack([found, search.random_points[extreme], search.random_points[:_JUDGED]])
    f, deviation = model.component.evaluate(x), doubt.of_values(x)
    sure, predicted, possible = (
        model.target.to_predictions(f + sign * z * deviation) for z in (-AFTER_A_SEARCH, 0, USUAL)
    )
    word = "highest" if sign > 0 else "lowest"
    if (is_clear := sign * (sure - limit) > 0).any():
        n = np.argmax(np.where(is_clear, sign * predicted, -np.inf))
        return _Side(
            "fail", predicted[n], f"The prediction is {predicted[n]:.6g} at {in_words(model, x[n])}.", x[n]
        )
    n, furthest = np.argmax(sign * predicted), np.argmax(sign * possible)
    if sign * (possible[furthest] - limit) <= 0:
        detail = (
            f"The {word} prediction is {predicted[n]:.6g}, and the model's doubt reaches "
            f"{possible[furthest]:.6g}."
        )
        return _Side("pass", predicted[n], detail)
    n, reach = (n, sure[n]) if sign * (predicted[n] - limit) > 0 else (furthest, possible[furthest])
    detail = (
        f"The prediction is {predicted[n]:.6g} at {in_words(model, x[n])}. The model's doubt reaches across "
        f"the limit there, to {reach:.6g}."
    )
    return _Side("undecided", predicted[n], detail, x[n])


def _is_implied(model: Model, sign: int, limit: float) -> bool:
    if sign > 0:
        return model.link == LOGIT and limit >= 1
    least = model.target.floor if model.link == IDENTITY else 0
    return least is not None and limit <= least
