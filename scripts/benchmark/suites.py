"""Which methods meet which cases, and what is measured."""

import resource
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from joblib.externals.loky import get_reusable_executor

from nanova.anova.exact_indices import exact_indices
from nanova.fitting.cross_validate import Stages
from nanova.fitting.out_of_fold import Judging
from scripts.benchmark import cases, methods, sensors


class Run(NamedTuple):
    case: str
    method: str
    seed: int


@dataclass(frozen=True)
class Suite:
    cases: Mapping[str, cases.Case]
    methods: Sequence[str]
    n_seeds: int
    measures: Sequence[str]

    def is_timed(self, run: Run) -> bool:
        return run.seed == 0 and "seconds" in self.measures

    def runs(self, seeds: Sequence[int]) -> list[Run]:
        """Seed by seed. With 100 inputs, the mixed derivative, EBM and the Gaussian process take too long."""
        return [
            Run(name, method, seed)
            for seed in seeds
            for name, case in self.cases.items()
            for method in self.methods
            if getattr(case, "n_inputs", 0) <= 10 or method not in ("mixed", "EBM", "Gaussian process")
        ]


_REGRESSORS = ("product", "mixed", "EBM", "XGBoost", "sparse chaos", "Gaussian process")
SUITES = {
    "tables": Suite(cases.TABLES, _REGRESSORS, 3, ("rmse", "seconds", *sensors.MEASURES)),
    "additive": Suite(cases.TABLES, ("product, order 1", "additive EBM"), 3, ("rmse", "seconds")),
    "simulators": Suite(
        cases.SIMULATORS,
        (*_REGRESSORS, "SALib RBD-FAST", "SALib delta"),
        3,
        ("rmse", "index_error", "seconds"),
    ),
    "awkward": Suite(cases.AWKWARD, ("product", "ridge", "boosting"), 5, ("rmse_in_units",)),
    "coverage": Suite(cases.NOISY, ("product",), 100, ("first_covered", "total_covered", "targets_covered")),
    "scaling": Suite(cases.LARGE, ("product",), 1, ("seconds", "peak_gb")),
}


def measure(suite: str, run: Run) -> dict[str, float | str]:
    name, method, seed = run
    case, rng = SUITES[suite].cases[name], np.random.default_rng(seed)
    ours = (
        cases.experiment(*case.overrides, *methods.NETWORKS[method]) if method in methods.NETWORKS else None
    )
    splits = case.splits(rng, ours.model.measure if ours else "auto")
    started = time.perf_counter()
    with warnings.catch_warnings(action="default" if ours else "ignore"):
        fitted = methods.network(ours, splits, rng) if ours else methods.PEERS[method](splits)
    cost = {"seconds": time.perf_counter() - started, "peak_gb": _peak_bytes() / 1e9}
    result = run._asdict() | (cost if SUITES[suite].is_timed(run) else {})
    if fitted.predict:
        result["rmse"] = splits.test.rmse(fitted.predict(splits.test.x))
        result["rmse_in_units"] = splits.encoding.transform.difference_to_units(result["rmse"])
    if suite == "tables" and method in ("product", "EBM", "XGBoost"):
        rules = {"one_missing": fitted.predict}
        if fitted.stages:
            rules = sensors.of_product(fitted.stages.first.network, splits)
        result |= sensors.measure(rules, splits, timed=SUITES[suite].is_timed(run))
    exact = case.indices()
    if fitted.first_order and exact is not None:
        result["index_error"] = np.abs(fitted.first_order() - exact[0]).max()
    if fitted.stages and suite == "coverage":
        result |= _coverage(fitted.stages, exact)
    return result


def measure_and_leave(suite: str, run: Run) -> dict[str, float | str]:
    record = measure(suite, run)
    get_reusable_executor().shutdown()  # EBM's idle workers would keep this process for five minutes.
    return record


def _coverage(stages: Stages, exact: np.ndarray) -> dict[str, float]:
    bounds = exact_indices(stages.first.network, stages.first.uncertainty, None).bounds
    inside = {"targets_covered": np.array(Judging(stages).coverage()[0])}
    for kind, truth in zip(("first", "total"), exact, strict=True):
        low, high = bounds[kind]
        inside[f"{kind}_covered"] = ((low <= truth) & (truth <= high))[truth > 1e-9]
    return {name: covered.mean() for name, covered in inside.items()}


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
