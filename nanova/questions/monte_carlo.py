"""The target at many draws of the inputs, and how else it might be, for all that the rows say."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points
from nanova.data.links import LOGIT
from nanova.model.fitted import FittedModel

_VERSIONS = 50  # Of the observed distributions. Each takes a prediction of its own.
_NOISE_DOUBT = 1.5  # Over √rows, the relative error of the noise's 99% quantile.


@dataclass(frozen=True)
class Outcomes:
    model: FittedModel
    probabilities: Float[np.ndarray, "rows inputs+1"]  # Of the inputs, and last of the noise.
    f: PerRow  # The network's values.
    noise: bool  # Whether that is included.

    @classmethod
    def at(
        cls, model: FittedModel, probabilities: Float[np.ndarray, "rows inputs+1"], *, noise: bool
    ) -> Self:
        """A class has no noise to add: its outcome is its probability."""
        f = model.network_values(model.at_quantiles(probabilities[:, :-1]))
        return cls(model, probabilities, f, noise and model.link != LOGIT)

    def __add__(self, other: Self) -> Self:
        return replace(
            self, probabilities=np.vstack([self.probabilities, other.probabilities]), f=np.r_[self.f, other.f]
        )

    @property
    def x(self) -> Points:
        return self.model.at_quantiles(self.probabilities[:, :-1])

    @cached_property
    def y(self) -> PerRow:
        return self._targets(self.f, self._errors)

    def alternatives(self, rows: Int[np.ndarray, " chosen"]) -> Float[np.ndarray, "draws chosen"]:
        """These outcomes under each draw from the posterior. It also has its own size of the noise, its own
        version of any distribution that was only observed, and its own guess at what lies beyond the rows."""
        model, shares, rng = self.model, self.probabilities[rows, :-1], np.random.default_rng(0)
        excess = model.calibration.inflation(model.link.to_interval_scale(model.link.inverse(self.f[rows])))
        f = model.posterior_deviations(model.at_quantiles(shares)).T * np.maximum(excess, 1)
        n_versions = _VERSIONS if any(entry.distribution.n_rows for entry in model.inputs) else 1
        for draws in (f[version::n_versions] for version in range(n_versions)):
            columns = [
                one.distribution.bootstrap_quantiles(own, rng)
                for one, own in zip(model.inputs, shares.T, strict=True)
            ]
            guesses = [
                one.extrapolation_variance(own, model.error)
                for one, own in zip(model.inputs, columns, strict=True)
            ]
            draws += model.network_values(model.hold_inapplicable(np.transpose(columns)))
            draws += rng.normal(size=(len(draws), len(guesses))) @ np.sqrt(guesses)
        n_rows = model.evaluation.n_independent if model.evaluation else model.n_rows
        sizes = rng.lognormal(0, _NOISE_DOUBT / np.sqrt(max(n_rows, 4)), (len(f), 1))
        return self._targets(f, sizes * self._errors[rows])

    def _targets(self, f: np.ndarray, errors: np.ndarray) -> np.ndarray:
        model, link = self.model, self.model.link
        if not self.noise:
            return model.as_predictions(f)
        return model.support.project(
            model.transform.to_units(
                link.from_interval_scale(link.to_interval_scale(link.inverse(f)) + errors)
            )
        )

    @cached_property
    def _errors(self) -> PerRow:
        """The noise has the shape of the held-out errors, and leaves the mean as it is."""
        if not self.noise:
            return np.zeros(len(self.f))
        link, uncertainty = self.model.link, self.model.posterior
        centre, size = (
            link.to_interval_scale(means := link.inverse(self.f)),
            uncertainty.noise**0.5 if uncertainty else 1,
        )
        errors = size * self.model.calibration.error_quantiles(centre, self.probabilities[:, -1])
        return (
            errors
            + link.to_interval_scale(means.mean())
            - link.to_interval_scale(link.from_interval_scale(centre + errors).mean())
        )
