"""How targets scatter about a fit. A trainer knows nothing else of them than what a likelihood says."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from nanova.base.protocols import PerRow, Predictor
from nanova.data.rows import Rows

_DEGREES = 3  # ν, of Student's t.


class WorkingResponse(NamedTuple):
    """A weighted least-squares problem: target ~ N(f, noise / precision)."""

    target: PerRow
    precision: PerRow


@dataclass(frozen=True)
class Likelihood:
    """Normal noise."""

    name: ClassVar[str] = "normal"
    heavy_tails: ClassVar[bool] = False
    iterative: ClassVar[bool] = False  # Whether the working problem changes with the fit.

    @property
    def known_noise(self) -> float | None:
        """The working problem's, if it is known and must not be estimated."""
        return None

    @property
    def min_noise(self) -> float:
        """What it cannot be below, however closely a fit meets its rows."""
        return 0.0

    @property
    def robust_version(self) -> "Likelihood":
        """Its counterpart for rows with wrong entries, or itself if there is none."""
        return STUDENT

    def working_response(self, rows: Rows, f: PerRow | None = None) -> WorkingResponse:
        """The problem whose gradient is the likelihood's at the fit f, or else at the rows' `guess`."""
        return WorkingResponse(rows.y, rows.weight / rows.relative_variance)

    def deviance_residuals(self, rows: Rows, f: PerRow) -> PerRow:
        """Errors on the scale of f, whose sum of squares is the weighted deviance."""
        return np.sqrt(rows.weight) * (f - rows.y)

    def fisher_information(self, rows: Rows) -> PerRow:
        """The precision that each row is expected to have, before its target is seen."""
        return rows.weight

    def intercept_correction(self, rows: Rows, network: Predictor) -> float:
        """What must be added to a fit, for its means to add up to the targets. Least squares sees to that."""
        return 0.0

    def robust_weights(self, misfit: PerRow, rng: np.random.Generator) -> PerRow:
        """A draw of the factor on each row's precision, given misfit = precision · (target − f)² / noise."""
        return np.ones_like(misfit)


class Student(Likelihood):
    name = "student"
    heavy_tails = True

    def robust_weights(self, misfit: PerRow, rng: np.random.Generator) -> PerRow:
        """Student's t is a normal distribution whose precision has a factor, and

        trust | f  ~  χ²(ν + 1) / (ν + misfit)
        """
        return rng.chisquare(_DEGREES + 1, len(misfit)) / (_DEGREES + misfit)


NORMAL, STUDENT = Likelihood(), Student()
