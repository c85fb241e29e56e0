"""All of a model's tables and figures, as the files of a run folder or a report."""

from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from nanova.io.files import to_csv
from nanova.model import effects
from nanova.model.fitted import FittedModel
from nanova.product.network import ProductNetwork
from nanova.questions.distribution import Limits
from nanova.reporting.figures import accuracy, indices
from nanova.reporting.figures.canvas import laid_out, render
from nanova.reporting.figures.effects import main_effects, pairs
from nanova.reporting.html.distribution import Distribution
from nanova.reporting.html.profiler import Profiler
from nanova.reporting.tables import Tables, tables_of
from nanova.reporting.text import labels
from nanova.reporting.text.labels import marked


@dataclass
class Analysis:
    tables: Tables = field(default_factory=dict)
    figure_files: dict[str, bytes] = field(default_factory=dict)  # The PNGs and their data, by path.
    drawings: dict[str, list[bytes]] = field(default_factory=dict)  # The page's figures, as sheets of SVG.
    outcomes: Distribution | None = None
    profiler: dict[str, Any] | None = None

    @classmethod
    @threadpool_limits.wrap(1)  # As in a fit, so that a run's files do not depend on the cores.
    def of(cls, model: FittedModel, limits: Limits | None = None) -> Self:
        analysis, target = cls(tables_of(model)), labels.of_terms(model)
        if evaluation := model.evaluation:
            analysis.add_learning_curve(evaluation.history, evaluation.best_step, model.link.scale_name)
            analysis.add_drawing(
                "predictions",
                evaluation.scatter,
                accuracy.held_out(evaluation.scatter, labels.of_predictions(model), model.link),
            )
        if model.has_indices:
            shares = indices.indices_data(analysis.tables["inputs"], analysis.tables["terms"])
            analysis._add_figure(
                "indices", marked(shares, model), indices.indices(shares, labels.of_shares(model))
            )
            curves = effects.main_effects(model)
            analysis.add_drawing("main_effects", marked(curves, model), *main_effects(curves, target))
            if (surfaces := effects.pair_maps(model)) is not None:
                analysis.add_drawing("pairs", marked(surfaces, model), pairs(surfaces, target))
        if is_quick := model.has_indices and isinstance(model.network, ProductNetwork):
            analysis.profiler = Profiler(model).values()
        if is_quick or limits:
            analysis.outcomes = Distribution.of(model, limits)
            for name, table in analysis.outcomes.tables.items():
                analysis.figure_files[f"outcomes/{name}.csv"] = to_csv(table)
        return analysis

    def add_learning_curve(self, curve: pd.DataFrame, best_step: int | None, scale: str = "") -> None:
        self._add_figure("learning_curve", curve, accuracy.learning_curve(curve, best_step, scale))

    def _add_figure(self, name: str, data: pd.DataFrame, figure: Figure) -> None:
        png = render(laid_out(figure))
        self.figure_files |= {f"figures/{name}.csv": to_csv(data), f"figures/{name}.png": png}

    def add_drawing(self, name: str, data: pd.DataFrame, *sheets: Figure) -> None:
        """Add a figure that is on the page too, where it may go on over more sheets."""
        self._add_figure(name, data, sheets[0])
        self.drawings[name] = [render(sheet, "svg") for sheet in sheets]
