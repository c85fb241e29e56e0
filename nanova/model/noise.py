"""How a model's only target scatters about its prediction: the noise, and the misfit that is no noise.

The held-out errors give the size and the shape of both. Rows `x` are in the user's units.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.protocols import PerRow, Points
from nanova.data.links import LOGIT
from nanova.inference.misfit import choose_steps, log_roughness
from nanova.inference.posterior import LEVEL, critical_value
from nanova.joint.quantile_map import QuantileMap
from nanova.model.model import Model

_NODES = np.linspace(-5, 5, 201)  # Normal scores of the noise, for its standard deviation.
_CHUNK_ROWS = 2048
_N_POINTS = 2048
# The tips of cones and cusps that no run hit stood up to 1.3 roughnesses and 50 RMSEs above their fits.
_PEAK_PER_ROUGHNESS = 1.5
_PEAK_PER_ERROR = 60
_MIN_BIN_ROWS = 10  # Behind a value that is named as the quietest or the noisiest.
_NOTABLE_RATIO = 1.5  # Of the scatter, as an input goes through its values.


def has_noise(model: Model) -> bool:
    """Tell whether a new measurement differs from the mean. A classifier's probability is that mean."""
    return model.link != LOGIT and not model.target.is_deterministic


def has_misfit(model: Model) -> bool:
    """Tell whether some of the error is known to be the model's own, and no noise."""
    posterior = model.component.posterior
    return model.target.is_deterministic or bool(posterior and posterior.misfit)


def add_noise(
    model: Model,
    x: Points,
    f: np.ndarray,
    probabilities: np.ndarray,
    size: np.ndarray | float = 1,
    shift: float = 0,
    outcome_map: QuantileMap | None = None,
) -> np.ndarray:
    """Return new targets in their units, for the network's values `f` and these quantiles of the noise.

    The arrays other than `x` have the rows on their last axis. On the scale of the intervals, the noise is
    multiplied by `size`, and moved by `shift`. The `outcome_map` applies before any rounding or clipping.
    """
    target = model.target
    if target.hurdle:
        y = target.hurdle.quantiles(
            target.to_predictions(f), model.component.to_scaled(x), probabilities, size
        )
        return np.where(y > 0, y.round().clip(1), 0) if target.support.is_integer else y
    centres, errors = _centres_and_errors(model, x, f, probabilities)
    noisy = model.link.from_interval_scale(centres + size * errors + shift)
    y = target.transform.to_units(noisy)
    return target.support.project(outcome_map.with_tails(y) if outcome_map else y)


def mean_keeping_shift(model: Model, x: Points, f: PerRow, probabilities: PerRow) -> float:
    """Find the `shift` with which the noise leaves the mean of a sample as it is."""
    link = model.link
    centres, errors = _centres_and_errors(model, x, f, probabilities)
    means = link.to_interval_scale(
        link.from_interval_scale(np.array([centres, centres + errors])).mean(axis=1)
    )
    return float(means[0] - means[1])


def _centres_and_errors(
    model: Model, x: Points, f: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The predictions and the noise, on the scale of the intervals."""
    component = model.component
    centres = model.link.to_interval_scale(model.link.inverse(f))
    std = component.posterior.noise**0.5 if component.posterior else 1
    return centres, std * model.target.calibration.error_quantiles(
        centres, component.to_scaled(x), probabilities
    )


def noise_sd(model: Model, x: Points) -> PerRow:
    """Compute the noise's standard deviation at each row, in the target's units."""
    from scipy.special import ndtr  # A prediction must not wait for SciPy.

    if not has_noise(model):
        mean = model.predict(x)[:, 0]
        return np.sqrt(mean * (1 - mean)) if model.link == LOGIT else np.zeros(len(x))
    masses = np.exp(-(_NODES**2) / 2)
    masses /= masses.sum()
    deviations = []
    for rows in np.split(x, range(_CHUNK_ROWS, len(x), _CHUNK_ROWS)):
        y = add_noise(model, rows, model.component.linear_predictor(rows, model.link), ndtr(_NODES)[:, None])
        deviations.append(np.sqrt(masses @ (y - masses @ y) ** 2))
    return np.concatenate(deviations)


def posterior_deviations(model: Model, x: Points) -> Float[np.ndarray, "rows draws"]:
    """Compute the draws less their mean, widened if the held-out errors were larger than expected."""
    component = model.component
    if not component.posterior:
        return np.zeros((len(x), 1))
    inflation = model.target.inflation(component.evaluate(x), component.to_scaled(x))
    return component.posterior_deviations(x) * inflation.clip(1)[:, None]


def misfit_std(model: Model, x: Points, level: float = LEVEL) -> PerRow:
    """Compute the size of the error that is known to be no noise, on the network's scale.

    That is all of a deterministic target's, and otherwise what exceeds the error where the network is smooth.
    The errors have long tails, so it is the size of a normal error that reaches as far at this `level`.
    """
    component, target = model.component, model.target
    if not has_misfit(model):
        return np.zeros(len(x))
    scaled = component.to_scaled(x)
    centres = model.link.to_interval_scale(model.link.inverse(component.evaluate(x)))
    reach = target.calibration.half_widths(centres, scaled, component.scaled.predictive_std(scaled), level)
    share = 1 if target.is_deterministic else np.sqrt(1 - component.scaled.misfit_factors(scaled) ** -2)
    return share * reach.max(axis=0) / critical_value(level)


def hidden_peak(model: Model, x: Points) -> PerRow:
    """Compute how high a sharp peak could be that the network has rounded off, on the network's scale.

    No run need lie near its tip, so no held-out error need show it. It is about as high as the network is
    rough there, unless the fit is so close that the function must be smooth.
    """
    if not has_misfit(model):
        return np.zeros(len(x))
    component = model.component
    roughness = np.exp(log_roughness(component.network, component.to_scaled(x), choose_steps(model.columns)))
    return np.minimum(_PEAK_PER_ROUGHNESS * roughness, _PEAK_PER_ERROR * model.typical_error)


def scatter_drivers(model: Model) -> pd.DataFrame:
    """Tabulate the inputs that clearly set the size of the noise, the strongest first.

    Returns
    -------
    A row for each `input`, with the values at which it is `quietest` and `noisiest`, and the noise's root
    mean square near each: `sd_quietest` and `sd_noisiest`.
    """
    hurdle = model.target.hurdle
    scales = [hurdle.ratio, hurdle.errors.noise_scale] if hurdle else [model.target.calibration.noise_scale]
    factors = {factor.input_index: factor for scale in scales for factor in scale.factors if has_noise(model)}
    columns = ["input", "quietest", "noisiest", "sd_quietest", "sd_noisiest"]
    if not factors:
        return pd.DataFrame(columns=columns)
    x = model.space.sample(_N_POINTS)
    variances = pd.Series(noise_sd(model, x) ** 2)
    rows = []
    for k, factor in factors.items():
        entry = model.inputs[k]
        nearest = np.abs(entry.to_scaled(x[:, k])[:, None] - factor.knots).argmin(axis=1)
        bins = variances.groupby(nearest)
        sizes = bins.mean()[bins.size() / _N_POINTS * model.space.n_rows >= _MIN_BIN_ROWS] ** 0.5
        if len(sizes) and min(factor.spread, sizes.max() / sizes.min()) >= _NOTABLE_RATIO:
            values = entry.scale.icdf(factor.knots[[sizes.idxmin(), sizes.idxmax()]])
            labels = [entry.column.levels[int(v)] if entry.column.levels else f"{v:.4g}" for v in values]
            rows.append((entry.column.name, *labels, sizes.min(), sizes.max()))
    table = pd.DataFrame(rows, columns=columns)
    return table.iloc[np.argsort(table.sd_quietest / table.sd_noisiest)].reset_index(drop=True)
