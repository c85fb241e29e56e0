"""The errors on held-out rows: whole, with fewer terms, with inputs missing, by group and over time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, PerInput, ScaledModel, with_missing
from nanova.anova.naming import term_name
from nanova.base.deferred import Deferred
from nanova.base.protocols import PerRow, Subset, subsets
from nanova.data.dataset import Blank
from nanova.data.encoding import Encoding
from nanova.data.links import IDENTITY, LOGIT
from nanova.data.parsing import cells
from nanova.fitting.calibration import interval_coverage
from nanova.fitting.diagnostics.residual_clusters import Clusters
from nanova.fitting.metrics import reliability_table, scatter_table
from nanova.fitting.out_of_fold import FoldFit, OutOfFold
from nanova.fitting.training import Trained
from nanova.model.evaluation import Evaluation, ReportOptions

_FEW_INPUTS = 10  # With more, only single inputs are taken away, and no higher order is listed.
_MAX_GROUPS = 200
_PERIODS = 10
# Under a link, each set of missing inputs takes predictions of its own. So it gets a sample of the rows.
_LINKED_PREDICTIONS = 15_000
_MIN_LINKED_ROWS = 50
_CONDITIONAL_PREDICTIONS = 200_000


def evaluate(
    trained: Trained,
    clusters: Clusters,
    blanks: Mapping[int, Blank],
    options: ReportOptions,
    *,
    has_indices: bool,
) -> Evaluation:
    """Summarise the held-out errors.

    Parameters
    ----------
    trained, options
        The fit, and what is to be reported of it.
    clusters
        What was found of dependence between the rows.
    blanks
        The inputs whose empty cells mean something.
    has_indices
        Whether the network's terms are sound.
    """
    splits, oof = trained.splits, trained.out_of_fold
    rule, link = splits.split_rule, splits.encoding.link
    rows, predicted, _ = oof.predictions
    model = oof.fits[0].model
    has_intervals = trained.result.uncertainty and link != LOGIT
    coverage, width = interval_coverage(trained) if has_intervals else (None, None)

    parts = {"train": trained.first.train, "validation": trained.first.test}
    network = trained.first.result.network
    errors = [(name, "all", part.rmse(link.inverse(network.predict(part.x)))) for name, part in parts.items()]
    errors.append(("test", "all", oof.rmse))
    if has_indices:
        max_order = min(len(splits.encoding.inputs), options.max_order or _FEW_INPUTS)
        for order, f in enumerate(oof.pool(partial(_truncated_predictions, max_order)), 1):
            errors.append(("test", str(order), rows.rmse(splits.encoding.apply_floor(link.inverse(f)))))

    is_baseline = not isinstance(model, Decomposition) and not model.obstacle
    reports_missing = has_indices or (is_baseline and options.decompose)
    times = rule.labels if rule.kind == "time" else None
    groups = clusters.labels if rule.kind == "time" or rule.labels is None else rule.labels
    transform = splits.encoding.transform
    return Evaluation(
        n_rows={name: len(part) for name, part in (parts | {"test": rows}).items()},
        refit=splits.refit,
        fell_back=len(trained.rows) < len(splits.final),
        split_kind=rule.kind,
        split_by=rule.name,
        n_all=len(splits.all),
        n_folds=len(oof.fits),
        n_held_out=len(np.unique(rows.index)),
        n_independent=round(oof.effective_size()),
        linear_r2=oof.linear_r2() if link == IDENTITY else None,
        scores=oof.scores(),
        beats_constant=oof.beats_constant(),
        interval_coverage=coverage,
        interval_width=width,
        errors=pd.DataFrame(errors, columns=["split", "max_order", "rmse"]),
        missing=Deferred(partial(_errors_with_inputs_missing, oof, blanks)) if reports_missing else None,
        by_group=None if groups is None else _errors_by_group(oof, cells.to_labels(groups)),
        over_time=_errors_over_time(oof, times) if rule.kind == "time" or clusters.in_order else None,
        scatter=reliability_table(rows, predicted)
        if link == LOGIT
        else scatter_table(rows.y, predicted, transform),
        history=trained.result.history.drop(columns="seconds"),
        best_step=trained.result.best_step,
    )


def blank_values(encoding: Encoding, blanks: Mapping[int, Blank]) -> PerInput:
    """Return what each input's empty cell is read as: an informative blank's scaled value, or else NaN."""
    values = {k: blank.value for k, blank in blanks.items() if blank.informative}
    return encoding.to_unit_box(np.array([[values.get(k, np.nan) for k in range(len(encoding.inputs))]]))[0]


def predict_with_blanks(emptied: Subset, values: PerInput, fit: FoldFit) -> PerRow:
    """Predict a fit's test rows with some inputs' cells emptied, and read as their `blank_values`."""
    x = np.where(np.isin(range(len(values)), emptied), values, fit.test.x)
    return fit.encoding.apply_floor(fit.predict(x))


def missing_table(
    missing: Sequence[Subset], names: Sequence[str], rmse: np.ndarray, scale: float
) -> pd.DataFrame:
    """Return the columns that every missing.csv has, from scaled errors and the unit of those."""
    table = {
        "missing": [term_name(subset, names) for subset in missing],
        "n_missing": list(map(len, missing)),
    }
    return pd.DataFrame(table).assign(rmse=rmse, rmse_in_units=rmse * scale)


def _truncated_predictions(max_order: int, fit: FoldFit) -> np.ndarray:
    assert isinstance(fit.model, Decomposition)
    return np.array(fit.model.truncated_predictions(fit.test.x, max_order))


def _errors_by_group(oof: OutOfFold, labels: pd.Series) -> pd.DataFrame:
    """The groups with the largest errors, those first."""
    table = _errors_by(oof, labels[oof.rows.index].to_numpy())
    return table.nlargest(_MAX_GROUPS, "rmse_in_units").reset_index(names="group")


def _errors_over_time(oof: OutOfFold, times: pd.Series | None) -> pd.DataFrame:
    """The errors in periods of about as many rows each. Without times, the rows' numbers stand for them."""
    if times is None:
        times = pd.Series(np.arange(oof.population.index.max() + 1) + 1).astype(str)
    ranks = pd.Series(times.index.get_indexer(oof.rows.index))
    n_earlier = ranks.groupby(times[oof.rows.index].to_numpy()).transform("min").rank(method="min") - 1
    periods = (n_earlier * _PERIODS // len(ranks)).to_numpy()
    ends = ranks.groupby(periods).agg(start="min", end="max").map(times.to_numpy().item)
    return ends.join(_errors_by(oof, periods)).reset_index(drop=True)


def _errors_by(oof: OutOfFold, labels: np.ndarray) -> pd.DataFrame:
    errors = oof.encoding.transform.difference_to_units(oof.predictions.errors)
    weight = pd.Series(oof.rows.weight)
    shares = weight / weight.groupby(labels).transform("sum")
    mse, bias = ((shares * values).groupby(labels).sum() for values in (errors**2, errors))
    return pd.DataFrame(
        {"rows": shares.groupby(labels).size(), "rmse_in_units": mse**0.5, "bias_in_units": bias}
    )


@threadpool_limits.wrap(1)  # As in a fit, so that the errors do not depend on the cores.
def _errors_with_inputs_missing(oof: OutOfFold, blanks: Mapping[int, Blank]) -> pd.DataFrame:
    """The error with each set of inputs empty: by the default rule, and by the others where they differ."""
    encoding = oof.encoding
    n_inputs = len(encoding.inputs)
    missing = subsets(n_inputs, oof.fits[0].model.max_missing if n_inputs <= _FEW_INPUTS else 1)[1:]
    if encoding.link == IDENTITY:
        costs = [_costs(fit, missing) for fit in oof.fits]
    else:
        n_rows = max(_MIN_LINKED_ROWS, _LINKED_PREDICTIONS // (len(missing) * len(oof.fits)))
        costs = [_costs_under_link(fit, missing, n_rows) for fit in oof.fits]
    mean_costs = np.average(costs, axis=0, weights=[len(fit.test) for fit in oof.fits])
    conditional, dropped = np.sqrt(np.maximum(oof.rmse**2 + mean_costs, 0))

    errors = conditional.copy()
    values = blank_values(encoding, blanks)
    for n, subset in enumerate(missing):
        if not np.isnan(values[list(subset)]).all():
            errors[n] = oof.rows.rmse(oof.pool(partial(predict_with_blanks, subset, values)))
    table = missing_table(missing, encoding.names, errors, encoding.transform.scale)
    if any(fit.dependent_model.input_mixture for fit in oof.fits):
        table["rmse_dropped"] = dropped
    if not np.isnan(values).all():
        table["rmse_conditional"] = conditional
    return table


def _costs(fit: FoldFit, missing: Sequence[Subset]) -> np.ndarray:
    """What each set of missing inputs adds to the MSE: with conditional means, and with its terms dropped."""
    model = fit.dependent_model
    n_rows = model.max_rows_for_missing
    if model.input_mixture:  # Each set then takes predictions of its own.
        n_rows = min(n_rows or len(fit.test), _CONDITIONAL_PREDICTIONS // len(missing))
    rows = fit.test.reshuffled().sample(n_rows) if n_rows else fit.test
    conditional = dropped = list(map(rows.mse, model.predict_without(rows.x, missing)))
    if model.input_mixture:
        conditional = list(map(rows.mse, model.conditional_mean_without(rows.x, missing)))
    return np.array([conditional, dropped]) - rows.mse(model.conditional_mean(rows.x))


def _costs_under_link(fit: FoldFit, missing: Sequence[Subset], n_rows: int) -> np.ndarray:
    """For a calibrated model, a cost is the mean squared change of the prediction, which is less noisy."""
    link = fit.encoding.link
    rows = fit.test.reshuffled().sample(n_rows)
    rows = replace(rows, y=fit.predict(rows.x))

    def costs(model: ScaledModel) -> list[float]:
        tables = (with_missing(rows.x, subset) for subset in missing)
        return [
            rows.mse(link.inverse(model.link_of_mean(x, model.conditional_mean(x), link))) for x in tables
        ]

    dropped = costs(fit.model)
    return np.array([costs(fit.dependent_model) if fit.dependent_model.input_mixture else dropped, dropped])
