"""The fit to a noisy target: the mean of the draws of several chains, which run while that mean improves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from nanova.base.progress import progress_bar
from nanova.inference.posterior import Draws, Uncertainty
from nanova.inference.trainer import Stop, TrainResult
from nanova.product.network import ProductNetwork
from nanova.trainers import features
from nanova.trainers.gibbs.chains import Chains
from nanova.trainers.gibbs.sampler import GibbsDraw, GibbsSampler
from nanova.trainers.gibbs.tails import kept_rounds, mean_errors, settled, suited, toward_the_mean
from nanova.trainers.gibbs.warm_start import transfer_draws
from nanova.trainers.hyperparameters import ENSEMBLE, GIBBS, LIMITS, BasisName
from nanova.trainers.postprocess.compression import compress_network
from nanova.trainers.problem import Errors, LearningCurve, Problem

_ROUNDS = 20
_WORK = 25  # Of a sweep. Below it there are four chains, and not two.


@dataclass(frozen=True)
class GibbsTrainer:
    """Chains that have stopped, and their draws."""

    task: Problem
    chains: Chains
    by_chain: list[list[GibbsDraw]]
    curve: LearningCurve
    n_sweeps: int
    max_sweeps: int
    rng: np.random.Generator
    later: Problem | None = None  # With more rows, which the chains have yet to see.

    @classmethod
    def of(cls, task: Problem, max_sweeps: int, rng: np.random.Generator, hopeless: float = np.inf) -> Self:
        """During the burn-in half the chains have normal noise and half Student's t. Held-out rows choose.

        The run is cut short if its error is `hopeless` soon after that.
        """
        sampler, curve, plain, guarded = (
            _sampler(task),
            LearningCurve(task),
            task.likelihood,
            task.likelihood.robust_version,
        )
        pair = {"auto": (plain, guarded), "normal": (plain, plain), "student": (guarded, guarded)}[
            task.structure.tails
        ]
        folds = task.dealt or [*task.folds] * (1 if task.hasty else _n_pairs(sampler))
        seen = [~np.isin(task.rows.sample_key, fold.sample_key) for fold in folds for _ in pair]
        chains = Chains.at(sampler, [sampler.initial_draw(rng) for _ in seen], pair * len(folds), seen, rng)
        ends = np.unique(np.linspace(0, max_sweeps, _ROUNDS + 1, dtype=int)).tolist()
        rounds = [range(*both) for both in pairwise(ends)]
        n_burnt, by_round, errors = (
            min(GIBBS.burn_in_rounds, len(rounds) - 1),
            list[list[list[GibbsDraw]]](),
            list[Errors](),
        )
        fewest = GIBBS.short if task.to_go_on or task.cross_validated else GIBBS.alone
        fewest = GIBBS.hasty if task.hasty else fewest

        def errors_of(by_chain: Sequence[list[GibbsDraw]]) -> Errors:
            return task.errors(_trials(task, sampler, by_chain))

        with progress_bar(max_sweeps, task.label, "gibbs") as progress:
            for n, sweeps in enumerate(rounds, 1):
                by_chain = chains.advance(sweeps)
                progress.update(len(sweeps))
                if n == max(n_burnt, 1):
                    if pair[0] != pair[1]:
                        normal, student = errors_of(by_chain[::2]), errors_of(by_chain[1::2])
                        pair = suited(normal, student, task.watched["train"][0], task.columns)
                    chains.follow(pair, both=(both := not (task.cross_validated or task.hasty)))
                    by_chain = by_chain[:: 1 if both else 2]
                if n > n_burnt:
                    by_round.append(by_chain)
                    errors.append(errors_of(by_chain))
                    error = curve.add(sweeps.stop, mean_errors(kept_rounds(errors)))
                    noises = [_noise(list(chain(*of_round))) for of_round in by_round]
                    if len(errors) >= (2 if error > hopeless else fewest) and settled(noises):
                        break
        return cls(task, chains, _joined(kept_rounds(by_round)), curve, sweeps.stop, max_sweeps, rng)

    @cached_property
    def trials(self) -> list[ProductNetwork]:
        return _trials(self.task, self.chains.sampler, self.by_chain)

    @property
    def tails(self) -> str:
        """The name of the chains' likelihood, or of both."""
        return " + ".join(sorted({member.likelihood.name for member in self.chains.members}))

    def resume(self, task: Problem, rng: np.random.Generator) -> Self:
        return replace(self, later=task, rng=rng)

    def finish(self, weight: float) -> TrainResult[ProductNetwork]:
        """Chains that have not seen all the rows go on with them. The less they count, the less their own
        scatter does, and the shorter they run."""
        if self.later or self.task.cross_validated:
            task = self.later or replace(self.task, dealt=())
            n_rounds = math.ceil((GIBBS.hasty if task.hasty else GIBBS.second) * math.sqrt(weight))
            return self._gone_on(task, n_rounds).finish(weight)
        draws, sampler = list(chain(*self.by_chain)), self.chains.sampler
        counts = (round(part * self.task.n_draws) for part in (1, weight))
        network, share = (sampler.to_network(_spaced(draws, count)) for count in counts)
        if any(member.likelihood.heavy_tails for member in self.chains.members):
            # Heavy tails guard against wrong entries, and must not move the mean.
            rows = self.task.watched["train"][0]
            line = toward_the_mean(
                sampler.to_network(_spaced(draws, ENSEMBLE.hasty_draws)), rows, self.task.columns
            )
            network, share = network.in_units(line), share.in_units(line)
        uncertainty = Uncertainty((Draws(share),), self.task.scatter(_noise(draws)))
        choices = {
            "trainer": "gibbs",
            "basis": _basis(self.task),
            "rank": network.rank,
            "members": network.n_draws,
            "tails": self.tails,
        }
        stopped: Stop = "max_steps" if self.n_sweeps == self.max_sweeps else "converged"
        mean = network if self.task.hasty else compress_network(network, uncertainty, sampler.rows, self.rng)
        return TrainResult(mean, self.curve.frame(), self.n_sweeps, stopped, uncertainty, choices)

    def _gone_on(self, task: Problem, n_rounds: int) -> Self:
        """The run after one round of burn-in on the task's rows, and this many more."""
        old, likelihoods, rng = (
            self.chains.sampler,
            [member.likelihood for member in self.chains.members],
            self.rng,
        )
        places = list(map(task.used.index, self.task.used))
        sampler = replace(_sampler(task, [places[k] for k in old.interacting]), bin_width=old.bin_width)
        starts, seen = (
            transfer_draws(self.chains.draws, old, sampler, places, rng),
            np.ones(len(task.rows), bool),
        )
        chains = Chains.at(sampler, starts, likelihoods, [seen] * len(starts), rng, self.chains.helper)
        length, by_round = math.ceil(self.max_sweeps / _ROUNDS), []
        with progress_bar(n_sweeps := (1 + n_rounds) * length, task.label, "gibbs") as progress:
            for first in range(0, n_sweeps, length):
                by_round.append(chains.advance(range(first, first + length)))
                progress.update(length)
        return replace(self, task=task, later=None, chains=chains, by_chain=_joined(by_round[1:]))


def _trials(
    task: Problem, sampler: GibbsSampler, by_chain: Sequence[list[GibbsDraw]]
) -> list[ProductNetwork]:
    by_trial = by_chain if task.cross_validated else [list(chain(*by_chain))]
    return [sampler.to_network(_spaced(draws, LIMITS.draws)) for draws in by_trial]


def _joined(by_round: Sequence[list[list[GibbsDraw]]]) -> list[list[GibbsDraw]]:
    """Each chain's draws, over all these rounds."""
    return [list(chain(*of_chain)) for of_chain in zip(*by_round, strict=True)]


def _spaced(draws: Sequence[GibbsDraw], most: int) -> list[GibbsDraw]:
    return [draws[n] for n in np.unique(np.linspace(0, len(draws) - 1, most, dtype=int))]


def _noise(draws: Sequence[GibbsDraw]) -> float:
    return float(np.mean([draw.noise for draw in draws]))


def _basis(task: Problem) -> BasisName:
    return "polynomial" if task.structure.basis == "polynomial" else "cosine"


def _sampler(task: Problem, interacted: Sequence[int] = ()) -> GibbsSampler:
    """Among many inputs, only those that show an effect enter the products, and those that did before."""
    evidence, steps = task.screening
    evidence = np.where(np.isin(range(len(steps)), interacted), np.inf, evidence)
    feature_sets = [
        features.polyline_features(values, marginal, _basis(task), task.n_knots, jumps)
        for values, marginal, jumps in zip(task.known_values, task.marginals, steps, strict=True)
    ]
    ranked = np.argsort(-evidence)[: LIMITS.interacting_inputs]
    chosen = ranked if len(steps) <= GIBBS.all_interact_up_to else ranked[evidence[ranked] > 0]
    interacting = tuple(sorted(chosen.tolist())) if min(len(chosen), task.fit_order) > 1 else ()
    fit_order = min(task.fit_order, len(interacting) or 1)
    return GibbsSampler(
        task.rows, task.imputed_x, feature_sets, interacting, task.structure.rank or GIBBS.rank, fit_order
    )


def _n_pairs(sampler: GibbsSampler) -> int:
    """Chains with products settle in different modes, so more of them gain where longer ones do not."""
    return 2 if sampler.interacting and sampler.sweep_cost < _WORK else 1
