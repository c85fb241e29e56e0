"""The rows that a trainer fits, on the scale for which its priors are set."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from nanova.base.protocols import PerRow, Points, Predictor, Subset
from nanova.base.threads import run_concurrently
from nanova.data.column import Column
from nanova.data.encoding import Encoding
from nanova.data.links import IDENTITY
from nanova.data.marginals import Marginal
from nanova.data.rows import Rows
from nanova.data.target_scale import UNSCALED, TargetTransform
from nanova.inference.likelihood import NORMAL, Likelihood, PilotFit
from nanova.inference.noise_scale import fit_noise_scale
from nanova.trainers.effect_screening import EffectScreening, screen_effects
from nanova.trainers.features import count_knots
from nanova.trainers.hyperparameters import ENSEMBLE, LIMITS
from nanova.trainers.missing.em import impute_predictable

_CLEAR_NOISE_SPREAD = 3  # The noise at an input's noisiest values, over that at its quietest.


@dataclass(frozen=True)
class Problem:
    """A regression problem, as one fold or the final fit poses it.

    Attributes
    ----------
    encoding
        The scales and distributions of all the dataset's inputs.
    inputs
        The indices of the inputs that the problem has.
    rows
        The training rows, in the order of their sample keys, so that not even rounding depends on how they
        were stored.
    validation
        Rows that a trainer may stop early by. There may be none.
    transform
        From a trainer's values to the encoding's.
    likelihood
        How the targets scatter about a fit.
    max_order
        The most inputs in an interaction, if there is a limit.
    known_values
        Each input's training values, without the empty cells.
    screening
        Which inputs show an effect, and where an effect jumps.
    imputed_x
        The training inputs, with the empty cells filled that others predict. Integrating those out would hand
        their effect to the others, and invent an interaction to take it back in the complete rows.
    monitored
        By name, the rows whose errors make the learning curve. They have no part in the fit.
    label
        For the progress bar.
    """

    encoding: Encoding
    inputs: Subset
    rows: Rows
    validation: Rows
    transform: TargetTransform
    likelihood: Likelihood
    max_order: int | None
    known_values: Sequence[np.ndarray]
    screening: EffectScreening
    imputed_x: Points
    monitored: Mapping[str, Rows] = field(default_factory=dict)
    label: str = ""

    @classmethod
    def unscaled(cls, encoding: Encoding, rows: Rows, validation: Rows) -> Self:
        """Pose the problem as the paper does: with all the inputs, and the encoding's target."""
        inputs = tuple(range(len(encoding.inputs)))
        rows = rows.sample()
        screening = EffectScreening(np.zeros(len(inputs)), [])
        return cls(encoding, inputs, rows, validation.sample(), UNSCALED, NORMAL, None, [], screening, rows.x)

    @classmethod
    def standardised(
        cls, encoding: Encoding, rows: Rows, validation: Rows, max_order: int | None, like: Self | None = None
    ) -> Self:
        """Pose the problem for a product network: with the inputs that vary, and a standardised target.

        Under a link the targets stay as they are, and a pilot fit sets the scale of the network's values.

        Parameters
        ----------
        encoding, rows, validation, max_order
            As the attributes, with the rows as the encoding scales them.
        like
            An earlier problem whose scale is kept, so that its fits can serve as warm starts.
            Under a link, the rows must then have their `initial_prediction`.
        """
        rows = rows.sample()
        likelihood = NORMAL
        if like:
            transform, likelihood = like.transform, like.likelihood
        elif encoding.link == IDENTITY:
            transform = TargetTransform.standardised(rows.y, rows.weight)
        else:
            pilot = PilotFit.fit(encoding.link, rows, list(encoding.inputs))
            transform, likelihood = pilot.likelihood.transform, pilot.likelihood
            rows = replace(rows, initial_prediction=pilot.predict(rows.x))

        inputs = rows.varying_inputs()
        rows = _rescale(rows, inputs, transform, likelihood)
        target, precision = likelihood.working_response(rows)
        marginals = [encoding.marginals[k] for k in inputs]
        screening, imputed_x = run_concurrently(
            partial(screen_effects, replace(rows, y=target, weight=precision), marginals),
            partial(impute_predictable, rows, [encoding.inputs[k] for k in inputs]),
        )
        validation = _rescale(validation.sample(LIMITS.scoring_rows), inputs, transform, likelihood)
        known_values = [rows.observed_values(k) for k in range(len(inputs))]
        return cls(
            encoding,
            inputs,
            rows,
            validation,
            transform,
            likelihood,
            max_order,
            known_values,
            screening,
            imputed_x,
        )

    @property
    def is_standardised(self) -> bool:
        """Whether it was posed for a product network."""
        return bool(self.known_values)

    @property
    def fit_order(self) -> int:
        """The most inputs in an interaction."""
        return min(self.max_order or len(self.inputs), len(self.inputs))

    @property
    def columns(self) -> list[Column]:
        """The columns of the problem's inputs."""
        return [self.encoding.inputs[k] for k in self.inputs]

    @property
    def marginals(self) -> list[Marginal]:
        """The distributions of the problem's inputs."""
        return [self.encoding.marginals[k] for k in self.inputs]

    @property
    def monotone(self) -> dict[int, int]:
        """The sign of each monotone effect, by the input's index in the problem."""
        return {self.inputs.index(k): sign for k, sign in self.encoding.monotone.items() if k in self.inputs}

    @property
    def n_knots(self) -> int:
        """The number of knots that the rows support, for each input."""
        return count_knots(self.columns, len(self.rows))

    def indices_of(self, inputs: Sequence[int]) -> list[int]:
        """Return where these inputs of the dataset stand in the problem."""
        return [self.inputs.index(k) for k in inputs]

    def rescale(self, rows: Rows) -> Rows:
        """Put other rows, as the encoding scales them, on the problem's scale."""
        return _rescale(rows, self.inputs, self.transform, self.likelihood)

    def monitoring(self, **splits: Rows) -> Self:
        """Return a copy whose learning curve has the errors of the training rows, and of these."""
        monitored = {name: self.rescale(rows).sample() for name, rows in splits.items()}
        return replace(self, monitored={"train": self.rows, **monitored})

    def with_uneven_noise(self, predicted: PerRow, *, needs_input: bool = False) -> Self:
        """Return a copy in which the noise is as uneven as the errors of these predictions.

        With `needs_input`, it stays even unless some input clearly sets it.
        """
        errors = self.likelihood.deviance_residuals(self.rows, predicted)
        scale = fit_noise_scale(predicted, errors, self.rows, self.columns)
        if needs_input and not any(factor.spread > _CLEAR_NOISE_SPREAD for factor in scale.factors):
            return self
        variance = scale(predicted, self.rows.x) ** 2
        relative = 1 + ENSEMBLE.heteroscedastic_share * (variance / variance.mean() - 1)
        return replace(self, rows=replace(self.rows, relative_variance=relative))

    def residuals(self, network: Predictor, rows: Rows) -> PerRow:
        """Return a network's deviance residuals at rows on the problem's scale."""
        return self.likelihood.deviance_residuals(rows, network.predict(rows.x))


def _rescale(rows: Rows, inputs: Subset, transform: TargetTransform, likelihood: Likelihood) -> Rows:
    y = rows.y if likelihood.iterative else transform.to_scaled(rows.y)
    return replace(rows, x=rows.x[:, inputs], y=y)


class History:
    """A learning curve in the making: the errors of a problem's monitored rows, step by step."""

    def __init__(self, problem: Problem) -> None:
        self.likelihood = problem.likelihood
        self.splits = {name: rows.sample(LIMITS.scoring_rows) for name, rows in problem.monitored.items()}
        self.started = time.perf_counter()
        self.points: list[dict[str, float]] = []

    def record(self, step: int, predictions: Mapping[str, PerRow]) -> None:
        """Add a step, given the predictions for each of `splits`."""
        errors = {
            f"{name}_rmse": rms(self.likelihood.deviance_residuals(rows, predictions[name]))
            for name, rows in self.splits.items()
        }
        self.points.append({"step": step, "seconds": time.perf_counter() - self.started, **errors})

    def predict(self, network: Predictor) -> dict[str, PerRow]:
        """Return a network's predictions for each of `splits`."""
        return {name: network.predict(rows.x) for name, rows in self.splits.items()}

    def to_frame(self) -> pd.DataFrame:
        """Return the curve as `TrainResult.history`."""
        return pd.DataFrame(self.points)


def rms(values: np.ndarray) -> float:
    """Return the root mean square."""
    return float(np.sqrt(np.mean(values**2)))
