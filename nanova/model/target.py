"""One target of a model: its units, its prediction intervals, and how well it is predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, Points
from nanova.data.column import Column
from nanova.data.links import IDENTITY, Link
from nanova.data.target_scale import TargetSupport, TargetTransform
from nanova.inference.conformal import Calibration
from nanova.inference.hurdle import Hurdle
from nanova.inference.posterior import critical_value
from nanova.joint.quantile_map import QuantileMap
from nanova.model.drift.reference import DriftReference
from nanova.model.evaluation import Evaluation

_SIDES = np.array([[-1], [1]])  # The lower and the upper bound.
_UNRESTRICTED = TargetSupport()


@dataclass(frozen=True, eq=False)
class Assessment:
    """How well a target or a whole curve is predicted, and the reasons to distrust that.

    A sample of a curve has only its errors and losses. It takes the rest from the curve when selected.

    Attributes
    ----------
    rmse, r2
        What the held-out rows lead one to expect of the final fit, with the RMSE in the target's units. Both
        are NaN once terms are taken out.
    losses
        For each input, the RMS change of a scaled prediction when it is missing. A whole curve has those of
        its strongest component.
    has_indices
        Whether Sobol indices were asked for, exist, and are sound enough to report.
    diagnostics
        The warnings of the fit, and of any later change to the model.
    evaluation
        The held-out errors in detail. None in a file of version 1, and once terms are taken out.
    drift_reference
        The summary of the training rows that new rows are compared with. None in a file of version 1.
    """

    rmse: float
    r2: float
    losses: Float[np.ndarray, " inputs"]
    has_indices: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()
    evaluation: Evaluation | None = None
    drift_reference: Deferred[DriftReference] | None = None

    @property
    def scores(self) -> dict[str, float]:
        """The RMSE, R², and the further scores of the evaluation, by name."""
        return {"rmse": self.rmse, "r2": self.r2, **(self.evaluation.scores if self.evaluation else {})}

    def drift_reference_without(self, *fields: str) -> Deferred[DriftReference] | None:
        """Return the drift reference, if there is one, with these of its fields unknown."""
        return self.drift_reference and self.drift_reference.map(lambda sums: sums.without(*fields))


@dataclass(frozen=True, eq=False)
class Target:
    """A predicted column, with the way from network values to its units.

    Attributes
    ----------
    column
        Its name, its unit, and the levels of two classes.
    transform
        The affine map from network values to the linear predictor.
    calibration
        The conformal calibration of its prediction intervals.
    assessment
        Its errors and warnings.
    link
        The map from its mean to the linear predictor.
    floor
        A value at which the observed targets pile up. No prediction or interval goes below it. Only a target
        without a link has one.
    support
        The values that it can take.
    classes
        A classifier's two labels, as it was given them.
    residual_variance
        The scaled variance that none of the components accounts for. Only a sample of a curve has any.
    hurdle
        Its noise, if it is often exactly zero.
    is_deterministic
        Whether it has no noise, so that all of an error is the model's.
    outcome_map
        The correction of its simulated values, if the noise's one shape does not give the rows' distribution.
    """

    column: Column
    transform: TargetTransform
    calibration: Calibration
    assessment: Assessment
    link: Link = IDENTITY
    floor: float | None = None
    support: TargetSupport = _UNRESTRICTED
    classes: Sequence[Any] = ()
    residual_variance: float = 0.0
    hurdle: Hurdle | None = None
    is_deterministic: bool = False
    outcome_map: QuantileMap | None = None

    def apply_floor(self, predictions: np.ndarray) -> np.ndarray:
        """Raise predictions to the floor, if there is one."""
        return predictions if self.floor is None else np.maximum(predictions, self.floor)

    def to_predictions(self, f: np.ndarray) -> np.ndarray:
        """Map network values to predictions in the target's units."""
        return self.apply_floor(self.link.inverse(self.transform.to_units(f)))

    def inflation(self, f: PerRow, x: Points) -> PerRow:
        """Compute how much larger the held-out errors were than the posterior expects, at scaled rows."""
        return self.calibration.inflation(self.link.to_interval_scale(self.link.inverse(f)), x)

    def interval(
        self, f: PerRow, linear: PerRow, x: Points, std: PerRow, extra_variance: PerRow, level: float
    ) -> Float[np.ndarray, "3 rows"]:
        """Compute the prediction and its lower and upper bounds, in the target's units.

        Parameters
        ----------
        f
            The network's mean, given the inputs that are known.
        linear, x
            The linear predictor, and the rows. Like the next two, they are on the network's scale.
        std
            The posterior's standard deviation of a new target, which the calibration multiplies.
        extra_variance
            What the calibration has not seen, such as missing inputs. It is taken as normal.
        level
            The share of new targets that the interval is to hold.
        """
        link = self.link
        mean = link.inverse(f)
        centre = link.to_interval_scale(mean)

        # half width = √(calibrated² + extra²), on the scale on which intervals are calibrated.
        calibrated = self.calibration.half_widths(centre, x, std, level)
        ceiling = link.to_interval_scale(link.interval_ceiling(mean, level))
        calibrated[1] = np.minimum(calibrated[1], ceiling - centre)
        shifted = f + _SIDES * critical_value(level) * np.sqrt(extra_variance)
        extra = link.to_interval_scale(link.inverse(shifted)) - centre
        bounds = link.from_interval_scale(centre + _SIDES * np.hypot(calibrated, extra))
        low, high = self.transform.to_units(bounds)

        unfloored = link.inverse(self.transform.to_units(linear))
        prediction = self.apply_floor(unfloored)
        high += prediction - unfloored  # The floor lifts the whole interval.
        limit = self.calibration.lower_limit
        if limit is not None:
            low = np.where(prediction < limit, low, np.maximum(low, limit))
        low = self.apply_floor(np.minimum(low, prediction))
        return np.array([prediction, low, np.maximum(high, prediction)])
