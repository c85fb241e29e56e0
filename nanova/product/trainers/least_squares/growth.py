"""Least squares for a noise-free target: start with one product, and add more while validation rows gain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from typing import Self

import numpy as np

from nanova.mixed.lm import LevenbergMarquardt
from nanova.mixed.loop import Stop, Training, progress_bar
from nanova.product.bases import Axis
from nanova.product.network import ProductNetwork, Weights
from nanova.product.trainers import axes
from nanova.product.trainers.least_squares.evidence import Fit, Sample
from nanova.product.trainers.least_squares.residuals import Grid
from nanova.product.trainers.task import N_DRAWS, Curve, Task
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
        designs = (
            axes.tabulated(values, marginal, "cosine")
            if task.model.basis == "cosine"
            else axes.polynomials(values, marginal, warp)
            for values, marginal, warp in zip(task.values, task.marginals, warps, strict=True)
        )
        return cls(task, tuple(design.axis for design in designs))

    @cached_property
    def sample(self) -> Sample:
        (x, y), sizes = self.task.rows, np.array([axis.shapes.shape[1] for axis in self.axes])
        rows = _outermost_first(x)[:_MAX_ROWS]
        features = np.zeros((len(rows), len(sizes), 1 + sizes.max()))
        features[..., 0] = 1
        for k, axis in enumerate(self.axes):
            features[:, k, 1 : 1 + sizes[k]] = axis.features(x[rows, k])
        return Sample(features, y[rows], np.arange(sizes.max()) < sizes[:, None], self.task.fit_order)

    def network(self, members: Sequence[Grid]) -> ProductNetwork:
        weights = np.stack(members, axis=2)
        own = [block[1 : 1 + axis.shapes.shape[1]] for axis, block in zip(self.axes, weights, strict=True)]
        additive = tuple(axis.shapes @ block[..., 0] for axis, block in zip(self.axes, own, strict=True))
        interacting = tuple(range(len(own))) if weights.shape[-1] > 1 else ()
        varying = tuple(own[k][..., 1:] for k in interacting)
        offset, constant = weights[0, 0, :, 0], weights[: len(interacting), 0, :, 1:]
        return ProductNetwork(
            self.axes, interacting, self.task.fit_order, Weights(offset, additive, constant, varying)
        )


def _outermost_first(x: np.ndarray) -> np.ndarray:
    """A fit may take only the first rows, and polynomials run wild in a tail that it has not seen."""
    ordered, count = np.argsort(x, axis=0), _OUTERMOST_ROWS // (2 * x.shape[1])
    inner = ~np.isin(range(len(x)), [ordered[:count], ordered[::-1][:count]])
    return np.argsort(inner & (len(x) > _FEW_ROWS), kind="stable")


class Growth:
    """Starts as a probe of rank two, which is quick. `finish` grows it."""

    def __init__(self, task: Task, optimizer: LevenbergMarquardt, rng: np.random.Generator) -> None:
        self.task, self.optimizer, self.rng = task, optimizer, rng
        self.curve, self.step, self.best_step, self.error = Curve(task), 0, 0, np.inf
        last = 0 if task.fit_order == 1 else task.model.rank or _RANKS[-1]
        self.ranks = [rank for rank in sorted({*_RANKS, last}) if 1 < rank <= last]
        self.space, first = self._first(Space.of(task, [0.0] * len(task.marginals)), min(last, 1))
        network = self.space.network([first.weights])
        if task.model.basis != "cosine" and any(
            warps := list(map(axes.straightening_warp, network.axes, network.main_effects))
        ):
            warped = self._first(Space.of(task, warps), first.rank)
            self.space, first = max((self.space, first), warped, key=lambda tried: tried[1].log_evidence)
        self.fits = self.best = [first]
        self._record()
        self.fits = [first] * np.clip(_ENSEMBLE_ROWS // len(task.rows.y), 1, _MAX_MEMBERS)
        self._grow(self.ranks[:1])

    def finish(self) -> Training:
        self._grow(self.ranks[1:])
        fit = max(self.best, key=lambda fit: fit.log_evidence)
        deviations = fit.deviations(self._sample(self.space, fit), N_DRAWS, self.rng)
        draws = self.space.network([fit.weights + deviation / _MAGNIFICATION for deviation in deviations])
        choices = {
            "trainer": "lm",
            "basis": "cosine" if self.task.model.basis == "cosine" else "polynomial",
            "rank": fit.rank,
            "members": len(self.best),
        }
        return Training(
            self.space.network([fit.weights for fit in self.best]),
            self.curve.frame(),
            self.best_step,
            self._stop() or "converged",
            Uncertainty(draws, fit.noise, _MAGNIFICATION),
            choices,
        )

    def _sample(self, space: Space, fit: Fit) -> Sample:
        return space.sample.head(max(self.optimizer.first_rows, _ROWS_PER_PARAMETER * fit.n_parameters))

    def _steps(self, space: Space, fit: Fit) -> Iterator[Fit]:
        count = np.clip(self.optimizer.max_steps - self.step, 1, _STEPS_PER_RANK)
        return islice(fit.refinements(self._sample(space, fit)), count)

    def _first(self, space: Space, rank: int) -> tuple[Space, Fit]:
        """A product cannot change its sign on the way, so try both."""
        starts = (Fit.start(space.sample, rank, sign) for sign in (1, -1)[: 1 + rank])
        return space, max(
            (list(self._steps(space, start))[-1] for start in starts), key=lambda fit: fit.log_evidence
        )

    def _grow(self, ranks: Sequence[int]) -> None:
        """A rank that was asked for is reached whatever it gains."""
        misses = 0
        with progress_bar(self.optimizer.max_steps, f"{self.task.label}, lm") as progress:
            for rank in ranks:
                before, fits = self.error, map(Fit.revived, self.fits) if misses else self.fits
                wider = [fit.widened(rank, self.rng) for fit in fits]
                if self.task.model.rank:
                    self.error = np.inf
                elif self._stop() or misses == 2 or wider[0].n_parameters > _MAX_PARAMETERS:
                    return
                for stepped in zip_longest(*(self._steps(self.space, fit) for fit in wider)):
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
        if self.error < self.optimizer.tolerance:
            return "tolerance"
        if self.step >= self.optimizer.max_steps:
            return "max_steps"
        return "patience" if self.step - self.best_step >= self.optimizer.patience else None
