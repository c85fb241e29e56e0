"""The product network: f(x) = offset + Σ_k a_k(x_k) + Σ_r Π_k g_kr(x_k).

It is the mixed derivative of NN = Σ_r Π_k G_kr(x_k) with G′ = g, so it is still Neural-ANOVA. But its corner
sum factorises: integrating input k out replaces g_kr by its mean, under any distribution. Each a_k is a unit
whose other factors are one. Everything here is NumPy, so that a trained network predicts without JAX.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.base.protocols import Points, Subset
from nanova.data.target_scale import TargetTransform
from nanova.product import truncated_polynomial
from nanova.product.bases import Axis, Polyline, QuadratureRule
from nanova.product.expansion import Expansion

CHUNK_NUMBERS = 2**21


class Weights(NamedTuple):
    """The weights of several fits, the members. g_kr = constant[k, r] + Σ_b φ_b(x_k) · varying[k][b, r]."""

    offset: Float[np.ndarray, " members"]
    additive: tuple[Float[np.ndarray, "size members"], ...]  # a_k in its basis, with mean zero.
    constant: Float[np.ndarray, "interacting members rank"]
    varying: tuple[Float[np.ndarray, "features members rank"], ...]

    def other_constants(self, places: int | Subset) -> Float[np.ndarray, "members rank"]:
        """The product of the constants, but for those at these places among the interacting inputs."""
        return np.delete(self.constant, places, axis=0).prod(axis=0)


@dataclass(frozen=True)
class ProductNetwork:
    """The mean of its members, which is again a product network."""

    axes: tuple[Axis, ...]
    interacting: Subset  # The inputs that enter the products.
    fit_order: int  # The products' terms of more inputs are left out.
    weights: Weights

    obstacle = None  # With `integral`, this lets a test decompose it by quadrature too.

    @property
    def n_inputs(self) -> int:
        return len(self.axes)

    @property
    def n_draws(self) -> int:
        return len(self.weights.offset)

    @property
    def rank(self) -> int:
        """The number of products in each member."""
        return self.weights.constant.shape[-1]

    @property
    def n_parameters(self) -> int:
        offset, additive, constant, varying = self.weights
        return sum(array.size for array in (offset, *additive, constant, *varying))

    def draw(self, number: int) -> Self:
        (offset, additive, constant, varying), chosen = self.weights, slice(number, number + 1)
        additive, varying = (tuple(array[:, chosen] for array in arrays) for arrays in (additive, varying))
        return replace(self, weights=Weights(offset[chosen], additive, constant[:, chosen], varying))

    def in_units(self, transform: TargetTransform) -> Self:
        """The network that predicts `transform.in_units(f)`."""
        shift, scale = transform.shift, transform.scale
        offset, additive, constant, varying = self.weights
        factors = np.r_[scale, np.ones(len(constant))][: len(constant)]
        times = partial(np.multiply, order="C")  # As in a file, so that sums round alike after a load.
        additive, varying = tuple(times(scale, a) for a in additive), tuple(map(times, factors, varying))
        weights = Weights(shift + scale * offset, additive, times(factors[:, None, None], constant), varying)
        return replace(self, weights=weights)

    def with_products(
        self,
        constant: np.ndarray,
        varying: tuple[np.ndarray, ...],
        means: np.ndarray,
        effects: Sequence[np.ndarray],
    ) -> Self:
        """The network with other products, and an additive part that makes up these means and main
        effects."""
        nothing = tuple(0 * effect for effect in effects)
        bare = replace(self, weights=Weights(0 * means, nothing, constant, varying))
        curves = tuple(map(np.subtract, effects, bare.main_effects))
        return replace(self, weights=Weights(means - bare.means, curves, constant, varying))

    def embed(self, used: Subset, n_inputs: int) -> Self:
        """The same network, with its inputs at these places among more, which do nothing."""
        idle = Axis(Polyline(np.arange(2.0)), QuadratureRule(np.zeros(1), np.ones(1)), np.zeros((2, 1)))
        axes, additive = [idle] * n_inputs, [np.zeros((2, self.n_draws))] * n_inputs
        for k, axis, curve in zip(used, self.axes, self.weights.additive, strict=True):
            axes[k], additive[k] = axis, curve
        interacting = tuple(used[k] for k in self.interacting)
        weights = self.weights._replace(additive=tuple(additive))
        return replace(self, axes=tuple(axes), interacting=interacting, weights=weights)

    def tie_inputs(self, group: Subset, x: Points) -> Self:
        """The network in which the group's values are drawn together, as one of these rows. One of its
        inputs becomes the row's number, and the others fall idle.

        If the order is capped, what two of them do together no longer interacts with any other input.
        """
        offset, additive, constant, varying = self.weights
        inside = [n for n, k in enumerate(self.interacting) if k in group]
        lead, number = self.interacting[inside[0]] if inside else group[0], np.arange(len(x), dtype=float)
        axis = Axis.from_distribution(
            QuadratureRule(number, np.full(len(x), 1 / len(x))), Polyline(number), np.eye(len(x))
        )
        curve = np.sum([self.axes[k].evaluate(x[:, k], additive[k]) for k in group], axis=0)
        constants, factors = constant.copy(), [block * (n not in inside) for n, block in enumerate(varying)]
        if inside:
            # Over the group: mean = Π m_k, whole = Π g_k, and single = Σ_k (g_k − m_k) · Π_{j≠k} m_j.
            mean, whole, single = np.ones(constant.shape[1:]), np.ones(1), np.zeros(1)
            for n, k in ((n, self.interacting[n]) for n in inside):
                deviation = np.tensordot(self.axes[k].features(x[:, k]), varying[n], 1)
                single = single * constant[n] + mean * deviation
                mean, whole = mean * constant[n], whole * (constant[n] + deviation)
            factor = whole if self.fit_order >= len(constant) else mean + single
            constants[inside] = 1
            curve = curve + ((whole - factor) * constants.prod(axis=0)).sum(axis=-1)
            constants[inside[0]], factors[inside[0]] = factor.mean(axis=0), factor
        curves = [axis.centred(curve) if k == lead else a * (k not in group) for k, a in enumerate(additive)]
        return replace(
            self,
            axes=tuple(axis if k == lead else old for k, old in enumerate(self.axes)),
            weights=Weights(offset + axis.mean(curve), tuple(curves), constants, tuple(factors)),
        )

    @cached_property
    def means(self) -> Float[np.ndarray, " members"]:
        return self.weights.offset + self.weights.constant.prod(axis=0).sum(axis=-1)

    @cached_property
    def main_effects(self) -> tuple[Float[np.ndarray, "size members"], ...]:
        """Each f_k in its basis: a_k, and what the products hold of x_k alone."""
        effects = list(self.weights.additive)
        for n, (k, varying) in enumerate(zip(self.interacting, self.weights.varying, strict=True)):
            effects[k] = effects[k] + self.axes[k].feature_coefficients @ (
                varying * self.weights.other_constants(n)
            ).sum(axis=-1)
        return tuple(effects)

    @cached_property
    def main_variances(self) -> Float[np.ndarray, " inputs"]:
        effects = (effect.mean(axis=1, keepdims=True) for effect in self.main_effects)
        return np.maximum(np.concatenate(list(map(Axis.variance, self.axes, effects))), 0)

    @cached_property
    def basis_coefficients(self) -> list[Float[np.ndarray, "size curves"]]:
        """The mean member's additive curve, and any features that products use, in each input's basis."""
        return [
            np.c_[additive.mean(axis=1), axis.feature_coefficients[:, : None if k in self.interacting else 0]]
            for k, (axis, additive) in enumerate(zip(self.axes, self.weights.additive, strict=True))
        ]

    def membership(self, subsets: Sequence[Subset]) -> Bool[np.ndarray, "subsets interacting"]:
        return np.array([[k in subset for k in self.interacting] for subset in subsets], bool)

    def covariances(self, left: slice, right: slice) -> Expansion:
        """The expansion whose terms are Cov(f_S, f′_S), for |S| > 1 and the sums f and f′ of these members.

        Its units are the pairs r, s. Their factors are E[g_kr] · E[g_ks] + t · Cov(g_kr, g_ks).
        """
        _, _, constant, varying = self.weights
        shape = len(constant), constant[:, left].shape[1] * constant[:, right].shape[1] * self.rank**2
        means = np.einsum("kmr,kns->kmrns", constant[:, left], constant[:, right])
        covariances = [
            np.tensordot(block[:, left], np.tensordot(self.axes[k].covariance, block[:, right], 1), (0, 0))
            for k, block in zip(self.interacting, varying, strict=True)
        ]
        return Expansion(means.reshape(shape), np.reshape(covariances, shape), self.fit_order)

    def predict(self, x: Points) -> Float[np.ndarray, " rows"]:
        """An input that is NaN is integrated out, here and below."""

        def total(rows: np.ndarray) -> np.ndarray:
            curves, products = self.parts(rows)
            return sum(curves, self.weights.offset.mean()) + products.total().mean(axis=1)

        return self.in_chunks(total, x)

    def parts(self, x: Points) -> tuple[list[Float[np.ndarray, " rows"]], Expansion]:
        """The mean member's additive curves, and every member's products."""
        values = list(map(Axis.evaluate, self.axes, x.T, self.basis_coefficients))
        additive = [curves[:, 0] for curves in values]
        return additive, self._products([values[k][:, 1:] for k in self.interacting], len(x))

    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows members"]:
        additive = sum(map(Axis.evaluate, self.axes, x.T, self.weights.additive))
        return self.weights.offset + additive + self._over_rows(Expansion.total, x)

    def integral(self, x: Points, subset: Subset) -> Float[np.ndarray, " rows"]:
        return self.predict(np.where(np.isin(range(self.n_inputs), subset), x, np.nan))

    def term(self, x: Points, subset: Subset) -> Float[np.ndarray, "rows members"]:
        """Each member's f_S."""
        match subset:
            case ():
                return np.tile(self.means, (len(x), 1))
            case (k,):
                return self.axes[k].evaluate(x[:, k], self.main_effects[k])
        if not set(subset) <= set(self.interacting):
            return np.zeros((len(x), self.n_draws))
        inside = self.membership([subset])
        return self._over_rows(lambda products: products.terms(inside)[0], x)

    def terms(self, x: Points, subsets: Sequence[Subset]) -> Float[np.ndarray, "rows terms"]:
        """The mean member's f_S, for each S."""
        inside = self.membership(subsets)
        orders = np.array(list(map(len, subsets)))
        inner = (orders > 2) & (inside.sum(axis=1) == orders)
        values, main_effects = np.zeros((len(x), len(subsets))), self._main_effects_at(x)
        if inner.any():
            values[:, inner] = self._over_rows(
                lambda products: products.terms(inside[inner]).mean(axis=-1).T, x, 1 + inner.sum() // 8
            )
        features = [self.axes[k].features(x[:, k]) for k in self.interacting]
        for n, subset in enumerate(subsets):
            if len(subset) < 2:
                values[:, n] = main_effects[:, subset[0]] if subset else self.means.mean()
            elif len(subset) == inside[n].sum() == 2 <= self.fit_order:
                j, k = map(self.interacting.index, subset)
                values[:, n] = (features[j] @ self._pair(j, k) * features[k]).sum(axis=1)
        return values

    def by_order(self, x: Points) -> Float[np.ndarray, "rows orders"]:
        """The sum of the terms of each order, from the mean up to the highest that was fitted."""
        sums = self._over_rows(lambda products: products.by_order().mean(axis=-1).T, x, self.fit_order)
        sums[:, 0], sums[:, 1] = self.means.mean(), self._main_effects_at(x).sum(axis=1)
        return sums

    def shap(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        """Each term, shared equally among its inputs."""
        shares, values = np.r_[0, 0, 1 / np.arange(2, self.fit_order + 1)], self._main_effects_at(x)
        values[:, self.interacting] += self._over_rows(
            lambda products: products.by_input(shares).mean(axis=-1).T, x, self.fit_order
        )
        return values

    def total_effects(self, x: Points, moved: Points | None = None) -> Float[np.ndarray, "rows inputs"]:
        """The sum of the terms that each input is in: what f loses when it is integrated out. With `moved`,
        each input in turn has its value from there."""

        def of_chunk(rows: np.ndarray) -> np.ndarray:
            curves, products = self.parts(rows[:, : self.n_inputs])
            curves, others = (curves, products) if moved is None else self.parts(rows[:, self.n_inputs :])
            values = np.column_stack(curves)
            values[:, self.interacting] += products.involving(others.varying).mean(axis=-1).T
            return values

        depth = 1 + truncated_polynomial.n_coefficients(self.fit_order, len(self.interacting))
        return self.in_chunks(of_chunk, x if moved is None else np.c_[x, moved], depth)

    def effect_along(self, x: Points, k: int, values: np.ndarray) -> Float[np.ndarray, "rows values"]:
        """What input k would add to each row at each of these values, beyond what it does when missing."""
        curves, slopes = self.axes[k].evaluate(values, self.basis_coefficients[k]), np.zeros((len(x), 0))
        if k in self.interacting:
            weights = self.weights.varying[n := self.interacting.index(k)] / self.n_draws
            slopes = self._over_rows(
                lambda units: np.tensordot(units.cofactor(n), weights, ((1, 2), (1, 2))), x
            )
        return curves[:, 0] + slopes @ curves[:, 1:].T

    def _pair(self, j: int, k: int) -> Float[np.ndarray, "features features"]:
        """The mean member's term of two interacting inputs, as a matrix between their features."""
        varying, others = self.weights.varying, self.weights.other_constants((j, k))
        return np.tensordot(varying[j] * others, varying[k], ((1, 2), (1, 2))) / self.n_draws

    def _main_effects_at(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        effects = (effect.mean(axis=1, keepdims=True) for effect in self.main_effects)
        return np.hstack(list(map(Axis.evaluate, self.axes, x.T, effects)))

    def _over_rows(
        self, function: Callable[[Expansion], np.ndarray], x: np.ndarray, depth: int = 1
    ) -> Float[np.ndarray, "rows ..."]:
        """Apply `function` to the products, chunk by chunk. It may hold `depth` copies of their factors."""

        def of_chunk(rows: np.ndarray) -> np.ndarray:
            features = [self.axes[k].features(rows[:, k]) for k in self.interacting]
            return function(self._products(features, len(rows)))

        return self.in_chunks(of_chunk, x, depth)

    def _products(self, features: Sequence[Float[np.ndarray, "rows features"]], n_rows: int) -> Expansion:
        constant = self.weights.constant
        varying = np.empty((len(constant), n_rows, *constant.shape[1:]))
        for out, design, weights in zip(varying, features, self.weights.varying, strict=True):
            np.matmul(design, weights.reshape(len(weights), -1), out=out.reshape(n_rows, weights[0].size))
        return Expansion(constant[:, None], varying, self.fit_order)

    def in_chunks(self, function: Callable[[Points], np.ndarray], x: Points, depth: int = 1) -> np.ndarray:
        """Apply `function` to so few rows at a time that `depth` copies of their factors take little room."""
        step = max(1, CHUNK_NUMBERS // (depth * self.weights.constant.size + 1))
        return np.concatenate([function(x[n : n + step]) for n in range(0, len(x) or 1, step)])
