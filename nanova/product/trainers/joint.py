"""What a product network should expect of missing inputs, learned from rows of inputs. No target is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.protocols import Subset
from nanova.data.dataset import Column
from nanova.product.joint import Coordinate, Joint, Mixture
from nanova.product.network import ProductNetwork
from nanova.product.trainers.mixture import Statistics, fit_components

_ROWS, _CELLS = 20_000, 500_000
_HELD_OUT, _PROBE_ROWS = 0.25, 500
_PROBED_INPUTS = 12
_RATIOS = (0.05, 4)
_SHARPNESS = (0.3, 0.5, 0.75, 1.0)


def learn_joint(
    network: ProductNetwork,
    x: Float[np.ndarray, "rows inputs"],
    columns: Sequence[Column],
    groups: Sequence[Subset],
    rng: np.random.Generator,
) -> Joint:
    """A first fit has the most important inputs hidden in held-out rows, one by one. That shows how sharp
    the weights should be, and how large the variances."""
    places = [k for group in groups for k in group]
    x = rng.permutation(x[: min(_ROWS, _CELLS // len(places))])
    rows, n_fitted = _Rows(network, x, columns, groups), len(x) - min(_PROBE_ROWS, int(_HELD_OUT * len(x)))
    with threadpool_limits(1):
        importance, whole = rows.effects.var(axis=0), network.predict(x[n_fitted:])
        hidden = sorted(places, key=lambda k: -importance[k])[:_PROBED_INPUTS]
        probes = np.vstack([np.where(np.arange(x.shape[1]) == k, np.nan, x[n_fitted:]) for k in hidden])

        def trial(joint: Joint) -> Float[np.ndarray, "2 hidden"]:
            """The mean squared errors, as found and as expected."""
            mean, variance = joint.moments(network, probes).reshape(2, len(hidden), -1)
            return np.mean([(mean - whole) ** 2, variance], axis=-1)

        first = rows.joint(n_fitted, rng)
        sharpness = min(_SHARPNESS, key=lambda own: np.sqrt(trial(_tempered(first, own))[0]).sum())
        found, expected = trial(first := _tempered(first, sharpness))
        _, between = trial(_changed(first, lambda own: replace(own, variance=0 * own.variance)))
        ratios = ((found - between) / (expected - between + 1e-300)).clip(*_RATIOS)
        factors, usual = dict(zip(hidden, ratios, strict=True)), np.median(ratios)
        joint = _with_the_rows_mean(_tempered(rows.joint(len(x), rng), sharpness), network, x)
    return _changed(joint, lambda own: replace(own, variance=factors.get(own.place, usual) * own.variance))


@dataclass(frozen=True)
class _Rows:
    network: ProductNetwork
    x: Float[np.ndarray, "rows inputs"]
    columns: Sequence[Column]
    groups: Sequence[Subset]

    @cached_property
    def effects(self) -> Float[np.ndarray, "rows inputs"]:
        return self.network.total_effects(self.x)

    def joint(self, n_rows: int, rng: np.random.Generator) -> Joint:
        return Joint(tuple(self._mixture(group, n_rows, rng) for group in self.groups))

    def _mixture(self, group: Subset, n_rows: int, rng: np.random.Generator) -> Mixture:
        """A component's means are those of the rows that belong to it, whatever its Gaussians say."""
        inputs = [Statistics.of(self.x[:, k], self.columns[k]) for k in group]
        densities, shares, n_fine = fit_components(inputs, n_rows, rng)

        def coordinate(k: int, own: Statistics, density: np.ndarray) -> Coordinate:
            values, effect = self.x[:n_rows, k], self.effects[:n_rows, k]
            curves = self.network.axes[k].curves(values, self.network.tables[k])
            sums = shares.T @ np.c_[~np.isnan(values), effect, effect**2, curves]
            _, first, second, curve, *features = sums.T / (sums[:, 0] + 1e-9)
            means = np.reshape(features, (len(features), len(curve))).T.copy()
            return Coordinate(k, own.knots, own.positions, density, means, curve, np.abs(second - first**2))

        return Mixture(np.log(shares.mean(axis=0)), tuple(map(coordinate, group, inputs, densities)), n_fine)


def _tempered(joint: Joint, sharpness: float) -> Joint:
    """Inputs still depend on each other within a component, so their densities overstate the evidence."""
    return _changed(joint, lambda own: replace(own, density=sharpness * own.density))


def _with_the_rows_mean(joint: Joint, network: ProductNetwork, x: np.ndarray) -> Joint:
    """So that a row with nothing known gets the mean over the rows. Each input takes a part of the gap."""
    inside = np.where(np.isin(range(x.shape[1]), joint.places), x, np.nan)
    gap = network.predict(inside).mean() - joint.moments(network, np.nan * x[:1])[0, 0]
    sizes = {
        own.place: own.curve.std() + own.variance.mean() ** 0.5
        for m in joint.mixtures
        for own in m.coordinates
    }
    total = sum(sizes.values()) or 1
    return _changed(joint, lambda own: replace(own, curve=own.curve + gap * sizes[own.place] / total))


def _changed(joint: Joint, change: Callable[[Coordinate], Coordinate]) -> Joint:
    mixtures = (replace(own, coordinates=tuple(map(change, own.coordinates))) for own in joint.mixtures)
    return replace(joint, mixtures=tuple(mixtures))
