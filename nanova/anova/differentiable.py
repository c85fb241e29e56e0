"""The paper's network, its terms and their variances as pure JAX functions, in the data's units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jaxtyping import Array, ArrayLike, Float
from scipy.stats import qmc

from nanova.anova.decomposition import grid_points
from nanova.anova.quadrature import inclusion_exclusion, term_variance
from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.base.user_code import Function, blame
from nanova.data.column import UnivariateDistribution
from nanova.data.marginals import Quantiles, Range
from nanova.data.target_scale import TargetTransform
from nanova.io.names import resolve_name
from nanova.mixed.blocks import chunk_limit, plain_jax
from nanova.mixed.layers import Dense
from nanova.mixed.network import MixedNetwork
from nanova.mixed.objective import flatten
from nanova.mixed.sine import SineNetwork

Network = MixedNetwork | SineNetwork
Params = tuple[Dense, ...]

_NODES_BY_ORDER = {1: 48, 2: 32, 3: 16}  # Of a Gauss–Legendre grid, along each of a term's inputs.
_MAX_GRID_POINTS = 10_000
_LOG2_SOBOL_POINTS = 12
_ROUNDING = 1e-6
_MIN_KNOTS_OF_SMOOTH_CDF = 1000  # A declared distribution has more, and an empirical one far fewer.


@dataclass(frozen=True, eq=False)
class Differentiable:
    """A fitted network as pure functions of its parameters, for `jax.jit`, `jax.grad` and `jax.vmap`.

    Rows `x` have shape (n, K), with the inputs in the order of `names`, or are one row. They and the results
    are in the data's units. Beyond an input's range the functions are constant, as the fitted model is.

    Attributes
    ----------
    network, names
        The network, and its inputs' names.
    scales, transform, floor
        The maps from the inputs to the unit box and from the network to the target, and a lower bound on it.

    Examples
    --------
    >>> net = fit.differentiable()
    >>> gradient = jax.grad(net.variance)(net.params, ["a", "c"])
    """

    network: Network
    names: Sequence[str]
    scales: Sequence[UnivariateDistribution]
    transform: TargetTransform
    floor: float | None = None

    @property
    def params(self) -> Params:
        """The fitted parameters, as a pytree: for each layer, a named tuple of its `weight` and `bias`."""
        return jax.tree.map(jnp.asarray, self.network.layers)

    def predict(self, params: Params, x: Float[ArrayLike, "rows inputs"]) -> Float[Array, " rows"]:
        """Return the prediction at each row."""

        def predict(params: Params, x: Array) -> Array:
            f = self._integral(params, self._to_unit_box(x), tuple(range(len(self.names))))
            y = self.transform.shift + self.transform.scale * f
            return y if self.floor is None else jnp.maximum(y, self.floor)

        return self._at_rows(predict, params, x)

    def term(
        self, params: Params, x: Float[ArrayLike, "rows inputs"], inputs: Sequence[str]
    ) -> Float[Array, " rows"]:
        """Return the ANOVA term of these inputs at each row. That of no input is the mean prediction."""
        subset = self._subset(inputs)

        def term(params: Params, x: Array) -> Array:
            f = self._term(params, self._to_unit_box(x), subset)
            return self.transform.scale * f + (0 if subset else self.transform.shift)

        return self._at_rows(term, params, x)

    def variance(self, params: Params, inputs: Sequence[str]) -> Float[Array, ""]:
        """Return the variance of the term of these inputs, in the target's units squared.

        It is integrated on a grid if the inputs are few, and else at fixed Sobol' points.
        """
        subset = self._subset(inputs)
        n_nodes = _NODES_BY_ORDER.get(len(subset), _NODES_BY_ORDER[1])
        rules = [self.network.rule(k, n_nodes) for k in subset]

        def on_grid(params: Params) -> Array:
            u = grid_points(len(self.names), subset, [rule.values for rule in rules])
            return term_variance(
                self._integral(params, np.nan_to_num(u), subset), [rule.masses for rule in rules]
            )

        def at_sobol_points(params: Params) -> Array:
            probabilities = qmc.Sobol(len(subset), rng=0).random_base2(_LOG2_SOBOL_POINTS)
            u = np.zeros((len(probabilities), len(self.names)))
            u[:, subset] = np.column_stack(
                [rule.icdf(p) for rule, p in zip(rules, probabilities.T, strict=True)]
            )
            return jnp.mean(self._term(params, u, subset) ** 2)

        if not subset:
            return jnp.zeros(())
        integrate = (
            on_grid if math.prod(len(rule.values) for rule in rules) <= _MAX_GRID_POINTS else at_sobol_points
        )
        return _in_float64(lambda params: self.transform.scale**2 * integrate(params), params)

    def _term(self, params: Params, u: Any, subset: Subset) -> Array:
        return inclusion_exclusion(partial(self._integral, params, u), subset)

    def _integral(self, params: Params, u: Any, subset: Subset) -> Array:
        """Every result is made from this: I_S, at rows of the unit box."""
        with plain_jax(True):
            return _integral(replace(self.network, layers=params), u[:, np.array(subset, int)], subset)

    def _subset(self, inputs: Sequence[str]) -> Subset:
        names = [inputs] if isinstance(inputs, str) else inputs
        return tuple(sorted({self.names.index(resolve_name(name, self.names, "input")) for name in names}))

    def _at_rows(self, function: Callable[[Params, Array], Array], params: Params, x: Any) -> Array:
        if hasattr(x, "columns") and set(self.names) <= set(x.columns):
            x = x[list(self.names)]
        x = x if isinstance(x, jax.Array) else np.asarray(x, float)
        if x.ndim > 2 or x.shape[-1:] != (len(self.names),):
            raise InputError(
                f"x has the shape {x.shape}. It needs a row for each point, of {list(self.names)}."
            )
        return _in_float64(function, params, x.reshape(-1, len(self.names))).reshape(x.shape[:-1])

    def _to_unit_box(self, x: Array) -> Array:
        return jnp.column_stack([_cdf(scale, x[:, k]) for k, scale in enumerate(self.scales)])


def _cdf(scale: UnivariateDistribution, x: Float[Array, " rows"]) -> Float[Array, " rows"]:
    if isinstance(scale, Range):
        scale = Quantiles(np.arange(2.0), scale.icdf(np.arange(2.0)))
    table = scale if isinstance(scale, Quantiles) else Quantiles.from_distribution(scale)
    # A value at an end of the range has the slope from inside, even if rounding has put it just beyond.
    at = jax.lax.stop_gradient(x)
    inside = at.clip(table.values[0], table.values[-1])
    x = jnp.where(abs(inside - at) < _ROUNDING * np.ptp(table.values), inside + (x - at), x)
    u = jnp.interp(x, table.values, table.probabilities)
    if len(table.values) < _MIN_KNOTS_OF_SMOOTH_CDF:
        return u
    # This polyline stands for a smooth CDF. A term that is zero, with zero slope, adds that one's curvature.
    values, kept = np.unique(table.values, return_index=True)
    curvature = np.gradient(np.gradient(table.probabilities[kept], values), values)
    return u + jnp.interp(at, values, curvature, left=0, right=0) * (x - jax.lax.stop_gradient(x)) ** 2 / 2


@partial(jax.jit, static_argnums=2)
def _integral(network: Network, u: Float[Array, "rows kept"], subset: Subset) -> Float[Array, " rows"]:
    """Many rows go in chunks, which a gradient computes again, so that their jets need not all be held."""
    limit = chunk_limit(network.numbers_per_row)
    if len(u) <= limit:
        return network.traced_integral(u, subset)
    of_row = jax.checkpoint(lambda row: network.traced_integral(row[None], subset)[0])
    return jax.lax.map(of_row, u, batch_size=limit)


def _in_float64(function: Callable[..., Array], *arguments: Any) -> Array:
    """Compute in float64 even if JAX is set to float32, in which a corner sum may lose all its digits.

    JAX would transpose and batch outside any `with` block of ours, so both get rules of their own.
    """
    if jnp.result_type(float) == jnp.float64:
        return function(*_cast(arguments, jnp.float64))
    return _with_gradient(function)(*_cast(arguments, jnp.float32))


def _with_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `_rounded(function)`, with a reverse mode of the same kind, to any order."""

    def pull_back(arguments: Any, cotangent: Any) -> Any:
        return jax.vjp(function, *arguments)[1](cotangent)

    rounded = jax.custom_vjp(_rounded(function))
    rounded.defvjp(lambda *inputs: (rounded(*inputs), inputs), lambda *both: _with_gradient(pull_back)(*both))
    return rounded


def _rounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function with arguments and results in float32, and all else in float64."""

    def inside(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return _cast(function(*_cast(arguments, jnp.float64)), jnp.float32)

    def batch(size: int, is_batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(is_batched))
        results = _rounded(jax.vmap(function, axes, axis_size=size))(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    batchable = custom_vmap(jax.jit(inside))
    batchable.def_vmap(batch)
    return lambda *arguments: batchable(*arguments)


def _cast(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)


@dataclass(frozen=True, eq=False)
class _Linearised(Differentiable):
    """The same functions, with each integral replaced by its tangent at the parameters `around`."""

    around: Params = ()

    def _integral(self, params: Params, u: Any, subset: Subset) -> Array:
        exact = super()._integral
        of_row = jax.value_and_grad(lambda params, row: exact(params, row[None], subset)[0])
        with plain_jax(True):
            limit = chunk_limit(self.network.numbers_per_row)
        values, slopes = jax.lax.map(partial(of_row, self.around), jnp.asarray(u), batch_size=limit)
        change = flatten(params, jnp) - flatten(self.around, jnp)
        return values + jax.vmap(partial(flatten, xp=jnp))(slopes) @ change


@dataclass(frozen=True, eq=False)
class UserPenalty:
    """The user's `function(net, params)`, as a term of the loss.

    It joins the mean squared error in the target's units. The loss is on the network's scale, so both are
    divided by the square of that.
    """

    function: Function
    net: Differentiable

    def traced(self, network: Any) -> Float[Array, ""]:
        """Return its value for a network, inside a JAX computation."""
        return self._evaluate(replace(self.net, network=network))

    def linearised(self, network: Any, around: Any) -> Float[Array, ""]:
        """Return its value if the integrals were linear in the parameters, as they are near `around`."""
        return self._evaluate(_Linearised(**vars(self.net) | {"network": network, "around": around.layers}))

    def _evaluate(self, net: Differentiable) -> Float[Array, ""]:
        with blame(f"The penalty {self.function}"):
            value = jnp.asarray(self.function.callable(net, net.params), float)
        if value.size != 1:
            raise InputError(
                f"The penalty {self.function} must return one number, not the shape {value.shape}."
            )
        return value.reshape(()) / self.net.transform.scale**2
