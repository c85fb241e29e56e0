"""How the size of the errors follows the prediction, as for a price or a count, and the inputs."""

from collections.abc import Sequence

import numpy as np

from nanova.base.protocols import PerRow
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.inference.log_additive import Covariates, LogAdditiveModel

_WINSOR_QUANTILE = 0.98  # Larger errors are clipped to this quantile, so that one bad row decides nothing.
_NORMAL_DISPERSION = np.pi / 2 - 1  # Var |e| / (E|e|)² for normal errors.
_MAX_ROWS = 20_000


def fit_noise_scale(
    predicted: PerRow, errors: PerRow, rows: Rows | None = None, columns: Sequence[Column] = ()
) -> LogAdditiveModel:
    """Fit the size of the errors, relative to a typical row's, by a gamma regression of their sizes.

    If most errors are zero, the size is constant.

    Parameters
    ----------
    predicted, errors
        Of each row.
    rows, columns
        Those rows and their inputs, if the size may follow some of those too.
    """
    kept = slice(None, None, 1 + len(errors) // _MAX_ROWS)
    predicted, sizes = predicted[kept], np.abs(errors[kept])
    if not np.median(sizes) > 0:
        return LogAdditiveModel()
    sizes = sizes / np.median(sizes)

    def score(log_scale: PerRow) -> tuple[PerRow, PerRow]:
        ratios = sizes / np.exp(log_scale)
        return ratios.clip(max=np.quantile(ratios, _WINSOR_QUANTILE, method="lower")) - 1, np.ones(len(sizes))

    scale, intercept = LogAdditiveModel.fit(predicted, score)
    if not (rows and columns):
        return scale
    from nanova.data.screening.row_groups import (
        effective_sample_size,  # A prediction must not wait for SciPy.
    )

    # Heavy tails make each row count for less, and so do groups whose rows err alike.
    rows = rows.take(kept)
    slopes, _ = score(intercept + np.log(scale(predicted)))
    design_effect = (
        max(slopes.var(), _NORMAL_DISPERSION) * len(rows) / effective_sample_size(rows.group, slopes)
    )
    covariates = Covariates(rows.x, [bool(column.levels) for column in columns])
    return LogAdditiveModel.fit(predicted, score, covariates, design_effect=design_effect)[0]
