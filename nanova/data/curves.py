"""Functional targets: reading them, reducing them to principal components, and smoothing.

A curve is one quantity measured at ordered points, such as times. Each point is called a sample, and is one
column of the table.
"""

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

NEGLIGIBLE_VARIANCE = 0.01  # A sample's variance is negligible below this share of the largest one.
_JITTER = 1e-10

# Imputation of empty cells by probabilistic PCA.
_EM_STEPS = 60
_EM_MAX_RANK = 16
_EM_MAX_ROWS = 1500

# Whittaker's smoother.
_MIN_SMOOTHED_SAMPLES = 20
_DIFFERENCE_ORDER = 3
_PENALTIES = np.r_[0, np.geomspace(1e-2, 1e10, 37)]

CurveValues = Float[np.ndarray, "rows samples"]  # NaN is an empty cell.
CellMask = Bool[np.ndarray, "rows samples"]


def read_curve_targets(targets: Sequence[pd.Series], units: Mapping[str, str]) -> CurveTargets:
    """Read a table's target columns as the samples of one curve.

    Parameters
    ----------
    targets
        A column of cells for each sample, in the curve's order.
    units
        Units by column name, for the columns whose cells state none.

    Raises
    ------
    DataError
        If there are fewer than two columns, or one has the name that is reserved for the whole curve.
    """
    if len(targets) < 2:
        raise DataError("A curve needs several targets: a column for each of its samples, in their order.")
    names = [str(target.name) for target in targets]
    columns = [Column(name, cells.detect_unit(targets[t]) or units.get(name)) for t, name in enumerate(names)]
    if WHOLE_CURVE in names:
        raise DataError(f"A sample is called {WHOLE_CURVE!r}, which stands for the whole curve. Rename it.")
    return CurveTargets(columns, read_curve_values(targets, columns))


def read_curve_values(targets: Sequence[pd.Series], columns: Sequence[Column]) -> CurveValues:
    """Parse the cells of a curve's known columns as numbers. Infinite ones count as empty."""
    values = cells.to_matrix(targets, columns)
    return np.where(np.isfinite(values), values, np.nan)


class PCAScores(NamedTuple):
    """The coordinates of curves along the principal components.

    Attributes
    ----------
    values
        The scores.
    precisions
        Their relative precisions, which are 1 for a curve without empty cells.
    """

    values: Float[np.ndarray, "rows components"]
    precisions: Float[np.ndarray, "rows components"]


class CurvePCA(NamedTuple):
    """A principal component analysis of curves: values ≈ means + scores @ loadings.

    Attributes
    ----------
    means
        The mean curve.
    scales
        What each sample is divided by. This is about its standard deviation, so that the components serve
        samples of low and high variance alike, but a negligible variance is not inflated.
    directions
        The orthonormal principal directions of the scaled curves, in descending order of variance.
    score_stds
        The standard deviation of the scores along each.
    """

    means: Float[np.ndarray, " samples"]
    scales: Float[np.ndarray, " samples"]
    directions: Float[np.ndarray, "components samples"]
    score_stds: Float[np.ndarray, " components"]

    @classmethod
    def fit(cls, values: CurveValues, weight: PerRow) -> Self:
        """Compute the components of weighted curves. Empty cells are imputed first.

        Raises
        ------
        DataError
            If a sample has too few values, or all the curves are the same.
        """
        observed = ~np.isnan(values)
        counts = observed.sum(axis=0)
        if counts.min() < limits.MIN_ROWS:
            raise DataError(
                f"Too few rows: sample {counts.argmin() + 1} of the curve has a value in {counts.min()}, and "
                f"a fit needs at least {limits.MIN_ROWS}. Add rows, or leave that column out."
            )
        filled = _impute_by_interpolation(values)
        varies = ~is_numerically_constant(filled)
        if not varies.any():
            raise DataError("The curve is the same in every row, so there is nothing to explain.")
        means = np.average(filled, 0, weight)
        variances = np.average((filled - means) ** 2, 0, weight) * varies
        scales = np.sqrt(variances + NEGLIGIBLE_VARIANCE * variances.max())
        scaled = (filled - means) / scales * varies
        if not observed.all():
            scaled = _impute_by_ppca(scaled, observed, weight) * varies
            shift = np.average(scaled, 0, weight)
            scaled -= shift
            means = means + shift * scales
        root_weight = np.sqrt(weight / weight.sum())[:, None]
        _, score_stds, directions = np.linalg.svd(root_weight * scaled, full_matrices=False)
        signs = np.where(directions.sum(axis=1) < 0, -1, 1)[:, None]
        return cls(means, scales, signs * directions * varies, score_stds)

    def scores(self, values: CurveValues, count: int) -> PCAScores:
        """Project curves onto the first `count` components.

        A curve with empty cells gets the best unbiased estimates. The posterior means of its scores would be
        shrunk toward zero, and so would the effects that are learned from them.
        """
        directions = self.directions[:count]
        scores = np.nan_to_num((values - self.means) / self.scales) @ directions.T
        precisions = np.ones((len(values), count))
        variances = self.score_stds[:count] ** 2
        n_dropped = max(len(self.means) - count, 1)
        noise = np.sum(self.score_stds[count:] ** 2) / n_dropped + _JITTER * variances[-1]
        for row in np.flatnonzero(np.isnan(values).any(axis=1)):
            # With D the directions at the observed samples, the posterior mean is A⁻¹ D y, for
            # A = D Dᵀ + diag(noise / variances). It shrinks each score by its entry of diag(A⁻¹ D Dᵀ).
            observed_directions = directions[:, ~np.isnan(values[row])]
            gram = observed_directions @ observed_directions.T
            inverse = np.linalg.inv(gram + np.diag(noise / variances))
            shrinkage = np.einsum("cd,dc->c", inverse, gram).clip(_JITTER)
            scores[row] = inverse @ scores[row] / shrinkage
            precisions[row] = shrinkage / inverse.diagonal()
        return PCAScores(scores, precisions)

    def loadings(self, count: int) -> Float[np.ndarray, "count samples"]:
        """Return the first `count` components in the curve's original units."""
        return self.directions[:count] * self.scales


def whittaker_smooth(values: CurveValues, errors: CurveValues) -> CurveValues:
    """Smooth curves by penalising their third differences (Whittaker's smoother).

    Mallows's Cp chooses the penalty for each curve, so one without noise is unchanged. So is a short one.

    Parameters
    ----------
    values
        The noisy curves.
    errors
        Their standard errors. Each curve's must be a multiple of the first curve's.
    """
    n_samples = values.shape[1]
    if n_samples < _MIN_SMOOTHED_SAMPLES:
        return values
    # In the penalty's eigenbasis, smoothing multiplies each coefficient by 1 / (1 + penalty · roughness).
    differences = np.diff(np.eye(n_samples), _DIFFERENCE_ORDER, axis=0) * (errors[0] / errors[0].max())
    roughness, basis = np.linalg.eigh(differences.T @ differences)
    coefficients = values / errors @ basis
    shrinkage = 1 / (1 + np.outer(_PENALTIES, roughness.clip(0)))
    # Cp = residual sum of squares + 2 · degrees of freedom, since the coefficients have unit noise.
    cp = coefficients**2 @ (1 - shrinkage.T) ** 2 + 2 * shrinkage.sum(axis=1)
    return shrinkage[cp.argmin(axis=1)] * coefficients @ basis.T * errors


def _impute_by_interpolation(values: CurveValues) -> CurveValues:
    """Fill each empty cell by interpolating the z-scores of its neighbours in the same curve."""
    means = np.nanmean(values, axis=0)
    stds = np.nanstd(values, axis=0)
    z_scores = pd.DataFrame((values - means) / np.where(stds > 0, stds, 1))
    interpolated = z_scores.interpolate(axis=1, limit_direction="both").to_numpy() * stds + means
    return np.where(np.isnan(values), interpolated, values)


def _impute_by_ppca(values: CurveValues, observed: CellMask, weight: PerRow) -> CurveValues:
    """Replace the unobserved cells with their expectations under probabilistic PCA (Tipping & Bishop 1999).

    The model is y = means + z @ loadings + noise, with standard normal scores z. It is fitted to the observed
    cells by expectation–maximisation, starting from the PCA of `values`, which hold a rough imputation.
    """
    rank = min(_EM_MAX_RANK, min(values.shape) // 2)
    weight = weight / weight.mean()
    _, stds, directions = np.linalg.svd(np.sqrt(weight / len(weight))[:, None] * values, full_matrices=False)
    means = np.zeros(values.shape[1])
    loadings = stds[:rank, None] * directions[:rank]
    noise = np.mean(stds[rank:] ** 2) + _JITTER
    y = np.where(observed, values, 0)

    def posterior(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and covariances of these rows' scores, under the current parameters."""
        grams = np.tensordot(observed[rows], np.einsum("ct,dt->tcd", loadings, loadings), 1)
        inverses = np.linalg.inv(grams + noise * np.eye(rank))
        projections = (y[rows] - means) * observed[rows] @ loadings.T
        return np.einsum("ncd,nd->nc", inverses, projections), noise * inverses

    rows = np.random.default_rng(0).permutation(len(values))[:_EM_MAX_ROWS]
    cell_weight = observed[rows] * weight[rows, None]
    total_squares = np.sum(cell_weight * y[rows] ** 2)
    for _ in range(_EM_STEPS):
        # E step: E[z] and E[z zᵀ], with a leading 1 in z whose coefficient is the mean.
        scores, covariances = posterior(rows)
        scores = np.insert(scores, 0, 1, axis=1)
        squares = np.einsum("nc,nd->ncd", scores, scores) + np.pad(covariances, ((0, 0), (1, 0), (1, 0)))
        # M step: for each sample, solve Σ w E[z zᵀ] · coefficients = Σ w y E[z] over its observed cells.
        grams = np.tensordot(cell_weight.T, squares, 1)
        moments = (cell_weight * y[rows]).T @ scores
        coefficients = np.linalg.solve(grams + _JITTER * np.eye(rank + 1), moments[..., None])[..., 0]
        noise = max((total_squares - np.vdot(coefficients, moments)) / cell_weight.sum(), _JITTER)
        # Rescaling the scores to unit variance speeds up convergence.
        rescaled = np.linalg.cholesky(np.average(squares, 0, weight[rows])).T @ coefficients.T
        means, loadings = rescaled[0], rescaled[1:]
    chunks = np.array_split(np.arange(len(values)), 1 + len(values) // _EM_MAX_ROWS)
    scores = np.vstack([posterior(chunk)[0] for chunk in chunks])
    return np.where(observed, values, means + scores @ loadings)
