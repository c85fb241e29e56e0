"""The Sobol indices of a curve, whose samples are weighted sums of a few networks, its components.

Every variance is a quadratic form in the weights, whose matrix is computed once. Adding up the samples'
variances gives the generalised indices of the whole curve (Gamboa et al. 2014, arXiv:1311.1797).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations_with_replacement, zip_longest

import numpy as np
from jaxtyping import Float

from nanova.anova import exact_indices
from nanova.anova.exact_indices import Forms, sampled_bounds, select_function, strongest_interactions
from nanova.anova.indices import TINY, Fields, GroupIndices, GroupMasks, Indices, subset_masks
from nanova.anova.variances import TermSum, TermVariances
from nanova.base.protocols import Subset
from nanova.inference.posterior import PAIRED_DRAWS, Uncertainty
from nanova.product.bases import QuadratureRule
from nanova.product.expansion import Expansion
from nanova.product.network import ProductNetwork
from nanova.product.shared_draws import NetworkDraws
from nanova.product.weighted_sum import flat_factors

_MAX_INTERACTIONS = 20
_SEARCHED_NETWORKS = 3  # The listed interactions are the strongest of this many leading components.
_OMITTED_CORRELATION = 0.5  # Assumed between what the components omit and any one of their terms.


@dataclass(frozen=True)
class FunctionalIndices:
    """The indices of a whole curve and of each of its samples. Every result lists them in that order.

    Attributes
    ----------
    networks
        The network of each component, strongest first.
    posteriors
        The posterior of each network.
    rules
        For each input, a rule that is exact for the product of any two networks' shape functions.
    whole
        The sum of the networks. It says which inputs interact, and up to which order.
    loadings
        The weight of each network in each sample.
    omitted
        Each sample's variance in the components that have no network.
    noise
        Each sample's noise variance, divided by its number of rows.
    """

    networks: Sequence[ProductNetwork]
    posteriors: Sequence[Uncertainty[NetworkDraws]]
    rules: Sequence[QuadratureRule]
    whole: ProductNetwork
    loadings: Float[np.ndarray, "networks samples"]
    omitted: Float[np.ndarray, " samples"]
    noise: Float[np.ndarray, " samples"]

    @cached_property
    def variances(self) -> TermVariances:
        """The variances of the terms."""
        main = []
        for k, (nodes, masses) in enumerate(self.rules):
            by_draw = (network.axes[k].evaluate(nodes, network.main_effects[k]) for network in self.networks)
            effects = np.array([values.mean(axis=1) for values in by_draw])
            main.append(np.tensordot(self._forms, effects * masses @ effects.T))
        return TermVariances(self.whole, np.maximum(main, 0), self._over_pairs)

    @cached_property
    def indices(self) -> list[Indices]:
        """The indices of the inputs, with intervals, and the shares of some interactions, without."""
        n_inputs = len(self.rules)
        interactions = self._strongest_interactions()
        listed = [(k,) for k in range(n_inputs)] + interactions
        values = exact_indices.index_fields(self.variances, listed, self.whole.fit_order)
        bounds = self._bounds(np.eye(n_inputs, dtype=bool), values)
        padding = ((0, 0), (0, len(interactions)), (0, 0))
        bounds["shares"] = np.pad(bounds["first"], padding, constant_values=np.nan)
        return [Indices.from_fields(listed, *fields, None) for fields in self._by_function(values, bounds)]

    def group_indices(self, groups: Sequence[Subset]) -> list[GroupIndices]:
        """Return the indices of each group of inputs, as if it were one input."""
        masks = subset_masks(groups, len(self.rules))
        values = exact_indices.group_fields(self.variances, masks)
        return [GroupIndices(*fields) for fields in self._by_function(values, self._bounds(masks, values))]

    def _by_function(self, values: Fields, bounds: Fields) -> list[tuple[Fields, Fields]]:
        """Split values and bounds into those of the whole curve and of each sample."""
        return [(select_function(values, n), select_function(bounds, n)) for n in range(len(self._forms))]

    def _strongest_interactions(self) -> list[Subset]:
        """Merge the rankings of the leading components, taking a term from each in turn."""
        rankings = [strongest_interactions(network, None) for network in self.networks[:_SEARCHED_NETWORKS]]
        merged = dict.fromkeys(chain.from_iterable(zip_longest(*rankings)))
        return [term for term in merged if term][:_MAX_INTERACTIONS]

    def _bounds(self, groups: GroupMasks, values: Fields) -> Fields:
        """Return intervals that allow for the posteriors, the loadings' errors and the omitted components."""
        # A loading is a regression coefficient, with the variance noise / Var(component).
        variances = np.array([TermVariances.from_mean(network).by_order.sum() for network in self.networks])
        variances += [posterior.noise for posterior in self.posteriors]
        stderr = np.sqrt(self.noise / variances.clip(TINY)[:, None])
        loadings = np.random.default_rng(0).normal(self.loadings, stderr, (PAIRED_DRAWS, *stderr.shape))
        drawn_forms = _quadratic_forms(loadings)
        bounds = sampled_bounds(self.networks, self.posteriors, self._forms, groups, values, drawn_forms)

        # An omitted share ε is uncorrelated with the rest, but not term by term. With a correlation ρ, it
        # can move an index s by up to ε + 2·ρ·√(ε·s·(1 − s)).
        omitted = np.r_[self.omitted.sum(), self.omitted]
        epsilon = omitted / (omitted + self.variances.by_order.sum(axis=0)).clip(TINY)
        for kind in bounds:
            s = values[kind]
            margin = epsilon + 2 * _OMITTED_CORRELATION * np.sqrt(epsilon * (s * (1 - s)).clip(0))
            bounds[kind] = (bounds[kind] + np.array([-margin, margin])).clip(0, 1)
        return bounds

    @cached_property
    def _forms(self) -> Forms:
        return _quadratic_forms(self.loadings)

    def _over_pairs(self, term_sum: TermSum) -> np.ndarray:
        """Return Σ_{c,d} form[c, d] · term_sum(covariances of c and d). The forms are symmetric."""
        total = np.zeros(())
        for (c, d), pairs in self._covariances.items():
            total = total + term_sum(pairs)[..., None] * (1 if c == d else 2) * self._forms[:, c, d]
        return total

    @cached_property
    def _covariances(self) -> dict[tuple[int, int], Expansion]:
        """For each two networks c ≤ d, the expansion whose terms are the covariances of their terms."""
        pairs = combinations_with_replacement(range(len(self.networks)), 2)
        return {(c, d): self._cross_covariances(self.networks[c], self.networks[d]) for c, d in pairs}

    def _cross_covariances(self, first: ProductNetwork, second: ProductNetwork) -> Expansion:
        """Do as `UnitPairs.between` does, for the means of two networks with different features."""
        second = second.with_conjugates()
        n_draw_pairs = first.n_draws * second.n_draws
        n_units = n_draw_pairs * first.rank * second.rank
        constant, varying = np.zeros(
            (2, len(self.whole.interacting), n_units), self.whole.weights.constant.dtype
        )
        for n, k in enumerate(self.whole.interacting):
            nodes, masses = self.rules[k]
            first_constant, first_varying = flat_factors(first, k)
            second_constant, second_varying = flat_factors(second, k)
            covariance = _features(first, k, nodes).T * masses @ _features(second, k, nodes)
            constant[n] = np.outer(first_constant, second_constant).ravel()
            varying[n] = (first_varying.T @ covariance @ second_varying).ravel()
        # The first factor turns the sum over pairs of draws into their mean.
        constant[:1] *= 1 / n_draw_pairs
        varying[:1] *= 1 / n_draw_pairs
        return Expansion(constant, varying, self.whole.fit_order)


def _features(network: ProductNetwork, k: int, x: np.ndarray) -> Float[np.ndarray, "rows features"]:
    """Evaluate the features of input k that the network's units use: none, if it does not interact."""
    return network.axes[k].evaluate(x, network.basis_coefficients[k][:, 1:])


def _quadratic_forms(
    loadings: Float[np.ndarray, "*draws networks samples"],
) -> Float[np.ndarray, "functions *draws networks networks"]:
    """Return the outer product of each sample's loadings, preceded by their sum for the whole curve."""
    by_sample = np.einsum("...ct,...dt->t...cd", loadings, loadings)
    return np.concatenate([by_sample.sum(axis=0, keepdims=True), by_sample])
