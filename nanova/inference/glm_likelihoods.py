"""The likelihoods of targets with a link, as iteratively reweighted least squares (Nelder & Wedderburn 1972).

At η = link(mean), a row's working target is η + step, and its precision is gradient / step. Any step of the
right sign leads to the same fit. Newton's would be huge for a row that the fit finds surprising, so these are
shorter there.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import exprel, kl_div

from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.column import Column
from nanova.data.links import LOGIT, Link, LogLink
from nanova.data.rows import Rows
from nanova.data.screening.ridge import additive_features, max_ridge_rows
from nanova.data.target_scale import UNSCALED, TargetTransform
from nanova.inference.likelihood import Likelihood, WorkingResponse

_LONGEST_STEP = 6  # In log-odds.
_PILOT_DEGREE, _PILOT_STEPS, _PILOT_PENALTY = 3, 12, 4.0
_KNEES = np.geomspace(1e-3, 1e2, 21)  # As multiples of the targets' mean.
_OVERSHOOT = 1.5  # Of a step, beyond Newton's. From 2 on, the rounds could swing ever wider.
_FAR = 7  # The log of a target over its mean, beyond which its precision stops growing.
_RUINOUS = 100  # The same, beyond which its deviance does.
_BALANCING_STEPS = 20
_FAINT = 0.1  # Of a typical target, shared among all the rows. It keeps the log of a stretch of zeros finite.
_CLEAR = 5  # The gain in log likelihood that a knee needs, if no target is zero.


@dataclass(frozen=True)
class GLMLikelihood(Likelihood, ABC):
    iterative: ClassVar[bool] = True
    link: ClassVar[Link]

    transform: TargetTransform = UNSCALED  # From a trainer's f to η.
    typical: float = 1.0  # The rows' mean curvature. Precisions are relative to it.

    @abstractmethod
    def step(self, y: PerRow, mean: PerRow) -> tuple[PerRow, PerRow]:
        """The step in η, and the gradient of the log likelihood divided by it."""

    @abstractmethod
    def curvature(self, mean: PerRow) -> PerRow:
        """Fisher's information on η."""

    @abstractmethod
    def deviance(self, y: PerRow, mean: PerRow) -> PerRow: ...

    @abstractmethod
    def variance(self, rows: Rows, eta: PerRow) -> float:
        """What the noise adds to the variance of η, for the scale on which a trainer's priors are set."""

    @property
    def robust_version(self) -> Self:
        return self

    def working_response(self, rows: Rows, f: PerRow | None = None) -> WorkingResponse:
        eta = self.transform.to_units(rows.initial_prediction if f is None else f)
        step, slope = self.step(rows.y, mean := self.link.inverse(eta))
        target = self.transform.to_scaled(self.link.link(mean) + step)
        return WorkingResponse(target, slope / self.typical * rows.weight / rows.relative_variance)

    def deviance_residuals(self, rows: Rows, f: PerRow) -> PerRow:
        mean = self.link.inverse(self.transform.to_units(f))
        squares = rows.weight * self.deviance(rows.y, mean).clip(0) / self.typical
        return np.sign(mean - rows.y) * np.sqrt(squares) / self.transform.scale

    def fisher_information(self, rows: Rows) -> PerRow:
        return (
            rows.weight
            * self.curvature(self.link.inverse(self.transform.to_units(rows.initial_prediction)))
            / self.typical
        )

    def intercept_correction(self, rows: Rows, network: Predictor) -> float:
        """Shrunken effects, and a mean of several fits, fall short once they are bent by the link."""
        complete = rows.complete_cases()
        rows = complete if len(complete) > len(rows) / 2 else rows
        eta, shift = self.transform.to_units(network.predict(rows.x)), 0.0
        wanted = self.link.link(np.array(self.mean_of(rows)))
        for _ in range(_BALANCING_STEPS):
            shift += wanted - self.link.link(np.average(self.link.inverse(eta + shift), weights=rows.weight))
        return float(shift / self.transform.scale)

    @abstractmethod
    def mean_of(self, rows: Rows) -> float:
        """The targets' mean, kept away from where the link is infinite."""

    def suited_to(self, rows: Rows, eta: PerRow) -> Self:
        """The likelihood with its scales set by a rough fit to these rows."""
        centre, typical = eta.mean(), float(np.mean(rows.weight * self.curvature(self.link.inverse(eta))))
        # A fold may miss the few rows whose targets differ, and then has nothing to set a scale by.
        scale = np.sqrt(eta.var() + self.variance(rows, eta)) if np.ptp(rows.y) else 1.0
        return replace(self, transform=TargetTransform(float(centre), float(scale)), typical=typical)


@dataclass(frozen=True)
class Bernoulli(GLMLikelihood):
    name = "bernoulli"
    link = LOGIT

    @property
    def known_noise(self) -> float:
        return 1 / (self.typical * self.transform.scale**2)

    def step(self, y: PerRow, mean: PerRow) -> tuple[PerRow, PerRow]:
        slope = np.maximum(self.curvature(mean), np.abs(y - mean) / _LONGEST_STEP)
        return (y - mean) / slope, slope

    def curvature(self, mean: PerRow) -> PerRow:
        return mean * (1 - mean)

    def deviance(self, y: PerRow, mean: PerRow) -> PerRow:
        return -2 * np.log(np.where(y > 0, mean, 1 - mean))

    def mean_of(self, rows: Rows) -> float:
        return float((rows.weight @ rows.y + _FAINT) / (rows.weight.sum() + 2 * _FAINT))

    def variance(self, rows: Rows, eta: PerRow) -> float:
        """That of the logistic distribution."""
        return np.pi**2 / 3


@dataclass(frozen=True)
class Multiplicative(GLMLikelihood):
    """A quasi-likelihood with a variance in proportion to mean · (mean + knee).

    Below the knee it is like Poisson's, and above it like a gamma distribution's. Without a knee, the working
    target of all but the highest rows is simply log y.
    """

    name = "multiplicative"
    link = LogLink()

    knee: float = 0.0
    # If some targets are zero: what each counts as, and the least variance over the mean.
    zero: float = 0.0
    lumpiness: float = 0.0

    @classmethod
    def of(cls, link: LogLink, rows: Rows) -> Self:
        """Where most targets are zero, the others come in lumps. A fit that has met each of those by a spike
        must not conclude that there is no noise."""
        lump = link.median_positive if link.offset else 0.0
        return cls(
            knee=link.offset, zero=_FAINT * lump / len(rows), lumpiness=lump * np.mean(rows.y == 0) ** 2
        )

    @property
    def min_noise(self) -> float:
        usual = self.link.inverse(np.array(self.transform.shift))
        return float(self.lumpiness / (usual + self.knee) / (self.typical * self.transform.scale**2))

    def mean_of(self, rows: Rows) -> float:
        return float(np.average(rows.y, weights=rows.weight)) + self.zero

    def step(self, y: PerRow, mean: PerRow) -> tuple[PerRow, PerRow]:
        """The gradient is (y − mean) / (mean + knee). For a fit that is far too low, it grows only slowly."""
        curvature, ratio = self.curvature(mean), np.log(y + self.zero + self.knee) - np.log(mean + self.knee)
        near = ratio.clip(max=_FAR)
        step, slope = near / curvature, curvature * exprel(near)
        longest = np.where(near > 0, _OVERSHOOT * -np.expm1(-near.clip(0)) / curvature, np.inf)
        longest = np.minimum(longest, np.maximum(np.abs(near), _LONGEST_STEP)).clip(1e-300)
        return step.clip(-longest, longest) + ratio - near, slope * np.maximum(np.abs(step) / longest, 1)

    def curvature(self, mean: PerRow) -> PerRow:
        return mean / (mean + self.knee)

    def deviance(self, y: PerRow, mean: PerRow) -> PerRow:
        if self.knee:  # The negative binomial distribution's.
            return 2 * (kl_div(y, mean) - kl_div(y + self.knee, mean + self.knee)) / self.knee
        ratio = (np.log(y) - np.log(mean)).clip(max=_RUINOUS)
        return 2 * (np.expm1(ratio) - ratio)

    def variance(self, rows: Rows, eta: PerRow) -> float:
        step, slope = self.step(rows.y, self.link.inverse(eta))
        return float(np.log1p(np.average(step**2, weights=rows.weight * slope)))

    def suited_to(self, rows: Rows, eta: PerRow) -> Self:
        """The knee is the one under which the sizes of the errors are likeliest."""
        unit = self.mean_of(rows)
        mean, y, knees = self.link.inverse(eta) / unit, rows.y / unit, np.r_[0, _KNEES]
        variances = mean * (mean + knees[:, None])
        misfit = np.mean(rows.weight * (y - mean) ** 2 / variances, axis=1) + 1e-300
        surprise = len(y) / 2 * np.log(misfit) + np.log(variances).sum(axis=1) / 2
        surprise[0] += np.inf if self.zero else -_CLEAR
        return GLMLikelihood.suited_to(replace(self, knee=float(unit * knees[surprise.argmin()])), rows, eta)


class PilotFit(NamedTuple):
    """A smooth additive fit on the link's scale, which the trainers start from."""

    likelihood: GLMLikelihood
    columns: list[Column]
    seen: Points
    weights: np.ndarray  # The intercept, and then those of the features.

    @classmethod
    def fit(cls, link: Link, rows: Rows, columns: list[Column]) -> Self:
        rows = rows.sample(max_ridge_rows(columns, _PILOT_DEGREE))
        likelihood = Multiplicative.of(link, rows) if isinstance(link, LogLink) else Bernoulli()
        design = np.insert(additive_features(rows.x, rows.x, columns, _PILOT_DEGREE), 0, 1, axis=1)
        start = np.zeros(design.shape[1])
        start[0] = link.link(np.array(likelihood.mean_of(rows)))
        weights, penalty = start, np.r_[0.1, np.full(len(start) - 1, _PILOT_PENALTY)]
        for _ in range(_PILOT_STEPS):
            target, precision = likelihood.working_response(rows, design @ weights)
            gram = design.T * precision @ design + np.diag(penalty)
            weights = (weights + np.linalg.solve(gram, precision * target @ design + penalty * start)) / 2
        return cls(likelihood.suited_to(rows, design @ weights), columns, rows.x, weights)

    def predict(self, x: Points) -> PerRow:
        """On the trainers' scale."""
        chunks = np.array_split(x, 1 + len(x) // max_ridge_rows(self.columns, _PILOT_DEGREE))
        parts = [
            additive_features(part, self.seen, self.columns, _PILOT_DEGREE) @ self.weights[1:]
            for part in chunks
        ]
        return self.likelihood.transform.to_scaled(self.weights[0] + np.concatenate(parts))
