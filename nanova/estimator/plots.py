"""The estimators' figures and report. Each method imports what it needs, since Matplotlib is slow to load."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nanova.base.errors import InputError
from nanova.estimator.arguments import as_one_row, input_indices
from nanova.estimator.base import BaseNeuralANOVA
from nanova.io.output_file import OutputFile
from nanova.io.paths import expand_home
from nanova.model import effects
from nanova.storage import archive

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class PlotMixin(BaseNeuralANOVA):
    """Figures of a fitted estimator, which need no training rows.

    Each is a new Matplotlib `Figure`. A notebook shows it, and its `savefig` writes it.
    """

    def plot_indices(self) -> "Figure":
        """Plot the first-order and total indices of the 12 strongest inputs, and the largest terms.

        Dependent inputs also have their Shapley effects, and are ranked by those.

        Returns
        -------
        matplotlib.figure.Figure
            For several targets, it is a map of the total indices. For a curve, it has the indices along it.
        """
        from nanova.reporting.figures import indices, multi_target
        from nanova.reporting.text.labels import measure_label

        model = self._fitted_model
        if model.curve:
            along_curve = multi_target.tabulate_curve_indices(model)
            return multi_target.plot_curve_indices(along_curve, model.space.joint_measure)
        if len(model.targets) > 1:
            return multi_target.plot_index_map(model, model.sensitivity())
        by_input = model.sensitivity(dependent=model.reports_joint)
        by_term = model.sobol(model.options.max_order)
        shares = indices.tabulate_indices(by_input, by_term, is_joint=model.reports_joint)
        return indices.plot_indices(shares, measure_label(model))

    def plot_effects(self, inputs: Iterable[str] | None = None) -> "Figure":
        """Plot the main effects on one scale.

        Parameters
        ----------
        inputs : list of str, optional
            The inputs to choose from, by default all. The 12 strongest are drawn.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each input.

        Examples
        --------
        >>> fit.plot_effects(["load", "speed"]).savefig("effects.png")
        """
        from nanova.reporting.figures.effects import plot_main_effects
        from nanova.reporting.figures.multi_target import plot_curve_effects, tabulate_curve_effects
        from nanova.reporting.text.labels import term_label

        model = self._fitted_model
        indices = None if inputs is None else sorted(set(input_indices(inputs, model.names)))
        if indices == []:
            raise InputError("plot_effects was given no input to draw. Name some, or leave the argument out.")
        if model.curve:
            return plot_curve_effects(tabulate_curve_effects(model, indices), model.response.label)
        model.require_one_target()
        return plot_main_effects(effects.main_effects(model, indices), term_label(model), max_sheets=1)[0]

    def plot_pairs(self) -> "Figure":
        """Plot the strongest interactions of two inputs, as maps on one colour scale.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each of up to four pairs.
        """
        from nanova.reporting.figures.effects import plot_pairs
        from nanova.reporting.text.labels import term_label

        model = self._single_target_model()
        return plot_pairs(effects.pair_maps(model), term_label(model))

    def plot_fit(self) -> "Figure":
        """Plot predicted against observed, for the rows that were held out.

        Returns
        -------
        matplotlib.figure.Figure
            A larger dot stands for more rows. For two classes, it is a calibration plot.
        """
        from nanova.reporting.figures.accuracy import plot_held_out
        from nanova.reporting.text.labels import prediction_label

        model = self._single_target_model()
        if model.removed:
            raise InputError("Terms were taken out of this model, so its errors are no longer measured.")
        if not model.assessment.evaluation:
            raise InputError(
                "This model comes from a file of format version 1, which lacks the held-out predictions that "
                "plot_fit draws. Fit it again to get them."
            )
        return plot_held_out(model.assessment.evaluation.scatter, prediction_label(model), model.link)

    def plot_row(self, row: Any) -> "Figure":
        """Plot a waterfall from the mean to one row's prediction.

        Parameters
        ----------
        row : Series, dict, list of values, or table with one row
            The row to explain.

        Returns
        -------
        matplotlib.figure.Figure
            A bar for each of the row's 12 largest main effects and pairs.

        Examples
        --------
        >>> fit.plot_row(X.iloc[0])
        """
        from nanova.reporting.figures.waterfall import plot_waterfall

        model = self._single_target_model()
        return plot_waterfall(model, self._read_rows(as_one_row(row), model)[0])

    def plot_pareto(self, front: "pd.DataFrame") -> "Figure":
        """Plot a result of `pareto`.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each pair of goals, with a point for each design.
        """
        from nanova.reporting.figures.pareto import plot_front

        if "goals" not in getattr(front, "attrs", {}):
            raise InputError("plot_pareto takes the table that pareto returns.")
        return plot_front(front, front.attrs["goals"])

    def report(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the findings as one HTML page, or as a folder of the page, tables and figures.

        Parameters
        ----------
        path : str or path-like
            The page, which replaces an earlier report. If it is a folder or ends in "/", it gets all that
            `nanova report` writes.
        force : bool, default=False
            Whether the page replaces any other file at `path`, which is otherwise an error.
        """
        from nanova.reporting.report import PAGE_SIGNATURE, Report

        model_file = archive.to_bytes(self._fitted_model)
        full_path = expand_home(path)
        if full_path.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            Report.from_model(self._model).write(full_path, model_file)
        else:
            file = OutputFile(
                full_path, "nanova report", PAGE_SIGNATURE, force=force, force_option="force=True"
            )
            file.write(Report.from_model(self._model).render(model_file))

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """What a notebook shows: the ranked inputs once there are any, and before that the settings."""
        from nanova.reporting.html.rendering import render_for_notebook

        if not hasattr(self, "_model"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": render_for_notebook(self._model)}
