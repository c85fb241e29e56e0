"""What both trainers of the product network work on, and the learning curve that they keep."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from nanova.base.protocols import Predictor
from nanova.data.dataset import Column
from nanova.data.marginals import Marginal
from nanova.data.splits import Rows
from nanova.product.settings import Product

N_DRAWS = 100
_CURVE_ROWS = 5000
_LEAST_COMPLETE = {"train": 20, "validation": 5}

Errors = dict[str, np.ndarray]  # By split.


@dataclass(frozen=True)
class Task:
    """The target is standardised."""

    model: Product
    splits: Mapping[str, Rows]  # train and validation. Any other only joins the learning curve.
    marginals: Sequence[Marginal]
    columns: Sequence[Column]
    values: Sequence[np.ndarray]  # Of each input in the training rows, without the empty cells.
    label: str
    started: float = field(default_factory=time.perf_counter)

    @property
    def rows(self) -> Rows:
        return self.splits["train"]

    @property
    def validation(self) -> Rows:
        return self.splits["validation"]

    @property
    def fit_order(self) -> int:
        return min(self.model.fit_order or len(self.marginals), len(self.marginals))

    def complete(self) -> Self | None:
        """On the rows without an empty cell, unless that would leave too few."""
        whole = {name: rows.complete() for name, rows in self.splits.items()}
        enough = (
            len(whole[name].y) >= min(n, len(self.splits[name].y)) for name, n in _LEAST_COMPLETE.items()
        )
        return replace(self, splits=whole) if all(enough) else None

    def errors(self, network: Predictor) -> Errors:
        """On the first rows of each split."""
        return {
            name: network.predict(x[:_CURVE_ROWS]) - y[:_CURVE_ROWS] for name, (x, y) in self.splits.items()
        }


@dataclass
class Curve:
    task: Task
    points: list[dict[str, float]] = field(default_factory=list)

    def add(self, step: int, errors: Errors) -> float:
        """Returns the validation RMSE."""
        rmses = {f"{name}_rmse": float(np.sqrt(np.mean(error**2))) for name, error in errors.items()}
        self.points.append({"step": step, "seconds": time.perf_counter() - self.task.started, **rmses})
        return rmses["validation_rmse"]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.points)
