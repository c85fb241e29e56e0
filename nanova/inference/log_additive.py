"""A positive function of the prediction and of a few inputs, such as the size of the noise.

For a prediction with the rank u, from −1 to 1, and the standard score z, it is a generalised additive model:

    log g = c₀ + c₁·u + c₂·u² + c₃·z + Σ_k s_k(x_k)

Each s_k has a Gaussian prior: a random walk over a number's bins, or a value for each level of a category.
Inputs join one at a time, and only if their marginal likelihood is clearly above that of s_k = 0. It is
taken by Laplace's approximation, from the score and the information at the fit so far. A walk's steps are
then reweighted by their sizes, so that a jump stays sharp.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points

_PREDICTION_KNOTS = 21
_PRIOR_STD = np.array([10, 0.5, 0.25, 0.1])  # Of the four coefficients c.
_EFFECT_STDS = np.array([0.25, 0.5, 1, 2, 4])  # The candidates for the prior of an s_k.
_MAX_BINS = 16
_ROWS_PER_BIN = 12
_MAX_LEVELS = 64  # The rarer ones share a value.
_MAX_EFFECTS = 6
_MIN_LOG_BAYES_FACTOR = 3  # Beyond the logarithm of the number of inputs.
_REWEIGHTINGS = 3
_INERTIA = 0.3
_MAX_STEPS = 30
_TOLERANCE = 1e-4

# Given log g at each row, returns the log likelihood's slope in it, and each row's Fisher information.
Score = Callable[[PerRow], tuple[PerRow, PerRow]]


class Factor(NamedTuple):
    """The factor exp(s_k) of one input. Its logarithm is piecewise linear, and constant beyond the knots.

    Attributes
    ----------
    input_index
        The input's index.
    knots, log_factors
        Its scaled values, and s_k at each.
    typical
        The logarithm of the factor's root mean square over the rows. It serves where the input is missing.
    """

    input_index: int
    knots: Float[np.ndarray, " knots"]
    log_factors: Float[np.ndarray, " knots"]
    typical: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the factor at these values of the input."""
        return np.exp(
            np.where(np.isnan(values), self.typical, np.interp(values, self.knots, self.log_factors))
        )

    @property
    def spread(self) -> float:
        """The largest factor over the smallest."""
        return float(np.exp(np.ptp(self.log_factors)))


class Covariates(NamedTuple):
    """The inputs that a function may follow: the rows `x`, and which of their columns are categories."""

    x: Points
    is_category: Sequence[bool]


@dataclass(frozen=True)
class LogAdditiveModel:
    """The function g. By default it is 1 everywhere.

    Attributes
    ----------
    predictions, sizes
        Knots, and the prediction's factor at each. It is linear between them, and constant beyond.
    factors
        Those of the inputs, in the order in which they joined.
    """

    predictions: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.zeros(1))
    sizes: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.ones(1))
    factors: tuple[Factor, ...] = ()

    @classmethod
    def fit(
        cls,
        predicted: PerRow,
        score: Score,
        covariates: Covariates | None = None,
        *,
        prior_scale: float = 1.0,
        design_effect: float = 1.0,
    ) -> tuple[Self, float]:
        """Fit the function by Fisher scoring, and return it without c₀, and then c₀.

        Parameters
        ----------
        predicted
            Each row's prediction.
        score
            The likelihood.
        covariates
            The inputs to choose from, if any.
        prior_scale
            It multiplies the prior standard deviations of the coefficients c.
        design_effect
            How many rows count as one, in the choice of the inputs.
        """
        knots, at_knots = _prediction_features(predicted)
        at_knots = at_knots * _PRIOR_STD * prior_scale
        blocks = [np.transpose([np.interp(predicted, knots, feature) for feature in at_knots.T])]
        coefficients = _maximise_posterior(blocks[0], np.zeros(len(_PRIOR_STD)), score)

        candidates = [] if covariates is None else _bin_inputs(covariates)
        chosen: list[_BinnedInput] = []
        while candidates and len(chosen) < _MAX_EFFECTS:
            slopes, information = np.array(score(np.hstack(blocks) @ coefficients)) / design_effect
            evidence = np.array([each.log_bayes_factors(slopes, information) for each in candidates])
            if evidence.max() < _MIN_LOG_BAYES_FACTOR + np.log(len(candidates)):
                break
            best, prior = np.unravel_index(evidence.argmax(), evidence.shape)
            candidate = candidates.pop(best)
            chosen.append(candidate._replace(root=_EFFECT_STDS[prior] * candidate.root))
            blocks.append(chosen[-1].design())
            start = np.r_[coefficients, np.zeros(blocks[-1].shape[1])]
            coefficients = _maximise_posterior(np.hstack(blocks), start, score)
            for _ in range(_REWEIGHTINGS):
                own = slice(-blocks[-1].shape[1], None)
                scales = _adapted_scales(np.hstack(blocks), coefficients, score, own)
                chosen[-1] = chosen[-1]._replace(root=chosen[-1].root * scales)
                blocks[-1] = blocks[-1] * scales
                coefficients[own] /= scales
                coefficients = _maximise_posterior(np.hstack(blocks), coefficients, score)

        c, *of_inputs = np.split(coefficients, np.cumsum([block.shape[1] for block in blocks])[:-1])
        factors = tuple(each.to_factor(values) for each, values in zip(chosen, of_inputs, strict=True))
        return cls(knots, np.exp(at_knots[:, 1:] @ c[1:]), factors), float(at_knots[0, 0] * c[0])

    def __call__(self, predicted: np.ndarray, x: Points | None = None) -> np.ndarray:
        """Return g at rows with these predictions. Without inputs `x`, it is the prediction's factor."""
        sizes = np.interp(predicted, self.predictions, self.sizes)
        return sizes if x is None else sizes * self.of_inputs(x)

    def of_inputs(self, x: Points) -> PerRow:
        """Return the product of the inputs' factors at each row."""
        return np.prod([np.ones(len(x)), *(each(x[:, each.input_index]) for each in self.factors)], axis=0)


def _prediction_features(predicted: PerRow) -> tuple[np.ndarray, Float[np.ndarray, "knots 4"]]:
    """Return knots among the predictions, and 1, u, u² and z at each."""
    quantiles = np.quantile(predicted, np.linspace(0.005, 0.995, _PREDICTION_KNOTS))
    knots, knot_index = np.unique(quantiles, return_inverse=True)
    u = np.bincount(knot_index, np.linspace(-1, 1, _PREDICTION_KNOTS)) / np.bincount(knot_index)
    return knots, np.c_[np.ones_like(u), u, u**2 - 1 / 3, (knots - quantiles.mean()) / (quantiles.std() or 1)]


def _maximise_posterior(design: np.ndarray, start: np.ndarray, score: Score) -> np.ndarray:
    """The coefficients have a standard normal prior."""
    coefficients = start.copy()
    for _ in range(_MAX_STEPS):
        slopes, information = score(design @ coefficients)
        hessian = design.T * information @ design + np.eye(len(coefficients))
        step = np.linalg.solve(hessian, design.T @ slopes - coefficients)
        largest = np.abs(design @ step).max()
        coefficients += step / max(1, largest)  # No log g moves by more than 1.
        if largest < _TOLERANCE:
            break
    return coefficients


def _adapted_scales(design: np.ndarray, coefficients: np.ndarray, score: Score, own: slice) -> np.ndarray:
    """Take an EM step toward a prior scale for each of some coefficients, so that s_k can jump at one knot.

    With a coefficient c of posterior variance v, it is √((c² + ε) / (1 − v + ε)), after MacKay (1992).
    """
    _, information = score(design @ coefficients)
    variances = np.linalg.inv(design.T * information @ design + np.eye(len(coefficients))).diagonal()
    return np.sqrt((coefficients[own] ** 2 + _INERTIA) / (1 - variances[own] + _INERTIA))


class _BinnedInput(NamedTuple):
    """An input as a candidate.

    Attributes
    ----------
    input_index, values
        Which input it is, and its value in each row.
    knots
        The middle of each of its bins.
    bins
        Each row's bin. A missing value has the one after the last.
    root
        s_k at the knots is `root` times standard normal coefficients.
    """

    input_index: int
    values: PerRow
    knots: Float[np.ndarray, " knots"]
    bins: Int[np.ndarray, " rows"]
    root: Float[np.ndarray, "knots coefficients"]

    def log_bayes_factors(self, slopes: PerRow, information: PerRow) -> Float[np.ndarray, " priors"]:
        """Compare s_k with zero, for each of `_EFFECT_STDS`.

        With the gradient g and the information H in the coefficients, and the prior variance τ²,

            log BF = ½ gᵀ (H + I / τ²)⁻¹ g − ½ log det(I + τ² H)
        """
        n_knots = len(self.knots)
        g, h = (np.bincount(self.bins, each, n_knots + 1)[:-1] for each in (slopes, information))
        # What a change of c₀ could do as well is no evidence.
        root = self.root - h @ self.root / h.sum()
        eigenvalues, vectors = np.linalg.eigh(root.T * h @ root)
        variances = _EFFECT_STDS[:, None] ** 2
        growth = 1 + variances * eigenvalues
        return np.sum(variances * (g @ root @ vectors) ** 2 / growth - np.log(growth), axis=1) / 2

    def design(self) -> Float[np.ndarray, "rows coefficients"]:
        """Return the features of s_k at each row."""
        return np.nan_to_num(np.transpose([np.interp(self.values, self.knots, each) for each in self.root.T]))

    def to_factor(self, coefficients: np.ndarray) -> Factor:
        """Return exp(s_k) for these coefficients."""
        log_factors = self.root @ coefficients
        counts = np.bincount(self.bins, minlength=len(self.knots) + 1)[:-1]
        typical = np.log(np.average(np.exp(2 * log_factors), weights=counts)) / 2
        return Factor(self.input_index, self.knots, log_factors, float(typical))


def _bin_inputs(covariates: Covariates) -> list[_BinnedInput]:
    binned = []
    for k, values in enumerate(covariates.x.T):
        is_known = ~np.isnan(values)
        knots, counts = np.unique(values[is_known], return_counts=True)
        n_bins = int(np.clip(is_known.sum() // _ROWS_PER_BIN, 2, _MAX_BINS))
        if len(knots) < 2:
            continue
        if covariates.is_category[k]:
            root = np.eye(len(knots))[:, np.argsort(-counts, kind="stable")[:_MAX_LEVELS]] / 2
        else:
            if len(knots) > n_bins:
                knots = np.unique(np.quantile(values[is_known], (np.arange(n_bins) + 0.5) / n_bins))
            root = np.tri(len(knots))[:, 1:] / np.sqrt(len(knots))
        if root.size:
            bins = np.where(is_known, np.searchsorted((knots[1:] + knots[:-1]) / 2, values), len(knots))
            binned.append(_BinnedInput(k, values, knots, bins, root - root[bins[is_known]].mean(axis=0)))
    return binned
