"""Fits a product network by least squares, while tuning its prior to raise the evidence (MacKay 1992).

Each Levenberg–Marquardt step on the weights is followed by an update of the variances. A weight's prior
variance is v_b · u_r: that of its input and degree b, times that of its input and unit r. With γ the share of
a weight that the rows determine, the variance of a group of weights and that of the noise become

    Σ weight² / Σ γ   and   Σ residual² / (rows − Σ γ)

So the degrees that the function does not use die out. Score tests take in others that the residuals call for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import cholesky, lapack, solve_triangular

from nanova.base.protocols import PerRow, RowMask
from nanova.data.rows import Rows
from nanova.inference.levenberg_marquardt import Linearisation, Parameters, take_step
from nanova.inference.likelihood import NORMAL, Likelihood
from nanova.trainers.hyperparameters import LSQ
from nanova.trainers.least_squares.objective import (
    FeatureArray,
    ProductObjective,
    WeightArray,
    predict_from_features,
)

PerDegree = Float[np.ndarray, "inputs features 2"]  # In the additive part, and in the products.

_OFFSET_VARIANCE = 100
_MIN_NOISE = 1e-28
_JITTER = 1e-13
_PATIENCE = 4  # The steps over which the evidence must rise.


class FeatureBatch(NamedTuple):
    """A sample of rows with their features, in the order in which they were drawn.

    Attributes
    ----------
    features, rows
        The features at each row, and the rows themselves.
    available
        Which features each input has. The others are padding.
    fit_order
        The most inputs in an interaction.
    likelihood
        The distribution of the targets.
    """

    features: FeatureArray
    rows: Rows
    available: Bool[np.ndarray, "inputs features"]
    fit_order: int
    likelihood: Likelihood = NORMAL

    def take(self, chosen: slice | RowMask) -> Self:
        """Return the batch of the chosen rows."""
        return self._replace(features=self.features[..., chosen], rows=self.rows.take(chosen))


@dataclass(frozen=True)
class EvidenceFit:
    """A network's weights, with the variances of their prior and of the noise.

    Attributes
    ----------
    weights
        In the layout that `objective` describes.
    degree_variance, unit_variance
        The two factors v_b and u_r of a weight's prior variance. In the additive part, u is 1.
    noise
        The noise variance.
    log_evidence
        Per row, and up to a constant. It is −∞ until the weights have been fitted.
    """

    weights: WeightArray
    degree_variance: PerDegree
    unit_variance: Float[np.ndarray, "inputs rank"]
    noise: float
    log_evidence: float = -np.inf

    @classmethod
    def initial(cls, batch: FeatureBatch, rank: int, sign: float) -> Self:
        """Start at the zero function, with `rank` units that equal `sign` and an offset that cancels them.

        Random units would be a poor start, because a random product of many inputs is all spikes.
        """
        n_inputs, n_features = batch.available.shape
        weights = np.zeros((n_inputs, 1 + n_features, 1 + rank))
        weights[:, 0, 1:] = 1
        weights[0, 0, 1:] = sign
        weights[0, 0, 0] = -sign * rank
        degree = np.arange(1, n_features + 1)
        variance = batch.available * (degree <= (4 if n_inputs <= 20 else 2)) / n_inputs / degree**2
        shares = [0.01, 1] if rank else [1, 0]  # Of the additive part, and of the products.
        return cls(weights, variance[..., None] * shares, np.ones((n_inputs, rank)), noise=0.1)

    @property
    def rank(self) -> int:
        """The number of units."""
        return self.weights.shape[2] - 1

    @property
    def variance(self) -> WeightArray:
        """The prior variance of each weight."""
        variance = np.zeros_like(self.weights)
        variance[0, 0, 0] = _OFFSET_VARIANCE
        variance[:, 0, 1:] = 1
        variance[:, 1:, 0] = self.degree_variance[..., 0]
        variance[:, 1:, 1:] = self.degree_variance[..., 1:] * self.unit_variance[:, None]
        return variance

    @property
    def n_parameters(self) -> int:
        """The number of weights that are free to move."""
        return int(np.count_nonzero(self.variance))

    def add_units(self, rank: int, rng: np.random.Generator) -> Self:
        """Add random units up to `rank`. They vary where the old ones do, and are a few times the error."""
        n_inputs, size, _ = self.weights.shape
        count = rank - self.rank
        spread = np.sqrt(self.degree_variance.sum(axis=2)) * (self.degree_variance[..., 1] > 0)
        norm = np.linalg.norm(spread, axis=1, keepdims=True) + 1e-300
        spread /= np.maximum(norm, norm**0.5)
        new = np.ones((n_inputs, size, count))
        new[:, 1:] = rng.normal(size=(n_inputs, size - 1, count)) * spread[..., None]
        new *= (5 * np.sqrt(self.noise)) ** (1 / n_inputs)
        new[0] *= rng.choice([-1, 1], count)
        unit_variance = np.pad(self.unit_variance, ((0, 0), (0, count)), constant_values=1)
        weights = np.concatenate([self.weights, new], axis=2)
        return replace(self, weights=weights, unit_variance=unit_variance, log_evidence=-np.inf)

    def revive_inputs(self) -> Self:
        """Raise the variances of each input's first two degrees in the products, unless they are zero.

        Once a weak input's variance has died out there, no new unit could take it up again.
        """
        variance = self.degree_variance.copy()
        lowest = variance[:, :2, 1]
        variance[:, :2, 1] = np.maximum(lowest, LSQ.revival_variance / len(variance)) * (lowest > 0)
        return replace(self, degree_variance=variance)

    def iterate(self, batch: FeatureBatch) -> Iterator[Self]:
        """Yield the fit after each step, until the evidence stops rising."""
        fit = self
        damping = 0.01 * np.sqrt(self.noise)
        history: list[float] = []
        while len(history) < 6 or max(history[-_PATIENCE:]) > max(history[:-_PATIENCE]) + LSQ.tolerance:
            objective, parameters = fit._objective(batch)
            residuals = objective.residuals(parameters)
            linear = Linearisation.at(objective, parameters)
            step = take_step(objective, parameters, residuals, linear, damping)
            parameters, residuals, damping = step or (parameters, residuals, damping)
            fit = fit._update_variances(objective, parameters, residuals, linear.gram, batch)
            history.append(fit.log_evidence)
            yield fit

    def predict(self, batch: FeatureBatch) -> PerRow:
        """Evaluate the network at the batch's rows."""
        return predict_from_features(self.weights, batch.features, batch.fit_order)

    def sample_deviations(
        self, batch: FeatureBatch, count: int, rng: np.random.Generator
    ) -> list[WeightArray]:
        """Draw `count` deviations of the weights from Laplace's approximation, N(0, noise / n · (L Lᵀ)⁻¹)."""
        objective, parameters = self._objective(batch)
        root, _ = _posterior_cholesky(objective, Linearisation.at(objective, parameters).gram)
        normals = rng.normal(scale=np.sqrt(self.noise / objective.n_rows), size=(len(root), count))
        draws = solve_triangular(root, normals, lower=True, trans="T")
        return [objective.weights(draw) - objective.mean for draw in draws.T]

    def _objective(self, batch: FeatureBatch) -> tuple[ProductObjective, Parameters]:
        """Return the least-squares problem under this prior, and these weights as its parameters."""
        mean = np.zeros_like(self.weights)
        mean[:, 0, 1:] = 1
        f = self.predict(batch) if batch.likelihood.iterative and self.log_evidence > -np.inf else None
        working = batch.likelihood.working_response(batch.rows, f)
        loss = ProductObjective(batch.features, working, batch.fit_order, mean, self.variance, self.noise)
        return loss, (self.weights - mean)[loss.free]

    def _update_variances(
        self,
        objective: ProductObjective,
        parameters: Parameters,
        residuals: PerRow,
        gram: np.ndarray,
        batch: FeatureBatch,
    ) -> Self:
        """Return the fit with these parameters, and with the variances that they suggest."""
        n_rows = len(residuals)
        mse = np.mean(residuals**2)
        root, prior = _posterior_cholesky(objective, gram)
        # log evidence / rows = (½ Σ log decay − log det L) / rows − ½ log loss
        occam = np.log(objective.decay).sum() / 2 - np.log(root.diagonal()).sum()
        log_evidence = occam / n_rows - np.log(mse + objective.penalty(parameters) + _MIN_NOISE) / 2

        # γ_i = 1 − prior_i · (L Lᵀ)⁻¹_ii
        inverse, _ = lapack.dtrtri(root, lower=True, overwrite_c=True)
        gamma = np.zeros_like(self.weights)
        gamma[objective.free] = np.clip(1 - prior * np.einsum("ij,ij->j", inverse, inverse), 1e-12, 1)

        # noise = Σ residual² / (rows − Σ γ). It may fall only slowly, or a fit to few rows would leave its
        # prior before it has found its way.
        noise = max(mse * n_rows / max(n_rows - gamma.sum(), 1), self.noise / 10, _MIN_NOISE)
        noise = batch.likelihood.known_noise or max(noise, batch.likelihood.min_noise)

        weights = objective.weights(parameters)
        squares = weights[:, 1:] ** 2
        used = _reduce_units(gamma[:, 1:], np.sum)
        variance = self._next_degree_variance(squares, used)
        # u_r ← (Σ_b weight_br² / v_b + 1) / (Σ_b γ_br + 1)
        unit_sums = (squares[..., 1:] / np.maximum(variance[..., 1:], 1e-300)).sum(axis=1)
        unit_variance = (1 + unit_sums) / (1 + gamma[:, 1:, 1:].sum(axis=1))

        # A degree that the residuals call for gets room for the weight that they suggest.
        score, information = _score_tests(objective, parameters, residuals, unit_variance)
        floor = np.minimum(noise / information * np.where(score > LSQ.score_threshold, score, 0.1), 1)
        free = batch.available[..., None] & _free_degrees(used, score, self.rank)
        return type(self)(weights, free * np.clip(variance, floor, 10), unit_variance, noise, log_evidence)

    def _next_degree_variance(self, squares: np.ndarray, used: PerDegree) -> PerDegree:
        """v_b ← (Σ_r weight_br² / u_r + max(decay · v_{b−1}, v_{b+1})) / (Σ_r γ_br + 1)"""
        sums = _reduce_units(squares / np.insert(self.unit_variance, 0, 1, axis=1)[:, None], np.sum)
        below = np.pad(self.degree_variance, ((0, 0), (1, 0), (0, 0)), "edge")[:, :-1]
        above = np.pad(self.degree_variance, ((0, 0), (0, 1), (0, 0)))[:, 1:]
        return (sums + np.maximum(LSQ.degree_decay * below, above)) / (used + 1)


def _posterior_cholesky(objective: ProductObjective, gram: np.ndarray) -> tuple[np.ndarray, Parameters]:
    """Return the Cholesky factor L of the posterior precision, and the prior's part of its diagonal."""
    prior = objective.decay + _JITTER * gram.diagonal()
    return cholesky(gram.T + np.diag(prior), lower=True, overwrite_a=True, check_finite=False), prior


def _reduce_units(by_unit: np.ndarray, reduce: Callable[..., np.ndarray]) -> PerDegree:
    """Keep the additive part's entry, and reduce those of the products' units to one."""
    return np.stack([by_unit[..., 0], reduce(by_unit[..., 1:], axis=2, initial=1e-300)], axis=-1)


def _score_tests(
    objective: ProductObjective, parameters: Parameters, residuals: PerRow, unit_variance: np.ndarray
) -> tuple[PerDegree, PerDegree]:
    """Return Rao's score statistic for each degree in its best unit, and the information about its weight.

    For a column c of the Jacobian they are (Σ c · residual)² / Σ (c · residual)², which is robust to unequal
    noise variances, and u_r · Σ c².
    """
    cofactors = objective.cofactors(parameters)[:, 1].mT
    features = objective.features[:, 1:]
    weighted = cofactors * residuals[:, None]
    squares = features**2
    scores = (features @ weighted) ** 2 / (squares @ weighted**2 + 1e-300)
    information = squares @ cofactors**2 * np.insert(unit_variance, 0, 1, axis=1)[:, None] + 1e-300
    return _reduce_units(scores, np.max), _reduce_units(information, np.max)


def _free_degrees(used: PerDegree, score: PerDegree, rank: int) -> Bool[np.ndarray, "inputs features 2"]:
    """Mark the degrees that are in use or called for, and all up to two past the last that is in wide use.

    It takes two, because every other weight of an even or odd function is zero.
    """
    degree = np.arange(1, used.shape[1] + 1)[:, None]
    is_in_wide_use = used > LSQ.in_use_share * np.array([1, max(rank, 1) ** 0.8])
    last = np.max(degree * is_in_wide_use, axis=1, keepdims=True)
    is_free = (degree <= last + 2) | (used > LSQ.in_use_share) | (score > LSQ.score_threshold)
    return is_free & np.array([True, rank > 0])
