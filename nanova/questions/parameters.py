"""Calibrate a model: find the posterior of some inputs, the parameters, from measurements of its targets.

The prior is the parameters' declared distribution, or else uniform. For each target, with m the prediction,

    measurements ~ N(m(settings, parameters), σ² I + λ² C)

C is the covariance of the model's own errors at the measured settings. They are alike at nearby settings, so
more measurements do not average them out (Kennedy & O'Hagan 2001). C is averaged over the parameters: first
over their prior, and then over the posterior that this gives. λ allows for its size being uncertain.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads its modules on first use.
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points, RowMask, Subset
from nanova.data.conditions import as_list
from nanova.data.parsing.targets import parse_target_values
from nanova.inference.posterior import LEVEL, PAIRED_DRAWS, critical_value, thin_draws
from nanova.inference.tempering import Particles, sample_posterior
from nanova.io.names import resolve_input_index, resolve_name
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import OUTSIDE, UNSEEN, MatchedRows, match_targets
from nanova.model.noise import posterior_deviations
from nanova.questions.conditions import under
from nanova.questions.parameter_checks import check_ends, check_outlier, check_residuals, check_separation

MAX_VALUES = 2000  # Measured, over all targets.
_MAX_PARAMETERS = 20
_PARTICLES = (256, 768)  # In the two passes.
_N_AVERAGED = 16  # Values of the parameters, for C.
_SCALE_SD = 0.4  # Of log λ.
# The median of an unknown σ over the target's spread, and the standard deviation of its logarithm.
_NOISE_PRIOR = (0.05, 2.0)
_SMOOTH_SHARE = 0.7  # Of the error that the posterior's draws do not show. The rest is independent.
_SMOOTH_LENGTH = 0.4  # As a share of each input's range.


class Posterior(NamedTuple):
    """The result: a `table` by parameter, `samples` of them, the `noise_sd` by target, and `warnings`."""

    table: pd.DataFrame
    samples: pd.DataFrame
    noise_sd: dict[str, float]
    warnings: list[Diagnostic]


@dataclass(frozen=True)
class _Series:
    """The measurements of one target, or of a whole curve.

    Attributes
    ----------
    model
        That part of the model.
    x
        The settings. The parameters' columns are ignored.
    y
        By row and target. NaN was not measured.
    noise_sd
        If it is known.
    """

    model: Model
    x: Points
    y: Float[np.ndarray, "rows targets"]
    noise_sd: float | None

    @property
    def is_measured(self) -> RowMask:
        return np.isfinite(self.y)

    def residuals(self, parameters: Subset, values: Points) -> Float[np.ndarray, "particles values"]:
        predicted = self.model.predict(self._rows(parameters, values)).reshape(len(values), *self.y.shape)
        return (self.y - predicted)[:, self.is_measured]

    def noise(self, scores: PerRow) -> PerRow:
        """σ, for these normal scores of it."""
        if self.noise_sd is not None:
            return np.full(len(scores), self.noise_sd)
        median, sd = _NOISE_PRIOR
        spread = self.model.predict(self.model.space.sample(256)).std(axis=0).mean()
        return median * spread * np.exp(sd * scores)

    def error_covariance(self, parameters: Subset, values: Points) -> Float[np.ndarray, "values values"]:
        """C: what the draws show, and as much more as the calibrated prediction intervals call for."""
        rows = self._rows(parameters, values)
        draws = []
        for single in self.model.each_target():
            f, deviations = single.component.evaluate(rows)[:, None], posterior_deviations(single, rows)
            deviations = thin_draws(deviations, PAIRED_DRAWS if self.model.curve else deviations.shape[1])
            draws.append(single.target.to_predictions(f + deviations) - single.target.to_predictions(f))
        by_value = np.stack(draws, axis=1).reshape(len(values), *self.y.shape, -1)[:, self.is_measured]
        stacked = np.hstack(list(by_value))
        covariance = stacked @ stacked.T / stacked.shape[1]

        _, low, high = self.model.interval(rows, LEVEL)
        variances = ((high - low) / 2 / critical_value(LEVEL)).reshape(len(values), *self.y.shape) ** 2
        rest = np.sqrt((variances.mean(axis=0)[self.is_measured] - covariance.diagonal()).clip(0))
        positions = self.positions(parameters)
        squares = scipy.spatial.distance.cdist(positions, positions, "sqeuclidean")
        smooth = np.exp(-squares / _SMOOTH_LENGTH**2 / 2)
        alike = _SMOOTH_SHARE * smooth + (1 - _SMOOTH_SHARE) * (squares == 0)
        return covariance + np.outer(rest, rest) * alike

    def positions(self, parameters: Subset) -> Float[np.ndarray, "values coordinates"]:
        """Where each value was measured: its scaled settings, and its place along a curve."""
        rows, targets = np.nonzero(self.is_measured)
        scaled = np.delete(self.model.space.to_scaled(self.x), parameters, axis=1)
        return np.c_[scaled[rows], targets / self.y.shape[1]]

    def _rows(self, parameters: Subset, values: Points) -> Points:
        rows = np.tile(self.x, (len(values), 1))
        rows[:, parameters] = values.repeat(len(self.x), axis=0)
        return rows


@threadpool_limits.wrap(1)
def calibrate(model: Model, measurements: pd.DataFrame, parameters: Any, noise_sd: Any = None) -> Posterior:
    """Find the posterior of the parameters.

    Parameters
    ----------
    model
        A product model.
    measurements
        With a column for each other input that is not fixed, and for one or more targets.
    parameters
        The names of the unknown inputs. Each has one value in all the measurements.
    noise_sd
        Of a measurement: a number, or a dict of them by target. By default it is estimated.
    """
    indices = _resolve_parameters(model, parameters)
    model = _with_priors(model, indices)
    series, warnings = _read_measurements(model, measurements, indices, noise_sd)
    names = [model.names[k] for k in indices]
    rng = np.random.default_rng(0)

    # A particle has the parameters' normal scores, and then those of σ and λ for each series.
    def values_of(z: Particles) -> Points:
        return series[0].model.space.some_at_quantiles(indices, scipy.special.ndtr(z[:, : len(indices)]))

    def whiten(z: Particles) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each series, the residuals along the axes of C, and their variances."""
        values = values_of(z)
        for each, (sizes, axes), own in zip(
            series, spectra, np.hsplit(z[:, len(indices) :], len(series)), strict=True
        ):
            of_model = np.outer(np.exp(2 * _SCALE_SD * own[:, 1]), sizes.clip(1e-12 * sizes.max() + 1e-300))
            yield each.residuals(indices, values) @ axes, each.noise(own[:, 0])[:, None] ** 2 + of_model

    def log_likelihood(z: Particles) -> PerRow:
        return -np.sum([np.sum(r**2 / v + np.log(v), axis=1) for r, v in whiten(z)], axis=0) / 2

    z = rng.normal(size=(_N_AVERAGED, len(indices) + 2 * len(series)))
    for n_particles in _PARTICLES:
        some = values_of(rng.permutation(z)[:_N_AVERAGED])
        spectra = [np.linalg.eigh(each.error_covariance(indices, some)) for each in series]
        z = sample_posterior(log_likelihood, (n_particles, z.shape[1]), rng, 2 + len(indices))

    values = values_of(z)
    table = pd.DataFrame(
        np.quantile(values, [0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="inverted_cdf").T,
        pd.Index(names, name="parameter"),
        ["value", "low", "high"],
    )
    best = z[log_likelihood(z).argmax()][None]
    noise = {}
    for n, (each, (_, axes), (residuals, variances)) in enumerate(
        zip(series, spectra, whiten(best), strict=True)
    ):
        name = each.model.response.name
        noise[name] = float(np.median(each.noise(z[:, len(indices) + 2 * n])))
        whitening = axes.T / np.sqrt(variances.T)
        standardised = (residuals / np.sqrt(variances))[0]
        warnings += check_outlier(name, each.y[each.is_measured], each.residuals(indices, values_of(best))[0])
        warnings += check_residuals(
            name, standardised, whitening, each.positions(indices), is_noise_known=each.noise_sd is not None
        )
    warnings += check_ends(names, z[:, : len(indices)], [model.inputs[k].distribution for k in indices])
    warnings += check_separation(names, z[:, : len(indices)])
    return Posterior(table, pd.DataFrame(values, columns=names), noise, warnings)


def _resolve_parameters(model: Model, parameters: Any) -> Subset:
    if not model.components[0].posterior:
        raise InputError("Only model=product knows its own error, and so can be calibrated.")
    indices = tuple(dict.fromkeys(resolve_input_index(name, model.names) for name in as_list(parameters)))
    if not 1 <= len(indices) <= _MAX_PARAMETERS:
        raise InputError(
            f"Name from 1 to {_MAX_PARAMETERS} inputs as the parameters. It was given {len(indices)}."
        )
    for entry in (model.inputs[k] for k in indices):
        if entry.column.levels or entry.distribution.is_fixed:
            raise InputError(
                f"{entry.column.name!r} is categorical or fixed. A parameter is a number that may vary."
            )
    return indices


def _with_priors(model: Model, parameters: Subset) -> Model:
    """A parameter without a declared distribution may lie anywhere in its range, also between the rows."""
    uniform = {
        entry.column.name: (entry.distribution.low, entry.distribution.high)
        for entry in (model.inputs[k] for k in parameters)
        if entry.distribution.n_rows
    }
    return under(model, uniform) if uniform else model


def _read_measurements(
    model: Model, table: pd.DataFrame, parameters: Subset, noise_sd: Any
) -> tuple[list[_Series], list[Diagnostic]]:
    matched = MatchedRows.from_table(table, model.parts[0], model.target_names)
    x = matched.x.copy()
    for k, entry in enumerate(model.inputs):
        if k in parameters or (entry.distribution.is_fixed and not matched.headings[k]):
            x[:, k] = entry.distribution.low
            for flags in matched.flags.values():
                flags[:, k] = False
        elif not matched.headings[k]:
            raise InputError(
                f"The measurements lack the input {entry.column.name!r}. Add its column, fix it by a "
                "condition, or name it as a parameter."
            )
    warnings = list(matched.warnings(OUTSIDE, UNSEEN))
    is_complete = np.isfinite(x).all(axis=1)
    if not is_complete.all():
        message = (
            f"{np.sum(~is_complete)} of the {len(x)} measurements are left out, because an input is missing."
        )
        warnings.append(Diagnostic("missing_inputs", message))

    headings = match_targets(model.target_columns, model, list(table), matched.headings)
    noise = _resolve_noise(noise_sd, [part.response.name for part in model.parts])
    series = []
    for part in model.parts:
        y = np.full((len(x), len(part.targets)), np.nan)
        for t, column in enumerate(part.target_columns):
            if column.name in headings:
                y[:, t] = parse_target_values(table[headings[column.name]], column)
        rows = is_complete & np.isfinite(y).any(axis=1)
        if rows.any():
            series.append(_Series(part, x[rows], y[rows], noise.get(part.response.name)))
    _check_size(series, model, len(parameters))
    return series, warnings


def _resolve_noise(noise_sd: Any, names: Sequence[str]) -> dict[str, float]:
    if noise_sd is None:
        return {}
    by_name = noise_sd if isinstance(noise_sd, Mapping) else dict.fromkeys(names, noise_sd)
    if not all(isinstance(value, Real) and 0 <= float(value) < np.inf for value in by_name.values()):
        raise InputError(f"noise_sd={noise_sd!r} must be a number from 0 up, or a dict of them by target.")
    return {resolve_name(name, names, "target"): float(value) for name, value in by_name.items()}


def _check_size(series: Sequence[_Series], model: Model, n_parameters: int) -> None:
    n_values = sum(each.is_measured.sum() for each in series)
    if not n_values:
        raise InputError(f"No complete row has a measurement of a target, such as {model.target_names[0]!r}.")
    if n_values > MAX_VALUES:
        raise InputError(
            f"There are {n_values:,} measured values, and the limit is {MAX_VALUES:,}. Average repeats."
        )
    if any(each.model.link.name == "logit" for each in series):
        raise InputError("A target of two classes cannot be calibrated against. It must be a number.")
    if n_values <= n_parameters + 1 and any(each.noise_sd is None for each in series):
        raise InputError(f"{n_values} measured values are too few to show their own noise. Give noise_sd.")
