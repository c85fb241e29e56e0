"""Least squares for a noise-free target: start with one product, and add more while validation rows gain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, zip_longest
from typing import Self

import numpy as np

from nanova.base.progress import progress_bar
from nanova.inference.optimizer_settings import MarquardtSettings
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.trainer import Stop, TrainResult
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork
from nanova.trainers import features
from nanova.trainers.hyperparameters import LIMITS, LSQ
from nanova.trainers.least_squares.evidence import EvidenceFit, FeatureBatch
from nanova.trainers.least_squares.features import PolynomialFeatures
from nanova.trainers.problem import LearningCurve, Problem

_RANKS = (2, 4, 6, 9, 13, 18, 24, 32)
_MAGNIFICATION = 1e6  # With less, the draws are not yet linear in the weights that the rows leave free.


def _serves(old: Axis, new: Axis, values: np.ndarray) -> bool:
    """Whether an axis covers these values, with as many features as one that is made for them."""
    low, *_, high = old.basis.breaks
    return (
        old.feature_coefficients.shape[1] == new.feature_coefficients.shape[1]
        and low <= values.min()
        and values.max() <= high
    )


def _ranks(task: Problem) -> list[int]:
    """Those that follow the first fit's."""
    last = 0 if task.fit_order == 1 else task.structure.rank or _RANKS[-1]
    return [rank for rank in sorted({*_RANKS, last}) if 1 < rank <= last]


def _enough(batch: FeatureBatch, fit: EvidenceFit, optimizer: MarquardtSettings) -> FeatureBatch:
    return batch.take(slice(max(optimizer.first_rows, LSQ.rows_per_parameter * fit.n_parameters)))


def _steps(
    fit: EvidenceFit, batch: FeatureBatch, optimizer: MarquardtSettings, taken: int = 0
) -> Iterator[EvidenceFit]:
    count = np.clip(optimizer.max_steps - taken, 1, LSQ.steps_per_rank)
    return islice(fit.iterate(_enough(batch, fit, optimizer)), count)


def _refined(fit: EvidenceFit, batch: FeatureBatch, optimizer: MarquardtSettings) -> EvidenceFit:
    return list(_steps(fit, batch, optimizer))[-1]


def _leading(fits: Sequence[EvidenceFit]) -> list[EvidenceFit]:
    """A fit far behind the others on the same rows is in a poor minimum, and would spoil their mean."""
    most = max(fit.log_evidence for fit in fits)
    return [fit for fit in fits if not fit.log_evidence < most - LSQ.max_evidence_gap]


def _first(space: PolynomialFeatures, batch: FeatureBatch, optimizer: MarquardtSettings) -> EvidenceFit:
    """A fit with one product, if any. That cannot change its sign on the way, so try both."""
    rank = int(space.task.fit_order > 1)
    starts = (EvidenceFit.initial(batch, rank, sign) for sign in (1, -1)[: 1 + rank])
    return max((_refined(start, batch, optimizer) for start in starts), key=lambda fit: fit.log_evidence)


class LeastSquaresTrainer:
    """Fits that start as a quick probe of rank two, and may then be grown: one for each fold, or a few."""

    def __init__(
        self,
        space: PolynomialFeatures,
        optimizer: MarquardtSettings,
        fits: list[EvidenceFit],
        rng: np.random.Generator,
    ) -> None:
        self.space, self.task, self.optimizer, self.rng = space, space.task, optimizer, rng
        self.curve, self.step, self.best_step, self.error = LearningCurve(self.task), 0, 0, np.inf
        self.fits = self.best = fits
        self.ranks = _ranks(self.task)

    @classmethod
    def probe(cls, task: Problem, optimizer: MarquardtSettings, rng: np.random.Generator) -> Self:
        """An empty cell is noise, so least squares takes the complete rows if those are enough."""
        task = task.complete() or task
        space = PolynomialFeatures.of(task, [0.0] * len(task.marginals))
        first = _first(space, space.batch, optimizer)
        network = space.network([first.weights])
        if task.structure.basis != "cosine" and any(
            warps := list(map(features.best_warp, network.axes, network.main_effects))
        ):
            warped = PolynomialFeatures.of(task, warps)
            if (other := _first(warped, warped.batch, optimizer)).log_evidence > first.log_evidence:
                space, first = warped, other
        n_members = np.clip(LSQ.ensemble_rows // len(task.rows), 1, 1 if task.hasty else LIMITS.lsq_fits)
        fits = (
            [_first(space, batch, optimizer) for batch in space.batches]
            if task.dealt
            else [first] * n_members
        )
        growth = cls(space, optimizer, fits, rng)
        growth._record()
        growth._grow(growth.ranks[:1])
        return growth

    def grown(self) -> Self:
        self._grow(self.ranks[1:])
        return self

    @property
    def trials(self) -> list[ProductNetwork]:
        return [self.space.network([fit.weights for fit in fits]) for fits in self._by_trial(self.best)]

    def resume(self, task: Problem, rng: np.random.Generator) -> Self:
        """The best fits go on with more rows, unless those need features that the first rows did not.

        A fit to few rows starts anew, with the same rank: it may be in a poor minimum.
        """
        space = PolynomialFeatures(task.complete() or task, self.space.axes)
        if (
            (len(self.task.rows) < LSQ.ensemble_rows and not task.hasty)
            or task.used != self.task.used
            or not all(
                map(
                    _serves,
                    space.axes,
                    PolynomialFeatures.of(task, [0.0] * len(space.axes)).axes,
                    task.known_values,
                )
            )
        ):
            fixed = task.structure.model_copy(update={"rank": self.best[0].rank or None})
            anew = self.probe(replace(task, structure=fixed), self.optimizer, rng).grown()
            if anew.error > self.error and not task.structure.rank:  # Stuck, even on rows that it has seen.
                anew._grow([rank for rank in self.ranks if rank > self.best[0].rank][:1])
            return anew
        return type(self)(
            space, self.optimizer, [_refined(fit, space.batch, self.optimizer) for fit in self.best], rng
        )

    def finish(self, weight: float) -> TrainResult[ProductNetwork]:
        """The folds' fits go on with all the rows."""
        space, fits = self.space, self.best
        if self.task.cross_validated:
            fits = [_refined(fit, space.batch, self.optimizer) for fit in fits]
        fits = _leading(fits)
        best = max(fits, key=lambda fit: fit.log_evidence)

        def draws(fit: EvidenceFit, count: int) -> Draws[ProductNetwork]:
            deviations = fit.sample_deviations(_enough(space.batch, fit, self.optimizer), count, self.rng)
            return Draws(
                space.network([fit.weights + d / _MAGNIFICATION for d in deviations]), _MAGNIFICATION
            )

        choices = {
            "trainer": "lm",
            "basis": "cosine" if self.task.structure.basis == "cosine" else "polynomial",
            "rank": best.rank,
            "members": len(fits),
        }
        return TrainResult(
            space.network([fit.weights for fit in fits]),
            self.curve.frame(),
            self.best_step,
            self._stop() or "converged",
            Uncertainty(
                tuple(draws(fit, max(2, round(weight * self.task.n_draws / len(fits)))) for fit in fits),
                best.noise,
            ),
            choices,
        )

    def _by_trial(self, fits: Sequence[EvidenceFit]) -> Sequence[Sequence[EvidenceFit]]:
        return [[fit] for fit in fits] if self.task.cross_validated else [_leading(fits)]

    def _grow(self, ranks: Sequence[int]) -> None:
        """A rank that was asked for is reached whatever it gains."""
        misses = 0
        with progress_bar(self.optimizer.max_steps, self.task.label, "lm") as progress:
            for rank in ranks:
                before, fits = self.error, map(EvidenceFit.revive_inputs, self.fits) if misses else self.fits
                wider = [fit.add_units(rank, self.rng) for fit in fits]
                if self.task.structure.rank:
                    self.error = np.inf
                elif self._stop() or misses == 2 or wider[0].n_parameters > LIMITS.lsq_parameters:
                    return
                runs = map(
                    partial(_steps, optimizer=self.optimizer, taken=self.step),
                    wider,
                    cycle(self.space.batches),
                )
                for stepped in zip_longest(*runs):
                    self.fits = [new or old for new, old in zip(stepped, self.fits, strict=True)]
                    self._record()
                    progress.set_postfix_str(f"rank {rank}", refresh=False)
                    progress.update(self.step - progress.n)
                misses = 0 if self.error < LSQ.rank_rmse_ratio * before else misses + 1

    def _record(self) -> None:
        self.step += 1
        error = self.curve.add(self.step, self.space.errors(self._by_trial(self.fits)))
        if error < self.error:
            self.best, self.best_step, self.error = self.fits, self.step, error

    def _stop(self) -> Stop | None:
        if self.error < max(self.optimizer.tolerance / self.task.transform.scale, self.task.enough):
            return "tolerance"
        if self.step >= self.optimizer.max_steps:
            return "max_steps"
        return "patience" if self.step - self.best_step >= self.optimizer.patience else None
