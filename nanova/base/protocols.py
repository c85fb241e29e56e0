"""What a network can do. Other code asks for one of these capabilities, never for a network's name."""

from collections.abc import Sequence
from typing import Protocol, Self, runtime_checkable

import numpy as np
from jaxtyping import Float

from nanova.product.expansion import Expansion

Subset = tuple[int, ...]  # Input positions, ascending.


class Predictor(Protocol):
    @property
    def n_parameters(self) -> int: ...

    def predict(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, " rows"]: ...


@runtime_checkable
class Decomposable(Predictor, Protocol):
    @property
    def n_inputs(self) -> int: ...

    @property
    def obstacle(self) -> str | None:
        """Why this network's terms would not add up to its predictions, or None if they do."""

    def integral(self, x: Float[np.ndarray, "rows inputs"], subset: Subset) -> Float[np.ndarray, " rows"]:
        """I_S(x) = E[f | x_S], under the network's distribution of the inputs. Other columns are not read."""


@runtime_checkable
class Separable(Decomposable, Protocol):
    """A mean of members, each a sum of products of one-input factors. So nothing needs a sum over subsets."""

    @property
    def interacting(self) -> Subset:
        """The inputs that enter the products."""

    @property
    def n_members(self) -> int: ...

    @property
    def rank(self) -> int:
        """The products in each member."""

    @property
    def main_variances(self) -> Float[np.ndarray, " inputs"]: ...

    def members(self, chosen: slice) -> Self: ...

    def tied(self, group: Subset, x: Float[np.ndarray, "rows inputs"]) -> Self:
        """With the group's values drawn together, as one of these rows."""

    def covariances(self, left: slice, right: slice) -> Expansion:
        """Its terms are Cov(f_S, f′_S) for |S| > 1, with f and f′ the sums of these members."""

    def predict_members(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows members"]: ...

    def term(self, x: Float[np.ndarray, "rows inputs"], subset: Subset) -> Float[np.ndarray, "rows members"]:
        """Each member's f_S."""

    def terms(
        self, x: Float[np.ndarray, "rows inputs"], subsets: Sequence[Subset]
    ) -> Float[np.ndarray, "rows terms"]:
        """The mean member's f_S, for each S."""

    def by_order(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows orders"]:
        """The sum of the terms of each order, from the mean up to the highest that was fitted."""

    def shap(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows inputs"]:
        """Each term, shared equally among its inputs."""

    def total_effects(self, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows inputs"]:
        """For each input, the sum of the terms that it is in: what f loses when it is integrated out."""
