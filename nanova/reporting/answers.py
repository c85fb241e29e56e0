"""The answer to a study's aim, as text and files: an optimum, a Pareto front, or a failure's probability."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from nanova.base.defaults import FRONT_SIZE
from nanova.base.diagnostics import Diagnostic
from nanova.io.files import to_csv
from nanova.io.output_folder import OutputFolder
from nanova.model.model import Model
from nanova.questions.aim import Aim
from nanova.questions.design_problem import DesignProblem
from nanova.questions.distribution import LimitEvent, Probability, check_limits, estimate_probability
from nanova.questions.extrapolation import check_sampling
from nanova.questions.limit_status import InfeasibleError
from nanova.questions.optimum import Optimum
from nanova.questions.pareto import Front
from nanova.reporting.text import labels
from nanova.reporting.text.answers import (
    describe_failure_point,
    describe_probability,
    summarise_front,
    summarise_optimum,
)

if TYPE_CHECKING:  # `nanova optimize` need not wait for Matplotlib.
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Answer:
    """The `text` for a reader, its `warnings`, and its `tables` and `figures` by the names of their files."""

    text: str
    warnings: Sequence[Diagnostic] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, "Figure"] = field(default_factory=dict)

    @classmethod
    def for_aim(cls, model: Model, aim: Aim, runs: pd.DataFrame | None = None) -> Self | None:
        """Answer for a report. That nothing is feasible is an answer too. The indices need none."""
        if aim.goal == "indices":
            return None
        problem = aim.pose(model)
        try:
            return (
                cls.of_event(problem.goal_model, aim.event) if aim.event else cls.of_goals(problem, runs=runs)
            )
        except InfeasibleError as error:
            return cls(str(error))

    @classmethod
    def of_goals(
        cls, problem: DesignProblem, n_designs: int = FRONT_SIZE, runs: pd.DataFrame | None = None
    ) -> Self:
        """Find the optimum of one goal, which may be one of a study's `runs`, or the front of several."""
        if len(problem.goals) == 1:
            optimum = Optimum.find(problem, runs)
            return cls(
                summarise_optimum(optimum), optimum.warnings, {"optimum": pd.DataFrame([optimum.to_series()])}
            )
        from nanova.reporting.figures.pareto import plot_front

        front = Front.find(problem, n_designs)
        table = front.to_frame()
        return cls(
            summarise_front(problem, table),
            front.warnings,
            {"pareto": table},
            {"pareto": plot_front(table, problem.goals)},
        )

    @classmethod
    def of_event(cls, model: Model, event: LimitEvent) -> Self:
        """Estimate the probability of a failure."""
        estimate = estimate_probability(model, event, noise=True)
        probability = Probability.from_estimate(estimate)
        sentences = [
            f"{labels.prediction_label(model)} {describe_probability(event, probability)}",
            describe_failure_point(probability),
        ]
        warnings = [*check_sampling(model), *check_limits(estimate, event)]
        return cls("\n".join(filter(None, sentences)), warnings, {"probability": probability.to_frame(event)})

    def write(self, folder: Path, command: str) -> None:
        """Write the tables and figures, in place of those that the same command has left there."""
        files = {f"{name}.csv": to_csv(table) for name, table in self.tables.items()}
        for name, figure in self.figures.items():
            from nanova.reporting.figures.canvas import render

            files[f"{name}.png"] = render(figure)
        output = OutputFolder(folder, command, path_option="--out ")
        with output.locked():
            output.check(files)
            output.replace(files)
