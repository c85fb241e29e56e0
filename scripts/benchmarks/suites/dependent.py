"""Indices and probabilities for inputs that depend on each other.

Settings may be chosen on seeds from 1000 up, and on the tuning tables.
"""

from itertools import permutations

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from nanova import NeuralANOVA
from scripts.benchmarks.problems.public_tables import LARGE, REGRESSION, split_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import by_group

KINDS = ["first", "total", "shapley"]

_N_ROWS = 1000
_NOISE = 0.1  # In standard deviations of the function.
# Each function is slopes · x + xᵀ · pairs · x. The first three inputs are correlated, as ρ^|j − k|.
_SLOPES = {"linear": [1, -0.5, 0.25, 0.5], "interacting": [1, 0, 0.5, 0.5]}
_PAIRS = {"linear": [], "interacting": [(0, 1, 0.5), (2, 3, 0.7)]}
_MAX_HALF_ROWS = 5000
_TAIL = 0.05
_FACTOR = 1.5


def gaussian_indices(covariance: np.ndarray, slopes: np.ndarray, pairs: np.ndarray) -> pd.DataFrame:
    """Compute the indices of a quadratic function of centred Gaussian inputs, in closed form.

    With C the covariance of E[x | x_S], Var E[f | x_S] = slopesᵀ C slopes + 2 trace((pairs · C)²).
    """
    inputs = range(len(slopes))

    def explained(known: list[int]) -> float:
        c = covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
        return slopes @ c @ slopes + 2 * np.trace(pairs @ c @ pairs @ c)

    orders = [list(order) for order in permutations(inputs)]
    rows = []
    for k in inputs:
        gains = [explained(o[: o.index(k) + 1]) - explained(o[: o.index(k)]) for o in orders]
        rest = [j for j in inputs if j != k]
        rows.append([explained([k]), explained([*inputs]) - explained(rest), np.mean(gains)])
    return pd.DataFrame(rows, columns=KINDS) / explained([*inputs])


def measure_gaussian(function: str, correlation: float, seed: int) -> Measures:
    """Fit noisy rows, and compare all the indices and their intervals with the true ones."""
    rng = np.random.default_rng([seed, round(100 * correlation), *function.encode()])
    covariance = np.eye(4)
    covariance[:3, :3] = correlation ** np.abs(np.arange(3)[:, None] - np.arange(3))
    slopes, pairs = np.array(_SLOPES[function]), np.zeros((4, 4))
    for j, k, weight in _PAIRS[function]:
        pairs[j, k] = pairs[k, j] = weight / 2
    x = rng.multivariate_normal(np.zeros(4), covariance, _N_ROWS)
    f = x @ slopes + np.sum(x @ pairs * x, axis=1)
    table = NeuralANOVA().fit(x, f + _NOISE * f.std() * rng.normal(size=_N_ROWS)).sensitivity()

    truth = gaussian_indices(covariance, slopes, pairs).to_numpy()
    value, low, high = (table[[kind + end for kind in KINDS]].to_numpy() for end in ("", "_low", "_high"))
    errors = np.abs(value - truth)
    covered = ((low <= truth + 1e-9) & (truth - 1e-9 <= high)).mean(axis=0)
    measures = {"error": errors.mean(), "largest": errors.max(), "within 0.03": np.mean(errors <= 0.03)}
    return (
        measures
        | {"width": np.mean(high - low), "covered": covered.mean()}
        | dict(zip(KINDS, covered, strict=True))
    )


def summarise_gaussian(runs: pd.DataFrame) -> Tables:
    """Tabulate the means. The columns named after an index have its coverage."""
    how = dict.fromkeys(["error", "largest", "within 0.03", "width", "covered", *KINDS], "mean")
    return {f"Gaussian inputs, by {key}": by_group(runs, key, how) for key in ("function", "correlation")}


def measure_halves(table: str, seed: int) -> Measures:
    """Fit each half of a table. Compare their Shapley effects, and one's tails with the other's rows."""
    x, y, x_test, y_test = split_table(table, seed)
    x, y = pd.concat([x, x_test]), pd.concat([y, y_test])
    order = np.random.default_rng(seed).permutation(len(x))[: 2 * _MAX_HALF_ROWS]
    halves = [order[::2], order[1::2]]
    fits = [NeuralANOVA().fit(x.iloc[rows], y.iloc[rows]) for rows in halves]
    measures = {"rows": len(halves[0])}
    for name, dependent in (("gap", None), ("gap if independent", False)):
        first, second = (fit.sensitivity(dependent=dependent).shapley for fit in fits)
        measures[name] = first.sub(second, fill_value=0).abs().sum() / 2

    fresh = y.iloc[halves[1]].to_numpy(float)
    for side, level, sign in (("below", _TAIL, -1), ("above", 1 - _TAIL, 1)):
        limit = float(np.quantile(fresh, level))
        if np.sum(fresh == limit) > 1:  # A limit must not lie on a value that many rows have.
            beyond = fresh[sign * (fresh - limit) < 0]
            limit = (limit + beyond[np.abs(beyond - limit).argmin()]) / 2
        n_past = int(np.sum(sign * (fresh - limit) > 0))
        low, high = binomtest(n_past, len(fresh)).proportion_ci(0.95)
        probability = fits[0].probability(**{side: limit}).value
        measures[side] = probability * len(fresh) / n_past
        measures[f"{side} is near"] = bool(low / _FACTOR <= probability <= high * _FACTOR)
    return measures


def summarise_halves(runs: pd.DataFrame) -> Tables:
    """Tabulate half the sum of the gaps, and each tail's probability over its share of the other half."""
    how = dict.fromkeys(
        ["rows", "gap", "gap if independent", "below", "below is near", "above", "above is near"], "mean"
    )
    return {"two halves of a table": by_group(runs, "table", how)}


_GAUSSIAN = grid(function=list(_SLOPES), correlation=[0.3, 0.6, 0.8, 0.95])
SUITES = {"dependent-gaussian": Suite(_GAUSSIAN, measure_gaussian, summarise_gaussian, n_seeds=5)}
for half in ("tuning", "reporting"):
    tables = [name for name in (*REGRESSION[half], *LARGE[half]) if not name.startswith("whole")]
    SUITES[f"dependent-{half}"] = Suite(grid(table=tables), measure_halves, summarise_halves)
