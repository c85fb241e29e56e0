"""Everything that is reported about one trained network: tables, figures, and reasons for doubt."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nanova.anova.closed_form import exact_indices, group_indices
from nanova.anova.indices import Indices
from nanova.anova.quadrature import integral_error, sobol_indices
from nanova.anova.terms import integrals, subsets, terms, truncated
from nanova.data.encoding import Encoding
from nanova.data.splits import Splits
from nanova.networks.protocols import Decomposable, Predictor, Separable, Subset
from nanova.networks.uncertainty import Uncertainty
from nanova.reporting import doubts, effects, figures, tables
from nanova.reporting.tables import rmse
from nanova.training.loop import Training

_FEW_INPUTS = 10
_TIED_ROWS = 256
_DOUBTFUL, _RUINED = 1e-3, 5e-2  # Errors of the integrals, in standard deviations of the target.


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
    training: Training, splits: Splits, rng: np.random.Generator, *, decompose: bool, max_order: int | None
) -> Analysis:
    """A diverged training gets its learning curve, and no result."""
    analysis, network = Analysis(warnings=list(training.warnings)), training.network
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
        analysis.warnings += doubts.poor_fit(network, splits.validation)
        if np.ptp(network.predict(splits.train.x[:1000])) == 0:
            analysis.warnings.append("The network predicts a constant, so there is no variance to share out.")
        elif isinstance(network, Separable):
            _in_closed_form(analysis, network, uncertainty, splits, max_order)
        else:
            _by_corner_sums(analysis, network, splits, rng, max_order)
    return analysis


def _impute_means(analysis: Analysis, network: Predictor, splits: Splits) -> None:
    x, means = splits.test.x, splits.train.x.mean(axis=0)
    analysis.add_missing(
        splits, None, lambda missing: network.predict(np.where(np.isin(range(len(means)), missing), means, x))
    )


def _others(missing: Subset, n_inputs: int) -> Subset:
    return tuple(k for k in range(n_inputs) if k not in missing)


def _in_closed_form(
    analysis: Analysis,
    network: Separable,
    uncertainty: Uncertainty | None,
    splits: Splits,
    max_order: int | None,
) -> None:
    (x, y), names = splits.test, splits.encoding.names
    up_to = network.by_order(x).cumsum(axis=1)
    for order in range(1, min(network.n_inputs, max_order or _FEW_INPUTS) + 1):
        analysis.errors["test", str(order)] = rmse(up_to.take(order, axis=1, mode="clip"), y)
    analysis.add_missing(splits, 2, lambda missing: network.integral(x, _others(missing, len(names))))
    indices = exact_indices(network, uncertainty, max_order)
    _add_indices(analysis, network, uncertainty, splits.encoding, indices, max_order)
    if groups := doubts.near_duplicates(splits.train.x):
        analysis.warnings += [doubts.about_duplicates(group, names) for group in groups]
        analysis.tables["groups"] = _as_single_inputs(network, uncertainty, groups, splits)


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
    labels = [tables.term_name(group, splits.encoding.names) for group in groups]
    return tables.sensitivity_table("group", labels, *group_indices(network, uncertainty, groups))


def _by_corner_sums(
    analysis: Analysis, network: Decomposable, splits: Splits, rng: np.random.Generator, max_order: int | None
) -> None:
    error = integral_error(network, rng) / splits.train.y.std()
    if not error <= _DOUBTFUL:
        verdict = "Smaller terms are unreliable." if error <= _RUINED else "No terms or indices are reported."
        analysis.warnings.append(
            f"Cancellation in the corner sums: the closed-form integrals differ from quadrature by "
            f"{error:.1e} standard deviations of the target. {verdict} Try a larger optimizer.l2 or another "
            "activation."
        )
    if error <= _RUINED:
        conditional_means = integrals(network, splits.test.x)
        every_term = terms(conditional_means)
        for order in range(1, network.n_inputs + 1)[:max_order]:
            analysis.errors["test", str(order)] = rmse(truncated(every_term, order), splits.test.y)
        analysis.add_missing(
            splits, None, lambda missing: conditional_means[_others(missing, network.n_inputs)]
        )
        # A fit to few rows is too rough to need a fine integral.
        indices = sobol_indices(network, rng, max_points=len(splits.train.y))
        _add_indices(analysis, network, None, splits.encoding, indices, max_order)


def _add_indices(
    analysis: Analysis,
    network: Decomposable,
    uncertainty: Uncertainty | None,
    encoding: Encoding,
    indices: Indices,
    max_order: int | None,
) -> None:
    by_term = analysis.tables["terms"] = tables.terms_table(indices, encoding.names, max_order)
    by_input = analysis.tables["inputs"] = tables.inputs_table(indices, encoding.names)
    analysis.tables["orders"] = tables.orders_table(indices)
    analysis.scalars["superposition_dimension"] = indices.superposition_dimension
    analysis.scalars["truncation_dimension"] = indices.truncation_dimension

    shares = figures.indices_data(by_input, by_term)
    analysis.add_figure("indices", shares, figures.indices(shares, encoding.measure))
    curves = effects.main_effects(network, uncertainty, encoding, indices)
    analysis.add_figure("main_effects", curves, figures.main_effects(curves, encoding.target.label))
    if indices.strongest(2):
        surfaces = effects.strongest_pairs(network, encoding, indices)
        analysis.add_figure("pairs", surfaces, figures.pairs(surfaces, encoding.target.label))
