"""Ordered samples of one quantity, and the few components that they are made of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from nanova.base.defaults import WHOLE_CURVE
from nanova.base.errors import DataError
from nanova.base.protocols import PerRow
from nanova.data.column import Column
from nanova.data.dataset import CurveTargets
from nanova.data.parsing import cells
from nanova.data.parsing.targets import is_numerically_constant
from nanova.io import limits

NEGLIGIBLE_VARIANCE = (
    0.01  # A sample with less than this share of the largest variance holds no real variance.
)
_FILLING_STEPS, _FILLING_RANK, _FILLING_ROWS, _RIDGE = 60, 16, 1500, 1e-10
_FEWEST_SMOOTHED, _ORDER, _PENALTIES = 20, 3, np.r_[0, np.geomspace(1e-2, 1e10, 37)]

CurveValues = Float[np.ndarray, "rows samples"]


def read_curve_targets(given: Sequence[pd.Series], units: Mapping[str, str]) -> CurveTargets:
    if len(given) < 2:
        raise DataError("A curve needs several targets: a column for each of its samples, in their order.")
    columns = [Column(str(one.name), cells.detect_unit(one) or units.get(str(one.name))) for one in given]
    if any(column.name == WHOLE_CURVE for column in columns):
        raise DataError(f"A sample is called {WHOLE_CURVE!r}, which stands for the whole curve. Rename it.")
    return CurveTargets(columns, read_curve_values(given, columns))


def read_curve_values(given: Sequence[pd.Series], columns: Sequence[Column]) -> CurveValues:
    values = cells.to_matrix(given, columns)
    return np.where(np.isfinite(values), values, np.nan)


class PCAScores(NamedTuple):
    values: Float[np.ndarray, "rows components"]
    precisions: Float[np.ndarray, "rows components"]  # 1 for a row without blanks.


class CurvePCA(NamedTuple):
    """values ≈ means + scores @ loadings, by a principal component analysis.

    Each sample is scaled by its own deviation, so that the components serve the quiet ones as well as the
    loud ones. The faint ones are not blown up.
    """

    means: Float[np.ndarray, " samples"]
    scales: Float[np.ndarray, " samples"]
    directions: Float[np.ndarray, "components samples"]  # Orthonormal, the strongest first.
    score_stds: Float[np.ndarray, " components"]  # The standard deviations of the scores.

    @classmethod
    def fit(cls, values: CurveValues, weight: PerRow) -> Self:
        known = ~np.isnan(values)
        if (counts := known.sum(axis=0)).min() < limits.MIN_ROWS:
            raise DataError(
                f"Too few rows: sample {counts.argmin() + 1} of the curve has a value in {counts.min()}, and "
                f"a fit needs at least {limits.MIN_ROWS}. Add rows, or leave that column out."
            )
        filled, root = _interpolated(values), np.sqrt(weight / weight.sum())[:, None]
        if (constant := is_numerically_constant(filled)).all():
            raise DataError("The curve is the same in every row, so there is nothing to explain.")
        means = np.average(filled, 0, weight)
        variances = np.average((filled - means) ** 2, 0, weight) * ~constant
        scales = np.sqrt(variances + NEGLIGIBLE_VARIANCE * variances.max())
        standard = (filled - means) / scales * ~constant
        if not known.all():
            standard = _refilled(standard, known, weight) * ~constant
            standard -= (shift := np.average(standard, 0, weight))
            means = means + shift * scales
        _, sizes, directions = np.linalg.svd(root * standard, full_matrices=False)
        signs = np.where(directions.sum(axis=1) < 0, -1, 1)[:, None]
        return cls(means, scales, signs * directions * ~constant, sizes)

    def scores(self, values: CurveValues, count: int) -> PCAScores:
        """A row with blanks gets the best unbiased estimates. Its likeliest scores would be shrunk toward
        zero, and so would the effects that are learned from them."""
        standard, directions = np.nan_to_num((values - self.means) / self.scales), self.directions[:count]
        scores, precisions = standard @ directions.T, np.ones((len(values), count))
        variances = self.score_stds[:count] ** 2
        noise = (
            np.sum(self.score_stds[count:] ** 2) / max(len(self.means) - count, 1) + _RIDGE * variances[-1]
        )
        for row in np.flatnonzero(np.isnan(values).any(axis=1)):
            seen = directions[:, ~np.isnan(values[row])]
            inverse = np.linalg.inv((gram := seen @ seen.T) + np.diag(noise / variances))
            shrinking = np.einsum("cd,dc->c", inverse, gram).clip(_RIDGE)
            scores[row], precisions[row] = inverse @ scores[row] / shrinking, shrinking / inverse.diagonal()
        return PCAScores(scores, precisions)

    def loadings(self, count: int) -> Float[np.ndarray, "count samples"]:
        return self.directions[:count] * self.scales


def whittaker_smooth(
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


def _refilled(values: CurveValues, known: Bool[np.ndarray, "rows samples"], weight: PerRow) -> CurveValues:
    """The blanks' expected values under probabilistic PCA, which is fitted to the known cells by expectation–
    maximisation (Tipping & Bishop 1999). Rescaling the scores to unit variance speeds that up."""
    rank, weight = min(_FILLING_RANK, min(values.shape) // 2), weight / weight.mean()
    _, sizes, directions = np.linalg.svd(np.sqrt(weight / len(weight))[:, None] * values, full_matrices=False)
    loadings, means = sizes[:rank, None] * directions[:rank], np.zeros(values.shape[1])
    noise, given = np.mean(sizes[rank:] ** 2) + _RIDGE, np.where(known, values, 0)

    def expected(rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The scores' means and covariances."""
        grams = np.tensordot(known[rows], np.einsum("ct,dt->tcd", loadings, loadings), 1)
        inverses = np.linalg.inv(grams + noise * np.eye(rank))
        return np.einsum(
            "ncd,nd->nc", inverses, (given[rows] - means) * known[rows] @ loadings.T
        ), noise * inverses

    rows = np.random.default_rng(0).permutation(len(values))[:_FILLING_ROWS]
    counted = known[rows] * weight[rows, None]
    for _ in range(_FILLING_STEPS):
        scores, covariances = expected(rows)
        scores = np.insert(scores, 0, 1, axis=1)
        squares = np.einsum("nc,nd->ncd", scores, scores) + np.pad(covariances, ((0, 0), (1, 0), (1, 0)))
        grams, moments = np.tensordot(counted.T, squares, 1), (counted * given[rows]).T @ scores
        solved = np.linalg.solve(grams + _RIDGE * np.eye(rank + 1), moments[..., None])[..., 0]
        noise = max((np.sum(counted * given[rows] ** 2) - np.vdot(solved, moments)) / counted.sum(), _RIDGE)
        loadings = np.linalg.cholesky(np.average(squares, 0, weight[rows])).T @ solved.T
        means, loadings = loadings[0], loadings[1:]
    chunks = np.array_split(np.arange(len(values)), 1 + len(values) // _FILLING_ROWS)
    return np.where(known, values, means + np.vstack([expected(chunk)[0] for chunk in chunks]) @ loadings)


def _interpolated(values: CurveValues) -> CurveValues:
    """Each blank departs from its sample's mean as the row's nearest samples do."""
    means, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    standard = pd.DataFrame((values - means) / np.where(deviations > 0, deviations, 1))
    guesses = standard.interpolate(axis=1, limit_direction="both").to_numpy() * deviations + means
    return np.where(np.isnan(values), guesses, values)
