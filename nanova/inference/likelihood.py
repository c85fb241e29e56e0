"""The likelihoods: normal noise, and those of targets with a link.

Every trainer solves weighted least-squares problems. A likelihood turns the targets into such a problem (the
working response), and answers whatever else a trainer needs to know about how targets scatter around a fit.

Those with a link are fitted by iteratively reweighted least squares (Nelder & Wedderburn 1972).
At the linear predictor η = link(mean), a row's working target is η + step, and its working precision is
score / step, where the score is the log likelihood's derivative in η. Any step of the right sign leads to the
same fit. Newton's step would be huge for a row that is far from the fit, so the steps here are shorter there.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.special import exprel, kl_div

from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.column import Column
from nanova.data.links import LOGIT, Link, LogLink
from nanova.data.rows import Rows
from nanova.data.screening.ridge import additive_features, max_ridge_rows
from nanova.data.target_scale import UNSCALED, TargetTransform


class WorkingResponse(NamedTuple):
    """A weighted least-squares problem: target ~ N(f, noise / precision), with one noise variance for all."""

    target: PerRow
    precision: PerRow


@dataclass(frozen=True)
class Likelihood:
    """The normal likelihood, and the base class of all the others.

    Attributes
    ----------
    name
        Identifies the likelihood in reports.
    iterative
        Whether the working response depends on the fit, and so must be recomputed as the fit changes.
    """

    name: ClassVar[str] = "normal"
    iterative: ClassVar[bool] = False

    @property
    def known_noise(self) -> float | None:
        """Noise variance of the working response if the likelihood fixes it, or None if it is estimated."""
        return None

    @property
    def min_noise(self) -> float:
        """Lower bound on the estimated noise variance, however closely a fit matches its rows."""
        return 0.0

    def working_response(self, rows: Rows, f: PerRow | None = None) -> WorkingResponse:
        """Return the least-squares problem that has the same gradient as this likelihood at a given fit.

        Parameters
        ----------
        rows
            The targets and their weights.
        f
            The fit's value at each row. By default, `rows.initial_prediction`.
        """
        return WorkingResponse(rows.y, rows.weight / rows.relative_variance)

    def deviance_residuals(self, rows: Rows, f: PerRow) -> PerRow:
        """Return fit-minus-target residuals on the scale of f. Their squares sum to the weighted deviance."""
        return np.sqrt(rows.weight) * (f - rows.y)

    def fisher_information(self, rows: Rows) -> PerRow:
        """Return the precision that each row is expected to have, before its target is seen."""
        return rows.weight

    def intercept_correction(self, rows: Rows, network: Predictor) -> float:
        """Return the constant to add to a network so that its predicted means average to the targets' mean.

        It is zero here, because least squares already has that property.
        """
        return 0.0


NORMAL = Likelihood()


_MAX_STEP = 6  # In η.
_INTERCEPT_STEPS = 20
# The share of a typical target that is spread over all the rows, so that zeros have a finite logarithm.
_PSEUDO_COUNT = 0.1

_MAX_OVERSHOOT = 1.5  # A step over Newton's step. From 2 on, the iterations could swing ever wider.
_PRECISION_CUTOFF = 7  # The log(target / mean) beyond which a row's precision stops growing.
_DEVIANCE_CUTOFF = 100  # The log(target / mean) beyond which its deviance stops growing.
_KNEES = np.r_[0, np.geomspace(1e-3, 1e2, 21)]  # The candidates, as multiples of the targets' mean.
_MIN_KNEE_GAIN = 5  # The gain in log likelihood that a positive knee needs, if no target is zero.

_PILOT_DEGREE = 3
_PILOT_STEPS = 12
_PILOT_PENALTY = 4.0
_PILOT_INTERCEPT_PENALTY = 0.1


@dataclass(frozen=True)
class GLMLikelihood(Likelihood, ABC):
    """Base class of the likelihoods whose mean is a link's inverse at the linear predictor η.

    Attributes
    ----------
    link
        The link function.
    transform
        Maps a trainer's standardised f to η.
    mean_curvature
        The weighted mean of `curvature` over the rows. Precisions are relative to it.
    """

    iterative: ClassVar[bool] = True
    link: ClassVar[Link]

    transform: TargetTransform = UNSCALED
    mean_curvature: float = 1.0

    @abstractmethod
    def step(self, y: PerRow, mean: PerRow) -> tuple[PerRow, PerRow]:
        """Return each row's step in η, and its precision: the score divided by the step."""

    @abstractmethod
    def curvature(self, mean: PerRow) -> PerRow:
        """Return the Fisher information about η in a row with this mean."""

    @abstractmethod
    def deviance(self, y: PerRow, mean: PerRow) -> PerRow:
        """Return each row's deviance."""

    @abstractmethod
    def latent_variance(self, rows: Rows, eta: PerRow) -> float:
        """Return the variance that the noise has on the scale of η."""

    @abstractmethod
    def target_mean(self, rows: Rows) -> float:
        """Return the weighted mean of the targets, kept away from where the link is infinite."""

    def working_response(self, rows: Rows, f: PerRow | None = None) -> WorkingResponse:
        """Return the least-squares problem of one reweighting iteration."""
        mean = self._mean(rows.initial_prediction if f is None else f)
        step, precision = self.step(rows.y, mean)
        target = self.transform.to_scaled(self.link.link(mean) + step)
        return WorkingResponse(target, precision / self.mean_curvature * rows.weight / rows.relative_variance)

    def deviance_residuals(self, rows: Rows, f: PerRow) -> PerRow:
        """Return the signed square roots of the rows' deviances, on the scale of f."""
        mean = self._mean(f)
        squares = rows.weight * self.deviance(rows.y, mean).clip(0) / self.mean_curvature
        return np.sign(mean - rows.y) * np.sqrt(squares) / self.transform.scale

    def fisher_information(self, rows: Rows) -> PerRow:
        """Return each row's expected precision at its initial prediction."""
        return rows.weight * self.curvature(self._mean(rows.initial_prediction)) / self.mean_curvature

    def intercept_correction(self, rows: Rows, network: Predictor) -> float:
        """Solve for the correction by fixed-point iteration, on the complete rows if they are the majority.

        Shrinking effects or averaging fits on the scale of η biases the means, as the link is not linear.
        """
        complete = rows.complete_cases()
        rows = complete if len(complete) > len(rows) / 2 else rows
        eta = self.transform.to_units(network.predict(rows.x))
        wanted = self.link.link(np.array(self.target_mean(rows)))
        shift = 0.0
        for _ in range(_INTERCEPT_STEPS):
            shift += wanted - self.link.link(np.average(self.link.inverse(eta + shift), weights=rows.weight))
        return float(shift / self.transform.scale)

    def calibrate(self, rows: Rows, eta: PerRow) -> Self:
        """Return a copy whose parameters are estimated from a rough fit.

        The trainers' priors assume a standardised target, so the transform standardises η plus its noise.

        Parameters
        ----------
        rows
            The rows that were fitted.
        eta
            The fit's linear predictor at each of them.
        """
        mean_curvature = float(np.mean(rows.weight * self.curvature(self.link.inverse(eta))))
        # A fold may miss the few rows whose targets differ, and then has nothing to set a scale by.
        scale = np.sqrt(eta.var() + self.latent_variance(rows, eta)) if np.ptp(rows.y) else 1.0
        transform = TargetTransform(float(eta.mean()), float(scale))
        return replace(self, transform=transform, mean_curvature=mean_curvature)

    def _mean(self, f: PerRow) -> PerRow:
        return self.link.inverse(self.transform.to_units(f))


@dataclass(frozen=True)
class Bernoulli(GLMLikelihood):
    """The likelihood of logistic regression, for targets that are 0 or 1."""

    name = "bernoulli"
    link = LOGIT

    @property
    def known_noise(self) -> float:
        """The dispersion of 1, expressed on the scale of f."""
        return 1 / (self.mean_curvature * self.transform.scale**2)

    def step(self, y: PerRow, mean: PerRow) -> tuple[PerRow, PerRow]:
        """Return Newton's step, limited in length, and its precision."""
        precision = np.maximum(self.curvature(mean), np.abs(y - mean) / _MAX_STEP)
        return (y - mean) / precision, precision

    def curvature(self, mean: PerRow) -> PerRow:
        """Return p · (1 − p)."""
        return mean * (1 - mean)

    def deviance(self, y: PerRow, mean: PerRow) -> PerRow:
        """Return twice the log loss."""
        return -2 * np.log(np.where(y > 0, mean, 1 - mean))

    def latent_variance(self, rows: Rows, eta: PerRow) -> float:
        """Return the variance of the logistic distribution."""
        return np.pi**2 / 3

    def target_mean(self, rows: Rows) -> float:
        """Return the share of ones, with a small pseudo-count for each class."""
        return float((rows.weight @ rows.y + _PSEUDO_COUNT) / (rows.weight.sum() + 2 * _PSEUDO_COUNT))


@dataclass(frozen=True)
class Multiplicative(GLMLikelihood):
    """A quasi-likelihood with a log link, whose variance is proportional to mean · (mean + knee).

    Attributes
    ----------
    knee
        Below this mean the variance is like a Poisson distribution's, and above it like a gamma
        distribution's. If it is 0, the working target of all but the highest rows is simply log y.
    pseudo_count
        If some targets are zero, the small value that each of them counts as.
    min_dispersion
        If some targets are zero, a lower bound on variance / mean.
    """

    name = "multiplicative"
    link = LogLink()

    knee: float = 0.0
    pseudo_count: float = 0.0
    min_dispersion: float = 0.0

    @classmethod
    def from_rows(cls, link: LogLink, rows: Rows) -> Self:
        """Return the likelihood that a first fit starts with, allowing for any zeros among the targets.

        Where most targets are zero, the others come in lumps. A fit that has matched each lump with a spike
        must not conclude that there is no noise, hence the lower bound on the dispersion.
        """
        lump = link.median_positive if link.offset else 0.0
        pseudo_count = _PSEUDO_COUNT * lump / len(rows)
        min_dispersion = lump * np.mean(rows.y == 0) ** 2
        return cls(knee=link.offset, pseudo_count=pseudo_count, min_dispersion=min_dispersion)

    @property
    def min_noise(self) -> float:
        """`min_dispersion` at a typical mean, expressed on the scale of f."""
        mean = self.link.inverse(np.array(self.transform.shift))
        dispersion = self.min_dispersion / (mean + self.knee)
        return float(dispersion / (self.mean_curvature * self.transform.scale**2))

    def step(self, y: PerRow, mean: PerRow) -> tuple[PerRow, PerRow]:
        """Return a step along the log ratio of target to mean, and its precision.

        With r = log((y + knee) / (mean + knee)), the score is (y − mean) / (mean + knee) = eʳ − 1, which
        splits into

            step = r / curvature,   precision = curvature · (eʳ − 1) / r

        Where the fit is far too low, r is cut off, and the score grows only linearly in the remainder.
        """
        curvature = self.curvature(mean)
        log_ratio = np.log(y + self.pseudo_count + self.knee) - np.log(mean + self.knee)
        r = log_ratio.clip(max=_PRECISION_CUTOFF)
        step = r / curvature
        # Newton's step is (1 − e⁻ʳ) / curvature. A step that is shortened gets more precision in proportion.
        limit = np.where(r > 0, _MAX_OVERSHOOT * -np.expm1(-r.clip(0)) / curvature, np.inf)
        limit = np.minimum(limit, np.maximum(np.abs(r), _MAX_STEP)).clip(1e-300)
        precision = curvature * exprel(r) * np.maximum(np.abs(step) / limit, 1)
        return step.clip(-limit, limit) + log_ratio - r, precision

    def curvature(self, mean: PerRow) -> PerRow:
        """Return mean² / variance."""
        return mean / (mean + self.knee)

    def deviance(self, y: PerRow, mean: PerRow) -> PerRow:
        """Return the negative binomial deviance, or the gamma deviance if the knee is 0."""
        if self.knee:
            return 2 * (kl_div(y, mean) - kl_div(y + self.knee, mean + self.knee)) / self.knee
        log_ratio = (np.log(y) - np.log(mean)).clip(max=_DEVIANCE_CUTOFF)
        return 2 * (np.expm1(log_ratio) - log_ratio)

    def latent_variance(self, rows: Rows, eta: PerRow) -> float:
        """Return log(1 + the mean squared working residual)."""
        step, precision = self.step(rows.y, self.link.inverse(eta))
        return float(np.log1p(np.average(step**2, weights=rows.weight * precision)))

    def target_mean(self, rows: Rows) -> float:
        """Return the weighted mean plus the pseudo-count."""
        return float(np.average(rows.y, weights=rows.weight)) + self.pseudo_count

    def calibrate(self, rows: Rows, eta: PerRow) -> Self:
        """Choose the knee that maximises the residuals' normal likelihood, and then set the scales."""
        unit = self.target_mean(rows)
        mean = self.link.inverse(eta) / unit
        variances = mean * (mean + _KNEES[:, None])
        dispersions = np.mean(rows.weight * (rows.y / unit - mean) ** 2 / variances, axis=1) + 1e-300
        neg_log_likelihood = len(rows) / 2 * np.log(dispersions) + np.log(variances).sum(axis=1) / 2
        # A knee of 0 is preferred, unless targets of zero rule it out.
        neg_log_likelihood[0] += np.inf if self.pseudo_count else -_MIN_KNEE_GAIN
        knee = float(unit * _KNEES[neg_log_likelihood.argmin()])
        return GLMLikelihood.calibrate(replace(self, knee=knee), rows, eta)


class PilotFit(NamedTuple):
    """A smooth additive GLM with a ridge penalty, which gives the trainers a starting point and a scale.

    Attributes
    ----------
    likelihood
        The likelihood, calibrated by this fit.
    columns
        The inputs.
    train_x
        The rows that were fitted. Their values define the features.
    coefficients
        The intercept, followed by the features' coefficients.
    """

    likelihood: GLMLikelihood
    columns: list[Column]
    train_x: Points
    coefficients: Float[np.ndarray, " 1+features"]

    @classmethod
    def fit(cls, link: Link, rows: Rows, columns: list[Column]) -> Self:
        """Fit a sample of the rows by iteratively reweighted least squares, taking half steps.

        Parameters
        ----------
        link
            A log or logit link. It selects the likelihood.
        rows
            The training rows.
        columns
            The inputs.
        """
        rows = rows.sample(max_ridge_rows(columns, _PILOT_DEGREE))
        likelihood = Multiplicative.from_rows(link, rows) if isinstance(link, LogLink) else Bernoulli()
        features = additive_features(rows.x, rows.x, columns, _PILOT_DEGREE)
        design = np.insert(features, 0, 1, axis=1)
        penalty = np.r_[_PILOT_INTERCEPT_PENALTY, np.full(features.shape[1], _PILOT_PENALTY)]
        prior_mean = np.r_[link.link(np.array(likelihood.target_mean(rows))), np.zeros(features.shape[1])]
        coefficients = prior_mean
        for _ in range(_PILOT_STEPS):
            target, precision = likelihood.working_response(rows, design @ coefficients)
            gram = design.T * precision @ design + np.diag(penalty)
            solution = np.linalg.solve(gram, precision * target @ design + penalty * prior_mean)
            coefficients = (coefficients + solution) / 2
        return cls(likelihood.calibrate(rows, design @ coefficients), columns, rows.x, coefficients)

    def predict(self, x: Points) -> PerRow:
        """Return the fit at these rows, on the trainers' standardised scale."""
        chunks = np.array_split(x, 1 + len(x) // max_ridge_rows(self.columns, _PILOT_DEGREE))
        designs = (additive_features(chunk, self.train_x, self.columns, _PILOT_DEGREE) for chunk in chunks)
        effects = np.concatenate([design @ self.coefficients[1:] for design in designs])
        return self.likelihood.transform.to_scaled(self.coefficients[0] + effects)
