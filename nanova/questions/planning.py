"""Plan further runs after a fit: for the indices, for a failure's probability, or through `improvement`."""

import numpy as np
import pandas as pd
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.inference.tempering import resample
from nanova.io import limits
from nanova.io.csv_layout import CsvLayout
from nanova.model.model import Model
from nanova.model.noise import posterior_deviations
from nanova.questions.aim import Aim
from nanova.questions.constrained_search import MAX_RISK
from nanova.questions.design_problem import DesignProblem
from nanova.questions.distribution import LimitEvent
from nanova.questions.extrapolation import check_planning
from nanova.questions.importance import adapt_proposal
from nanova.questions.improvement import runs_for_optimum
from nanova.questions.known_runs import KnownRuns
from nanova.questions.limit_status import InfeasibleError
from nanova.questions.monte_carlo import RandomInputs
from nanova.questions.variance_reduction import PosteriorCovariance, choose_runs

MAX_SUGGESTIONS = 1000
_N_CANDIDATES = 3000  # And two more for each run.
_N_REFERENCE = 2048  # Points over which the function's variance is averaged.
_SPACING = 0.3  # Between runs for the indices, in steps of a regular grid of all rows and runs.
_EPSILON = 1e-200

# For a probability.
_N_TAIL_POINTS = 8192
_N_NEAR_LIMIT = 1024
_INFLATION = 2  # Of the posterior's standard deviation, because few runs make a model overconfident.
_LONG_TAIL = 0.003
_TEMPERING = 0.7  # The power of their relevance by which candidates are drawn, so that they spread further.
_SAME_RUN = 0.01  # Of each input's range.


@threadpool_limits.wrap(1)
def suggest_runs(
    model: Model, n_runs: int, aim: Aim, known: KnownRuns | None = None
) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Plan further runs, away from where they would probably crash.

    Parameters
    ----------
    model
        A product model.
    n_runs
        How many are wanted. There are fewer if the inputs have too few distinct settings.
    aim, known
        What they are for, and what has been run or planned already.

    Returns
    -------
    The runs' inputs, and the warnings about them.
    """
    limits.check_run_count(n_runs, MAX_SUGGESTIONS)
    if not model.components[0].posterior:
        raise InputError("Only model=product knows where it is uncertain, and so can suggest runs.")
    known = known or KnownRuns(*np.zeros((2, 0, len(model.inputs))))
    if aim.target and not aim.goals:
        model = model.select(aim.target)
    problem = aim.pose(model)
    rng = np.random.default_rng([model.space.n_rows, len(known.finished)])
    if aim.event:
        x = _runs_for_probability(problem.goal_model, aim.event, n_runs, known, rng)
    elif problem.goals:
        x = runs_for_optimum(problem, n_runs, known, rng)
    else:
        x = _runs_for_indices(problem, n_runs, known, rng)
    warnings = []
    if len(x) < n_runs:
        message = f"Only {len(x)} distinct runs were found, and not {n_runs}."
        warnings.append(Diagnostic("fewer_runs", message))
    return problem.goal_model.space.as_table(x), [*warnings, *check_planning(model)]


def runs_to_csv(runs: pd.DataFrame, model: Model) -> bytes:
    """Write the runs in the layout of the table that the model was fitted to, with the results empty."""
    return (model.options.layout or CsvLayout([*runs, *model.target_names])).format_runs(runs)


def _runs_for_indices(
    problem: DesignProblem, n_runs: int, known: KnownRuns, rng: np.random.Generator
) -> Points:
    """Choose the runs that most reduce the function's variance, averaged over the inputs' distribution."""
    model = problem.model
    n_inputs = len(model.inputs)
    drawn = model.space.at_quantiles(rng.random((_N_CANDIDATES + 2 * n_runs, n_inputs)))
    x = _unlikely_to_crash(model, np.unique(problem.feasible.among(drawn), axis=0))
    reference = model.space.sample(_N_REFERENCE)
    reference = _unlikely_to_crash(
        model, problem.feasible.among(reference) if problem.subject_to else reference
    )
    if model.curve:  # Its components count by their size. Independent targets count alike.
        weights = list(np.linalg.norm(model.weights, axis=1))
    else:
        variances = [part.component.evaluate(reference).var() + part.typical_error**2 for part in model.parts]
        weights = [(variance + _EPSILON) ** -0.5 for variance in variances]
    covariances = []
    for component, weight in zip(model.components, weights, strict=True):
        of_interest = weight * component.posterior_deviations(reference)
        pending = component.with_pending(known.pending).pending
        covariances.append(PosteriorCovariance(component.posterior_deviations(x), of_interest, pending))
    spacing = _SPACING * (model.space.n_rows + n_runs) ** (-1 / n_inputs)
    return choose_runs(
        x,
        covariances,
        n_runs,
        spacing * model.space.setting_widths,
        known.all,
    )


def _runs_for_probability(
    model: Model, event: LimitEvent, n_runs: int, known: KnownRuns, rng: np.random.Generator
) -> Points:
    """Choose the runs that most reduce the variance near the limit surface, where the inputs are likely.

    This is the targeted mean squared error of Picheny et al. (2010), over an importance sample.
    """
    varied = RandomInputs.of_all(model, noise=False)
    sign = -1 if np.median(event.margin(model.predict(model.space.sample(_N_NEAR_LIMIT)))) > 0 else 1
    proposal = adapt_proposal(lambda z: sign * event.margin(varied.sample(z).y), varied.n_dims)
    z, weights = proposal.sample(_N_TAIL_POINTS, int(rng.integers(2**31)))
    sample = varied.sample(z)
    deviations = posterior_deviations(model, sample.x)
    std = deviations.std(axis=1) + _EPSILON
    low, high = model.target.to_predictions(sample.f + np.outer([-1, 1], _INFLATION * std))
    distances = (np.abs(event.margin(sample.y)) / ((high - low) / 2 + _EPSILON)).clip(max=1e30)
    # How likely each point is to be on the other side. The second term is for a model that is surely wrong.
    relevance = ndtr(-distances) + _LONG_TAIL / (1 + distances) ** 3
    relevance = relevance * weights * (1 - model.space.crash_risk(sample.x)) ** 2 + _EPSILON
    near, counts = np.unique(resample(relevance, _N_NEAR_LIMIT), return_counts=True)
    of_interest = deviations[near] * (np.sqrt(counts) / std[near])[:, None]
    candidates = np.unique(resample(relevance**_TEMPERING, _N_NEAR_LIMIT + 4 * n_runs))
    x = _unlikely_to_crash(model, np.unique(model.space.rounded(sample.x[candidates]), axis=0))
    pending = model.component.with_pending(known.pending).pending
    covariance = PosteriorCovariance(posterior_deviations(model, x), of_interest, pending)
    radius = _SAME_RUN * model.space.setting_widths
    return choose_runs(x, [covariance], n_runs, radius, known.all)


def _unlikely_to_crash(model: Model, x: Points) -> Points:
    """Keep the points with the lowest risks, or with none to speak of."""
    risks = model.space.crash_risk(x)
    if risks.min() >= MAX_RISK:
        raise InfeasibleError("Runs would probably crash at every setting that would serve this goal.")
    return x[risks <= max(MAX_RISK / 2, np.median(risks[risks < MAX_RISK]))]
