"""Which trainers are cross-validated. The quick ones go first, and those that cannot win are skipped."""

from dataclasses import replace

import numpy as np

from nanova.base.errors import InputError
from nanova.data.basis_functions import MAX_INDICATORS
from nanova.data.encoding import is_designed_experiment
from nanova.data.rows import Rows
from nanova.data.screening.outliers import find_outliers
from nanova.inference.optimizer_settings import MarquardtSettings
from nanova.trainers.cross_validation import CrossValidation
from nanova.trainers.gibbs.trainer import GibbsTrainer
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.heavy_tails import huber_gain, suits_student
from nanova.trainers.hyperparameters import ENSEMBLE, GIBBS, GP, LIMITS, ROUGH_KERNEL, SMOOTH_KERNEL
from nanova.trainers.least_squares.trainer import RANKS, LeastSquaresTrainer, has_enough_complete_rows
from nanova.trainers.problem import Problem
from nanova.trainers.settings import (
    LEAST_SQUARES,
    GibbsSettings,
    KernelSettings,
    ProductOptimizer,
    ProductSettings,
    WaveSettings,
)
from nanova.trainers.waves.trainer import WaveTrainer


def run_candidates(
    cv: CrossValidation, model: ProductSettings, optimizer: ProductOptimizer, rows: Rows
) -> None:
    """Cross-validate the trainers of a product network.

    Parameters
    ----------
    cv
        Where the fits are kept.
    model, optimizer
        What was asked for. An optimizer other than `auto` names one kind of trainer.
    rows
        Those of the final fit, as the encoding scales them.
    """
    if model.tails == "student" and not cv.problems[0].likelihood.robust_version.heavy_tails:
        raise InputError("model.tails=student does not go with a link, which has a likelihood of its own.")
    if isinstance(optimizer, MarquardtSettings):
        cv.run(lm=LeastSquaresTrainer(model, optimizer))
    elif isinstance(optimizer, GibbsSettings) or model.tails == "student":
        _run_samplers(cv, model, optimizer.max_steps, rows)
    elif isinstance(optimizer, KernelSettings):
        _run_kernels(cv, model, optimizer.max_steps)
    elif isinstance(optimizer, WaveSettings):
        cv.run(waves=WaveTrainer(model, optimizer.max_steps))
    else:
        _run_all_that_pay(cv, model, optimizer.max_steps, rows)


def _run_all_that_pay(cv: CrossValidation, model: ProductSettings, max_steps: int | None, rows: Rows) -> None:
    problem = cv.problems[0]
    target_rmse = cv.budget.target_rmse / problem.transform.scale
    group_share = _run_kernels(cv, model, max_steps)
    if cv.rmse() < target_rmse:
        return
    if len(problem.rows) <= ENSEMBLE.few_rows and is_designed_experiment(rows, problem.encoding.inputs):
        return  # Every run of a design is needed, so folds are unfair to trainers that cannot do without one.
    if cv.rmse() > ENSEMBLE.promising_rmse and group_share > GP.clustered_noise_share:
        return  # The others would take each row of a group for fresh evidence, and learn it by heart.

    # Least squares is slow to grow. It does so where the target may be free of noise, or if a probe wins.
    optimizer = LEAST_SQUARES.model_copy(update={"max_steps": max_steps or LEAST_SQUARES.max_steps})
    least_squares = LeastSquaresTrainer(model, optimizer)
    probe = replace(least_squares, max_rank=RANKS[0])
    if all(map(_suits_least_squares, cv.problems)):
        if cv.rmse() >= ENSEMBLE.promising_rmse:
            cv.race("lm", probe)
        if cv.rmse() < ENSEMBLE.promising_rmse:
            cv.race("lm", least_squares)
    if cv.rmse() > max(ENSEMBLE.noise_free_rmse, target_rmse):
        _run_samplers(cv, model, max_steps, rows)
    if cv.trainers.get("lm") is probe and cv.rmse("lm") == cv.rmse():
        cv.race("lm", least_squares)


def _run_kernels(cv: CrossValidation, model: ProductSettings, max_steps: int | None) -> float:
    """Also returns the share of the noise that the kernels put down to the rows' groups."""
    max_steps = max_steps or KernelSettings().max_steps
    specs = {"smooth": SMOOTH_KERNEL, "rough": ROUGH_KERNEL}
    wanted = {name: spec for name, spec in specs.items() if model.basis in ("auto", spec.basis)}
    cv.run(**{name: GPTrainer(model, spec, max_steps) for name, spec in wanted.items()})
    if cv.can_model_noise():
        cv.model_noise()
    return max(float(np.median([fit.state.group_share for fit in cv.fits[name]])) for name in wanted)


def _run_samplers(cv: CrossValidation, model: ProductSettings, max_steps: int | None, rows: Rows) -> None:
    """The sampler with the problem's own likelihood, and with Student's t if the errors call for it."""
    problem = cv.problems[0]
    sampler = GibbsTrainer(model, max_steps or GibbsSettings().max_steps)
    if model.tails == "student":
        cv.run(student=replace(sampler, robust=True))
        return
    cv.race("gibbs", sampler)
    if model.tails == "normal" or not problem.likelihood.robust_version.heavy_tails:
        return

    # A wrong entry may be any row. Otherwise only held-out rows serve, as a fit's own errors can look skewed.
    rows = rows.sample(LIMITS.scoring_rows)
    has_wrong_entry = find_outliers(rows.y, rows.x[:, problem.inputs], problem.columns).any()
    if not has_wrong_entry:
        rows = Rows.concatenate(*cv.held_out).sample(LIMITS.scoring_rows)
    weights = cv.stack()
    predicted = cv.predict(weights, rows)
    rows = problem.rescale(rows)
    errors = problem.likelihood.deviance_residuals(rows, predicted)
    if (has_wrong_entry or "gibbs" in weights) and suits_student(errors, predicted, rows.x, problem.columns):
        rival = cv.errors.get("gibbs", cv.errors[next(iter(weights))])
        cv.run(student=replace(sampler, robust=True))
        gain = huber_gain(cv.errors["student"], rival)
        if gain < -GIBBS.student_max_loss:
            cv.drop("student")
        elif has_wrong_entry:  # The others have fitted it, by a spike too narrow for held-out rows to see.
            cv.drop(*(cv.trainers.keys() - {"student"}))
        elif gain > GIBBS.student_min_gain:
            cv.drop("gibbs")


def _suits_least_squares(problem: Problem) -> bool:
    n_levels = [len(column.levels) for column in problem.columns]
    return (
        len(problem.inputs) <= min(LIMITS.lsq_inputs, len(problem.rows) / 3)
        and max(n_levels) <= MAX_INDICATORS
        and sum(n_levels) <= LIMITS.lsq_levels
        and has_enough_complete_rows(problem.rows)
    )
