"""The trainer of the paper's network and its baselines. JAX is imported only once one is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nanova.base.diagnostics import Diagnostic
from nanova.inference.results import TrainResult
from nanova.mixed.settings import ActivationName, Layered, Mixed, Optimizer
from nanova.trainers.interface import Budget
from nanova.trainers.problem import Problem

_REFIT_SHARE = 0.25  # Of the steps that a warm start took.


@dataclass(frozen=True)
class LayeredTrainer:
    """Gradient-based training with early stopping. The `optimizer` sets the limits, and not a budget."""

    model: Layered
    optimizer: Optimizer
    activation: ActivationName

    prefers_threads = False

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[Any]] = (),
    ) -> TrainResult[Any]:
        """Train from random starts, and keep the one that is best on the validation rows.

        From a warm start it takes only a few steps, since early stopping is all that smooths the weights.
        """
        from nanova.mixed.initialisation import INITIALISERS, Architecture
        from nanova.mixed.objective import add_anchor_rows
        from nanova.mixed.training import train

        # The paper's split leaves the final fit no further rows.
        if warm_starts and warm_starts[0].state == len(problem.rows):
            return warm_starts[0]
        model, optimizer = self.model, self.optimizer
        if warm_starts:
            n_steps = max(1, int(_REFIT_SHARE * warm_starts[0].best_step))
            optimizer = optimizer.model_copy(update={"max_steps": n_steps, "tolerance": 0.0})
            networks = [warm_starts[0].network]
        else:
            # A network with one small hidden layer has poor local minima, and is cheap to try several times.
            n_starts = model.n_starts or (8 if model.hidden_layers == 1 and model.width <= 32 else 1)
            architecture = Architecture(model.width, model.hidden_layers, self.activation)
            networks = [INITIALISERS[model.name](architecture, problem.rows, rng) for _ in range(n_starts)]
        rows = add_anchor_rows(problem.rows, model.anchor, rng) if isinstance(model, Mixed) else problem.rows
        validation = problem.validation or problem.rows

        results = []
        for n, network in enumerate(networks, 1):
            labels = problem.label, f"start {n}/{len(networks)}" if networks[1:] else ""
            results.append(
                train(network, optimizer, rows, validation, problem.monitored.get("test"), rng, *labels)
            )
        best = min(results, key=lambda result: (result.diverged, result.validation_rmse))
        return replace(best, warnings=_divergence_warnings(results), state=len(problem.rows))


def _divergence_warnings(results: Sequence[TrainResult[Any]]) -> list[Diagnostic]:
    n_diverged = sum(result.diverged for result in results)
    if n_diverged == len(results):
        advice = "Try a smaller optimizer.learning_rate for adam, or optimizer=lm."
        return [Diagnostic("diverged", f"Training diverged, so there is no result. {advice}")]
    if n_diverged:
        return [Diagnostic("diverged_starts", f"{n_diverged} of {len(results)} random starts diverged.")]
    return []
