"""Fit the mixture model with which a product network predicts rows that have missing inputs.

For each component of the mixture, the result holds the mean and the variance of what each input contributes
to the network. They are learned from the rows' inputs alone. No target is read.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.dependence import drop_replicates
from nanova.product.conditional import ConditionalMeans
from nanova.product.input_mixture import Coordinate, GroupMixture, InputMixture
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import LIMITS
from nanova.trainers.missing.em import SufficientStatistics, fit_components

_MAX_CELLS = 500_000  # Rows times dependent inputs.

# Tuning on held-out rows.
_HELD_OUT_SHARE = 0.25
_MAX_HELD_OUT_ROWS = 250
_MAX_HIDDEN_INPUTS = 12
_EXPONENTS = (0.3, 0.5, 0.75, 1.0)  # The candidates for tempering the densities.
_VARIANCE_FACTOR_RANGE = (0.05, 4)


def fit_input_mixture(
    network: ProductNetwork,
    rows: Rows,
    columns: Sequence[Column],
    groups: Sequence[Subset],
    rng: np.random.Generator,
    uninformative: Collection[int] = (),
) -> InputMixture:
    """Fit a mixture to each group of dependent inputs.

    A first fit leaves some rows out, on which it is tuned. The final fit uses all the rows.

    Parameters
    ----------
    network
        The trained network.
    rows
        The rows from which the inputs' distribution is learned.
    columns
        The inputs.
    groups
        The sets of inputs that depend on each other.
    rng
        Source of the hold-out and of the random draws in EM.
    uninformative
        Inputs whose values must not change the components' probabilities at prediction time.
    """
    dependent = [k for group in groups for k in group]
    rows = drop_replicates(rows.sample(min(LIMITS.rows, _MAX_CELLS // len(dependent)))).shuffled(rng)
    effects = network.total_effects(rows.x)

    def fit_group(group: Subset, n_rows: int) -> GroupMixture:
        inputs = [SufficientStatistics.from_values(rows.x[:, k], columns[k]) for k in group]
        densities, responsibilities, n_fine = fit_components(inputs, rows, n_rows, rng)
        sample = rows.sample_positions(n_rows)
        coordinates = []
        for k, statistics, density in zip(group, inputs, densities, strict=True):
            moments = _component_moments(network, k, rows.x[sample, k], effects[sample, k], responsibilities)
            density = density * (k not in uninformative)
            coordinates.append(Coordinate(k, statistics.knots, statistics.positions, density, *moments))
        return GroupMixture(np.log(responsibilities.mean(axis=0)), tuple(coordinates), n_fine)

    n_train = len(rows) - min(_MAX_HELD_OUT_ROWS, int(_HELD_OUT_SHARE * len(rows)))
    first_fit = InputMixture(tuple(fit_group(group, n_train) for group in groups))
    importance = effects.var(axis=0)
    hidden = sorted(dependent, key=lambda k: -importance[k])[:_MAX_HIDDEN_INPUTS]
    exponent, variance_factors = _tune(first_fit, network, rows.sample_complement(n_train).x, hidden)

    mixture = InputMixture(tuple(fit_group(group, len(rows)) for group in groups))
    mixture = _match_mean(_temper(mixture, exponent), network, rows.x)
    return _scale_variances(mixture, variance_factors)


def _component_moments(
    network: ProductNetwork, k: int, values: np.ndarray, effect: np.ndarray, responsibilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the means of input k's features and additive part, and the variance of its total effect.

    For each component, they are averages over its rows that have this input, whatever its Gaussians say:

        E[h | c] = Σ_rows responsibility_c · h / Σ_rows responsibility_c
    """
    functions = network.axes[k].evaluate(values, network.basis_coefficients[k])
    sums = responsibilities.T @ np.c_[~np.isnan(values), effect, effect**2, functions]
    means = sums / (sums[:, :1] + 1e-9)
    _, effect_mean, effect_square, additive_mean = means[:, :4].T
    return means[:, 4:].copy(), additive_mean, np.abs(effect_square - effect_mean**2)


def _tune(
    mixture: InputMixture, network: ProductNetwork, x: Points, hidden: list[int]
) -> tuple[float, Float[np.ndarray, " inputs"]]:
    """Hide some inputs in held-out rows, one at a time, and compare with the prediction from the whole row.

    Returns the tempering exponent with the smallest errors, and for each input the factor that makes the
    mixture's variances match those errors. An input that was not hidden gets the median factor.

    Only complete rows are used, if they are at least half. The others have no whole prediction to compare
    with, and each pattern of empty cells takes as long as many rows.
    """
    is_complete = ~np.isnan(x[:, mixture.inputs]).any(axis=1)
    if 2 * is_complete.sum() >= len(x):
        x = x[is_complete]
    complete = network.predict(x)
    hiding = np.vstack([np.where(np.arange(x.shape[1]) == k, np.nan, x) for k in hidden])

    def squared_errors(candidate: InputMixture) -> Float[np.ndarray, "2 hidden"]:
        """Return the mean squared errors: as observed, and as the candidate expects them."""
        mean, variance = ConditionalMeans(network, candidate).moments(hiding).reshape(2, len(hidden), len(x))
        return np.mean([(mean - complete) ** 2, variance], axis=-1)

    errors = {exponent: squared_errors(_temper(mixture, exponent)) for exponent in _EXPONENTS}
    best = min(errors, key=lambda exponent: np.sqrt(errors[exponent][0]).sum())
    observed, expected = errors[best]

    # The factor scales only the variance within components, so
    # observed = between + factor · (expected − between)
    _, between = squared_errors(_scale_variances(_temper(mixture, best), np.zeros(x.shape[1])))
    ratios = ((observed - between) / (expected - between + 1e-300)).clip(*_VARIANCE_FACTOR_RANGE)
    factors = np.full(x.shape[1], np.median(ratios))
    factors[hidden] = ratios
    return best, factors


def _temper(mixture: InputMixture, exponent: float) -> InputMixture:
    """Raise the densities to a power. They overstate the evidence, as they ignore remaining dependence."""
    return mixture.map_coordinates(lambda old: replace(old, density=exponent * old.density))


def _scale_variances(mixture: InputMixture, factors: Float[np.ndarray, " inputs"]) -> InputMixture:
    return mixture.map_coordinates(lambda old: replace(old, variance=factors[old.index] * old.variance))


def _match_mean(mixture: InputMixture, network: ProductNetwork, x: Points) -> InputMixture:
    """Shift the additive means so that a row with every input missing gets the mean prediction of the rows x.

    Each input takes a part of the gap, in proportion to the size of its effect.
    """
    only_dependent = np.where(np.isin(range(x.shape[1]), mixture.inputs), x, np.nan)
    empty_row = np.full((1, x.shape[1]), np.nan)
    gap = network.predict(only_dependent).mean() - ConditionalMeans(network, mixture).moments(empty_row)[0, 0]
    sizes = {k: c.additive_mean.std() + c.variance.mean() ** 0.5 for k, c in mixture.coordinates.items()}
    total = sum(sizes.values()) or 1
    shifts = {k: gap * size / total for k, size in sizes.items()}
    return mixture.map_coordinates(lambda c: replace(c, additive_mean=c.additive_mean + shifts[c.index]))
