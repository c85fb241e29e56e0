"""The errors on unseen rows: whole, with fewer terms, with inputs missing, by group and over time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, ScaledModel, with_missing
from nanova.anova.naming import term_name
from nanova.base.deferred import Deferred
from nanova.base.protocols import PerRow, Subset, subsets
from nanova.data.dataset import Blank
from nanova.data.encoding import Encoding
from nanova.data.links import IDENTITY, LOGIT, Link
from nanova.data.parsing import cells
from nanova.data.target_scale import TargetTransform
from nanova.fitting.diagnostics.residual_clusters import Clusters
from nanova.fitting.metrics import reliability_table
from nanova.fitting.out_of_fold import Judge, Judging
from nanova.model.evaluation import Evaluation, ReportOptions

_FEW_INPUTS = 10  # With more, only single inputs are taken away, and no higher order is listed.
_SCATTER_CELLS = 64  # Along each axis, at least. There are under twice as many.
_MOST_GROUPS, _PERIODS = 200, 10
_LINKED_CELLS, _LEAST_LINKED_ROWS = 15_000, 50


def evaluate(
    judging: Judging, clusters: Clusters, blanks: Mapping[int, Blank], request: ReportOptions, *, ranked: bool
) -> Evaluation:
    stages, (rows, predicted, _) = judging.stages, judging.outcome
    splits, model = stages.splits, judging.judges[0].plain
    novelty, transform = splits.novelty, splits.encoding.transform
    link = judging.link
    coverage, width = judging.coverage() if model.posterior and link != LOGIT else (None, None)
    parts = {"train": splits.train, "validation": splits.validation}
    first = stages.first.network
    errors = [(name, "all", part.rmse(link.inverse(first.predict(part.x)))) for name, part in parts.items()]
    errors.append(("test", "all", judging.rmse))
    if ranked and isinstance(model, Decomposition):
        highest = min(len(model.means), request.max_order or _FEW_INPUTS)
        truncations = judging.pooled(partial(_truncations, highest))
        errors += [
            ("test", str(order), rows.rmse(splits.encoding.apply_floor(link.inverse(cut))))
            for order, cut in enumerate(truncations, 1)
        ]
    is_baseline = not isinstance(model, Decomposition) and not model.obstacle
    timed = novelty.kind == "time"
    groups = clusters.labels if timed or novelty.labels is None else novelty.labels
    return Evaluation(
        n_rows={name: len(part) for name, part in splits.by_name.items()},
        refit=splits.refit,
        fell_back=stages.fell_back,
        split_kind=novelty.kind,
        split_by=novelty.name,
        n_all=len(splits.all),
        n_folds=len(judging.judges),
        n_held_out=len(np.unique(rows.index)),
        n_independent=judging.n_independent,
        linear_r2=judging.linear_r2 if link == IDENTITY else None,
        scores=judging.scores,
        beats_constant=judging.explains,
        interval_coverage=coverage,
        interval_width=width,
        errors=pd.DataFrame(errors, columns=["split", "max_order", "rmse"]),
        missing=Deferred(partial(_with_inputs_missing, judging, blanks))
        if ranked or (is_baseline and request.decompose)
        else None,
        by_group=None if groups is None else _by_group(judging, cells.to_labels(groups)),
        over_time=_over_time(judging, novelty.labels if timed else None)
        if timed or clusters.in_order
        else None,
        scatter=reliability_table(rows, predicted)
        if link == LOGIT
        else scatter_table(rows.y, predicted, transform),
        history=stages.first.history.drop(columns="seconds"),
        best_step=stages.first.best_step,
    )


def scatter_table(observed: PerRow, predicted: PerRow, transform: TargetTransform) -> pd.DataFrame:
    """The number of rows in each cell of a grid, from scaled values. It gives no row's target away."""
    step = 2 ** np.floor(np.log2((np.ptp([observed, predicted]) or 1) / _SCATTER_CELLS))
    places, counts = np.unique(np.round(np.c_[observed, predicted] / step), axis=0, return_counts=True)
    return pd.DataFrame(transform.to_units(step * places), columns=["observed", "predicted"]).assign(
        rows=counts
    )


def _truncations(max_order: int, judge: Judge) -> np.ndarray:
    assert isinstance(judge.plain, Decomposition)
    return np.array(judge.plain.truncated_predictions(judge.trial.test.x, max_order))


def _by_group(judging: Judging, labels: pd.Series) -> pd.DataFrame:
    """The groups with the largest errors, those first."""
    table = _errors_by(judging, labels[judging.outcome.rows.index].to_numpy())
    return table.nlargest(_MOST_GROUPS, "rmse_in_units").reset_index(names="group")


def _over_time(judging: Judging, times: pd.Series | None) -> pd.DataFrame:
    """The errors in periods of about as many rows each. Without times, the rows' numbers stand for them."""
    if times is None:
        times = pd.Series(np.arange(len(judging.stages.splits.all)) + 1).astype(str)
    ranks = times.index.get_indexer(places := judging.outcome.rows.index)
    starts = pd.Series(ranks).groupby(times[places].to_numpy()).transform("min").rank(method="min") - 1
    periods = (starts * _PERIODS // len(places)).to_numpy()
    ends = pd.Series(ranks).groupby(periods).agg(start="min", end="max").map(times.to_numpy().item)
    return ends.join(_errors_by(judging, periods)).reset_index(drop=True)


def _errors_by(judging: Judging, labels: np.ndarray) -> pd.DataFrame:
    errors = pd.Series(judging.stages.splits.encoding.transform.difference_to_units(judging.outcome.errors))
    weight = pd.Series(judging.outcome.rows.weight)
    shares = weight / weight.groupby(labels).transform("sum")
    return pd.DataFrame(
        {
            "rows": errors.groupby(labels).size(),
            "rmse_in_units": (shares * errors**2).groupby(labels).sum() ** 0.5,
            "bias_in_units": (shares * errors).groupby(labels).sum(),
        }
    )


@threadpool_limits.wrap(1)  # As in a fit, so that the errors do not depend on the cores.
def _with_inputs_missing(judging: Judging, blanks: Mapping[int, Blank]) -> pd.DataFrame:
    """The error with each set of inputs empty: by the default rule, and by the others where they differ."""
    encoding, model = judging.stages.splits.encoding, judging.judges[0].plain
    lost = subsets(len(encoding.inputs), model.max_missing if len(encoding.inputs) <= _FEW_INPUTS else 1)[1:]
    sizes = [len(judge.trial.test) for judge in judging.judges]
    costs = np.average([_costs(judge, lost, judging.link) for judge in judging.judges], axis=0, weights=sizes)
    conditional, dropped = np.sqrt(np.maximum(judging.rmse**2 + costs, 0))
    errors, fills = conditional.copy(), scaled_blanks(encoding, blanks)
    for n, subset in enumerate(lost):
        if not np.isnan(fills[list(subset)]).all():
            errors[n] = judging.outcome.rows.rmse(judging.pooled(partial(with_blanks, subset, fills)))
    table = {
        "missing": [term_name(subset, encoding.names) for subset in lost],
        "n_missing": list(map(len, lost)),
        "rmse": errors,
        "rmse_in_units": encoding.transform.difference_to_units(errors),
    }
    if any(judge.informed.input_mixture for judge in judging.judges):
        table["rmse_dropped"] = dropped
    if not np.isnan(fills).all():
        table["rmse_conditional"] = conditional
    return pd.DataFrame(table)


def scaled_blanks(encoding: Encoding, blanks: Mapping[int, Blank]) -> Float[np.ndarray, " inputs"]:
    """What each input's empty cell is read as: the value of an informative blank, or else NaN."""
    telling = {k: blank.value for k, blank in blanks.items() if blank.informative}
    return encoding.to_unit_box(np.array([[telling.get(k, np.nan) for k in range(len(encoding.inputs))]]))[0]


def with_blanks(lost: Subset, fills: Float[np.ndarray, " inputs"], judge: Judge) -> PerRow:
    """The predictions for the test rows, with these inputs' cells empty."""
    x = np.where(np.isin(range(len(fills)), lost), fills, judge.trial.test.x)
    return judge.stages.splits.encoding.apply_floor(judge.predicted(x))


def _costs(judge: Judge, lost: Sequence[Subset], link: Link) -> np.ndarray:
    """What each loss adds to the mean squared error, under either rule."""
    if link != IDENTITY:
        return _costs_with_link(judge, lost, link)
    model = judge.informed
    rows = judge.trial.test.reshuffled().sample(model.max_rows_for_missing)
    errors = dropped = list(map(rows.mse, model.predict_without(rows.x, lost)))
    if model.input_mixture:
        errors = list(map(rows.mse, model.conditional_mean_without(rows.x, lost)))
    return np.array([errors, dropped]) - rows.mse(model.conditional_mean(rows.x))


def _costs_with_link(judge: Judge, lost: Sequence[Subset], link: Link) -> np.ndarray:
    """Each loss takes predictions of its own, so a small sample has to do. For a calibrated model, the cost
    is the mean squared change of the prediction, which is less noisy than that of the error."""
    n_rows = max(_LEAST_LINKED_ROWS, _LINKED_CELLS // (len(lost) * len(judge.stages.trials)))
    rows = judge.trial.test.reshuffled().sample(n_rows)
    whole = replace(rows, y=judge.predicted(rows.x))

    def costs(model: ScaledModel) -> list[float]:
        tables = (with_missing(rows.x, subset) for subset in lost)
        return [
            whole.mse(link.inverse(model.link_of_mean(x, model.conditional_mean(x), link))) for x in tables
        ]

    dropped = costs(judge.plain)
    return np.array([costs(judge.informed) if judge.informed.input_mixture else dropped, dropped])
