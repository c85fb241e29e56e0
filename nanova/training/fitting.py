"""From a model's settings and rows to a trained network, whichever way that model is trained."""

from dataclasses import replace

import numpy as np
import psutil

from nanova.data.splits import Rows, Splits
from nanova.errors import InputError
from nanova.networks.activations import ActivationName
from nanova.networks.models import Model
from nanova.training.loop import Optimizer, Training, train_from_starts
from nanova.training.product.choosing import train_product
from nanova.training.product.settings import Auto, Gibbs, Product, ProductTrainer


def check(model: Model | Product, optimizer: Optimizer | Auto | Gibbs, rows: Rows) -> None:
    """Refuse what cannot work together."""
    n_rows, n_inputs = rows.x.shape
    if isinstance(model, Product):
        return model.check(optimizer)
    if not isinstance(optimizer, Optimizer):
        raise InputError(
            f"optimizer={optimizer.name} trains only model=product. With model={model.name}, use lm, bfgs or "
            "adam."
        )
    n_parameters = model.n_parameters(n_inputs)
    needed, available = optimizer.memory(n_rows, n_parameters), psutil.virtual_memory().total
    if needed > available:
        raise InputError(
            f"optimizer={optimizer.name} needs {needed / 1e9:,.0f} GB for {n_parameters:,} parameters and "
            f"{n_rows:,} training rows, and this machine has {available / 1e9:,.0f} GB. Use a smaller "
            "model.width, fewer rows, or optimizer=adam."
        )
    return None


def fit(
    model: Model | Product,
    activation: ActivationName,
    optimizer: Optimizer | Auto | Gibbs,
    splits: Splits,
    rng: np.random.Generator,
    label: str = "",
    watched: Rows | None = None,
) -> Training:
    """For a pairing that passed `check`. The test rows are not read."""
    rows, validation = splits.train, splits.validation
    if isinstance(model, Product):
        assert isinstance(optimizer, ProductTrainer)
        seen = {"train": rows, "validation": validation} | ({"test": watched} if watched else {})
        return train_product(model, optimizer, seen, splits.encoding.marginals, rng, label)
    assert isinstance(optimizer, Optimizer)
    starts = model.starts(rows, activation, rng)
    best, *others = train_from_starts(starts, optimizer, rows, validation, rng, label, watched)
    if best.diverged:
        advice = "Try a smaller optimizer.learning_rate for adam, or optimizer=lm."
        return replace(best, warnings=[f"Training diverged, so there is no result. {advice}"])
    if n_diverged := sum(other.diverged for other in others):
        return replace(best, warnings=[f"{n_diverged} of {len(starts)} random starts diverged."])
    return best
