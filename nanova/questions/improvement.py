"""Choose runs that improve on the best designs so far: Bayesian optimisation, by the posterior's draws.

In each draw, a design counts only if it keeps to the limits there. Several goals are judged by the volume
that the designs dominate, which is a mean over directions of how far they reach (Zhang & Golovin 2020). For
one goal, that is the expected improvement. Each run of a batch must improve on the earlier ones, draw by
draw. The simplest case, one goal without limits or exact runs, is better served by `_runs_to_decide`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points, RowMask
from nanova.questions.constrained_search import MAX_RISK, ConstrainedSearch
from nanova.questions.design_problem import DesignProblem, Outcome, cost_of
from nanova.questions.known_runs import KnownRuns, is_exact
from nanova.questions.pareto import is_efficient, spread_weights, trace_front
from nanova.questions.variance_reduction import PosteriorCovariance, choose_runs, is_near, is_near_any

Volumes = Float[np.ndarray, "designs directions draws"]

# The search for the model's optima.
_N_SAMPLES = 32  # Of the random inputs.
_EFFORT = 0.3
_N_FRONT = 6

# The candidates. With random inputs each costs more, and there are fewer.
_N_ANYWHERE = 600
_N_IN_CLOUDS = 900
_SHARE_WITH_RANDOM = 0.25
_CLOUD_RADII = np.geomspace(1e-5, 0.3, 10)  # Around a good design, as shares of each range.
_WIDE_RADII = _CLOUD_RADII[-4:]  # For a front.
_MIDDLE_RADII = _CLOUD_RADII[-4:-1]  # For a saved model, which cannot home in as closely as a study.
_STAYS_AT_END = 0.6  # The share of a cloud in which an input that is at the end of its range stays there.

# Their merit.
_N_DIRECTIONS = 24
_REFERENCE_MARGIN = 0.3  # Beyond the front's worst ends, as a share of its extent.
_INFLATIONS = (1, 1, 2, 4)  # Of the draws' deviations, by turns: few runs make a model overconfident.
_CAUTION = 2  # Standard deviations, in what a model can already guarantee.
_HOPELESS_RISK = 0.6  # Of a crash.
_SAME_RUN = 0.003  # Of each range, where the results cannot tell nearer runs apart.
_WELL_KNOWN = 0.05  # The share of designs that are less uncertain than one which has been run.
_CRITICAL = 0.02  # A limit whose margin is this near 0, in its own spread, is worth a run.
_GLOBAL_WEIGHT = 1e-6  # Of the rest of the function. It decides if all draws agree on the optimum.
_ROUND_OFF = 1e-13
_TINY = 1e-300


def runs_for_optimum(
    problem: DesignProblem, n_runs: int, known: KnownRuns, rng: np.random.Generator
) -> Points:
    """Choose runs for the problem's goals."""
    search, optima = _find_optima(problem, known.finished)
    problem = search.coarse
    observed = _observed_outcome(problem, known)
    best_runs = known.finished[_leading(observed)] if observed else optima[:0]
    radii = _WIDE_RADII if len(problem.goals) > 1 else _CLOUD_RADII if len(known.finished) else _MIDDLE_RADII
    x = _candidates(search, optima, np.vstack([optima, best_runs]), radii, n_runs, rng)

    is_plain = len(problem.goals) == 1 and len(problem.subject_to) == len(problem.input_limits)
    if is_plain and not (observed or problem.random):
        return _runs_to_decide(problem, x, n_runs, known)
    x = _runs_to_improve(search, x, optima, n_runs, known)
    # A design may be run again, with other values of the random inputs.
    return _with_random_inputs(search, np.resize(x, (n_runs, x.shape[1])), known) if problem.random else x


def _runs_to_decide(problem: DesignProblem, x: Points, n_runs: int, known: KnownRuns) -> Points:
    """Choose the optimum, which is the first candidate, and the runs that best compare it with each draw's.

    This follows predictive variance reduction search (Nguyen et al. 2017). It needs no best run to improve
    on, but serves only one goal without limits.
    """
    component, (goal,) = problem.goal_model.component, problem.goals.values()
    f, deviations = component.evaluate(x)[:, None], component.posterior_deviations(x)
    draws = f + np.resize(_INFLATIONS, deviations.shape[1]) * deviations
    costs = cost_of(problem.goal_model.target.to_predictions(np.hstack([f, draws])), goal)
    rivals = costs[:, 1:].argmin(axis=0)
    of_interest = np.vstack([deviations[rivals] - deviations[0], _GLOBAL_WEIGHT * deviations[::4]])

    radius = _SAME_RUN * problem.goal_model.space.setting_widths
    is_free = ~_is_planned(problem, x, known)
    if _has_been_run(problem, x[0], deviations, n_runs):
        is_free &= ~is_near(x, x[0], radius)
    starts_with_optimum = is_free[0]
    if problem.feasible.is_continuous.any() and _is_known(deviations, _WELL_KNOWN):
        is_free[0] = False  # It may be an earlier run. The next best is as good, and is none.
    is_free |= not is_free.any()
    pending = component.with_pending(known.pending).pending
    covariance = PosteriorCovariance(deviations[is_free], of_interest, pending)
    first = [int(costs[is_free, 0].argmin())] if starts_with_optimum else []
    return choose_runs(x[is_free], [covariance], n_runs, radius, x[:0], first)


def _runs_to_improve(
    search: ConstrainedSearch, x: Points, optima: Points, n_runs: int, known: KnownRuns
) -> Points:
    """Choose among the candidates one by one, for the most expected gain on all that is known or planned."""
    problem = search.coarse
    observed, outcome = _observed_outcome(problem, known), _inflated(problem, x)
    hypervolume = _Hypervolume.around(problem.evaluate(optima), outcome)
    volumes = hypervolume.volumes(outcome)
    best = hypervolume.volumes(observed or _guaranteed(outcome)).max(axis=0)
    is_taken = _is_planned(problem, x, known)
    if problem.goal_model.component.pending is not None:
        best = np.maximum(best, volumes[is_taken].max(axis=0, initial=0))
    if len(known.pending):
        best = np.maximum(best, hypervolume.volumes(_inflated(problem, known.pending)).max(axis=0))

    deviations = problem.goal_model.component.posterior_deviations(x)
    covariance = PosteriorCovariance(deviations, deviations[::4], problem.goal_model.component.pending)
    radius = _SAME_RUN * problem.goal_model.space.setting_widths * (not observed)
    survival = (1 - problem.crash_risk(x) / _HOPELESS_RISK).clip(0.01) ** 2
    shortfalls = (outcome.margins / search.scales.margins).clip(0).sum(axis=1).min(axis=1)
    starts_with_optimum = not len(known.finished) and not _has_been_run(problem, x[0], deviations, n_runs)
    chosen: list[int] = []
    while len(chosen) < n_runs and not is_taken.all():
        gains = np.where(is_taken, 0, (volumes - best).clip(0).mean(axis=(1, 2)))
        if not gains.any():  # So learn instead. If nothing is feasible, do so where that is nearest.
            gains = (covariance.variance_reductions(chosen) + _TINY) ** 0.1
            gains /= 1 + shortfalls * (not best.any())
        is_optimum = starts_with_optimum and not is_taken[0]
        chosen.append(0 if is_optimum else int(np.where(is_taken, -1, gains * survival).argmax()))
        best = np.maximum(best, volumes[chosen[-1]])
        is_taken |= is_near(x, x[chosen[-1]], radius)
    return x[chosen or [0] * bool(problem.random)]


def _is_planned(problem: DesignProblem, x: Points, known: KnownRuns) -> RowMask:
    """Tell which candidates have been run, or are as good as a pending run."""
    component = problem.goal_model.component
    radius = _SAME_RUN * problem.goal_model.space.setting_widths
    is_planned = is_near_any(x, known.finished, 0 * radius) | is_near_any(x, known.pending, radius)
    if component.pending is None:
        return is_planned
    deviations = component.posterior_deviations(x)
    is_pending = PosteriorCovariance(deviations, deviations[:0], component.pending).is_pending()
    return is_planned | (is_pending & ~is_pending.all())


def _find_optima(problem: DesignProblem, finished: Points) -> tuple[ConstrainedSearch, Points]:
    """Find the model's best few designs, or its front. If all is smooth, the runs are starts enough."""
    search = ConstrainedSearch(replace(problem, n_samples=_N_SAMPLES))
    starts = problem.feasible.nearest(finished) if len(finished) else finished
    starts = starts[problem.feasible.contains(starts)] if len(starts) else starts
    if len(problem.goals) > 1:
        searches, optima = trace_front(search, _N_FRONT, starts, effort=0)
        return searches[-1], optima
    effort = 0 if problem.is_smooth and len(starts) else _EFFORT
    if not problem.chances:
        return search, search.find(starts=starts, effort=effort)
    search, best = search.find_reliable(starts=starts, effort=effort, n_polished=1)
    return search, best[None]


def _candidates(
    search: ConstrainedSearch,
    optima: Points,
    centres: Points,
    radii: np.ndarray,
    n_runs: int,
    rng: np.random.Generator,
) -> Points:
    """Return distinct designs: the `optima`, then clouds about the `centres`, and last some anywhere."""
    problem = search.problem
    share = _SHARE_WITH_RANDOM if problem.random else 1
    n_near = round(share * _N_IN_CLOUDS)
    low, high = problem.feasible.bounds
    around = rng.choice(centres, n_near)
    radii = rng.choice(radii, (n_near, 1))
    stays = ((around == low) | (around == high)) & (rng.random((n_near, 1)) < _STAYS_AT_END)
    clouds = around + ~stays * radii * (high - low) * rng.normal(size=around.shape)
    anywhere = rng.permutation(search.random_designs)[: round(share * _N_ANYWHERE) + 2 * n_runs]
    x = problem.feasible.among(np.vstack([optima, clouds, anywhere]))
    x = x[np.sort(np.unique(x, axis=0, return_index=True)[1])]
    risks = problem.crash_risk(x)
    return x[risks <= max(MAX_RISK, risks.min())]


@dataclass(frozen=True)
class _Hypervolume:
    """Measures how far designs reach from a `reference` point toward lower costs, along some `directions`."""

    reference: Float[np.ndarray, " goals"]
    directions: Float[np.ndarray, "directions goals"]

    @classmethod
    def around(cls, optima: Outcome, candidates: Outcome) -> Self:
        """Fit it to the model's front. One goal is measured from the worst candidate."""
        front, costs = optima.costs[..., 0], candidates.costs.mean(axis=2)
        spans = np.ptp(costs, axis=0) + _TINY
        if front.shape[1] == 1:
            return cls(costs.max(axis=0) + spans / 10, spans[None])
        extent = np.maximum(np.ptp(front, axis=0), spans / 1000)
        weights = spread_weights(_N_DIRECTIONS, front.shape[1]) + 0.5 / _N_DIRECTIONS
        directions = extent * weights / np.linalg.norm(weights, axis=1, keepdims=True)
        return cls(front.max(axis=0) + _REFERENCE_MARGIN * extent, directions)

    def volumes(self, outcome: Outcome) -> Volumes:
        """Compute what each design dominates, by direction and draw. One that breaks a limit has nothing."""
        is_feasible = (outcome.margins <= _ROUND_OFF).all(axis=1, keepdims=True)
        gaps = (self.reference[:, None] - outcome.costs).clip(0) * is_feasible
        lengths = [gaps[:, None, j] / self.directions[:, j, None] for j in range(len(self.reference))]
        return np.min(lengths, axis=0) ** len(self.reference)


def _observed_outcome(problem: DesignProblem, known: KnownRuns) -> Outcome | None:
    """The finished runs' own outcome, if one run tells that of its design. A failure is infeasible."""
    if not (known.results and is_exact(problem)):
        return None
    columns = {**known.results, **dict(zip(problem.model.names, known.finished.T, strict=True))}
    costs, margins = problem.outcome_of({name: values[:, None, None] for name, values in columns.items()})
    is_out = (
        np.isnan(costs).any(axis=1, keepdims=True) | ~problem.feasible.allows(known.finished)[:, None, None]
    )
    return Outcome(np.nan_to_num(costs), np.concatenate([np.nan_to_num(margins, nan=1), is_out], axis=1))


def _leading(observed: Outcome) -> np.ndarray:
    """The runs that keep to the limits, and that no other such run dominates."""
    kept = np.flatnonzero((observed.margins <= _ROUND_OFF).all(axis=(1, 2)))
    return kept[is_efficient(observed.costs[kept, :, 0])]


def _inflated(problem: DesignProblem, x: Points) -> Outcome:
    """The outcome in the draws, some of which are made bolder."""

    def inflate(draws: np.ndarray) -> np.ndarray:
        mean = draws.mean(axis=2, keepdims=True)
        return draws + (np.resize(_INFLATIONS, draws.shape[2]) - 1) * (draws - mean)

    return Outcome(*map(inflate, problem.evaluate(x, draws=True)))


def _guaranteed(outcome: Outcome) -> Outcome:
    """Without the runs' own outcome, what the model is sure of stands in for it."""
    return Outcome(*((each.mean(axis=2) + _CAUTION * each.std(axis=2))[..., None] for each in outcome))


def _has_been_run(problem: DesignProblem, optimum: np.ndarray, deviations: np.ndarray, n_runs: int) -> bool:
    """Guess whether the optimum, which has the first of the `deviations`, is among the model's rows.

    One in a corner stays put from fit to fit, and so does any other if runs come singly. If little
    uncertainty is left there, it has been run.
    """
    is_at_end = (optimum == problem.feasible.bounds).any(axis=0) | ~problem.feasible.is_continuous
    return (
        _is_known(deviations, 0.5) if is_at_end.all() else n_runs == 1 and _is_known(deviations, _WELL_KNOWN)
    )


def _is_known(deviations: np.ndarray, share: float) -> bool:
    """Whether the first candidate is less uncertain than all but a share of the last, which lie anywhere."""
    std = deviations.std(axis=1)
    return bool(std[0] < np.quantile(std[-len(std) // 3 :], share))


def _with_random_inputs(search: ConstrainedSearch, designs: Points, known: KnownRuns) -> Points:
    """Give each design the random inputs at which a run says most of its goals and of its critical limits."""
    problem, scales = search.problem, search.scales
    samples = problem.expand(designs).reshape(len(designs), problem.n_samples, -1)
    options = np.hstack(
        [samples, *(problem.in_scenario(designs, each)[:, None] for each in problem.scenarios)]
    )
    pending = known.pending
    x = np.vstack([*options, pending])
    x[:, problem.random] = problem.goal_model.space.rounded(x)[:, problem.random]
    deviations = [_centred(problem.predict(name, x, draws=True)) for name in problem.parts]

    costs, margins = problem.evaluate(designs, draws=True)
    costs, margins = costs / scales.costs, margins / scales.margins
    is_critical = np.abs(margins.mean(axis=2)) < _CRITICAL + max(_INFLATIONS) * margins.std(axis=2)
    of_interest = _centred(np.hstack([costs, is_critical[..., None] * margins]))

    survival = (1 - problem.crash_risk(x)) ** 2
    planned = list(range(len(x) - len(pending), len(x)))
    for n, quantities in enumerate(of_interest):
        gains = survival * sum(
            PosteriorCovariance(each, quantities).variance_reductions(planned) for each in deviations
        )
        gains[is_near_any(x, np.vstack([x[planned], known.finished]), np.zeros(x.shape[1]))] = -1
        first = n * options.shape[1]
        planned.append(first + int(gains[first : first + options.shape[1]].argmax()))
    return x[planned[len(pending) :]]


def _centred(draws: np.ndarray) -> np.ndarray:
    return draws - draws.mean(axis=-1, keepdims=True)
