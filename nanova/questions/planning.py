"""Plan the runs of an experiment: a space-filling design to begin with, and further runs after each fit.

Further runs are chosen among random candidates, so that they take the most off the posterior variance of what
is to be learned. That is the whole function, or how the best point compares with its rivals.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy  # It loads `stats` on first use, which takes half a second.
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.defaults import GOALS
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.column import Column, DiscreteDistribution
from nanova.data.correlation import correlation_matrix, parse_correlation
from nanova.data.regions import in_any_region
from nanova.io import limits
from nanova.io.csv_layout import CsvLayout
from nanova.joint.scores import normal_scores
from nanova.model.input_distribution import round_settings
from nanova.model.model import Model
from nanova.questions.extrapolation import check_planning
from nanova.questions.feasible import FeasibleSearch, FeasibleSet
from nanova.questions.parse_conditions import as_list, parse_condition
from nanova.questions.search import random_settings

_MAX_DESIGN_CELLS = 10_000_000
_MAX_OPTIMISED_CELLS = 20_000  # A larger Latin hypercube is even enough as it is.

_MAX_SUGGESTIONS = 1000
_N_CANDIDATES = 3000  # And two more for each run.
_N_REFERENCE = 2048  # Points over which the function's variance is averaged.
_N_PASSES = 3  # Of exchanges, over all the runs.
_MAX_EXCHANGES = 300
_NUGGET = 0.03  # About the share of the posterior variance at a point that a run there is taken to leave.
_SPACING = 0.3  # Between runs for the indices, in steps of a regular grid of all rows and runs.
_EPSILON = 1e-200  # It keeps a variance from being zero.

# For an optimum. Distances are fractions of each input's range.
_N_CLOUDS = 6  # Of candidates, around the best minima.
_CLOUD_RADII = np.array([0.1, 0.03, 0.01])
_POINTS_PER_RADIUS = 50
_SAME_RUN = 0.003  # Runs that are this near in every input count as the same.
_INFLATIONS = (1, 1, 2, 4)  # Of the draws' deviations, by turns, because few runs make a model overconfident.
_GLOBAL_WEIGHT = 1e-6  # Of the rest of the function. It decides if all draws agree on the optimum.
_WELL_KNOWN = 0.05  # The share of points that are less uncertain than one which has been run.


def design_runs(
    distributions: Mapping[str, Any], n_runs: int, rng: np.random.Generator, correlation: Any = None
) -> pd.DataFrame:
    """Plan the first runs, as a Latin hypercube that is spread evenly over pairs of inputs too.

    Parameters
    ----------
    distributions
        By input name: a frozen SciPy distribution, a range (low, high), one value, a list of levels, or a
        dict from levels to their weights.
    n_runs
        The number of rows of the result, which has a column for each input.
    rng
        The source of the hypercube.
    correlation
        What `parse_correlation` reads. The runs then follow that Gaussian copula.
    """
    if not (isinstance(distributions, Mapping) and distributions):
        raise InputError(
            f"The distributions are {distributions!r}. They must be a dict, such as {{'load': norm(20, 3)}}."
        )
    n_inputs = len(distributions)
    limits.check_input_count(n_inputs)
    limits.check_run_count(n_runs, _MAX_DESIGN_CELLS // n_inputs)
    optimization = "random-cd" if n_runs * n_inputs <= _MAX_OPTIMISED_CELLS else None
    cube = scipy.stats.qmc.LatinHypercube(n_inputs, optimization=optimization, rng=rng).random(n_runs)
    if correlation is not None:
        cube = _correlate(cube, distributions, correlation)
    columns = zip(distributions.items(), cube.T, strict=True)
    return pd.DataFrame({name: _quantiles(Column(str(name)), stated, p) for (name, stated), p in columns})


def _correlate(cube: Points, distributions: Mapping[str, Any], correlation: Any) -> Points:
    """Reorder each column, so that the normal scores have these correlations (Iman & Conover 1982)."""
    words = {
        name: [item for item in as_list(stated) if isinstance(item, str)]
        for name, stated in distributions.items()
    }
    columns = [Column(str(name), levels=tuple(levels)) for name, levels in words.items()]
    target = correlation_matrix(range(len(columns)), parse_correlation(correlation, columns))
    scores = normal_scores(cube)
    if len(cube) > 2 * len(columns):  # Take out the correlations that the hypercube has by chance.
        scores = np.linalg.solve(np.linalg.cholesky(np.atleast_2d(np.corrcoef(scores.T))), scores.T).T
    ranks = (scores @ np.linalg.cholesky(target).T).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(cube, axis=0), ranks, axis=0)


def _quantiles(column: Column, stated: Any, probabilities: PerRow) -> np.ndarray:
    """Return the settings of one input of a design, at these quantiles of what the user stated for it."""
    items = [] if hasattr(stated, "cdf") else as_list(stated)
    # Words are levels. So are more than two numbers, which no range has.
    if len(items) > 2 or any(isinstance(item, str | bool | np.bool_) for item in items):
        weights = stated.values() if isinstance(stated, Mapping) else [1] * len(items)
        indices = parse_condition(column, dict(enumerate(weights))).distribution.icdf(probabilities)
        return pd.Series(items).to_numpy()[indices.astype(int)]
    distribution = parse_condition(column, stated).distribution
    values = distribution.icdf(probabilities)
    if isinstance(distribution, DiscreteDistribution):
        return values if (values % 1).any() else values.astype(int)
    low, q1, q3, high = distribution.icdf(np.array([0, 0.25, 0.75, 1]))
    width = (q3 - q1) / max(1, len(values) / 100)  # More runs need more digits to stay distinct.
    return round_settings(values, width, low).clip(low, high)


def suggest_runs(model: Model, n_runs: int, goal: str) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Plan further runs, outside the regions in which runs have failed.

    Parameters
    ----------
    model
        A product model. For an optimum, it must have one target.
    n_runs
        How many are wanted. There are fewer if the inputs have too few distinct settings.
    goal
        "indices" to sharpen those, or "min" or "max" to approach an optimum.

    Returns
    -------
    The runs' inputs, and the warnings about them.
    """
    if goal not in GOALS:
        raise unknown_choice_error("goal", str(goal), GOALS)
    limits.check_run_count(n_runs, _MAX_SUGGESTIONS)
    if not model.components[0].posterior:
        raise InputError("Only model=product knows where it is uncertain, and so can suggest runs.")
    rng = np.random.default_rng(model.space.n_rows)
    with threadpool_limits(1):
        if goal == "indices":
            x = _runs_for_indices(model, n_runs, rng)
        else:
            x = _runs_for_optimum(model, n_runs, 1 if goal == "min" else -1, rng)
    warnings = []
    if len(x) < n_runs:
        message = f"Only {len(x)} distinct runs were found, and not {n_runs}."
        warnings.append(Diagnostic("fewer_runs", message))
    return model.space.as_table(x), [*warnings, *check_planning(model)]


def runs_to_csv(runs: pd.DataFrame, model: Model) -> bytes:
    """Write the runs in the layout of the table that the model was fitted to, with the results empty."""
    return (model.options.layout or CsvLayout([*runs, *model.target_names])).format_runs(runs)


@dataclass(frozen=True)
class _PosteriorCovariance:
    """The posterior as a Gaussian with the draws' covariance. A run shrinks that, whatever its result.

    Attributes
    ----------
    deviations
        Of each draw from the draws' mean, at the candidate runs.
    of_interest
        The same for the quantities that are to be learned.
    """

    deviations: Float[np.ndarray, "candidates draws"]
    of_interest: Float[np.ndarray, "quantities draws"]

    def variance_reductions(self, planned: Sequence[int]) -> PerRow:
        """Compute how much each candidate would lower the quantities' mean variance, after the planned runs.

        That is the mean of cov(run, quantity)² / var(run) (Cohn 1996).
        """
        # With D the planned runs' deviations, cov(a, b) = aᵀ (I + Dᵀ diag(nugget)⁻¹ D)⁻¹ b.
        d = self.deviations[planned]
        precision = np.eye(d.shape[1]) + d.T / self.nugget[planned] @ d
        conditioned = self.deviations @ np.linalg.inv(precision)
        variances = (conditioned * self.deviations).sum(axis=1) + self.nugget
        return (conditioned @ self._gram * conditioned).sum(axis=1) / variances

    @cached_property
    def nugget(self) -> PerRow:
        """A run's error variance. The fitted noise is mostly misfit if runs are few, and would crowd them."""
        return _NUGGET * (self.deviations**2).sum(axis=1) + _EPSILON

    @cached_property
    def _gram(self) -> Float[np.ndarray, "draws draws"]:
        return self.of_interest.T @ self.of_interest / self.of_interest.size


def _runs_for_indices(model: Model, n_runs: int, rng: np.random.Generator) -> Points:
    """Choose the runs that most reduce the function's variance, averaged over the inputs' distribution."""
    n_inputs = len(model.inputs)
    drawn = model.space.at_quantiles(rng.random((_N_CANDIDATES + 2 * n_runs, n_inputs)))
    x = _candidates(model, drawn)
    reference = _outside_failures(model, model.space.sample(_N_REFERENCE))
    if model.curve:  # Its components count by their size. Independent targets count alike.
        weights = list(np.linalg.norm(model.weights, axis=1))
    else:
        variances = [part.component.evaluate(reference).var() + part.typical_error**2 for part in model.parts]
        weights = [(variance + _EPSILON) ** -0.5 for variance in variances]
    covariances = []
    for component, weight in zip(model.components, weights, strict=True):
        of_interest = weight * component.posterior_deviations(reference)
        covariances.append(_PosteriorCovariance(component.posterior_deviations(x), of_interest))
    spacing = _SPACING * (model.space.n_rows + n_runs) ** (-1 / n_inputs)
    return _choose(x, covariances, n_runs, spacing * _widths(model), [])


def _runs_for_optimum(model: Model, n_runs: int, sign: int, rng: np.random.Generator) -> Points:
    """Choose the minimum of sign · f, and the runs that say most of how it compares with each draw's minimum.

    This follows predictive variance reduction search (Nguyen et al. 2017).
    """
    widths = _widths(model)
    anywhere = random_settings(model, _N_CANDIDATES + 2 * n_runs, rng)
    minima = FeasibleSearch(model).find_minima(lambda f: sign * f)
    x = _candidates(model, np.vstack([minima, *_clouds(minima, widths, rng), anywhere]))

    f = sign * model.component.evaluate(x)
    deviations = model.component.posterior_deviations(x)
    global_deviations = model.component.posterior_deviations(anywhere)
    best = int(f.argmin())
    rivals = (f[:, None] + np.resize(_INFLATIONS, deviations.shape[1]) * deviations).argmin(axis=0)
    of_interest = np.vstack([deviations[rivals] - deviations[best], _GLOBAL_WEIGHT * global_deviations])

    # An optimum in a corner stays put from fit to fit, and so does any other if runs come singly. If little
    # uncertainty is left there, it has been run already, and is not suggested again.
    distributions = [entry.distribution for entry in model.inputs]
    is_corner = all(x[best, k] in (d.low, d.high, *d.choices) for k, d in enumerate(distributions))
    threshold = np.quantile(global_deviations.std(axis=1), 0.5 if is_corner else _WELL_KNOWN)
    has_been_run = (is_corner or n_runs == 1) and deviations[best].std() < threshold
    radius = _SAME_RUN * widths
    others = ~_is_near(x, x[best], radius)
    if has_been_run and others.any():
        return _choose(x[others], [_PosteriorCovariance(deviations[others], of_interest)], n_runs, radius, [])
    return _choose(x, [_PosteriorCovariance(deviations, of_interest)], n_runs, radius, [best])


def _clouds(minima: Points, widths: np.ndarray, rng: np.random.Generator) -> list[Points]:
    """Scatter points around the best few minima that lie apart."""
    radius = _CLOUD_RADII.max() * widths
    centres = [point for n, point in enumerate(minima) if not _is_near(minima[:n], point, radius).any()]
    radii = _CLOUD_RADII.repeat(_POINTS_PER_RADIUS)[:, None]
    offsets = rng.normal(size=(len(radii), len(widths))) * widths * radii
    return [centre + offsets for centre in centres[:_N_CLOUDS]]


def _choose(
    x: Points, covariances: Sequence[_PosteriorCovariance], n_runs: int, radius: np.ndarray, fixed: list[int]
) -> Points:
    """Choose runs among the candidates `x` greedily, and then exchange each in turn for the best one.

    The candidates with the indices `fixed` come first, and stay. No run is within `radius` of another in
    every input, as long as any candidate allows that.
    """
    n_free = min(n_runs, len(x)) - len(fixed)
    n_neighbours = np.zeros(len(x), int)
    for run in fixed:
        n_neighbours += _is_near(x, x[run], radius)
    chosen: list[int] = []
    for _ in range(n_free + min(_N_PASSES * n_free, _MAX_EXCHANGES)):
        if len(chosen) == n_free:
            oldest = chosen.pop(0)
            n_neighbours -= _is_near(x, x[oldest], radius)
        gains = np.sum([covariance.variance_reductions(fixed + chosen) for covariance in covariances], axis=0)
        is_taken = np.isin(range(len(x)), fixed + chosen)
        run = int(np.lexsort([-gains, n_neighbours, is_taken])[0])  # The last key counts most.
        chosen.append(run)
        n_neighbours += _is_near(x, x[run], radius)
    return x[fixed + chosen]


def _candidates(model: Model, x: Points) -> Points:
    """Turn points into distinct runs that can be made."""
    return _outside_failures(model, np.unique(FeasibleSet(model).among(x), axis=0))


def _outside_failures(model: Model, x: Points) -> Points:
    failed = in_any_region({region for space in model.spaces for region in space.failures}, x)
    if failed.all():
        raise InputError("Under these conditions, every run would lie where runs have failed. Widen them.")
    return x[~failed]


def _widths(model: Model) -> Float[np.ndarray, " inputs"]:
    """Return the range of each input. That of a category is 0, so that no other category is near it."""
    widths = [entry.distribution.high - entry.distribution.low for entry in model.inputs]
    return np.where([bool(column.levels) for column in model.columns], 0, widths)


def _is_near(x: Points, point: np.ndarray, radius: Float[np.ndarray, " inputs"]) -> RowMask:
    return (np.abs(x - point) <= radius).all(axis=1)
