"""How targets scatter about a fit. Every trainer's loss takes its targets and precisions from this."""

from typing import NamedTuple

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.rows import Rows

_DEGREES = 3  # ν, of Student's t.


class Working(NamedTuple):
    """A weighted least-squares problem: target ~ N(f, noise / precision)."""

    target: PerRow
    precision: PerRow


class Likelihood(NamedTuple):
    """Normal noise, or Student's t."""

    heavy_tails: bool

    @property
    def name(self) -> str:
        return "student" if self.heavy_tails else "normal"

    def working(self, rows: Rows) -> Working:
        """The problem before any row's error is known."""
        return Working(rows.y, rows.weight / rows.noise)

    def trust(self, misfit: PerRow, rng: np.random.Generator) -> PerRow:
        """A draw of the factor on each row's precision, given misfit = precision · (target − f)² / noise.

        Student's t is a normal distribution whose precision has such a factor, so that

            trust | f  ~  χ²(ν + 1) / (ν + misfit)
        """
        if not self.heavy_tails:
            return np.ones_like(misfit)
        return rng.chisquare(_DEGREES + 1, len(misfit)) / (_DEGREES + misfit)


NORMAL, STUDENT = Likelihood(heavy_tails=False), Likelihood(heavy_tails=True)
