"""The first fit's errors on rows that it has not seen: whole, with fewer terms, and with inputs missing."""

from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, ScaledModel
from nanova.anova.tables import term_name
from nanova.base.deferred import Deferred
from nanova.base.protocols import PerRow, subsets
from nanova.data.splits import Splits
from nanova.data.transform import TargetTransform
from nanova.fitting.stages import Stages
from nanova.model.record import Evaluation, Request

_FEW_INPUTS = 10  # With more, only single inputs are taken away, and no higher order is listed.
_SCATTER_CELLS = 64  # Along each axis, at least. There are under twice as many.


def evaluate(
    first: ScaledModel, predicted: PerRow, stages: Stages, request: Request, *, ranked: bool
) -> Evaluation:
    """`predicted` is what the first fit expects in the judging rows."""
    splits, transform = stages.splits, stages.splits.encoding.transform
    judging, test = splits.judging, splits.test
    error, coverage, width = judging.rmse(predicted), None, None
    if first.uncertainty:  # The validation rows have set the widths, so only the test rows can judge them.
        half_width = first.uncertainty.half_width(test.x)
        coverage = np.mean(np.abs(predicted[judging.places_of(test)] - test.y) <= half_width)
        width = 2 * half_width.mean()
    errors = [
        (name, "all", rows.rmse(first.network.predict(rows.x))) for name, rows in splits.by_name.items()
    ]
    if ranked and isinstance(first, Decomposition):
        truncations = first.truncations(test.x, min(len(first.means), request.max_order or _FEW_INPUTS))
        errors += [("test", str(order), test.rmse(cut)) for order, cut in enumerate(truncations, 1)]
    is_baseline = not isinstance(first, Decomposition) and not first.obstacle
    return Evaluation(
        n_rows={name: len(rows) for name, rows in splits.by_name.items()},
        refit=splits.refit,
        fell_back=stages.fell_back,
        rmse=transform.change_in_units(error),
        r2=1 - error**2 / (judging.variance or splits.all.variance),
        interval_coverage=coverage,
        interval_width=width,
        errors=pd.DataFrame(errors, columns=["split", "max_order", "rmse"]),
        missing=Deferred(partial(_with_inputs_missing, first, splits))
        if ranked or (is_baseline and request.decompose)
        else None,
        scatter=scatter(judging.y, predicted, transform),
        curve=stages.first.curve.drop(columns="seconds"),
        best_step=stages.first.best_step,
    )


def scatter(observed: PerRow, predicted: PerRow, transform: TargetTransform) -> pd.DataFrame:
    """The number of rows in each cell of a grid, from scaled values. It gives no row's target away."""
    step = 2 ** np.floor(np.log2((np.ptp([observed, predicted]) or 1) / _SCATTER_CELLS))
    cells, counts = np.unique(np.round(np.c_[observed, predicted] / step), axis=0, return_counts=True)
    return pd.DataFrame(transform.in_units(step * cells), columns=["observed", "predicted"]).assign(
        rows=counts
    )


@threadpool_limits.wrap(1)  # As in a fit, so that the errors do not depend on the cores.
def _with_inputs_missing(first: ScaledModel, splits: Splits) -> pd.DataFrame:
    """The error without each set of inputs, by the model's rule, and by the paper's if that is another."""
    encoding, rows = splits.encoding, splits.judging.sample(first.rows_for_losses)
    lost = subsets(len(encoding.inputs), first.most_lost if len(encoding.inputs) <= _FEW_INPUTS else 1)[1:]
    errors = dropped = np.array([rows.rmse(prediction) for prediction in first.without(rows.x, lost)])
    if first.joint:
        errors = np.array(list(map(rows.rmse, first.expected_without(rows.x, lost))))
    table = {
        "missing": [term_name(subset, encoding.names) for subset in lost],
        "n_missing": list(map(len, lost)),
        "rmse": errors,
        "rmse_in_units": encoding.transform.change_in_units(errors),
    }
    return pd.DataFrame(table | ({"rmse_dropped": dropped} if first.joint else {}))
