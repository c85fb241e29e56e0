"""How the size of an error follows the prediction, as it does for a price or a count."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow

_KNOTS = 21
_PRIOR = np.array([10, 0.5, 0.25, 0.1])  # The standard deviations of the four coefficients.
_FAR = 0.98  # An error beyond this quantile counts as if it lay there, so that one bad row decides nothing.
_STEPS = 30


@dataclass(frozen=True)
class NoiseLaw:
    """A polyline, which is constant beyond its ends."""

    predictions: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.zeros(1))
    sizes: Float[np.ndarray, " knots"] = field(default_factory=lambda: np.ones(1))  # 1 for a typical row.

    @classmethod
    def of(cls, predicted: PerRow, errors: PerRow) -> Self:
        """A gamma regression of the errors' sizes, by Fisher scoring. For a prediction with the rank u, from
        −1 to 1, and the standard score z:

            log E|error| = c₀ + c₁·u + c₂·u² + c₃·z
        """
        quantiles = np.quantile(predicted, np.linspace(0.005, 0.995, _KNOTS))
        knots, places = np.unique(quantiles, return_inverse=True)
        sizes = np.abs(errors)
        if len(knots) < 2 or not np.median(sizes) > 0:
            return cls()
        u = np.bincount(places, np.linspace(-1, 1, _KNOTS)) / np.bincount(places)
        at_knots = np.c_[np.ones_like(u), u, u**2 - 1 / 3, (knots - quantiles.mean()) / quantiles.std()]
        design = np.transpose([np.interp(predicted, knots, feature) for feature in at_knots.T])
        information, coefficients = design.T @ design + np.diag(_PRIOR**-2.0), np.zeros(len(_PRIOR))
        sizes = sizes / np.median(sizes)
        for _ in range(_STEPS):
            ratios = sizes / np.exp(design @ coefficients)
            ratios = ratios.clip(max=np.quantile(ratios, _FAR, method="lower"))
            step = np.linalg.solve(information, design.T @ (ratios - 1) - coefficients / _PRIOR**2)
            coefficients += step / max(1, np.abs(at_knots @ step).max())
        return cls(knots, np.exp(at_knots[:, 1:] @ coefficients[1:]))

    def __call__(self, predicted: PerRow) -> PerRow:
        return np.interp(predicted, self.predictions, self.sizes)
