"""The estimator's methods that show a fitted model. Matplotlib is imported only when one is called."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from nanova.anova.tables import inputs_table, names_in
from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.estimator.arguments import TableLike, one_row, places_of
from nanova.io.files import write_bytes
from nanova.io.names import find
from nanova.io.paths import expanded
from nanova.model import effects
from nanova.model.fitted import FittedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Explaining(ABC):
    """Each figure is a new Matplotlib `Figure`. A notebook shows it, and its `savefig` writes it."""

    @property
    @abstractmethod
    def _fitted(self) -> FittedModel: ...

    @abstractmethod
    def _inputs(self, X: TableLike) -> Points: ...

    def effect(self, *inputs: str) -> pd.DataFrame:
        """The main effect of one input, or what a pair adds to its two main effects, on a grid.

        There is a column for each input. Then come `effect`, its 90% bounds `low` and `high`, and `rows`:
        how many rows lie near the point. A pair may also be named as in `sobol()`: "a:b".
        """
        names = self._fitted.names
        is_term = len(inputs) == 1 and isinstance(inputs[0], str) and not find(inputs[0], names)
        places = places_of(names_in(inputs[0]) if is_term else inputs, names)
        if not 1 <= len(places) == len(set(places)) <= 2:
            raise InputError(f"effect takes one input, or two different ones. It was given {list(inputs)}.")
        return effects.effect(self._fitted, places)

    def plot_indices(self) -> "Figure":
        """The first-order and total indices of the strongest inputs, and the largest terms."""
        from nanova.reporting.figures.indices import indices, indices_data

        model, max_order = self._fitted, self._fitted.request.max_order
        by_input = inputs_table(model.decomposition.indices(max_order), model.names)
        return indices(indices_data(by_input, model.sobol(max_order)), model.measure)

    def plot_effects(self, inputs: Iterable[str] | None = None) -> "Figure":
        """The main effects on one scale: of these inputs or of all, up to the 12 strongest."""
        from nanova.reporting.figures.effects import main_effects

        model = self._fitted
        places = None if inputs is None else sorted(set(places_of(inputs, model.names)))
        if places == []:
            raise InputError("plot_effects was given no input to draw. Name some, or leave the argument out.")
        return main_effects(effects.main_effects(model, places), model.target.label, max_sheets=1)[0]

    def plot_pairs(self) -> "Figure":
        """Maps of the strongest pairs, on one colour scale."""
        from nanova.reporting.figures.effects import pairs

        return pairs(effects.pair_maps(self._fitted), self._fitted.target.label)

    def plot_fit(self) -> "Figure":
        """Predicted against observed, for the rows that were held out."""
        from nanova.reporting.figures.accuracy import predictions

        if not (evaluation := self._fitted.evaluation):
            raise InputError(
                "This model comes from a file of format version 1, which lacks the held-out predictions that "
                "plot_fit draws. Fit it again to get them."
            )
        return predictions(evaluation.scatter, self._fitted.target.label)

    def plot_row(self, row: Any) -> "Figure":
        """A waterfall from the mean to one row's prediction, by its largest main effects and pairs.

        `row` is a Series, a dict, a list of values, or a table with one row.
        """
        from nanova.reporting.figures.waterfall import steps_of, waterfall

        model, x = self._fitted, self._inputs(one_row(row))
        missing = [name for name, value in zip(model.names, x[0], strict=True) if pd.isna(value)]
        return waterfall(steps_of(model, x), model.target.label, missing)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the findings as one HTML page. A folder gets all that `nanova report` writes."""
        from nanova.reporting.analysis import Analysis
        from nanova.reporting.report import Page, write_report

        if expanded(path).is_dir() or os.fspath(path).endswith(("/", os.sep)):
            write_report(self._fitted, expanded(path))
        else:
            write_bytes(expanded(path), Page.of(self._fitted, Analysis.of(self._fitted)).render())
