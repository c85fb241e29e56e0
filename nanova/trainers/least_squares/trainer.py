"""The least-squares trainer, for a target without noise: start with one unit, and add more while they pay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from nanova.base.progress import progress_bar
from nanova.base.protocols import PerRow, Subset
from nanova.data.rows import Rows
from nanova.inference.optimizer_settings import MarquardtSettings
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.results import Stop, TrainResult
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork
from nanova.trainers.features import best_warp
from nanova.trainers.hyperparameters import LIMITS, LSQ, BasisName
from nanova.trainers.interface import Budget
from nanova.trainers.least_squares.evidence import EvidenceFit, FeatureBatch
from nanova.trainers.least_squares.features import PolynomialFeatures
from nanova.trainers.least_squares.lines import continue_lines, find_straight_inputs
from nanova.trainers.problem import History, Problem, rms
from nanova.trainers.settings import ProductSettings

RANKS = (2, 4, 6, 9, 13, 18, 24, 32)  # That follow the first fit's.
MIN_COMPLETE_ROWS = 20
_MAGNIFICATION = 1e6  # With less, the draws are not yet linear in the weights that the rows leave free.
_OUTERMOST_ROWS = 100


class LeastSquaresState(NamedTuple):
    """The best `fits`, in their `axes`, with the dataset's `inputs` and the number of rows behind them."""

    fits: list[EvidenceFit]
    axes: tuple[Axis, ...]
    inputs: Subset
    n_rows: int


@dataclass(frozen=True)
class LeastSquaresTrainer:
    """Levenberg–Marquardt with priors that are tuned by the evidence, at a growing rank.

    Attributes
    ----------
    model
        What was asked of the network. A rank that it names is reached, whatever that gains.
    optimizer
        The limits on the steps, which count over all ranks.
    max_rank
        The most units that are tried.
    rival_rmse
        Another trainer's held-out error, on the problem's scale. While that is less, the rank grows less far.
    """

    model: ProductSettings
    optimizer: MarquardtSettings
    max_rank: int = RANKS[-1]
    rival_rmse: float = np.inf

    prefers_threads = False

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[ProductNetwork]] = (),
    ) -> TrainResult[ProductNetwork]:
        """Grow a few fits side by side, and average them. Fits to fewer rows set the largest rank."""
        problem = _complete_cases(problem)
        states: list[LeastSquaresState] = [start.state for start in warm_starts]
        max_rank = 0 if problem.fit_order == 1 else self.model.rank or self.max_rank
        if states and states[0].n_rows < len(problem.rows):
            max_rank = max(state.fits[0].rank for state in states)

        features = PolynomialFeatures.from_problem(problem, self._basis)
        rows = _favour_outermost(problem.rows).sample(LIMITS.rows)
        if states and _can_resume(states[0], features):
            features = replace(features, axes=states[0].axes)
            batch = features.evaluate(rows)
            fits = [self._refine(fit, batch) for fit in states[0].fits]
        else:
            features, batch, first = self._fit_first_unit(features, rows)
            fits = [first] * np.clip(LSQ.ensemble_rows // len(problem.rows), 1, budget.n_fits)

        tolerance = max(self.optimizer.tolerance, budget.target_rmse) / problem.transform.scale
        search = _RankSearch(self, features, batch, tolerance, fits)
        search.grow([rank for rank in sorted({*RANKS, max_rank}) if fits[0].rank < rank <= max_rank], rng)

        fits = _leading(search.best)
        best = max(fits, key=lambda fit: fit.log_evidence)
        straight = find_straight_inputs(fits, batch, features.axes)
        draws = []
        for fit in fits:
            deviations = fit.sample_deviations(
                self._subsample(batch, fit), max(2, budget.n_draws // len(fits)), rng
            )
            networks = features.to_network([fit.weights + step / _MAGNIFICATION for step in deviations])
            draws.append(Draws(continue_lines(networks, straight, problem), _MAGNIFICATION))
        return TrainResult(
            continue_lines(features.to_network([fit.weights for fit in fits]), straight, problem),
            search.history.to_frame(),
            search.best_step,
            search.stop_reason() or "converged",
            Uncertainty(tuple(draws), best.noise),
            {"trainer": "lm", "basis": self._basis, "rank": best.rank, "members": len(fits)},
            state=LeastSquaresState(search.best, features.axes, problem.inputs, len(problem.rows)),
        )

    def iterate(self, fit: EvidenceFit, batch: FeatureBatch, n_taken: int = 0) -> Iterator[EvidenceFit]:
        """Yield the fit after each step at its rank, when `n_taken` steps have been spent on others."""
        n_steps = np.clip(self.optimizer.max_steps - n_taken, 1, LSQ.steps_per_rank)
        return islice(fit.iterate(self._subsample(batch, fit)), n_steps)

    @property
    def _basis(self) -> BasisName:
        return "cosine" if self.model.basis == "cosine" else "polynomial"

    def _subsample(self, batch: FeatureBatch, fit: EvidenceFit) -> FeatureBatch:
        return batch.take(slice(max(self.optimizer.first_rows, LSQ.rows_per_parameter * fit.n_parameters)))

    def _refine(self, fit: EvidenceFit, batch: FeatureBatch) -> EvidenceFit:
        """The last sound iterate. Among collinear inputs, a degree that is pruned can wreck the next ones."""
        return _leading(list(self.iterate(fit, batch)))[-1]

    def _fit_first_unit(
        self, features: PolynomialFeatures, rows: Rows
    ) -> tuple[PolynomialFeatures, FeatureBatch, EvidenceFit]:
        """Fit one product, if any. Axes are then warped if that straightens the main effects."""
        rank = int(features.problem.fit_order > 1)

        def fit_in(features: PolynomialFeatures) -> tuple[PolynomialFeatures, FeatureBatch, EvidenceFit]:
            batch = features.evaluate(rows)
            signs = (1, -1) if rank else (1,)  # A product cannot change its sign on the way.
            fits = [self._refine(EvidenceFit.initial(batch, rank, sign), batch) for sign in signs]
            return features, batch, max(fits, key=lambda fit: fit.log_evidence)

        plain = fit_in(features)
        if self._basis == "cosine":
            return plain
        network = features.to_network([plain[-1].weights])
        warps = list(map(best_warp, network.axes, network.main_effects))
        if not any(warps):
            return plain
        warped = fit_in(PolynomialFeatures.from_problem(features.problem, self._basis, warps))
        return max(plain, warped, key=lambda result: result[-1].log_evidence)


class _RankSearch:
    """Fits that gain units together, and the best that they have been.

    They are scored by their error on the validation rows. Without those, exp(−log evidence per row) stands in
    for it: that is the geometric mean of the errors in predicting each row from the rows before it.
    """

    def __init__(
        self,
        trainer: LeastSquaresTrainer,
        features: PolynomialFeatures,
        batch: FeatureBatch,
        tolerance: float,
        fits: list[EvidenceFit],
    ) -> None:
        self.trainer, self.batch, self.tolerance = trainer, batch, tolerance
        self.label = features.problem.label
        self.history = History(features.problem)
        self.monitored = {name: features.evaluate(rows) for name, rows in self.history.splits.items()}
        self.validation = features.evaluate(features.problem.validation)
        self.fits = self.best = fits
        self.step = self.best_step = 0
        self.error = np.inf
        self._record()

    def grow(self, ranks: Sequence[int], rng: np.random.Generator) -> None:
        """Take these ranks in turn, until two in a row have not paid."""
        n_misses = 0
        with progress_bar(self.trainer.optimizer.max_steps, self.label, "lm") as progress:
            for rank in ranks:
                error_before = self.error
                wider = [(fit.revive_inputs() if n_misses else fit).add_units(rank, rng) for fit in self.fits]
                is_behind = self.error > self.trainer.rival_rmse
                max_parameters = LSQ.max_parameters_behind if is_behind else LIMITS.lsq_parameters
                if self.trainer.model.rank:
                    self.error = np.inf
                elif self.stop_reason() or n_misses == 2 or wider[0].n_parameters > max_parameters:
                    return
                for stepped in zip_longest(
                    *(self.trainer.iterate(fit, self.batch, self.step) for fit in wider)
                ):
                    self.fits = [new or old for new, old in zip(stepped, self.fits, strict=True)]
                    self._record()
                    progress.set_postfix_str(f"rank {rank}", refresh=False)
                    progress.update(self.step - progress.n)
                n_misses = 0 if self.error < LSQ.rank_rmse_ratio * error_before else n_misses + 1

    def stop_reason(self) -> Stop | None:
        if self.error < self.tolerance:
            return "tolerance"
        if self.step >= self.trainer.optimizer.max_steps:
            return "max_steps"
        return "patience" if self.step - self.best_step >= self.trainer.optimizer.patience else None

    def _record(self) -> None:
        self.step += 1
        fits = _leading(self.fits)

        def predict(batch: FeatureBatch) -> PerRow:
            return np.mean([fit.predict(batch) for fit in fits], axis=0)

        self.history.record(self.step, {name: predict(batch) for name, batch in self.monitored.items()})
        if len(self.validation.rows):
            error = rms(
                self.batch.likelihood.deviance_residuals(self.validation.rows, predict(self.validation))
            )
        else:
            error = float(np.exp(-np.mean([fit.log_evidence for fit in fits])))
        if error < self.error:
            self.best, self.best_step, self.error = self.fits, self.step, error


def _leading(fits: Sequence[EvidenceFit]) -> list[EvidenceFit]:
    """A fit far behind the others is in a poor minimum, and would spoil their mean."""
    highest = max(fit.log_evidence for fit in fits)
    return [fit for fit in fits if not fit.log_evidence < highest - LSQ.max_evidence_gap]


def has_enough_complete_rows(rows: Rows) -> bool:
    """Tell whether least squares can leave out the rows with an empty cell, whose noise it cannot bear."""
    return len(rows.complete_cases()) >= min(MIN_COMPLETE_ROWS, len(rows))


def _complete_cases(problem: Problem) -> Problem:
    if not has_enough_complete_rows(problem.rows):
        return problem
    return replace(
        problem, rows=problem.rows.complete_cases(), validation=problem.validation.complete_cases()
    )


def _favour_outermost(rows: Rows) -> Rows:
    """A fit may take only a sample, and polynomials run wild in a tail that it has not seen."""
    if len(rows) <= LSQ.ensemble_rows:
        return rows
    order = np.argsort(rows.x, axis=0)
    count = _OUTERMOST_ROWS // (2 * rows.x.shape[1])
    return rows.prioritised(np.isin(range(len(rows)), [order[:count], order[::-1][:count]]))


def _can_resume(state: LeastSquaresState, features: PolynomialFeatures) -> bool:
    """Whether earlier fits can go on. With fewer rows they may be in a poor minimum, or lack features."""
    problem = features.problem
    if state.n_rows < min(len(problem.rows), LSQ.ensemble_rows) or state.inputs != problem.inputs:
        return False
    for old, new, values in zip(state.axes, features.axes, problem.known_values, strict=True):
        low, *_, high = old.basis.breaks
        if old.feature_coefficients.shape[1] != new.feature_coefficients.shape[1]:
            return False
        if values.min() < low or high < values.max():
            return False
    return True
