"""The trainer of the paper's network and its baselines: which settings and starts it tries and keeps.

It imports JAX, so it is itself imported only once such a network is fitted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nanova.anova.decomposition import Decomposition
from nanova.anova.differentiable import Differentiable, UserPenalty
from nanova.anova.dispatch import build_scaled_model
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, Points
from nanova.base.settings import Settings
from nanova.base.user_code import Function
from nanova.data.rows import Rows
from nanova.inference.results import TrainResult
from nanova.mixed.activations import make_activation
from nanova.mixed.blocks import chosen_device
from nanova.mixed.extra_rows import anchor_rows, teacher_rows, with_extra_rows
from nanova.mixed.initialisation import Architecture, initialise
from nanova.mixed.objective import Objective, flatten
from nanova.mixed.optimizers import build_transform
from nanova.mixed.settings import Adam, Layered, Mixed, Optax, Optimizer
from nanova.mixed.sine import InputRules, SineNetwork
from nanova.mixed.training import Training
from nanova.trainers.hyperparameters import LAYERED, Ladder
from nanova.trainers.interface import Budget, RunContext
from nanova.trainers.problem import Problem

Choices = Mapping[str, float]  # Of frequency, l2 and anchor.


class _Kept(NamedTuple):
    """What a warm start needs: the number of rows that were fitted, the choices, and the averaged fits."""

    n_rows: int
    choices: Choices
    members: Sequence[TrainResult[Any]]


@dataclass(frozen=True)
class LayeredTrainer:
    """Gradient-based training with early stopping. The `optimizer` sets the limits, and not a budget.

    The `model` and the `activation` must be settled. A penalty or a frequency that is None is chosen here.
    """

    model: Layered
    optimizer: Optimizer
    activation: Any
    penalty: Any = None
    context: RunContext = field(default_factory=RunContext)

    prefers_threads = False

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[Any]] = (),
    ) -> TrainResult[Any]:
        """Choose the open settings on the validation rows, train from random starts, and keep the best.

        Sums of sines are averaged instead, if that is better. From a warm start it takes only a few steps,
        since early stopping does much of the smoothing.
        """
        kept: _Kept | None = warm_starts[0].state if warm_starts else None
        if kept and kept.n_rows == len(problem.rows):  # The paper's split leaves the final fit no more rows.
            return replace(warm_starts[0], seconds=0.0)
        trials = _Trials(self, problem, rng)
        if kept:
            choices = kept.choices
            results = members = [trials.go_on(choices, member) for member in kept.members]
        else:
            choices, results = trials.search()
            members = trials.select(results)
        best = min(members, key=lambda result: (result.diverged, result.validation_rmse))
        return replace(
            best,
            network=_mean_network(members),
            choices={name: choices[name] for name, ladder in trials.ladders.items() if ladder.steps[1:]},
            warnings=_divergence_warnings(results),
            state=_Kept(len(problem.rows), choices, members),
            seconds=trials.seconds,
        )


class _Trials:
    """The trainings of one fit. They share their made-up rows and their compiled functions."""

    def __init__(self, trainer: LayeredTrainer, problem: Problem, rng: np.random.Generator) -> None:
        self.trainer = trainer
        self.problem = problem
        self.rng = rng
        self.seconds = 0.0
        self._penalty: UserPenalty | None = None
        model, context = trainer.model, trainer.context
        self.is_sine = isinstance(model, Mixed) and model.is_sine(trainer.activation)
        self.rules = InputRules.from_marginals(problem.encoding.marginals) if self.is_sine else None
        self.training = Training(
            trainer.optimizer,
            problem.validation or problem.rows,
            problem.monitored.get("test"),
            context.checkpoints,
            context.on_point,
        )

    @cached_property
    def ladders(self) -> dict[str, Ladder]:
        """The values that each setting may take, in the order of the search. A given one is fixed."""
        model = self.trainer.model
        open_ladders = {
            "anchor": LAYERED.anchor if isinstance(model, Mixed) else Ladder.fixed(0),
            "l2": LAYERED.sine_l2 if self.is_sine else LAYERED.l2,
            "frequency": LAYERED.frequency if self.is_sine else Ladder.fixed(0),
        }
        given: dict[str, Any] = model.model_dump() | {"l2": self.trainer.optimizer.l2}
        return {
            name: ladder if given.get(name) is None else Ladder.fixed(given[name])
            for name, ladder in open_ladders.items()
        }

    def search(self) -> tuple[Choices, list[TrainResult[Any]]]:
        """From one start, walk up or down each ladder while that helps. Then train the other starts."""
        choices = {name: ladder.first for name, ladder in self.ladders.items()}
        n_starts = self.trainer.model.count_starts(are_averaged=self.is_sine)
        first, *others = self.rng.integers(2**32, size=n_starts).tolist()
        best = self._train_from(first, choices, "")
        best_score = None  # It costs the low orders' integrals, which fixed settings do without.
        for name, ladder in self.ladders.items():
            for values in ladder.above_and_below_first():
                for value in values:
                    result = self._train_from(first, {**choices, name: value}, f"{name} {value:g}")
                    best_score = best_score or self._score(best)
                    score = self._score(result)
                    if not score < best_score:
                        break
                    best, best_score, choices[name] = result, score, value
                if choices[name] != ladder.first:
                    break
        labels = (f"start {n}/{n_starts}" for n in range(2, n_starts + 1))
        return choices, [best, *(self._train_from(seed, choices, next(labels)) for seed in others)]

    def select(self, results: Sequence[TrainResult[Any]]) -> list[TrainResult[Any]]:
        """Return the best result on the validation rows, or the sums of sines whose mean is better."""
        ranked = sorted(results, key=lambda result: (result.diverged, self._loss(result.network)))
        if not self.is_sine or ranked[0].diverged:
            return ranked[:1]
        limit = LAYERED.max_member_ratio**2 * self._loss(ranked[0].network)
        members = [result for result in ranked if not result.diverged and self._loss(result.network) <= limit]
        return min(ranked[:1], members, key=lambda members: self._loss(_mean_network(members)))

    def go_on(self, choices: Choices, earlier: TrainResult[Any]) -> TrainResult[Any]:
        """Take a few more steps from an earlier fit, on this problem's rows."""
        training = self._shortened(LAYERED.refit_share * earlier.best_step)
        return self._run(
            training, self._objective(earlier.network, choices), int(self.rng.integers(2**32)), ""
        )

    def _train_from(self, seed: int, choices: Choices, label: str) -> TrainResult[Any]:
        """The user's penalty joins after a warm-up, since a strong one would hold a nearly constant start."""
        model = self.trainer.model
        shape = Architecture(model.widths, self.trainer.activation, choices["frequency"], self.rules)
        network = initialise(model.name, shape, self.problem.rows, np.random.default_rng(seed))
        objective = self._objective(network, choices)
        if objective.user_penalty:
            training = self._shortened(LAYERED.warm_up_share * self.trainer.optimizer.max_steps)
            warm = self._run(training, replace(objective, user_penalty=None), seed, "warm-up")
            objective = replace(objective, template=warm.network)
        return self._run(self.training, objective, seed, label)

    def _shortened(self, n_steps: float) -> Training:
        changes = {"max_steps": max(1, int(n_steps)), "tolerance": 0.0}
        return replace(self.training, optimizer=self.trainer.optimizer.model_copy(update=changes))

    def _objective(self, network: Any, choices: Choices) -> Objective:
        rows = self._taught_rows
        if choices["anchor"]:
            rows = with_extra_rows(rows, self._anchor_rows, choices["anchor"])
        return Objective(network, rows, choices["l2"], self._user_penalty(network))

    def _run(self, training: Training, objective: Objective, seed: int, label: str) -> TrainResult[Any]:
        result = training.run(objective, seed, self.problem.label, label)
        self.seconds += result.seconds or 0
        return result

    def _user_penalty(self, network: Any) -> UserPenalty | None:
        if self.trainer.penalty is not None and not self._penalty:
            encoding = self.problem.encoding
            net = Differentiable(
                network, encoding.names, encoding.input_scales, encoding.transform, encoding.floor
            )
            self._penalty = UserPenalty(Function.build(self.trainer.penalty), net)
        return self._penalty

    def _loss(self, network: Any) -> float:
        """The mean squared error on the validation rows, plus the user's penalty."""
        objective = Objective(network, self.training.validation, 0, self._user_penalty(network))
        return objective.rmse(flatten(network)) ** 2 + objective.user_penalty_at(flatten(network))

    def _score(self, result: TrainResult[Any]) -> tuple[float, float]:
        """Lower is better: first by how far a low order is worse than a constant, and then by the errors.

        Those at orders 1 and 2 show whether the terms are sound. As factors, they cannot drown a small loss.
        """
        if result.diverged:
            return np.inf, np.inf
        rows = self.training.validation.sample(LAYERED.rows_for_terms)
        model = build_scaled_model(result.network, rows.x.mean(axis=0), len(rows))
        if not isinstance(model, Decomposition):
            return 0, self._loss(result.network)
        low_orders = model.truncated_predictions(rows.x.clip(0, 1), min(2, rows.x.shape[1]))
        errors = np.array([rows.mse(predicted) for predicted in low_orders])
        excess = max(errors.max() - LAYERED.max_low_order_error * rows.variance, 0)
        return excess, self._loss(result.network) * errors.prod() ** LAYERED.low_order_power

    @cached_property
    def _anchor_rows(self) -> Rows:
        order = getattr(self.trainer.model, "anchor_order", 1)
        return anchor_rows(self.problem.rows, self._draw_points(LAYERED.anchor_points), order)

    @cached_property
    def _taught_rows(self) -> Rows:
        rows, encoding, teacher = self.problem.rows, self.problem.encoding, self.trainer.context.teacher
        if not teacher:
            return rows

        def predict(x: Points) -> PerRow:
            inside = x.clip(1e-9, 1 - 1e-9)  # A declared distribution may have no finite end.
            return encoding.transform.to_scaled(teacher(encoding.from_unit_box(inside)))

        taught = teacher_rows(rows, self._draw_points(LAYERED.teacher_points), predict, self.rng)
        return with_extra_rows(rows, taught, LAYERED.teacher_weight)

    def _draw_points(self, count: int) -> Points:
        """Draw from the distribution that the network's terms refer to."""
        points = self.rng.random((count, self.problem.rows.x.shape[1]))
        return self.rules.quantiles(points) if self.rules else points


def check_parts(activation: Any, optimizer: Settings, penalty: Any) -> None:
    """Raise an `InputError` if the device is absent, or the user's code cannot be built."""
    chosen_device()
    make_activation(activation, 1)
    if isinstance(optimizer, Adam | Optax):
        build_transform(optimizer)
    if penalty is not None:
        Function.build(penalty)


def _mean_network(members: Sequence[TrainResult[Any]]) -> Any:
    return SineNetwork.mean([member.network for member in members]) if members[1:] else members[0].network


def _divergence_warnings(results: Sequence[TrainResult[Any]]) -> list[Diagnostic]:
    n_diverged = sum(result.diverged for result in results)
    if n_diverged == len(results):
        advice = "Try a smaller learning rate, or optimizer=lm."
        return [Diagnostic("diverged", f"Training diverged, so there is no result. {advice}")]
    if n_diverged:
        return [Diagnostic("diverged_starts", f"{n_diverged} of {len(results)} random starts diverged.")]
    return []
