"""One trained network of a model, with its preprocessing and its posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.decomposition import ScaledModel
from nanova.anova.dispatch import build_scaled_model
from nanova.anova.hooker import Hooker
from nanova.base.deferred import Deferred
from nanova.base.protocols import PerRow, Points, Predictor
from nanova.data.links import Link
from nanova.inference.posterior import Uncertainty
from nanova.inference.results import StackingResult
from nanova.joint.quantile_map import QuantileMap
from nanova.model.input_space import InputSpace
from nanova.product.input_mixture import InputMixture


@dataclass(frozen=True, eq=False)
class Component:
    """A network that takes rows in the user's units. Its values are on the network's own scale.

    Attributes
    ----------
    space
        The inputs' preprocessing and distribution.
    network
        The function of the scaled inputs.
    posterior
        Draws from the posterior, and the noise. Only a product network has them.
    input_mixture
        The joint distribution of the inputs that depend on each other, for a product network. The
        components of a curve have the same mixture densities.
    choices
        What was decided from the rows, by name.
    holds_rows
        Whether the inputs of training rows can be read from the network.
    monotone
        By input index: 1 if the network never falls as that input rises, and −1 if it never rises.
    stacking
        The weights of the trainers whose average is the network.
    hooker
        Hooker's terms for dependent inputs. Until they are asked for or saved, this holds the rows.
    duplicates
        The indices of near-duplicate inputs, as a table of groups.
    prediction_map
        The correction of its values at draws from the rows' joint distribution, if they need one.
    pending
        What the table's runs that still await their result will show, without their settings: a matrix P for
        which PᵀP = Σ d dᵀ / dᵀd, over the `posterior_deviations` d at those runs.
    """

    space: InputSpace
    network: Predictor
    posterior: Uncertainty[Any] | None
    input_mixture: InputMixture | None
    choices: Mapping[str, str]
    holds_rows: bool
    monotone: Mapping[int, int] = field(default_factory=dict)
    stacking: StackingResult | None = None
    hooker: Deferred[Hooker] | None = None
    duplicates: Deferred[pd.DataFrame] | None = None
    prediction_map: QuantileMap | None = None
    pending: Float[np.ndarray, "directions draws"] | None = None

    @cached_property
    def scaled(self) -> ScaledModel:
        """The network with its treatment of missing inputs, and its terms if any. It takes scaled rows."""
        means = np.array([entry.mean for entry in self.space.inputs])
        return build_scaled_model(self.network, means, self.space.n_rows, self.posterior, self.input_mixture)

    @property
    def noise(self) -> float:
        """The variance of the noise around a product network."""
        assert self.posterior
        return self.posterior.noise

    def without_mixture(self) -> Self:
        """Return the component that takes a missing input as independent of the known ones."""
        return replace(self, input_mixture=None) if self.input_mixture else self

    def with_pending(self, x: Points) -> Self:
        """Return the component that also knows what runs at these rows will show."""
        if not len(x):
            return self
        deviations = self.posterior_deviations(x)
        directions = deviations / np.linalg.norm(deviations, axis=1, keepdims=True).clip(1e-300)
        if self.pending is not None:
            directions = np.vstack([self.pending, directions])
        _, sizes, axes = np.linalg.svd(directions, full_matrices=False)
        return replace(self, pending=sizes[:, None] * axes)

    def to_scaled(self, x: Points) -> Points:
        """Map rows to the network's inputs, within the range where it can be evaluated."""
        with np.errstate(over="ignore"):
            return self.scaled.clip_inputs(self.space.to_scaled(x))

    def scaled_grid(self, k: int, values: Float[np.ndarray, " points"]) -> Float[np.ndarray, " points"]:
        """Map values of input k alone, as `to_scaled` would."""
        return self.to_scaled(self.space.rows_with_only(k, values))[:, k]

    def evaluate(self, x: Points) -> PerRow:
        """Evaluate the network on complete rows."""
        return self.scaled.predict(self.to_scaled(x))

    def evaluate_matched(self, x: Points) -> PerRow:
        """Evaluate the network on drawn rows, and match its values' distribution to that of the real ones."""
        f = self.evaluate(x)
        return self.prediction_map.within_rows(f) if self.prediction_map else f

    def predict_along(self, x: Points, k: int, grid: np.ndarray) -> Float[np.ndarray, "rows points"]:
        """Evaluate the network on each row, with input k at each point of a `scaled_grid`."""
        return self.scaled.predict_along(self.to_scaled(x), k, grid)

    def linear_predictor(self, x: Points, link: Link) -> PerRow:
        """Compute the link of the target's mean, given the inputs that are known."""
        scaled = self.to_scaled(x)
        return self.scaled.link_of_mean(scaled, self.scaled.moments(scaled)[0], link)

    def moments(self, x: Points, link: Link) -> Float[np.ndarray, "4 rows"]:
        """Compute what a prediction interval is made from.

        Returns
        -------
        mean
            Of the network, given the inputs that are known.
        linear_predictor
            It differs from the mean if the link bends and an input is missing.
        unexplained
            The variance that the missing inputs leave, of those that depend on others.
        variance
            The posterior's variance of a new target.
        """
        scaled = self.to_scaled(x)
        mean, unexplained = self.scaled.moments(scaled)
        linear = self.scaled.link_of_mean(scaled, mean, link)
        return np.array([mean, linear, unexplained, self.scaled.predictive_std(scaled) ** 2])

    def posterior_deviations(self, x: Points) -> Float[np.ndarray, "rows draws"]:
        """Compute how far each posterior draw lies from the draws' mean."""
        assert self.posterior
        scaled = self.to_scaled(x)
        values = self.posterior.evaluate_draws(lambda networks: networks.predict_draws(scaled))
        return values - values.mean(axis=1, keepdims=True)
