"""What a product network should expect of missing inputs, learned from rows of inputs. No target is read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.product.input_mixture import Coordinate, GroupMixture, InputMixture
from nanova.product.network import ProductNetwork
from nanova.trainers.hyperparameters import LIMITS
from nanova.trainers.missing.em import Statistics, fit_components

_CELLS = 500_000
_HELD_OUT, _PROBE_ROWS = 0.25, 250
_PROBED_INPUTS = 12
_FEWEST_SETTINGS = 12
_RATIOS = (0.05, 4)
_SHARPNESS = (0.3, 0.5, 0.75, 1.0)


def fit_input_mixture(
    network: ProductNetwork,
    rows: Rows,
    columns: Sequence[Column],
    groups: Sequence[Subset],
    rng: np.random.Generator,
    silent: Collection[int] = (),
) -> InputMixture:
    """A first fit has the most important inputs hidden in held-out rows, one by one. That shows how sharp
    the weights should be, and how large the variances. The `silent` inputs do not move the weights."""
    places = [k for group in groups for k in group]
    rows = _without_replicates(rows.sample(min(LIMITS.rows, _CELLS // len(places)))).shuffled(rng)
    n_fitted = len(rows) - min(_PROBE_ROWS, int(_HELD_OUT * len(rows)))
    learner, held_out = _Learner(network, rows, columns, groups, silent), rows.sample_complement(n_fitted).x
    importance, whole = learner.effects.var(axis=0), network.predict(held_out)
    hidden = sorted(places, key=lambda k: -importance[k])[:_PROBED_INPUTS]

    def trial(joint: InputMixture) -> Float[np.ndarray, "2 hidden"]:
        """The mean squared errors, as found and as expected."""
        mean, variance = joint.moments_without(network, held_out, [(k,) for k in hidden])
        return np.mean([(mean - whole) ** 2, variance], axis=-1)

    first = learner.joint(n_fitted, rng)
    trials = {tried: trial(_tempered(first, tried)) for tried in _SHARPNESS}
    sharpness = min(trials, key=lambda tried: np.sqrt(trials[tried][0]).sum())
    # found = between + ratio · (expected − between), where `between` is the variance among components.
    found, expected = trials[sharpness]
    _, between = trial(_with_variances(_tempered(first, sharpness), lambda place: 0))
    ratios = ((found - between) / (expected - between + 1e-300)).clip(*_RATIOS)
    factors, usual = dict(zip(hidden, ratios, strict=True)), np.median(ratios)
    joint = _with_the_rows_mean(_tempered(learner.joint(len(rows), rng), sharpness), network, rows.x)
    return _with_variances(joint, lambda place: factors.get(place, usual))


@dataclass(frozen=True)
class _Learner:
    network: ProductNetwork
    rows: Rows
    columns: Sequence[Column]
    groups: Sequence[Subset]
    silent: Collection[int]

    @cached_property
    def effects(self) -> Float[np.ndarray, "rows inputs"]:
        return self.network.total_effects(self.rows.x)

    def joint(self, n_rows: int, rng: np.random.Generator) -> InputMixture:
        """The mixtures that a sample of this size gives."""
        return InputMixture(tuple(self._mixture(group, n_rows, rng) for group in self.groups))

    def _mixture(self, group: Subset, n_rows: int, rng: np.random.Generator) -> GroupMixture:
        """A component's means are those of the rows that belong to it, whatever its Gaussians say."""
        inputs = [Statistics.of(self.rows.x[:, k], self.columns[k]) for k in group]
        densities, shares, n_fine = fit_components(inputs, self.rows, n_rows, rng)
        drawn = self.rows.sample_positions(n_rows)

        def coordinate(k: int, statistics: Statistics, density: np.ndarray) -> Coordinate:
            values, effect = self.rows.x[drawn, k], self.effects[drawn, k]
            curves = self.network.axes[k].evaluate(values, self.network.basis_coefficients[k])
            # E[h | c] = Σ share_c · h / Σ share_c, over the rows that know this input
            sums = shares.T @ np.c_[~np.isnan(values), effect, effect**2, curves]
            _, first, second, curve, *features = sums.T / (sums[:, 0] + 1e-9)
            means = np.reshape(features, (len(features), len(curve))).T.copy()
            variance, density = np.abs(second - first**2), density * (k not in self.silent)
            return Coordinate(k, statistics.knots, statistics.positions, density, means, curve, variance)

        return GroupMixture(
            np.log(shares.mean(axis=0)), tuple(map(coordinate, group, inputs, densities)), n_fine
        )


def _without_replicates(rows: Rows) -> Rows:
    """One row of each setting, if the settings are repeated and an input tells most of them apart.

    A component would otherwise be the replicates of one setting, and spell it out. Inputs with few values
    repeat by chance, and their combinations are what the mixture is to learn.
    """
    table = pd.DataFrame(rows.x)
    is_first = ~table.duplicated().to_numpy()
    is_replicated = _FEWEST_SETTINGS <= is_first.sum() <= len(rows) / 2
    return rows.take(is_first) if is_replicated and table.nunique().max() >= is_first.sum() / 2 else rows


def _tempered(joint: InputMixture, sharpness: float) -> InputMixture:
    """Inputs still depend on each other within a component, so their densities overstate the evidence."""
    return joint.map_coordinates(
        lambda coordinate: replace(coordinate, density=sharpness * coordinate.density)
    )


def _with_variances(joint: InputMixture, factor: Callable[[int], float]) -> InputMixture:
    """The joint with each input's variances multiplied by the factor for its place."""
    return joint.map_coordinates(lambda old: replace(old, variance=factor(old.index) * old.variance))


def _with_the_rows_mean(joint: InputMixture, network: ProductNetwork, x: Points) -> InputMixture:
    """Shift the curves so that a row with nothing known gets the rows' mean. Each takes a part of the gap."""
    inside = np.where(np.isin(range(x.shape[1]), joint.inputs), x, np.nan)
    gap = network.predict(inside).mean() - joint.moments(network, np.full((1, x.shape[1]), np.nan))[0, 0]
    sizes = {
        coordinate.index: coordinate.additive_mean.std() + coordinate.variance.mean() ** 0.5
        for mixture in joint.mixtures
        for coordinate in mixture.coordinates
    }
    total = sum(sizes.values()) or 1
    return joint.map_coordinates(
        lambda old: replace(old, additive_mean=old.additive_mean + gap * sizes[old.index] / total)
    )
