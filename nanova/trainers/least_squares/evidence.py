"""Levenberg–Marquardt steps that alternate with updates of the prior, to raise the evidence (MacKay 1992).

A weight's prior variance is that of its input and degree, times that of its input and unit. With γ the
share of a weight that the rows determine, a group's variance becomes Σ weight² / Σ γ, and the noise variance
Σ residual² / (rows − Σ γ). So the degrees that the function does not use die out, and others are taken in.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import cholesky, lapack, solve_triangular

from nanova.data.rows import Rows
from nanova.inference.levenberg_marquardt import Linearisation, take_step
from nanova.inference.likelihood import NORMAL, Likelihood
from nanova.trainers.hyperparameters import LSQ
from nanova.trainers.least_squares.objective import (
    FeatureArray,
    ProductObjective,
    WeightArray,
    predict_from_features,
)

PerDegree = Float[np.ndarray, "inputs features 2"]  # In the additive unit, and in the products.

_MIN_NOISE = 1e-28
_JITTER = 1e-13


class FeatureBatch(NamedTuple):
    """A sample of rows with their features, in the order in which they were drawn."""

    features: FeatureArray
    rows: Rows
    available: Bool[np.ndarray, "inputs features"]  # The other features are padding.
    fit_order: int
    likelihood: Likelihood = NORMAL

    def take(self, chosen: slice | Bool[np.ndarray, " rows"]) -> Self:
        return self._replace(features=self.features[..., chosen], rows=self.rows.take(chosen))


@dataclass(frozen=True)
class EvidenceFit:
    """Weights, with the variances of their prior and of the noise."""

    weights: WeightArray
    degree_variance: PerDegree
    unit_variance: Float[np.ndarray, "inputs rank"]
    noise: float
    log_evidence: float = -np.inf  # Per row. It has none until the weights have been fitted.

    @classmethod
    def initial(cls, batch: FeatureBatch, rank: int, sign: float) -> Self:
        """The zero function, with constant units. With many inputs, a random product is all spikes."""
        n_inputs, n_features = batch.available.shape
        weights = np.zeros((n_inputs, 1 + n_features, 1 + rank))
        weights[:, 0, 1:] = 1
        weights[0, 0, 1:], weights[0, 0, 0] = sign, -sign * rank
        degree = np.arange(1, n_features + 1)
        variance = batch.available * (degree <= (4 if n_inputs <= 20 else 2)) / n_inputs / degree**2
        return cls(
            weights, variance[..., None] * ([0.01, 1] if rank else [1, 0]), np.ones((n_inputs, rank)), 0.1
        )

    @property
    def rank(self) -> int:
        return self.weights.shape[2] - 1

    @property
    def variance(self) -> WeightArray:
        variance = np.zeros_like(self.weights)
        variance[:, 0, 1:], variance[0, 0, 0] = 1, 100
        variance[:, 1:, 0] = self.degree_variance[..., 0]
        variance[:, 1:, 1:] = self.degree_variance[..., 1:] * self.unit_variance[:, None]
        return variance

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.variance))

    def add_units(self, rank: int, rng: np.random.Generator) -> Self:
        """New units vary where the old ones do, and are a few times as large as the error."""
        n_inputs, size, _ = self.weights.shape
        count = rank - self.rank
        spread = np.sqrt(self.degree_variance.sum(axis=2)) * (self.degree_variance[..., 1] > 0)
        norm = np.linalg.norm(spread, axis=1, keepdims=True) + 1e-300
        new = np.ones((n_inputs, size, count))
        new[:, 1:] = (
            rng.normal(size=(n_inputs, size - 1, count)) * (spread / np.maximum(norm, norm**0.5))[..., None]
        )
        new *= (5 * np.sqrt(self.noise)) ** (1 / n_inputs)
        new[0] *= rng.choice([-1, 1], count)
        unit_variance = np.pad(self.unit_variance, ((0, 0), (0, count)), constant_values=1)
        weights = np.concatenate([self.weights, new], axis=2)
        return replace(self, weights=weights, unit_variance=unit_variance, log_evidence=-np.inf)

    def revive_inputs(self) -> Self:
        """Once a weak input's variance has died out in the products, no new unit can take it up again."""
        variance = self.degree_variance.copy()
        variance[:, :2, 1] = np.maximum(variance[:, :2, 1], LSQ.revival_variance / len(variance)) * (
            variance[:, :2, 1] > 0
        )
        return replace(self, degree_variance=variance)

    def iterate(self, batch: FeatureBatch) -> Iterator[Self]:
        """The estimate after each step, until the evidence stops rising."""
        estimate, damping, history = self, 0.01 * np.sqrt(self.noise), list[float]()
        while len(history) < 6 or max(history[-4:]) > max(history[:-4]) + LSQ.tolerance:
            problem, parameters = estimate._objective(batch)
            residuals, linear = problem.residuals(parameters), Linearisation.at(problem, parameters)
            step = take_step(problem, parameters, residuals, linear, damping)
            parameters, residuals, damping = step or (parameters, residuals, damping)
            yield (estimate := estimate._update_variances(problem, parameters, residuals, linear.gram, batch))
            history.append(estimate.log_evidence)

    def predict(self, batch: FeatureBatch) -> Float[np.ndarray, " rows"]:
        return predict_from_features(self.weights, batch.features, batch.fit_order)

    def sample_deviations(
        self, batch: FeatureBatch, count: int, rng: np.random.Generator
    ) -> list[WeightArray]:
        """Deviations of the weights, drawn from Laplace's approximation: N(0, noise / n · (L Lᵀ)⁻¹)."""
        problem, parameters = self._objective(batch)
        root, _ = _posterior_cholesky(problem, Linearisation.at(problem, parameters).gram)
        normals = rng.normal(scale=np.sqrt(self.noise / problem.n_rows), size=(len(root), count))
        draws = solve_triangular(root, normals, lower=True, trans="T")
        return [problem.weights(draw) - problem.mean for draw in draws.T]

    def _objective(self, batch: FeatureBatch) -> tuple[ProductObjective, np.ndarray]:
        mean = np.zeros_like(self.weights)
        mean[:, 0, 1:] = 1
        followed = batch.likelihood.iterative and self.log_evidence > -np.inf
        working = batch.likelihood.working_response(batch.rows, self.predict(batch) if followed else None)
        problem = ProductObjective(batch.features, working, batch.fit_order, mean, self.variance, self.noise)
        return problem, (self.weights - mean)[problem.free]

    def _update_variances(
        self,
        problem: ProductObjective,
        parameters: np.ndarray,
        residuals: np.ndarray,
        gram: np.ndarray,
        batch: FeatureBatch,
    ) -> Self:
        n_rows, mse = len(residuals), np.mean(residuals**2)
        root, prior = _posterior_cholesky(problem, gram)
        log_evidence = _log_evidence(problem, root, mse + problem.penalty(parameters))
        weights, gamma = problem.weights(parameters), _well_determined_share(problem, root, prior)
        # noise = Σ residual² / (rows − Σ γ). It may fall only slowly, or a fit to few rows would leave its
        # prior before it has found its way.
        noise = max(mse * n_rows / max(n_rows - gamma.sum(), 1), self.noise / 10, _MIN_NOISE)
        noise = batch.likelihood.known_noise or max(noise, batch.likelihood.min_noise)

        squares, gamma = weights[:, 1:] ** 2, gamma[:, 1:]
        used = _reduce_product_units(gamma, np.sum)
        variance = self._next_degree_variance(squares, used)
        unit_variance = _next_unit_variance(squares, gamma, variance)

        # A degree that the residuals call for gets room for the weight that they suggest.
        score, information = _score_tests(problem, parameters, residuals, unit_variance)
        floor = np.minimum(noise / information * np.where(score > LSQ.score_threshold, score, 0.1), 1)
        free = batch.available[..., None] & _free_degrees(used, score, self.rank)
        return type(self)(weights, free * np.clip(variance, floor, 10), unit_variance, noise, log_evidence)

    def _next_degree_variance(self, squares: np.ndarray, used: PerDegree) -> PerDegree:
        """v_b ← (Σ_r weight_br² / u_r + max(decay · v_{b−1}, v_{b+1})) / (Σ_r γ_br + 1)"""
        energy = _reduce_product_units(squares / np.insert(self.unit_variance, 0, 1, axis=1)[:, None], np.sum)
        below = np.pad(self.degree_variance, ((0, 0), (1, 0), (0, 0)), "edge")[:, :-1]
        above = np.pad(self.degree_variance, ((0, 0), (0, 1), (0, 0)))[:, 1:]
        return (energy + np.maximum(LSQ.degree_decay * below, above)) / (used + 1)


def _next_unit_variance(
    squares: np.ndarray, gamma: np.ndarray, degree_variance: PerDegree
) -> Float[np.ndarray, "inputs rank"]:
    """u_r ← (Σ_b weight_br² / v_b + 1) / (Σ_b γ_br + 1)"""
    energy = (squares[..., 1:] / np.maximum(degree_variance[..., 1:], 1e-300)).sum(axis=1)
    return (1 + energy) / (1 + gamma[..., 1:].sum(axis=1))


def _log_evidence(problem: ProductObjective, root: np.ndarray, loss: float) -> float:
    """log evidence / rows = (½ Σ log decay − log det L) / rows − ½ log loss, up to a constant"""
    occam = np.log(problem.decay).sum() / 2 - np.log(root.diagonal()).sum()
    return occam / problem.n_rows - np.log(loss + _MIN_NOISE) / 2


def _well_determined_share(problem: ProductObjective, root: np.ndarray, prior: np.ndarray) -> WeightArray:
    """γ_i = 1 − prior_i · (L Lᵀ)⁻¹_ii. This overwrites L, the root."""
    gamma, inverse = np.zeros_like(problem.mean), lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    gamma[problem.free] = np.clip(1 - prior * np.einsum("ij,ij->j", inverse, inverse), 1e-12, 1)
    return gamma


def _posterior_cholesky(problem: ProductObjective, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cholesky's factor L of the posterior's precision, and the prior's part of its diagonal."""
    prior = problem.decay + _JITTER * gram.diagonal()
    return cholesky(gram.T + np.diag(prior), lower=True, overwrite_a=True, check_finite=False), prior


def _reduce_product_units(
    by_unit: Float[np.ndarray, "inputs features 1+rank"], reduce: Callable[..., np.ndarray]
) -> PerDegree:
    return np.stack([by_unit[..., 0], reduce(by_unit[..., 1:], axis=2, initial=1e-300)], axis=-1)


def _score_tests(
    problem: ProductObjective, parameters: np.ndarray, residuals: np.ndarray, unit_variance: np.ndarray
) -> tuple[PerDegree, PerDegree]:
    """Rao's test of each degree in its best unit, robust to uneven errors; and the information on it.

    score = (Σ c · residual)² / Σ (c · residual)² and information = Σ c², for c a column of the Jacobian.
    """
    cofactors = problem.cofactors(parameters)[:, 1].mT
    features, weighted = problem.features[:, 1:], cofactors * residuals[:, None]
    squares = features**2
    scores = (features @ weighted) ** 2 / (squares @ weighted**2 + 1e-300)
    information = squares @ cofactors**2 * np.insert(unit_variance, 0, 1, axis=1)[:, None] + 1e-300
    return _reduce_product_units(scores, np.max), _reduce_product_units(information, np.max)


def _free_degrees(used: PerDegree, score: PerDegree, rank: int) -> Bool[np.ndarray, "inputs features 2"]:
    """The degrees in use or called for, and two past the last in wide use: every other one may be zero."""
    degree = np.arange(1, used.shape[1] + 1)[:, None]
    last = np.max(
        degree * (used > LSQ.in_use_share * np.array([1, max(rank, 1) ** 0.8])), axis=1, keepdims=True
    )
    return ((degree <= last + 2) | (used > LSQ.in_use_share) | (score > LSQ.score_threshold)) & np.array(
        [True, rank > 0]
    )
