"""Chains of the Gibbs sampler, which advance together in rounds: in turn, on threads or in two processes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from nanova.base.errors import RunError
from nanova.base.threads import map_threads, n_cores
from nanova.base.workers import Helper
from nanova.inference.likelihood import Likelihood
from nanova.trainers.gibbs.sampler import ChainState, GibbsDraw, GibbsSampler, TrainingMask

_DRAWS_PER_ROUND = 5  # Of each chain.
_CURVES_EVERY = 2  # Sweeps. In the others, the products' blocks still draw their inputs' smooth curves.
_WHOLLY_DRAWN, _LEAST_CHANCE = 12, 1 / 4  # A pass draws new sizes for this many inputs, or for this share.
_WORTH_A_PROCESS = 60  # `Sampler.work` times the chains. Starting a process costs about a second.


@dataclass
class Chain:
    state: ChainState
    likelihood: Likelihood
    seen: TrainingMask
    rng: np.random.Generator

    def advance(self, sampler: GibbsSampler, sweeps: range) -> list[GibbsDraw]:
        """Returns a few of the draws, evenly spaced up to the last."""
        draws, chance = [], max(_LEAST_CHANCE, _WHOLLY_DRAWN / len(sampler.inputs))
        for sweep in sweeps:
            if not sampler.interacting or sweep % _CURVES_EVERY == 0:
                self.state = sampler.sample_additive(self.state, self.rng, chance)
            self.state = sampler.sample_noise(self.state, self.likelihood, self.seen, self.rng)
            if sampler.interacting:
                self.state = sampler.sample_products(self.state, self.rng)
            draws.append(self.state.draw)
        return draws[:: -math.ceil(len(draws) / _DRAWS_PER_ROUND)][::-1]


@dataclass
class Chains:
    sampler: GibbsSampler
    members: list[Chain]
    helper: Helper | None

    @classmethod
    def at(
        cls,
        sampler: GibbsSampler,
        draws: Sequence[GibbsDraw],
        likelihoods: Sequence[Likelihood],
        seen: Sequence[TrainingMask],
        rng: np.random.Generator,
        helper: Helper | None = None,
    ) -> Self:
        heavy = len(draws) * sampler.sweep_cost >= _WORTH_A_PROCESS and not sampler.benefits_from_threads
        if heavy and not helper and n_cores() > 1:
            helper = Helper(__name__)
        states = map(sampler.initial_state, draws, likelihoods, seen)
        return cls(sampler, list(map(Chain, states, likelihoods, seen, rng.spawn(len(draws)))), helper)

    @property
    def draws(self) -> list[GibbsDraw]:
        return [chain.state.draw for chain in self.members]

    def advance(self, sweeps: range) -> list[list[GibbsDraw]]:
        """One round. Returns a few draws of each chain. The less noise is left, the finer the bins become."""
        finer = self.sampler.refine_bins(max(draw.noise for draw in self.draws))
        if finer is not self.sampler:
            self.sampler = finer
            for chain in self.members:
                chain.state = finer.initial_state(chain.state.draw, chain.likelihood, chain.seen)
        advance, half = partial(_advanced, finer, sweeps), len(self.members) // 2
        try:
            if self.helper and not finer.benefits_from_threads:
                here, there = self.helper.together(
                    partial(advance, self.members[:half]), partial(advance, self.members[half:])
                )
                advanced = here + there
            else:
                advanced = advance(self.members)
        except np.linalg.LinAlgError as error:
            raise RunError("The sampler's weights overflowed. Try another seed, or optimizer=lm.") from error
        self.members = [chain for chain, _ in advanced]
        return [draws for _, draws in advanced]

    def follow(self, likelihoods: Sequence[Likelihood], *, both: bool) -> None:
        """The chains come in pairs, of a normal one and one with Student's t. Each pair takes these two
        likelihoods, and either `both` of it go on or only the first."""
        for first, second in zip(self.members[::2], self.members[1::2], strict=True):
            first.likelihood, second.likelihood = likelihoods
            if first.likelihood.heavy_tails:  # As a normal chain, it may have fitted an outlier by a spike.
                first.state = second.state
        self.members = self.members[:: 1 if both else 2]


def _advanced(
    sampler: GibbsSampler, sweeps: range, chains: Sequence[Chain]
) -> list[tuple[Chain, list[GibbsDraw]]]:
    each = map_threads if sampler.benefits_from_threads else map
    return list(each(lambda chain: (chain, chain.advance(sampler, sweeps)), chains))
