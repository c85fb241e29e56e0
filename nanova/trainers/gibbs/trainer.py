"""The Gibbs trainer: the posterior mean of a product network, from the draws of a few chains."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nanova.base.errors import RunError
from nanova.base.progress import progress_bar
from nanova.base.protocols import Subset
from nanova.base.threads import map_threads
from nanova.base.workers import run_jobs
from nanova.inference.likelihood import Likelihood
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.results import Stop, TrainResult
from nanova.product.network import ProductNetwork
from nanova.trainers.features import polyline_features
from nanova.trainers.gibbs.sampler import GibbsDraw, GibbsSampler
from nanova.trainers.gibbs.warm_start import transfer_draws
from nanova.trainers.heavy_tails import mean_correction
from nanova.trainers.hyperparameters import GIBBS, LIMITS, BasisName
from nanova.trainers.interface import Budget
from nanova.trainers.postprocess.compression import compress_network
from nanova.trainers.problem import History, Problem
from nanova.trainers.settings import ProductSettings

Chain = list[list[GibbsDraw]]  # The draws that are kept of each round of sweeps.

_ROUNDS = 20  # That `max_steps` is divided into.
_DRAWS_PER_ROUND = 5
_CORRECTION_DRAWS = 30  # Whose mean shows how far Student's t is off the targets' mean.
_CHEAP_SWEEP = 25  # From this cost on there are only two chains.
_ADDITIVE_EVERY = 2  # Sweeps. In the others, the products' blocks still draw their inputs' smooth parts.
# A pass over the additive part draws new prior variances for this many inputs, or else for this share.
_RESAMPLED_INPUTS = 12
_RESAMPLED_SHARE = 1 / 4


class GibbsState(NamedTuple):
    """Where some chains stopped: their sampler, its inputs in the dataset, and each one's last draw."""

    sampler: GibbsSampler
    inputs: Subset
    draws: list[GibbsDraw]


@dataclass(frozen=True)
class GibbsTrainer:
    """Block Gibbs sampling, which suits many noisy rows, steps and outliers.

    Attributes
    ----------
    model
        What was asked of the network.
    max_steps
        The most sweeps of a chain.
    robust
        Whether the noise follows Student's t, and not the problem's own likelihood.
    """

    model: ProductSettings
    max_steps: int
    robust: bool = False
    prefers_threads = False

    def fit(
        self,
        problem: Problem,
        budget: Budget,
        rng: np.random.Generator,
        warm_starts: Sequence[TrainResult[ProductNetwork]] = (),
    ) -> TrainResult[ProductNetwork]:
        """Run the chains, and average their draws. Warm starts' chains go on from where they stopped."""
        history = History(problem)
        likelihood = problem.likelihood.robust_version if self.robust else problem.likelihood
        sampler, starts = self._start_chains(problem, budget, [start.state for start in warm_starts], rng)
        length = math.ceil(self.max_steps / _ROUNDS)
        rounds = [
            range(first, min(first + length, self.max_steps)) for first in range(0, self.max_steps, length)
        ]
        burn_in = min(1 if warm_starts else GIBBS.burn_in_rounds, len(rounds) - 1)
        if warm_starts:
            rounds = rounds[: burn_in + budget.n_rounds]
        run = partial(run_chain, sampler, likelihood, rounds, burn_in, budget.n_rounds, problem.label)
        jobs = [partial(run, *arguments) for arguments in zip(starts, rng.spawn(len(starts)), strict=True)]
        chains = map_threads(operator.call, jobs) if sampler.benefits_from_threads else run_jobs(jobs)

        if problem.monitored:
            _record(history, sampler, chains, [sweeps.stop for sweeps in rounds[burn_in:]])
        # The longer a chain needed, the more of its start is dropped.
        draws = [draw for chain in chains for of_round in chain[len(chain) // 6 :] for draw in of_round]
        noise = _mean_noise([draws])
        network = sampler.to_network(_thin(draws, LIMITS.averaged_draws))
        posterior = sampler.to_network(_thin(draws, budget.n_draws))
        if self.robust:
            correction = mean_correction(sampler.to_network(_thin(draws, _CORRECTION_DRAWS)), problem)
            network, posterior = network.to_units(correction), posterior.to_units(correction)
        uncertainty = Uncertainty((Draws(posterior),), 0.0 if likelihood.known_noise else noise)
        choices = {"trainer": "gibbs", "basis": self._basis, "rank": network.rank}
        choices |= {"members": network.n_draws, "tails": likelihood.name}
        if budget.compress:
            network = compress_network(network, uncertainty, problem.rows, rng)

        n_sweeps = rounds[burn_in + max(map(len, chains)) - 1].stop
        state = GibbsState(sampler.refine_bins(noise), problem.inputs, [chain[-1][-1] for chain in chains])
        stopped: Stop = "max_steps" if n_sweeps == self.max_steps else "converged"
        return TrainResult(network, history.to_frame(), n_sweeps, stopped, uncertainty, choices, state=state)

    @property
    def _basis(self) -> BasisName:
        return "polynomial" if self.model.basis == "polynomial" else "cosine"

    def _start_chains(
        self, problem: Problem, budget: Budget, states: Sequence[GibbsState], rng: np.random.Generator
    ) -> tuple[GibbsSampler, list[GibbsDraw]]:
        """The sampler, and each chain's first draw."""
        if states and len(states[0].sampler.rows) == len(problem.rows):  # The paper's split adds no rows.
            return replace(states[0].sampler, rows=problem.rows), states[0].draws
        states = states[: budget.n_chains]
        interacted = [state.inputs[k] for state in states for k in state.sampler.interacting]
        sampler = self._make_sampler(problem, problem.indices_of(interacted))
        is_cheap = sampler.interacting and sampler.sweep_cost < _CHEAP_SWEEP
        n_chains = budget.n_chains if is_cheap else 2
        if not states:
            return sampler, [sampler.initial_draw(rng) for _ in range(n_chains)]
        sampler = replace(sampler, bin_width=states[0].sampler.bin_width)
        starts = []
        for state in states[:n_chains]:
            draws = state.draws[: math.ceil(n_chains / len(states))]
            starts += transfer_draws(draws, state.sampler, sampler, problem.indices_of(state.inputs), rng)
        return sampler, starts

    def _make_sampler(self, problem: Problem, interacted: Sequence[int]) -> GibbsSampler:
        """Among many inputs, only those that show an effect enter the products, and those that did before."""
        evidence, jumps = problem.screening
        feature_sets = [
            polyline_features(values, marginal, self._basis, problem.n_knots, its_jumps)
            for values, marginal, its_jumps in zip(
                problem.known_values, problem.marginals, jumps, strict=True
            )
        ]
        evidence = np.where(np.isin(range(len(evidence)), interacted), np.inf, evidence)
        chosen = np.argsort(-evidence)[: max(LIMITS.interacting_inputs, len(set(interacted)))]
        if len(evidence) > GIBBS.all_interact_up_to:
            chosen = chosen[evidence[chosen] > 0]
        interacting = tuple(sorted(chosen.tolist())) if min(len(chosen), problem.fit_order) > 1 else ()
        fit_order = min(problem.fit_order, len(interacting) or 1)
        rank = self.model.rank or GIBBS.rank
        return GibbsSampler(problem.rows, problem.imputed_x, feature_sets, interacting, rank, fit_order)


def run_chain(
    sampler: GibbsSampler,
    likelihood: Likelihood,
    rounds: Sequence[range],
    burn_in: int,
    min_rounds: int,
    label: str,
    draw: GibbsDraw,
    rng: np.random.Generator,
) -> Chain:
    """Run one chain, until its noise has stopped falling.

    Parameters
    ----------
    sampler, likelihood
        The model that is sampled.
    rounds
        The sweeps of each round that it may take.
    burn_in, min_rounds
        The rounds that are dropped, and the fewest that are kept after those.
    label
        For the progress bar.
    draw, rng
        The start, and the chain's random numbers.

    Returns
    -------
    Chain
        A few evenly spaced draws of each round after the burn-in.
    """
    state = sampler.initial_state(draw, likelihood)
    resampled_share = max(_RESAMPLED_SHARE, _RESAMPLED_INPUTS / len(sampler.inputs))
    chain: Chain = []
    with progress_bar(rounds[-1].stop, label, "gibbs") as progress:
        for sweeps in rounds:
            finer = sampler.refine_bins(state.draw.noise)
            if finer is not sampler:
                sampler, state = finer, finer.initial_state(state.draw, likelihood)
            draws = []
            try:
                for sweep in sweeps:
                    if not sampler.interacting or sweep % _ADDITIVE_EVERY == 0:
                        state = sampler.sample_additive(state, rng, resampled_share)
                    state = sampler.sample_noise(state, likelihood, rng)
                    if sampler.interacting:
                        state = sampler.sample_products(state, rng)
                    draws.append(state.draw)
            except np.linalg.LinAlgError as error:
                raise RunError(
                    "The sampler's weights overflowed. Try another seed, or optimizer=lm."
                ) from error
            progress.update(len(sweeps))
            chain.append(draws[:: -math.ceil(len(draws) / _DRAWS_PER_ROUND)][::-1])
            if len(chain) >= burn_in + max(min_rounds, 2) and has_converged(chain[burn_in:]):
                break
    return chain[burn_in:]


def has_converged(chain: Chain) -> bool:
    """Tell whether the later half of a chain's rounds has failed to halve the noise variance."""
    half = len(chain) // 2
    return _mean_noise(chain[half:]) > _mean_noise(chain[:half]) / 2


def _mean_noise(chain: Chain) -> float:
    return float(np.mean([draw.noise for of_round in chain for draw in of_round]))


def _thin(draws: Sequence[GibbsDraw], count: int) -> list[GibbsDraw]:
    return [draws[n] for n in np.unique(np.linspace(0, len(draws) - 1, count, dtype=int))]


def _record(history: History, sampler: GibbsSampler, chains: Sequence[Chain], steps: Sequence[int]) -> None:
    """Record the errors of the first chain's running mean."""
    by_round = []
    for step, draws in zip(steps, chains[0], strict=False):
        by_round.append(history.predict(sampler.to_network(draws)))
        history.record(
            step, {name: np.mean([each[name] for each in by_round], axis=0) for name in history.splits}
        )
