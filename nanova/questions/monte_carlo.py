"""The target at many draws of the inputs, and how else it might be, for all that the rows say."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import PerRow, Points
from nanova.data.links import LOGIT
from nanova.model.model import Model

_VERSIONS = 50  # Of the observed distributions. Each takes a prediction of its own.
_NOISE_DOUBT = 1.5  # Over √rows, the relative error of the noise's 99% quantile.


@dataclass(frozen=True)
class MonteCarloSample:
    model: Model
    probabilities: Float[np.ndarray, "rows inputs+1"]  # Of the inputs, and last of the noise.
    f: PerRow  # The network's values.
    noise: bool  # Whether that is included.

    @classmethod
    def at_quantiles(
        cls, model: Model, probabilities: Float[np.ndarray, "rows inputs+1"], *, noise: bool
    ) -> Self:
        """A class has no noise to add: its outcome is its probability."""
        f = model.component.evaluate(model.space.at_quantiles(probabilities[:, :-1]))
        return cls(model, probabilities, f, noise and model.link != LOGIT)

    def __add__(self, other: Self) -> Self:
        return replace(
            self, probabilities=np.vstack([self.probabilities, other.probabilities]), f=np.r_[self.f, other.f]
        )

    @property
    def x(self) -> Points:
        return self.model.space.at_quantiles(self.probabilities[:, :-1])

    @cached_property
    def y(self) -> PerRow:
        return self._targets(self.f, self._errors)

    def alternatives(self, rows: Int[np.ndarray, " chosen"]) -> Float[np.ndarray, "draws chosen"]:
        """These outcomes under each draw from the posterior. It also has its own size of the noise, its own
        version of any distribution that was only observed, and its own guess at what lies beyond the rows."""
        model, shares, rng = self.model, self.probabilities[rows, :-1], np.random.default_rng(0)
        deviations = model.component.posterior_deviations(model.space.at_quantiles(shares))
        f = deviations.T * model.target.inflation(self.f[rows])
        n_versions = _VERSIONS if any(entry.distribution.n_rows for entry in model.inputs) else 1
        for draws in (f[version::n_versions] for version in range(n_versions)):
            columns = [
                one.distribution.bootstrap_quantiles(own, rng)
                for one, own in zip(model.inputs, shares.T, strict=True)
            ]
            x = np.transpose(columns)
            guesses = model.extrapolation_variances(x)
            draws += model.component.evaluate(model.space.hold_inapplicable(x))
            draws += rng.normal(size=(len(draws), len(guesses))) @ np.sqrt(guesses)
        evaluation = model.assessment.evaluation
        n_rows = evaluation.n_independent if evaluation else model.space.n_rows
        sizes = rng.lognormal(0, _NOISE_DOUBT / np.sqrt(max(n_rows, 4)), (len(f), 1))
        return self._targets(f, sizes * self._errors[rows])

    def _targets(self, f: np.ndarray, errors: np.ndarray) -> np.ndarray:
        model, link = self.model, self.model.link
        if not self.noise:
            return model.target.to_predictions(f)
        return model.target.support.project(
            model.target.transform.to_units(
                link.from_interval_scale(link.to_interval_scale(link.inverse(f)) + errors)
            )
        )

    @cached_property
    def _errors(self) -> PerRow:
        """The noise has the shape of the held-out errors, and leaves the mean as it is."""
        if not self.noise:
            return np.zeros(len(self.f))
        link, uncertainty = self.model.link, self.model.component.posterior
        centre, size = (
            link.to_interval_scale(means := link.inverse(self.f)),
            uncertainty.noise**0.5 if uncertainty else 1,
        )
        errors = size * self.model.target.calibration.error_quantiles(centre, self.probabilities[:, -1])
        return (
            errors
            + link.to_interval_scale(means.mean())
            - link.to_interval_scale(link.from_interval_scale(centre + errors).mean())
        )
