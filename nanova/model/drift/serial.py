"""Serial correlation: how much rows resemble those just before them in the table, as in a log.

Everything is computed from ranks, so that a few wild values decide nothing. NaN is a gap in the series.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.protocols import PerRow

Series = Float[np.ndarray, "rows series"]

_TRAINING_Z = 3  # Standard errors of the first autocorrelation, for a series to count as serial.
_NEW_Z = 2  # New rows need less evidence, since the training rows were serial.
_TOO_FEW_TO_TELL = 15  # Rows.
_MIN_WINDOWS = 8  # The longest window is this many times shorter than the series.
_SHORT_SERIES = 12  # The estimate is doubled for a series that counts as this many rows.
_MAX_TIED = 0.9  # A column with more of its rows at one value may be in order by chance.


def autocorrelation_time(values: PerRow) -> float:
    """Estimate how many successive values count as one. It is 1 unless they are clearly serial.

    The variance of the mean of m successive values is τ(m) = 1 + 2 Σ (1 − k/m) ρ(k) times that of independent
    ones, summed over the lags k < m (Bartlett). The result is the largest τ(m). A sum that stopped at the
    first negative ρ would miss a slow drift beneath a daily cycle.
    """
    correlations, n_pairs = _autocorrelations(values)
    if len(values) < 2 * _MIN_WINDOWS or correlations[1] * np.sqrt(n_pairs[1]) < _TRAINING_Z:
        return 1.0
    lags = np.arange(1, len(values) // _MIN_WINDOWS)
    windows = lags + 1
    times = 1 + 2 * (np.cumsum(correlations[lags]) - np.cumsum(lags * correlations[lags]) / windows)
    # Centring takes the variance of the overall mean from that of a window's mean.
    time = np.max(times / (1 - windows / len(values)))
    # A series that is only a few τ long has not shown how far it wanders, so the estimate is then too low.
    return float(time * (1 + _SHORT_SERIES * time / len(values)))


def continues_serially(series: Series) -> bool:
    """Test whether new rows are serial too, in these series that were serial in the training rows."""
    if len(series) <= _TOO_FEW_TO_TELL:
        return True
    z = [rho[1] * np.sqrt(n_pairs[1]) for rho, n_pairs in map(_autocorrelations, series.T) if rho[0]]
    return bool(z) and bool(max(sum(z) / np.sqrt(len(z)) - _NEW_Z, max(z) - _TRAINING_Z) > 0)


def is_sorted(x: Series, y: PerRow) -> bool:
    """Tell whether rows are sorted by an input, as a grid's are, or by the target, and so not by time.

    Such a column rises or falls throughout, or has the rows of each of its few values together. Rows that
    repeat earlier inputs are ignored, so a grid may be run several times.
    """
    settings = pd.DataFrame(x).drop_duplicates()
    for column in [*(settings[k] for k in settings), pd.Series(y)]:
        values = column.dropna()
        counts = values.value_counts()
        if len(counts) < 2 or counts.max() > _MAX_TIED * len(values):
            continue
        is_blocked = np.count_nonzero(np.diff(values)) < len(counts) <= len(values) / 2
        if is_blocked or values.is_monotonic_increasing or values.is_monotonic_decreasing:
            return True
    return False


def _autocorrelations(values: PerRow) -> tuple[PerRow, PerRow]:
    """By lag, the ranks' autocorrelation and the number of pairs behind it. A constant's are all 0."""
    ranks = pd.Series(values).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    spectra = np.abs(np.fft.rfft([centred, ranks.notna()], 2 * len(values))) ** 2
    products, n_pairs = np.fft.irfft(spectra)[:, : len(values)]
    n_pairs = np.abs(n_pairs.round())
    covariances = products / n_pairs.clip(1)
    return covariances / (covariances[0] or 1), n_pairs
