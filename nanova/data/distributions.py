"""Input distributions that a user declares, either as SciPy objects or as text such as "normal(20, 3)"."""

import json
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
_MAX_STEPS = 100_000
_MIN_TRUNCATED_MASS = 1e-9

# The families that have their usual parameters in text: the names of those, and their constructors. Any other
# of SciPy's has its name and its parameters there.
_FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "uniform": ("low, high", lambda low, high: scipy.stats.uniform(low, high - low)),
    "loguniform": ("low, high", lambda low, high: scipy.stats.loguniform(low, high)),
    "normal": ("mean, sd", lambda mean, sd: scipy.stats.norm(mean, sd)),
    "lognormal": ("mean of the log, sd of the log", lambda mu, sd: scipy.stats.lognorm(sd, scale=np.exp(mu))),
    "triangular": (
        "low, mode, high",
        lambda low, mode, high: scipy.stats.triang((mode - low) / (high - low), low, high - low),
    ),
    "gumbel": ("location, scale", lambda location, scale: scipy.stats.gumbel_r(location, scale)),
    "weibull": ("shape, scale", lambda shape, scale: scipy.stats.weibull_min(shape, scale=scale)),
    "exponential": ("mean", lambda mean: scipy.stats.expon(scale=mean)),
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


@dataclass(frozen=True)
class Truncated:
    """A `frozen` continuous distribution of SciPy's, on the condition that it lies from `low` to `high`.

    `scipy.stats.truncate` takes only the new-style distributions, and its result does not pickle.
    """

    frozen: Any
    low: float
    high: float

    def support(self) -> tuple[float, float]:
        """Return the least and the greatest value."""
        low, high = self.frozen.support()
        return max(low, self.low), min(high, self.high)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        """Return the probability below each value."""
        start, end = self.frozen.cdf([self.low, self.high])
        return np.clip((self.frozen.cdf(values) - start) / (end - start), 0, 1)

    def ppf(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the quantiles."""
        start, end = self.frozen.cdf([self.low, self.high])
        inside = np.clip(self.frozen.ppf(start + probabilities * (end - start)), *self.support())
        return np.select([probabilities == 0, probabilities == 1], self.support(), inside)


def _truncate(name: str, frozen: Any, low: float, high: float) -> Any:
    """Cut a distribution off outside a range. `name` is what an error calls it."""
    distribution = ScipyDistribution.from_frozen(name, frozen)
    if isinstance(distribution, ScipyDiscrete):
        values, masses = distribution.atoms()
        masses = masses * ((low <= values) & (values <= high))
    else:
        masses = np.diff(frozen.cdf([low, high]))
    if not masses.sum() > _MIN_TRUNCATED_MASS:
        raise InputError(f"The distribution of {name!r} has next to no probability from {low:g} to {high:g}.")
    return (
        discrete(values, masses) if isinstance(distribution, ScipyDiscrete) else Truncated(frozen, low, high)
    )


def discrete(values: np.ndarray, weights: np.ndarray) -> Any:
    """Return the frozen SciPy distribution of distinct values with these weights."""
    return scipy.stats.rv_discrete(values=(values[weights > 0], weights[weights > 0] / weights.sum()))()


def _in_steps(name: str, frozen: Any, step: float, *, is_range: bool) -> Any:
    """Restrict an input to steps.

    A range takes each step from its lower end on equally often. Any other distribution is rounded to the
    nearest multiple of the step that it allows.
    """
    distribution = ScipyDistribution.from_frozen(name, frozen)
    low, high = distribution.icdf(np.array([0.0, 1.0]))
    if not np.isfinite([low, high]).all():
        low, high = np.where(
            np.isfinite([low, high]), [low, high], distribution.icdf(np.array([1e-9, 1 - 1e-9]))
        )
    if not step > 0:
        raise InputError(f"The step of {name!r} must be above 0.")
    first = low if is_range else np.ceil(low / step - 1e-9) * step
    count = np.floor((high - first) / step + 1e-9) + 1
    if not 1 < count <= _MAX_STEPS:
        raise InputError(
            f"From {low:g} to {high:g}, {name!r} has {max(count, 0):,.0f} values at a step of {step:g}. "
            f"It must have from 2 to {_MAX_STEPS:,}."
        )
    values = first + step * np.arange(count)
    decimals = 13 - int(np.log10(np.abs(values).max()))
    values = np.array([round(value, decimals) for value in values.tolist()])
    edges = distribution.cdf(values[:-1] + step / 2)
    return discrete(values, np.ones(len(values)) if is_range else np.diff(edges, prepend=0, append=1))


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


def split_declaration(item: str) -> tuple[str, str]:
    """Split NAME=family(...) at the last = outside the parentheses. Without one, the name is empty."""
    outside = re.sub(r"(?<==)\s*\[.*\]\s*$|\([^()]*\)\s*$", "", item)
    name = outside.rpartition("=")[0]
    return name.strip(), item[len(name) + 1 :].strip()


def parse_distribution(text: str) -> Any:
    """Parse text into a frozen SciPy distribution.

    Examples are "normal(20, 3)", "log-uniform:1:100", SciPy's own "gamma(2, scale=3)", the truncated
    "normal(20, 3, low=15)", and "uniform(2, 8, step=0.5)". A list of values in JSON is returned as that list.

    Raises
    ------
    InputError
        If the family is unknown, or is not followed by the numbers that it takes.
    """
    if text.lstrip().startswith("["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f'Cannot read the values {text}. Write them as in ["steel", "brass"].'
            ) from error
    _, name, arguments = re.split(r"^\s*((?:[a-zA-Z][\w-]*)?)", text, maxsplit=1)
    family = re.sub("[-_]", "", name.lower())
    of_scipy = getattr(scipy.stats, name.lower(), None)
    if family in _FAMILIES:
        parameters, constructor = _FAMILIES[family]
    elif isinstance(of_scipy, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        scale = "scale=1" if isinstance(of_scipy, scipy.stats.rv_continuous) else None
        family, constructor = name.lower(), of_scipy
        parameters = ", ".join(filter(None, [of_scipy.shapes, "loc=0", scale]))
    else:
        unknown = unknown_choice_error("distribution", name, _FAMILIES)
        raise InputError(f"{unknown} Any other of scipy.stats serves too, such as gamma or beta.")
    try:
        items = re.findall(r"(?:(\w+)\s*=\s*)?([^\s(),:]+)", arguments)
        named = {key: float(value) for key, value in items if key}
        positional = [np.float64(value) for key, value in items if not key]
        step = named.pop("step", None)
        # A family's own parameter comes first, as in uniform(low=0, high=1).
        unfilled = parameters.split(", ")[len(positional) :]
        bounds = {key: named.pop(key) for key in ("low", "high") if key in named and key not in unfilled}
        with np.errstate(all="ignore"):
            frozen = constructor(*positional, **named)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"Cannot read the distribution {text!r}. Write {family}({parameters}).") from error
    if bounds:
        frozen = _truncate(text, frozen, bounds.get("low", -np.inf), bounds.get("high", np.inf))
    return frozen if step is None else _in_steps(text, frozen, step, is_range=family == "uniform")
