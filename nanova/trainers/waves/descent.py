"""Minibatch gradient descent for one net of wave units, in JAX and optax. It runs on a GPU if JAX has one.

The loss is the negative log posterior under normal priors on the weights, times the noise variance over the
rows:

    mean(precision · residual²) / 2 + penalty · noise · ‖weights‖² / 2

The noise is the running mean of the batches' squared residuals. So a noisy target is smoothed, and a target
without noise is not. Steps are taken in blocks of a fixed shape, so that all the folds and nets of a table,
and its final fit, share one compiled function.
"""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float, Int

from nanova.inference.likelihood import NORMAL, Bernoulli, GLMLikelihood, Multiplicative
from nanova.mixed.blocks import jax_settings, jit
from nanova.trainers.hyperparameters import WAVES
from nanova.trainers.problem import Problem
from nanova.trainers.waves.features import WaveFeatures
from nanova.trainers.waves.net import Array, Design, WaveNet

_ADAM = optax.scale_by_adam(b2=0.95)
_WARM_UP = 0.05  # The share of the steps over which the learning rate rises.
_PENALTY_RAMP = 0.5  # The same for the penalty. Early on, the misfit is no noise, and would kill the units.
_NOISE_RATE = 0.02  # How far the running noise moves toward each batch's.
_DROPOUT_ROWS = 1024  # Each batch takes a random stretch of these masks, which is quicker than drawing one.
_SINE = (32.767405, -74.470229, 81.365376, -41.331116, 6.283054)  # Of the odd powers of a turn, from the 9th.
_MAX_LOG = 15  # Of a mean under the log link, beside a typical one. It keeps the gradients finite.


class Parameters(NamedTuple):
    """What is trained. `to_net` says how these give a `WaveNet`."""

    offset: Float[Array, ""]
    additive: Float[Array, " features"]
    amplitude: Float[Array, " units"]
    bias: Float[Array, " units"]
    phase: Float[Array, "features units"]
    envelope: Float[Array, "hats units"]
    log_scale: Float[Array, " inputs"]


# Each parameter's share of the penalty and of the weight decay.
_SHRINKAGE = Parameters(0.0, 1.0, 1.0, 0.0, 1.0, WAVES.envelope_shrinkage, 1.0)


class Layout(NamedTuple):
    """What stays the same from step to step.

    Attributes
    ----------
    input_of_feature, input_of_hat
        As in `WaveFeatures`.
    smoothing
        For each continuous input, the map from its parameters in an envelope to v at its hats.
    allowed
        1 where a unit may depend on an input, and else 0.
    dropout
        Factors on the units, for many rows.
    """

    input_of_feature: Int[Array, " features"]
    input_of_hat: Int[Array, " hats"]
    smoothing: Float[Array, "continuous hats_each hats_each"]
    allowed: Float[Array, "inputs units"]
    dropout: Float[Array, "masks units"]


class State(NamedTuple):
    """A net in training."""

    parameters: Parameters
    moments: optax.OptState
    noise: Float[Array, ""]
    layout: Layout


class Batches(NamedTuple):
    """A block of steps. `progress` is the share of the training that each of them completes."""

    design: Design
    target: Float[Array, "steps rows"]
    precision: Float[Array, "steps rows"]
    progress: Float[Array, " steps"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Loss:
    """A likelihood and a prior, as numbers that a compiled step takes.

    Attributes
    ----------
    likelihood
        Its name. Each kind is compiled apart.
    penalties
        The penalty on each kind of parameter, for a noise variance of 1.
    min_noise
        The least noise variance that multiplies them.
    shift, scale, knee, mean_curvature
        Those of a `GLMLikelihood`.
    """

    likelihood: str = field(metadata={"static": True})
    penalties: Parameters
    min_noise: float
    shift: float = 0.0
    scale: float = 1.0
    knee: float = 0.0
    mean_curvature: float = 1.0

    @classmethod
    def from_problem(cls, problem: Problem, tightness: float) -> Self:
        """Take a problem's likelihood. The amplitudes are spared the `tightness`, or units would die."""
        likelihood = problem.likelihood
        penalty = WAVES.penalty / len(problem.rows)
        penalties = Parameters(*(penalty * tightness * share for share in _SHRINKAGE))._replace(
            amplitude=penalty
        )
        loss = cls(likelihood.name, penalties, likelihood.known_noise or likelihood.min_noise)
        if not isinstance(likelihood, GLMLikelihood):
            return loss
        knee = likelihood.knee if isinstance(likelihood, Multiplicative) else 0.0
        return replace(
            loss, **vars(likelihood.transform), knee=knee, mean_curvature=likelihood.mean_curvature
        )

    def residuals(self, f: Array, target: Array) -> Array:
        """Return the derivative in f of half the squared `Likelihood.deviance_residuals`."""
        eta = self.shift + self.scale * f
        if self.likelihood == Bernoulli.name:
            score = target - jax.nn.sigmoid(eta)
        elif self.likelihood == Multiplicative.name:
            mean = jnp.exp(eta.clip(self.shift - _MAX_LOG, self.shift + _MAX_LOG))
            score = (target - mean) / (mean + self.knee)
        else:
            assert self.likelihood == NORMAL.name, f"The likelihood {self.likelihood} needs a score here."
            score = target - eta
        return -score / (self.mean_curvature * self.scale)


def initial_parameters(features: WaveFeatures, n_units: int, rng: np.random.Generator) -> Parameters:
    """Draw the parameters of a new net."""
    n_features = len(features.input_of_feature)
    return Parameters(
        offset=np.zeros(()),
        additive=np.zeros(n_features),
        amplitude=rng.normal(0, 0.1, n_units),
        bias=rng.uniform(0, 2 * np.pi, n_units),
        phase=rng.normal(0, 0.3, (n_features, n_units)),
        envelope=rng.normal(0, 0.5, (len(features.input_of_hat), n_units)),
        log_scale=np.zeros(len(features.tables)),
    )


def initial_state(
    parameters: Parameters,
    features: WaveFeatures,
    dropout: float,
    rng: np.random.Generator,
    allowed: Bool[np.ndarray, "inputs units"] | bool,
) -> State:
    """Start training from these parameters, with this `dropout`, and with the `allowed` inputs alone."""
    n_units = len(parameters.bias)
    degree = np.arange(WAVES.n_hats)
    sizes = np.r_[1, 1.5 * degree[1:] ** -WAVES.cosine_decay]
    cosines = sizes * np.cos(np.pi * np.outer(np.linspace(0, 1, WAVES.n_hats), degree))
    layout = Layout(
        features.input_of_feature,
        features.input_of_hat,
        np.tile(cosines, (len(features.whitening), 1, 1)),
        allowed * np.ones((len(features.tables), n_units)),
        (rng.random((_DROPOUT_ROWS, n_units)) >= dropout) / (1 - dropout),
    )
    zeros = jax.tree.map(np.zeros_like, parameters)
    moments = optax.ScaleByAdamState(np.zeros((), int), zeros, zeros)  # `init` would compile each array.
    return _in_32_bits(State(parameters, moments, np.ones(()), layout))


def take_steps(state: State, batches: Batches, loss: Loss, rng: np.random.Generator) -> tuple[State, WaveNet]:
    """Take a block of steps. Return the new state, and its net in NumPy."""
    n_steps, batch_rows = batches.target.shape
    first_masks = rng.integers(_DROPOUT_ROWS - batch_rows, size=n_steps)
    with jax_settings():
        state, net = _take_steps(state, *_in_32_bits((batches, first_masks, loss)))
        return state, jax.device_get(net)


def to_net(parameters: Parameters, layout: Layout) -> WaveNet:
    """Return the weights that the parameters stand for.

    Each input has a learned scale, which all the units share, so that they soon ignore one without effect.
    """
    offset, additive, amplitude, bias, phase, envelope, log_scale = parameters
    n_inputs, n_units = layout.allowed.shape
    scale = jnp.exp(WAVES.scale_rate * log_scale)[:, None] * layout.allowed
    n_continuous, n_hats, _ = layout.smoothing.shape
    smooth, discrete = jnp.split(envelope, [n_continuous * n_hats])
    smooth = layout.smoothing @ smooth.reshape(n_continuous, n_hats, n_units)
    v = jnp.concatenate([smooth.reshape(-1, n_units), discrete]) * scale[layout.input_of_hat]
    amplitude = WAVES.amplitude_scale / n_units**0.5 * amplitude
    return WaveNet(offset, additive, amplitude, bias, phase * scale[layout.input_of_feature], v**2 / n_inputs)


@jit
def _take_steps(state: State, batches: Batches, first_masks: Array, loss: Loss) -> tuple[State, WaveNet]:
    layout = state.layout

    def step(carry: tuple, inputs: tuple[Batches, Array]) -> tuple[tuple, None]:
        parameters, moments, noise = carry
        (design, target, precision, progress), first_mask = inputs
        kept = jax.lax.dynamic_slice_in_dim(layout.dropout, first_mask, len(target))

        def predict(parameters: Parameters) -> Array:
            net = to_net(parameters, layout)
            return net.combine(design, kept * net.waves(design, _cos))

        f, backward = jax.vjp(predict, parameters)
        residual = loss.residuals(f, target)
        (gradient,) = backward(precision * residual / len(target))
        noise += _NOISE_RATE * (jnp.maximum(jnp.mean(precision * residual**2), loss.min_noise) - noise)

        strength = noise * jnp.minimum(progress / _PENALTY_RAMP, 1)
        gradient = optax.tree.add_scale(gradient, strength, optax.tree.mul(loss.penalties, parameters))
        direction, moments = _ADAM.update(gradient, moments)
        direction = optax.tree.add_scale(
            direction, WAVES.weight_decay, optax.tree.mul(_SHRINKAGE, parameters)
        )
        rate = WAVES.learning_rate * jnp.minimum(progress / _WARM_UP, 1) * (1 + _cos(np.pi * progress)) / 2
        return (optax.tree.add_scale(parameters, -rate, direction), moments, noise), None

    (parameters, moments, noise), _ = jax.lax.scan(step, state[:3], (batches, first_masks))
    return State(parameters, moments, noise, layout), to_net(parameters, layout)


def _sin(angle: Array) -> Array:
    """A polynomial that is within 1e-5 of the sine. XLA's own is many times slower on a CPU."""
    turns = angle / (2 * np.pi)
    turns -= jnp.round(turns)
    return turns * reduce(lambda total, coefficient: total * turns**2 + coefficient, _SINE)


@jax.custom_jvp
def _cos(angle: Array) -> Array:
    return _sin(angle + np.pi / 2)


_cos.defjvps(lambda tangent, _, angle: -_sin(angle) * tangent)


def _in_32_bits(tree: Array) -> Array:
    def convert(value: Array) -> np.ndarray:
        array = np.asarray(value)
        return array.astype(np.int32 if array.dtype.kind == "i" else np.float32, copy=False)

    return jax.tree.map(convert, tree)
