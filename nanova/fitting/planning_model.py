"""The model that a study plans its next runs by. It is quick to fit, and is never saved or reported."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from nanova.base.protocols import Points
from nanova.data.dataset import Dataset
from nanova.data.encoding import Encoding, Scaling
from nanova.fitting.describe_inputs import describe_inputs
from nanova.inference.conformal import Calibration
from nanova.inference.posterior import Draws, Uncertainty
from nanova.model.component import Component
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model
from nanova.model.target import Assessment, Target
from nanova.trainers.kriging import Kriging


class _KrigingComponent(Component):
    def to_scaled(self, x: Points) -> Points:
        """It can be evaluated anywhere."""
        return self.space.to_scaled(x)


@threadpool_limits.wrap(1)
def fit_planning_model(datasets: Sequence[Dataset], *, tune: bool = True) -> Model:
    """Fit `Kriging` to each target. The datasets must declare the distributions of their inputs.

    Without `tune`, the model serves only to check names against.
    """
    return Model.join([_fit_target(dataset, tune) for dataset in datasets])


def _fit_target(dataset: Dataset, tune: bool) -> Model:
    encoding = Encoding.fit(dataset, dataset.rows, Scaling("auto"))
    rows = encoding.scale_rows(dataset.rows)
    arguments = rows.x, rows.y, tuple(len(column.levels) for column in dataset.inputs)
    kriging = (
        Kriging.fit(*arguments, deterministic=dataset.is_deterministic)
        if tune
        else Kriging.untuned(*arguments)
    )

    space = describe_inputs(dataset, encoding, rows, rows)
    correlation = dataset.correlation or {}
    tables = {
        k: space.inputs[k].distribution.table for k in sorted({k for pair in correlation for k in pair})
    }
    space = replace(space, joint=space.joint.with_stated(tables, correlation))
    component = _KrigingComponent(
        space, kriging, Uncertainty((Draws(kriging),), kriging.noise), None, {}, holds_rows=True
    )
    rmse = encoding.transform.difference_to_units(kriging.noise**0.5)
    assessment = Assessment(rmse, np.nan, np.zeros(len(space.inputs)))
    target = Target(
        encoding.target,
        encoding.transform,
        Calibration.normal(1),
        assessment,
        is_deterministic=dataset.is_deterministic,
    )
    return Model((component,), (target,), np.eye(1), {}, ReportOptions())
