"""Ordered samples of one quantity, and the few components that they are made of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from nanova.base.defaults import WHOLE_CURVE
from nanova.base.errors import DataError
from nanova.base.protocols import PerRow
from nanova.data import cells
from nanova.data.dataset import Column, Samples
from nanova.data.targets import is_round_off
from nanova.io import limits

FAINT = 0.01  # A sample with less than this share of the largest variance holds no real variance.
_FILLING_STEPS, _FILLING_RANK = 10, 12
_FEWEST_SMOOTHED, _ORDER, _PENALTIES = 20, 3, np.r_[0, np.geomspace(1e-2, 1e10, 37)]

Table = Float[np.ndarray, "rows samples"]


def samples_of(given: Sequence[pd.Series], units: Mapping[str, str]) -> Samples:
    if len(given) < 2:
        raise DataError("A curve needs several targets: a column for each of its samples, in their order.")
    columns = [Column(str(one.name), cells.unit_of(one) or units.get(str(one.name))) for one in given]
    if any(column.name == WHOLE_CURVE for column in columns):
        raise DataError(f"A sample is called {WHOLE_CURVE!r}, which stands for the whole curve. Rename it.")
    return Samples(columns, values_of(given, columns))


def values_of(given: Sequence[pd.Series], columns: Sequence[Column]) -> Table:
    values = cells.matrix(given, columns)
    return np.where(np.isfinite(values), values, np.nan)


class Components(NamedTuple):
    """values ≈ means + scores @ loadings, by a principal component analysis.

    Each sample is scaled by its own deviation, so that the components serve the quiet ones as well as the
    loud ones. The faint ones are not blown up.
    """

    means: Float[np.ndarray, " samples"]
    scales: Float[np.ndarray, " samples"]
    directions: Float[np.ndarray, "components samples"]  # Orthonormal, the strongest first.
    sizes: Float[np.ndarray, " components"]  # The standard deviations of the scores.

    @classmethod
    def of(cls, values: Table, weight: PerRow) -> Self:
        known = ~np.isnan(values)
        if (counts := known.sum(axis=0)).min() < limits.MIN_ROWS:
            raise DataError(
                f"Too few rows: sample {counts.argmin() + 1} of the curve has a value in {counts.min()}, and "
                f"a fit needs at least {limits.MIN_ROWS}. Add rows, or leave that column out."
            )
        filled, root = _interpolated(values), np.sqrt(weight / weight.sum())[:, None]
        if (constant := is_round_off(filled)).all():
            raise DataError("The curve is the same in every row, so there is nothing to explain.")
        means = np.average(filled, 0, weight)
        variances = np.average((filled - means) ** 2, 0, weight) * ~constant
        scales = np.sqrt(variances + FAINT * variances.max())
        standard = (filled - means) / scales * ~constant
        if not known.all():
            standard = _refilled(standard, known, root) * ~constant
            standard -= (shift := np.average(standard, 0, weight))
            means = means + shift * scales
        _, sizes, directions = np.linalg.svd(root * standard, full_matrices=False)
        signs = np.where(directions.sum(axis=1) < 0, -1, 1)[:, None]
        return cls(means, scales, signs * directions * ~constant, sizes)

    def scores(self, values: Table, count: int) -> Float[np.ndarray, "rows count"]:
        """A row with blanks gets the likeliest scores, given its other samples."""
        standard, directions = (values - self.means) / self.scales, self.directions[:count]
        scores = np.nan_to_num(standard) @ directions.T
        noise = np.sum(self.sizes[count:] ** 2) / len(self.means) + 1e-12
        for row in np.flatnonzero(np.isnan(values).any(axis=1)):
            seen = directions[:, known := ~np.isnan(values[row])]
            gram = seen @ seen.T + np.diag(noise / (self.sizes[:count] ** 2 + 1e-24))
            scores[row] = np.linalg.solve(gram, seen @ standard[row, known])
        return scores

    def loadings(self, count: int) -> Float[np.ndarray, "count samples"]:
        return self.directions[:count] * self.scales


def smoothed(
    values: Float[np.ndarray, "curves samples"], errors: np.ndarray
) -> Float[np.ndarray, "curves samples"]:
    """Whittaker's smoother, with the penalty that Mallows's Cp chooses for each curve.

    The errors of each curve must be a multiple of the first one's. Without noise nothing changes.
    """
    if values.shape[1] < _FEWEST_SMOOTHED:
        return values
    differences = np.diff(np.eye(values.shape[1]), _ORDER, axis=0) * (errors[0] / errors[0].max())
    roughness, shapes = np.linalg.eigh(differences.T @ differences)
    kept, parts = 1 / (1 + np.outer(_PENALTIES, roughness.clip(0))), values / errors @ shapes
    risks = parts**2 @ (1 - kept.T) ** 2 + 2 * kept.sum(axis=1)
    return kept[risks.argmin(axis=1)] * parts @ shapes.T * errors


def _refilled(values: Table, known: Bool[np.ndarray, "rows samples"], root: np.ndarray) -> Table:
    """The blanks are filled from the leading components, which are then found anew by a step of subspace
    iteration. Those are taken in one by one: many at once would only learn the first guesses by heart."""
    directions = np.linalg.svd(root * values, full_matrices=False)[2][
        : min(_FILLING_RANK, min(values.shape) // 2)
    ].T
    for rank in np.repeat(range(1, directions.shape[1] + 1), _FILLING_STEPS):
        centred = values - (means := root[:, 0] ** 2 @ values)
        directions = np.linalg.qr(centred.T @ (root**2 * (centred @ directions)))[0]
        values = np.where(known, values, means + centred @ directions[:, :rank] @ directions[:, :rank].T)
    return values


def _interpolated(values: Table) -> Table:
    """Each blank departs from its sample's mean as the row's nearest samples do."""
    means, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    standard = pd.DataFrame((values - means) / np.where(deviations > 0, deviations, 1))
    guesses = standard.interpolate(axis=1, limit_direction="both").to_numpy() * deviations + means
    return np.where(np.isnan(values), guesses, values)
