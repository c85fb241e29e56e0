"""The estimator's methods that show a fitted model. Matplotlib is imported only when one is called."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from nanova.anova.naming import split_term_name
from nanova.anova.tables import inputs_table
from nanova.base.errors import InputError
from nanova.estimator.arguments import TableLike, one_row, places_of
from nanova.io.names import find_name
from nanova.io.output_file import OutputFile
from nanova.io.paths import expand_home
from nanova.model import effects
from nanova.model.model import Model, RowsByPart
from nanova.model.per_target import stack_tables
from nanova.storage import archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Explaining(ABC):
    """Each figure is a new Matplotlib `Figure`. A notebook shows it, and its `savefig` writes it."""

    @property
    @abstractmethod
    def _whole(self) -> Model: ...

    @abstractmethod
    def _read(self, X: TableLike, model: Model, missing: str | None = None) -> RowsByPart: ...

    @property
    def _fitted(self) -> Model:
        """The model, for what can only be shown of one target."""
        self._whole.require_one_target()
        return self._whole

    def _on_its_scale(self, table: pd.DataFrame) -> pd.DataFrame:
        """Under a link, the name of the columns' axis says so. The table itself stays all numbers."""
        if not any(scales := dict.fromkeys(part.link.scale_name for part in self._whole.parts)):
            return table
        return table.rename_axis(columns=" or ".join(scale or "own" for scale in scales) + " scale")

    def effect(self, *inputs: str) -> pd.DataFrame:
        """The main effect of one input, or what a pair adds to its two main effects, on a grid.

        There is a column for each input. Then come `effect`, its 90% bounds `low` and `high`, and `rows`:
        how many rows lie near the point. A pair may also be named as in `sobol()`: "a:b".
        """
        names = self._whole.names
        is_term = len(inputs) == 1 and isinstance(inputs[0], str) and not find_name(inputs[0], names)
        places = places_of(split_term_name(inputs[0]) if is_term else inputs, names)
        if not 1 <= len(places) == len(set(places)) <= 2:
            raise InputError(f"effect takes one input, or two different ones. It was given {list(inputs)}.")
        tables = {model.response.name: effects.effect(model, places) for model in self._whole.each_target()}
        first, *others = tables.values()
        return self._on_its_scale(stack_tables(tables) if others else first)

    def plot_indices(self) -> "Figure":
        """The first-order and total indices of the strongest inputs, and the largest terms.

        For several targets, a map of the total indices. For a curve, the indices along it.
        """
        from nanova.reporting.figures import multi_target
        from nanova.reporting.figures.indices import plot_indices, tabulate_indices
        from nanova.reporting.figures.multi_target import plot_curve_indices
        from nanova.reporting.text import labels as scales

        model = self._whole
        if model.curve:
            return plot_curve_indices(multi_target.tabulate_curve_indices(model), model.space.measure)
        if len(model.targets) > 1:
            return multi_target.plot_index_map(model, model.sensitivity())
        by_input = inputs_table(model.overall_indices(model.options.max_order), model.names)
        return plot_indices(
            tabulate_indices(by_input, model.sobol(model.options.max_order)), scales.measure_label(model)
        )

    def plot_effects(self, inputs: Iterable[str] | None = None) -> "Figure":
        """The main effects on one scale: of these inputs or of all, up to the 12 strongest."""
        from nanova.reporting.figures import multi_target
        from nanova.reporting.figures.effects import plot_main_effects
        from nanova.reporting.figures.multi_target import plot_curve_effects
        from nanova.reporting.text import labels as scales

        places = None if inputs is None else sorted(set(places_of(inputs, self._whole.names)))
        if places == []:
            raise InputError("plot_effects was given no input to draw. Name some, or leave the argument out.")
        if self._whole.curve:
            return plot_curve_effects(
                multi_target.tabulate_curve_effects(self._whole, places), self._whole.response.label
            )
        return plot_main_effects(
            effects.main_effects(self._fitted, places), scales.term_label(self._fitted), max_sheets=1
        )[0]

    def plot_pairs(self) -> "Figure":
        """Maps of the strongest pairs, on one colour scale."""
        from nanova.reporting.figures.effects import plot_pairs
        from nanova.reporting.text.labels import term_label

        return plot_pairs(effects.pair_maps(self._fitted), term_label(self._fitted))

    def plot_fit(self) -> "Figure":
        """Predicted against observed, for the rows that were held out. For classes, a calibration plot."""
        from nanova.reporting.figures.accuracy import plot_held_out
        from nanova.reporting.text.labels import prediction_label

        if self._fitted.removed:
            raise InputError("Terms were taken out of this model, so its errors are no longer measured.")
        if not (evaluation := self._fitted.assessment.evaluation):
            raise InputError(
                "This model comes from a file of format version 1, which lacks the held-out predictions that "
                "plot_fit draws. Fit it again to get them."
            )
        return plot_held_out(evaluation.scatter, prediction_label(self._fitted), self._fitted.link)

    def plot_row(self, row: Any) -> "Figure":
        """A waterfall from the mean to one row's prediction, by its largest main effects and pairs.

        `row` is a Series, a dict, a list of values, or a table with one row.
        """
        from nanova.reporting.figures.waterfall import plot_waterfall

        return plot_waterfall(self._fitted, self._read(one_row(row), self._fitted)[0])

    def report(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the findings as one HTML page. A folder gets all that `nanova report` writes.

        The page replaces an earlier report. Any other file at `path` is an error, unless `force` is true.
        """
        from nanova.reporting.report import PAGE_SIGNATURE, Report

        model_file = archive.to_bytes(self._whole)
        if expand_home(path).is_dir() or os.fspath(path).endswith(("/", os.sep)):
            Report.from_model(self._whole).write(expand_home(path), model_file)
        else:
            output = OutputFile(
                expand_home(path), "nanova report", PAGE_SIGNATURE, force=force, force_option="force=True"
            )
            output.write(Report.from_model(self._whole).render(model_file))
