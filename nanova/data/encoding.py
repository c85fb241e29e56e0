"""The map between a dataset's units and the unit box in which the networks work."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from nanova.data.dataset import Column, Dataset, Distribution
from nanova.errors import InputError


@dataclass(frozen=True)
class Range:
    """Min-max scaling: the uniform distribution's CDF, continued as a line beyond its ends."""

    low: float
    width: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(float(values.min()), float(np.ptp(values)))

    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return (values - self.low) / self.width

    def icdf(self, probabilities: np.ndarray, /) -> np.ndarray:
        return self.low + self.width * probabilities


@dataclass(frozen=True)
class Encoding:
    """Each input goes through its CDF, so the uniform box stands for the inputs' own distributions."""

    inputs: tuple[Column, ...]
    target: Column
    input_scales: tuple[Distribution, ...]
    target_scale: Range

    @classmethod
    def learn(cls, dataset: Dataset, rows: np.ndarray) -> Self:
        """From `rows` alone. An input with no declared distribution is uniform over its range in them."""
        x, y = dataset.x[rows], dataset.y[rows]
        for column, values in zip((*dataset.inputs, dataset.target), (*x.T, y), strict=True):
            if column.distribution is None and np.ptp(values) == 0:
                raise InputError(
                    f"{column.name!r} is {values[0]:g} in all {len(rows)} training rows, so it cannot be "
                    "scaled. Use more rows (dataset.n_samples)."
                )
        scales = (
            column.distribution or Range.of(values)
            for column, values in zip(dataset.inputs, x.T, strict=True)
        )
        return cls(dataset.inputs, dataset.target, tuple(scales), Range.of(y))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.inputs]

    @property
    def measure(self) -> str:
        """The distribution under which terms and indices are exact, in words."""
        if all(column.distribution for column in self.inputs):
            return "independent inputs with their declared distributions"
        return "independent inputs, uniform over their training ranges"

    def to_unit_box(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows inputs"]:
        return np.column_stack(
            [scale.cdf(values) for scale, values in zip(self.input_scales, x.T, strict=True)]
        )
