"""The indices of many weighted sums of a few networks, as the samples of a curve are of its components.

Every variance is a quadratic form in the weights, whose matrix is worked out once. Adding up the samples'
variances gives the generalised indices of the whole curve (Gamboa et al. 2014, arXiv:1311.1797).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float

from nanova.anova.exact_indices import measured, of_groups, strongest_interactions
from nanova.anova.indices import GroupIndices, Indices
from nanova.anova.sampled_intervals import Forms, sampled_bounds
from nanova.anova.variances import OfPairs, TermVariances
from nanova.base.protocols import Subset
from nanova.inference.posterior import PAIRED_DRAWS, Uncertainty
from nanova.product.bases import QuadratureRule
from nanova.product.expansion import Expansion
from nanova.product.gp_draws import NetworkDraws
from nanova.product.network import ProductNetwork
from nanova.product.weighted_sum import factors_of

_INTERACTIONS = 20  # That are listed.
_OVERLAP = 0.5  # How far what the components omit is taken to go with any one term of theirs.


@dataclass(frozen=True)
class FunctionalIndices:
    networks: Sequence[ProductNetwork]  # The strongest first.
    posteriors: Sequence[Uncertainty[NetworkDraws]]
    rules: Sequence[QuadratureRule]  # Each is exact for the products of any two networks' curves.
    whole: ProductNetwork  # Their sum. It says which inputs interact.
    loadings: Float[np.ndarray, "networks samples"]
    omitted: Float[np.ndarray, " samples"]  # The variance of the components that have no network.
    noise: Float[np.ndarray, " samples"]  # The variance of a sample's noise, over the number of rows.

    @cached_property
    def forms(self) -> Forms:
        """That of the whole curve, and then each sample's."""
        return _forms(self.loadings)

    @cached_property
    def variances(self) -> TermVariances:
        def main(k: int) -> np.ndarray:
            nodes, masses = self.rules[k]
            effects = np.array(
                [one.axes[k].evaluate(nodes, one.main_effects[k]).mean(axis=1) for one in self.networks]
            )
            return np.tensordot(self.forms, effects * masses @ effects.T)

        return TermVariances(
            self.whole, np.maximum(list(map(main, range(len(self.rules)))), 0), self._over_pairs
        )

    @cached_property
    def indices(self) -> list[Indices]:
        """Only the inputs' own indices have bounds."""
        n_inputs = len(self.rules)
        ranked = zip(
            *(strongest_interactions(one, None) + [()] * _INTERACTIONS for one in self.networks[:3]),
            strict=False,
        )
        interactions = list(filter(None, dict.fromkeys(term for alike in ranked for term in alike)))
        listed = [(k,) for k in range(n_inputs)] + interactions[:_INTERACTIONS]
        values = measured(self.variances, listed, self.whole.fit_order)
        bounds = self._bounds(np.eye(n_inputs, dtype=bool), values)
        bounds["shares"] = np.pad(
            bounds["first"], ((0, 0), (0, len(listed) - n_inputs), (0, 0)), constant_values=np.nan
        )
        return [
            Indices(
                listed,
                **{name: found[..., n] for name, found in values.items()},  # type: ignore[arg-type]
                truncation_dimension=None,
                integration_errors=np.zeros(len(listed)),
                bounds={name: found[..., n] for name, found in bounds.items()},
            )
            for n in range(len(self.forms))
        ]

    def group_indices(self, groups: Sequence[Subset]) -> list[GroupIndices]:
        inside = np.array([np.isin(range(len(self.rules)), group) for group in groups])
        values = of_groups(self.variances, inside)
        bounds = self._bounds(inside, values)
        return [
            GroupIndices(
                *({kind: found[..., n] for kind, found in part.items()} for part in (values, bounds))
            )
            for n in range(len(self.forms))
        ]

    def _bounds(self, groups: np.ndarray, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """An omitted share ε is uncorrelated with the rest, but not term by term. So it can move a share s by
        up to ε + 2·√(ε·s·(1 − s))."""
        omitted = np.r_[self.omitted.sum(), self.omitted]
        share = omitted / (omitted + self.variances.by_order.sum(axis=0)).clip(1e-300)

        def widened(bounds: np.ndarray, value: np.ndarray) -> np.ndarray:
            leeway = share + 2 * _OVERLAP * np.sqrt(share * (value * (1 - value)).clip(0))
            return (bounds + np.array([-leeway, leeway])).clip(0, 1)

        # A loading is a regression coefficient, with the variance noise / Var(component).
        sizes = np.array([TermVariances.from_mean(network).by_order.sum() for network in self.networks])
        sizes += [doubt.noise for doubt in self.posteriors]
        errors = np.sqrt(self.noise / sizes.clip(1e-300)[:, None])
        drawn = np.random.default_rng(0).normal(self.loadings, errors, (PAIRED_DRAWS, *errors.shape))
        found = sampled_bounds(self.networks, self.posteriors, self.forms, groups, values, _forms(drawn))
        return {kind: widened(bounds, values[kind]) for kind, bounds in found.items()}

    def _over_pairs(self, function: OfPairs) -> np.ndarray:
        parts = (
            function(pairs)[..., None] * count * self.forms[:, c, d] for c, d, count, pairs in self._pairs
        )
        return sum(parts, np.zeros(()))

    @cached_property
    def _pairs(self) -> list[tuple[int, int, int, Expansion]]:
        """For each two networks: how often they count, and the expansion of their terms' covariances."""

        def factors(network: ProductNetwork, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            constant, varying = factors_of(network, k)
            return (
                constant,
                varying,
                network.axes[k].evaluate(self.rules[k].nodes, network.basis_coefficients[k][:, 1:]),
            )

        def pairs(c: int, d: int) -> Expansion:
            constant, varying = np.zeros((2, len(inputs), sizes[c] * sizes[d]))
            for n, (k, left, right) in enumerate(zip(inputs, by_network[c], by_network[d], strict=True)):
                covariance = left[2].T * self.rules[k].masses @ right[2]
                constant[n], varying[n] = (
                    np.outer(left[0], right[0]).ravel(),
                    (left[1].T @ covariance @ right[1]).ravel(),
                )
            scale = np.r_[1 / (self.networks[c].n_draws * self.networks[d].n_draws), np.ones(len(inputs))]
            return Expansion((constant.T * scale[:-1]).T, (varying.T * scale[:-1]).T, self.whole.fit_order)

        inputs, sizes = self.whole.interacting, [one.n_draws * one.rank for one in self.networks]
        by_network = [[factors(one, k) for k in inputs] for one in self.networks]
        return [
            (c, d, 1 + (c != d), pairs(c, d)) for c, d in combinations_with_replacement(range(len(sizes)), 2)
        ]


def _forms(loadings: Float[np.ndarray, "*draws networks samples"]) -> np.ndarray:
    each = np.einsum("...ct,...dt->t...cd", loadings, loadings)
    return np.concatenate([each.sum(axis=0, keepdims=True), each])
