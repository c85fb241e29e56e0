"""The distributions that a user declares: as SciPy's, or as text such as normal(20, 3)."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second.

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.column import ScipyFamily

_ROUNDING = 2**10  # In steps between neighbouring floating-point numbers.
# By family: the names of its parameters, and the distribution with them.
_FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "uniform": ("low, high", lambda low, high: scipy.stats.uniform(low, high - low)),
    "loguniform": ("low, high", lambda low, high: scipy.stats.loguniform(low, high)),
    "normal": ("mean, sd", lambda mean, sd: scipy.stats.norm(mean, sd)),
    "lognormal": (
        "mean of the log, sd of the log",
        lambda mean, sd: scipy.stats.lognorm(sd, scale=np.exp(mean)),
    ),
    "triangular": (
        "low, mode, high",
        lambda low, mode, high: scipy.stats.triang((mode - low) / (high - low), low, high - low),
    ),
}


@dataclass(frozen=True)
class ScipyDistribution:
    """Any of SciPy's kinds: norm(20, 3), Normal(mu=20, sigma=3), or an `rv_histogram`."""

    frozen: Any

    @classmethod
    def from_frozen(cls, name: str, frozen: Any) -> "ScipyDistribution":
        is_family = isinstance(frozen, type) or any(frozen is family for family in vars(scipy.stats).values())
        if (
            is_family
            or bool(getattr(frozen, "numargs", None))
            or not all(hasattr(frozen, key) for key in ("cdf", "support"))
        ):
            raise InputError(
                f"The distribution of {name!r} is {frozen!r}. It must be a frozen one from scipy.stats, "
                "such as norm(20, 3)."
            )
        with np.errstate(all="ignore"):
            median = cls(frozen).icdf(np.array(0.5))
            if median.ndim or not np.isfinite(median):
                raise InputError(f"The distribution of {name!r} has impossible parameters.")
        # Of the newer kind, the continuous ones have a `pmf` too.
        is_discrete = hasattr(frozen, "pmf") and (hasattr(frozen, "ppf") or frozen.pmf(median) > 0)
        return (ScipyDiscrete if is_discrete else cls)(frozen)

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return self.frozen.cdf(values)

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        quantile = self.frozen.ppf if hasattr(self.frozen, "ppf") else self.frozen.icdf
        return np.maximum(quantile(probabilities), self.frozen.support()[0])

    def describe(self) -> str:
        """SciPy's families have parameters that few would recognise, so its quantiles describe it."""
        low, median, high = self.icdf(np.array([0.05, 0.5, 0.95]))
        return f"a distribution with the median {median:.4g}, and 90% of it from {low:.4g} to {high:.4g}"


class ScipyDiscrete(ScipyDistribution):
    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """SciPy subtracts `loc` and rounds down, and 2.3 − 0.3 is just under 2."""
        return self.frozen.cdf(values + _ROUNDING * np.spacing(np.abs(values).clip(1, 1e300)))

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The values that are not vanishingly rare, and their masses."""
        values = np.unique(self.icdf(scipy.stats.logistic.cdf(np.linspace(-25, 25, 20_001))))
        masses = np.diff(self.cdf(values), prepend=0)
        return values, masses / masses.sum()


def freeze_family(family: ScipyFamily) -> Any:
    generic = getattr(scipy.stats, family.name, None)
    if not isinstance(generic, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        raise InputError(f"The model names the distribution {family.name!r}, which this SciPy lacks.")
    return generic(*family.positional, **family.named)


def identify_family(distribution: object) -> ScipyFamily | None:
    """None for any other distribution, such as a histogram or a family of the user's own."""
    if not (isinstance(distribution, ScipyDistribution) and hasattr(frozen := distribution.frozen, "dist")):
        return None
    is_scipys = type(frozen.dist) is type(getattr(scipy.stats, str(frozen.dist.name), None))
    are_numbers = not any(map(np.ndim, [*frozen.args, *frozen.kwds.values()]))
    return ScipyFamily(frozen.dist.name, frozen.args, frozen.kwds) if is_scipys and are_numbers else None


def parse_distribution(text: str) -> Any:
    """The frozen SciPy distribution that the text names."""
    name, listed = re.fullmatch(r"\s*([a-zA-Z_-]*)(.*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
    if (family := re.sub("[-_]", "", name.lower())) not in _FAMILIES:
        raise unknown_choice_error("distribution", name, _FAMILIES)
    parameters, make = _FAMILIES[family]
    try:
        values = np.array(re.findall(r"[^\s(),:]+", listed), float)
        if len(values) != len(parameters.split(",")):
            raise ValueError
    except ValueError as error:
        raise InputError(f"Cannot read the distribution {text!r}. Write {family}({parameters}).") from error
    with np.errstate(all="ignore"):
        return make(*values)
