"""`decompose`: somebody else's model, explained through a product network that imitates it."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data.frames import dataset_of
from nanova.data.splits import split
from nanova.estimator.regressor import NeuralANOVA, Table, estimator_of, generator
from nanova.fitting.delivery import Delivery
from nanova.fitting.recipe import Recipe
from nanova.io import limits
from nanova.model.matching import Matched
from nanova.studies.blackbox import BlackBox, function_of
from nanova.studies.domain import Domain

_PER_INPUT, _DEFAULT_RANGE = 500, (2000, 10_000)  # Evaluations.
_FEWEST, _MOST = 20, 200_000
_FRESH = 0.15  # The share of them that measures the clone.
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
    domain, rng = Domain.of(X, distributions, getattr(f, "feature_names_in_", None)), generator(random_state)
    budget = _budget(max_evaluations, len(domain.names))
    n_fresh = int(_FRESH * budget)
    points = pd.concat([domain.draw(n_fresh, rng), domain.design(budget - n_fresh, rng)], ignore_index=True)
    box = BlackBox(function_of(f, X), budget)
    y = box.evaluate(points)
    usable, fresh = np.isfinite(y), np.arange(budget) < n_fresh
    if (usable & ~fresh).sum() < limits.MIN_ROWS or (usable & fresh).sum() < 2:
        raise InputError(f"Too few points are left to fit. {box.failures()}") from box.error

    fitted = usable & ~fresh
    target = pd.Series(y[fitted], points.index[fitted], name="f")
    dataset = dataset_of(
        points[fitted],
        target,
        categorical=domain.categorical,
        distributions=domain.declared,
        required=domain.names,
    )
    splits, reference = domain.referred(split(dataset, rng, measure="auto", for_refit=True))
    delivery = replace(Delivery.of(Recipe.with_options("product", {}), splits, rng), reference=reference)
    surrogate, truth = delivery.surrogate, y[usable & fresh]
    mse = float(np.mean((surrogate.predict(Matched.of(points[usable & fresh], surrogate).x) - truth) ** 2))
    clone = estimator_of(
        replace(surrogate, rmse=mse**0.5, r2=1 - mse / float(truth.var() or dataset.y.var()))
    )
    clone.fidelity_, clone.n_evaluations_, clone.n_failed_ = clone.r2_, box.n_spent, box.n_failed
    if domain.rows is not None and domain.rows.isna().any(axis=None):
        message = "X has empty cells, and f was given none. The clone does not imitate how f treats them."
        warnings.warn(message, UserWarning, stacklevel=2)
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
