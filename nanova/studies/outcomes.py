"""The target at many draws of the inputs, and how else it might be, for all that the rows say."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points
from nanova.data.links import LOGIT
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input
from nanova.product.network import ProductNetwork

_NOISE_DOUBT = 1.5  # Over √rows, the relative error of the noise's 99% quantile.


@dataclass(frozen=True)
class Outcomes:
    model: FittedModel
    x: Points
    f: PerRow  # The network's values.
    chance: PerRow | None  # Each one's noise, as a probability. None leaves the noise out.

    @classmethod
    def at(
        cls, model: FittedModel, probabilities: Float[np.ndarray, "rows inputs+1"], *, noise: bool
    ) -> Self:
        """A class has no noise to add: its outcome is its probability."""
        x = model.drawn(probabilities[:, :-1])
        chance = probabilities[:, -1] if noise and model.link != LOGIT else None
        return cls(model, x, model.scaled.predict(model.to_scaled(x)), chance)

    def __add__(self, other: Self) -> Self:
        chance = None if self.chance is None or other.chance is None else np.r_[self.chance, other.chance]
        return replace(self, x=np.vstack([self.x, other.x]), f=np.r_[self.f, other.f], chance=chance)

    @cached_property
    def y(self) -> PerRow:
        return self._targets(self.f, self._noise)

    def alternatives(self, rows: Int[np.ndarray, " chosen"]) -> Float[np.ndarray, "draws chosen"]:
        """These outcomes under each draw from the posterior, which also has its own size of the noise, and
        its own guess at what lies beyond the rows."""
        model, x, rng = self.model, self.x[rows], np.random.default_rng(0)
        excess = model.calibration.excess(model.link.evened(model.link.mean(self.f[rows])))
        deviations = model.deviations(x).T * np.maximum(excess, 1)
        guesses = np.sqrt([self._reaching(k).guesswork(own, model.error) for k, own in enumerate(x.T)])
        f = self.f[rows] + deviations + rng.normal(size=(len(deviations), len(guesses))) @ guesses
        n_rows = model.evaluation.n_independent if model.evaluation else model.n_rows
        sizes = rng.lognormal(0, _NOISE_DOUBT / np.sqrt(max(n_rows, 4)), (len(f), 1))
        return self._targets(f, sizes * self._noise[rows])

    def _targets(self, f: np.ndarray, noise: np.ndarray) -> np.ndarray:
        model, link = self.model, self.model.link
        predicted = model.transform.in_units(link.mean(f))
        if self.chance is None:
            return predicted
        y = model.transform.in_units(link.restored(link.evened(link.mean(f)) + noise))
        return y if model.floor is None else np.maximum(y, np.minimum(predicted, model.floor))

    @cached_property
    def _noise(self) -> PerRow:
        """It has the shape of the held-out errors, and leaves the mean as it is."""
        if self.chance is None:
            return np.zeros(len(self.f))
        link, uncertainty = self.model.link, self.model.uncertainty
        centre = link.evened(means := link.mean(self.f))
        noise = self.model.calibration.errors(centre, self.chance) * (
            uncertainty.noise**0.5 if uncertainty else 1
        )
        return noise + link.evened(means.mean()) - link.evened(link.restored(centre + noise).mean())

    def _reaching(self, k: int) -> Input:
        """Out to the ends of its basis, the draws themselves show an input's doubt."""
        entry, network = self.model.inputs[k], self.model.network
        assert isinstance(network, ProductNetwork)
        low, high = entry.scale.icdf(network.axes[k].basis.breaks[[0, -1]])
        return replace(entry, low=min(entry.low, low), high=max(entry.high, high))
