"""Everything that is reported about one trained network: tables, figures, and reasons for doubt."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.anova.indices import Indices
from nanova.anova.quadrature import integral_error, sobol_indices
from nanova.anova.terms import integrals, subsets, terms, truncated
from nanova.data.encoding import Encoding
from nanova.data.splits import Rows, Splits
from nanova.networks.protocols import Decomposable, Predictor
from nanova.reporting import effects, figures, tables
from nanova.reporting.tables import rmse
from nanova.training.loop import Training

_POOR_FIT = 0.05  # The share of the validation rows' variance that is left unexplained.
_ALL_SUBSETS_UP_TO = 10
_DOUBTFUL, _RUINED = 1e-3, 5e-2  # Errors of the integrals, in standard deviations of the target.


@dataclass
class Analysis:
    errors: dict[tuple[str, str], float] = field(default_factory=dict)  # By split and max_order.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # Figures and their data, by relative path.
    dimensions: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_figure(self, name: str, data: pd.DataFrame, figure: Figure) -> None:
        self.files[f"figures/{name}.csv"] = tables.to_csv(data)
        self.files[f"figures/{name}.png"] = figures.render(figure)


def analyse(
    training: Training, splits: Splits, rng: np.random.Generator, *, decompose: bool, max_order: int | None
) -> Analysis:
    """A diverged training gets its learning curve, and no result."""
    analysis, network = Analysis(), training.network
    best_step = None if training.diverged else training.best_step
    analysis.add_figure("learning_curve", training.curve, figures.learning_curve(training.curve, best_step))
    for name, rows in splits.by_name.items():
        analysis.errors[name, "all"] = np.nan if training.diverged else rmse(network.predict(rows.x), rows.y)
    if training.diverged:
        return analysis
    if not isinstance(network, Decomposable):
        if decompose:
            analysis.tables["missing"] = _mean_imputation(network, splits)
    elif network.obstacle:
        analysis.warnings.append(network.obstacle)
    elif decompose:
        analysis.warnings += _poor_fit(network, splits.validation)
        _decompose(analysis, network, splits, rng, max_order)
    return analysis


def _mean_imputation(network: Predictor, splits: Splits) -> pd.DataFrame:
    """Test errors with the missing inputs at their training means: every set of them, or each of many."""
    (x, y), means = splits.test, splits.train.x.mean(axis=0)
    errors = {
        missing: rmse(network.predict(np.where(np.isin(range(len(means)), missing), means, x)), y)
        for missing in subsets(len(means), None if len(means) <= _ALL_SUBSETS_UP_TO else 1)[1:]
    }
    return tables.missing_table(errors, splits.encoding.names)


def _poor_fit(network: Predictor, validation: Rows) -> list[str]:
    squared_error, variance = rmse(network.predict(validation.x), validation.y) ** 2, validation.y.var()
    if squared_error <= _POOR_FIT * variance:
        return []
    return [
        f"The network leaves {min(1, squared_error / variance):.0%} of the validation rows' variance "
        "unexplained. The indices describe the network, and may be far from those of the true function."
    ]


def _decompose(
    analysis: Analysis, network: Decomposable, splits: Splits, rng: np.random.Generator, max_order: int | None
) -> None:
    if np.ptp(network.predict(splits.train.x)) == 0:
        analysis.warnings.append("The network predicts a constant, so there is no variance to share out.")
        return
    error = integral_error(network, rng) / splits.train.y.std()
    if not error <= _DOUBTFUL:
        verdict = "Smaller terms are unreliable." if error <= _RUINED else "No terms or indices are reported."
        analysis.warnings.append(
            f"Cancellation in the corner sums: the closed-form integrals differ from quadrature by "
            f"{error:.1e} standard deviations of the target. {verdict} Try a larger optimizer.l2 or another "
            "activation."
        )
    if error <= _RUINED:
        _add_partial_predictions(analysis, network, splits, max_order)
        _add_indices(analysis, network, splits.encoding, sobol_indices(network, rng), max_order)


def _add_partial_predictions(
    analysis: Analysis, network: Decomposable, splits: Splits, max_order: int | None
) -> None:
    """Test errors from the terms up to each order, and from those that need none of the missing inputs."""
    (x, y), inputs = splits.test, range(network.n_inputs)
    conditional_means = integrals(network, x)
    every_term = terms(conditional_means)
    for order in range(1, network.n_inputs + 1)[:max_order]:
        analysis.errors["test", str(order)] = rmse(truncated(every_term, order), y)
    errors = {
        missing: rmse(conditional_means[tuple(k for k in inputs if k not in missing)], y)
        for missing in subsets(network.n_inputs)[1:]
    }
    analysis.tables["missing"] = tables.missing_table(errors, splits.encoding.names)


def _add_indices(
    analysis: Analysis, network: Decomposable, encoding: Encoding, indices: Indices, max_order: int | None
) -> None:
    by_term = analysis.tables["terms"] = tables.terms_table(indices, encoding.names, max_order)
    by_input = analysis.tables["inputs"] = tables.inputs_table(indices, encoding.names)
    analysis.dimensions["superposition_dimension"] = indices.superposition_dimension
    analysis.dimensions["truncation_dimension"] = indices.truncation_dimension

    shares = figures.indices_data(by_input, by_term)
    analysis.add_figure("indices", shares, figures.indices(shares, encoding.measure))
    curves = effects.main_effects(network, encoding, indices)
    analysis.add_figure("main_effects", curves, figures.main_effects(curves, encoding.target.label))
    if network.n_inputs > 1:
        surfaces = effects.strongest_pairs(network, encoding, indices)
        analysis.add_figure("pairs", surfaces, figures.pairs(surfaces, encoding.target.label))
