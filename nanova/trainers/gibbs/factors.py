"""One input's factors in the products, and their prior.

    constant[r] ~ N(centre, constant_variance)
    varying[b, r] ~ N(0, feature_variance[b] · unit_variance[r])

The variances are scaled inverse χ², and with enough rows the centre is flat. The scales of the feature
variances share a χ² factor, the input's relevance, so that an idle input can leave the products.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.trainers.hyperparameters import SAMPLING


class Prior(NamedTuple):
    """The variances' degrees of freedom ν, and their scales for a constant and for each feature."""

    freedom: int
    of_constant: float
    of_feature: Float[np.ndarray, " features"]

    @classmethod
    def of(cls, degree: Float[np.ndarray, " features"], n_inputs: int, n_rows: int) -> Self:
        """A product of many factors stays tame only if each is near its centre. With few rows, a prior as
        wide and heavy-tailed as many rows need would let the products fit the noise."""
        scale, rows_per_input = SAMPLING.of_constant * min(1, 5 / n_inputs) ** 2, n_rows / n_inputs
        room = min(1, rows_per_input / SAMPLING.rows_per_input) ** 3
        return cls(
            1 + int(SAMPLING.rows_per_input / 2 / rows_per_input),
            scale,
            room * scale * SAMPLING.of_feature / degree,
        )


class Factors(NamedTuple):
    constant: Float[np.ndarray, " rank"]
    varying: Float[np.ndarray, "features rank"]
    signed: bool  # One input carries the units' signs. Its centre is expected at 0, and the others' at 1.
    centre: float
    constant_variance: float
    feature_variance: Float[np.ndarray, " features"]
    unit_variance: Float[np.ndarray, " rank"]

    @classmethod
    def start(cls, prior: Prior, rank: int, rng: np.random.Generator, *, signed: bool) -> Self:
        """Factors near one, or with alternating signs, so that the products begin as the zero function."""
        constant = (-1) ** np.arange(rank) / np.sqrt(rank) if signed else np.ones(rank)
        varying = 0.1 * rng.normal(size=(len(prior.of_feature), rank)) * np.sqrt(prior.of_feature)[:, None]
        variance = 1 / rank if signed else prior.of_constant
        return cls(
            constant, varying * constant, signed, 1.0 - signed, variance, prior.of_feature, np.ones(rank)
        )

    def with_new_prior(self, prior: Prior, rng: np.random.Generator) -> Self:
        """Draw the centre and the variances, each given the others.

        variance ~ (ν · scale + Σ weight²) / χ²(ν + the number of weights)
        """
        (n_features, rank), squares, freedom = self.varying.shape, self.varying**2, prior.freedom
        scale, centre = self._relevance(prior, rng) * prior.of_feature, self._centre(prior, rng)
        of_constant = freedom * prior.of_constant + ((self.constant - centre) ** 2).sum()
        of_feature = freedom * scale + squares @ (1 / self.unit_variance)
        feature_variance = of_feature / rng.chisquare(freedom + rank, n_features)
        of_unit = freedom + (1 / feature_variance) @ squares
        return self._replace(
            centre=centre,
            constant_variance=of_constant / rng.chisquare(freedom + rank),
            feature_variance=feature_variance,
            unit_variance=of_unit / rng.chisquare(freedom + n_features, rank),
        )

    def _relevance(self, prior: Prior, rng: np.random.Generator) -> float:
        """relevance ~ χ²(ν · features + 1) / (1 + ν · Σ_b scale_b / variance_b)"""
        ratios = prior.of_feature / self.feature_variance
        return rng.chisquare(prior.freedom * len(ratios) + 1) / (1 + prior.freedom * ratios.sum())

    def _centre(self, prior: Prior, rng: np.random.Generator) -> float:
        """centre ~ N(h / Λ, 1 / Λ),   Λ = rank / variance + pull,   h = Σ_r constant_r / variance + pull · m

        The prior's mean is m, and its precision is the pull.
        """
        pull = (prior.freedom - 1) / prior.of_constant
        precision = len(self.constant) / self.constant_variance + pull
        information = self.constant.sum() / self.constant_variance + pull * (not self.signed)
        return rng.normal(information / precision, precision**-0.5)
