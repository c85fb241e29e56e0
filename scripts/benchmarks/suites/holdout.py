"""Both networks beside their peers, each fitted once to the 60/20/20 split of `nanova train`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer, SimpleImputer

from scripts.benchmarks.internals import Holdout, Network
from scripts.benchmarks.measures import Stopwatch, inside, peak_gb, rmse
from scripts.benchmarks.problems.functions import (
    Function,
    exact_indices,
    friedman,
    ishigami,
    sobol_g,
    sobol_g_indices,
)
from scripts.benchmarks.problems.public_tables import split_checksum
from scripts.benchmarks.problems.simulators import Simulator
from scripts.benchmarks.suite import TIMED_SEED, Measures, Suite, Tables, grid

_FRESH_ROWS = 2000


@dataclass(frozen=True)
class Configured:
    """A dataset of `nanova train`, by its overrides. `indices` computes its exact ones, if they are known."""

    overrides: tuple[str, ...]
    indices: Callable[[], np.ndarray] | None = None

    def split(self, model: Sequence[str], rng: np.random.Generator) -> Holdout:
        """Split it for the network with these overrides."""
        return Holdout.from_config([*self.overrides, *model], rng)


@dataclass(frozen=True)
class Generated:
    """A function of uniform inputs, with noise. Its test rows are fresh ones.

    Attributes
    ----------
    noise
        The standard deviation of normal noise, or a function that draws the noise of so many rows.
    indices
        Computes the exact indices. With it, the inputs' distributions are declared.
    mixing
        Makes the inputs dependent.
    noisy_test
        Whether the test rows have noise too.
    """

    function: Function
    n_inputs: int
    n_rows: int
    noise: float | Callable[[np.random.Generator, int], np.ndarray] = 1.0
    indices: Callable[[], np.ndarray] | None = None
    mixing: Function = np.asarray
    noisy_test: bool = False

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Draw the inputs and the targets, and then those of the test rows."""
        x, x_test = (self.mixing(rng.random((n, self.n_inputs))) for n in (self.n_rows, _FRESH_ROWS))
        y = self.function(x) + self._draw_noise(rng, len(x))
        noise = self._draw_noise(rng, len(x_test)) if self.noisy_test else 0
        return x, y, x_test, self.function(x_test) + noise

    def split(self, model: Sequence[str], rng: np.random.Generator) -> Holdout:
        """Draw the rows, and split them for the network with these overrides."""
        x, y, x_test, y_test = self.draw(rng)
        return Holdout.from_rows(model, x, y, rng, uniform=bool(self.indices)).with_test_rows(x_test, y_test)

    def _draw_noise(self, rng: np.random.Generator, n_rows: int) -> np.ndarray:
        return self.noise(rng, n_rows) if callable(self.noise) else rng.normal(scale=self.noise, size=n_rows)


def _simulator_indices(name: str) -> np.ndarray:
    simulator = Simulator(name)
    return exact_indices(simulator.on_unit_cube, simulator.n_inputs)


def _linear(x: np.ndarray) -> np.ndarray:
    return x @ np.random.default_rng(0).normal(size=x.shape[1])


def _steps(x: np.ndarray) -> np.ndarray:
    return 2.0 * (x[:, 0] > 0.5) + (x[:, 1] > 0.3) - 1.5 * (x[:, 2] > 0.7)


def _corner(x: np.ndarray) -> np.ndarray:
    return 3.0 * (x[:, 0] > 0.4) * (x[:, 1] > 0.6) + x[:, 2]


def _noise_with_outlier(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    return rng.normal(size=n_rows) + 500 * (np.arange(n_rows) == 0)


def _last_input_near_fourth(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x[:, :-1], x[:, 3] + 0.04 * (x[:, -1] - 0.5)])


_ishigami_indices = partial(exact_indices, ishigami, 3)
_piston_indices = partial(_simulator_indices, "Piston")
TABLES = {name: Configured((f"dataset={name}",)) for name in ("airfoil", "concrete", "ccpp")}
SIMULATORS = {
    "ishigami": Configured(("dataset=ishigami",), _ishigami_indices),
    "otl": Configured(("dataset=otl",), partial(_simulator_indices, "OTLCircuit")),
    "piston": Configured(("dataset=piston",), _piston_indices),
    "ishigami, 200 rows": Configured(("dataset=ishigami", "dataset.n_samples=333"), _ishigami_indices),
    "piston, 200 rows": Configured(("dataset=piston", "dataset.n_samples=333"), _piston_indices),
    "Sobol G, 100 inputs": Generated(sobol_g, 100, 3000, 0, sobol_g_indices),
}
AWKWARD = {
    "Friedman 1, 30 inputs": Generated(friedman, 30, 1000),
    "Friedman 1, 100 inputs": Generated(friedman, 100, 1000),
    "Friedman 1, 60 rows": Generated(friedman, 5, 60),
    "Friedman 1, 30 rows": Generated(friedman, 5, 30),
    "linear, 50 inputs": Generated(_linear, 50, 500, 0.3),
    "linear, 40 rows": Generated(_linear, 5, 40, 0.3),
    "steps": Generated(_steps, 5, 1000, 0.2),
    "steps that interact": Generated(_corner, 5, 1000, 0.2),
    "heavy-tailed noise": Generated(friedman, 10, 1000, lambda rng, n_rows: rng.standard_t(2, n_rows)),
    "one wild outlier": Generated(friedman, 10, 1000, _noise_with_outlier),
    "near-duplicate inputs": Generated(friedman, 6, 1000, mixing=_last_input_near_fourth),
    "pure noise": Generated(lambda x: 0 * x[:, 0], 10, 500, noisy_test=True),
}
NOISY = {
    "Ishigami, 500 rows": Generated(ishigami, 3, 500, 0.5, _ishigami_indices, noisy_test=True),
    "Friedman 1, 8 inputs, 500 rows": Generated(
        friedman, 8, 500, 1, partial(exact_indices, friedman, 5, n_idle=3), noisy_test=True
    ),
}
_SIZES = [(1000, 10), (10_000, 10), (100_000, 10), (10_000, 30), (10_000, 100), (10_000, 300)]
LARGE = {f"{n_rows:,} × {n_inputs}": Generated(friedman, n_inputs, n_rows) for n_rows, n_inputs in _SIZES}
PROBLEMS = TABLES | SIMULATORS | AWKWARD | NOISY | LARGE

NETWORKS = {
    "product": ["model=product"],
    "product, order 1": ["model=product", "model.fit_order=1"],
    "mixed": ["model=mixed", "protocol=paper", "model.measure=box"],
}
_REGRESSORS = ["product", "mixed", "EBM", "XGBoost", "sparse chaos", "Gaussian process"]
_TOO_SLOW = grid(problem=["Sobol G, 100 inputs"], method=["mixed", "EBM", "Gaussian process"])


def measure(problem: str, method: str, seed: int, *, timed: bool) -> Measures:
    """Fit one split. `rmse` is in units of the training target's range, and `seconds` includes compiling."""
    timed = timed and seed == TIMED_SEED
    rng = np.random.default_rng(seed)
    holdout = PROBLEMS[problem].split(NETWORKS.get(method, NETWORKS["product"]), rng)
    if method in NETWORKS:
        fit = partial(Network, rng=rng)
    else:
        from scripts.benchmarks.peers.holdout import PEERS  # Their packages are optional.

        fit = PEERS[method]
    stopwatch = Stopwatch()
    with stopwatch("fit"):
        model = fit(holdout)
    measures = {"seconds": stopwatch.seconds["fit_wall"], "peak_gb": peak_gb()} if timed else {}
    if model.predict:
        x_test, y_test = holdout.rows("test")
        measures["rmse"] = rmse(y_test, model.predict(x_test))
    if problem in AWKWARD:
        measures["rmse_in_units"] = measures.pop("rmse") * holdout.target_range
    if problem in TABLES and method in ("product", "EBM", "XGBoost"):
        measures |= _measure_failed_sensors(model, holdout, timed=timed)
    if problem in SIMULATORS and model.first_order_indices:
        measures["index_error"] = np.abs(model.first_order_indices() - PROBLEMS[problem].indices()[0]).max()
    if problem in NOISY:
        measures["targets_covered"] = model.interval_coverage()
        bounds = model.index_bounds()
        for kind, truth in zip(("first", "total"), PROBLEMS[problem].indices(), strict=True):
            measures[f"{kind}_covered"] = inside(truth, *bounds[kind])[truth > 1e-9].mean()
    return measures


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate each measure's mean over the seeds with its standard error, and the ratios of the times."""
    tables = {}
    for name in runs.columns.drop(["case", "problem", "method", "seed"]):
        values = runs.dropna(subset=name).groupby(["problem", "method"], sort=False)[name]
        cells = values.agg(lambda v: f"{v.mean():.3g}" + (f" ± {v.sem():.2g}" if len(v) > 1 else ""))
        tables[name] = cells.unstack(fill_value="").reindex(runs.problem.unique()).dropna()
    if "seconds" in tables:
        seconds = runs.pivot_table("seconds", "problem", "method", sort=False)
        if len(seconds.columns) > 1:
            tables[f"time / that of {seconds.columns[0]}"] = seconds.div(seconds.iloc[:, 0], axis=0)
        else:
            tables["time / the first row's"] = seconds / seconds.iloc[0]
    return tables


def _measure_failed_sensors(model: Any, holdout: Holdout, *, timed: bool) -> Measures:
    """Measure the mean error with each input missing in turn. The imputers see the scaled inputs."""
    rules = {"one_missing": model.predict}
    if isinstance(model, Network):
        means, neighbours = (
            imputer.fit(holdout.rows("train")[0]) for imputer in (SimpleImputer(), KNNImputer())
        )
        rules = {
            "one_missing": model.fit_conditional_means(),
            "terms_dropped": model.predict,
            "mean_imputed": lambda x: model.predict(means.transform(x)),
            "knn_imputed": lambda x: model.predict(neighbours.transform(x)),
        }
    x, y = holdout.rows("test")
    tables = [np.where(is_missing, np.nan, x) for is_missing in np.eye(x.shape[1])]
    stopwatch = Stopwatch()
    measures = {}
    for name, predict in rules.items():
        with stopwatch(name):
            measures[f"rmse_{name}"] = np.mean([rmse(y, predict(table)) for table in tables])
        if timed:
            measures[f"microseconds_{name}"] = 1e6 * stopwatch.seconds[f"{name}_wall"] / x.size
    return measures


def _checksum(problem: str, **_: Any) -> str:
    return split_checksum(problem, 0) if problem in TABLES else ""


def _suite(problems: Iterable[str], methods: list[str], n_seeds: int, *, timed: bool = True) -> Suite:
    cases = [case for case in grid(problem=problems, method=methods) if case not in _TOO_SLOW]
    return Suite(cases, partial(measure, timed=timed), summarise, n_seeds, timed, checksum=_checksum)


SUITES = {
    "holdout-tables": _suite(TABLES, _REGRESSORS, n_seeds=3),
    "holdout-additive": _suite(TABLES, ["product, order 1", "additive EBM"], n_seeds=3),
    "holdout-simulators": _suite(SIMULATORS, [*_REGRESSORS, "SALib RBD-FAST", "SALib delta"], n_seeds=3),
    "holdout-awkward": _suite(AWKWARD, ["product", "ridge", "boosting"], n_seeds=5, timed=False),
    "holdout-coverage": _suite(NOISY, ["product"], n_seeds=100, timed=False),
    "holdout-scaling": _suite(LARGE, ["product"], n_seeds=1),
}
