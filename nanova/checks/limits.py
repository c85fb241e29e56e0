"""Whether a prediction, or a share of the variance, keeps within limits.

Each check is of a model of one target. It is undecided if the model's uncertainty reaches across a limit.
"""

import numpy as np
from jaxtyping import Float

from nanova.anova.naming import split_term_name, term_name
from nanova.base.protocols import Subset
from nanova.checks.finding import AllowedRange, Finding, describe_row, describe_scope, worst_finding
from nanova.checks.standard_errors import Z_AFTER_SEARCH, Z_INTERVAL, prediction_stderr, signal_std
from nanova.data.links import IDENTITY, LOGIT
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import BETWEEN, OUTSIDE, UNLIKE, MatchedRows
from nanova.model.noise import hidden_peak
from nanova.model.unattributed import widen_share
from nanova.questions.search import N_STARTS, CoordinateSearch

# Besides its extremes, a search offers so many of its most extreme random points, and as many others. The
# standard error may be larger at those.
_N_CANDIDATES = 512
_EVERYWHERE = 0.99  # The share of a misfit's errors that a bound allows for.
_ROUNDING = 1e-12  # A smaller share is zero.
_INDEX_NAMES = {"first": "first-order index", "total": "total index", "shapley": "Shapley effect"}

Estimate = Float[np.ndarray, "3"]  # A share, and the ends of its interval.


def check_bound(model: Model, allowed: AllowedRange) -> Finding:
    """Check that the prediction keeps to the allowed range everywhere in the inputs' ranges."""
    search = CoordinateSearch.thorough(model)
    limits = {sign: limit for sign, limit in ((1, allowed.max), (-1, allowed.min)) if np.isfinite(limit)}
    sides = [_check_one_side(model, search, sign, limit) for sign, limit in limits.items()]
    worst = worst_finding(side for side, _ in sides)
    violations = [(side, row) for side, row in sides if side.verdict != "pass"]
    detail = " ".join(side.detail for side, _ in violations or sides)
    is_guaranteed = all(_is_guaranteed(model, sign, limit) for sign, limit in limits.items())
    counterexample = None
    if violations:
        counterexample = model.space.as_table(np.array([row for _, row in violations]))
    elif is_guaranteed:
        floor = model.target.floor
        cause = f"{model.link.name} link" if floor is None else f"floor at {floor:g}"
        detail += f" Guaranteed: the {cause} allows nothing else."
    else:
        detail += f" That is from a search of {search.n_random:,} settings"
        detail += f", followed by a descent from {N_STARTS} of them."
    detail += describe_scope(model)
    finding = Finding(f"prediction {allowed}", worst.verdict, worst.value, detail, counterexample)
    return finding if is_guaranteed else finding.unless_warned(model, "effects")


def _check_one_side(
    model: Model, search: CoordinateSearch, sign: int, limit: float
) -> tuple[Finding, Float[np.ndarray, " inputs"]]:
    """Check an upper limit (sign 1) or a lower one (−1). Also returns the row that decides."""
    optima = search.nearest_settings(search.find_minima(lambda f: -sign * f))
    extreme = np.argsort(-sign * search.random_values, kind="stable")[:_N_CANDIDATES]
    x = np.vstack([optima, search.random_points[extreme], search.random_points[:_N_CANDIDATES]])
    # A bound is to hold everywhere, and so also where a misfit is as large as it ever was.
    above = np.maximum(Z_INTERVAL * prediction_stderr(model, x, _EVERYWHERE), hidden_peak(model, x))
    below = Z_AFTER_SEARCH * prediction_stderr(model, x)
    f = model.component.evaluate(x) + sign * np.array([-below, np.zeros(len(x)), above])
    certain, predicted, possible = model.target.to_predictions(f)

    is_clear = sign * (certain - limit) > 0
    if is_clear.any():
        n = np.argmax(np.where(is_clear, sign * predicted, -np.inf))
        detail = f"The prediction is {predicted[n]:.6g} at {describe_row(model, x[n])}."
        return Finding("", "fail", predicted[n], detail), x[n]
    n = np.argmax(sign * predicted)
    furthest = np.argmax(sign * possible)
    reach = possible[furthest]
    if sign * (reach - limit) <= 0:
        word = "highest" if sign > 0 else "lowest"
        detail = f"The {word} prediction is {predicted[n]:.6g}, and its uncertainty reaches {reach:.6g}."
        return Finding("", "pass", predicted[n], detail), x[n]
    if sign * (predicted[n] - limit) > 0:
        reach = certain[n]
    else:
        n = furthest
    detail = f"The prediction is {predicted[n]:.6g} at {describe_row(model, x[n])}."
    detail += f" Its uncertainty reaches across the limit, to {reach:.6g}."
    return Finding("", "undecided", predicted[n], detail), x[n]


def _is_guaranteed(model: Model, sign: int, limit: float) -> bool:
    """Whether the link or the floor allows no prediction beyond this upper (1) or lower (−1) limit."""
    if sign > 0:
        return model.link == LOGIT and limit >= 1
    lowest = model.target.floor if model.link == IDENTITY else 0
    return lowest is not None and limit <= lowest


def check_case(
    model: Model, row: Float[np.ndarray, " inputs"], stated: Subset, allowed: AllowedRange
) -> Finding:
    """Check the prediction for one row.

    Parameters
    ----------
    model, allowed
        The model, and the range that its prediction should keep to.
    row
        The inputs' values, with NaN for a blank and for an input that the case leaves out.
    stated
        The inputs that the case states. The prediction is the mean over the others.
    """
    headings = [name if k in stated else None for k, name in enumerate(model.names)]
    missing = [name for name in model.names if name not in headings]
    matched = MatchedRows.from_array(row[None], model, headings)
    margin = Z_INTERVAL * model.target.transform.difference_to_units(prediction_stderr(model, matched.x))
    linear = model.linear_predictor(matched.x)[0] + margin * [0, -1, 1]
    prediction, low, high = model.target.apply_floor(model.link.inverse(linear))
    verdict = allowed.verdict(low, high)

    check = f"prediction {allowed} at {describe_row(model, matched.x[0], stated)}"
    detail = f"The prediction is {prediction:.6g}, and its uncertainty goes from {low:.6g} to {high:.6g}."
    if missing:
        detail += f" It is the mean over what is not given: {', '.join(missing)}."
    for flag in (OUTSIDE, BETWEEN):
        detail += "".join(f" {name} is {flag}." for name in np.compress(matched.flags[flag][0], model.names))
    if matched.flags[UNLIKE].any():
        detail += f" The case is {UNLIKE} as a whole."
    detail += describe_scope(model)
    if verdict == "pass":
        return Finding(check, verdict, prediction, detail).unless_warned(model, "effects")
    counterexample = model.space.as_table(np.nan_to_num(matched.x)).drop(columns=missing)
    return Finding(check, verdict, prediction, detail, counterexample)


def check_index(model: Model, k: int, kind: str, allowed: AllowedRange) -> Finding:
    """Check an index of input k. Its `kind` is "first", "total" or "shapley"."""

    def estimate(*, dependent: bool) -> Estimate:
        table = model.sensitivity(dependent=dependent)
        return table.iloc[k][[kind, f"{kind}_low", f"{kind}_high"]].to_numpy(float)

    joint = estimate(dependent=True) if model.space.is_dependent else None
    name = f"{_INDEX_NAMES[kind]} of {model.names[k]}"
    return _check_share(model, name, (k,), estimate(dependent=False), joint, allowed)


def check_term_share(model: Model, term: Subset, allowed: AllowedRange) -> Finding:
    """Check one term's share of the variance."""
    share, low, high = model.decomposition.term_share(term)
    varies = np.all([not model.inputs[k].distribution.is_fixed for k in term])
    estimate = np.r_[share, widen_share(share, low, high, model.unattributed_variance, np.array(varies))]
    joint = _hooker_share(model, term) if model.space.is_dependent else None
    return _check_share(model, f"share of {term_name(term, model.names)}", term, estimate, joint, allowed)


def _hooker_share(model: Model, term: Subset) -> Estimate:
    """A term's share for dependent inputs. It takes the widest margin of its inputs' Shapley effects."""
    if not model.component.hooker or model.options.correlation:  # Hooker's terms are those of the rows.
        return np.array([np.nan, 0, 1])
    hooker = model.component.hooker.value
    table = model.sensitivity().iloc[list(term)]
    margin = (table.shapley_high - table.shapley_low).max() / 2
    if term not in hooker.bases.subsets:
        return np.array([0, 0, hooker.residual_shares[-1] + margin])
    return np.clip(hooker.shares[hooker.bases.subsets.index(term)] + margin * np.array([0, -1, 1]), 0, 1)


def _check_share(
    model: Model,
    name: str,
    inputs: Subset,
    independent: Estimate,
    joint: Estimate | None,
    allowed: AllowedRange,
) -> Finding:
    """Check a share of these inputs. For dependent ones, it must hold under both readings to pass."""
    (share, low, high), remark = _widen(model, inputs, independent)
    verdict = allowed.verdict(low, high)
    scale = f" on the {model.link.scale_name} scale" if model.link.scale_name else ""
    detail = f"The share{scale} is {share:.3g}, with an interval from {low:.3g} to {high:.3g}.{remark}"
    if joint is not None:
        (share, low, high), _ = _widen(model, (), joint)
        stated = (
            "not known" if np.isnan(share) else f"{share:.3g}, with an interval from {low:.3g} to {high:.3g}"
        )
        detail = f"For {model.space.joint_measure}, it is {stated}. For independent inputs: {detail}"
        of_joint = allowed.verdict(low, high)
        detail += "" if of_joint == verdict else " It passes only if it holds under both readings."
        verdict = of_joint if of_joint in (verdict, "fail") else "undecided"
    finding = Finding(f"{name} {allowed}", verdict, share, detail + describe_scope(model))
    return finding.unless_warned(model, "shares")


def _widen(model: Model, inputs: Subset, estimate: Estimate) -> tuple[Estimate, str]:
    """Widen the interval of a share of these inputs for what the posterior does not show, and say why."""
    share, low, high = np.where(estimate < _ROUNDING, 0, estimate)
    if model.removed and not model.assessment.has_indices:  # Every term was taken out.
        share = low = high = 0.0
    elif model.surrogate or np.isnan(low):
        # All that the model misses could belong to this share. At worst, standard deviations then add.
        missed = model.typical_error / (signal_std(model) or 1)
        low = min(np.fmin(low, share), max(share**0.5 - missed, 0) ** 2)
        high = max(np.fmax(high, share), min(share**0.5 + missed, 1) ** 2)

    remark = ""
    if model.component.duplicates is not None:
        for group in model.component.duplicates.value.itertuples():
            duplicates = split_term_name(group.group)
            if any(model.names[k] in duplicates for k in inputs):
                low, high = 0.0, np.fmax(high, np.fmax(group.total, group.total_high))
                both = " and ".join(duplicates)
                remark += f" The rows cannot tell {both} apart, so either may hold the share of both."
    if model.assessment.evaluation and not model.assessment.evaluation.beats_constant:
        low, high = 0.0, 1.0
        remark = " The fit has found nothing to explain, so its shares mean nothing."
    return np.array([share, low, high]), remark
