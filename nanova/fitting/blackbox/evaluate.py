"""A function or a fitted model, evaluated within a budget. It may fail at some points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.base.progress import progress_bar
from nanova.data.parsing.dataframes import as_pandas, convert_like

Function = Callable[[pd.DataFrame], Any]

_BATCHES = 16


def as_function(f: Any, X: Any) -> Function:
    if hasattr(f, "predict"):
        predict = _probability(f) if _is_classifier(f) else f.predict
        if isinstance(as_pandas(X), pd.DataFrame):
            return lambda points: predict(convert_like(X, points))
        named = X is None and hasattr(f, "feature_names_in_")
        return predict if named else lambda points: predict(_array(points))
    if callable(f):
        return lambda points: f(_array(points))
    raise InputError(
        f"f must be a function, or a fitted model with a predict method. It is a {type(f).__name__}."
    )


def output_name(f: Any) -> str:
    """The name of what is cloned."""
    if not _is_classifier(f):
        return "f"
    return f"{'P' if hasattr(f, 'predict_proba') else 'score'}(f = {f.classes_[1]})"


def _is_classifier(f: Any) -> bool:
    return hasattr(f, "classes_") and (hasattr(f, "predict_proba") or hasattr(f, "decision_function"))


def _probability(f: Any) -> Function:
    """That of the second class. A classifier that has none gives its score."""
    if len(f.classes_) != 2 or np.ndim(f.classes_[0]):
        raise InputError(
            f"f has {len(f.classes_)} classes or outputs, and a clone has one output. Give a function for "
            "one class, such as lambda x: f.predict_proba(x)[:, 0]."
        )
    if hasattr(f, "predict_proba"):
        return lambda points: np.asarray(f.predict_proba(points))[:, 1]
    return f.decision_function


def _array(points: pd.DataFrame) -> np.ndarray:
    numeric = all(map(pd.api.types.is_numeric_dtype, points.dtypes))
    return points.to_numpy(float if numeric else object, copy=True)


@dataclass
class BlackBox:
    function: Function
    budget: int
    n_spent: int = 0
    n_failed: int = 0
    error: Exception | None = None

    def takes(self, points: pd.DataFrame) -> bool:
        """Whether it gives a number at each of a few points. A failure here is not counted as one."""
        points = points.iloc[: self.budget // 10]
        self.n_spent += len(points)
        try:
            return bool(np.isfinite(_numbers(self.function(points), len(points))).all())
        except Exception:  # A model may refuse an empty cell in any way.
            return False

    def evaluate(self, points: pd.DataFrame) -> np.ndarray:
        """Evaluate in batches. Once one has raised, go point by point, until the budget is spent."""
        y, done, size = np.full(len(points), np.nan), 0, -(-len(points) // _BATCHES)
        with progress_bar(self.budget, "evaluating f", unit="point") as progress:
            while size := min(size, self.budget - self.n_spent):
                self.n_spent += size
                try:
                    values = self.function(points.iloc[done : done + size])
                except Exception as error:  # A simulator may fail in any way.
                    self.error = self.error or error
                    if size > 1:
                        size = 1
                        continue
                    values = np.nan
                y[done : done + size] = _numbers(values, size)
                done += size
                progress.update(self.n_spent - progress.n)
        self.n_failed = int((~np.isfinite(y[:done])).sum())
        return y

    def failures(self) -> str:
        cause = (
            f", first with {type(self.error).__name__}: {self.error}"
            if self.error
            else ", giving no finite number"
        )
        return f"f failed at {self.n_failed} of {self.n_spent} evaluations{cause}."


def _numbers(values: Any, n_points: int) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype == object:  # None is a failure.
        values = np.asarray([np.nan if value is None else value for value in values.flat])
    if values.size != n_points or values.dtype.kind not in "fiub":
        raise InputError(
            f"f must return one number for each row. For {n_points} rows, it returned shape {values.shape} "
            f"and type {values.dtype}."
        )
    return values.ravel()
