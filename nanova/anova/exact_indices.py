"""The indices of a product network, and their intervals: exact, and without a sum over subsets."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float

from nanova.anova.indices import EFFECTIVE_SHARE, GroupIndices, Indices
from nanova.anova.sampled_intervals import sampled_bounds
from nanova.anova.variances import TermVariances
from nanova.base.progress import with_progress
from nanova.base.protocols import Subset
from nanova.inference.posterior import SummedUncertainty, Uncertainty
from nanova.product.expansion import Expansion
from nanova.product.gp_draws import NetworkDraws
from nanova.product.network import ProductNetwork

_KINDS = ("first", "shapley", "total")
_BEAM = 256
_MAX_INTERACTIONS = 60
_EXACT_TRUNCATION_UP_TO = 15


def exact_indices(
    network: ProductNetwork,
    uncertainty: Uncertainty[NetworkDraws] | None,
    max_order: int | None,
    wanted: Sequence[Subset] = (),
) -> Indices:
    """The indices, with the shares of all main effects, of the strongest interactions up to `max_order`, and
    of any that are `wanted` besides."""
    listed = [*((k,) for k in range(network.n_inputs)), *strongest_interactions(network, max_order), *wanted]
    aliased = (term for chain in (uncertainty.aliased if uncertainty else ()) for term in chain)
    listed += [term for term in aliased if term not in listed and len(term) <= (max_order or len(term))]
    highest, singles = network.fit_order, np.eye(network.n_inputs, dtype=bool)

    def parts(term: Subset) -> dict[str, np.ndarray]:
        shares = np.array([term == other for other in listed])
        by_order = np.arange(1, highest + 1) == len(term)
        return {"shares": shares, "rest": ~shares.any(), "by_order": by_order, **_parts(term, singles)}

    measure = partial(measured, listed=listed, highest=highest)
    values = _only(measure(variances := TermVariances.from_mean(network)))
    return Indices(
        listed,
        **values,  # type: ignore[arg-type]
        truncation_dimension=_truncation_dimension(variances, values["first"], values["total"]),
        integration_errors=np.zeros(len(listed)),
        bounds=_of_a_sum(network, uncertainty, singles, values)
        if isinstance(uncertainty, SummedUncertainty)
        else _bounds(measure, parts, variances, values, uncertainty),
    )


def exact_group_indices(
    network: ProductNetwork, uncertainty: Uncertainty[NetworkDraws] | None, groups: Sequence[Subset]
) -> GroupIndices:
    """The indices of each group as if it were one input."""
    inside = np.array([np.isin(range(network.n_inputs), group) for group in groups])

    measure = partial(of_groups, inside=inside)
    values = _only(measure(variances := TermVariances.from_mean(network)))
    if isinstance(uncertainty, SummedUncertainty):
        return GroupIndices(values, _of_a_sum(network, uncertainty, inside, values))
    return GroupIndices(
        values, _bounds(measure, partial(_parts, groups=inside), variances, values, uncertainty)
    )


def measured(variances: TermVariances, listed: Sequence[Subset], highest: int) -> dict[str, np.ndarray]:
    """The fields of `Indices`, for each function. The main effects are listed first."""
    shares = variances.shares(listed)
    return {
        "shares": shares,
        "rest": np.maximum(1 - shares.sum(axis=0), 0),
        "first": shares[: len(variances.main)],
        "total": variances.by_input(np.ones_like),
        "shapley": variances.by_input(lambda order: 1 / order),
        "by_order": variances.share(
            np.pad(variances.by_order, ((0, highest - len(variances.by_order)), (0, 0)))
        ),
    }


def of_groups(variances: TermVariances, inside: Bool[np.ndarray, "groups inputs"]) -> dict[str, np.ndarray]:
    return {
        "first": np.array([variances.closed_index(group) for group in inside]),
        "total": np.array([1 - variances.closed_index(~group) for group in inside]),
        "shapley": inside @ variances.by_input(lambda order: 1 / order),
    }


def strongest_interactions(network: ProductNetwork, max_order: int | None) -> list[Subset]:
    """The search goes over the members one by one, which is far cheaper than over all their pairs."""
    if not network.interacting:
        return []
    chosen = np.unique(np.linspace(0, network.n_draws - 1, 16, dtype=int))
    by_member = [network.covariances(slice(m, m + 1), slice(m, m + 1)) for m in chosen]
    pooled = Expansion(
        np.hstack([pairs.constant for pairs in by_member]),
        np.hstack([pairs.varying for pairs in by_member]),
        min(by_member[0].max_order, max_order or network.n_inputs),
    )
    found = [inside for inside in pooled.largest(_BEAM) if inside.sum() > 1][:_MAX_INTERACTIONS]
    return [tuple(np.compress(inside, network.interacting).tolist()) for inside in found]


def _parts(term: Subset, groups: Bool[np.ndarray, "groups inputs"]) -> dict[str, np.ndarray]:
    """The part of this term's share that each group's indices count."""
    inside = groups[:, term].mean(axis=1)
    return {"first": inside == 1, "total": inside > 0, "shapley": inside}


def _bounds(
    measure: Callable[[TermVariances], dict[str, np.ndarray]],
    parts: Callable[[Subset], dict[str, np.ndarray]],
    variances: TermVariances,
    values: dict[str, np.ndarray],
    uncertainty: Uncertainty[NetworkDraws] | None,
) -> dict[str, np.ndarray]:
    if uncertainty is None:
        return {}
    by_source = [
        {
            name: draws.magnify(found)
            for name, found in measure(TermVariances.from_draws(draws.networks)).items()
        }
        for draws in with_progress(uncertainty.draws, "intervals", unit="set")
    ]
    shares = [variances.shares(chain)[:, 0] for chain in uncertainty.aliased]

    def bounds(name: str) -> np.ndarray:
        of_draws = np.concatenate([found[name] for found in by_source], axis=-1)
        wider = leeway(uncertainty.aliased, shares, lambda term: parts(term)[name])
        return (uncertainty.credible_interval(values[name], of_draws) + wider).clip(0, 1)

    found = {name: bounds(name) for name in values}
    # In every draw, first ≤ shapley ≤ total. An end that breaks this order is further out than it need be.
    lows, highs = np.stack([found[kind] for kind in _KINDS], axis=1)
    ordered = np.stack([np.maximum.accumulate(lows), np.minimum.accumulate(highs[::-1])[::-1]], axis=1)
    return found | dict(zip(_KINDS, ordered, strict=True))


def _of_a_sum(
    network: ProductNetwork,
    uncertainty: SummedUncertainty[NetworkDraws],
    groups: np.ndarray,
    values: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    by_kind = {kind: values[kind][:, None] for kind in _KINDS}
    return _only(sampled_bounds([network], [uncertainty], np.ones((1, 1, 1)), groups, by_kind))


def _only(measured: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values[..., 0] for name, values in measured.items()}


def _truncation_dimension(variances: TermVariances, first: np.ndarray, total: np.ndarray) -> int:
    """Drop the weakest inputs while the others suffice. With few inputs, then look for a larger set to drop.

    A dropped set takes away no less than any of its total indices, or than the sum of its first-order ones.
    """
    n_inputs, spare = len(total), 1 - EFFECTIVE_SHARE
    weak = [k for k in np.argsort(total) if total[k] <= spare]

    def can_drop(inputs: Sequence[int]) -> bool:
        kept = ~np.isin(range(n_inputs), inputs)
        return first[~kept].sum() <= spare and variances.closed_index(kept)[0] >= EFFECTIVE_SHARE

    count = bisect_left(range(len(weak)), True, key=lambda n: not can_drop(weak[: n + 1]))
    while n_inputs <= _EXACT_TRUNCATION_UP_TO and any(map(can_drop, combinations(weak, count + 1))):
        count += 1
    return n_inputs - count


# Intervals on indices where a design leaves terms aliased: any term of a set may hold the whole effect.


def leeway(
    chains: Sequence[Sequence[Subset]],
    shares: Sequence[Float[np.ndarray, " terms"]],
    part_of: Callable[[Subset], Float[np.ndarray, "*indices"]],
) -> Float[np.ndarray, "2 *indices"]:
    """How far some indices could fall and rise, if each set's effect were moved to one of its terms.

    An index is Σ_S part_of(S) · share_S. Aliased terms' coefficients add up, and so do their shares' roots.
    """
    ends = np.zeros((2, *np.shape(part_of((0,)))))
    for chain, of_chain in zip(chains, shares, strict=True):
        parts = np.array(list(map(part_of, chain)), float)
        changes = np.sqrt(of_chain).sum() ** 2 * parts - of_chain @ parts
        ends += [changes.min(axis=0).clip(max=0), changes.max(axis=0).clip(min=0)]
    return ends
