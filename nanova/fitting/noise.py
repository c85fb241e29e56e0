"""Tell what the held-out errors are: noise, the misfit of a function without any, or the scatter of zeros."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.links import IDENTITY, LOGIT
from nanova.data.rows import Rows
from nanova.data.screening.dependence import Dependence
from nanova.data.target_scale import TargetSupport
from nanova.fitting.out_of_fold import FoldFit, OutOfFold
from nanova.fitting.training import Trained
from nanova.inference.hurdle import Hurdle
from nanova.inference.misfit import Misfit, choose_steps, log_roughness
from nanova.inference.noise_scale import fit_noise_scale
from nanova.joint.quantile_map import QuantileMap
from nanova.model.input_distribution import latin_hypercube
from nanova.model.model import Model
from nanova.model.noise import add_noise, has_noise, mean_keeping_shift

_MIN_R2 = 0.8  # Of a fit whose errors may be all misfit, unless the user has said so.
_EXACT_R2 = 0.998  # A closer fit leaves next to no room for noise.
_LONG_TAIL_RATIO = 1.8  # The errors' root mean square over their median size. For normal ones it is 1.48.
_MIN_REPEATS = 3
_MAX_ROWS = 5000
# If there may be noise, errors are misfit if they grow this much with the roughness. The first
# limit is for when no input accounts for them as well.
_CLEAR_SPREAD = 7
_PLAIN_SPREAD = 30
# The comparison of simulated targets with the rows'.
_MIN_MAPPED_ROWS = 200
_N_SIMULATED = 8192
_COMPARED_LEVELS = np.array([0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98])
_SIGNIFICANT_Z = 3

DETERMINISTIC_NOTICE = Diagnostic(
    "exact_repeats",
    "Rows with the same inputs have exactly the same target, so it is taken as deterministic: the errors are "
    "the model's, and no noise. If those rows are copies of noisy measurements, delete them.",
)


def classify_errors(dataset: Dataset, trained: Trained, dependence: Dependence) -> tuple[Trained, bool]:
    """Return the fit with any misfit in its posterior, and whether its target is deterministic.

    Unless the user has said so, that is looked for only in a table that may be a simulator's: its inputs are
    declared, or are independent and complete.
    """
    if dataset.curve or dataset.table_positions is None:
        return trained, dataset.is_deterministic
    is_declared = all(column.distribution for column in dataset.inputs)
    may_be_simulated = is_declared or not (dependence.groups or np.isnan(trained.rows.x).any())
    is_deterministic = dataset.is_deterministic or (
        may_be_simulated and _repeats_agree(dataset, trained.out_of_fold)
    )
    if may_be_simulated or is_deterministic:
        trained = _with_misfit(trained, is_deterministic=is_deterministic)
    return trained, is_deterministic


def _repeats_agree(dataset: Dataset, oof: OutOfFold) -> bool:
    """Tell whether exact repeats show a closely fitted target to have no noise.

    A target with few distinct values may repeat by chance, and does not count. Nor does one whose errors
    look like normal noise, since its repeats may be copies that were pasted twice.
    """
    errors = np.abs(oof.predictions.errors)
    has_long_tails = np.sqrt(np.mean(errors**2)) > _LONG_TAIL_RATIO * np.median(errors)
    if dataset.link == LOGIT or oof.r2 < (_MIN_R2 if has_long_tails else _EXACT_R2):
        return False
    rows = dataset.rows.sample(20 * _MAX_ROWS)
    table = pd.DataFrame(rows.x)
    is_repeat = table.duplicated().to_numpy()
    if (is_repeat != table.assign(y=rows.y).duplicated()).any():
        return False
    values = rows.y[~is_repeat]
    n_repeats = is_repeat.sum() + dataset.n_merged
    return bool(n_repeats >= _MIN_REPEATS and len(np.unique(values)) > 0.9 * len(values))


def _with_misfit(trained: Trained, *, is_deterministic: bool) -> Trained:
    """Return the fit with a `Misfit` in its posterior, if its errors follow the network's roughness.

    The folds' standard deviations then have it too, so that the intervals are calibrated with it.
    """
    oof, encoding, posterior = trained.out_of_fold, trained.splits.encoding, trained.result.uncertainty
    may_be_misfit = oof.r2 > _MIN_R2 and len(oof.rows) <= _MAX_ROWS and not oof.rows.is_grouped
    if not posterior or encoding.link == LOGIT or not (is_deterministic or may_be_misfit):
        return trained
    steps = choose_steps(encoding.inputs)
    roughness = oof.pool(lambda fit: log_roughness(fit.result.network, fit.test.x, steps))
    rows, predicted, std = oof.unfloored.to_interval_scale(encoding.link)
    errors = (rows.y - predicted) / std

    # The roughness is offered to the noise's scale as if it were an input: first alone, and then beside them.
    column = Column("roughness")
    is_noise_free = is_deterministic or oof.r2 > _EXACT_R2
    competing = 0 * predicted if is_noise_free else predicted
    alone = fit_noise_scale(competing, errors, replace(rows, x=roughness[:, None]), [column]).factors
    if not alone:
        return trained
    misfit = Misfit.from_factor(steps, alone[0])
    if not is_noise_free and misfit.factor.spread < _PLAIN_SPREAD:
        beside = replace(rows, x=np.c_[roughness, rows.x])
        chosen = fit_noise_scale(predicted, errors, beside, [column, *encoding.inputs]).factors
        roughness_comes_first = bool(chosen) and chosen[0].input_index == 0
        if not (roughness_comes_first and misfit.factor.spread >= _CLEAR_SPREAD):
            return trained

    def widened(fits: Sequence[FoldFit]) -> list[FoldFit]:
        return [replace(fit, std=fit.std * misfit(fit.result.network, fit.test.x)) for fit in fits]

    return replace(
        trained,
        result=replace(trained.result, uncertainty=replace(posterior, misfit=misfit)),
        out_of_fold=OutOfFold.collect(widened(oof.fits), oof.population),
        validated=widened(trained.validated),
    )


def fit_hurdle(oof: OutOfFold) -> Hurdle | None:
    """Fit the noise of a target that is often exactly zero, if it is one."""
    encoding = oof.encoding
    if encoding.link == LOGIT or (encoding.link == IDENTITY and encoding.floor != 0):
        return None
    rows, predicted, _ = oof.predictions
    to_units = encoding.transform.to_units
    return Hurdle.fit(replace(rows, y=to_units(rows.y)), to_units(predicted), encoding.inputs)


def with_outcome_map(model: Model, rows: Rows) -> Model:
    """Return the model with an `outcome_map`, if its simulated targets clearly spread unlike the rows'.

    The noise has one shape at every prediction, which a target that is capped, for one, does not have. The
    `rows` are scaled, and must be a sample of the inputs' distribution.
    """
    if len(rows) < _MIN_MAPPED_ROWS or not has_noise(model) or model.target.hurdle:
        return model
    probabilities = latin_hypercube(_N_SIMULATED, len(model.inputs) + 1)
    x = model.space.at_quantiles(probabilities[:, :-1])
    f, p = model.component.evaluate_matched(x), probabilities[:, -1]
    # A map cannot part equal values, so it starts from those that are neither rounded nor clipped.
    unrestricted = replace(model, targets=(replace(model.target, support=TargetSupport()),))
    raw = add_noise(unrestricted, x, f, p, shift=mean_keeping_shift(model, x, f, p))
    simulated = model.target.support.project(raw)
    observed = model.target.transform.to_units(rows.sample(_MAX_ROWS).y)

    limits = np.quantile(observed, _COMPARED_LEVELS) + 1e-9 * np.ptp(observed) * np.array([[-1], [1]])
    shares = np.array([np.sort(y).searchsorted(limits) / len(y) for y in (simulated, observed)])
    variance = _COMPARED_LEVELS * (1 - _COMPARED_LEVELS) * (1 / len(observed) + 1 / len(simulated))
    if np.max(np.abs(shares[0] - shares[1]) / np.sqrt(variance)) < _SIGNIFICANT_Z:
        return model
    return replace(model, targets=(replace(model.target, outcome_map=QuantileMap.between(raw, observed)),))
