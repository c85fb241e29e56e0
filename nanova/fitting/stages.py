"""From a model's settings and rows to a trained network, whichever way that model is trained."""

from dataclasses import replace

import numpy as np
import psutil

from nanova.base.errors import InputError
from nanova.base.protocols import Decomposable, Subset
from nanova.data.splits import Rows, Splits
from nanova.mixed.activations import ActivationName
from nanova.mixed.idle import AmongIdle
from nanova.mixed.layered import Network
from nanova.mixed.loop import Optimizer, Training, train_from_starts
from nanova.mixed.settings import Mixed, Model
from nanova.product.network import ProductNetwork
from nanova.product.settings import Auto, Gibbs, Product, ProductTrainer
from nanova.product.trainers.choosing import train_product


def check(model: Model | Product, optimizer: Optimizer | Auto | Gibbs, rows: Rows) -> None:
    """Refuse what cannot work together."""
    n_rows, n_inputs = rows.x.shape
    if isinstance(model, Product):
        return model.check(optimizer)
    model.check(n_inputs)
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
    seen = {"train": splits.train, "validation": splits.validation} | ({"test": watched} if watched else {})
    n_inputs, varying = splits.train.x.shape[1], _varying(splits.train)
    used = varying if isinstance(model, Product | Mixed) else tuple(range(n_inputs))
    if len(used) < n_inputs:
        seen = {name: rows._replace(x=rows.x[:, used]) for name, rows in seen.items()}
    if isinstance(model, Product):
        assert isinstance(optimizer, ProductTrainer)
        marginals, columns = zip(
            *((splits.encoding.marginals[k], splits.encoding.inputs[k]) for k in used), strict=True
        )
        training = train_product(model, optimizer, seen, marginals, columns, rng, label)
    else:
        assert isinstance(optimizer, Optimizer)
        training = _best_start(model.starts(seen["train"], activation, rng), optimizer, seen, rng, label)
    return training if len(used) == n_inputs else _among_idle(training, used, n_inputs)


def _varying(rows: Rows) -> Subset:
    """The rows say nothing about the other inputs, so a network that is decomposed must not see them."""
    varying = np.flatnonzero(np.fmax.reduce(rows.x) > np.fmin.reduce(rows.x))
    if not varying.size:
        raise InputError(f"No input varies in the {len(rows.y)} training rows. Use more rows.")
    return tuple(varying.tolist())


def _among_idle(training: Training, used: Subset, n_inputs: int) -> Training:
    network, uncertainty = training.network, training.uncertainty
    if isinstance(network, ProductNetwork) and uncertainty and isinstance(uncertainty.draws, ProductNetwork):
        uncertainty = replace(uncertainty, draws=uncertainty.draws.among(used, n_inputs))
        return replace(training, network=network.among(used, n_inputs), uncertainty=uncertainty)
    assert isinstance(network, Decomposable)
    return replace(training, network=AmongIdle(network, used, n_inputs))


def _best_start(
    starts: list[Network], optimizer: Optimizer, seen: dict[str, Rows], rng: np.random.Generator, label: str
) -> Training:
    best, *others = train_from_starts(
        starts, optimizer, seen["train"], seen["validation"], rng, label, seen.get("test")
    )
    if best.diverged:
        advice = "Try a smaller optimizer.learning_rate for adam, or optimizer=lm."
        return replace(best, warnings=[f"Training diverged, so there is no result. {advice}"])
    if n_diverged := sum(other.diverged for other in others):
        return replace(best, warnings=[f"{n_diverged} of {len(starts)} random starts diverged."])
    return best
