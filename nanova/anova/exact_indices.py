"""The Sobol indices of a product network, exactly and without a sum over subsets, and their intervals."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, combinations

import numpy as np
from jaxtyping import Float

from nanova.anova.indices import (
    EFFECTIVE_SHARE,
    TINY,
    Fields,
    GroupIndices,
    GroupMasks,
    Indices,
    index_weights,
    subset_masks,
)
from nanova.anova.variances import TermVariances
from nanova.base.progress import with_progress
from nanova.base.protocols import Points, Subset
from nanova.data.marginals import midpoint_probabilities
from nanova.inference.posterior import SummedUncertainty, Uncertainty, thin_draws
from nanova.product.expansion import Expansion
from nanova.product.network import ProductNetwork
from nanova.product.shared_draws import NetworkDraws

_ASCENDING_KINDS = ("first", "shapley", "total")
_BEAM_WIDTH = 256
_MAX_WAVE_ORDER = 6
_SEARCHED_DRAWS = 16
_MAX_INTERACTIONS = 60
_MAX_INPUTS_FOR_EXACT_TRUNCATION = 15
_N_POINTS = 500  # For `sampled_bounds`.

_Posterior = Uncertainty[NetworkDraws] | None
# The variance of a function is Σ form[c, d] · Cov(f_c, f_d), over the networks f.
Forms = Float[np.ndarray, "functions networks networks"]
_DrawnForms = Float[np.ndarray, "functions draws networks networks"]
_Effects = Float[np.ndarray, "effects points draws"]


def exact_indices(
    network: ProductNetwork, posterior: _Posterior, max_order: int | None, wanted: Sequence[Subset] = ()
) -> Indices:
    """Compute the indices of every input, and the shares of the main effects and the strongest interactions.

    Parameters
    ----------
    network
        The network, which stands for the mean of its draws.
    posterior
        Its posterior, for credible intervals. Terms that it knows to be aliased are listed too.
    max_order
        The highest order of the interactions that are listed, or None for any. The inputs' indices include
        every order regardless.
    wanted
        Further terms to list.
    """
    listed = [*((k,) for k in range(network.n_inputs)), *strongest_interactions(network, max_order), *wanted]
    aliased = chain.from_iterable(posterior.aliased if posterior else ())
    listed += [term for term in aliased if term not in listed and len(term) <= (max_order or len(term))]
    singles = np.eye(network.n_inputs, dtype=bool)

    def term_weights(term: Subset) -> Fields:
        shares = np.array([term == other for other in listed])
        by_order = np.arange(1, network.fit_order + 1) == len(term)
        return {"shares": shares, "rest": ~shares.any(), "by_order": by_order} | _group_weights(term, singles)

    variances = TermVariances.from_mean(network)
    compute = partial(index_fields, listed=listed, max_order=network.fit_order)
    values = select_function(compute(variances), 0)
    dimension = _truncation_dimension(variances, values["first"], values["total"])
    bounds = _credible_bounds(variances, posterior, singles, values, compute, term_weights)
    return Indices.from_fields(listed, values, bounds, dimension)


def exact_group_indices(
    network: ProductNetwork, posterior: _Posterior, groups: Sequence[Subset]
) -> GroupIndices:
    """Compute the indices of each group as if it were one input, with intervals if there is a posterior."""
    masks = subset_masks(groups, network.n_inputs)
    variances = TermVariances.from_mean(network)
    compute = partial(group_fields, groups=masks)
    values = select_function(compute(variances), 0)
    term_weights = partial(_group_weights, groups=masks)
    return GroupIndices(values, _credible_bounds(variances, posterior, masks, values, compute, term_weights))


def index_fields(variances: TermVariances, listed: Sequence[Subset], max_order: int) -> Fields:
    """Compute the fields of `Indices` that are shares of the variance, with a last axis of functions.

    Parameters
    ----------
    variances
        The variances of the functions' terms.
    listed
        The terms to list, starting with every main effect in order.
    max_order
        The length to which `by_order` is padded with zeros.
    """
    shares = variances.shares(listed)
    by_order = np.pad(variances.by_order, ((0, max_order - len(variances.by_order)), (0, 0)))
    return {
        "shares": shares,
        "rest": np.maximum(1 - shares.sum(axis=0), 0),
        "first": shares[: len(variances.main)],
        "total": variances.by_input(shared=False),
        "shapley": variances.by_input(shared=True),
        "by_order": variances.to_shares(by_order),
    }


def group_fields(variances: TermVariances, groups: GroupMasks) -> Fields:
    """Compute the three indices of each group, with a last axis of functions."""
    return {
        "first": np.array([variances.closed_index(group) for group in groups]),
        "total": np.array([1 - variances.closed_index(~group) for group in groups]),
        "shapley": groups @ variances.by_input(shared=True),
    }


def select_function(fields: Fields, index: int) -> Fields:
    """Take one function's entry from the last axis of each field."""
    return {name: values[..., index] for name, values in fields.items()}


def strongest_interactions(network: ProductNetwork, max_order: int | None) -> list[Subset]:
    """Find the interactions up to `max_order` that have the most variance, strongest first.

    They are ranked by their variance within some of the draws. That is far cheaper than their variance in the
    mean, which needs every pair of draws.
    """
    order = min(network.fit_order, max_order or network.n_inputs)
    if not (network.interacting and network.rank) or order < 2:
        return []
    if network.n_draws > 1:
        searched = np.unique(np.linspace(0, network.n_draws - 1, _SEARCHED_DRAWS, dtype=int))
        parts = [(network.covariances_within(d), 1) for d in searched]
    else:
        pairs = network.unit_pairs
        parts = [(pairs.between(left, right).flatten(), count) for left, right, count in pairs.blocks()]
    constant = np.hstack([part.constant for part, _ in parts])
    varying = np.hstack([part.varying for part, _ in parts])
    counts = np.concatenate([np.full(part.varying.shape[1], count) for part, count in parts])
    constant[0] *= counts
    varying[0] *= counts
    if network.is_complex:  # Wave units make many more pairs, and no term of very many inputs stands out.
        masks = Expansion(constant, varying, min(order, _MAX_WAVE_ORDER)).largest_terms(_BEAM_WIDTH // 2)
    else:
        masks = Expansion(constant, varying, order).largest_terms(_BEAM_WIDTH)
    strongest = masks[masks.sum(axis=1) > 1][:_MAX_INTERACTIONS]
    return [tuple(np.compress(mask, network.interacting).tolist()) for mask in strongest]


def _truncation_dimension(variances: TermVariances, first: np.ndarray, total: np.ndarray) -> int:
    """Return the smallest number of inputs whose terms hold `EFFECTIVE_SHARE` of the variance.

    The weakest inputs are dropped while the others suffice. If there are few inputs, an exhaustive search
    then looks for a larger set to drop. Two bounds prune it: dropping a set loses at least each of its total
    indices, and at least the sum of its first-order ones.
    """
    n_inputs = len(total)
    spare = 1 - EFFECTIVE_SHARE
    weak = [k for k in np.argsort(total) if total[k] <= spare]

    def can_drop(inputs: Sequence[int]) -> bool:
        kept = ~np.isin(range(n_inputs), inputs)
        return first[~kept].sum() <= spare and variances.closed_index(kept)[0] >= EFFECTIVE_SHARE

    n_dropped = bisect_left(range(len(weak)), True, key=lambda n: not can_drop(weak[: n + 1]))
    if n_inputs <= _MAX_INPUTS_FOR_EXACT_TRUNCATION:
        while any(map(can_drop, combinations(weak, n_dropped + 1))):
            n_dropped += 1
    return n_inputs - n_dropped


def _group_weights(term: Subset, groups: GroupMasks) -> Fields:
    """Return the weight of this term's share in the indices of each group."""
    return index_weights(groups[:, term].mean(axis=1))


def _credible_bounds(
    variances: TermVariances,
    posterior: _Posterior,
    groups: GroupMasks,
    values: Fields,
    compute: Callable[[TermVariances], Fields],
    term_weights: Callable[[Subset], Fields],
) -> Fields:
    """Return the ends of the credible intervals for some indices.

    Parameters
    ----------
    variances, posterior
        The variances of the fitted network, and its posterior.
    groups
        The inputs, or groups of them, whose indices these are.
    values, compute
        The fitted network's indices, and the function that computes them for any network.
    term_weights
        Gives the weight of one term's share in each of those indices.
    """
    if posterior is None:
        return {}
    if isinstance(posterior, SummedUncertainty):
        by_kind = {kind: values[kind][:, None] for kind in _ASCENDING_KINDS}
        sampled = sampled_bounds([variances.network], [posterior], np.ones((1, 1, 1)), groups, by_kind)
        return select_function(sampled, 0)

    by_source = [
        (draws, compute(TermVariances.from_draws(draws.networks)))
        for draws in with_progress(posterior.draws, "intervals", unit="set")
    ]
    aliases = [(variances.shares(terms)[:, 0], list(map(term_weights, terms))) for terms in posterior.aliased]
    bounds = {}
    for name, value in values.items():
        in_draws = np.concatenate([draws.magnify(fields[name]) for draws, fields in by_source], axis=-1)
        margin = sum(_alias_margin(shares, [term[name] for term in weights]) for shares, weights in aliases)
        bounds[name] = (posterior.credible_interval(value, in_draws) + margin).clip(0, 1)

    # In every draw, first ≤ shapley ≤ total. An end that breaks this order is further out than it need be.
    lows, highs = np.stack([bounds[kind] for kind in _ASCENDING_KINDS], axis=1)
    ordered = np.stack([np.maximum.accumulate(lows), np.minimum.accumulate(highs[::-1])[::-1]], axis=1)
    return bounds | dict(zip(_ASCENDING_KINDS, ordered, strict=True))


def _alias_margin(shares: Float[np.ndarray, " terms"], weights: Sequence[np.ndarray]) -> np.ndarray:
    """Return how far some indices could fall and rise, if one of a set of aliased terms had all its effect.

    The design cannot tell such terms apart. An index is Σ_S weight_S · share_S. The coefficients of aliased
    terms add up, and so do the square roots of their shares.
    """
    by_term = np.array(weights, float)
    changes = np.sqrt(shares).sum() ** 2 * by_term - shares @ by_term
    return np.array([changes.min(axis=0).clip(max=0), changes.max(axis=0).clip(min=0)])


def sampled_bounds(
    networks: Sequence[ProductNetwork],
    posteriors: Sequence[Uncertainty[NetworkDraws]],
    forms: Forms,
    groups: GroupMasks,
    values: Mapping[str, Float[np.ndarray, "groups functions"]],
    drawn_forms: _DrawnForms | None = None,
) -> dict[str, Float[np.ndarray, "2 groups functions"]]:
    """Return Monte Carlo intervals for the indices of sums of networks, whose draws share no units.

    The closed forms would take too long over every pair of networks in every draw. So a draw's indices are
    estimated at random points, with the fitted networks as a control variate: only the difference from their
    estimate at the same points is used.

    A Shapley effect is taken to move as the mean of the other two indices does, which is exact up to pairs.

    Parameters
    ----------
    networks, posteriors
        The fitted networks, and the posterior of each.
    forms
        For each function, the quadratic form that gives its variance from the networks' covariances.
    groups
        The inputs of each group.
    values
        The exact indices of the fitted functions, by kind.
    drawn_forms
        The forms in each draw, if they are uncertain too.
    """
    effects = partial(_effects, x=_latin_hypercube(networks[0]), groups=groups)
    of_fits = [effects(network).mean(axis=-1, keepdims=True) for network in networks]
    of_draws = [thin_draws(posterior.evaluate_draws(effects)) for posterior in posteriors]
    if drawn_forms is None:
        drawn_forms = forms[:, None]
    first, total = _estimate_indices(of_draws, drawn_forms) - _estimate_indices(of_fits, forms[:, None])
    changes = {"first": first, "total": total, "shapley": (first + total) / 2}
    return {
        kind: posteriors[0].credible_interval(values[kind], values[kind][..., None] + change).clip(0, 1)
        for kind, change in changes.items()
    }


def _effects(draws: NetworkDraws, x: Points, groups: GroupMasks) -> _Effects:
    """Return f − E[f], then E[f | group] − E[f] for each group, and then f − E[f | the others] for each."""
    f = draws.predict_draws(x)
    mean = draws.term(x[:1], ())

    def closed_effect(group: np.ndarray) -> np.ndarray:
        if group.sum() == 1:
            return draws.term(x, (int(group.argmax()),))
        return draws.predict_draws(np.where(group, x, np.nan)) - mean

    total_effects = (f - draws.predict_draws(np.where(group, np.nan, x)) for group in groups)
    return np.array([f - mean, *map(closed_effect, groups), *total_effects])


def _estimate_indices(
    by_network: Sequence[_Effects], forms: _DrawnForms
) -> Float[np.ndarray, "2 groups functions draws"]:
    """Estimate the first-order and the total indices, as the effects' sums of squares over that of f."""
    stacked = np.transpose(by_network, (1, 3, 0, 2))  # (effects, draws, networks, points)
    variances = np.einsum("pmcd,fmcd->pfm", stacked @ stacked.mT, forms, optimize=True)
    return np.array(np.split(variances[1:] / variances[0].clip(TINY), 2))


def _latin_hypercube(network: ProductNetwork) -> Points:
    rules = (axis.positive_rule for axis in network.axes)
    probabilities = midpoint_probabilities(_N_POINTS)
    quantiles = [nodes[masses.cumsum().searchsorted(probabilities)] for nodes, masses in rules]
    return np.random.default_rng(0).permuted(np.transpose(quantiles), axis=0)
