"""The trainer of wave units: the mean of a few nets. JAX is imported only once it fits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool

from nanova.base.progress import with_progress
from nanova.base.threads import map_threads
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.results import TrainResult
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import LIMITS, WAVES
from nanova.trainers.interface import Budget
from nanova.trainers.postprocess.detail import add_detail
from nanova.trainers.problem import History, Problem
from nanova.trainers.settings import ProductSettings
from nanova.trainers.waves.features import WaveFeatures
from nanova.trainers.waves.net import Design, WaveNet
from nanova.trainers.waves.to_product import draw_output_weights, mean_net, to_networks

if TYPE_CHECKING:
    from nanova.trainers.waves.descent import Batches, Parameters

_BLOCK_STEPS = 32
_CURVE_POINTS = 8  # Of the learning curve.
_SCOUTING_SHARE = 1 / 4  # Of the steps, for free nets that show which inputs interact, under a `fit_order`.

_Allowed = Bool[np.ndarray, "inputs units"] | bool  # The inputs that each unit may depend on.


@dataclass(frozen=True)
class WaveTrainer:
    """Wave units, trained by minibatches.

    Attributes
    ----------
    model
        What was asked of the network.
    n_rows
        Those of the final fit. They set the size of the nets, so that the folds' nets can be its starts.
    max_steps
        The steps of a final fit. By default they grow with the rows.
    is_tight
        Whether the prior is tighter and the training shorter, which suits a noisy and nearly additive target.
        The inputs are then not whitened, which suits noisy inputs.
    """

    model: ProductSettings
    n_rows: int
    max_steps: int | None = None
    is_tight: bool = False

    prefers_threads = True  # Another process would have to import JAX, and to compile.

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[ProductNetwork]] = (),
    ) -> TrainResult[ProductNetwork]:
        """Train the nets, and write their mean as a product network. Warm starts' nets are trained on."""
        features = WaveFeatures.from_problem(problem, whiten=not self.is_tight)
        history = History(problem)
        n_blocks = math.ceil(budget.step_share * self._count_steps(problem) / _BLOCK_STEPS)
        starts = self._starts(features, budget, warm_starts, rng)
        train = partial(_train, problem, features, WAVES.tightness if self.is_tight else 1, rng)
        allowed: list[_Allowed] = [True] * len(starts)
        if problem.fit_order < len(problem.inputs):
            scouts, _ = train(starts, allowed, math.ceil(_SCOUTING_SHARE * n_blocks), None)
            allowed = [_choose_inputs(scout, features, problem.fit_order, rng) for scout in scouts]
            starts = self._starts(features, budget, (), rng)
        nets, parameters = train(starts, allowed, n_blocks, history)

        net = mean_net(nets)
        rows = problem.rows.sample(LIMITS.scoring_rows)
        design = features.design(problem.imputed_x[: len(rows)])
        likelihood = problem.likelihood
        # The noise is the mean of each net's own MSE. That exceeds the mean net's, which is too optimistic.
        by_net = np.array([each.predict(design) for each in nets], float)
        noise = likelihood.known_noise or np.mean(
            [likelihood.deviance_residuals(rows, f) ** 2 for f in by_net]
        )
        noise = max(noise, likelihood.min_noise)
        _, precision = likelihood.working_response(rows, by_net.mean(axis=0))
        precision = precision / noise * len(problem.rows) / len(rows)
        weights = draw_output_weights(nets, design, precision, max(budget.n_draws, 2), rng)
        sample = to_networks(net, weights, features, problem, design, WAVES.tolerance * np.sqrt(noise))
        network = add_detail(sample.mean(), problem)
        return TrainResult(
            network,
            history.to_frame(),
            n_blocks * _BLOCK_STEPS,
            "max_steps",
            Uncertainty((Draws(sample if sample.units.interacting else sample.additive),), float(noise)),
            {"trainer": "waves", "rank": network.rank, "members": len(nets)},
            state=parameters,
        )

    def _count_steps(self, problem: Problem) -> float:
        n_seen = min(
            WAVES.rows_seen * (len(problem.rows) / 1000) ** WAVES.rows_seen_power, WAVES.max_rows_seen
        )
        return self.max_steps or n_seen / WAVES.batch_rows * (WAVES.tight_step_share if self.is_tight else 1)

    def _starts(
        self,
        features: WaveFeatures,
        budget: Budget,
        warm_starts: Sequence[TrainResult[ProductNetwork]],
        rng: np.random.Generator,
    ) -> list["Parameters"]:
        """Each net's first parameters: those of an earlier net with the same columns, or else new ones."""
        from nanova.trainers.waves import descent

        n_units = self.model.rank or WAVES.n_units * (2 if self.n_rows >= WAVES.rows_for_wide else 1)
        new = [descent.initial_parameters(features, n_units, rng) for _ in range(budget.n_nets)]
        shapes = list(map(np.shape, new[0]))
        earlier = [
            each for start in warm_starts for each in start.state if list(map(np.shape, each)) == shapes
        ]
        return (earlier + new)[: budget.n_nets]


def _train(
    problem: Problem,
    features: WaveFeatures,
    tightness: float,
    rng: np.random.Generator,
    starts: Sequence["Parameters"],
    allowed: Sequence[_Allowed],
    n_blocks: int,
    history: History | None,
) -> tuple[list[WaveNet], list["Parameters"]]:
    """Train each net on a thread of its own, all with the same batches."""
    from nanova.trainers.waves import descent

    loss = descent.Loss.from_problem(problem, tightness)
    rngs = rng.spawn(len(starts))
    dropout = WAVES.dropout * min(1, WAVES.rows_for_wide / len(problem.rows)) ** 0.5
    states = [
        descent.initial_state(start, features, dropout, rng, inputs)
        for start, inputs in zip(starts, allowed, strict=True)
    ]
    monitored = {name: features.design(rows.x) for name, rows in history.splits.items()} if history else {}
    recorded = np.ceil(np.linspace(0, n_blocks, _CURVE_POINTS + 1))
    blocks = _blocks(problem, features, n_blocks, rng)
    for n_done in with_progress(range(1, n_blocks + 1), problem.label or "waves", unit="block"):
        batches = next(blocks)

        def advance(m: int, batches: "Batches" = batches) -> WaveNet:
            states[m], net = descent.take_steps(states[m], batches, loss, rngs[m])
            return net

        nets = map_threads(advance, range(len(states)))
        if history and monitored and n_done in recorded:
            predictions = {name: mean_net(nets).predict(design) for name, design in monitored.items()}
            history.record(n_done * _BLOCK_STEPS, predictions)
    return nets, [state.parameters for state in states]


def _blocks(
    problem: Problem, features: WaveFeatures, n_blocks: int, rng: np.random.Generator
) -> Iterator["Batches"]:
    """Yield the batches, block by block. A design that would take much memory is evaluated anew for each."""
    from nanova.trainers.waves.descent import Batches

    rows = problem.rows
    precision = rows.weight / rows.relative_variance
    n_columns = len(features.input_of_feature) + len(features.input_of_hat)
    whole = features.design(problem.imputed_x) if len(rows) * n_columns <= LIMITS.design_numbers else None
    progress = np.linspace(0, 1, n_blocks * _BLOCK_STEPS + 1)[1:].reshape(n_blocks, _BLOCK_STEPS)
    queue = np.zeros(0, int)
    for of_block in progress:
        while len(queue) < _BLOCK_STEPS * WAVES.batch_rows:
            queue = np.r_[queue, rng.permutation(len(rows))]
        chosen, queue = np.split(queue, [_BLOCK_STEPS * WAVES.batch_rows])
        design = (part[chosen] for part in whole) if whole else features.design(problem.imputed_x[chosen])
        shape = (_BLOCK_STEPS, WAVES.batch_rows)
        design = Design(*(part.reshape(*shape, -1) for part in design))
        yield Batches(design, rows.y[chosen].reshape(shape), precision[chosen].reshape(shape), of_block)


def _choose_inputs(
    net: WaveNet, features: WaveFeatures, count: int, rng: np.random.Generator
) -> Bool[np.ndarray, "inputs units"]:
    """Choose `count` inputs for each unit of a new net, among those that vary together in a unit of this one.

    Larger units and stronger inputs are likelier. An additive model's units get no input.
    """
    parts = zip(features.feature_sums(net.phase), features.hat_sums(net.decay), strict=True)
    strengths = np.array([phase.std(axis=0) + decay.std(axis=0) for phase, decay in parts]) + 1e-12
    sizes = np.abs(net.amplitude) * np.sort(strengths, axis=0)[-2] + 1e-300
    strengths = strengths[:, rng.choice(len(sizes), len(sizes), p=sizes / sizes.sum())]
    ranks = np.argsort(rng.exponential(size=strengths.shape) / strengths, axis=0).argsort(axis=0)
    return (ranks < count) & (count > 1)
