"""Measure a fit on held-out rows, and then fit all the rows in the same way."""

from dataclasses import replace

import numpy as np

from nanova.data.splits import Rows, Splits
from nanova.fitting import stages as fitting
from nanova.fitting.recipe import Recipe
from nanova.mixed.idle import AmongIdle
from nanova.mixed.layered import Network
from nanova.mixed.loop import Optimizer, Training, train
from nanova.product.settings import LEAST_SQUARES, Auto, Gibbs, Product

_SHARE_OF_STEPS = 0.25
_WORSE, _NEGLIGIBLE = 2, 1e-5  # A ratio of errors, and an error in the target's range.


def refit(
    recipe: Recipe, first: Training, splits: Splits, rng: np.random.Generator, label: str = ""
) -> Training:
    """No row is left to validate it, so it keeps the first fit's choices and the sizes of its errors."""
    if first.diverged:
        return first
    rows, held_out, label = splits.all, splits.held_out, f"{label}, all rows"
    if isinstance(recipe.model, Product):
        everything = replace(splits, train=rows, validation=rows)
        chosen = _as_chosen(recipe, first)
        second = fitting.fit(chosen.model, chosen.activation, chosen.optimizer, everything, rng, label)
    else:
        second = _continued(recipe, first, rows, rng, label)
    before, after = (np.std(own.network.predict(held_out.x) - held_out.y) for own in (first, second))
    if second.diverged or not after <= _WORSE * before + _NEGLIGIBLE:
        warning = "The fit to all rows came out worse, so the model is the one fitted to 60% of them."
        return replace(first, warnings=[*first.warnings, warning])
    if first.uncertainty and second.uncertainty:
        measured = first.uncertainty.calibrated(held_out.x, first.network.predict(held_out.x) - held_out.y)
        second = replace(second, uncertainty=replace(second.uncertainty, scores=measured.scores))
    return replace(second, warnings=first.warnings)


def _as_chosen(recipe: Recipe, first: Training) -> Recipe:
    chosen, optimizer = first.choices, recipe.optimizer
    if isinstance(optimizer, Auto):
        optimizer = Gibbs() if chosen["trainer"] == "gibbs" else LEAST_SQUARES
        optimizer = optimizer.model_copy(
            update={"max_steps": recipe.optimizer.max_steps or optimizer.max_steps}
        )
    settings = {"rank": chosen["rank"] or None, "tails": chosen.get("tails", "normal")}
    return recipe.model_copy(
        update={"model": recipe.model.model_copy(update=settings), "optimizer": optimizer}
    )


def _continued(recipe: Recipe, first: Training, rows: Rows, rng: np.random.Generator, label: str) -> Training:
    """From the first fit's weights, and for few steps, because early stopping is all that smooths them."""
    network, steps = first.network, max(1, int(_SHARE_OF_STEPS * first.best_step))
    optimizer = recipe.optimizer.model_copy(update={"max_steps": steps, "tolerance": 0.0})
    if isinstance(network, AmongIdle):
        inner = replace(first, network=network.network)
        second = _continued(recipe, inner, rows._replace(x=rows.x[:, network.used]), rng, label)
        return replace(second, network=replace(network, network=second.network))  # type: ignore[arg-type]
    assert isinstance(network, Network)
    assert isinstance(optimizer, Optimizer)
    return train(network, optimizer, rows, rows, rng, label)
