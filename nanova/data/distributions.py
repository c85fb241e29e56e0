"""Input distributions that a user declares, either as SciPy objects or as text such as "normal(20, 3)"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second.

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.column import ScipyFamily

_ROUNDING_ULPS = 2**10

# The families that can be written as text: the names of their parameters, and their constructors.
_FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "uniform": ("low, high", lambda low, high: scipy.stats.uniform(low, high - low)),
    "loguniform": ("low, high", lambda low, high: scipy.stats.loguniform(low, high)),
    "normal": ("mean, sd", lambda mean, sd: scipy.stats.norm(mean, sd)),
    "lognormal": ("mean of the log, sd of the log", lambda mu, sd: scipy.stats.lognorm(sd, scale=np.exp(mu))),
    "triangular": (
        "low, mode, high",
        lambda low, mode, high: scipy.stats.triang((mode - low) / (high - low), low, high - low),
    ),
}


@dataclass(frozen=True)
class ScipyDistribution:
    """An adapter from SciPy's distributions to `UnivariateDistribution`.

    Attributes
    ----------
    frozen
        A classic distribution such as `norm(20, 3)`, a new-style one such as `Normal(mu=20, sigma=3)`, or an
        `rv_histogram`.
    """

    frozen: Any

    @classmethod
    def from_frozen(cls, name: str, frozen: Any) -> "ScipyDistribution":
        """Validate a user's distribution, and wrap it in the continuous or the discrete adapter.

        Parameters
        ----------
        name
            The input's name, for error messages.
        frozen
            What the user passed as its distribution. A pair (low, high) is a uniform one.

        Raises
        ------
        InputError
            If it is not a frozen distribution of one variable, or its parameters are impossible.
        """
        if (
            isinstance(frozen, tuple | list)
            and len(frozen) == 2
            and all(isinstance(end, Real) for end in frozen)
        ):
            frozen = _FAMILIES["uniform"][1](*frozen)
        is_family = isinstance(frozen, type) or any(frozen is family for family in vars(scipy.stats).values())
        lacks_parameters = is_family or getattr(frozen, "numargs", None)
        if lacks_parameters or not (hasattr(frozen, "cdf") and hasattr(frozen, "support")):
            raise InputError(
                f"The distribution of {name!r} is {frozen!r}. It must be a frozen one from scipy.stats, "
                "such as norm(20, 3), or a range (low, high)."
            )
        with np.errstate(all="ignore"):
            median = cls(frozen).icdf(np.array(0.5))
        if median.ndim or not np.isfinite(median):
            raise InputError(f"The distribution of {name!r} has impossible parameters.")
        # New-style distributions have no `ppf`, and all have a `pmf`, which may recurse without end. The
        # discrete ones have an infinite density at their values.
        is_discrete = hasattr(frozen, "pmf") and (hasattr(frozen, "ppf") or np.isinf(frozen.pdf(median)))
        return ScipyDiscrete(frozen) if is_discrete else cls(frozen)

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """Return SciPy's CDF."""
        return self.frozen.cdf(values)

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        """Return SciPy's quantiles, but none below the support, where a discrete `ppf(0)` lies."""
        quantile = self.frozen.ppf if hasattr(self.frozen, "ppf") else self.frozen.icdf
        return np.maximum(quantile(probabilities), self.frozen.support()[0])

    def describe(self) -> str:
        """Describe it by its quantiles, since few users would recognise SciPy's parameters."""
        low, median, high = self.icdf(np.array([0.05, 0.5, 0.95]))
        return f"a distribution with the median {median:.4g}, and 90% of it from {low:.4g} to {high:.4g}"


class ScipyDiscrete(ScipyDistribution):
    """The adapter for a discrete distribution."""

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        """Return the CDF just above the values: SciPy subtracts `loc` and rounds down, and 2.3 − 0.3 < 2."""
        return self.frozen.cdf(values + _ROUNDING_ULPS * np.spacing(np.abs(values).clip(1, 1e300)))

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values that are not vanishingly rare, and their masses."""
        values = np.unique(self.icdf(scipy.stats.logistic.cdf(np.linspace(-25, 25, 20_001))))
        masses = np.diff(self.cdf(values), prepend=0)
        return values, masses / masses.sum()


def freeze_family(family: ScipyFamily) -> Any:
    """Rebuild a frozen SciPy distribution from its saved name and parameters."""
    constructor = getattr(scipy.stats, family.name, None)
    if not isinstance(constructor, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        raise InputError(f"The model names the distribution {family.name!r}, which this SciPy lacks.")
    return constructor(*family.positional, **family.named)


def identify_family(distribution: object) -> ScipyFamily | None:
    """Return the name and parameters of a classic SciPy distribution, so that it can be saved.

    Any other distribution, such as a histogram or a family that the user defined, gives None.
    """
    if not (isinstance(distribution, ScipyDistribution) and hasattr(distribution.frozen, "dist")):
        return None
    frozen = distribution.frozen
    is_built_in = type(frozen.dist) is type(getattr(scipy.stats, str(frozen.dist.name), None))
    is_scalar = not any(map(np.ndim, [*frozen.args, *frozen.kwds.values()]))
    return ScipyFamily(frozen.dist.name, frozen.args, frozen.kwds) if is_built_in and is_scalar else None


def parse_distribution(text: str) -> Any:
    """Parse text such as "normal(20, 3)" or "log-uniform:1:100" into a frozen SciPy distribution.

    Raises
    ------
    InputError
        If the family is unknown, or is not followed by the right count of numbers.
    """
    _, name, arguments = re.split(r"^\s*([a-zA-Z_-]*)", text, maxsplit=1)
    family = re.sub("[-_]", "", name.lower())
    if family not in _FAMILIES:
        raise unknown_choice_error("distribution", name, _FAMILIES)
    parameters, constructor = _FAMILIES[family]
    try:
        # Both steps raise a ValueError: one for a word, and the other for the wrong count.
        values = np.array(re.findall(r"[^\s(),:]+", arguments), float).reshape(len(parameters.split(",")))
    except ValueError as error:
        raise InputError(f"Cannot read the distribution {text!r}. Write {family}({parameters}).") from error
    with np.errstate(all="ignore"):
        return constructor(*values)
