"""How targets scatter about a fit. Every trainer's loss takes its targets and precisions from this."""

from typing import Any, NamedTuple

from jaxtyping import Float

from nanova.data.rows import Rows

ByRow = Float[Any, " rows"]  # NumPy's array, or JAX's inside a compiled sweep.

_DEGREES = 3  # ν, of Student's t.
N_NORMALS = _DEGREES + 1  # What `trust` needs for each row.


class Working(NamedTuple):
    """A weighted least-squares problem: target ~ N(f, noise / precision)."""

    target: ByRow
    precision: ByRow


class Likelihood(NamedTuple):
    """Normal noise, or Student's t. Both are one type, so that they share a compilation."""

    heavy_tails: bool

    @property
    def name(self) -> str:
        return "student" if self.heavy_tails else "normal"

    def working(self, rows: Rows) -> Working:
        """The problem before any row's error is known."""
        return Working(rows.y, rows.weight)

    def trust(self, misfit: ByRow, normals: Float[Any, "N_NORMALS rows"]) -> ByRow:
        """A draw of the factor on each row's precision, given misfit = precision · (target − f)² / noise.

        Student's t is a normal distribution whose precision has such a factor, so that

            trust | f  ~  χ²(ν + 1) / (ν + misfit)
        """
        drawn = (normals**2).sum(axis=0) / (_DEGREES + misfit)
        return drawn.__array_namespace__().where(self.heavy_tails, drawn, 1)


NORMAL, STUDENT = Likelihood(heavy_tails=False), Likelihood(heavy_tails=True)
