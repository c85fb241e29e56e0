"""The map from a dataset's units to a network's, and the input distribution used in fitting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy  # It loads `special` on first use.

from nanova.base.errors import InputError
from nanova.base.protocols import Points
from nanova.data.column import Column, DiscreteDistribution, UnivariateDistribution
from nanova.data.dataset import Dataset
from nanova.data.links import IDENTITY, Link
from nanova.data.marginals import (
    CategoricalMarginal,
    DeclaredMarginal,
    EmpiricalMarginal,
    Marginal,
    Quantiles,
    Range,
    UniformMarginal,
    declared_marginal,
    is_narrow,
    outside_support,
)
from nanova.data.rows import Rows
from nanova.data.target_scale import UNSCALED, TargetTransform, min_point_mass_rows

Measure = Literal["auto", "data", "box"]


class Scaling(NamedTuple):
    """How a model wants its numeric inputs.

    Attributes
    ----------
    measure
        Their marginals: "data" for the empirical ones, "box" for uniform ones over their ranges, and "auto"
        for the declared ones, or else the empirical ones.
    to_uniform
        Whether each goes through its CDF, as the paper's networks need. A declared distribution then always
        counts, and under "auto" an input that fills its range evenly is taken as uniform.
    takes_normal
        Whether, under "auto", an input that looks normal need only be scaled by its range. Its CDF would make
        a smooth effect steep in the tails.
    """

    measure: Measure
    to_uniform: bool = False
    takes_normal: bool = False


PAPER_SCALING = Scaling("box", to_uniform=True)

_UNIT_RANGE = Range(0.0, 1.0)
_MAX_GAP_TO_UNIFORM = 0.19
_CHANCE_CORRELATION = 4.5  # In standard errors.
_POINT_MASS_RATIO = 3  # A point mass stands out if it has this many times the rows of the next value.

# The largest table that counts as a designed experiment.
_MAX_LEVELS = 5
_MAX_SETTINGS = 256
_MAX_INPUTS = 32


@dataclass(frozen=True)
class Encoding:
    """How a dataset's inputs and target are scaled for a network.

    Attributes
    ----------
    inputs, target
        The descriptions of the columns.
    input_scales
        For each input, the distribution whose CDF maps its training values into [0, 1]. Categories keep their
        indices.
    transform
        The scaling of the target. With a link other than the identity, the target is not scaled.
    marginals
        The distributions of the scaled inputs, under which the network is fitted.
    link
        The network's output is this function of the target's mean.
    monotone
        By input, 1 if its effect must be increasing, or −1 if decreasing.
    narrow_marginals
        By input, a declared distribution that is narrower than the data. It would give the basis functions
        the wrong scale on those data. So the network is fitted under the empirical distribution, and its
        terms are re-centred on this one afterwards. So are they on the declared weights of categories.
    floor
        A lower bound on predictions, in the target's units.
    is_deterministic
        Whether the target was declared to have no noise.
    """

    inputs: tuple[Column, ...]
    target: Column
    input_scales: tuple[UnivariateDistribution, ...]
    transform: TargetTransform
    marginals: tuple[Marginal, ...]
    link: Link = IDENTITY
    monotone: Mapping[int, int] = field(default_factory=dict)
    narrow_marginals: Mapping[int, Marginal] = field(default_factory=dict)
    floor: float | None = None
    is_deterministic: bool = False

    @classmethod
    def fit(cls, dataset: Dataset, rows: Rows, scaling: Scaling = PAPER_SCALING) -> Self:
        """Learn the scaling from training rows.

        Parameters
        ----------
        dataset
            The dataset that the rows belong to.
        rows
            The training rows. Inputs are scaled by their ranges in these.
        scaling
            How the model wants its inputs.

        Raises
        ------
        InputError
            If the target is constant, or the dataset needs a product network and `scaling` is not for one.
        """
        if np.ptp(rows.y) == 0:
            raise InputError(
                f"{dataset.target.name!r} is {rows.y[0]:g} in all {len(rows)} training rows, so it cannot be "
                "scaled. Use more rows (dataset.n_samples)."
            )
        if scaling.to_uniform:
            _check_suits_paper_networks(dataset)
        scales, marginals = [], []
        narrow_marginals: dict[int, Marginal] = {}
        for k, column in enumerate(dataset.inputs):
            values = rows.observed_values(k)
            if scaling.to_uniform:
                scale, marginal = _encode_as_uniform(column, values, scaling)
            else:
                scale, marginal = _encode_input(column, values, scaling.measure)
            declared = column.distribution if scaling == Scaling("auto") else None
            if declared and column.levels:
                narrow_marginals[k] = declared_marginal(declared, scale)
            elif declared and is_narrow(declared, values):
                narrow_marginals[k] = marginal
                marginal = EmpiricalMarginal(scale.cdf(values))
            scales.append(scale)
            marginals.append(marginal)
        is_identity = dataset.link == IDENTITY
        return cls(
            inputs=dataset.inputs,
            target=dataset.target,
            input_scales=tuple(scales),
            transform=TargetTransform.min_max(rows.y) if is_identity else UNSCALED,
            marginals=tuple(marginals),
            link=dataset.link,
            monotone=dataset.monotone,
            narrow_marginals=narrow_marginals,
            floor=_detect_floor(rows, dataset.inputs) if is_identity and not dataset.curve else None,
            is_deterministic=dataset.is_deterministic,
        )

    @property
    def names(self) -> list[str]:
        """The names of the inputs."""
        return [column.name for column in self.inputs]

    @property
    def reference_marginals(self) -> list[Marginal]:
        """The marginals that the reported terms and indices refer to, including the narrow ones."""
        return [self.narrow_marginals.get(k, marginal) for k, marginal in enumerate(self.marginals)]

    @property
    def measure_description(self) -> str:
        """The input distribution under which terms and indices are exact, in words."""
        distinct = dict.fromkeys(marginal.description for marginal in self.reference_marginals)
        return "independent inputs" + " or".join(distinct)

    @property
    def measure_is_empirical(self) -> bool:
        """Whether that distribution is empirical for some input, and declared for none."""
        kinds = {type(marginal) for marginal in self.reference_marginals} - {UniformMarginal}
        return bool(kinds) and all(issubclass(kind, EmpiricalMarginal) for kind in kinds)

    def fills_unit_box(self, rows: Rows) -> bool:
        """Tell whether scaled rows are like a random design: uniform in each input, and uncorrelated."""
        if any(isinstance(marginal, EmpiricalMarginal) for marginal in self.marginals):
            return False
        correlations = np.atleast_2d(np.corrcoef(rows.x[:, rows.varying_inputs()], rowvar=False))
        return bool(np.abs(np.triu(correlations, 1)).max(initial=0) < _CHANCE_CORRELATION / len(rows) ** 0.5)

    def scale_rows(self, rows: Rows) -> Rows:
        """Return the rows with their inputs and target in the network's units."""
        return replace(rows, x=self.to_unit_box(rows.x), y=self.transform.to_scaled(rows.y))

    def apply_floor(self, scaled: np.ndarray) -> np.ndarray:
        """Raise scaled predictions to the floor, as the fitted model will."""
        return self.transform.apply_floor(scaled, self.floor)

    def to_unit_box(self, x: Points) -> Points:
        """Convert inputs from their original units to the network's."""
        columns = [scale.cdf(values) for scale, values in zip(self.input_scales, x.T, strict=True)]
        return np.column_stack(columns)

    def from_unit_box(self, x: Points) -> Points:
        """Convert inputs from the network's units to their original ones."""
        columns = [scale.icdf(values) for scale, values in zip(self.input_scales, x.T, strict=True)]
        return np.column_stack(columns)


def _encode_as_uniform(
    column: Column, values: np.ndarray, scaling: Scaling
) -> tuple[UnivariateDistribution, Marginal]:
    """Return the CDF that makes an input uniform, or nearly so if values repeat, and its marginal then."""
    if column.distribution:
        return column.distribution, DeclaredMarginal(_UNIT_RANGE, _UNIT_RANGE)
    span = Range.from_values(values)
    is_auto = scaling.measure == "auto"
    if scaling.measure == "box" or not np.ptp(values) or (is_auto and _looks_uniform(span.cdf(values))):
        return span, UniformMarginal(_UNIT_RANGE, _UNIT_RANGE)
    is_normal = _looks_uniform(scipy.special.ndtr((values - values.mean()) / values.std()))
    scale = span if is_auto and scaling.takes_normal and is_normal else Quantiles.from_ranks(values)
    return scale, EmpiricalMarginal(scale.cdf(values))


def _looks_uniform(values: np.ndarray) -> bool:
    """On [0, 1], by Kolmogorov's test at 0.1%. Few values would pass any test, so they must also be near."""
    gap = np.abs(np.sort(values) - np.linspace(0, 1, len(values))).max()
    return bool(gap < min(1.95 / len(values) ** 0.5, _MAX_GAP_TO_UNIFORM))


def _encode_input(
    column: Column, values: np.ndarray, measure: Measure
) -> tuple[UnivariateDistribution, Marginal]:
    """Return an input's scale and its marginal, given its observed values."""
    if not len(values):
        values = np.zeros(1)
    if column.levels:
        return _UNIT_RANGE, CategoricalMarginal(values, len(column.levels))
    scale = Range.from_values(values)
    if column.distribution and measure == "auto":
        return scale, declared_marginal(column.distribution, scale)
    if measure in ("auto", "data"):
        return scale, EmpiricalMarginal(scale.cdf(values))
    return scale, UniformMarginal(_UNIT_RANGE, _UNIT_RANGE)


def _detect_floor(rows: Rows, columns: Sequence[Column]) -> float | None:
    """Return the lowest target if it is a point mass, as at a detection limit.

    A point mass at zero need not stand out from the next value, since in counts it does not. The exception is
    a designed experiment: it repeats every value, so repeats are no evidence of a bound.
    """
    values, counts = np.unique(rows.y, return_counts=True)
    if counts[0] < min_point_mass_rows(len(rows)):
        return None
    stands_out = counts[0] >= _POINT_MASS_RATIO * counts[1]
    is_floor = stands_out or (values[0] == 0 and not is_designed_experiment(rows, columns))
    return float(values[0]) if is_floor else None


def _check_suits_paper_networks(dataset: Dataset) -> None:
    """Raise an InputError if the dataset has something that only the product network supports."""
    if dataset.link != IDENTITY:
        name = dataset.target.name
        raise InputError(f"{name!r} takes the {dataset.link.name} link, which needs model=product.")
    if dataset.monotone:
        raise InputError("Only model=product can be held monotone.")
    if dataset.correlation:
        raise InputError("Only model=product takes correlations. The paper's network has independent inputs.")
    for column, values in zip(dataset.inputs, dataset.rows.x.T, strict=True):
        if column.levels:
            fault = "is categorical"
        elif isinstance(column.distribution, DiscreteDistribution):
            fault = "has a discrete distribution"
        elif np.isnan(values).any():
            fault = "has empty cells (NaN)"
        elif column.distribution and outside_support(column.distribution, values).any():
            fault = "has values outside its declared distribution"
        else:
            continue
        raise InputError(f"{column.name!r} {fault}, which only model=product can be fitted to.")


def is_designed_experiment(rows: Rows, columns: Sequence[Column]) -> bool:
    """Return whether the rows look planned: few distinct settings, and few levels of every numeric input."""
    numeric = (rows.observed_values(k) for k, column in enumerate(columns) if not column.levels)
    return (
        len(columns) <= _MAX_INPUTS
        and all(len(np.unique(values)) <= _MAX_LEVELS for values in numeric)
        and 1 < len(np.unique(rows.complete_cases().x, axis=0)) <= _MAX_SETTINGS
    )
