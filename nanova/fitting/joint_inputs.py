"""Decide which inputs vary together, from the rows and from what was declared, and learn how."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import kolmogorov

from nanova.anova.decomposition import ScaledModel
from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.dataset import Dataset
from nanova.data.encoding import is_designed_experiment
from nanova.data.marginals import UniformMarginal
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence, drop_replicates
from nanova.fitting.splits import Splits
from nanova.joint.inputs import JointInputs
from nanova.joint.learn import learn_joint
from nanova.joint.quantile_map import QuantileMap
from nanova.joint.scores import normal_scores
from nanova.model.input_space import InputSpace

_MAX_ROWS = 5000
_MAX_CELLS = 200_000
_UNLIKE_DECLARED = 1e-3  # The p-value below which rows are no sample of a declared distribution.
_SIGNIFICANT_Z = 3.5  # Of a correlation, in standard errors.
_ORTHOGONAL = 1e-6  # A correlation that is this near zero was planned.
_DESIGN_CORRELATION = 0.3  # Lost runs leave less than this in a design.
_DESIGN_MASS = 0.2  # In a design, each input has one value in this share of the rows.
_MAX_DESIGN_ROWS = 500
_RIDGE = 1e-6


def is_planned(dataset: Dataset, rows: Rows) -> bool:
    """Tell whether the rows are a design that sets its inputs independently, whatever its shape.

    In a star or a central composite design, an input is extreme only where the others are not.
    """
    if dataset.split_rule.kind == "blocks":
        return True
    x = rows.sample(_MAX_ROWS).complete_cases().x
    x = x[:, np.ptp(x, axis=0) > 0] if len(x) else x[:, :0]
    if x.shape[1] < 2:
        return False
    # No input's mean may follow another input, or its square.
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    largest = np.max(
        np.abs([z.T @ z, z.T @ z**2 / np.sqrt(np.mean(z**4, axis=0))]) * (1 - np.eye(z.shape[1]))
    ) / len(z)
    is_repeated = all(
        np.unique(values, return_counts=True)[1].max() >= _DESIGN_MASS * len(x) for values in x.T
    )
    is_small = len(rows) <= _MAX_DESIGN_ROWS and not any(column.levels for column in dataset.inputs)
    has_few_levels = is_small and is_designed_experiment(rows, dataset.inputs)
    return bool(is_repeated and largest < (_DESIGN_CORRELATION if has_few_levels else _ORTHOGONAL))


def describe_joint_inputs(
    dataset: Dataset,
    splits: Splits,
    space: InputSpace,
    rows: Rows,
    dependence: Dependence,
    final: ScaledModel,
) -> tuple[JointInputs, QuantileMap | None]:
    """Learn the distribution of the inputs that depend on each other, and put what was declared before it.

    Parameters
    ----------
    dataset, splits, space
        What is known of the inputs. The space has their constraints already.
    rows
        Scaled rows that stand for the inputs' distribution.
    dependence
        Among those rows.
    final
        The network.

    Returns
    -------
    joint, prediction_map
        The second is as `learn_joint` gives it.
    """

    def predict(x: Points) -> PerRow:
        return final.conditional_mean(final.clip_inputs(space.to_scaled(x)))

    inputs = _dependent_inputs(space, dependence)
    rows = drop_replicates(rows.sample(min(_MAX_ROWS, _MAX_CELLS // (len(inputs) or 1))))
    x = splits.encoding.from_unit_box(rows.x)
    joint, prediction_map = space.joint, None
    if inputs:
        group = None
        if splits.split_rule.kind == "groups":  # They may have been found since the fit.
            group = pd.Series(splits.all.group, splits.all.index)[rows.index].to_numpy()
        learned, prediction_map = learn_joint(x, inputs, space.columns, predict, joint.summed, group)
        joint = replace(joint, learned=learned)

    # An input has a stated distribution if it was declared, or is taken as uniform over its range.
    is_stated = [not entry.distribution.n_rows for entry in space.inputs]
    declared = [
        k for k in inputs if is_stated[k] and not isinstance(splits.encoding.marginals[k], UniformMarginal)
    ]
    correlation = (
        _correlation_of_sample(space, x, declared) if dataset.correlation is None else dataset.correlation
    )
    stated = sorted({*(k for k in inputs if is_stated[k]), *(k for pair in correlation for k in pair)})
    tables = {k: space.inputs[k].distribution.table for k in stated}
    joint = joint.with_stated(tables, correlation, len(x) if dataset.correlation is None else 0)
    return joint, None if any(is_stated) or stated else prediction_map


def _dependent_inputs(space: InputSpace, dependence: Dependence) -> Subset:
    """Leave out the dependence that a draw has already, and that which failed runs have left in the rest."""
    strength = dependence.strength.copy()
    for k, entry in enumerate(space.inputs):
        if entry.blank and not entry.blank.informative:
            strength[k] = strength[:, k] = 0
    for region in space.failures:
        cut = [each.input_index for each in region.cuts]
        strength[np.ix_(cut, cut)] = 0
    return tuple(sorted({*(k for group in Dependence(strength).groups for k in group), *space.joint.summed}))


def _correlation_of_sample(space: InputSpace, x: Points, declared: Sequence[int]) -> dict[Subset, float]:
    """Estimate the Gaussian copula of declared inputs, if the rows are a sample of their distributions.

    Otherwise the rows were chosen, as in a search for an optimum, and say nothing of how the inputs vary.
    """
    x = x[~np.isnan(x[:, declared]).any(axis=1)]
    if len(declared) < 2 or len(x) <= len(declared):
        return {}
    scores = []
    for k in declared:
        table, values = space.inputs[k].distribution.table, x[:, k]
        # Half of a point mass counts as below its value.
        step = 1e-9 * np.ptp(values)
        p = (table.cdf(values - step) + table.cdf(values + step)) / 2
        ordered = np.sort(values)
        observed = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (
            2 * len(x)
        )
        if kolmogorov(np.abs(observed - p).max() * np.sqrt(len(x))) < _UNLIKE_DECLARED:
            return {}
        scores.append(normal_scores(p.clip(0.1 / len(x) ** 2, 1 - 0.1 / len(x) ** 2)))
    matrix = (1 - _RIDGE) * np.corrcoef(scores)
    if np.abs(np.triu(matrix, 1)).max() < _SIGNIFICANT_Z / np.sqrt(len(x)):
        return {}
    return {(declared[i], declared[j]): float(matrix[i, j]) for i, j in combinations(range(len(declared)), 2)}
