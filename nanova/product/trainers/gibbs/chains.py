"""Several chains of the Gibbs sampler, for a noisy target. The mean of their draws is the fit."""

import itertools
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from scipy.special import huber

from nanova.base.progress import progress_bar
from nanova.product.network import ProductNetwork
from nanova.product.trainers import axes
from nanova.product.trainers.axes import BasisName
from nanova.product.trainers.gibbs.compression import compressed
from nanova.product.trainers.gibbs.sampler import Draw, Sampler
from nanova.product.trainers.gibbs.survey import survey
from nanova.product.trainers.mixture import guesses
from nanova.product.trainers.task import N_DRAWS, Curve, Errors, Task
from nanova.training.assignment import Training
from nanova.training.blocks import map_threads
from nanova.training.likelihood import NORMAL, STUDENT
from nanova.training.uncertainty import Uncertainty

_RANK = 16
_ALL_INTERACT_UP_TO, _MAX_INTERACTING = 10, 20
_BURN_IN = 0.25
_ADDITIVE_SWEEPS = 3  # Before the products join.
_ROUNDS = 20
_MAX_PAIRS, _WORK = 4, 4500
_HEAVY = 1.8  # The root mean square of errors over their median size. It is 1.48 for normal ones.
_WILD = 4  # An error, in standard deviations of the target.


def sample(task: Task, n_sweeps: int, rng: np.random.Generator) -> Training[ProductNetwork]:
    """During the burn-in half the chains have normal noise and half Student's t. Validation rows choose."""
    basis: BasisName = "polynomial" if task.structure.basis == "polynomial" else "cosine"
    sampler, curve, n_burnt = _sampler(task, basis), Curve(task), int(_BURN_IN * n_sweeps)
    chains = range(2 * _n_pairs(sampler))
    pair = {"auto": [NORMAL, STUDENT], "normal": [NORMAL] * 2, "student": [STUDENT] * 2}[task.structure.tails]
    likelihoods = pair * (len(chains) // 2)
    states = [sampler.start(likelihood, rng) for likelihood in likelihoods]
    seeds = rng.integers(2**31, size=len(chains))
    stride = -(-(n_sweeps - n_burnt) // (N_DRAWS // len(chains)))
    draws: list[Draw] = []
    by_draw: list[Errors] = []

    def advance(sweeps: Sequence[int], chain: int) -> list[Draw]:
        kept = []
        for sweep in sweeps:
            key = np.array([seeds[chain], sweep], np.uint32)
            states[chain] = sampler.sweep(
                key, states[chain], likelihoods[chain], products=sweep >= min(_ADDITIVE_SWEEPS, n_burnt)
            )
            if (n_sweeps - 1 - sweep) % stride == 0:
                kept.append(jax.device_get(states[chain].draw))
        return kept

    with progress_bar(n_sweeps, task.label, "gibbs") as progress:
        for sweeps in (range(n_burnt // 2), range(n_burnt // 2, n_burnt)):
            early = map_threads(partial(advance, sweeps), chains)
            progress.update(len(sweeps))
        if task.structure.tails == "auto":
            halves = [list(itertools.chain(*early[half::2])) for half in range(2)]
            student = all(halves) and _student_is_better(*map(task.errors, map(sampler.network, halves)))
            likelihoods[:] = [STUDENT if student else NORMAL] * len(chains)
            if student:
                states[::2] = states[1::2]
        for first in range(n_burnt, n_sweeps, span := max(stride, n_sweeps // _ROUNDS)):
            sweeps = range(first, min(first + span, n_sweeps))
            if new := list(itertools.chain(*map_threads(partial(advance, sweeps), chains))):
                draws += new
                by_draw += [task.errors(sampler.network(new))] * len(new)
                curve.add(
                    sweeps.stop,
                    {name: np.mean([errors[name] for errors in by_draw], axis=0) for name in task.seen},
                )
            progress.update(len(sweeps))

    network = sampler.network(draws)
    choices = {
        "trainer": "gibbs",
        "basis": basis,
        "rank": network.rank,
        "members": network.n_members,
        "tails": likelihoods[0].name,
    }
    uncertainty = Uncertainty(network, float(np.mean([draw.noise for draw in draws])))
    mean = compressed(network, uncertainty, task.rows, rng)
    choices["units"] = mean.n_members * mean.rank
    return Training(mean, curve.frame(), n_sweeps, "max_steps", uncertainty, choices)


def _sampler(task: Task, basis: BasisName) -> Sampler:
    """Among many inputs, only those that show an effect enter the products."""
    evidence, steps = survey(task.rows, task.marginals)
    feature_sets = list(map(axes.tabulated, task.values, task.marginals, [basis] * len(steps), steps))
    ranked = np.argsort(-evidence)[:_MAX_INTERACTING]
    chosen = ranked if len(steps) <= _ALL_INTERACT_UP_TO else ranked[evidence[ranked] > 0]
    interacting = tuple(sorted(chosen.tolist())) if min(len(chosen), task.fit_order) > 1 else ()
    fit_order = min(task.fit_order, len(interacting) or 1)
    guessed = guesses(task.rows, task.columns)
    return Sampler(task.rows, guessed, feature_sets, interacting, task.structure.rank or _RANK, fit_order)


def _n_pairs(sampler: Sampler) -> int:
    """Chains settle in different modes, so more of them gain where longer ones do not. Few rows get more."""
    n_inputs, n_knots, _ = sampler.data.features.shape
    return int(np.clip(_WORK // (n_inputs * (n_knots + len(sampler.rows) / 10)), 1, _MAX_PAIRS))


def _student_is_better(normal: Errors, student: Errors) -> bool:
    """Student's t is better if its training errors have heavy tails, and it clearly wins in validation.

    With a wild row it need only not lose: the other chain may fit that row by a spike, which spoils the
    indices but is too narrow for the validation rows to see.
    """
    left = np.abs(student["train"])
    scale = 10 * np.median(np.abs(student["validation"]))  # These rows' own outliers must not decide.
    gains = huber(scale, normal["validation"]) - huber(scale, student["validation"])
    margin = (-2 if left.max() > _WILD else 1) * gains.std() / np.sqrt(len(gains))
    return bool(np.sqrt(np.mean(left**2)) > _HEAVY * np.median(left) and gains.mean() > margin)
