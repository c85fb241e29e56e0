"""Training a layered network: Levenberg–Marquardt, BFGS and Adam, and the early stopping around them.

Each is a generator with the same four arguments: its settings, the objective, the starting parameters and a
random generator, which only Adam uses. It yields the iterates that are worth validating, until it has taken
`max_steps` steps or no step lowers the loss. Validation and early stopping are left to the caller.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import jax
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array, Float
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import line_search

from nanova.base.progress import progress_bar
from nanova.data.rows import Rows
from nanova.inference.levenberg_marquardt import Linearisation, Parameters, take_step
from nanova.inference.results import Stop, TrainResult
from nanova.mixed.blocks import BLOCK_ROWS, jax_settings, jit
from nanova.mixed.layers import LayeredNetwork
from nanova.mixed.objective import Iterate, Objective, flatten, unflatten, weighted_error_and_gradient
from nanova.mixed.settings import Adam, Bfgs, LevenbergMarquardt, Optimizer

_INITIAL_DAMPING = 1e-2
_OVERFIT_RATIO = 1.3  # The RMSE on unused rows, over that on the sample, at which the sample grows.
_SAMPLE_GROWTH = 2 * BLOCK_ROWS

_BFGS_STEPS_PER_VALIDATION = 10
_ADAM_STEPS_PER_VALIDATION = 100

_AdamState = tuple[Float[Array, " parameters"], optax.OptState]


def marquardt_iterates(
    settings: LevenbergMarquardt, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    """Run Levenberg–Marquardt on a growing sample of the rows.

    Early steps need few rows. More are added whenever the next unused rows are fitted clearly worse.
    """
    parameters = start
    damping = _INITIAL_DAMPING
    sample, unused = _split_sample(objective, settings.first_rows)
    residuals = sample.residuals(parameters)
    for step in range(1, settings.max_steps + 1):
        result = take_step(sample, parameters, residuals, Linearisation.at(sample, parameters), damping)
        if result is None:
            return
        parameters, residuals, damping = result
        mse = np.mean(residuals**2)
        yield Iterate(step, parameters, mse)
        if len(unused.rows) and unused.rmse(parameters) > _OVERFIT_RATIO * np.sqrt(mse):
            sample, unused = _split_sample(objective, len(sample.rows) + _SAMPLE_GROWTH)
            residuals = sample.residuals(parameters)


def _split_sample(objective: Objective, n_rows: int) -> tuple[Objective, Objective]:
    """Return the objective on a sample of this size, and on the rows that would join it next."""
    rows = objective.rows.sample(n_rows + _SAMPLE_GROWTH)
    sample = replace(objective, rows=rows.sample(n_rows))
    return sample, replace(objective, rows=rows.sample_complement(n_rows))


def bfgs_iterates(
    settings: Bfgs, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    """Run full-matrix BFGS with a strong Wolfe line search, on all rows (Nocedal & Wright, algorithm 6.1)."""

    @lru_cache(maxsize=2)  # The line search asks for the value and the gradient in separate calls.
    def evaluate(parameters: bytes) -> tuple[float, Parameters]:
        return objective.value_and_gradient(np.frombuffer(parameters))

    def loss(parameters: Parameters) -> float:
        return evaluate(parameters.tobytes())[0]

    def gradient(parameters: Parameters) -> Parameters:
        return evaluate(parameters.tobytes())[1]

    parameters = start
    inverse_hessian = np.eye(len(start), order="F")
    for step in range(1, settings.max_steps + 1):
        slope = gradient(parameters)
        direction = -dsymv(1, inverse_hessian, slope)
        with warnings.catch_warnings(action="ignore"):  # A failed search warns, but also returns None.
            length = line_search(loss, gradient, parameters, direction, maxiter=50)[0]
        if length:
            s = length * direction
            parameters = parameters + s
            bfgs_update(inverse_hessian, s, gradient(parameters) - slope, curvature=-length * s @ slope)
        if not length or step % _BFGS_STEPS_PER_VALIDATION == 0 or step == settings.max_steps:
            yield Iterate(step, parameters, loss(parameters) - objective.penalty(parameters))
        if not length:
            return


def bfgs_update(
    inverse_hessian: Float[np.ndarray, "n n"], s: Parameters, y: Parameters, curvature: float
) -> None:
    """Apply the self-scaling BFGS update (Al-Baali 1998) to the inverse Hessian H, in place.

    H is first enlarged if it has overrated the curvature along s, and then updated:

        H ← H · max(1, sᵀH⁻¹s / sᵀy)
        H ← H + s·uᵀ + u·sᵀ,   u = ((1 + yᵀHy / sᵀy) · s/2 − Hy) / sᵀy

    Plain BFGS is slow to learn how flat a network's loss is. At equal cost its error is about ten times this
    version's.

    Parameters
    ----------
    inverse_hessian
        H, in Fortran order. BLAS reads and updates only its upper triangle.
    s
        The step in the parameters.
    y
        The change in the gradient over that step.
    curvature
        sᵀH⁻¹s.
    """
    sy = s @ y
    if sy <= 0:  # The Wolfe conditions rule this out, except for rounding.
        return
    if curvature > sy:
        inverse_hessian *= curvature / sy
    hy = dsymv(1, inverse_hessian, y)
    dsyr2(1, s, ((1 + y @ hy / sy) * s / 2 - hy) / sy, a=inverse_hessian, overwrite_a=True)


def adam_iterates(
    settings: Adam, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    """Run Adam (Kingma & Ba, arXiv:1412.6980) on random batches, with a cosine decay of the learning rate."""
    rows = objective.rows
    batch_size = min(settings.batch_size, len(rows))
    state = (start, _optax_adam(settings).init(start))
    for n_taken in range(0, settings.max_steps, _ADAM_STEPS_PER_VALIDATION):
        n_steps = min(_ADAM_STEPS_PER_VALIDATION, settings.max_steps - n_taken)
        chosen = rng.integers(len(rows), size=(n_steps, batch_size))
        batches = rows.x[chosen], rows.y[chosen], objective.precision[chosen] / batch_size
        state, errors = _adam_steps(settings, objective.template, objective.decay, state, batches)
        yield Iterate(n_taken + n_steps, np.asarray(state[0]), float(np.mean(errors)))


def _optax_adam(settings: Adam) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(settings.learning_rate, settings.max_steps))


@partial(jit, static_argnums=0)
def _adam_steps(
    settings: Adam, template: LayeredNetwork, decay: Array, state: _AdamState, batches: tuple[Array, ...]
) -> tuple[_AdamState, Float[Array, " steps"]]:
    """Take a step for each batch of inputs, targets and weights. Return the new state and the errors."""

    def step(state: _AdamState, batch: tuple[Array, ...]) -> tuple[_AdamState, Float[Array, ""]]:
        parameters, moments = state
        error, gradient = weighted_error_and_gradient(unflatten(template, parameters), *batch)
        update, moments = _optax_adam(settings).update(gradient + 2 * decay * parameters, moments)
        return (parameters + update, moments), error

    return jax.lax.scan(step, state, batches)


_BLOW_UP = 10  # A run has diverged if it ends with this many times the error that it started with.


# Each yields the iterates that are worth validating, up to `max_steps` or until no step helps.
_ITERATES: dict[str, Callable[..., Iterator[Iterate]]] = {
    "lm": marquardt_iterates,
    "bfgs": bfgs_iterates,
    "adam": adam_iterates,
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
