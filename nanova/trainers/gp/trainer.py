"""The Gaussian process trainer: tune the kernel on a sample of the rows, then solve with all of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nanova.base.protocols import Points, Subset
from nanova.data.rows import Rows
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.results import TrainResult
from nanova.product.network import ProductNetwork
from nanova.trainers.gp.centres import sample_centres
from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.kernel import ANOVAKernel, Design
from nanova.trainers.gp.posterior import GPPosterior
from nanova.trainers.gp.prior import Hyperparameters, KernelPrior
from nanova.trainers.hyperparameters import ENSEMBLE, GP, LIMITS, KernelSpec
from nanova.trainers.interface import Budget
from nanova.trainers.postprocess.detail import add_detail
from nanova.trainers.problem import History, Problem
from nanova.trainers.settings import ProductSettings


class GPState(NamedTuple):
    """A tuned kernel.

    Attributes
    ----------
    hyperparameters
        Their most probable values.
    inputs, interacting
        The dataset's indices of the kernel's inputs, and of those in its products.
    n_rows
        The rows that it was tuned on.
    group_share
        The share of the noise that the rows of a group have in common.
    """

    hyperparameters: Hyperparameters
    inputs: Subset
    interacting: Subset
    n_rows: int
    group_share: float


@dataclass(frozen=True)
class GPTrainer:
    """A Gaussian process with an ANOVA kernel, whose hyperparameters take their most probable values.

    Attributes
    ----------
    model
        What was asked of the network.
    spec
        The kernel: smooth or rough.
    max_steps
        Of the search for the hyperparameters.
    """

    model: ProductSettings
    spec: KernelSpec
    max_steps: int

    prefers_threads = False

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[ProductNetwork]] = (),
    ) -> TrainResult[ProductNetwork]:
        """Tune and solve. A warm start that was tuned on a full sample keeps its kernel."""
        history = History(problem)
        states: list[GPState] = [start.state for start in warm_starts]
        features = GPFeatures.from_problem(problem, self.spec, budget)
        is_tuned = len(states) == 1 and states[0].n_rows >= features.tuning_rows
        interacting = tuple(problem.indices_of(states[0].interacting)) if is_tuned else features.interacting
        if interacting != features.interacting:
            features = GPFeatures.from_problem(problem, self.spec, budget, interacting)

        prior = KernelPrior(features)
        earlier = [
            prior.warm_start(state.hyperparameters, problem.indices_of(state.inputs)) for state in states
        ]
        if is_tuned:
            hyperparameters, n_steps = earlier[0], warm_starts[0].best_step
        else:
            # A search from kernels that were tuned on a much smaller sample would stop too near them.
            start = np.mean(earlier, axis=0) if earlier and len(problem.rows) <= ENSEMBLE.few_rows else None
            hyperparameters, n_steps = prior.map_estimate(features.tuning_sample(), self.max_steps, start)
        kernel = prior.kernel(hyperparameters)
        posterior = self._solve(features, kernel, rng)
        history.record(n_steps, history.predict(posterior.mean))

        # Few rows leave the kernel itself uncertain, so the draws are spread over the folds' kernels.
        posteriors = [posterior]
        if len(earlier) > 1 and len(problem.rows) <= ENSEMBLE.few_rows:
            n_kernels = math.ceil(budget.n_draws / GP.draws_per_kernel)
            posteriors = [self._solve(features, prior.kernel(values), rng) for values in earlier[:n_kernels]]
        samples = [each.sample(math.ceil(budget.n_draws / len(posteriors)), rng) for each in posteriors]
        rank = posterior.mean.rank
        draws = tuple(Draws(sample if rank else sample.additive) for sample in samples)

        state = GPState(
            hyperparameters,
            problem.inputs,
            tuple(problem.inputs[k] for k in interacting),
            min(len(problem.rows), features.tuning_rows),
            kernel.variances.group_noise / kernel.variances.total_noise,
        )
        return TrainResult(
            add_detail(posterior.mean, problem),
            history.to_frame(),
            n_steps,
            "max_steps" if n_steps >= self.max_steps else "converged",
            Uncertainty(draws, posterior.noise),
            {"trainer": "kernel", "basis": self.spec.basis, "rank": rank},
            holds_rows=self.model.keep_rows and rank > 0,
            state=state,
        )

    def _solve(self, features: GPFeatures, kernel: ANOVAKernel, rng: np.random.Generator) -> GPPosterior:
        likelihood = features.problem.likelihood
        rows = features.problem.rows.sample(features.solving_rows)
        observations = features.observations(rows)
        candidates = self._candidate_centres(features, kernel, rows, observations.design, rng)
        reweight = partial(likelihood.working_response, rows) if likelihood.iterative else None
        return GPPosterior(features, kernel, candidates, observations, reweight)

    def _candidate_centres(
        self, features: GPFeatures, kernel: ANOVAKernel, rows: Rows, design: Design, rng: np.random.Generator
    ) -> Design:
        """Points among the rows, and then some independent ones, by which draws differ between the rows."""
        problem = features.problem

        def sample_independent(count: int) -> Points:
            return np.transpose([marginal.quantiles(rng.random(count)) for marginal in problem.marginals])

        n_centres = self.model.rank or features.max_centres
        n_near_rows = min(n_centres, len(rows))
        if self.model.keep_rows:
            near_rows = design[:n_near_rows]
        else:
            x = problem.imputed_x[: LIMITS.centre_rows]
            if np.isnan(x).any():
                x = np.where(np.isnan(x), sample_independent(len(x)), x)
            coordinates = design[: len(x)] * np.sqrt(kernel.variances.factor)
            is_category = [bool(column.levels) for column in problem.columns]
            near_rows = features.design(sample_centres(x, coordinates, is_category, n_near_rows, rng))
        n_extra = min(n_centres - n_near_rows, GP.extra_centres)
        return np.vstack([near_rows, features.design(sample_independent(n_extra))])
