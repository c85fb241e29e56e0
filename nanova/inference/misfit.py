"""Where a network errs because it cannot follow its function, as at a jump or a kink.

The held-out rows show that only at a few points, which a model must not keep. But a network bends sharply
all along a jump that it has rounded off. So the size of the errors is fitted as a function of its roughness:
how far it departs from a straight line, over short steps around the row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.column import Column
from nanova.inference.log_additive import Factor

_N_DIRECTIONS = 4
_STEP = 0.12  # Its root mean square in each input, as a share of the range.
# The fitted factor is raised to this power. Roughness marks a jump only vaguely, which flattens the fit, and
# the intervals would then miss just where their errors are largest.
_EMPHASIS = 1.4
_POSITIONS = np.linspace(-1, 1, 5)  # Along a step.

Steps = Float[np.ndarray, "directions inputs"]


@dataclass(frozen=True)
class Misfit:
    """By how much the errors exceed those where the network is smooth.

    Attributes
    ----------
    steps
        The directions along which the roughness is measured.
    factor
        A function of the `log_roughness`. Its least value is 1.
    """

    steps: Steps
    factor: Factor

    @classmethod
    def from_factor(cls, steps: Steps, factor: Factor) -> Self:
        """Take the shape of a fitted factor. A rougher row is never given less than a smoother one."""
        log_factors = _EMPHASIS * np.maximum.accumulate(factor.log_factors[factor.log_factors.argmin() :])
        knots = factor.knots[-len(log_factors) :]
        return cls(steps, Factor(0, knots, log_factors - log_factors[0], factor.typical - log_factors[0]))

    def __call__(self, network: Predictor, x: Points) -> PerRow:
        """Return the factor at each row."""
        return self.factor(log_roughness(network, x, self.steps))


def choose_steps(columns: Sequence[Column]) -> Steps:
    """Return steps in random directions among the numeric inputs. They are always the same."""
    steps = np.random.default_rng(0).normal(size=(_N_DIRECTIONS, len(columns)))
    return _STEP * steps / np.sqrt(np.mean(steps**2, axis=0)) * [not column.levels for column in columns]


def log_roughness(network: Predictor, x: Points, steps: Steps) -> PerRow:
    """Compute the logarithm of the network's RMS residual from a line along each step, around each row."""
    # Near the end of a range the line is moved inwards, since the network levels off beyond.
    reach = np.abs(steps)[:, None]
    centres = np.where(reach > 0, x.clip(reach, 1 - reach), x)
    points = centres + _POSITIONS[:, None, None, None] * steps[:, None]
    f = network.predict(points.reshape(-1, x.shape[1])).reshape(len(_POSITIONS), -1)
    residuals = f - f.mean(axis=0) - np.outer(_POSITIONS, _POSITIONS @ f) / (_POSITIONS @ _POSITIONS)
    squares = np.mean(residuals**2, axis=0).reshape(len(steps), len(x)).mean(axis=0)
    return np.log(squares + 1e-30) / 2
