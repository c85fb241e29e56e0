"""What can be asked of a trained network, whatever its kind. Inputs and results are in scaled units."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float
from threadpoolctl import threadpool_limits

from nanova.anova.indices import GroupIndices, Indices
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, Predictor, Subset, subsets
from nanova.data.column import Column
from nanova.data.links import Link
from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform
from nanova.inference.posterior import Uncertainty
from nanova.product.input_mixture import InputMixture

Terms = Float[np.ndarray, "rows terms"]
PerInput = Float[np.ndarray, " inputs"]


@dataclass(frozen=True, eq=False)
class ScaledModel:
    """A network with a rule for missing inputs. Without terms, it can only be given their means."""

    network: Predictor
    means: PerInput
    posterior: Uncertainty[Any] | None = None
    input_mixture: InputMixture | None = None
    obstacle: str | None = None  # Why a network that should have terms has none.

    # What a table of errors with missing inputs covers: how many are lost at once, and on how many rows.
    max_missing: ClassVar[int | None] = None
    max_rows_for_missing: ClassVar[int | None] = None

    def clip_inputs(self, x: Points) -> Points:
        """The inputs, held within the range where the network can be asked."""
        return x.clip(0, 1)

    def require_conditional_means(self) -> None:
        """Refuse, unless a missing input can be given its mean given the known ones."""
        raise InputError(
            "Only model=product has conditional means for missing inputs. nanova.decompose clones any "
            "model into one."
        )

    def predict(self, x: Points) -> PerRow:
        """The predictions, with missing inputs taken as independent of the others."""
        return self.network.predict(np.where(np.isnan(x), self.means, x))

    def predict_along(self, x: Points, k: int, values: np.ndarray) -> Float[np.ndarray, "rows values"]:
        """`predict` for each row, with input k at each of these values."""
        every = x.repeat(len(values), axis=0)
        every[:, k] = np.tile(values, len(x))
        return self.predict(every).reshape(len(x), len(values))

    def moments(self, x: Points) -> Float[np.ndarray, "2 rows"]:
        """The mean of f given each row, and the variance that its missing `informed` inputs leave."""
        return np.array([self.predict(x), np.zeros(len(x))])

    def conditional_mean(self, x: Points) -> PerRow:
        """The mean of f given each row, for rows of a dataset, of which many lack the same inputs."""
        return self.predict(x)

    def link_of_mean(self, x: Points, f: PerRow, link: Link) -> PerRow:
        """The link of the target's mean, given f's. They differ if the link bends and an input is missing."""
        return f

    def predictive_std(self, x: Points, weight: PerRow | float = 1.0) -> PerRow:
        """The posterior's standard deviation of a new target. Without one, it is 1 at the average weight."""
        return (
            self.posterior.predictive_std(x, weight) if self.posterior else np.ones(len(x)) / np.sqrt(weight)
        )

    @property
    def is_dependent(self) -> Bool[np.ndarray, " inputs"]:
        """The inputs that the others say something about."""
        return np.zeros(len(self.means), bool)

    def predict_without(self, x: Points, lost: Sequence[Subset]) -> Iterator[PerRow]:
        """`predict`, with each of these sets of inputs missing in turn."""
        return (self.predict(with_missing(x, subset)) for subset in lost)

    def conditional_mean_without(self, x: Points, lost: Sequence[Subset]) -> Iterable[PerRow]:
        """The same for `expected`."""
        return self.predict_without(x, lost)

    def squared_total_effects(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        """The squared change of each prediction when each input is missing."""
        singles = subsets(x.shape[1], 1)[1:]
        return (np.transpose(list(self.predict_without(x, singles))) - self.network.predict(x)[:, None]) ** 2


@dataclass(frozen=True, eq=False)
class Decomposition(ScaledModel, ABC):
    """A network with its terms. A term of a missing input is zero, which integrates that input out."""

    _indices: dict[int | None, Indices] = field(default_factory=dict, init=False)

    def indices(self, max_order: int | None) -> Indices:
        """The indices of the inputs, and those of at least the strongest terms up to `max_order`."""
        if max_order not in self._indices:
            with threadpool_limits(1):  # As in a fit, so that no digit depends on the number of cores.
                self._indices[max_order] = self._compute_indices(max_order)
        return self._indices[max_order]

    @abstractmethod
    def _compute_indices(self, max_order: int | None) -> Indices: ...

    def term_share(self, subset: Subset) -> Float[np.ndarray, "3"]:
        """One term's, with its bounds. Those are NaN without draws."""
        indices = self._listing(subset)
        n, unknown = indices.subsets.index(subset), np.full((2, len(indices.shares)), np.nan)
        return np.r_[indices.shares[n], indices.bounds.get("shares", unknown)[:, n]]

    def _listing(self, subset: Subset) -> Indices:
        return self.indices(len(subset))

    @abstractmethod
    def group_indices(self, groups: Sequence[Subset]) -> GroupIndices:
        """The indices of each group of inputs, as if it were one input."""

    def near_duplicates(self, rows: Rows, columns: Sequence[Column]) -> list[Subset]:
        """The groups of inputs that the rows cannot tell apart."""
        return []

    def tied_indices(self, groups: Sequence[Subset], rows: Rows) -> GroupIndices:
        """The indices of what `near_duplicates` has found, each group drawn together."""
        raise NotImplementedError

    def listed_terms(self, max_order: int) -> list[Subset]:
        """The terms that a table of them should have, from the empty set up."""
        return subsets(len(self.means), max_order)

    @abstractmethod
    def terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        """f_S for each S."""

    def quick_terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        """f_S for each S if that takes little work, and zeros if not."""
        return np.zeros((len(x), len(listed)))

    @abstractmethod
    def term_on_grid(self, subset: Subset, axes: Sequence[np.ndarray]) -> Float[np.ndarray, " points"]:
        """f_S at `grid_points`."""

    def parts_up_to(self, x: Points, max_order: int) -> Terms:
        """Columns that sum to the prediction from the terms up to `max_order`. The first holds the mean."""
        return self.terms(x, subsets(len(self.means), max_order))

    @abstractmethod
    def truncated_predictions(self, x: Points, max_order: int) -> list[PerRow]:
        """The predictions from the terms of at most 1, 2, …, `max_order` inputs."""

    @abstractmethod
    def shap(
        self, x: Points, losses: PerInput, transform: TargetTransform, link: Link
    ) -> Float[np.ndarray, "rows inputs"]:
        """The SHAP values, in the target's units: each term, shared equally among its inputs."""

    def integral_error(self) -> float:
        """How far rounding has taken the integrals from their true values."""
        return 0.0


def with_missing(x: Points, subset: Subset) -> Points:
    """The rows with these inputs missing."""
    return np.where(np.isin(range(x.shape[1]), subset), np.nan, x)


def grid_points(n_inputs: int, subset: Subset, axes: Sequence[np.ndarray]) -> Points:
    """Every combination of the axes' values, the last one changing fastest. The other inputs are missing."""
    coordinates = np.meshgrid(*axes, indexing="ij")
    x = np.full((coordinates[0].size, n_inputs), np.nan)
    x[:, subset] = np.column_stack([coordinate.ravel() for coordinate in coordinates])
    return x
