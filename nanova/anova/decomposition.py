"""What can be asked of a trained network, whatever its kind. Inputs and results are in scaled units.

A `ScaledModel` predicts, also where inputs are missing (NaN). A `Decomposition` has ANOVA terms and Sobol
indices too. Its subclasses are `ClosedForm` and `Quadrature`, and `dispatch` chooses among them all.
"""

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
RowsByInput = Float[np.ndarray, "rows inputs"]


@dataclass(frozen=True, eq=False)
class ScaledModel:
    """A network with a rule for missing inputs. This base class imputes their means.

    Attributes
    ----------
    network
        The trained network, f.
    means
        The mean of each input in the training rows.
    posterior
        Posterior draws of the network and the noise variance, if the trainer gives them.
    input_mixture
        The joint distribution of the inputs that depend on each other, if any do.
    obstacle
        Why a network whose kind normally has terms has none.
    max_missing, max_rows_for_missing
        Limits on the table of errors with missing inputs: how many inputs are missing at once, and how many
        rows are used. None is no limit.
    """

    network: Predictor
    means: PerInput
    posterior: Uncertainty[Any] | None = None
    input_mixture: InputMixture | None = None
    obstacle: str | None = None

    max_missing: ClassVar[int | None] = None
    max_rows_for_missing: ClassVar[int | None] = None

    @property
    def is_dependent(self) -> Bool[np.ndarray, " inputs"]:
        """Which inputs, when missing, are inferred from the others."""
        return np.zeros(len(self.means), bool)

    def clip_inputs(self, x: Points) -> Points:
        """Clip the inputs to the range in which the network can be evaluated."""
        return x.clip(0, 1)

    def require_conditional_means(self) -> None:
        """Raise an `InputError` unless the model can average over missing inputs given the known ones."""
        raise InputError(
            "Only model=product has conditional means for missing inputs. nanova.decompose clones any "
            "model into one."
        )

    def predict(self, x: Points) -> PerRow:
        """Return f at each row, treating missing inputs as independent of the known ones."""
        return self.network.predict(np.where(np.isnan(x), self.means, x))

    def predict_along(self, x: Points, k: int, values: np.ndarray) -> Float[np.ndarray, "rows values"]:
        """Return `predict` for each row, with input k set to each of `values`."""
        grid = x.repeat(len(values), axis=0)
        grid[:, k] = np.tile(values, len(x))
        return self.predict(grid).reshape(len(x), len(values))

    def predict_without(self, x: Points, missing: Sequence[Subset]) -> Iterator[PerRow]:
        """Yield `predict` with each of these subsets of inputs missing in turn."""
        return (self.predict(with_missing(x, subset)) for subset in missing)

    def moments(self, x: Points) -> Float[np.ndarray, "2 rows"]:
        """Return E[f | known inputs], and the variance that the missing dependent inputs leave in f."""
        return np.array([self.predict(x), np.zeros(len(x))])

    def conditional_mean(self, x: Points) -> PerRow:
        """Return E[f | known inputs]. It suits the rows of a dataset, of which many lack the same inputs."""
        return self.predict(x)

    def conditional_mean_without(self, x: Points, missing: Sequence[Subset]) -> Iterable[PerRow]:
        """Return `conditional_mean` with each of these subsets of inputs missing in turn."""
        return self.predict_without(x, missing)

    def link_of_mean(self, x: Points, f: PerRow, link: Link) -> PerRow:
        """Return link(E[y | known inputs]), given `f` = E[f | known inputs].

        The two differ only if the link is nonlinear and an input is missing.
        """
        return f

    def predictive_std(self, x: Points, weight: PerRow | float = 1.0) -> PerRow:
        """Return the posterior standard deviation of a new target. Without a posterior it is 1 / √weight."""
        if self.posterior:
            return self.posterior.predictive_std(x, weight) * self.misfit_factors(x)
        return np.ones(len(x)) / np.sqrt(weight)

    def misfit_factors(self, x: Points) -> PerRow:
        """Return by how much the errors at these rows exceed those where the network is smooth."""
        misfit = self.posterior and self.posterior.misfit
        return misfit(self.network, x) if misfit else np.ones(len(x))

    def squared_total_effects(self, x: Points) -> RowsByInput:
        """Return the squared change in each row's prediction when each input goes missing."""
        singles = [(k,) for k in range(x.shape[1])]
        predictions = np.transpose(list(self.predict_without(x, singles)))
        return (predictions - self.network.predict(x)[:, None]) ** 2


@dataclass(frozen=True, eq=False)
class Decomposition(ScaledModel, ABC):
    """A network with its ANOVA terms f_S. The terms of a missing input are zero, which integrates it out."""

    _indices: dict[int | None, Indices] = field(default_factory=dict, init=False)

    def indices(self, max_order: int | None) -> Indices:
        """Return the inputs' Sobol indices, and the shares of at least the strongest terms up to an order.

        The result is cached for each `max_order`.
        """
        if max_order not in self._indices:
            with threadpool_limits(1):  # As in a fit, so that no digit depends on the number of cores.
                self._indices[max_order] = self._compute_indices(max_order)
        return self._indices[max_order]

    @abstractmethod
    def _compute_indices(self, max_order: int | None) -> Indices: ...

    def term_share(self, subset: Subset) -> Float[np.ndarray, "3"]:
        """Return one term's share of the variance, and its interval's ends, which are NaN without draws."""
        indices = self._indices_listing(subset)
        n = indices.subsets.index(subset)
        bounds = indices.bounds["shares"][:, n] if "shares" in indices.bounds else [np.nan, np.nan]
        return np.r_[indices.shares[n], bounds]

    def _indices_listing(self, subset: Subset) -> Indices:
        """Return indices that are sure to list this term."""
        return self.indices(len(subset))

    @abstractmethod
    def group_indices(self, groups: Sequence[Subset]) -> GroupIndices:
        """Return the indices of each group of inputs, as if it were one input."""

    def near_duplicates(self, rows: Rows, columns: Sequence[Column]) -> list[Subset]:
        """Find the groups of inputs that the rows cannot tell apart, if the model has `tied_indices`."""
        return []

    def tied_indices(self, groups: Sequence[Subset], rows: Rows) -> GroupIndices:
        """Return the indices of groups from `near_duplicates`, with each drawn jointly from the rows."""
        raise NotImplementedError

    def listed_terms(self, max_order: int) -> list[Subset]:
        """List the terms that a table of terms should show, from the empty set up."""
        return subsets(len(self.means), max_order)

    @abstractmethod
    def terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        """Return f_S at each row, for each listed subset S."""

    def terms_if_cheap(self, x: Points, listed: Sequence[Subset]) -> Terms:
        """Return `terms` if that takes little work, and zeros if not."""
        return np.zeros((len(x), len(listed)))

    @abstractmethod
    def term_on_grid(self, subset: Subset, axes: Sequence[np.ndarray]) -> Float[np.ndarray, " points"]:
        """Return f_S at the `grid_points` of these axes, one for each of its inputs."""

    def parts_up_to(self, x: Points, max_order: int) -> Terms:
        """Return columns whose sum is the prediction from terms up to an order. The first holds the mean."""
        return self.terms(x, subsets(len(self.means), max_order))

    @abstractmethod
    def truncated_predictions(self, x: Points, max_order: int) -> list[PerRow]:
        """Return the predictions from the terms of at most 1, 2, …, `max_order` inputs."""

    @abstractmethod
    def shap(self, x: Points, losses: PerInput, transform: TargetTransform, link: Link) -> RowsByInput:
        """Return the SHAP values, in the target's units: each term is shared equally among its inputs.

        Parameters
        ----------
        x
            The rows.
        losses
            The typical change in a prediction when each input goes missing. Where a row's missing inputs
            contribute something together, they share it in these proportions.
        transform
            The map from f to the target's units.
        link
            The model's link.
        """

    def integral_error(self) -> float:
        """Estimate how far rounding has moved the network's integrals from their true values."""
        return 0.0


def with_missing(x: Points, subset: Subset) -> Points:
    """Return a copy of the rows in which these inputs are NaN."""
    return np.where(np.isin(range(x.shape[1]), subset), np.nan, x)


def grid_points(n_inputs: int, subset: Subset, axes: Sequence[np.ndarray]) -> Points:
    """Return rows with every combination of some inputs' values, the last input changing fastest.

    Parameters
    ----------
    n_inputs
        The number of columns. Those outside `subset` are NaN.
    subset, axes
        The inputs that vary, and the values of each.
    """
    coordinates = np.meshgrid(*axes, indexing="ij")
    x = np.full((coordinates[0].size, n_inputs), np.nan)
    x[:, subset] = np.column_stack([coordinate.ravel() for coordinate in coordinates])
    return x
