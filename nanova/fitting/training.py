"""Stacking over one cross-validation, and then the final fit (van der Laan et al. 2007, "Super Learner").

Each trainer fits each fold. The out-of-fold predictions give the trainers' weights, and the reported errors.
For those errors, each fold's fits are weighted by the other folds' errors alone.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from threadpoolctl import threadpool_limits

from nanova.base.device import use_device
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import RunError
from nanova.base.protocols import Predictor
from nanova.base.stopwatch import Stopwatch
from nanova.base.user_code import names_in
from nanova.base.workers import run_jobs, worker_processes
from nanova.data.dataset import SplitRule
from nanova.data.rows import Rows
from nanova.fitting.config import FitConfig
from nanova.fitting.out_of_fold import MIN_CALIBRATION_ROWS, FoldFit, OutOfFold
from nanova.fitting.splits import Fold, Splits, make_folds
from nanova.inference.results import StackingResult, TrainResult
from nanova.mixed.settings import Mixed, Optimizer
from nanova.trainers.candidates import run_candidates
from nanova.trainers.cross_validation import CrossValidation, TrainerWeights
from nanova.trainers.ensemble import Fits, average, final_problem, predictive_std
from nanova.trainers.hyperparameters import LIMITS
from nanova.trainers.interface import Budget, RunContext, Trainer
from nanova.trainers.problem import Problem
from nanova.trainers.settings import ProductOptimizer, ProductSettings

FULL_BUDGET = Budget()
NO_CONTEXT = RunContext()
# The final fit is dropped if it errs this many times as much as a fold's, beyond a negligible amount.
_MAX_ERROR_RATIO = 2
_NEGLIGIBLE_ERROR = 1e-5


@dataclass(frozen=True)
class Trained:
    """The final network of a fit, and the evidence on how well it predicts.

    Attributes
    ----------
    config, splits
        How it was trained, and on what.
    result, rows
        The final network, with the first fold's learning curve, and the rows that it was fitted to.
    trainers, weights, stacking
        What it is the mean of. The paper's networks have one trainer, and no stacking.
    out_of_fold
        The predictions whose errors are reported.
    validated
        Further fits with unseen rows, which help to set the intervals' widths.
    first
        The first fold, or the paper's split, with its network. Its training and validation errors are
        reported.
    seconds
        Of all the training, without compilation.
    """

    config: FitConfig
    splits: Splits
    result: TrainResult[Any]
    rows: Rows
    trainers: Mapping[str, Trainer]
    weights: TrainerWeights
    stacking: StackingResult | None
    out_of_fold: OutOfFold
    validated: Sequence[FoldFit]
    first: FoldFit
    seconds: float

    def map_networks(self, change: Callable[[Any], Any]) -> Self:
        """Return a copy in which the final network and those of `out_of_fold` are changed."""

        def changed(result: TrainResult[Any]) -> TrainResult[Any]:
            return replace(result, network=change(result.network))

        fits = [replace(fit, result=changed(fit.result)) for fit in self.out_of_fold.fits]
        return replace(
            self, result=changed(self.result), out_of_fold=OutOfFold.collect(fits, self.splits.all)
        )


class DivergedError(RunError):
    """Training diverged. It has the `result`, for its learning curve, and the `splits`."""

    def __init__(self, result: TrainResult[Any], splits: Splits) -> None:
        super().__init__(" ".join(map(str, result.warnings)))
        self.result, self.splits = result, splits


@threadpool_limits.wrap(1)  # Rounding must not depend on the cores: see `base.threads`.
def train(
    splits: Splits,
    config: FitConfig,
    rng: np.random.Generator,
    budget: Budget = FULL_BUDGET,
    context: RunContext = NO_CONTEXT,
) -> Trained:
    """Cross-validate the trainers, and average the final fits of those that earn a weight.

    Parameters
    ----------
    splits, config, rng
        The rows, the model with its optimizer, and the source of randomness.
    budget
        That of the final fit. A fold's is smaller.
    context
        What a run adds.

    Raises
    ------
    DivergedError
        If a fold's training diverges.
    """
    stopwatch = Stopwatch()
    given = config
    config = given.for_rows(splits.encoding, splits.folds[0].train)
    n_workers = min(1, len(splits.folds) - 1)
    with worker_processes(__name__, n_workers), use_device(config.device), np.errstate(all="ignore"):
        cv = cross_validate(splits, config, budget, rng, context)
        weights = cv.stack()
        tested, validated = average_folds(cv, splits.folds, rng)
        first = (validated or tested)[0]
        result, rows = fit_final(cv, weights, splits.final, first, budget, rng)
        if isinstance(config.model, Mixed) and config != given:
            network = f"{'×'.join(map(str, config.model.widths))} {names_in(config.activation)[0]}"
            result = replace(result, choices={"network": network, **result.choices})
    if splits.holdout:
        tested, validated = _use_holdout(
            splits.holdout, replace(first, result=result, train=rows), validated + tested
        )
        first = first if splits.refit else validated[0]

    stacking = cv.summarise(weights) if isinstance(config.model, ProductSettings) else None
    out_of_fold = OutOfFold.collect(tested, splits.all)
    own_times = [fit.seconds for fits in cv.fits.values() for fit in fits if fit.seconds is not None]
    seconds = sum(own_times) + (result.seconds or 0) if own_times else stopwatch.seconds
    return Trained(
        config, splits, result, rows, cv.trainers, weights, stacking, out_of_fold, validated, first, seconds
    )


def cross_validate(
    splits: Splits,
    config: FitConfig,
    budget: Budget,
    rng: np.random.Generator,
    context: RunContext,
) -> CrossValidation:
    """Fit the config's trainers to each fold. The first fold keeps a learning curve."""
    problems = [replace(_pose(fold, splits, config), label=context.label) for fold in splits.folds]
    _, validation, test = splits.folds[0]
    monitored = {"validation": validation or test}
    if context.monitor_test:
        monitored["test"] = splits.holdout.test if splits.holdout else test
    problems[0] = problems[0].monitoring(**monitored)
    held_out = [fold.held_out for fold in splits.folds]
    cv = CrossValidation(problems, held_out, budget.for_folds(len(problems)), rng)
    if isinstance(config.model, ProductSettings):
        run_candidates(cv, config.model, cast(ProductOptimizer, config.optimizer), splits.final)
    else:
        from nanova.trainers.layered import LayeredTrainer  # It imports JAX.

        optimizer = cast(Optimizer, config.optimizer)
        cv.run(layered=LayeredTrainer(config.model, optimizer, config.activation, config.penalty, context))
        for result in cv.fits["layered"]:
            if result.diverged:
                raise DivergedError(result, splits)
    return cv


def average_folds(
    cv: CrossValidation,
    folds: Sequence[Fold],
    rng: np.random.Generator,
    weights: TrainerWeights | None = None,
) -> tuple[list[FoldFit], list[FoldFit]]:
    """Average each fold's fits, by weights that have not seen its test rows, unless `weights` are given.

    Returns
    -------
    tested, validated
        Each fold's mean with its test rows, and the same with its validation rows if it has any.
    """
    jobs = []
    final_weights = weights or cv.stack()
    for k, (fold, fold_rng) in enumerate(zip(folds, rng.spawn(len(folds)), strict=True)):
        fold_weights = weights or cv.stack(without=fold.test)
        fits = {name: cv.fits[name][k] for name in {**fold_weights, **final_weights}}
        jobs.append(
            partial(
                _average_fold,
                fits,
                fold_weights,
                final_weights,
                cv.problems[k],
                fold,
                cv.rmse(),
                cv.budget,
                fold_rng,
            )
        )
    tested, validated = zip(*run_jobs(jobs, "fold"), strict=True)
    return list(tested), [fit for fit in validated if fit.test]


def fit_final(
    cv: CrossValidation,
    weights: TrainerWeights,
    rows: Rows,
    first: FoldFit,
    budget: Budget,
    rng: np.random.Generator,
) -> tuple[TrainResult[Any], Rows]:
    """Fit the trainers that have weight to all the rows, from their folds' fits, and average them.

    Parameters
    ----------
    first
        The first fold's mean. It stands in if the final fit is much worse on rows that only that has seen.

    Returns
    -------
    result, rows
        The network to use, and the rows that it was fitted to.
    """
    problem = final_problem(cv, weights, rows)
    with suppress(RunError):  # Its weights overflowed.
        fits = {
            name: cv.trainers[name].fit(problem, budget.for_weight(weight), rng, cv.fits[name])
            for name, weight in weights.items()
        }
        result = average(fits, weights, problem, cv.rmse(), rng, compress=budget.compress)
        unseen = rows.without(first.train).sample(LIMITS.rows)
        if not result.diverged and not (unseen and _is_much_worse(result, first, unseen, budget)):
            fold = first.result
            progress: dict[str, Any] = {
                "history": fold.history,
                "best_step": fold.best_step,
                "stopped": fold.stopped,
            }
            return replace(result, warnings=fold.warnings, **progress), rows
    share = len(first.train) / len(rows)
    warning = Diagnostic(
        "final_fit_worse",
        f"The fit to all rows came out worse, so the model is the one fitted to {share:.0%} of them. Another "
        "seed may do better.",
    )
    return replace(first.result, warnings=[*first.result.warnings, warning]), first.train


@threadpool_limits.wrap(1)
def retest_by_clusters(
    trained: Trained, clusters: np.ndarray, name: str, rng: np.random.Generator
) -> Trained:
    """Measure the errors of the same ensemble anew, in folds that hold out whole clusters of rows.

    The folds' fits are not told of the clusters, as the final one was not. So they err on a new one as it
    will.

    Parameters
    ----------
    clusters, name
        A number for each `Rows.index`, and the column that those come from.
    """
    splits, rows = trained.splits, trained.splits.all
    clustered = replace(rows, group=clusters[rows.index])
    rule = SplitRule("groups", name)
    once = not isinstance(trained.config.model, ProductSettings)
    folds = [
        fold._replace(train=rows.without(fold.held_out)) for fold in make_folds(clustered, rule, once=once)
    ]
    problems = [_pose(fold, splits, trained.config) for fold in folds]
    cv = CrossValidation(problems, [fold.held_out for fold in folds], FULL_BUDGET.reduced(), rng)
    with worker_processes(__name__, min(1, len(folds) - 1)), np.errstate(all="ignore"):
        cv.run(**{name: trained.trainers[name] for name in trained.weights})
        tested, validated = average_folds(cv, folds, rng, trained.weights)
    splits = replace(splits, all=clustered, split_rule=rule)
    return replace(
        trained, splits=splits, out_of_fold=OutOfFold.collect(tested, clustered), validated=validated
    )


def _pose(fold: Fold, splits: Splits, config: FitConfig) -> Problem:
    if isinstance(config.model, ProductSettings):
        return Problem.standardised(splits.encoding, fold.train, fold.validation, config.model.fit_order)
    return Problem.unscaled(splits.encoding, fold.train, fold.validation)


def _average_fold(
    fits: Fits,
    weights: TrainerWeights,
    final_weights: TrainerWeights,
    problem: Problem,
    fold: Fold,
    rmse: float,
    budget: Budget,
    rng: np.random.Generator,
) -> list[FoldFit]:
    """Return one fold's mean by its own `weights`, with its test rows and with its validation rows.

    Their standard deviations follow the `final_weights`, since the errors will scale that mix of posteriors.
    """
    with np.errstate(all="ignore"):
        # Compression pays only where the fold's test rows are predicted, again and again.
        result = average(fits, weights, problem, rmse, rng, compress=budget.compress and bool(fold.test))
    return [
        FoldFit(
            result, problem.encoding, fold.train, rows, predictive_std(fits, final_weights, problem, rows)
        )
        for rows in (fold.test, fold.validation)
    ]


def _use_holdout(
    holdout: Fold, final: FoldFit, fold_fits: Sequence[FoldFit]
) -> tuple[list[FoldFit], list[FoldFit]]:
    """The final fit is tested on rows of its own. If those are few, the folds help to set the intervals."""

    def tested_on(rows: Rows) -> list[FoldFit]:
        posterior = final.result.uncertainty
        std = posterior.predictive_std(rows.x, rows.weight) if posterior else rows.weight**-0.5
        return [replace(final, test=rows, std=std)]

    if holdout.validation:
        return tested_on(holdout.test), tested_on(holdout.validation)
    is_enough = len(holdout.test) >= MIN_CALIBRATION_ROWS
    return tested_on(holdout.test), [] if is_enough else [fit for fit in fold_fits if fit.test]


def _is_much_worse(result: TrainResult[Any], first: FoldFit, rows: Rows, budget: Budget) -> bool:
    """By the scatter of the errors. Under a link, their mean says little of the fit."""

    def error(network: Predictor) -> float:
        errors = first.encoding.link.comparison_errors(rows.y, network.predict(rows.x))
        return float(np.sqrt(np.cov(errors, aweights=rows.weight, ddof=0)))

    acceptable = max(error(first.result.network), budget.target_rmse)
    return not error(result.network) <= _MAX_ERROR_RATIO * acceptable + _NEGLIGIBLE_ERROR
