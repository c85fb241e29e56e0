"""The fit to a noisy target: the mean of the draws of several chains, which run while that mean improves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from nanova.base.progress import progress_bar
from nanova.product.network import ProductNetwork
from nanova.product.trainers import axes
from nanova.product.trainers.axes import BasisName
from nanova.product.trainers.gibbs.carrying import carried
from nanova.product.trainers.gibbs.chains import Chains
from nanova.product.trainers.gibbs.compression import compressed
from nanova.product.trainers.gibbs.judging import kept_rounds, mean_errors, settled, student_is_better
from nanova.product.trainers.gibbs.sampler import Draw, Sampler
from nanova.product.trainers.gibbs.survey import survey
from nanova.product.trainers.mixture import guesses
from nanova.product.trainers.task import N_DRAWS, Curve, Errors, Task
from nanova.training.assignment import Stop, Training
from nanova.training.likelihood import NORMAL, STUDENT
from nanova.training.threads import together
from nanova.training.uncertainty import Uncertainty

_RANK = 16
_ALL_INTERACT_UP_TO, _MAX_INTERACTING = 10, 20
_WORK = 25  # Of a sweep. Below it there are four chains, and not two.
_ROUNDS, _BURN_IN = 20, 2
# Rounds after the burn-in: the fewest of a fit that stands alone and of a first one, and those of a second.
_FEWEST, _FEWEST_FIRST, _SECOND = 12, 4, 7
_ADDITIVE_SWEEPS = 3  # Before the products join.


def sample(task: Task, max_sweeps: int, rng: np.random.Generator) -> Training[ProductNetwork]:
    """During the burn-in half the chains have normal noise and half Student's t. Validation rows choose."""
    sampler, curve = _sampler(task), Curve(task)
    pair = {"auto": [NORMAL, STUDENT], "normal": [NORMAL] * 2, "student": [STUDENT] * 2}[task.structure.tails]
    likelihoods = pair * _n_pairs(sampler)
    chains = Chains.at(sampler, [sampler.start(rng) for _ in likelihoods], likelihoods, rng)
    ends = np.unique(np.linspace(0, max_sweeps, _ROUNDS + 1, dtype=int)).tolist()
    rounds = [range(*both) for both in pairwise(ends)]
    n_burnt, by_round, errors = min(_BURN_IN, len(rounds) - 1), list[list[Draw]](), list[Errors]()

    def errors_of(by_chain: Iterable[list[Draw]]) -> Errors:
        return task.errors(sampler.network(list(chain(*by_chain))))

    with progress_bar(max_sweeps, task.label, "gibbs") as progress:
        for n, sweeps in enumerate(rounds, 1):
            by_chain = chains.advance(sweeps, min(_ADDITIVE_SWEEPS, ends[n_burnt] // 2))
            progress.update(len(sweeps))
            if n == max(n_burnt, 1) and task.structure.tails == "auto":
                student = student_is_better(errors_of(by_chain[::2]), errors_of(by_chain[1::2]))
                chains.follow(STUDENT if student else NORMAL, from_neighbour=student)
            if n > n_burnt:
                by_round.append(list(chain(*by_chain)))
                errors.append(errors_of(by_chain))
                curve.add(sweeps.stop, mean_errors(kept_rounds(errors)))
                noises = list(map(_noise, by_round))
                if len(errors) >= (_FEWEST_FIRST if task.to_go_on else _FEWEST) and settled(errors, noises):
                    break
    stopped: Stop = "max_steps" if sweeps.stop == max_sweeps else "converged"
    run = Run(task, chains, len(rounds[-1]), min(_SECOND, len(rounds) - n_burnt))
    training = run.training(kept_rounds(by_round), rng)
    return replace(training, curve=curve.frame(), best_step=sweeps.stop, stopped=stopped)


@dataclass(frozen=True)
class Run:
    """Where the chains of a first fit stopped."""

    task: Task
    chains: Chains
    round_length: int
    n_rounds: int  # Whose draws a second fit keeps.

    def resume(self, task: Task, rng: np.random.Generator) -> Training[ProductNetwork]:
        """The chains go on with more rows, after one round of burn-in."""
        old, likelihoods = self.chains.sampler, [member.likelihood for member in self.chains.members]
        places = list(map(task.used.index, self.task.used))
        sampler = replace(_sampler(task, [places[k] for k in old.interacting]), width=old.width)
        starts = carried(self.chains.draws, old, sampler, places, rng)
        chains = Chains.at(sampler, starts, likelihoods, rng, self.chains.helper)
        n_sweeps, by_round = (1 + self.n_rounds) * self.round_length, []
        with progress_bar(n_sweeps, task.label, "gibbs") as progress:
            for first in range(0, n_sweeps, self.round_length):
                by_round.append(list(chain(*chains.advance(range(first, first + self.round_length)))))
                progress.update(self.round_length)
        return replace(self, task=task, chains=chains).training(by_round[1:], rng)

    def training(self, by_round: Sequence[list[Draw]], rng: np.random.Generator) -> Training[ProductNetwork]:
        """The fit that these draws make, without a learning curve."""
        draws, sampler = list(chain(*by_round)), self.chains.sampler
        draws = [draws[n] for n in np.unique(np.linspace(0, len(draws) - 1, N_DRAWS, dtype=int))]
        network = sampler.network(draws)
        uncertainty = Uncertainty(network, _noise(draws))
        mean = compressed(network, uncertainty, sampler.rows, rng)
        choices = {
            "trainer": "gibbs",
            "basis": _basis(self.task),
            "rank": network.rank,
            "members": network.n_members,
            "tails": self.chains.members[0].likelihood.name,
            "units": mean.n_members * mean.rank,
        }
        return Training(mean, pd.DataFrame(), 0, "max_steps", uncertainty, choices, progress=self)


def _noise(draws: Sequence[Draw]) -> float:
    return float(np.mean([draw.noise for draw in draws]))


def _basis(task: Task) -> BasisName:
    return "polynomial" if task.structure.basis == "polynomial" else "cosine"


def _sampler(task: Task, interacted: Sequence[int] = ()) -> Sampler:
    """Among many inputs, only those that show an effect enter the products, and those that did before."""
    surveyed, guessed = together(
        partial(survey, task.rows, task.marginals), partial(guesses, task.rows, task.columns)
    )
    evidence, steps = surveyed
    evidence[list(interacted)] = np.inf
    feature_sets = list(map(axes.tabulated, task.values, task.marginals, [_basis(task)] * len(steps), steps))
    ranked = np.argsort(-evidence)[:_MAX_INTERACTING]
    chosen = ranked if len(steps) <= _ALL_INTERACT_UP_TO else ranked[evidence[ranked] > 0]
    interacting = tuple(sorted(chosen.tolist())) if min(len(chosen), task.fit_order) > 1 else ()
    fit_order = min(task.fit_order, len(interacting) or 1)
    return Sampler(task.rows, guessed, feature_sets, interacting, task.structure.rank or _RANK, fit_order)


def _n_pairs(sampler: Sampler) -> int:
    """Chains with products settle in different modes, so more of them gain where longer ones do not."""
    return 2 if sampler.interacting and sampler.work < _WORK else 1
