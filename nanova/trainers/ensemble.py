"""The product model's training: held-out errors weigh its members, and their mean is one network."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.base.settings import Settings
from nanova.data.encoding import Encoding
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.inference.conformal import NoiseScale
from nanova.inference.optimizer_settings import MarquardtSettings
from nanova.inference.posterior import Uncertainty
from nanova.inference.trainer import Assignment, StackingResult, TrainerScore, TrainResult
from nanova.product.change_measure import MeasureChange
from nanova.product.input_mixture import InputMixture
from nanova.product.network import ProductNetwork
from nanova.trainers.candidates import Member, tried
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS
from nanova.trainers.missing.conditional_means import fit_input_mixture
from nanova.trainers.postprocess.average import average_networks, extrapolate_trends
from nanova.trainers.postprocess.compression import compress_network
from nanova.trainers.postprocess.monotone import make_monotone
from nanova.trainers.problem import Problem, Scaling
from nanova.trainers.settings import KernelSettings, ProductTrainer, Structure
from nanova.trainers.stacking import stacking_weights

ProductTraining = TrainResult[ProductNetwork]


class Choice(NamedTuple):
    """The members that have weight, which a second fit goes on from."""

    task: Problem
    scaling: Scaling
    members: Mapping[str, Member]
    weighing: StackingResult


class Product(Structure):
    def check(self, optimizer: Settings, n_rows: int, n_inputs: int) -> None:
        """Refuse an optimizer that this model cannot work with."""
        if not isinstance(optimizer, ProductTrainer):
            raise InputError("model=product is trained by optimizer=auto, lm, gibbs or kernel, and no other.")
        if isinstance(optimizer, MarquardtSettings) and optimizer.l2:
            raise InputError("model=product learns its own penalty from the rows. Leave optimizer.l2 at 0.")
        if isinstance(optimizer, MarquardtSettings | KernelSettings) and self.tails == "student":
            raise InputError(
                f"model.tails=student needs optimizer=gibbs: {optimizer.name} minimises squared errors."
            )

    def train(self, assignment: Assignment, rng: np.random.Generator) -> ProductTraining:
        with np.errstate(all="ignore"):  # An overflow shows as a rejected step.
            return _delivered(self._chosen(assignment, rng), assignment, rng)

    def retrain(
        self, first: TrainResult[Any], assignment: Assignment, rng: np.random.Generator
    ) -> ProductTraining:
        """Go on from the first fit, with its weights. If the rows are few, folds of them all choose anew."""
        with np.errstate(all="ignore"):
            return _delivered(self._gone_on(first.progress, assignment, rng), assignment, rng)

    def rehearse(self, first: Assignment, second: Assignment, rng: np.random.Generator) -> ProductTraining:
        """`train` and `retrain` in one, without delivering the first fit."""
        with np.errstate(all="ignore"):
            return _delivered(self._gone_on(self._chosen(first, rng), second, rng), second, rng)

    def _chosen(self, assignment: Assignment, rng: np.random.Generator) -> Choice:
        task = Problem.of(self, assignment, scaling := Scaling.of(assignment))
        return Choice(task, scaling, *_weighed(tried(assignment.optimizer, task, rng), task))

    def _gone_on(self, choice: Choice, assignment: Assignment, rng: np.random.Generator) -> Choice:
        task = _informed(Problem.of(self, assignment, choice.scaling), choice)
        if task.cross_validated:
            return Choice(task, choice.scaling, *_weighed(tried(assignment.optimizer, task, rng), task))
        resumed = {name: member.resume(task, rng) for name, member in choice.members.items()}
        return choice._replace(task=task, members=resumed)

    def joint(
        self, network: ProductNetwork, rows: Rows, encoding: Encoding, groups: Sequence[Subset]
    ) -> InputMixture | None:
        """What the network should expect of missing inputs, if there are groups of dependent ones.

        A monotone input says nothing of the others: what it said could turn its effect round.
        """
        if not groups:
            return None
        return fit_input_mixture(
            network, rows, encoding.inputs, groups, np.random.default_rng(0), encoding.monotone
        )


def _informed(task: Problem, earlier: Choice) -> Problem:
    """The task, with the earlier fit's value at each row, and the noise that it has found at that value.

    If that fit has come close to its own rows, its errors elsewhere are no noise. If it explains little, its
    predictions echo the rows' own noise, and trusting the high ones less would pull the mean down.
    """
    standings, likelihood = earlier.weighing.scores, task.likelihood
    clear = (
        min(standing.rmse for standing in standings.values())
        <= ENSEMBLE.heteroscedastic_max_rmse * task.transform.scale
    )
    if not (clear or likelihood.iterative):
        return task
    x = task.rows.x[:, list(map(task.used.index, earlier.task.used))]
    weights = [standings[name].weight for name in earlier.members]
    predicted = np.dot(weights, [member.trials[0].predict(x) for member in earlier.members.values()])
    rows, errors = (
        replace(task.rows, initial_prediction=predicted),
        likelihood.deviance_residuals(task.rows, predicted),
    )
    if (
        clear
        and not likelihood.known_noise
        and np.std(errors[rows.positions_of(earlier.task.rows)]) > ENSEMBLE.heteroscedastic_min_train_rmse
    ):
        variances = NoiseScale.fit(predicted, errors)(predicted) ** 2
        rows = replace(
            rows, relative_variance=1 + ENSEMBLE.heteroscedastic_share * (variances / variances.mean() - 1)
        )
    return replace(task, seen={**task.seen, "train": rows})


def _weighed(members: Mapping[str, Member], task: Problem) -> tuple[dict[str, Member], StackingResult]:
    """The members that have weight, and the standings on all."""
    errors = np.array([task.judged_errors(member.trials) for member in members.values()])
    rmses, weights = (
        task.transform.difference_to_units(np.sqrt(np.mean(errors**2, axis=1))),
        stacking_weights(errors, task.judged_extremes),
    )
    standings = dict(zip(members, map(TrainerScore, rmses.tolist(), weights.tolist()), strict=True))
    ranked = dict(sorted(standings.items(), key=lambda item: (-item[1].weight, item[1].rmse)))
    chosen = {name: members[name] for name, standing in ranked.items() if standing.weight}
    return chosen, StackingResult(ranked, errors.shape[1], len(task.folds))


def _delivered(choice: Choice, assignment: Assignment, rng: np.random.Generator) -> ProductTraining:
    """The members' mean, with the learning curve and the choices of the heaviest. Each gives its share of
    the draws, so that the intervals also show where they disagree."""
    task, _, members, weighing = choice
    weights = [weighing.scores[name].weight for name in members]
    parts = [member.finish(w) for member, w in zip(members.values(), weights, strict=True)]
    doubts = [part.uncertainty for part in parts if part.uncertainty]
    uncertainty = Uncertainty(
        tuple(draws for doubt in doubts for draws in doubt.draws),
        task.scatter(float(np.dot(weights, [doubt.noise for doubt in doubts]))),
    )
    network = parts[0].network
    error = min(standing.rmse for standing in weighing.scores.values()) / task.transform.scale
    if parts[1:]:
        network = extrapolate_trends(
            average_networks([part.network for part in parts], weights, task, error), task
        )
    if not task.hasty and (parts[1:] or parts[0].choices["trainer"] != "lm"):
        limit = (
            LIMITS.dependent_weights
            if Dependence.estimate(task.rows, task.columns).groups
            else LIMITS.weights
        )
        network = compress_network(network, uncertainty, task.rows, rng, limit)
    free = _balanced(network, task)
    network = _balanced(make_monotone(network, task, error, rng), task) if task.monotone else free
    shares = " + ".join(f"{weight:.2f} {name}" for name, weight in zip(members, weights, strict=True))
    training = replace(
        parts[0],
        network=network,
        unconstrained=free if assignment.encoding.monotone else None,
        uncertainty=uncertainty,
        choices={
            **ChainMap(*(dict(part.choices) for part in parts)),
            "units": network.n_draws * network.rank,
            "weights": shares,
        },
        stacking=weighing,
        holds_rows=any(part.holds_rows for part in parts),
        progress=choice,
    )
    return _as_assigned(training, task, assignment)


def _balanced(network: ProductNetwork, task: Problem) -> ProductNetwork:
    offset = network.weights.offset + task.likelihood.intercept_correction(
        task.rows.sample(LIMITS.rows), network
    )
    return replace(network, weights=network.weights._replace(offset=offset))


def _as_assigned(training: ProductTraining, task: Problem, assignment: Assignment) -> ProductTraining:
    """The training with its standardising undone, with all the inputs, and under their own marginals."""
    recentring = MeasureChange(assignment.encoding.narrow_marginals)

    def changed(networks: Any) -> Any:
        return recentring(networks.in_units(task.transform).embed(task.used, len(assignment.encoding.inputs)))

    assert training.uncertainty
    uncertainty, curve = training.uncertainty.map_networks(changed), training.history.copy()
    errors = curve.filter(like="rmse")
    curve[errors.columns] = task.transform.difference_to_units(errors.to_numpy())
    uncertainty = replace(uncertainty, noise=uncertainty.noise * task.transform.scale**2)
    free = training.unconstrained and changed(training.unconstrained)
    return replace(
        training,
        network=changed(training.network),
        unconstrained=free,
        uncertainty=uncertainty,
        history=curve,
    )
