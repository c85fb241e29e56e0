"""What both trainers of the product network work on, and the learning curve that they keep."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from nanova.base.protocols import Predictor, Subset
from nanova.data.dataset import Column
from nanova.data.marginals import Marginal
from nanova.data.rows import Rows
from nanova.data.transform import TargetTransform
from nanova.product.settings import Structure
from nanova.training.assignment import Assignment, SeenRows

N_DRAWS = 100
_CURVE_ROWS = 5000
_LEAST_COMPLETE = {"train": 20, "validation": 5}

Errors = dict[str, np.ndarray]  # By split. Each is multiplied by the root of its row's weight.


@dataclass(frozen=True)
class Task:
    structure: Structure
    used: Subset  # The places of its inputs among all.
    seen: SeenRows
    transform: TargetTransform  # It has standardised the targets.
    marginals: Sequence[Marginal]
    columns: Sequence[Column]
    values: Sequence[np.ndarray]  # Of each input in the training rows, without the empty cells.
    label: str
    to_go_on: bool = False  # Whether a second fit will go on from this one.
    started: float = field(default_factory=time.perf_counter)

    @classmethod
    def of(cls, structure: Structure, assignment: Assignment, transform: TargetTransform) -> Self:
        """The trainers see a standardised target, and only the inputs that vary."""
        used, encoding = assignment.seen["train"].varying(), assignment.encoding
        seen = {
            name: replace(rows, x=rows.x[:, used], y=transform.scaled(rows.y))
            for name, rows in assignment.seen.items()
        }
        marginals, columns = [encoding.marginals[k] for k in used], [encoding.inputs[k] for k in used]
        values = list(map(seen["train"].known, range(len(used))))
        return cls(
            structure,
            used,
            seen,
            transform,
            marginals,
            columns,
            values,
            assignment.label,
            assignment.to_go_on,
        )

    @property
    def rows(self) -> Rows:
        return self.seen["train"]

    @property
    def fit_order(self) -> int:
        return min(self.structure.fit_order or len(self.marginals), len(self.marginals))

    def complete(self) -> Self | None:
        """The task on the rows without an empty cell, or None if that would leave too few."""
        whole = {name: rows.complete() for name, rows in self.seen.items()}
        enough = (len(whole[name]) >= min(n, len(self.seen[name])) for name, n in _LEAST_COMPLETE.items())
        return replace(self, seen=whole) if all(enough) else None

    def errors(self, network: Predictor) -> Errors:
        """The network's errors on a sample of each split."""
        rows, ends = self._samples
        errors = np.sqrt(rows.weight) * (network.predict(rows.x) - rows.y)
        return dict(zip(self.seen, np.split(errors, ends[:-1]), strict=True))

    @cached_property
    def _samples(self) -> tuple[Rows, np.ndarray]:
        """The samples in one piece, and where each ends."""
        samples = [rows.sample(_CURVE_ROWS) for rows in self.seen.values()]
        return Rows.joined(*samples), np.cumsum(list(map(len, samples)))


@dataclass
class Curve:
    task: Task
    points: list[dict[str, float]] = field(default_factory=list)

    def add(self, step: int, errors: Errors) -> float:
        """Record the errors at this step, and return the validation RMSE."""
        rmses = {f"{name}_rmse": float(np.sqrt(np.mean(error**2))) for name, error in errors.items()}
        self.points.append({"step": step, "seconds": time.perf_counter() - self.task.started, **rmses})
        return rmses["validation_rmse"]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.points)
