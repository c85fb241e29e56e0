"""Which trainers are cross-validated. The quick ones go first, and those that cannot win are skipped."""

from dataclasses import replace

import numpy as np

from nanova.base.errors import InputError
from nanova.data.basis_functions import MAX_INDICATORS
from nanova.data.encoding import is_designed_experiment
from nanova.data.links import LOGIT
from nanova.data.rows import Rows
from nanova.data.screening.outliers import find_outliers
from nanova.inference.optimizer_settings import MarquardtSettings
from nanova.trainers.cross_validation import CrossValidation, TrainerWeights
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.heavy_tails import RobustTrainer, huber_gain, suits_student
from nanova.trainers.hyperparameters import ENSEMBLE, GP, LIMITS, ROBUST, ROUGH_KERNEL, SMOOTH_KERNEL, WAVES
from nanova.trainers.interface import Trainer
from nanova.trainers.least_squares.trainer import RANKS, LeastSquaresTrainer, has_enough_complete_rows
from nanova.trainers.problem import Problem
from nanova.trainers.settings import (
    LEAST_SQUARES,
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
    if model.tails == "student" and cv.problems[0].likelihood.iterative:
        raise InputError("model.tails=student does not go with a link, which has a likelihood of its own.")
    if isinstance(optimizer, MarquardtSettings):
        cv.run(lm=LeastSquaresTrainer(model, optimizer))
    elif isinstance(optimizer, WaveSettings):
        _run_waves(cv, WaveTrainer(model, len(rows), optimizer.max_steps))
    else:
        _run_kernels(cv, model, optimizer.max_steps)
        if not isinstance(optimizer, KernelSettings) and _may_gain_from_others(cv, rows):
            _run_others(cv, model, optimizer.max_steps, rows)

    if model.tails == "student":
        plain = _outlier_prone(cv)
        cv.drop(*cv.trainers)
        cv.run(**_robust_versions(plain, model))
    elif model.tails == "auto" and not isinstance(optimizer, MarquardtSettings):
        _try_robust_versions(cv, model, rows)


def _run_kernels(cv: CrossValidation, model: ProductSettings, max_steps: int | None) -> None:
    max_steps = max_steps or KernelSettings().max_steps
    specs = {"smooth": SMOOTH_KERNEL, "rough": ROUGH_KERNEL}
    wanted = {name: spec for name, spec in specs.items() if model.basis in ("auto", spec.basis)}
    cv.run(**{name: GPTrainer(model, spec, max_steps) for name, spec in wanted.items()})
    if cv.can_model_noise():
        cv.model_noise()


def _may_gain_from_others(cv: CrossValidation, rows: Rows) -> bool:
    """Whether the kernels' fits leave room for another trainer."""
    problem = cv.problems[0]
    if cv.rmse() < cv.budget.target_rmse / problem.transform.scale:
        return False
    if len(problem.rows) <= ENSEMBLE.few_rows and is_designed_experiment(rows, problem.encoding.inputs):
        return (
            False  # Every run of a design is needed, so folds are unfair to a trainer that cannot spare one.
        )
    # The others would take each row of a group for fresh evidence, and learn it by heart.
    group_share = max(np.median([fit.state.group_share for fit in fits]) for fits in cv.fits.values())
    return cv.rmse() <= ENSEMBLE.promising_rmse or group_share <= GP.clustered_noise_share


def _run_others(cv: CrossValidation, model: ProductSettings, max_steps: int | None, rows: Rows) -> None:
    problem = cv.problems[0]
    of_kernels = cv.rmse()
    suits_waves = len(rows) >= WAVES.min_rows and len(problem.inputs) <= LIMITS.wave_inputs
    runs_waves = suits_waves and model.basis != "polynomial" and of_kernels > ENSEMBLE.noise_free_rmse
    if runs_waves:
        _run_waves(cv, WaveTrainer(model, len(rows), max_steps))
    if not all(map(_suits_least_squares, cv.problems)):
        return

    # Least squares is slow to grow. It does so where the target may be free of noise, or if a probe wins.
    optimizer = LEAST_SQUARES.model_copy(update={"max_steps": max_steps or LEAST_SQUARES.max_steps})
    least_squares = LeastSquaresTrainer(model, optimizer, rival_rmse=cv.rmse())
    if of_kernels < ENSEMBLE.promising_rmse:
        cv.race("lm", least_squares)
    elif not runs_waves:
        cv.race("lm", replace(least_squares, max_rank=RANKS[0]))
        if "lm" in cv.trainers and cv.rmse("lm") == cv.rmse():
            cv.race("lm", least_squares)


def _run_waves(cv: CrossValidation, waves: WaveTrainer) -> None:
    """Run them under the prior that is likelier to suit, and then under the other if that may pay."""
    kernels = list(cv.trainers)
    of_kernels = cv.rmse() if kernels else np.inf
    tight = replace(waves, is_tight=True)
    n_rows = len(cv.problems[0].rows)
    if n_rows > ENSEMBLE.many_rows or of_kernels < WAVES.noisy_rmse:
        cv.race("waves", waves)
        if (not kernels or cv.rmse() > WAVES.clear_lead * of_kernels) and n_rows <= WAVES.max_rows_for_tight:
            cv.race("tight waves", tight)
    else:
        cv.race("tight waves", tight)
        # A row's class says so little that the usual prior would learn it by heart.
        if cv.rmse() < WAVES.slight_lead * of_kernels and cv.problems[0].encoding.link != LOGIT:
            cv.race("waves", waves)
    if n_rows > ENSEMBLE.many_rows:
        of_waves = min(map(cv.rmse, cv.trainers.keys() - kernels), default=np.inf)
        cv.drop(*(name for name in kernels if cv.rmse(name) > ENSEMBLE.max_kernel_lag * of_waves))


def _try_robust_versions(cv: CrossValidation, model: ProductSettings, rows: Rows) -> None:
    """Fit under Student's t too if the errors call for it, and keep whichever fits have not clearly lost."""
    problem = cv.problems[0]
    if problem.likelihood.iterative or cv.rmse() <= ENSEMBLE.noise_free_rmse:
        return
    others = _outlier_prone(cv)
    plain = min(others, key=lambda name: (not isinstance(others[name], GPTrainer), cv.rmse(name)))
    robust = f"robust {plain}"
    first = _robust_versions({plain: others.pop(plain)}, model)

    # A wrong entry may be any row. Otherwise only held-out rows serve, as a fit's own errors can look skewed.
    rows = rows.sample(LIMITS.scoring_rows)
    has_wrong_entry = find_outliers(rows.y, rows.x[:, problem.inputs], problem.columns).any()
    held_out = Rows.concatenate(*cv.held_out).sample(LIMITS.scoring_rows)
    if not (has_wrong_entry or (cv.is_mostly_noise(plain) and _has_heavy_tails(cv, cv.stack(), held_out))):
        return
    cv.run(**first)
    gain = huber_gain(cv.errors[robust], cv.errors[plain])
    # A plain fit may have met a wrong entry by a spike. Only the robust one shows how far out it is.
    if gain < -ROBUST.max_loss or (has_wrong_entry and not _has_heavy_tails(cv, {robust: 1.0}, rows)):
        cv.drop(robust)
    elif has_wrong_entry or gain > ROBUST.clear_gain:
        cv.drop(*(cv.trainers.keys() - {robust}))
        cv.run(**_robust_versions(others, model))
    elif gain > ROBUST.min_gain:
        cv.drop(plain)


def _has_heavy_tails(cv: CrossValidation, weights: TrainerWeights, rows: Rows) -> bool:
    """Whether the errors of a mean of trainers at these rows suit Student's t."""
    problem = cv.problems[0]
    predicted = cv.predict(weights, rows)
    rows = problem.rescale(rows)
    return suits_student(
        problem.likelihood.deviance_residuals(rows, predicted), predicted, rows.x, problem.columns
    )


def _outlier_prone(cv: CrossValidation) -> dict[str, Trainer]:
    """The trainers worth a robust version. Least squares is one only by itself, as it is slow to repeat."""
    return {name: trainer for name, trainer in cv.trainers.items() if name != "lm" or len(cv.trainers) == 1}


def _robust_versions(trainers: dict[str, Trainer], model: ProductSettings) -> dict[str, Trainer]:
    """A kernel finds the outliers for any other trainer, since it is quick and too stiff to follow them."""
    kernel = GPTrainer(model.model_copy(update={"rank": None}), ROUGH_KERNEL, KernelSettings().max_steps)
    return {
        f"robust {name}": RobustTrainer(trainer, trainer if isinstance(trainer, GPTrainer) else kernel)
        for name, trainer in trainers.items()
    }


def _suits_least_squares(problem: Problem) -> bool:
    n_levels = [len(column.levels) for column in problem.columns]
    return (
        len(problem.inputs) <= min(LIMITS.lsq_inputs, len(problem.rows) / 3)
        and max(n_levels) <= MAX_INDICATORS
        and sum(n_levels) <= LIMITS.lsq_levels
        and has_enough_complete_rows(problem.rows)
    )
