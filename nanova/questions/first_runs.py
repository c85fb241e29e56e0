"""Plan the first runs of an experiment, from the inputs' declared distributions alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy  # It loads `stats` on first use, which takes half a second.

from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column, DiscreteDistribution
from nanova.data.conditions import as_list, names_levels, parse_condition
from nanova.data.correlation import correlation_matrix, parse_correlation
from nanova.data.subject_to import Limit, LinearLimit, parse_limits
from nanova.inference.tempering import sample_posterior
from nanova.io import limits
from nanova.io.names import resolve_ignoring_unit
from nanova.joint.scores import normal_scores
from nanova.model.input_distribution import InputDistribution, round_settings

_MAX_DESIGN_CELLS = 10_000_000
_MAX_OPTIMISED_CELLS = 20_000  # A larger Latin hypercube is even enough as it is.
_N_PARTICLES = 2048  # From which the runs of a constrained design are chosen.
_N_MOVES = 25
_STIFFNESS = 1e6  # The log density that is lost by passing a constraint by its own spread.
_ROUND_OFF = 1e-12


def design_runs(
    distributions: Mapping[str, Any],
    n_runs: int,
    rng: np.random.Generator,
    correlation: Any = None,
    subject_to: Any = (),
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
    subject_to
        Linear constraints among the inputs. The runs are then spread over the part that keeps to those.
    """
    if not (isinstance(distributions, Mapping) and distributions):
        raise InputError(
            f"The distributions are {distributions!r}. They must be a dict, such as {{'load': norm(20, 3)}}."
        )
    n_inputs = len(distributions)
    limits.check_input_count(n_inputs)
    limits.check_run_count(n_runs, _MAX_DESIGN_CELLS // n_inputs)
    columns = declared_columns(distributions)
    names = [column.name for column in columns]
    pairs = {} if correlation is None else parse_correlation(correlation, columns)
    root = np.linalg.cholesky(correlation_matrix(range(n_inputs), pairs))
    if constraints := parse_limits(
        subject_to, names, lambda name: resolve_ignoring_unit(name, names, "input")
    ):
        return _design_within(distributions, constraints, root, n_runs, rng)
    optimization = "random-cd" if n_runs * n_inputs <= _MAX_OPTIMISED_CELLS else None
    cube = scipy.stats.qmc.LatinHypercube(n_inputs, optimization=optimization, rng=rng).random(n_runs)
    if correlation is not None:
        cube = _correlate(cube, root)
    return runs_at_quantiles(distributions, cube)


def declared_columns(distributions: Mapping[str, Any]) -> list[Column]:
    """Describe the inputs, as far as their declarations do."""
    return [
        Column(str(name), levels=tuple(map(str, as_list(stated))) if names_levels(stated) else ())
        for name, stated in distributions.items()
    ]


def runs_at_quantiles(distributions: Mapping[str, Any], probabilities: Points) -> pd.DataFrame:
    """Return the runs in which the inputs are at these quantiles of their declared distributions."""
    columns = zip(distributions.items(), probabilities.T, strict=True)
    return pd.DataFrame({name: _quantiles(Column(str(name)), stated, p) for (name, stated), p in columns})


def _correlate(cube: Points, root: np.ndarray) -> Points:
    """Reorder each column, so that the normal scores' correlations have this root (Iman & Conover 1982)."""
    scores = normal_scores(cube)
    if len(cube) > 2 * len(root):  # Take out the correlations that the hypercube has by chance.
        scores = np.linalg.solve(np.linalg.cholesky(np.atleast_2d(np.corrcoef(scores.T))), scores.T).T
    ranks = (scores @ root.T).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(cube, axis=0), ranks, axis=0)


def _quantiles(column: Column, stated: Any, probabilities: PerRow) -> np.ndarray:
    """Return the settings of one input of a design, at these quantiles of what the user stated for it."""
    items = [] if hasattr(stated, "cdf") else as_list(stated)
    # Words are levels. So are more than two numbers, which no range has.
    if len(items) > 2 or names_levels(stated):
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


def _design_within(
    distributions: Mapping[str, Any],
    constraints: Sequence[Limit],
    root: np.ndarray,
    n_runs: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Sample the distribution where the constraints hold, and choose evenly from the sample."""
    region = _Region(distributions, constraints)
    shape = max(_N_PARTICLES, 2 * n_runs), len(root)
    z = sample_posterior(lambda z: region.log_density(scipy.special.ndtr(z @ root.T)), shape, rng, _N_MOVES)
    runs = region.complete(runs_at_quantiles(distributions, scipy.special.ndtr(z @ root.T)))
    runs = runs[region.violation(runs) == 0]
    if len(runs) < n_runs:
        texts = " and ".join(dict.fromkeys(repr(limit.text) for limit in constraints))
        raise InputError(f"Next to no setting of the inputs keeps to {texts}. Widen their ranges.")
    if 2 * n_runs > _N_PARTICLES:
        return runs.sample(n_runs, random_state=rng, ignore_index=True)
    codes = runs.apply(lambda column: pd.factorize(column, sort=True)[0])
    return runs.iloc[_herd(codes.rank(pct=True).to_numpy(), n_runs)].reset_index(drop=True)


class _Region:
    """The settings that keep to linear constraints. Each equation is solved for one input, its pivot."""

    def __init__(self, distributions: Mapping[str, Any], constraints: Sequence[Limit]) -> None:
        self.limits = [limit for limit in constraints if isinstance(limit, LinearLimit)]
        self.names = list(map(str, distributions))
        stated = dict(zip(self.names, distributions.values(), strict=True))
        for limit in constraints:
            if limit not in self.limits or any(names_levels(stated[name]) for name in limit.names):
                raise InputError(
                    f"A design cannot keep to {limit.text!r}, which is no sum of numeric inputs."
                )
        self.tied = {
            name: InputDistribution.from_declared(parse_condition(Column(name), stated[name]).distribution)
            for limit in self.limits
            for name in limit.names
        }
        self.equations = [limit for limit in self.limits if limit.is_equation]
        self.matrix = pd.DataFrame(
            [limit.factors for limit in self.equations], columns=list(self.tied), dtype=float
        ).fillna(0)
        # A continuous input with a wide range can best make up for the others.
        room = [(each.high - each.low) * (1e-6 if each.is_discrete else 1) for each in self.tied.values()]
        order = scipy.linalg.qr(self.matrix * room, pivoting=True)[2] if self.equations else []
        self.pivots = list(
            self.matrix.columns[order[: np.linalg.matrix_rank(self.matrix) if self.equations else 0]]
        )

    def complete(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Set the pivots so that the equations hold."""
        if not self.pivots:
            return runs
        runs = runs.rename(columns=str)
        misses = [limit.excess(runs) for limit in self.equations]
        values = runs[self.pivots] - np.linalg.lstsq(self.matrix[self.pivots], misses)[0].T
        values = values.round(
            {
                name: 12 - int(np.log10(abs(self.tied[name].high) + abs(self.tied[name].low) or 1))
                for name in values
            }
        )
        is_whole = {
            name: int for name in values if runs[name].dtype.kind == "i" and not (values[name] % 1).any()
        }
        return runs.assign(**values.astype(is_whole))

    def violation(self, runs: pd.DataFrame) -> PerRow:
        """Add up how far the completed runs are outside, each constraint in its own spread."""
        runs = runs.rename(columns=str)
        sizes = {name: each.high - each.low or 1 for name, each in self.tied.items()}
        excesses = []
        for limit in self.limits:
            excess = limit.excess(runs) / sum(
                abs(factor) * sizes[name] for name, factor in limit.factors.items()
            )
            excesses.append(np.abs(excess) / 1e3 if limit.is_equation else excess)
        for name in self.pivots:
            each, values = self.tied[name], runs[name].to_numpy(float)
            allowed = each.nearest_settings(values) if each.is_discrete else values.clip(each.low, each.high)
            excesses.append(np.abs(values - allowed) / sizes[name])
        return (np.array(excesses) - _ROUND_OFF).clip(0).sum(axis=0)

    def log_density(self, probabilities: Points) -> PerRow:
        """Compute what the constraints and the pivots' distributions add to a draw's log density."""
        values = {
            name: each.table.icdf(probabilities[:, self.names.index(name)])
            for name, each in self.tied.items()
        }
        runs = self.complete(pd.DataFrame(values))
        log_density = -_STIFFNESS * self.violation(runs)
        for name in self.pivots:
            each = self.tied[name]
            reach = (each.high - each.low) / 1000 * np.array([[-1], [1]])
            inside = runs[name].to_numpy().clip(each.low - reach[0], each.high - reach[1])
            if not each.is_discrete:
                log_density += np.log(np.diff(each.table.cdf(inside + reach), axis=0)[0] + 1e-300)
        return log_density


def _herd(x: Points, count: int) -> list[int]:
    """Choose points one by one, for the least energy distance from all the points (Mak & Joseph 2018)."""
    distances = scipy.spatial.distance.cdist(x, x)
    to_all = distances.mean(axis=1)
    to_chosen = np.zeros(len(x))
    chosen: list[int] = []
    for n in range(count):
        chosen.append(int(np.argmin(to_all - to_chosen / (n + 1))))
        to_chosen += distances[chosen[-1]]
        to_all[chosen[-1]] = np.inf
    return chosen
