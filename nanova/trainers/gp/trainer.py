"""A Gaussian process as a member: tuned on a sample of the rows, and then solved with all of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from nanova.base.protocols import Points
from nanova.data.rows import Rows
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.trainer import TrainResult
from nanova.product.network import ProductNetwork
from nanova.trainers.gp.centres import sample_centres
from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.kernel import ANOVAKernel, Design
from nanova.trainers.gp.posterior import GPPosterior
from nanova.trainers.gp.prior import Hyperparameters, KernelPrior
from nanova.trainers.hyperparameters import GP, LIMITS, KernelSpec
from nanova.trainers.problem import LearningCurve, Problem


@dataclass(frozen=True)
class GPTrainer:
    prior: KernelPrior
    tuned: list[Hyperparameters]  # Without each fold in turn.
    n_steps: int
    max_steps: int
    rng: np.random.Generator

    @classmethod
    def of(cls, task: Problem, texture: KernelSpec, max_steps: int, rng: np.random.Generator) -> Self:
        prior = KernelPrior(dictionary := GPFeatures.from_problem(task, texture))
        samples = (dictionary.tuning_sample(task.rows.without(fold)) for fold in task.folds)
        searches = (prior.map_estimate(seen, max_steps) for seen in samples)
        tuned, steps = zip(*searches, strict=True)
        process = cls(prior, list(tuned), max(steps), max_steps, rng)
        _ = process.trials  # Now, while this may have a thread of its own.
        return process

    @property
    def task(self) -> Problem:
        return self.prior.features.problem

    @property
    def is_clustered(self) -> bool:
        """Whether the rows' groups share so much of their noise that they count for far fewer rows."""
        variances = self.prior.kernel(np.mean(self.tuned, axis=0)).variances
        return variances.group_noise > GP.clustered_noise_share * variances.total_noise

    @cached_property
    def trials(self) -> list[ProductNetwork]:
        if not self.task.cross_validated:
            return [self._posterior.mean]
        return [
            self._solved(parameters, self.task.rows.without(fold)).mean
            for parameters, fold in zip(self.tuned, self.task.folds, strict=True)
        ]

    def finish(self, weight: float) -> TrainResult[ProductNetwork]:
        """Few rows leave the kernel itself in doubt, so the draws are spread over those of the folds."""
        posterior, curve = self._posterior, LearningCurve(self.task)
        curve.add(self.n_steps, self.task.errors(self.trials))
        doubted = [posterior]
        if self.task.cross_validated:
            n_kernels = math.ceil(weight * len(self.tuned))
            doubted = [self._solved(parameters, self.task.rows) for parameters in self.tuned[:n_kernels]]
        shared = (
            one.sample(math.ceil(weight * self.task.n_draws / len(doubted)), self.rng) for one in doubted
        )
        draws = tuple(Draws(networks if posterior.mean.rank else networks.additive) for networks in shared)
        return TrainResult(
            posterior.mean,
            curve.frame(),
            self.n_steps,
            "max_steps" if self.n_steps >= self.max_steps else "converged",
            Uncertainty(draws, posterior.noise),
            {"trainer": "kernel", "basis": self.prior.features.spec.basis, "rank": posterior.mean.rank},
            holds_rows=self.task.structure.keep_rows and posterior.mean.rank > 0,
        )

    def resume(self, task: Problem, rng: np.random.Generator) -> Self:
        """The kernel is kept if it was tuned on a full sample. In haste, its tuning goes on from there."""
        old, places = self.prior.features, list(map(task.used.index, self.task.used))
        if (retuned := len(self.task.rows) < old.tuning_rows) and not task.hasty:
            return self.of(task, old.spec, self.max_steps, rng)
        prior = KernelPrior(
            new := GPFeatures.from_problem(task, old.spec, tuple(places[k] for k in old.interacting))
        )
        tuned = [prior.warm_start(one, places) for one in self.tuned]
        if retuned and len(self.task.rows) < new.tuning_rows:
            tuned = [prior.map_estimate(new.tuning_sample(task.rows), self.max_steps, tuned[0])[0]]
        return replace(self, prior=prior, tuned=tuned, rng=rng)

    @cached_property
    def _posterior(self) -> GPPosterior:
        parameters = np.mean(self.tuned, axis=0)
        if self.task.cross_validated:
            seen = self.prior.features.observations(self.task.rows)
            parameters, _ = self.prior.map_estimate(seen, self.max_steps, parameters)
        return self._solved(parameters, self.task.rows)

    def _solved(self, parameters: Hyperparameters, rows: Rows) -> GPPosterior:
        dictionary = self.prior.features
        seen = dictionary.observations(rows := rows.sample(LIMITS.rows))
        renewed = (
            partial(self.task.likelihood.working_response, rows) if self.task.likelihood.iterative else None
        )
        kernel = self.prior.kernel(parameters)
        return GPPosterior(dictionary, kernel, self._candidates(rows, seen.design, kernel), seen, renewed)

    def _candidates(self, rows: Rows, design: Design, kernel: ANOVAKernel) -> Design:
        """Points among the rows, and then some from the inputs' own distributions, by which draws differ
        between the rows."""
        task, dictionary = self.task, self.prior.features
        most = task.structure.rank or dictionary.max_centres
        n_among = min(most, len(rows))
        n_further = min(most - n_among, GP.extra_centres)
        if task.structure.keep_rows:
            among = design[:n_among]
        else:
            x = task.imputed_x[task.rows.positions_of(rows.sample(LIMITS.centres))]
            if np.isnan(x).any():
                x = np.where(np.isnan(x), self._independent(len(x)), x)
            features = design[: len(x)] * np.sqrt(kernel.variances.factor)
            is_category = [bool(column.levels) for column in task.columns]
            among = dictionary.design(sample_centres(x, features, is_category, n_among, self.rng))
        return np.vstack([among, dictionary.design(self._independent(n_further))])

    def _independent(self, count: int) -> Points:
        return np.transpose([marginal.quantiles(self.rng.random(count)) for marginal in self.task.marginals])
