"""Least squares for a noise-free target: start with one product, and add more while validation rows gain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from typing import Self

import numpy as np

from nanova.base.progress import progress_bar
from nanova.data.rows import Rows
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.product.trainers import axes
from nanova.product.trainers.least_squares.evidence import Batch, Estimate
from nanova.product.trainers.least_squares.residuals import WeightArray
from nanova.product.trainers.task import N_DRAWS, Curve, Task
from nanova.training.assignment import Stop, Training
from nanova.training.likelihood import NORMAL
from nanova.training.settings import Marquardt
from nanova.training.uncertainty import Uncertainty

_RANKS = (2, 4, 6, 9, 13, 18, 24, 32)
_STEPS_PER_RANK = 30
_MAX_PARAMETERS = 2500
_ROWS_PER_PARAMETER = 8
_MAX_ROWS, _FEW_ROWS, _OUTERMOST_ROWS = 20_000, 2000, 100
_GAIN = 0.9  # A rank pays if it leaves less than this share of the error.
_ENSEMBLE_ROWS, _MAX_MEMBERS = 1200, 6  # Few rows leave much open, and several fits are averaged.
_MAGNIFICATION = 1e3


@dataclass(frozen=True)
class Space:
    """The features of every input."""

    task: Task
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, task: Task, warps: Sequence[float]) -> Self:
        feature_sets = (
            axes.tabulated(values, marginal, "cosine")
            if task.structure.basis == "cosine"
            else axes.polynomials(values, marginal, warp)
            for values, marginal, warp in zip(task.values, task.marginals, warps, strict=True)
        )
        return cls(task, tuple(feature_set.axis for feature_set in feature_sets))

    @cached_property
    def batch(self) -> Batch:
        rows = _with_the_outermost(self.task.rows).sample(_MAX_ROWS)
        sizes = np.array([axis.shapes.shape[1] for axis in self.axes])
        features = np.zeros((len(sizes), 1 + sizes.max(), len(rows)))
        features[:, 0] = 1
        for k, axis in enumerate(self.axes):
            features[k, 1 : 1 + sizes[k]] = axis.features(rows.x[:, k]).T
        return Batch(
            features, NORMAL.working(rows), np.arange(sizes.max()) < sizes[:, None], self.task.fit_order
        )

    def network(self, members: Sequence[WeightArray]) -> ProductNetwork:
        weights = np.stack(members, axis=2)
        blocks = [block[1 : 1 + axis.shapes.shape[1]] for axis, block in zip(self.axes, weights, strict=True)]
        additive = tuple(axis.shapes @ block[..., 0] for axis, block in zip(self.axes, blocks, strict=True))
        interacting = tuple(range(len(blocks))) if weights.shape[-1] > 1 else ()
        varying = tuple(blocks[k][..., 1:] for k in interacting)
        offset, constant = weights[0, 0, :, 0], weights[: len(interacting), 0, :, 1:]
        return ProductNetwork(
            self.axes, interacting, self.task.fit_order, Weights(offset, additive, constant, varying)
        )


def _with_the_outermost(rows: Rows) -> Rows:
    """A fit may take only a sample, and polynomials run wild in a tail that it has not seen."""
    if len(rows) <= _FEW_ROWS:
        return rows
    ordered, count = np.argsort(rows.x, axis=0), _OUTERMOST_ROWS // (2 * rows.x.shape[1])
    return rows.favouring(np.isin(range(len(rows)), [ordered[:count], ordered[::-1][:count]]))


def _serves(old: Axis, new: Axis, values: np.ndarray) -> bool:
    """Whether an axis covers these values, with as many features as one that is made for them."""
    low, *_, high = old.basis.breaks
    return old.shapes.shape[1] == new.shapes.shape[1] and low <= values.min() and values.max() <= high


class Growth:
    """A fit that starts as a quick probe of rank two, and that `finish` grows."""

    def __init__(self, task: Task, optimizer: Marquardt, rng: np.random.Generator) -> None:
        self.task, self.optimizer, self.rng = task, optimizer, rng
        self.curve, self.step, self.best_step, self.error = Curve(task), 0, 0, np.inf
        last = 0 if task.fit_order == 1 else task.structure.rank or _RANKS[-1]
        self.ranks = [rank for rank in sorted({*_RANKS, last}) if 1 < rank <= last]
        self.space, first = self._first(Space.of(task, [0.0] * len(task.marginals)), min(last, 1))
        network = self.space.network([first.weights])
        if task.structure.basis != "cosine" and any(
            warps := list(map(axes.straightening_warp, network.axes, network.main_effects))
        ):
            warped = self._first(Space.of(task, warps), first.rank)
            self.space, first = max((self.space, first), warped, key=lambda tried: tried[1].log_evidence)
        self.fits = self.best = [first]
        self._record()
        self.fits = [first] * np.clip(_ENSEMBLE_ROWS // len(task.rows), 1, _MAX_MEMBERS)
        self._grow(self.ranks[:1])

    def finish(self) -> Training[ProductNetwork]:
        self._grow(self.ranks[1:])
        return self._training(self.space, self.best, self.rng)

    def resume(self, task: Task, rng: np.random.Generator) -> Training[ProductNetwork] | None:
        """The best fits go on with more rows, unless those need features that the first rows did not.

        A fit to few rows does not: it may be in a poor minimum, and a new one is cheap.
        """
        if len(self.task.rows) < _ENSEMBLE_ROWS or task.used != self.task.used:
            return None
        space = Space(task.complete() or task, self.space.axes)
        if not all(map(_serves, space.axes, Space.of(task, [0.0] * len(space.axes)).axes, task.values)):
            return None
        return self._training(space, [list(self._steps(space, fit, 0))[-1] for fit in self.best], rng)

    def _training(
        self, space: Space, fits: Sequence[Estimate], rng: np.random.Generator
    ) -> Training[ProductNetwork]:
        fit = max(fits, key=lambda fit: fit.log_evidence)
        deviations = fit.deviations(self._batch(space, fit), N_DRAWS, rng)
        draws = space.network([fit.weights + deviation / _MAGNIFICATION for deviation in deviations])
        choices = {
            "trainer": "lm",
            "basis": "cosine" if self.task.structure.basis == "cosine" else "polynomial",
            "rank": fit.rank,
            "members": len(fits),
        }
        return Training(
            space.network([fit.weights for fit in fits]),
            self.curve.frame(),
            self.best_step,
            self._stop() or "converged",
            Uncertainty(draws, fit.noise, _MAGNIFICATION),
            choices,
            progress=self,
        )

    def _batch(self, space: Space, fit: Estimate) -> Batch:
        return space.batch.smaller(max(self.optimizer.first_rows, _ROWS_PER_PARAMETER * fit.n_parameters))

    def _steps(self, space: Space, fit: Estimate, taken: int) -> Iterator[Estimate]:
        count = np.clip(self.optimizer.max_steps - taken, 1, _STEPS_PER_RANK)
        return islice(fit.refinements(self._batch(space, fit)), count)

    def _first(self, space: Space, rank: int) -> tuple[Space, Estimate]:
        """A product cannot change its sign on the way, so try both."""
        starts = (Estimate.start(space.batch, rank, sign) for sign in (1, -1)[: 1 + rank])
        return space, max(
            (list(self._steps(space, start, self.step))[-1] for start in starts),
            key=lambda fit: fit.log_evidence,
        )

    def _grow(self, ranks: Sequence[int]) -> None:
        """A rank that was asked for is reached whatever it gains."""
        misses = 0
        with progress_bar(self.optimizer.max_steps, self.task.label, "lm") as progress:
            for rank in ranks:
                before, fits = self.error, map(Estimate.revived, self.fits) if misses else self.fits
                wider = [fit.widened(rank, self.rng) for fit in fits]
                if self.task.structure.rank:
                    self.error = np.inf
                elif self._stop() or misses == 2 or wider[0].n_parameters > _MAX_PARAMETERS:
                    return
                for stepped in zip_longest(*(self._steps(self.space, fit, self.step) for fit in wider)):
                    self.fits = [new or old for new, old in zip(stepped, self.fits, strict=True)]
                    self._record()
                    progress.set_postfix_str(f"rank {rank}", refresh=False)
                    progress.update(self.step - progress.n)
                misses = 0 if self.error < _GAIN * before else misses + 1

    def _record(self) -> None:
        self.step += 1
        error = self.curve.add(
            self.step, self.task.errors(self.space.network([fit.weights for fit in self.fits]))
        )
        if error < self.error:
            self.best, self.best_step, self.error = self.fits, self.step, error

    def _stop(self) -> Stop | None:
        if self.error < self.optimizer.tolerance / self.task.transform.scale:
            return "tolerance"
        if self.step >= self.optimizer.max_steps:
            return "max_steps"
        return "patience" if self.step - self.best_step >= self.optimizer.patience else None
