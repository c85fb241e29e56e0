"""The likelihood interface, with its normal and Student's t versions.

Every trainer solves weighted least-squares problems. A likelihood turns the targets into such a problem (the
working response), and answers whatever else a trainer needs to know about how targets scatter around a fit.
Likelihoods with a link function are in `glm_likelihoods`.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from nanova.base.protocols import PerRow, Predictor
from nanova.data.rows import Rows

_STUDENT_DEGREES_OF_FREEDOM = 3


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
    heavy_tails
        Whether `robust_weights` discounts outliers.
    iterative
        Whether the working response depends on the fit, and so must be recomputed as the fit changes.
    """

    name: ClassVar[str] = "normal"
    heavy_tails: ClassVar[bool] = False
    iterative: ClassVar[bool] = False

    @property
    def known_noise(self) -> float | None:
        """Noise variance of the working response if the likelihood fixes it, or None if it is estimated."""
        return None

    @property
    def min_noise(self) -> float:
        """Lower bound on the estimated noise variance, however closely a fit matches its rows."""
        return 0.0

    @property
    def robust_version(self) -> "Likelihood":
        """The likelihood to use if the targets hold outliers. It is this one if there is no such version."""
        return STUDENT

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

    def robust_weights(self, misfit: PerRow, rng: np.random.Generator) -> PerRow:
        """Draw a factor for each row's precision, as one step of a Gibbs sampler.

        Parameters
        ----------
        misfit
            The squared standardised residuals, precision · (target − f)² / noise.
        rng
            Source of the draws.

        Returns
        -------
        ndarray
            The factors. They are all 1 unless the likelihood has heavy tails.
        """
        return np.ones_like(misfit)


class Student(Likelihood):
    """Student's t likelihood: a normal one in which each row's precision has a random factor."""

    name = "student"
    heavy_tails = True

    def robust_weights(self, misfit: PerRow, rng: np.random.Generator) -> PerRow:
        """Draw each factor from its conditional distribution, χ²(ν + 1) / (ν + misfit)."""
        nu = _STUDENT_DEGREES_OF_FREEDOM
        return rng.chisquare(nu + 1, len(misfit)) / (nu + misfit)


NORMAL = Likelihood()
STUDENT = Student()
