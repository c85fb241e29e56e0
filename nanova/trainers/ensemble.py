"""The weighted mean of several trainers' fits, as one network in the encoding's units."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.inference.posterior import Uncertainty
from nanova.inference.results import TrainResult
from nanova.product.change_measure import MeasureChange
from nanova.product.network import ProductNetwork
from nanova.trainers.cross_validation import CrossValidation, TrainerWeights
from nanova.trainers.hyperparameters import LIMITS
from nanova.trainers.postprocess.average import average_networks, extrapolate_trends
from nanova.trainers.postprocess.compression import compress_network
from nanova.trainers.postprocess.monotone import make_monotone
from nanova.trainers.postprocess.restrain import restrain
from nanova.trainers.problem import Problem

Fits = Mapping[str, TrainResult[Any]]  # By trainer.


def average(
    fits: Fits,
    weights: TrainerWeights,
    problem: Problem,
    rmse: float,
    rng: np.random.Generator,
    *,
    compress: bool,
) -> TrainResult[Any]:
    """Average fits to one problem, and make the mean ready for use.

    Each fit adds its posterior draws, so that intervals also show where the trainers disagree.

    Parameters
    ----------
    fits, weights
        By trainer.
    problem
        What they were fitted to.
    rmse
        Their held-out error, on the problem's scale. Detail that is small beside it is dropped.
    rng
        For the compression, and the monotone constraints.
    compress
        Whether to reduce the number of units.

    Returns
    -------
    TrainResult
        In all the encoding's inputs and in its units, with the history of the heaviest fit.
    """
    parts = [fits[name] for name in weights]
    if not problem.is_standardised:  # The paper's networks have one trainer, and no scale of their own.
        return parts[0]
    draws = tuple(draws for part in parts if part.uncertainty for draws in part.uncertainty.draws)
    uncertainty = Uncertainty(draws, _noise(fits, weights, problem))
    networks, shares = restrain([part.network for part in parts], list(weights.values()), problem, rmse)
    described = " + ".join(f"{share:.2f} {name}" for name, share in zip(weights, shares, strict=True))
    if compress and list(weights) != ["lm"]:
        networks, shares = _compress_real_units(networks, shares, uncertainty, problem, rmse, rng)
    network = networks[0]
    if parts[1:] or network.is_complex:
        network = average_networks(networks, shares, problem, rmse if compress and networks[1:] else 0.0)
        network = extrapolate_trends(network, problem)
    unconstrained = _correct_intercept(network, problem)
    if problem.monotone:
        network = _correct_intercept(make_monotone(network, problem, rmse, rng), problem)
    else:
        network = unconstrained

    change_measure = MeasureChange(problem.encoding.narrow_marginals)

    def to_encoding(networks: Any) -> Any:
        return change_measure(
            networks.to_units(problem.transform).embed(problem.inputs, len(problem.encoding.inputs))
        )

    scale = problem.transform.scale
    history = parts[0].history
    return replace(
        parts[0],
        network=to_encoding(network),
        unconstrained=to_encoding(unconstrained) if problem.encoding.monotone else None,
        uncertainty=replace(uncertainty.map_networks(to_encoding), noise=uncertainty.noise * scale**2),
        history=history.assign(
            **{name: scale * errors for name, errors in history.filter(like="rmse").items()}
        ),
        choices={
            **ChainMap(*(dict(part.choices) for part in parts)),
            "units": network.n_draws * network.rank,
            "weights": described,
        },
        holds_rows=any(part.holds_rows for part in parts),
        state=None,
    )


def predictive_std(fits: Fits, weights: TrainerWeights, problem: Problem, rows: Rows) -> PerRow:
    """Return the standard deviation of new targets, under the mixture of the fits' posteriors.

    It is in the encoding's units, and 1 / √weight for a network without a posterior.
    """
    if not rows:
        return np.zeros(0)
    posteriors = [fits[name].uncertainty for name in weights]
    x = rows.x[:, problem.inputs]
    draws = [each.evaluate_draws(lambda networks: networks.predict_draws(x)) for each in posteriors if each]
    if not draws:
        return rows.weight**-0.5
    shares = list(weights.values())
    mean = np.dot(shares, [values.mean(axis=1) for values in draws])
    variance = np.dot(shares, [np.mean((values - mean[:, None]) ** 2, axis=1) for values in draws])
    return problem.transform.scale * np.sqrt(_noise(fits, weights, problem) / rows.weight + variance)


def final_problem(cv: CrossValidation, weights: TrainerWeights, rows: Rows) -> Problem:
    """Pose the problem of all the rows, with what the folds have found.

    Their out-of-fold errors show any uneven noise. A likelihood with a link is approximated around their mean
    prediction, which is nearer to the final fit than any out-of-fold prediction is.
    """
    first = cv.problems[0]
    if not first.is_standardised:
        return Problem.unscaled(first.encoding, rows, rows.sample(0))
    if first.likelihood.iterative:
        by_fold = [cv.predict_by_fold(k, weights, rows.x) for k in range(len(cv.problems))]
        rows = replace(rows, initial_prediction=np.mean(by_fold, axis=0))
    problem = Problem.standardised(first.encoding, rows, rows.sample(0), first.max_order, like=first)
    if cv.can_model_noise():
        return problem.with_uneven_noise(cv.predict(weights, rows.sample()))
    if cv.errs_by_noise(next(iter(weights))):
        return problem.with_uneven_noise(cv.predict(weights, rows.sample()), needs_input=True)
    return problem


def _compress_real_units(
    networks: list[ProductNetwork],
    shares: list[float],
    uncertainty: Uncertainty[Any],
    problem: Problem,
    rmse: float,
    rng: np.random.Generator,
) -> tuple[list[ProductNetwork], list[float]]:
    """Replace the real networks in a weighted sum by one of few units. Wave units are few already."""
    real = [n for n, network in enumerate(networks) if not network.is_complex]
    others = [n for n in range(len(networks)) if n not in real]
    if not real:
        return networks, shares
    total = networks[0]
    if networks[1:]:
        total = average_networks([networks[n] for n in real], [shares[n] for n in real], problem, rmse)
    is_dependent = Dependence.estimate(problem.rows, problem.columns).groups
    max_weights = LIMITS.dependent_weights if is_dependent else LIMITS.weights
    total = compress_network(total, uncertainty, problem.rows, rng, max_weights)
    return [total, *(networks[n] for n in others)], [1.0, *(shares[n] for n in others)]


def _noise(fits: Fits, weights: TrainerWeights, problem: Problem) -> float:
    """The noise variance that an interval allows for. That of a probability has none."""
    if problem.likelihood.known_noise:
        return 0.0
    return sum(
        weight * posterior.noise for name, weight in weights.items() if (posterior := fits[name].uncertainty)
    )


def _correct_intercept(network: ProductNetwork, problem: Problem) -> ProductNetwork:
    shift = problem.likelihood.intercept_correction(problem.rows.sample(LIMITS.rows), network)
    return replace(network, weights=network.weights._replace(offset=network.weights.offset + shift))
