"""One fit to one design, and what it got right."""

import time
import warnings
from functools import cache

import numpy as np

from nanova import NeuralANOVA
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.rows import Rows
from nanova.fitting.config import FitConfig
from nanova.fitting.fit import fit
from nanova.fitting.splits import Splitter
from nanova.inference.posterior import LEVEL
from nanova.model.fitted import FittedModel
from scripts.designs.factorials import EXPERIMENTS
from scripts.designs.functions import Function
from scripts.designs.peers import PEERS

EXACT = 1e-4  # A smaller error counts as this, so that one exact fit cannot carry a geometric mean.
_COUNTED = 0.005  # The least index whose interval is checked.
_LARGE = 0.05  # A share.


def fitted(simulator: Function, x: np.ndarray, y: np.ndarray, *, once: bool = False) -> FittedModel:
    """With `once`, one hold-out judges it, which is quicker if its own errors are not needed."""
    inputs = tuple(Column(f"x{k}", None, marginal) for k, marginal in enumerate(simulator.marginals))
    dataset, recipe = (
        Dataset(inputs, Column("y"), Rows.from_arrays(x, y)),
        FitConfig.with_options("product", {}),
    )
    return fit(dataset, recipe, Splitter(refit=True, once=once), np.random.default_rng(0)).model


def of_function(function: str, runs_per_input: int, seed: int, method: str) -> dict[str, float]:
    """The RMSE on fresh points over their standard deviation. Each method is told the distributions."""
    simulator = Function(function)
    (x, y), (fresh, truth) = simulator.design(runs_per_input, seed), simulator.fresh()
    if method in PEERS:
        with warnings.catch_warnings(action="ignore"):
            return {"error": relative_error(PEERS[method](x, y, simulator.marginals)(fresh), truth)}
    started = time.process_time()
    model = fitted(simulator, x, y)
    result = {
        "cpu_seconds": time.process_time() - started,
        "error": relative_error(model.predict(fresh), truth),
    }
    result |= {
        "reported": model.rmse / truth.std(),
        "nothing": float(not model.evaluation.beats_constant),
        "n_rows": len(y),
    }
    result["targets_covered"] = np.mean(np.ptp(np.sign(model.interval(fresh, LEVEL)[1:] - truth), axis=0) > 0)
    found = model.sensitivity()
    for kind, exact, doubt in zip(("first", "total"), *_indices(function), strict=True):
        # The reference is itself an estimate, and may be off by two standard errors.
        inside = (found[f"{kind}_low"] <= exact + 2 * doubt) & (exact - 2 * doubt <= found[f"{kind}_high"])
        result[f"{kind}_covered"] = inside[exact > _COUNTED].mean()
    return result


def of_experiment(design: str, seed: int) -> dict[str, float]:
    """How far the large terms' shares are from those of least squares, and whether aliases are named."""
    experiment = EXPERIMENTS[design]
    y = (table := experiment.table(seed)).pop("y")
    with warnings.catch_warnings(action="ignore"):
        model = NeuralANOVA().fit(table, y)
    wanted = experiment.shares(y)[lambda shares: shares > _LARGE]
    found = model.sobol(max_order=3).loc[wanted.index]
    named = " ".join(warning for warning in model.warnings_ if "aliased" in warning)
    return {
        "gap": (found.share - wanted).abs().max(),
        "covered": wanted.between(found.low, found.high).mean(),
        "aliases_named": float(all(term in named for term in experiment.aliased)),
    }


@cache
def _indices(function: str) -> tuple[np.ndarray, np.ndarray]:
    return Function(function).indices()


def relative_error(predicted: np.ndarray, truth: np.ndarray) -> float:
    return np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()
