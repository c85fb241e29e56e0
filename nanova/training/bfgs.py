"""Full-matrix BFGS with a strong Wolfe line search, on all rows (Nocedal & Wright, algorithm 6.1).

The update and the line search are SciPy's. Its `minimize` is not used: that multiplies full matrices at
every step, which takes cubic time.
"""

import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import numpy as np
import scipy.optimize

from nanova.training.loop import Iterate, Optimizer
from nanova.training.objective import Objective, Parameters

_STEPS_PER_VALIDATION = 10


class Bfgs(Optimizer):
    name: Literal["bfgs"] = "bfgs"

    def memory(self, n_rows: int, n_parameters: int) -> int:
        return 2 * 8 * n_parameters**2

    def iterates(
        self, objective: Objective, start: Parameters, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        @lru_cache(maxsize=2)  # The line search asks for the value and the gradient apart.
        def evaluate(parameters: bytes) -> tuple[float, Parameters]:
            return objective.value_and_gradient(np.frombuffer(parameters))

        def loss(parameters: Parameters) -> float:
            return evaluate(parameters.tobytes())[0]

        def gradient(parameters: Parameters) -> Parameters:
            return evaluate(parameters.tobytes())[1]

        inverse_hessian = scipy.optimize.BFGS(min_curvature=0, init_scale=1.0)
        inverse_hessian.initialize(len(start), "inv_hess")
        parameters = start
        for step in range(1, self.max_steps + 1):
            slope = gradient(parameters)
            direction = -inverse_hessian.dot(slope)
            with warnings.catch_warnings(action="ignore"):  # A failed search returns None as well.
                length = scipy.optimize.line_search(loss, gradient, parameters, direction, maxiter=50)[0]
            if length is not None:
                parameters = parameters + length * direction
                with warnings.catch_warnings(action="ignore"):  # An unchanged gradient skips the update.
                    inverse_hessian.update(length * direction, gradient(parameters) - slope)
            if length is None or step % _STEPS_PER_VALIDATION == 0 or step == self.max_steps:
                yield Iterate(step, parameters, loss(parameters) - objective.penalty(parameters))
            if length is None:
                return
