"""Whether `check` finds planted violations of trends and bounds, and fails no true expectation.

A violation fills a thousandth of the volume. Settings may be chosen on seeds from 1000 up.
"""

import numpy as np
import pandas as pd
from scipy import stats

from nanova import NeuralANOVA, decompose
from scripts.benchmarks.internals import with_a_box
from scripts.benchmarks.measures import Stopwatch
from scripts.benchmarks.problems.functions import Function
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import by_group

VOLUME = 1e-3
# None of these ever falls. The last four have a stretch on which a fit may wiggle.
_RISING: list[Function] = [
    lambda x: x,
    lambda x: x**3,
    lambda x: 1 - np.exp(-8 * x),
    lambda x: np.maximum(2 * x - 1, 0),
    lambda x: 1.0 * (x > 0.4),
    lambda x: 0 * x,
]


def measure_model(n_inputs: int, noise: float, seed: int) -> Measures:
    """Test the search alone: a box, to which no slope leads, is added to a fitted network."""
    rng = np.random.default_rng([seed, n_inputs])
    shapes = [_RISING[0], *rng.choice(_RISING, n_inputs - 1)]
    weights = np.r_[1, rng.uniform(0.2, 1, n_inputs - 1)]

    def function(x: np.ndarray) -> np.ndarray:
        parts = np.transpose([shape(values) for shape, values in zip(shapes, x.T, strict=True)])
        return parts @ weights + parts[:, 1] * parts[:, 2] + parts[:, 0] * parts[:, 3] * parts[:, 4]

    x = rng.random((40 * n_inputs, n_inputs))
    y = function(x)
    fit = NeuralANOVA(random_state=seed).fit(x, y + noise * y.std() * rng.normal(size=len(y)))
    least, most = function(np.outer([0, 1], np.ones(n_inputs)))
    involved = np.r_[0, 1 + rng.choice(n_inputs - 1, rng.integers(1, n_inputs), replace=False)]
    widths = VOLUME ** rng.dirichlet(np.full(len(involved), 3.0))
    starts = rng.uniform(0, 1 - widths)
    box = {int(k): (start, start + width) for k, start, width in zip(involved, starts, widths, strict=True)}
    dipped = with_a_box(fit, box, -4 * y.std(), ramp=True)
    peaked = with_a_box(fit, box, 2 * (most - least), ramp=False)
    return {
        **_search(dipped, dipped.predict),
        **_search(peaked, peaked.predict, bound=1.5 * most - 0.5 * least),
        **_count_verdicts(fit, [{"prediction": {"min": least, "max": most}}, *map(_increasing, range(5))]),
    }


def measure_function(n_inputs: int, shape: str, seed: int) -> Measures:
    """Test the whole way: a function has the violation, in a corner or a pocket, and its clone is checked."""
    rng = np.random.default_rng([seed, n_inputs])
    slopes = rng.uniform(0.2, 1, n_inputs)
    involved = 1 + rng.choice(n_inputs - 1, rng.integers(2, 5), replace=False)
    centre = rng.uniform(0.25, 0.75, len(involved))
    far_corner = rng.integers(2, size=len(involved))

    def nearness(x: np.ndarray) -> np.ndarray:
        if shape == "corner":
            return np.abs(x[:, involved] - far_corner).prod(axis=1) ** 2
        return np.exp(-(((x[:, involved] - centre) / 0.25) ** 2).sum(axis=1))

    points = rng.random((1_000_000, n_inputs))
    edge = np.quantile(nearness(points), 1 - VOLUME)

    def function(x: np.ndarray) -> np.ndarray:
        return x[:, 1:] ** 2 @ slopes[1:] + 2 * x[:, 0] * (1 - nearness(x) / edge)

    distributions = {f"x{k + 1}": stats.uniform() for k in range(n_inputs)}
    clone = decompose(function, distributions=distributions, random_state=seed)
    rising = [_increasing(k) for k in range(1, n_inputs) if k not in involved]
    return {
        **_search(clone, function),
        **_search(clone, function, bound=np.quantile(function(points), 1 - VOLUME)),
        **_count_verdicts(clone, [{"prediction": {"max": 2 + slopes[1:].sum()}}, *rising[:1]]),
    }


def summarise(runs: pd.DataFrame) -> Tables:
    """Count the violations found and the verdicts on true expectations, and give the slowest searches."""
    how = dict.fromkeys(["fits", *runs.filter(regex="_found|true_")], "sum")
    how |= dict.fromkeys(runs.filter(like="_wall"), "max")
    return {"expectations": by_group(runs.assign(fits=1), "n_inputs", how)}


def _increasing(k: int) -> dict[str, str]:
    return {"input": f"x{k + 1}", "trend": "increasing"}


def _search(fit: NeuralANOVA, truth: Function, bound: float | None = None) -> Measures:
    """Check an upper bound, or without one that x1 increases.

    The violation is found if the check fails, and both `predict` and the truth confirm its rows.
    """
    kind = "trend" if bound is None else "bound"
    stopwatch = Stopwatch()
    with stopwatch(kind):
        table = fit.check([_increasing(0) if bound is None else {"prediction": {"max": bound}}])
    is_found = table.verdict[0] == "fail" and bool(table.attrs["counterexamples"].get(0))
    if is_found:
        x = pd.DataFrame(table.attrs["counterexamples"][0]).to_numpy()
        is_found = all(y[0] > (y[1] if bound is None else bound) for y in (fit.predict(x), truth(x)))
    return stopwatch.seconds | {f"{kind}_verdict": table.verdict[0], f"{kind}_found": is_found}


def _count_verdicts(fit: NeuralANOVA, true_expectations: list[dict]) -> Measures:
    table = fit.check(true_expectations)
    counts = {f"true_{name}": (table.verdict == name).sum() for name in ("pass", "undecided", "fail")}
    return counts | {"false_failures": list(table.detail[table.verdict == "fail"]), "r2": fit.r2_}


_MODELS = grid(n_inputs=[5, 10, 20], noise=[0.0, 0.05, 0.3])
_FUNCTIONS = grid(n_inputs=[5, 10, 20], shape=["corner", "pocket"])
SUITES = {
    "checks-models": Suite(_MODELS, measure_model, summarise, n_seeds=5),
    "checks-functions": Suite(_FUNCTIONS, measure_function, summarise, n_seeds=4),
}
