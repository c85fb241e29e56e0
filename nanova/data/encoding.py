"""The map between a dataset's units and the networks' unit box, with the inputs' distributions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from jaxtyping import Float

from nanova.base.errors import InputError
from nanova.data.column import Column, DiscreteDistribution, UnivariateDistribution
from nanova.data.dataset import Dataset
from nanova.data.links import IDENTITY, Link
from nanova.data.marginals import (
    CategoricalMarginal,
    DeclaredMarginal,
    EmpiricalMarginal,
    Marginal,
    Range,
    UniformMarginal,
    declared_marginal,
    is_narrow,
    outside_support,
)
from nanova.data.rows import Rows
from nanova.data.screening.aliases import is_designed_experiment
from nanova.data.target_scale import UNSCALED, TargetTransform, min_point_mass_rows

Measure = Literal["auto", "data", "box"]

_STEEP = 3  # A pile has this many times the rows of the next value.


@dataclass(frozen=True)
class Encoding:
    inputs: tuple[Column, ...]
    target: Column
    input_scales: tuple[UnivariateDistribution, ...]
    transform: TargetTransform
    marginals: tuple[Marginal, ...]  # Of the scaled inputs.
    # With a link the targets are not scaled, and the network gives the link of their mean.
    link: Link = IDENTITY
    monotone: Mapping[int, int] = field(default_factory=dict)
    # By input, a declared distribution that is narrower than the rows. It would misjudge the features' sizes
    # among those, so a network is fitted under the rows' own, and then referred to this one.
    narrow_marginals: Mapping[int, Marginal] = field(default_factory=dict)
    floor: float | None = None  # Of the predictions, in the target's units.

    @classmethod
    def fit(cls, dataset: Dataset, rows: Rows, measure: Measure | None = None) -> Self:
        """Scale the inputs by their ranges in `rows`, and give them the marginals that `measure` names.

        Without one, the network knows only uniform inputs, so a declared distribution's CDF is the scale.
        """
        if np.ptp(rows.y) == 0:
            raise InputError(
                f"{dataset.target.name!r} is {rows.y[0]:g} in all {len(rows)} training rows, so it cannot be "
                "scaled. Use more rows (dataset.n_samples)."
            )
        if measure is None:
            _require_continuous(dataset)
        encoded = (
            _encode(column, rows.observed_values(k), measure) for k, column in enumerate(dataset.inputs)
        )
        scales, marginals = zip(*encoded, strict=True)
        link = dataset.link
        narrow = {
            k: marginal
            for k, marginal in enumerate(marginals)
            if measure == "auto"
            and (own := dataset.inputs[k].distribution)
            and is_narrow(own, rows.observed_values(k))
        }
        fitted = (
            EmpiricalMarginal(scales[k].cdf(rows.observed_values(k))) if k in narrow else one
            for k, one in enumerate(marginals)
        )
        transform = TargetTransform.min_max(rows.y) if link == IDENTITY else UNSCALED
        floor = _floor_of(rows, dataset.inputs) if link == IDENTITY and not dataset.curve else None
        return cls(
            dataset.inputs,
            dataset.target,
            scales,
            transform,
            tuple(fitted),
            link,
            dataset.monotone,
            narrow,
            floor,
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.inputs]

    @property
    def reference_marginals(self) -> list[Marginal]:
        """The marginals that terms and indices refer to."""
        return [self.narrow_marginals.get(k, marginal) for k, marginal in enumerate(self.marginals)]

    @property
    def measure_description(self) -> str:
        """The distribution under which terms and indices are exact, in words."""
        return "independent inputs" + " or".join(
            dict.fromkeys(marginal.description for marginal in self.reference_marginals)
        )

    @property
    def measure_is_empirical(self) -> bool:
        """Whether that distribution is the rows' own for some input, and a declared one for none."""
        others = [one for one in self.reference_marginals if not isinstance(one, UniformMarginal)]
        return bool(others) and all(isinstance(one, EmpiricalMarginal) for one in others)

    def scale_rows(self, rows: Rows) -> Rows:
        return replace(rows, x=self.to_unit_box(rows.x), y=self.transform.to_scaled(rows.y))

    def apply_floor(self, scaled: np.ndarray) -> np.ndarray:
        """Scaled predictions, as the fitted model will give them."""
        return self.transform.apply_floor(scaled, self.floor)

    def to_unit_box(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows inputs"]:
        return np.column_stack(
            [scale.cdf(values) for scale, values in zip(self.input_scales, x.T, strict=True)]
        )

    def from_unit_box(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows inputs"]:
        return np.column_stack(
            [scale.icdf(values) for scale, values in zip(self.input_scales, x.T, strict=True)]
        )


def _floor_of(rows: Rows, columns: Sequence[Column]) -> float | None:
    """The least target, if the rows pile up there, as at a detection limit.

    A pile at zero need not stand out, since counts have one that does not. But a design repeats every value,
    and nothing then says that its target cannot go lower.
    """
    values, counts = np.unique(rows.y, return_counts=True)
    if counts[0] < min_point_mass_rows(len(rows)):
        return None
    stands_out = counts[0] >= _STEEP * counts[1:2].sum()
    return (
        float(values[0])
        if stands_out or (values[0] == 0 and not is_designed_experiment(rows, columns))
        else None
    )


def _require_continuous(dataset: Dataset) -> None:
    if dataset.link != IDENTITY:
        raise InputError(
            f"{dataset.target.name!r} takes the {dataset.link.name} link, which needs model=product."
        )
    if dataset.monotone:
        raise InputError("Only model=product can be held monotone.")
    for column, values in zip(dataset.inputs, dataset.rows.x.T, strict=True):
        faults = {
            "is categorical": column.levels,
            "has a discrete distribution": isinstance(column.distribution, DiscreteDistribution),
            "has empty cells (NaN)": np.isnan(values).any(),
            "has values outside its declared distribution": column.distribution
            and outside_support(column.distribution, values).any(),
        }
        if fault := next(filter(faults.get, faults), None):
            raise InputError(f"{column.name!r} {fault}, which only model=product can be fitted to.")


def _encode(
    column: Column, values: np.ndarray, measure: Measure | None
) -> tuple[UnivariateDistribution, Marginal]:
    values = values if len(values) else np.zeros(1)
    scale, unit = Range.from_values(values), Range(0.0, 1.0)
    if column.levels:
        return unit, CategoricalMarginal(values, len(column.levels))
    if column.distribution and measure is None:
        return column.distribution, DeclaredMarginal(unit, unit)
    if column.distribution and measure == "auto":
        return scale, declared_marginal(column.distribution, scale)
    return scale, EmpiricalMarginal(scale.cdf(values)) if measure in ("auto", "data") else UniformMarginal(
        unit, unit
    )
