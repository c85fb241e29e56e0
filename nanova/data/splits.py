"""The paper's protocol: a random 60/20/20 split, scaled by what the training rows show."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nanova.data.dataset import Dataset, wild
from nanova.data.encoding import Encoding, Measure


class Rows(NamedTuple):
    x: Float[np.ndarray, "rows inputs"]
    y: Float[np.ndarray, " rows"]

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def complete(self) -> Self:
        """The rows without an empty cell."""
        whole = ~np.isnan(self.x).any(axis=1)
        return type(self)(self.x[whole], self.y[whole])


@dataclass(frozen=True)
class Splits:
    """Scaled rows. The target is in units of its range over the training rows, before any noise."""

    train: Rows
    validation: Rows
    test: Rows
    encoding: Encoding

    @property
    def held_out(self) -> Rows:
        return Rows.joined(self.validation, self.test)

    @property
    def all(self) -> Rows:
        return Rows.joined(self.train, self.validation, self.test)

    @property
    def by_name(self) -> dict[str, Rows]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def split(
    dataset: Dataset,
    rng: np.random.Generator,
    n_rows: int | None = None,
    noise: float = 0.0,
    measure: Measure | None = None,
    *,
    for_refit: bool = False,
) -> Splits:
    """Split `n_rows` random rows, or all. `noise` is a standard deviation, added to training targets only.

    If a fit to all the rows is to follow, the scales are those of all the rows. Wild targets then go to the
    training rows: the first fit must meet them to choose for the second, and they would swamp its error.
    """
    order = rng.permutation(len(dataset.y))[:n_rows]
    if for_refit:
        order = order[np.argsort(~wild(dataset.y[order]), kind="stable")]
    parts = np.split(order, [round(0.6 * len(order)), round(0.8 * len(order))])
    encoding = Encoding.learn(dataset, order if for_refit else parts[0], measure)
    train, validation, test = (
        Rows(encoding.to_unit_box(dataset.x[rows]), encoding.target_scale.cdf(dataset.y[rows]))
        for rows in parts
    )
    noisy = train._replace(y=train.y + rng.normal(scale=noise, size=len(train.y)))
    return Splits(noisy, validation, test, encoding)
