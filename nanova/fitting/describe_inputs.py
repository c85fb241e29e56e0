"""What a model keeps of its inputs: their scales and distributions, and where the rows lie."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from nanova.anova.decomposition import PerInput
from nanova.anova.naming import term_name
from nanova.data.constraint import InputConstraint
from nanova.data.dataset import Dataset
from nanova.data.encoding import Encoding
from nanova.data.marginals import EmpiricalMarginal, Quantiles, Range
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.joint.inputs import JointInputs
from nanova.model.input_distribution import InputDistribution
from nanova.model.input_space import InputSpace
from nanova.model.inputs import Input
from nanova.model.marginal_grid import MarginalGrid, PairCounts, few_distinct_values

_PAIRED_INPUTS = 20  # The rows are counted over the pairs of this many inputs, the strongest ones.
_MAX_CELLS = 10_000  # In the map of such a pair. Only inputs with very many categories have more.


def describe_inputs(dataset: Dataset, encoding: Encoding, rows: Rows, reference: Rows) -> InputSpace:
    """Describe each input by itself, from the scaled `rows` and those that stand for its distribution."""
    inputs = tuple(
        _describe_input(k, dataset, encoding, rows, reference) for k in range(len(encoding.inputs))
    )
    measure = encoding.measure_description, encoding.measure_is_empirical
    return InputSpace(
        inputs,
        len(rows),
        dataset.checksum,
        *measure,
        (),
        None,
        dataset.failure_regions,
        crashes=dataset.crashes,
    )


def with_pairs(space: InputSpace, reference: Rows, dependence: Dependence, losses: PerInput) -> InputSpace:
    """Add the rows' counts over pairs of the strongest inputs, and the pairs that depend on each other."""
    axes = [entry.map_axis for entry in space.inputs]
    strongest = sorted(np.argsort(-losses, kind="stable")[:_PAIRED_INPUTS].tolist())
    pair_counts = tuple(
        PairCounts.from_rows(reference, (j, k), (axes[j], axes[k]))
        for j, k in combinations(strongest, 2)
        if len(axes[j].grid.scaled) * len(axes[k].grid.scaled) <= _MAX_CELLS
    )
    strengths = [
        (term_name(pair, space.names), dependence.strength[pair]) for pair in dependence.strong_pairs
    ]
    pairs = pd.DataFrame(strengths, columns=["pair", "strength"]) if strengths else None
    return replace(space, pair_counts=pair_counts, dependence=pairs)


def with_constraints(space: InputSpace, constraints: Sequence[InputConstraint]) -> InputSpace:
    """Add the equations that hold in the rows. Their inputs need not be whole, or few settings would do."""
    for k in {k for constraint in constraints for k in constraint.inputs}:
        space = space.with_input(k, distribution=replace(space.inputs[k].distribution, is_whole=False))
    return replace(space, joint=JointInputs(constraints=tuple(constraints)))


def observed_values(rows: Rows, k: int) -> np.ndarray:
    """Return an input's values. One that is always empty counts as 0."""
    values = rows.observed_values(k)
    return values if len(values) else np.zeros(1)


def _describe_input(k: int, dataset: Dataset, encoding: Encoding, rows: Rows, reference: Rows) -> Input:
    column, scale, blank = encoding.inputs[k], encoding.input_scales[k], dataset.blanks.get(k)
    scaled = observed_values(rows, k)
    values = scale.icdf(scaled)
    if blank and blank.informative and not column.levels:
        values = values[~np.isclose(scaled, scale.cdf(np.array(blank.value)))]
    low, high = float(values.min()), float(values.max())
    marginal = encoding.reference_marginals[k]
    if blank and blank.region.cuts and isinstance(marginal, EmpiricalMarginal):
        x = dataset.rows.sample().x  # Leave out the value at which it is held where it does not apply.
        marginal = EmpiricalMarginal(scale.cdf(x[~blank.region.contains(x) & ~np.isnan(x[:, k]), k]))
    return Input(
        replace(column, distribution=None),
        scale if isinstance(scale, Range | Quantiles) else Quantiles.from_distribution(scale),
        low,
        high,
        scaled.mean(),
        MarginalGrid.from_marginal(column, scale, encoding.marginals[k], reference.observed_values(k)),
        few_distinct_values(values[:0] if column.levels else values),
        blank,
        InputDistribution.from_marginal(column, scale, marginal, low, high),
        "follows its declared distribution" if k in encoding.narrow_marginals and not column.levels else None,
    ).with_grid_snapped_to_blank()
