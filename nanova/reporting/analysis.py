"""Everything that is reported about one trained network: tables, figures, and reasons for doubt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.anova.closed_form import group_indices
from nanova.anova.indices import Indices
from nanova.anova.tables import inputs_table, orders_table, sensitivity_table, term_name, terms_table
from nanova.base.protocols import Decomposable, Separable, Subset
from nanova.data.dependence import near_duplicates
from nanova.fitting import doubts
from nanova.fitting import evaluating as accuracy
from nanova.fitting.delivery import Delivery
from nanova.io.files import to_csv
from nanova.model import effects
from nanova.reporting import figures

_TIED_ROWS = 256


@dataclass
class Analysis:
    errors: dict[tuple[str, str], float] = field(default_factory=dict)  # By split and max_order.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # Figures and their data, by relative path.
    drawings: dict[str, list[bytes]] = field(default_factory=dict)  # For the report, as SVG.
    scalars: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_figure(self, name: str, data: pd.DataFrame, figure: Figure) -> None:
        self.files[f"figures/{name}.csv"] = to_csv(data)
        self.files[f"figures/{name}.png"] = figures.render(figure)

    def add_drawing(self, name: str, data: pd.DataFrame, *sheets: Figure) -> None:
        """A figure that is in the report too, where it may go on over more sheets."""
        self.add_figure(name, data, sheets[0])
        self.drawings[name] = [figures.render(sheet, "svg") for sheet in sheets]


def analyse(
    delivery: Delivery, groups: Mapping[str, Subset], *, decompose: bool, max_order: int | None
) -> Analysis:
    """Errors are those of the first fit, and indices those of the final one.

    A diverged training gets its learning curve, and no result.
    """
    first, splits = delivery.first, delivery.splits
    analysis, network = Analysis(warnings=list(delivery.final.warnings)), first.network
    best_step = None if first.diverged else first.best_step
    analysis.add_figure("learning_curve", first.curve, figures.learning_curve(first.curve, best_step))
    for name, (x, y) in splits.by_name.items():
        analysis.errors[name, "all"] = np.nan if first.diverged else accuracy.rmse(network.predict(x), y)
    if first.diverged:
        return analysis
    analysis.scalars, predictions = accuracy.on_unseen_rows(delivery)
    analysis.add_drawing(
        "predictions", predictions, figures.predictions(predictions, splits.encoding.target.label)
    )
    if not isinstance(network, Decomposable):
        if decompose:
            analysis.tables["missing"] = accuracy.with_mean_imputation(delivery)
    elif network.obstacle:
        analysis.warnings.append(network.obstacle)
    elif decompose:
        _add_decomposition(analysis, delivery, groups, max_order)
    return analysis


def _add_decomposition(
    analysis: Analysis, delivery: Delivery, groups: Mapping[str, Subset], max_order: int | None
) -> None:
    network, splits, surrogate = delivery.final.network, delivery.splits, delivery.surrogate
    assert isinstance(network, Decomposable)
    analysis.warnings += doubts.about_fit(delivery.first.network, network, splits)
    if np.ptp(network.predict(splits.train.x[:1000])) == 0:
        analysis.warnings.append("The network predicts a constant, so there is no variance to share out.")
        return
    if not (isinstance(network, Separable) or doubts.cancellation(network, splits.train) <= doubts.RUINED):
        return
    by_order, analysis.tables["missing"] = accuracy.with_fewer_terms(delivery, max_order)
    analysis.errors |= {("test", str(order)): error for order, error in by_order.items()}
    _add_indices(analysis, delivery, surrogate.indices(max_order), max_order)
    by_group = [surrogate.sensitivity(groups)] if groups else []
    if isinstance(network, Separable) and (duplicates := near_duplicates(splits.train.x)):
        by_group.append(_as_single_inputs(network, delivery, duplicates))
    if by_group:
        analysis.tables["groups"] = pd.concat(by_group, ignore_index=True)
    if pairs := delivery.dependence.clear_pairs:
        rows = [(term_name(pair, surrogate.names), delivery.dependence.strength[pair]) for pair in pairs]
        analysis.tables["dependence"] = pd.DataFrame(rows, columns=["pair", "strength"])
        analysis.tables["dependent_terms"] = surrogate.sobol(min(max_order or 2, 2), dependent=True)


def _as_single_inputs(network: Separable, delivery: Delivery, groups: list[Subset]) -> pd.DataFrame:
    """Drawn independently, near-duplicates have a variance that depends on how the fit splits an effect."""
    x, uncertainty = delivery.splits.train.x, delivery.final.uncertainty
    spaced = np.linspace(0, len(x), 2 * min(len(x), _TIED_ROWS), endpoint=False, dtype=int)[1::2]
    for group in groups:
        rows = x[np.argsort(x[:, group[0]])[spaced]]
        network = network.tied(group, rows)
        uncertainty = uncertainty and replace(uncertainty, draws=uncertainty.draws.tied(group, rows))
    labels = [term_name(group, delivery.surrogate.names) for group in groups]
    return sensitivity_table("group", labels, *group_indices(network, uncertainty, groups))


def _add_indices(analysis: Analysis, delivery: Delivery, indices: Indices, max_order: int | None) -> None:
    encoding, target = delivery.splits.encoding, delivery.splits.encoding.target.label
    by_term = analysis.tables["terms"] = terms_table(indices, encoding.names, max_order)
    by_input = analysis.tables["inputs"] = inputs_table(indices, encoding.names)
    analysis.tables["orders"] = orders_table(indices)
    analysis.scalars["superposition_dimension"] = indices.superposition_dimension
    analysis.scalars["truncation_dimension"] = indices.truncation_dimension

    shares = figures.indices_data(by_input, by_term)
    analysis.add_figure("indices", shares, figures.indices(shares, encoding.measure))
    curves = effects.main_effects(delivery, indices)
    analysis.add_drawing("main_effects", curves, *figures.main_effects(curves, target))
    if indices.strongest(2):
        surfaces = effects.strongest_pairs(delivery, indices)
        analysis.add_drawing("pairs", surfaces, figures.pairs(surfaces, target))
