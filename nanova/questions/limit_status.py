"""How a design stands to its constraints, and how sure the model is of that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.data.subject_to import ChanceLimit, LinearLimit
from nanova.inference.posterior import LEVEL, critical_value
from nanova.model.noise import misfit_std
from nanova.questions.constrained_search import ConstrainedSearch
from nanova.questions.design_problem import DesignProblem
from nanova.questions.distribution import LimitEvent, Probability, estimate_rare_probability

# As shares of how widely a constrained sum varies over the designs.
_MET = 1e-6
_REACHED = 2e-3
_WELL_PAST = 0.05  # Or of its bound, if that is less.
# As multiples of a probability's limit.
_CHANCE_MET = 1.1
_CHANCE_REACHED = 0.8
_CHANCE_WELL_PAST = 3


class InfeasibleError(InputError):
    """By the model, no setting keeps to the constraints."""


class LimitStatus(NamedTuple):
    """One constraint at one design.

    Attributes
    ----------
    constraint
        As the user wrote it.
    value, low, high
        Its left side, once all the names are moved there, and the 90% bounds. For a limit on a probability,
        it is the probability of the rare event.
    is_met, is_reached
        Whether the prediction keeps to it, and whether it only just does.
    may_be_broken
        Whether the interval reaches well past the limit.
    """

    constraint: str
    value: float
    low: float
    high: float
    is_met: bool
    is_reached: bool
    may_be_broken: bool


def require_limits_met(search: ConstrainedSearch, design: np.ndarray) -> list[LimitStatus]:
    """Assess the inequalities at a search's best design. Raise an `InfeasibleError` if it breaks one."""
    problem = search.problem
    sizes = search.scales.margins[: len(problem.inequalities), 0]
    statuses = [
        _status(limit, predict_sum(problem, limit, design), size)
        for limit, size in zip(problem.inequalities, sizes, strict=True)
    ]
    statuses += [_of_chance(problem, limit, design) for limit in problem.chances]
    if broken := [f"{each.constraint!r} has {each.value:.6g}" for each in statuses if not each.is_met]:
        raise InfeasibleError(
            f"By the model, no setting keeps to the constraints. At the nearest, {' and '.join(broken)}. "
            "Loosen them, or widen the inputs' ranges."
        )
    return statuses


def status_of_run(search: ConstrainedSearch, run: pd.Series) -> list[LimitStatus]:
    """Assess the inequalities by a run's own inputs and outputs."""
    sizes = search.scales.margins[:, 0]
    return [
        _status(limit, np.full(3, limit.excess(run) + limit.bound), size)
        for limit, size in zip(search.problem.inequalities, sizes, strict=True)
    ]


def check_certainty(statuses: Sequence[LimitStatus]) -> Iterator[Diagnostic]:
    """Warn of each limit that the design may well break, though the prediction keeps to it."""
    for each in statuses:
        if each.may_be_broken:
            yield Diagnostic(
                "limit_uncertain",
                f"The design may break {each.constraint!r}: its {LEVEL:.0%} interval is from "
                f"{each.low:.4g} to {each.high:.4g}. Add runs with suggest, or leave a margin.",
            )


def predict_sum(problem: DesignProblem, limit: LinearLimit, design: np.ndarray) -> Float[np.ndarray, " 3"]:
    """Predict a limit's left side at a design, with its lower and upper bounds. Targets err independently."""
    x = design[None]
    value = problem.mean_plus_spread(limit.excess(problem.values(x))).item() + limit.bound
    targets = {name: factor for name, factor in limit.factors.items() if name in problem.parts}
    squares = np.zeros(2)
    for name, factor in targets.items():
        part = problem.parts[name]
        if problem.random:  # The noise averages out, but the model's own error need not.
            rows = problem.expand(x)
            f = part.component.evaluate(rows)
            misfits = part.target.to_predictions(f + misfit_std(part, rows)) - part.target.to_predictions(f)
            squares += (critical_value(LEVEL) * factor * misfits.mean()) ** 2
        else:
            prediction, *bounds = factor * part.interval(x, LEVEL).ravel()
            squares += (np.sort(bounds) - prediction) ** 2
    if problem.random:
        draws = problem.mean_plus_spread(limit.excess(problem.values(x, draws=True)))
        squares += critical_value(LEVEL) ** 2 * draws.var()
    return value + np.r_[0, np.sqrt(squares) * [-1, 1]]


def _status(limit: LinearLimit, values: Float[np.ndarray, " 3"], size: float) -> LimitStatus:
    """From the left side with its bounds, and how widely that varies over the designs."""
    excess, _, most = ((values - limit.bound) / size).tolist()
    value, *bounds = (values * np.sign(limit.factors[limit.names[0]])).tolist()  # A lower limit was negated.
    scale = min(size, abs(limit.bound)) if limit.bound else size
    may_be_broken = most * size > _WELL_PAST * scale
    return LimitStatus(
        limit.text, value, min(bounds), max(bounds), excess <= _MET, excess > -_REACHED, bool(may_be_broken)
    )


def _of_chance(problem: DesignProblem, limit: ChanceLimit, design: np.ndarray) -> LimitStatus:
    ((name, sign),) = limit.event.factors.items()
    event = LimitEvent(limit.event.bound, None) if sign > 0 else LimitEvent(None, -limit.event.bound)
    estimate = estimate_rare_probability(
        problem.varied(name, design[None]), event, is_common=limit.probability > 0.5
    )
    value, low, high = Probability.from_estimate(estimate)
    ratio = value / limit.probability
    may_be_broken = high > _CHANCE_WELL_PAST * limit.probability
    return LimitStatus(
        limit.text, value, low, high, ratio <= _CHANCE_MET, ratio >= _CHANCE_REACHED, may_be_broken
    )
