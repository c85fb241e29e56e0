"""Format numbers for a reader."""

import numpy as np

_RARE = 1e-3
NOTABLE_SHARE = 0.005  # A smaller share of the variance is not worth naming.


def percent(share: float) -> str:
    """Format a share as a percentage with one decimal."""
    return f"{share:z.1%}"


def format_probability(probability: float, width: float = 1, like: float | None = None) -> str:
    """Format a percentage with enough digits to tell it from 0 and 1, and to show an interval's width.

    If it is rare, or the value that it is to look `like`, it is a number with an exponent.
    """
    if 0 < (probability if like is None else like) < _RARE:
        return f"{probability:.{1 if width > probability / 5 else 2}e}" if probability else "0"
    scale = np.fmin(min(probability, 1 - probability), 10 * width)
    decimals = max(0, int(-np.floor(np.log10(scale)))) if scale else 0
    return f"{probability:.{decimals}%}"


def significant(value: float) -> str:
    """Format a number with three significant digits, and an exponent only where it is needed."""
    return at_resolution(value, abs(value))


def at_resolution(value: float, span: float) -> str:
    """Format a number with as many decimals as three significant digits of `span` have.

    Examples
    --------
    >>> at_resolution(1234.5678, span=2.5)
    '1,234.57'
    """
    if not 1e-4 <= span < 1e9:
        extra_digits = int(np.log10(abs(value) / span)) if abs(value) > span > 0 else 0
        return f"{value:.{3 + extra_digits}g}"
    decimals = max(0, 2 - int(np.floor(np.log10(span))))
    return f"{value:z,.{decimals}f}"


def plus_minus(mean: float, error: float, style: str | None = None) -> str:
    """Format a mean over seeds with its standard error.

    Parameters
    ----------
    mean
        It is NaN if no seed gave a result, which shows as a dash.
    error
        It is NaN for a single seed, and then left out.
    style
        A format specification. By default a small mean gets an exponent.
    """
    if np.isnan(mean):
        return "-"
    style = style or (".4f" if mean >= 0.01 else ".2e")
    spread = "" if np.isnan(error) else f" ± {error:{'.1e' if style.endswith('e') else style}}"
    return f"{mean:{style}}{spread}"
