"""The loop around every optimizer: validation, early stopping, the progress bar, and divergence."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from nanova.base.progress import progress_bar
from nanova.data.rows import Rows
from nanova.inference.trainer import Stop, TrainResult
from nanova.mixed import solvers
from nanova.mixed.blocks import jax_settings
from nanova.mixed.layers import LayeredNetwork
from nanova.mixed.objective import Iterate, Objective, flatten, unflatten
from nanova.mixed.options import Optimizer

_BLOW_UP = 10  # A run has diverged if it ends with this many times the error that it started with.


# Each yields the iterates that are worth validating, up to `max_steps` or until no step helps.
_ITERATES: dict[str, Callable[..., Iterator[Iterate]]] = {
    "lm": solvers.marquardt_iterates,
    "bfgs": solvers.bfgs_iterates,
    "adam": solvers.adam_iterates,
}


def train(
    network: LayeredNetwork,
    optimizer: Optimizer,
    rows: Rows,
    validation: Rows,
    test: Rows | None,
    rng: np.random.Generator,
    *labels: str,
) -> TrainResult[LayeredNetwork]:
    """Minimise the error on some rows, and keep the weights that are best on the validation rows.

    Parameters
    ----------
    network, optimizer
        The start, and how to go on from it.
    rows, validation
        The rows to fit, and those to stop early by.
    test
        If given, the history afterwards gains their error under the weights that were kept at each step.
    rng, labels
        For batches, and for the progress bar.
    """
    objective = Objective(network, rows, optimizer.l2)
    held_out = Objective(network, validation)
    started = time.perf_counter()
    best = flatten(network)
    best_step, best_rmse = 0, held_out.rmse(best)
    first_rmse = objective.rmse(best)
    curve = [(0, 0.0, first_rmse, best_rmse)]
    kept = {0: best}
    stopped: Stop = "converged"
    with (
        jax_settings(),
        np.errstate(all="ignore"),  # An overflow shows as a rejected step or a diverged run.
        progress_bar(optimizer.max_steps, *labels) as progress,
    ):
        for step, parameters, train_mse in _ITERATES[optimizer.name](optimizer, objective, best, rng):
            rmse = held_out.rmse(parameters)
            curve.append((step, time.perf_counter() - started, np.sqrt(train_mse), rmse))
            if not np.isfinite(train_mse + rmse):
                stopped = "diverged"
                break
            if rmse < best_rmse:
                best, best_step, best_rmse = parameters, step, rmse
                if test:
                    kept[step] = best
            progress.set_postfix_str(f"validation RMSE {best_rmse:.2e}", refresh=False)
            progress.update(step - progress.n)
            if best_rmse < optimizer.tolerance:
                stopped = "tolerance"
                break
            if step == optimizer.max_steps or step - best_step >= optimizer.patience:
                stopped = "max_steps" if step == optimizer.max_steps else "patience"
                break
    history = pd.DataFrame(curve, columns=["step", "seconds", "train_rmse", "validation_rmse"])
    if test:
        errors = {step: Objective(network, test).rmse(weights) for step, weights in kept.items()}
        history["test_rmse"] = history.step.map(errors).ffill()
    if history.train_rmse.iloc[-1] > _BLOW_UP * first_rmse:
        stopped = "diverged"
    return TrainResult(unflatten(network, best), history, best_step, stopped)
