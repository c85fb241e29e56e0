"""`decompose`: somebody else's model, explained through a product network that imitates it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import qmc

from nanova.data import cells, limits
from nanova.data.dataset import Dataset
from nanova.data.distributions import Scipy
from nanova.data.frames import dataset_of
from nanova.data.marginals import Observed
from nanova.data.names import resolve
from nanova.data.splits import Splits, split
from nanova.delivery import Delivery
from nanova.errors import InputError
from nanova.estimator import NeuralANOVA, Table, estimator_of, generator
from nanova.matching import Matched
from nanova.training.recipe import Recipe

_PER_INPUT, _DEFAULT_RANGE = 500, (2000, 10_000)  # Evaluations.
_FEWEST, _MOST = 20, 200_000
_FRESH, _REAL = 0.15, 0.25  # Shares of them: to measure the clone, and at most from the rows of X.
_BATCHES = 16
_POOR = 0.95


def decompose(
    f: Any,
    X: Table = None,
    distributions: Mapping[str, Any] | None = None,
    max_evaluations: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> NeuralANOVA:
    """A fitted `NeuralANOVA` that imitates `f`, with its inputs drawn independently.

    Parameters
    ----------
    f : a function of an (n, K) array, or a fitted regressor, which gets a table of the same type as `X`.
    X : rows of inputs. Each input has the distribution of its column.
    distributions : by input name, frozen `scipy.stats` distributions, in place of those columns or of `X`.
    max_evaluations : the most rows that `f` is given. By default 500 for each input, from 2,000 to 10,000.

    Attributes of the result
    ------------------------
    fidelity_, rmse_ : R² and RMSE between the clone and `f`, on fresh points. `r2_` is the same R².
    n_evaluations_, n_failed_ : the rows that `f` was given, and the points where it gave no finite number.
    """
    inputs, rng = _Inputs.of(f, X, distributions), generator(random_state)
    budget = _budget(max_evaluations, len(inputs.names))
    n_fresh = int(_FRESH * budget)
    points = pd.concat([inputs.draw(n_fresh, rng), inputs.design(budget - n_fresh, rng)], ignore_index=True)
    box = _BlackBox(_function(f, X), budget)
    y = box.evaluate(points)
    usable, fresh = np.isfinite(y), np.arange(budget) < n_fresh
    if (usable & ~fresh).sum() < limits.MIN_ROWS or (usable & fresh).sum() < 2:
        raise InputError(f"Too few points are left to fit. {box.failures()}") from box.error

    fitted = usable & ~fresh
    target = pd.Series(y[fitted], points.index[fitted], name="f")
    dataset = dataset_of(points[fitted], target, distributions=inputs.declared, required=inputs.names)
    splits, reference = inputs.referred(split(dataset, rng, measure="auto", for_refit=True), dataset)
    delivery = replace(Delivery.of(Recipe.with_options("product", {}), splits, rng), reference=reference)
    surrogate, truth = delivery.surrogate, y[usable & fresh]
    mse = float(np.mean((surrogate.predict(Matched.of(points[usable & fresh], surrogate).x) - truth) ** 2))
    clone = estimator_of(
        replace(surrogate, rmse=mse**0.5, r2=1 - mse / float(truth.var() or dataset.y.var()))
    )
    clone.fidelity_, clone.n_evaluations_, clone.n_failed_ = clone.r2_, box.n_spent, box.n_failed
    if box.n_failed:
        warnings.warn(f"{box.failures()} The clone guesses there.", UserWarning, stacklevel=2)
    if clone.r2_ < _POOR:
        message = (
            f"The clone's fidelity is poor: R² is {clone.r2_:.2f} on fresh points. Its terms and indices may "
            "be far from those of f. A larger max_evaluations helps, unless f is random."
        )
        warnings.warn(message, UserWarning, stacklevel=2)
    return clone


def _budget(max_evaluations: int | None, n_inputs: int) -> int:
    if max_evaluations is None:
        return int(np.clip(_PER_INPUT * n_inputs, *_DEFAULT_RANGE))
    if not isinstance(max_evaluations, Integral) or max_evaluations < _FEWEST:
        raise InputError(f"max_evaluations={max_evaluations!r} must be a whole number from {_FEWEST} up.")
    return min(int(max_evaluations), _MOST)


@dataclass(frozen=True)
class _Inputs:
    names: list[str]
    rows: pd.DataFrame | None
    declared: dict[str, Any]

    @classmethod
    def of(cls, f: Any, X: Table, distributions: Mapping[str, Any] | None) -> Self:
        if not isinstance(distributions, Mapping | None):
            raise InputError("distributions must be a dict, such as {'x1': scipy.stats.norm(20, 3)}.")
        if X is None and not distributions:
            raise InputError("Give X or distributions, to say where f is to be explained.")
        declared = {str(name): own for name, own in (distributions or {}).items()}
        if X is None:
            names = list(getattr(f, "feature_names_in_", declared))
            for name in set(names) - set(declared):
                raise InputError(f"The model takes {name!r}, which has no distribution.")
            return cls(names, None, {resolve(name, names, "input"): own for name, own in declared.items()})
        if np.ndim(X) != 2 or not np.size(X):
            raise InputError(f"X must be a table, with a column for each input. Its shape is {np.shape(X)}.")
        rows = pd.DataFrame(X)
        numbered = list(rows) == list(range(rows.shape[1]))
        rows = rows.rename(columns=(lambda k: f"x{k + 1}") if numbered else str)
        names = [resolve(name, list(rows)) for name in rows]
        for name in rows.columns[rows.isna().all()]:
            raise InputError(f"Column {name!r} of X is empty.")
        return cls(names, rows, {resolve(name, names): own for name, own in declared.items()})

    def draw(self, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
        return self._at(rng.random((n_points, len(self.names))))

    def design(self, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
        """A Latin hypercube, and some rows of X: dependent inputs would hardly be drawn as they occur."""
        real = self.rows.dropna() if self.rows is not None and not self.declared else pd.DataFrame()
        real = real.sample(min(len(real), int(_REAL * n_points)), random_state=rng)
        u = qmc.LatinHypercube(len(self.names), rng=rng).random(n_points - len(real))
        drawn = self._at(u, reach_ends=True)
        return (pd.concat([drawn, real]) if len(real) else drawn).sample(frac=1, random_state=rng)

    def referred(self, splits: Splits, dataset: Dataset) -> tuple[Splits, np.ndarray | None]:
        """With the marginals of X itself, in place of the sample's. Also X, scaled."""
        if self.rows is None:
            return splits, None
        encoding = splits.encoding
        x = encoding.to_unit_box(cells.matrix([self.rows[name] for name in self.names], dataset.inputs))
        x[np.isinf(x)] = np.nan  # A category too rare to have been drawn.
        marginals = tuple(
            replace(own, values=values[~np.isnan(values)]) if isinstance(own, Observed) else own
            for own, values in zip(encoding.marginals, x.T, strict=True)
        )
        return replace(splits, encoding=replace(encoding, marginals=marginals)), np.random.default_rng(
            0
        ).permutation(x)

    def _at(self, u: np.ndarray, *, reach_ends: bool = False) -> pd.DataFrame:
        """The quantiles. A column keeps its type."""

        def column(name: str, u: np.ndarray) -> Any:
            if name in self.declared:
                return Scipy.of(name, self.declared[name]).icdf(u)
            assert self.rows is not None
            values = (
                self.rows[name]
                .dropna()
                .sort_values(key=lambda own: own.astype(str) if own.dtype == object else own)
            )
            u = (u - u.min()) / np.ptp(u) if reach_ends else u
            return values.array[np.minimum(u * len(values), len(values) - 1).astype(int)]

        return pd.DataFrame({name: column(name, own) for name, own in zip(self.names, u.T, strict=True)})


def _function(f: Any, X: Table) -> Callable[[pd.DataFrame], Any]:
    if hasattr(f, "predict"):
        if isinstance(X, pd.DataFrame):
            return lambda points: f.predict(points.set_axis(X.columns, axis=1))
        named = X is None and hasattr(f, "feature_names_in_")
        return f.predict if named else lambda points: f.predict(_array(points))
    if callable(f):
        return lambda points: f(_array(points))
    raise InputError(
        f"f must be a function, or a fitted model with a predict method. It is a {type(f).__name__}."
    )


def _array(points: pd.DataFrame) -> np.ndarray:
    numeric = all(map(pd.api.types.is_numeric_dtype, points.dtypes))
    return points.to_numpy(float if numeric else object, copy=True)


@dataclass
class _BlackBox:
    function: Callable[[pd.DataFrame], Any]
    budget: int
    n_spent: int = 0
    n_failed: int = 0
    error: Exception | None = None

    def evaluate(self, points: pd.DataFrame) -> np.ndarray:
        """In batches. Once one has raised, point by point, and the budget then ends before the points do."""
        y, done, size = np.full(len(points), np.nan), 0, -(-len(points) // _BATCHES)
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
    if values.size != n_points or values.dtype.kind not in "fiub":
        raise InputError(
            f"f must return one number for each row. For {n_points} rows, it returned shape {values.shape} "
            f"and type {values.dtype}."
        )
    return values.ravel()
