"""The decomposition of a product network, in which nothing is sampled and no list of subsets is made."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller

import numpy as np
from jaxtyping import Bool, Float
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, PerInput, Terms, grid_points, with_missing
from nanova.anova.exact_indices import exact_group_indices, exact_indices, strongest_interactions
from nanova.anova.indices import GroupIndices, Indices
from nanova.base.protocols import PerRow, Points, Subset, subsets
from nanova.data.column import Column
from nanova.data.links import IDENTITY, Link, MissingOutcomes
from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform
from nanova.product.network import ProductNetwork

_ALL_TERMS_UP_TO = 256
_TIED_ROWS = 256
_DRAWS_FOR_LOSSES = 8
_SCATTERED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class ClosedForm(Decomposition):
    network: ProductNetwork

    max_missing = 2
    max_rows_for_missing = 4000

    def clip_inputs(self, x: Points) -> Points:
        """The network levels off by itself beyond its rows, so this only keeps the inputs finite."""
        return x.clip(-1, self._far)

    def require_conditional_means(self) -> None:
        """The joint gives them. Without one the inputs are independent, and integrating out does."""

    def predict(self, x: Points) -> PerRow:
        return self.network.predict(x)

    def predict_along(self, x: Points, k: int, values: np.ndarray) -> Float[np.ndarray, "rows values"]:
        return self.predict(with_missing(x, (k,)))[:, None] + self.network.effect_along(x, k, values)

    def moments(self, x: Points) -> Float[np.ndarray, "2 rows"]:
        moments, lacking = np.zeros((2, len(x))), (np.isnan(x) & self.is_dependent).any(axis=1)
        if self.input_mixture and lacking.any():
            moments[:, lacking] = self.input_mixture.moments(self.network, x[lacking])
        if not lacking.all():
            moments[0, ~lacking] = self.predict(x[~lacking])
        return moments

    def conditional_mean(self, x: Points) -> PerRow:
        return (
            self.input_mixture.moments(self.network, x)[0]
            if self.input_mixture and np.isnan(x).any()
            else self.predict(x)
        )

    def conditional_mean_without(self, x: Points, lost: Sequence[Subset]) -> Iterable[PerRow]:
        return (
            self.input_mixture.moments_without(self.network, x, lost)[0]
            if self.input_mixture
            else self.predict_without(x, lost)
        )

    def link_of_mean(self, x: Points, f: PerRow, link: Link) -> PerRow:
        f, lacking = f.copy(), np.flatnonzero(np.isnan(x).any(axis=1) & (link != IDENTITY))
        for first in range(0, len(lacking), _SCATTERED_ROWS):
            rows = lacking[first : first + _SCATTERED_ROWS]
            f[rows] = link.average_over_missing(f[rows], self._scatters(x[rows]))
        return f

    def _scatters(self, x: Points) -> Iterator[MissingOutcomes]:
        for k in np.flatnonzero(np.isnan(x).any(axis=0) & ~self.is_dependent).tolist():
            rows, (nodes, masses) = np.flatnonzero(np.isnan(x[:, k])), self.network.axes[k].positive_rule
            yield MissingOutcomes(rows, masses, self.network.effect_along(x[rows], k, nodes))
        if self.input_mixture:
            yield from self.input_mixture.scatters(self.network, x)

    @cached_property
    def is_dependent(self) -> Bool[np.ndarray, " inputs"]:
        return np.isin(range(self.network.n_inputs), self.input_mixture.inputs if self.input_mixture else [])

    def predict_without(self, x: Points, lost: Sequence[Subset]) -> Iterator[PerRow]:
        """One pass gives what each single input adds, so only larger sets need a prediction each."""
        whole, effects = self.predict(x), self.network.total_effects(x)
        for subset in lost:
            yield whole - effects[:, subset[0]] if len(subset) == 1 else self.predict(with_missing(x, subset))

    def squared_total_effects(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        """The mean is taken over some of the posterior's draws, so that it includes their doubt."""
        ensembles = [draws.networks for draws in self.posterior.draws] if self.posterior else [self.network]
        every = [(networks, m) for networks in ensembles for m in range(networks.n_draws)]
        chosen = every[:: -(-len(every) // _DRAWS_FOR_LOSSES)]
        return np.mean([networks.draw(m).total_effects(x) ** 2 for networks, m in chosen], axis=0)

    def _compute_indices(self, max_order: int | None) -> Indices:
        return exact_indices(self.network, self.posterior, max_order)

    @threadpool_limits.wrap(1)
    def _listing(self, subset: Subset) -> Indices:
        usual = self.indices(len(subset))
        return usual if subset in usual.subsets else exact_indices(self.network, self.posterior, 1, [subset])

    def group_indices(self, groups: Sequence[Subset]) -> GroupIndices:
        return exact_group_indices(self.network, self.posterior, groups)

    def near_duplicates(self, rows: Rows, columns: Sequence[Column]) -> list[Subset]:
        from nanova.data.screening.dependence import (
            find_near_duplicates,  # SciPy would slow a prediction's start.
        )

        return find_near_duplicates(rows, columns)

    @threadpool_limits.wrap(1)
    def tied_indices(self, groups: Sequence[Subset], rows: Rows) -> GroupIndices:
        """Drawn apart, near-duplicates have a variance that depends on how the fit splits an effect."""
        x, network, uncertainty = rows.sample().x, self.network, self.posterior
        spaced = np.linspace(0, len(x), 2 * min(len(x), _TIED_ROWS), endpoint=False, dtype=int)[1::2]
        for group in groups:
            together = x[np.argsort(x[:, group[0]])[spaced]]
            network = network.tie_inputs(group, together)
            uncertainty = uncertainty and uncertainty.map_networks(
                methodcaller("tie_inputs", group, together)
            )
        return exact_group_indices(network, uncertainty, groups)

    def listed_terms(self, max_order: int) -> list[Subset]:
        """The list has only the strongest interactions if there are very many."""
        n_inputs = self.network.n_inputs
        if max_order > 1 and sum(math.comb(n_inputs, n) for n in range(max_order + 1)) > _ALL_TERMS_UP_TO:
            return subsets(n_inputs, 1) + strongest_interactions(self.network, max_order)
        return subsets(n_inputs, max_order)

    def terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        return self.network.terms(x, listed)

    quick_terms = terms

    def term_on_grid(self, subset: Subset, axes: Sequence[np.ndarray]) -> Float[np.ndarray, " points"]:
        return self.network.term(grid_points(self.network.n_inputs, subset, axes), subset).mean(axis=1)

    def parts_up_to(self, x: Points, max_order: int) -> Terms:
        """A network cut off at an order is again a product network, so one column holds everything."""
        if not max_order:
            return super().parts_up_to(x, max_order)
        truncated = replace(self.network, fit_order=min(self.network.fit_order, max_order))
        return replace(self, network=truncated).moments(x)[:1].T

    def truncated_predictions(self, x: Points, max_order: int) -> list[PerRow]:
        up_to = self.network.by_order(x).cumsum(axis=1)
        return [up_to.take(order, axis=1, mode="clip") for order in range(1, max_order + 1)]

    def shap(
        self, x: Points, losses: PerInput, transform: TargetTransform, link: Link
    ) -> Float[np.ndarray, "rows inputs"]:
        """What the known inputs say of the missing ones is credited to those, in proportion to `losses`.
        So is what averaging over them does under a link."""
        values, claims = (
            self.network.shap(x),
            np.isnan(x) * (self.is_dependent | (link != IDENTITY)) * (losses + 1e-300),
        )
        if (rows := claims.any(axis=1)).any():
            gap = self.link_of_mean(x[rows], self.moments(x[rows])[0], link) - self.predict(x[rows])
            values[rows] += claims[rows] / claims[rows].sum(axis=1, keepdims=True) * gap[:, None]
        return transform.difference_to_units(values)

    @cached_property
    def _far(self) -> PerInput:
        """A value beyond the end of each input's basis."""
        return np.array([axis.basis.breaks[-1] + 1 for axis in self.network.axes])
