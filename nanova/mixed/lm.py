"""Levenberg–Marquardt on a sample of the rows, which grows as the fit gets closer."""

from collections.abc import Iterator

import numpy as np

from nanova.inference.levenberg_marquardt import Linearisation, Parameters, descend
from nanova.mixed.blocks import BLOCK_ROWS
from nanova.mixed.objective import Iterate, Objective
from nanova.mixed.optimizers import LevenbergMarquardt

_FIRST_DAMPING = 1e-2
_OVERFIT = 1.3  # The ratio of errors, unused rows to used ones, that calls for more rows.
_MORE_ROWS = 2 * BLOCK_ROWS


def iterates(
    lm: LevenbergMarquardt, objective: Objective, start: Parameters, rng: np.random.Generator
) -> Iterator[Iterate]:
    """Early steps need few rows. Take more whenever the rows not yet used are fitted clearly worse."""
    parameters, damping = start, _FIRST_DAMPING
    active, unused = _sample_and_next(objective, lm.first_rows)
    residuals = active.residuals(parameters)
    for step in range(1, lm.max_steps + 1):
        descent = descend(active, parameters, residuals, Linearisation.at(active, parameters), damping)
        if descent is None:
            return
        parameters, residuals, damping = descent
        mse = np.mean(residuals**2)
        yield Iterate(step, parameters, mse)
        if len(unused.rows) and unused.rmse(parameters) > _OVERFIT * np.sqrt(mse):
            active, unused = _sample_and_next(objective, len(active.rows) + _MORE_ROWS)
            residuals = active.residuals(parameters)


def _sample_and_next(objective: Objective, n_rows: int) -> tuple[Objective, Objective]:
    """The objective on a sample of this size, and on the rows that would join it next."""
    more = objective.rows.sample(n_rows + _MORE_ROWS)
    return objective.on(more.sample(n_rows)), objective.on(more.besides_sample(n_rows))
