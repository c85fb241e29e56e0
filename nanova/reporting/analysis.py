"""Everything that is reported about one trained network: tables, figures, and reasons for doubt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.anova import doubts
from nanova.anova.closed_form import exact_indices, group_indices
from nanova.anova.indices import Indices
from nanova.anova.quadrature import sobol_indices
from nanova.anova.tables import inputs_table, orders_table, sensitivity_table, term_name, terms_table
from nanova.anova.terms import integrals, subsets, terms, truncated
from nanova.data.encoding import Encoding
from nanova.data.splits import Splits
from nanova.networks.protocols import Decomposable, Predictor, Separable, Subset
from nanova.networks.uncertainty import Uncertainty
from nanova.reporting import effects, figures, tables
from nanova.reporting.tables import rmse
from nanova.training.loop import Training

_FEW_INPUTS = 10
_TIED_ROWS = 256


@dataclass
class Analysis:
    errors: dict[tuple[str, str], float] = field(default_factory=dict)  # By split and max_order.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # Figures and their data, by relative path.
    scalars: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_figure(self, name: str, data: pd.DataFrame, figure: Figure) -> None:
        self.files[f"figures/{name}.csv"] = tables.to_csv(data)
        self.files[f"figures/{name}.png"] = figures.render(figure)

    def add_missing(self, splits: Splits, most: int | None, predict: Callable[[Subset], np.ndarray]) -> None:
        """Test errors without each set of at most `most` inputs. With many inputs, without each one."""
        names = splits.encoding.names
        sets = subsets(len(names), most if len(names) <= _FEW_INPUTS else 1)[1:]
        errors = {missing: rmse(predict(missing), splits.test.y) for missing in sets}
        self.tables["missing"] = tables.missing_table(errors, names)


def analyse(
    training: Training,
    delivered: Training,
    splits: Splits,
    groups: Mapping[str, Subset],
    *,
    decompose: bool,
    max_order: int | None,
) -> Analysis:
    """Errors are those of `training`, and indices those of `delivered`, which may have seen all the rows.

    A diverged training gets its learning curve, and no result.
    """
    analysis, network = Analysis(warnings=list(delivered.warnings)), training.network
    best_step = None if training.diverged else training.best_step
    analysis.add_figure("learning_curve", training.curve, figures.learning_curve(training.curve, best_step))
    for name, rows in splits.by_name.items():
        analysis.errors[name, "all"] = np.nan if training.diverged else rmse(network.predict(rows.x), rows.y)
    if training.diverged:
        return analysis
    if uncertainty := training.uncertainty:
        (x, y), half_width = splits.test, uncertainty.half_width(splits.test.x)
        analysis.scalars["interval_coverage"] = np.mean(np.abs(network.predict(x) - y) <= half_width)
        analysis.scalars["interval_width"] = 2 * half_width.mean()
    if not isinstance(network, Decomposable):
        if decompose:
            _impute_means(analysis, network, splits)
    elif network.obstacle:
        analysis.warnings.append(network.obstacle)
    elif decompose:
        analysis.warnings += doubts.about_fit(network, delivered.network, splits)
        if np.ptp(delivered.network.predict(splits.train.x[:1000])) == 0:
            analysis.warnings.append("The network predicts a constant, so there is no variance to share out.")
        elif isinstance(network, Separable):
            _errors_in_closed_form(analysis, network, splits, max_order)
            _indices_in_closed_form(analysis, delivered, splits, groups, max_order)
        else:
            n_rows = len((splits.train if delivered is training else splits.all).y)
            _by_corner_sums(analysis, network, delivered.network, splits, groups, n_rows, max_order)
    return analysis


def _impute_means(analysis: Analysis, network: Predictor, splits: Splits) -> None:
    x, means = splits.test.x, splits.train.x.mean(axis=0)
    analysis.add_missing(
        splits, None, lambda missing: network.predict(np.where(np.isin(range(len(means)), missing), means, x))
    )


def _others(missing: Subset, n_inputs: int) -> Subset:
    return tuple(k for k in range(n_inputs) if k not in missing)


def _errors_in_closed_form(
    analysis: Analysis, network: Separable, splits: Splits, max_order: int | None
) -> None:
    x, y = splits.test
    up_to = network.by_order(x).cumsum(axis=1)
    for order in range(1, min(network.n_inputs, max_order or _FEW_INPUTS) + 1):
        analysis.errors["test", str(order)] = rmse(up_to.take(order, axis=1, mode="clip"), y)
    analysis.add_missing(splits, 2, lambda missing: network.integral(x, _others(missing, network.n_inputs)))


def _indices_in_closed_form(
    analysis: Analysis,
    delivered: Training,
    splits: Splits,
    groups: Mapping[str, Subset],
    max_order: int | None,
) -> None:
    network, uncertainty = delivered.network, delivered.uncertainty
    assert isinstance(network, Separable)
    indices = exact_indices(network, uncertainty, max_order)
    _add_indices(analysis, network, uncertainty, splits.encoding, indices, max_order)
    by_group = []
    if groups:
        by_group.append(
            sensitivity_table(
                "group", list(groups), *group_indices(network, uncertainty, list(groups.values()))
            )
        )
    if duplicates := doubts.near_duplicates(splits.train.x):
        by_group.append(_as_single_inputs(network, uncertainty, duplicates, splits))
    if by_group:
        analysis.tables["groups"] = pd.concat(by_group, ignore_index=True)


def _as_single_inputs(
    network: Separable, uncertainty: Uncertainty | None, groups: list[Subset], splits: Splits
) -> pd.DataFrame:
    """Drawn independently, near-duplicates have a variance that depends on how the fit splits an effect."""
    x = splits.train.x
    spaced = np.linspace(0, len(x), 2 * min(len(x), _TIED_ROWS), endpoint=False, dtype=int)[1::2]
    for group in groups:
        rows = x[np.argsort(x[:, group[0]])[spaced]]
        network = network.tied(group, rows)
        uncertainty = uncertainty and replace(uncertainty, draws=uncertainty.draws.tied(group, rows))
    labels = [term_name(group, splits.encoding.names) for group in groups]
    return sensitivity_table("group", labels, *group_indices(network, uncertainty, groups))


def _by_corner_sums(
    analysis: Analysis,
    network: Decomposable,
    delivered: Predictor,
    splits: Splits,
    groups: Mapping[str, Subset],
    n_rows: int,
    max_order: int | None,
) -> None:
    assert isinstance(delivered, Decomposable)
    if not doubts.cancellation(delivered, splits.train) <= doubts.RUINED:
        return
    conditional_means = integrals(network, splits.test.x)
    every_term = terms(conditional_means)
    for order in range(1, network.n_inputs + 1)[:max_order]:
        analysis.errors["test", str(order)] = rmse(truncated(every_term, order), splits.test.y)
    analysis.add_missing(splits, None, lambda missing: conditional_means[_others(missing, network.n_inputs)])
    # A fit to few rows is too rough to need a fine integral.
    indices = sobol_indices(delivered, np.random.default_rng(0), max_points=n_rows)
    _add_indices(analysis, delivered, None, splits.encoding, indices, max_order)
    if groups:
        analysis.tables["groups"] = sensitivity_table(
            "group", list(groups), indices.of_groups(list(groups.values())), {}
        )


def _add_indices(
    analysis: Analysis,
    network: Decomposable,
    uncertainty: Uncertainty | None,
    encoding: Encoding,
    indices: Indices,
    max_order: int | None,
) -> None:
    by_term = analysis.tables["terms"] = terms_table(indices, encoding.names, max_order)
    by_input = analysis.tables["inputs"] = inputs_table(indices, encoding.names)
    analysis.tables["orders"] = orders_table(indices)
    analysis.scalars["superposition_dimension"] = indices.superposition_dimension
    analysis.scalars["truncation_dimension"] = indices.truncation_dimension

    shares = figures.indices_data(by_input, by_term)
    analysis.add_figure("indices", shares, figures.indices(shares, encoding.measure))
    curves = effects.main_effects(network, uncertainty, encoding, indices)
    analysis.add_figure("main_effects", curves, figures.main_effects(curves, encoding.target.label))
    if indices.strongest(2):
        surfaces = effects.strongest_pairs(network, encoding, indices)
        analysis.add_figure("pairs", surfaces, figures.pairs(surfaces, encoding.target.label))
