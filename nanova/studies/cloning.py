"""Somebody else's model, explained through a product network that imitates it."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data.frames import dataset_of
from nanova.data.splits import Splitter
from nanova.fitting.delivery import Delivery
from nanova.fitting.evaluating import scatter
from nanova.fitting.recipe import Recipe
from nanova.fitting.stages import Stages
from nanova.io import limits
from nanova.model.fitted import FittedModel
from nanova.model.matching import Matched
from nanova.model.record import GOOD, Cloning, Request
from nanova.studies.blackbox import BlackBox, Function
from nanova.studies.domain import Domain

_PER_INPUT, _DEFAULT_RANGE = 500, (2000, 10_000)  # Evaluations.
_FEWEST, _MOST = 20, 200_000
_FRESH = 0.15  # The share of them that measures the clone.


def clone(
    function: Function, name: str, domain: Domain, max_evaluations: int | None, rng: np.random.Generator
) -> FittedModel:
    """The clone's errors are its distance from the function, on fresh points."""
    budget = _budget(max_evaluations, len(domain.names))
    n_fresh = int(_FRESH * budget)
    points = pd.concat([domain.draw(n_fresh, rng), domain.design(budget - n_fresh, rng)], ignore_index=True)
    box = BlackBox(function, budget)
    y = box.evaluate(points)
    usable, drawn = np.isfinite(y), np.arange(budget) < n_fresh
    fitted, fresh = usable & ~drawn, usable & drawn
    if fitted.sum() < limits.MIN_ROWS or fresh.sum() < 2:
        raise InputError(f"Too few points are left to fit. {box.failures()}") from box.error

    delivery = _trained(points[fitted], pd.Series(y, name=name)[fitted], domain, rng)
    model = delivery.model
    # Fidelity takes the place of the fit's doubts, unless those explain why nothing is ranked.
    doubts = delivery.stages.final.warnings if model.ranked else model.warnings
    predicted, truth = model.predict(Matched.of(points[fresh], model).x), y[fresh]
    mse = float(np.mean((predicted - truth) ** 2))
    rmse, r2 = mse**0.5, 1 - mse / float(truth.var() or y[fitted].var())
    cells = scatter(model.transform.scaled(truth), model.transform.scaled(predicted), model.transform)
    judged: dict[str, Any] = {
        "n_judged": len(truth),
        "n_independent": len(truth),
        "linear_r2": None,
        "explains": r2 > 0,
    }
    assert model.evaluation
    return replace(
        model,
        rmse=rmse,
        r2=r2,
        evaluation=replace(model.evaluation, scatter=cells, **judged),
        reserved=False,
        warnings=(*doubts, *_warnings(domain, box, r2)),
        cloning=Cloning(box.n_spent, box.n_failed, len(truth)),
    )


def _trained(points: pd.DataFrame, target: pd.Series, domain: Domain, rng: np.random.Generator) -> Delivery:
    dataset = dataset_of(
        points, target, categorical=domain.categorical, distributions=domain.declared, required=domain.names
    )
    splits, rows = domain.referred(Splitter(refit=True, once=True).split(dataset, rng, "auto"))
    stages = Stages.trained(Recipe.with_options("product", {"model.keep_rows": False}), splits, rng, "clone")
    return Delivery(replace(dataset, notices=(), origin=None), stages, Request(), stand_in=rows)


def _warnings(domain: Domain, box: BlackBox, fidelity: float) -> Iterator[str]:
    if domain.rows is not None and domain.rows.isna().any(axis=None):
        yield "X has empty cells, and f was given none. The clone does not imitate how f treats them."
    if box.n_failed:
        yield f"{box.failures()} The clone guesses there."
    if fidelity < GOOD:
        yield (
            f"The clone's fidelity is poor: R² is {fidelity:.2f} on fresh points. Its terms and indices may "
            "be far from those of f. A larger max_evaluations helps, unless f is random."
        )


def _budget(max_evaluations: int | None, n_inputs: int) -> int:
    if max_evaluations is None:
        return int(np.clip(_PER_INPUT * n_inputs, *_DEFAULT_RANGE))
    if not isinstance(max_evaluations, Integral) or max_evaluations < _FEWEST:
        raise InputError(f"max_evaluations={max_evaluations!r} must be a whole number from {_FEWEST} up.")
    return min(int(max_evaluations), _MOST)
