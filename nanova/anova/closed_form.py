"""The decomposition of a product network, in closed form: no sampling, and no sum over all subsets."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller

import numpy as np
from jaxtyping import Bool, Float
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, PerInput, RowsByInput, Terms, grid_points, with_missing
from nanova.anova.exact_indices import exact_group_indices, exact_indices, strongest_interactions
from nanova.anova.indices import TINY, GroupIndices, Indices
from nanova.base.protocols import PerRow, Points, Subset, subsets
from nanova.data.column import Column
from nanova.data.links import IDENTITY, Link, MissingOutcomes
from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform
from nanova.product.conditional import ConditionalMeans
from nanova.product.network import ProductNetwork

_MAX_LISTED_TERMS = 256  # With more terms than this, only the strongest interactions are listed.
_TIED_ROWS = 256  # The rows that stand for the joint distribution of near-duplicate inputs.
_DRAWS_FOR_TOTAL_EFFECTS = 8
_LINK_CHUNK_ROWS = 1000  # The rows that are averaged over their missing inputs at one time.


@dataclass(frozen=True, eq=False)
class ClosedForm(Decomposition):
    """The decomposition of a product network. The base classes document the methods in full."""

    network: ProductNetwork

    max_missing = 2
    max_rows_for_missing = 4000

    @cached_property
    def is_dependent(self) -> Bool[np.ndarray, " inputs"]:
        """Which inputs the input mixture covers."""
        return np.isin(range(self.network.n_inputs), self.input_mixture.inputs if self.input_mixture else [])

    @cached_property
    def _conditional(self) -> ConditionalMeans:
        assert self.input_mixture
        return ConditionalMeans(self.network, self.input_mixture)

    @cached_property
    def _beyond_bases(self) -> PerInput:
        """A value above the upper end of each input's basis."""
        return np.array([axis.basis.breaks[-1] + 1 for axis in self.network.axes])

    def clip_inputs(self, x: Points) -> Points:
        """Only keep the inputs finite, because the network is constant beyond its bases anyway."""
        return x.clip(-1, self._beyond_bases)

    def require_conditional_means(self) -> None:
        """Accept. Without a mixture the inputs are independent, so integrating out gives those means."""

    def predict(self, x: Points) -> PerRow:
        """Return f, with the missing inputs integrated out."""
        return self.network.predict(x)

    def predict_along(self, x: Points, k: int, values: np.ndarray) -> Float[np.ndarray, "rows values"]:
        """Add the total effect of input k, at each value, to the prediction without that input."""
        return self.predict(with_missing(x, (k,)))[:, None] + self.network.effect_along(x, k, values)

    def predict_without(self, x: Points, missing: Sequence[Subset]) -> Iterator[PerRow]:
        """Use one pass for all single inputs. Only larger subsets need a prediction each."""
        f = self.predict(x)
        effects = self.network.total_effects(x)
        for subset in missing:
            yield f - effects[:, subset[0]] if len(subset) == 1 else self.predict(with_missing(x, subset))

    def moments(self, x: Points) -> Float[np.ndarray, "2 rows"]:
        """Use the input mixture for the rows that lack a dependent input, and `predict` for the others."""
        incomplete = (np.isnan(x) & self.is_dependent).any(axis=1)
        if not incomplete.any():
            return super().moments(x)
        moments = np.zeros((2, len(x)))
        moments[:, incomplete] = self._conditional.moments(x[incomplete])
        if not incomplete.all():
            moments[0, ~incomplete] = self.predict(x[~incomplete])
        return moments

    def conditional_mean(self, x: Points) -> PerRow:
        """Use the input mixture, if there is one."""
        return self.moments(x)[0]

    def conditional_mean_without(self, x: Points, missing: Sequence[Subset]) -> Iterable[PerRow]:
        """Use the input mixture, if there is one."""
        if self.input_mixture:
            return (self.conditional_mean(with_missing(x, subset)) for subset in missing)
        return self.predict_without(x, missing)

    def link_of_mean(self, x: Points, f: PerRow, link: Link) -> PerRow:
        """Average the inverse link over the distribution of the missing inputs."""
        f = f.copy()
        if link != IDENTITY:
            incomplete = np.flatnonzero(np.isnan(x).any(axis=1))
            for start in range(0, len(incomplete), _LINK_CHUNK_ROWS):
                rows = incomplete[start : start + _LINK_CHUNK_ROWS]
                f[rows] = link.average_over_missing(f[rows], self._missing_outcomes(x[rows]))
        return f

    def _missing_outcomes(self, x: Points) -> Iterator[MissingOutcomes]:
        """Yield what each missing independent input may add to f, and then each group of dependent ones."""
        for k in np.flatnonzero(np.isnan(x).any(axis=0) & ~self.is_dependent).tolist():
            rows = np.flatnonzero(np.isnan(x[:, k]))
            nodes, masses = self.network.axes[k].positive_rule
            yield MissingOutcomes(rows, masses, self.network.effect_along(x[rows], k, nodes))
        if self.input_mixture:
            yield from self._conditional.missing_outcomes(x)

    def squared_total_effects(self, x: Points) -> RowsByInput:
        """Average over a few posterior draws, so that the result includes the uncertainty of the effects."""
        stacks = [draws.networks for draws in self.posterior.draws] if self.posterior else [self.network]
        draws = [(stack, index) for stack in stacks for index in range(stack.n_draws)]
        step = math.ceil(len(draws) / _DRAWS_FOR_TOTAL_EFFECTS)
        return np.mean([stack.draw(index).total_effects(x) ** 2 for stack, index in draws[::step]], axis=0)

    def _compute_indices(self, max_order: int | None) -> Indices:
        return exact_indices(self.network, self.posterior, max_order)

    @threadpool_limits.wrap(1)
    def _indices_listing(self, subset: Subset) -> Indices:
        usual = self.indices(len(subset))
        return usual if subset in usual.subsets else exact_indices(self.network, self.posterior, 1, [subset])

    def group_indices(self, groups: Sequence[Subset]) -> GroupIndices:
        """Return the exact indices of each group."""
        return exact_group_indices(self.network, self.posterior, groups)

    def near_duplicates(self, rows: Rows, columns: Sequence[Column]) -> list[Subset]:
        """Find the groups of inputs that the rows cannot tell apart."""
        from nanova.data.screening import dependence  # SciPy would slow a prediction's start.

        return dependence.find_near_duplicates(rows, columns)

    @threadpool_limits.wrap(1)
    def tied_indices(self, groups: Sequence[Subset], rows: Rows) -> GroupIndices:
        """Return the indices of groups of near-duplicates, with each drawn jointly from the rows.

        Drawn independently, they would have a variance that depends on how the fit splits their effect.
        """
        x = rows.sample().x
        # The rows are taken at evenly spaced ranks of each group's first input.
        ranks = np.linspace(0, len(x), 2 * min(len(x), _TIED_ROWS), endpoint=False, dtype=int)[1::2]
        network, posterior = self.network, self.posterior
        for group in groups:
            tie = methodcaller("tie_inputs", group, x[np.argsort(x[:, group[0]])[ranks]])
            network = tie(network)
            posterior = posterior and posterior.map_networks(tie)
        return exact_group_indices(network, posterior, groups)

    def listed_terms(self, max_order: int) -> list[Subset]:
        """List every term, or if they are very many, the main effects and the strongest interactions."""
        n_inputs = self.network.n_inputs
        n_terms = sum(math.comb(n_inputs, order) for order in range(max_order + 1))
        if max_order > 1 and n_terms > _MAX_LISTED_TERMS:
            return subsets(n_inputs, 1) + strongest_interactions(self.network, max_order)
        return subsets(n_inputs, max_order)

    def terms(self, x: Points, listed: Sequence[Subset]) -> Terms:
        """Return f_S for each listed subset."""
        return self.network.terms(x, listed)

    terms_if_cheap = terms

    def term_on_grid(self, subset: Subset, axes: Sequence[np.ndarray]) -> Float[np.ndarray, " points"]:
        """Return f_S on a grid."""
        return self.network.term(grid_points(self.network.n_inputs, subset, axes), subset).mean(axis=1)

    def parts_up_to(self, x: Points, max_order: int) -> Terms:
        """Return a single column, because a truncated product network is again a product network."""
        if not max_order:
            return super().parts_up_to(x, max_order)
        truncated = replace(self.network, fit_order=min(self.network.fit_order, max_order))
        return replace(self, network=truncated).moments(x)[:1].T

    def truncated_predictions(self, x: Points, max_order: int) -> list[PerRow]:
        """Return the cumulative sums of the terms by order."""
        truncated = replace(self.network, fit_order=min(self.network.fit_order, max_order))
        up_to = truncated.by_order(x).cumsum(axis=1)
        return [up_to.take(order, axis=1, mode="clip") for order in range(1, max_order + 1)]

    def shap(self, x: Points, losses: PerInput, transform: TargetTransform, link: Link) -> RowsByInput:
        """Return the SHAP values, crediting the missing inputs with what is inferred about them.

        That is what the known inputs say of them, and what averaging over them does under a nonlinear link.
        """
        values = self.network.shap(x)
        credited = np.isnan(x) & (self.is_dependent | (link != IDENTITY))
        rows = credited.any(axis=1)
        if rows.any():
            gap = self.link_of_mean(x[rows], self.moments(x[rows])[0], link) - self.predict(x[rows])
            weights = credited[rows] * (losses + TINY)
            values[rows] += weights / weights.sum(axis=1, keepdims=True) * gap[:, None]
        return transform.difference_to_units(values)
