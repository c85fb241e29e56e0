"""The estimators' methods that choose the inputs' values: a design, the next runs, or unknown parameters."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from nanova.base.defaults import FRONT_SIZE
from nanova.base.errors import InputError
from nanova.estimator.arguments import TableLike, as_rows, warn
from nanova.estimator.base import BaseNeuralANOVA
from nanova.model.new_rows.match_columns import MatchedRows


class DecisionMixin(BaseNeuralANOVA):
    """Searches over a fitted estimator's inputs. Each imports its work late, to keep `load` quick."""

    def optimum(
        self,
        goal: str | float,
        target: str | None = None,
        subject_to: Iterable[str] = (),
        random: Iterable[str] = (),
        spread: float = 0,
    ) -> pd.Series:
        """Find the inputs with the best prediction, within the rows' ranges or those of `under`.

        It keeps to the constraints that hold in the rows, to combinations like theirs, and out of where runs
        probably crash. Inputs that are given conditions by `under` may combine freely with each other.
        After `run`, the best of the runs is the answer, unless the model is sure of a better one.

        Parameters
        ----------
        goal : {"min", "max"} or float
            The lowest prediction, the highest, or the one nearest to a number.
        target : str, optional
            Which of several targets is meant.
        subject_to : list of str, optional
            Linear constraints on targets and inputs, such as "stress <= 300" or "a + b == 1", and limits on a
            probability, such as "P(stress > 309) <= 1e-4".
        random : list of str, optional
            Inputs that cannot be chosen, and keep their distribution. The goal and the linear constraints
            then concern means.
        spread : float, default=0
            The number of standard deviations by which each such mean is made worse.

        Returns
        -------
        Series
            The inputs other than the random ones, then `prediction` and its 90% bounds `low` and `high`, and
            then the predictions of the targets that have limits. Its `attrs` have the inputs that
            `hardly_matter` there, the state of the `constraints`, the `crash_probability`, and as `run`
            its label in `runs_`, or None.

        Raises
        ------
        ValueError
            If no setting keeps to the constraints.

        Examples
        --------
        >>> fit.optimum("min", target="mass", subject_to=["stress <= 300"], random=["load"])
        """
        from nanova.questions.design_problem import DesignProblem
        from nanova.questions.optimum import Optimum

        problem = DesignProblem.parse(self._fitted_model, {target: goal}, subject_to, random, spread)
        optimum = Optimum.find(problem, getattr(self, "runs_", None))
        warn(optimum.warnings)
        return optimum.to_series()

    def pareto(
        self,
        goals: Mapping[str, str | float],
        n: int = FRONT_SIZE,
        subject_to: Iterable[str] = (),
        random: Iterable[str] = (),
        spread: float = 0,
    ) -> pd.DataFrame:
        """Find the designs that cannot gain in one goal without losing in another.

        Parameters
        ----------
        goals : dict
            By target, "min", "max", or a number to hit.
        n : int, default=30
            The most designs, up to 200. There are fewer if the front has gaps, or the inputs few settings.
        subject_to, random, spread
            As for `optimum`.

        Returns
        -------
        DataFrame
            A row for each design, from the best for the first goal on, with its inputs and its predictions.
            Its `attrs` have each one's `crash_probability`, and by goal the `errors`: half the width of each
            90% interval. `plot_pareto` draws it.

        Examples
        --------
        >>> fit.pareto({"mass": "min", "stress": "min"}, n=10)
        """
        from nanova.questions.design_problem import DesignProblem
        from nanova.questions.pareto import Front

        if not isinstance(goals, Mapping):
            raise InputError(f"goals={goals!r} must be a dict, such as {{'mass': 'min', 'stress': 'min'}}.")
        front = Front.find(DesignProblem.parse(self._fitted_model, goals, subject_to, random, spread), n)
        warn(front.warnings)
        return front.to_frame()

    def suggest(
        self,
        n: int,
        goal: str | float | Mapping[str, str | float] = "indices",
        target: str | None = None,
        subject_to: Iterable[str] = (),
        random: Iterable[str] = (),
        spread: float = 0,
        *,
        above: float | None = None,
        below: float | None = None,
        pending: TableLike = None,
    ) -> pd.DataFrame:
        """Propose further runs of the simulator or the experiment.

        They keep away from where runs probably crash. To tell of a failed run, give `fit` its target as NaN.
        If it is among the last rows, give it as infinity, since NaN there marks a pending run.

        Parameters
        ----------
        n : int
            The number of runs, up to 1,000.
        goal : {"indices", "min", "max", "probability"}, float or dict, default="indices"
            Whether the runs should sharpen the indices, approach what `optimum` or `pareto` seeks, or pin
            down the probability of passing a limit.
        target, subject_to, random, spread
            As for `optimum`.
        above, below : float, optional
            The limits of "probability".
        pending : DataFrame, optional
            The inputs of runs that are under way. They are allowed for, and not proposed again.

        Returns
        -------
        DataFrame
            A row for each run, with its inputs.

        Examples
        --------
        >>> fit.suggest(4, "probability", below=0)
        """
        from nanova.questions.aim import Aim
        from nanova.questions.known_runs import KnownRuns
        from nanova.questions.planning import suggest_runs

        model = self._fitted_model
        x = np.zeros((0, len(model.inputs)))
        if pending is not None and len(as_rows(pending)):
            x = MatchedRows.from_table(self._name_columns(pending), model.parts[0], self._known_columns).x
        aim = Aim(goal, target, subject_to, random, spread, above, below)
        runs, diagnostics = suggest_runs(model, n, aim, KnownRuns(x, x[:0]))
        warn(diagnostics)
        return runs

    def calibrate(
        self,
        measurements: TableLike,
        parameters: Iterable[str],
        noise_sd: float | Mapping[str, float] | None = None,
    ) -> pd.DataFrame:
        """Estimate unknown inputs from measurements of the targets, allowing for the model's own error.

        It warns of parameters that the measurements cannot separate, and if no values fit them.

        Parameters
        ----------
        measurements : DataFrame
            With a column for each of the other inputs that is not fixed, and for one or more targets.
        parameters : list of str
            The unknown inputs, each of which has one value in all the measurements. Their prior is their
            declared distribution, or else uniform over the rows' range. `under` can change it.
        noise_sd : float or dict, optional
            The standard deviation of a measurement, or one for each target. By default it is estimated.

        Returns
        -------
        DataFrame
            A row for each parameter, with the posterior's median `value` and its 90% bounds `low` and `high`.
            Its `attrs` have `samples` from the posterior as lists by parameter, the `noise_sd` by target, and
            the codes of the `warnings`.

        Examples
        --------
        >>> fit.calibrate(measured, parameters=["k", "h"], noise_sd=0.2)
        """
        from nanova.questions.parameters import calibrate

        table = as_rows(measurements)
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                "The measurements must be a table whose columns are named as the inputs and targets."
            )
        posterior = calibrate(self._fitted_model, table.rename(columns=str), parameters, noise_sd)
        warn(posterior.warnings)
        posterior.table.attrs = {
            "samples": posterior.samples.to_dict("list"),
            "noise_sd": posterior.noise_sd,
            "warnings": [warning.code for warning in posterior.warnings],
        }
        return posterior.table
