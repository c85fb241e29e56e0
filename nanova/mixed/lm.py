"""Levenberg–Marquardt on a sample of the rows, which grows as the fit gets closer."""

from collections.abc import Iterator

import numpy as np

from nanova.mixed.loop import Iterate, Optimizer
from nanova.mixed.objective import Objective
from nanova.training.blocks import BLOCK_ROWS
from nanova.training.marquardt import Linearisation, Parameters, descend
from nanova.training.settings import Marquardt

_FIRST_DAMPING = 1e-2
_OVERFIT = 1.3  # The ratio of errors, unused rows to used ones, that calls for more rows.
_MORE_ROWS = 2 * BLOCK_ROWS


class LevenbergMarquardt(Marquardt, Optimizer):
    def memory(self, n_rows: int, n_parameters: int) -> int:
        return 8 * n_parameters * (2 * n_rows + 3 * n_parameters)

    def iterates(
        self, objective: Objective, start: Parameters, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """Early steps need few rows. Take more whenever the rows not yet used are fitted clearly worse."""
        parameters, damping = start, _FIRST_DAMPING
        active, unused = _sample_and_next(objective, self.first_rows)
        residuals = active.residuals(parameters)
        for step in range(1, self.max_steps + 1):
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
