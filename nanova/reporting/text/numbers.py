"""Numbers as a reader sees them."""

import numpy as np

NOTABLE = 0.005  # The share from which an interaction is named.


def percent(share: float) -> str:
    return f"{share:z.1%}"


def significant(value: float) -> str:
    """Three significant digits, with an exponent only where it is needed."""
    return resolved(value, abs(value))


def resolved(value: float, span: float) -> str:
    """The value with as many decimals as three significant digits of `span` have."""
    if not 1e-4 <= span < 1e9:
        extra = int(np.log10(abs(value) / span)) if abs(value) > span > 0 else 0
        return f"{value:.{3 + extra}g}"
    return f"{value:z,.{max(0, 2 - int(np.floor(np.log10(span))))}f}"


def plus_minus(mean: float, error: float, style: str | None = None) -> str:
    """A mean and its standard error. One seed has none, and no seed has neither."""
    if np.isnan(mean):
        return "-"
    style = style or (".4f" if mean >= 0.01 else ".2e")
    spread = "" if np.isnan(error) else f" ± {error:{'.1e' if style.endswith('e') else style}}"
    return f"{mean:{style}}{spread}"
