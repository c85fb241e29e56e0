"""How far a prediction may be from the true mean: the model's own doubt, without the noise of new rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nanova.base.protocols import PerRow, Points
from nanova.inference.posterior import LEVEL, critical_value
from nanova.model.model import Model

# In standard deviations. A search tries so many places that one of them is bound to be a little off. So it
# takes more than the usual interval to fail.
USUAL, AFTER_A_SEARCH = critical_value(LEVEL), 3
_MOST_MISFIT = 0.02  # Of the predictions' deviation. A larger error is mostly noise, which the draws know of.
_POINTS = 512


@dataclass(frozen=True)
class Doubt:
    """Standard deviations, on the network's scale."""

    model: Model

    def of_values(self, x: Points) -> PerRow:
        model = self.model
        guesses = sum(model.extrapolation_variances(x))
        taken_out = model.target.calibration.unmodelled_variance
        return np.sqrt(self._deviations(x).var(axis=1) + guesses + self._misfit**2 + taken_out)

    def of_changes(self, before: Points, after: Points, k: int) -> PerRow:
        """Between rows that differ in input k. The draws' errors at the two are much alike, and cancel."""
        guesses = sum(self.model.extrapolation_variances(x)[k] for x in (before, after))
        changes = self._deviations(after) - self._deviations(before)
        return np.sqrt(changes.var(axis=1) + guesses + 2 * self._misfit**2)

    @cached_property
    def spread(self) -> float:
        """Of the predictions."""
        return float(self.model.component.evaluate(self.model.space.sample(_POINTS)).std())

    @property
    def remark(self) -> str:
        """To end a finding that holds only for these conditions, or only for a clone."""
        model = self.model
        remark = f" That is under the conditions: {model.space.conditions}." * bool(model.space.conditions)
        if model.surrogate and not model.removed:
            remark += (
                " That is of the clone. It holds for the original to within the clone's fidelity: R² "
                f"{model.assessment.r2:.4f}, RMSE {model.assessment.rmse:.3g}."
            )
        return remark

    @cached_property
    def _misfit(self) -> float:
        """The draws do not show what a fit cannot express, such as a sharp corner. All of a clone's error is
        of that kind. So may be all the error of a network that has no draws."""
        error = self.model.typical_error
        is_whole = self.model.surrogate or not self.model.component.posterior
        return max(error if is_whole else min(error, _MOST_MISFIT * self.spread), 1e-300**0.5)

    def _deviations(self, x: Points) -> np.ndarray:
        """The draws, spread as much wider as the held-out errors were larger than they expect."""
        component = self.model.component
        if not component.posterior:
            return np.zeros((len(x), 1))
        return component.posterior_deviations(x) * self.model.target.inflation(component.evaluate(x))[:, None]
