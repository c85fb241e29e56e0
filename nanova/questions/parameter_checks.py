"""What a calibration cannot tell: parameters that stand in for each other, and measurements that none fit."""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np
import scipy  # It loads `stats` on first use.
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow
from nanova.inference.tempering import Particles
from nanova.model.input_distribution import InputDistribution

# A parameter's normal score has the standard deviation 1 in the prior.
_UNINFORMED = 0.75
_WIDE = 0.12  # Narrower than this, it is known well enough, however it goes with the others.
_TIED = 0.88  # The share of its posterior variance that the others account for.
_MAX_TIED = 3
_AT_END = 2.1  # The score of a posterior that is pressed against the end of the prior,
_NEAR_END = 2.5  # which is also no further from that end than so many of its standard deviations.
_SIGNIFICANT = 1e-3
_MIN_OTHERS = 4
_OUTLYING = 4  # The largest residual over the next.


def check_separation(names: Sequence[str], z: Particles) -> Iterator[Diagnostic]:
    """Warn of parameters whose posterior is a ridge, and of those that the measurements say little of."""
    wide = np.flatnonzero(z.std(axis=0) > _WIDE).tolist()
    tied: set[int] = set()
    for size in sorted({2, _MAX_TIED, len(wide)} - {0, 1}):
        for group in combinations([k for k in wide if k not in tied], size):
            if tied.isdisjoint(group) and max(_explained(z[:, group], n) for n in range(size)) > _TIED:
                tied.update(group)
                yield Diagnostic(
                    "parameters_not_separable",
                    f"The measurements cannot separate {' and '.join(repr(names[k]) for k in group)}: "
                    "a change in one is made up for by another, so only a combination of them is known. Fix "
                    "one, or measure at other settings.",
                )
    for k in wide:
        if k not in tied and z[:, k].std() > _UNINFORMED:
            yield Diagnostic(
                "parameter_not_identified",
                f"The measurements say little of {names[k]!r}. Its interval is mostly its prior's.",
            )


def _explained(z: Particles, n: int) -> float:
    """The R² of column n on the others, by a quadratic."""
    terms = _polynomial(np.delete(z, n, axis=1), 3 if z.shape[1] == 2 else 2)
    return 1 - float(np.var(z[:, n] - terms @ np.linalg.lstsq(terms, z[:, n])[0]) / z[:, n].var())


def check_ends(
    names: Sequence[str], z: Particles, priors: Sequence[InputDistribution]
) -> Iterator[Diagnostic]:
    """Warn of a parameter that the measurements would take beyond its range."""
    tails = scipy.special.ndtr(-np.abs(z))
    is_pressed = np.median(tails, axis=0) <= _NEAR_END * tails.std(axis=0)
    for name, score, prior in zip(names, is_pressed * np.median(z, axis=0), priors, strict=True):
        if abs(score) > _AT_END:
            yield Diagnostic.severe(
                "parameter_at_end",
                f"{name!r} is at the {'upper' if score > 0 else 'lower'} end of its range, "
                f"{prior.low:.6g} to {prior.high:.6g}. The value that fits may lie beyond it, and then none "
                "of these does, whatever the intervals say. Make runs over a wider range.",
            )


def check_outlier(name: str, measured: PerRow, residuals: PerRow) -> Iterator[Diagnostic]:
    """Warn of one measurement that is missed by far more than any other, and than the values spread."""
    *others, worst = np.argsort(np.abs(residuals))
    if len(others) >= _MIN_OTHERS and abs(residuals[worst]) > max(
        _OUTLYING * abs(residuals[others[-1]]), np.ptp(measured[others])
    ):
        yield Diagnostic(
            "outlying_measurement",
            f"The measurement {name} = {measured[worst]:.6g} is far from what the others imply. If it is a "
            "mistake, correct it or leave it empty.",
        )


def check_residuals(
    name: str,
    residuals: PerRow,
    whitening: Float[np.ndarray, "values values"],
    positions: np.ndarray,
    *,
    is_noise_known: bool,
) -> Iterator[Diagnostic]:
    """Warn if the best parameters leave residuals that are too large, or that follow the settings.

    Parameters
    ----------
    name
        The target.
    residuals, whitening
        They are standard normal if the model holds, since they were multiplied by this matrix.
    positions
        The scaled settings of each value.
    is_noise_known
        If not, it was estimated from these residuals, and only their pattern can tell.
    """
    n_values, total = len(residuals), residuals @ residuals
    if is_noise_known and scipy.stats.chi2.sf(total, n_values) < _SIGNIFICANT:
        reason = (
            f"are {np.sqrt(total / n_values):.2g} times as large as the noise and the model's error allow"
        )
    elif _follow_settings(residuals, whitening, positions[:, np.ptp(positions, axis=0) > 0]):
        reason = "follow the settings, or lie to one side, as noise would not"
    else:
        return
    yield Diagnostic.severe(
        "no_values_fit",
        f"No values of the parameters fit the measurements of {name!r}: even at the best, the residuals "
        f"{reason}. The intervals then mean little. The simulator may lack an effect, a range may be too "
        "narrow, a unit wrong, or the runs too few.",
    )


def _follow_settings(residuals: PerRow, whitening: np.ndarray, positions: np.ndarray) -> bool:
    """Whether a polynomial of the positions explains more of the residuals than it would of noise."""
    n_values, total = len(residuals), residuals @ residuals
    for degree in range(4):
        if scipy.special.comb(positions.shape[1] + degree, degree) > n_values - 3:
            break
        terms = whitening @ _polynomial(positions, degree)
        weights, _, rank, _ = np.linalg.lstsq(terms, residuals)
        left = np.sum((residuals - terms @ weights) ** 2) + 1e-300
        is_large = scipy.stats.chi2.sf(total - left, rank) < 0.05  # Beside what the model's error allows.
        f_ratio = (total / left - 1) * (n_values - rank) / rank
        if is_large and scipy.stats.f.sf(f_ratio, rank, n_values - rank) < _SIGNIFICANT:
            return True
    return False


def _polynomial(x: np.ndarray, degree: int) -> np.ndarray:
    columns = [np.ones(len(x)), *(x - x.mean(axis=0)).T]
    return np.transpose(
        [
            np.prod([columns[0], *factors], axis=0)
            for factors in combinations_with_replacement(columns, degree)
        ]
    )
