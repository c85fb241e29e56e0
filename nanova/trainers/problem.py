"""How a first fit's targets are put on the scale for which the trainers' priors are set."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nanova.base.protocols import Points, Predictor, RowMask, Subset
from nanova.base.threads import run_concurrently
from nanova.data.column import Column
from nanova.data.links import IDENTITY
from nanova.data.marginals import Marginal
from nanova.data.rows import Rows
from nanova.data.screening.outliers import find_extremes, find_outliers
from nanova.data.target_scale import TargetTransform
from nanova.inference.glm_likelihoods import PilotFit
from nanova.inference.likelihood import NORMAL, Likelihood
from nanova.inference.trainer import Assignment, SeenRows
from nanova.trainers import features
from nanova.trainers.effect_screening import EffectScreening, screen_effects
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS
from nanova.trainers.missing.em import impute_predictable
from nanova.trainers.settings import Structure


class Scaling(NamedTuple):
    """Without a link, the targets are standardised. With one they stay as they are, and a pilot fit sets
    the scale."""

    transform: TargetTransform
    pilot: PilotFit | None = None

    @classmethod
    def of(cls, assignment: Assignment) -> Self:
        rows, encoding = assignment.seen["train"], assignment.encoding
        if encoding.link == IDENTITY:
            return cls(TargetTransform.standardised(rows.y, rows.weight))
        pilot = PilotFit.fit(encoding.link, rows, list(encoding.inputs))
        return cls(pilot.likelihood.transform, pilot)

    @property
    def likelihood(self) -> Likelihood:
        return self.pilot.likelihood if self.pilot else NORMAL

    def applied(self, rows: Rows) -> Rows:
        if self.pilot:
            return replace(rows, initial_prediction=self.pilot.predict(rows.x))
        return replace(rows, y=self.transform.to_scaled(rows.y))


# What the trainers of the product network work on, and the learning curve that they keep.

_LEAST_COMPLETE = {"train": 20, "validation": 5}

Errors = dict[str, np.ndarray]  # By split, as the likelihood gives them.


@dataclass(frozen=True)
class Problem:
    structure: Structure
    used: Subset  # The places of its inputs among all.
    seen: SeenRows
    transform: TargetTransform  # From the trainers' standardised f to that of the assignment.
    marginals: Sequence[Marginal]
    columns: Sequence[Column]
    known_values: Sequence[np.ndarray]  # Of each input in the training rows, without the empty cells.
    label: str
    likelihood: Likelihood = NORMAL
    to_go_on: bool = False  # Whether a second fit will go on from this one.
    hasty: bool = False  # Whether it only serves to be judged.
    # The rows that each trial is judged by, and does not see. Without any, the validation rows judge one.
    dealt: Sequence[Rows] = ()
    monotone: Mapping[int, int] = field(default_factory=dict)  # By the place among its inputs.
    enough: float = 0.0  # An error that need not be bettered.
    started: float = field(default_factory=time.perf_counter)

    @classmethod
    def of(cls, structure: Structure, assignment: Assignment, scaling: Scaling) -> Self:
        """The trainers see a standardised target, and only the inputs that vary."""
        used, encoding = assignment.seen["train"].varying_inputs(), assignment.encoding
        seen = {
            name: replace(scaling.applied(rows), x=rows.x[:, used]) for name, rows in assignment.seen.items()
        }
        marginals, columns = [encoding.marginals[k] for k in used], [encoding.inputs[k] for k in used]
        values = list(map(seen["train"].observed_values, range(len(used))))
        return cls(
            structure,
            used,
            seen,
            scaling.transform,
            marginals,
            columns,
            values,
            assignment.label,
            scaling.likelihood,
            assignment.to_go_on,
            assignment.hasty,
            () if assignment.to_go_on or assignment.hasty else _dealt(seen["train"], seen["validation"]),
            {used.index(k): sign for k, sign in encoding.monotone.items() if k in used},
            assignment.enough / scaling.transform.scale,
        )

    @property
    def rows(self) -> Rows:
        return self.seen["train"]

    @property
    def fit_order(self) -> int:
        return min(self.structure.fit_order or len(self.marginals), len(self.marginals))

    @property
    def cross_validated(self) -> bool:
        return bool(self.dealt)

    @property
    def n_draws(self) -> int:
        return ENSEMBLE.hasty_draws if self.hasty else LIMITS.draws

    @property
    def folds(self) -> Sequence[Rows]:
        """The rows that each trial leaves out. A single trial leaves out none."""
        return self.dealt or [self.rows.sample(0)]

    @property
    def screening(self) -> EffectScreening:
        return self.first_look[0]

    @property
    def imputed_x(self) -> Points:
        """The training inputs, with some empty cells filled. Integrating out one that others predict would
        hand them its effect, and invent an interaction to take that back in the complete rows."""
        return self.first_look[1]

    @cached_property
    def first_look(self) -> tuple[EffectScreening, Points]:
        """This takes threads, so ask for it before handing the task to any."""
        target, precision = self.likelihood.working_response(
            replace(self.rows, relative_variance=np.ones(len(self.rows)))
        )
        working = replace(self.rows, y=target, weight=precision)
        return run_concurrently(
            partial(screen_effects, working, self.marginals),
            partial(impute_predictable, self.rows, self.columns),
        )

    @property
    def strongest(self) -> Subset:
        """The inputs that show the clearest effects, as many as may enter the products."""
        return tuple(sorted(np.argsort(-self.screening.evidence)[: LIMITS.interacting_inputs].tolist()))

    @property
    def n_knots(self) -> int:
        return features.count_knots(self.columns, len(self.rows))

    def scatter(self, noise: float) -> float:
        """The part of a trainer's noise that an interval allows for. That of a probability has none."""
        return 0.0 if self.likelihood.known_noise else noise

    def complete(self) -> Self | None:
        """The task on the rows without an empty cell, or None if that would leave too few."""
        whole = {name: rows.complete_cases() for name, rows in self.seen.items()}
        enough = (len(whole[name]) >= min(n, len(self.seen[name])) for name, n in _LEAST_COMPLETE.items())
        return (
            replace(self, seen=whole, dealt=list(map(Rows.complete_cases, self.dealt)))
            if all(enough)
            else None
        )

    @cached_property
    def watched(self) -> dict[str, Sequence[Rows]]:
        """A sample of each split, for the first trial. In validation, each trial may have its own fold."""
        samples: dict[str, Sequence[Rows]] = {
            name: [rows.sample(LIMITS.scoring_rows)] for name, rows in self.seen.items()
        }
        return samples | {"validation": self.dealt} if self.dealt else samples

    def errors(self, trials: Sequence[Predictor]) -> Errors:
        return {
            name: np.concatenate(list(map(self._errors, trials, parts)))
            for name, parts in self.watched.items()
        }

    def judged_errors(self, trials: Sequence[Predictor]) -> np.ndarray:
        """The held-out errors that compare members."""
        return np.concatenate(list(map(self._errors, trials, self.watched["validation"])))[self._judged[1]]

    @property
    def judged_extremes(self) -> RowMask:
        """Which of those belong to a long tail of the target, or to a regime of its own."""
        rows, judged = self._judged
        every = Rows.concatenate(rows, self.rows.without(rows))
        return (find_extremes(every.y) & ~find_outliers(every.y, every.x, self.columns))[: len(rows)][judged]

    @cached_property
    def _judged(self) -> tuple[Rows, RowMask]:
        """An empty cell is noise, so its row does not judge, unless that would leave under half."""
        whole = ~np.isnan((rows := Rows.concatenate(*self.watched["validation"])).x).any(axis=1)
        return rows, whole | (whole.mean() < 1 / 2)

    def error(self, trials: Sequence[Predictor]) -> float:
        return float(np.sqrt(np.mean(self.judged_errors(trials) ** 2)))

    def _errors(self, network: Predictor, rows: Rows) -> np.ndarray:
        return self.likelihood.deviance_residuals(rows, network.predict(rows.x))


def _dealt(train: Rows, validation: Rows) -> list[Rows]:
    """Folds, if the rows are few. Validation rows that are no training rows are shared out among them."""
    if len(train) > ENSEMBLE.few_rows or len(np.unique(train.group)) < ENSEMBLE.n_folds:
        return []
    parts = (rows.group_folds(ENSEMBLE.n_folds) for rows in (train, validation.without(train)))
    return list(map(Rows.concatenate, *parts))


@dataclass
class LearningCurve:
    task: Problem
    points: list[dict[str, float]] = field(default_factory=list)

    def add(self, step: int, errors: Errors) -> float:
        """Record the errors at this step, and return the validation RMSE."""
        rmses = {f"{name}_rmse": float(np.sqrt(np.mean(error**2))) for name, error in errors.items()}
        self.points.append({"step": step, "seconds": time.perf_counter() - self.task.started, **rmses})
        return rmses["validation_rmse"]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.points)
