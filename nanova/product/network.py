"""The product network: f(x) = offset + Σ_k a_k(x_k) + Re Σ_r Π_k g_kr(x_k).

The a_k are the additive part. Each product is called a unit, and its g_kr are its factors. They are real,
unless the network has wave units. Re is linear, so whatever is linear in the units holds for both.

The network is the mixed derivative of NN = Σ_r Π_k G_kr(x_k) with G′ = g, so it is still Neural-ANOVA (each
a_k is a unit whose other factors are one). But its corner sum factorises: integrating input k out replaces
g_kr by its mean, under any distribution. Everything here is NumPy, so that a prediction needs no JAX.

Throughout, `k` indexes all the inputs, and `n` only the interacting ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Inexact

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.target_scale import TargetTransform
from nanova.product import truncated_polynomial
from nanova.product.bases import Axis, Coefficients, Polyline, QuadratureRule
from nanova.product.evaluation import Evaluator, Factors, combine_features
from nanova.product.expansion import Expansion
from nanova.product.packed import PackedInput, PackedNetwork
from nanova.product.unit_pairs import UnitPairs

_CHUNK_NUMBERS = 2**21  # Rows are processed in chunks whose factors hold about this many numbers.
_TERMS_PER_COPY = 8  # So many terms are reckoned to need as much memory as one copy of the factors.
_SHAP_COPIES = 16  # The same for the running products behind SHAP values.
_UNIT_AXES = ((1, 2), (1, 2))  # For `tensordot`: sum over the draws and their units.

Constants = Inexact[np.ndarray, "interacting draws rank"]
Varying = Inexact[np.ndarray, "features draws rank"]
_OfProducts = Callable[[Expansion], np.ndarray]


class Weights(NamedTuple):
    """The weights of several networks on the same axes, usually draws from a posterior.

    The factors of a draw are g_kr = constant[n][r] + Σ_b φ_b(x_k) · varying[n][b, r].

    Attributes
    ----------
    offset
        The intercept.
    additive
        For each input, the coefficients of a_k, which has mean zero.
    constant
        For each interacting input, the means of its factors.
    varying
        For each interacting input, the weights of its features in its factors.
    """

    offset: Float[np.ndarray, " draws"]
    additive: tuple[Float[np.ndarray, "size draws"], ...]
    constant: Constants
    varying: tuple[Varying, ...]

    def other_constants(self, excluded: int | Subset) -> Inexact[np.ndarray, "draws rank"]:
        """Multiply each unit's constants, but for those at these indices among the interacting inputs."""
        return np.delete(self.constant, excluded, axis=0).prod(axis=0)

    def scale_units(self, scale: float | Float[np.ndarray, " rank"]) -> Self:
        """Multiply the units by `scale`, through their first factors. The arrays come out in C order."""
        constant = self.constant.copy()
        constant[:1] *= scale
        varying = (np.multiply(block, 1 if n else scale, order="C") for n, block in enumerate(self.varying))
        return self._replace(constant=constant, varying=tuple(varying))


@dataclass(frozen=True)
class ProductNetwork:
    """A stack of product networks, the draws. It stands for their mean, which is again a product network.

    A method describes that mean, unless it returns an axis of draws. An input that is NaN in `x` is
    integrated out.

    Attributes
    ----------
    axes
        Each input's basis, distribution and features.
    interacting
        The inputs that enter the products.
    fit_order
        The highest order of interaction. The products' terms of more inputs are left out.
    weights
        The weights of all the draws.
    """

    axes: tuple[Axis, ...]
    interacting: Subset
    fit_order: int
    weights: Weights

    obstacle = None  # With `integral`, this makes it `Integrable`, so that quadrature can check it.

    @property
    def n_inputs(self) -> int:
        """The number of inputs, interacting or not."""
        return len(self.axes)

    @property
    def n_draws(self) -> int:
        """The number of networks in the stack."""
        return len(self.weights.offset)

    @property
    def rank(self) -> int:
        """The number of units in each draw."""
        return self.weights.constant.shape[-1]

    @property
    def n_parameters(self) -> int:
        """The number of weights, in all the draws together."""
        offset, additive, constant, varying = self.weights
        return sum(array.size for array in (offset, *additive, constant, *varying))

    @property
    def is_complex(self) -> bool:
        """Whether the factors are complex, as those of wave units are."""
        return np.iscomplexobj(self.weights.constant)

    @property
    def n_coefficients(self) -> int:
        """The length of the truncated polynomials that are needed to total the units."""
        return truncated_polynomial.n_coefficients(self.fit_order, len(self.interacting))

    # Derived networks.

    def with_weights(self, **changes: Any) -> Self:
        """Return a copy with these fields of `weights` replaced."""
        return replace(self, weights=self.weights._replace(**changes))

    def draw(self, index: int) -> Self:
        """Return one draw, as a network of its own."""
        offset, additive, constant, varying = self.weights
        kept = slice(index, index + 1)
        additive = tuple(coefficients[:, kept] for coefficients in additive)
        varying = tuple(block[:, kept] for block in varying)
        return replace(self, weights=Weights(offset[kept], additive, constant[:, kept], varying))

    def with_conjugates(self) -> Self:
        """Return the same function as a sum of units that is real by itself: Re u = (u + ū) / 2.

        A product of two real parts is not linear in each unit, but a product of such sums is.
        """
        if not self.is_complex:
            return self
        halved = self.weights.scale_units(1 / 2)
        varying = tuple(np.concatenate([block, block.conj()], axis=-1) for block in halved.varying)
        constant = np.concatenate([halved.constant, halved.constant.conj()], axis=-1)
        return self.with_weights(constant=constant, varying=varying)

    def to_units(self, transform: TargetTransform) -> Self:
        """Return the network that predicts `transform.to_units(f)`."""
        weights = self.weights.scale_units(transform.scale)
        offset = transform.shift + transform.scale * weights.offset
        # A model file stores arrays in C order. Using it here makes sums round alike before and after a load.
        additive = tuple(np.multiply(transform.scale, a, order="C") for a in weights.additive)
        return replace(self, weights=weights._replace(offset=offset, additive=additive))

    def with_products(
        self,
        constant: Constants,
        varying: tuple[Varying, ...],
        means: Float[np.ndarray, " draws"],
        effects: Sequence[Float[np.ndarray, "size draws"]],
    ) -> Self:
        """Replace the units, and choose the rest so that the network has a given mean and main effects.

        Parameters
        ----------
        constant, varying
            The new units, as in `Weights`.
        means, effects
            What `means` and `main_effects` of the result should be.
        """
        zeros = tuple(0 * effect for effect in effects)
        units = replace(self, weights=Weights(0 * means, zeros, constant, varying))
        additive = tuple(effect - units.main_effects[k] for k, effect in enumerate(effects))
        return units.with_weights(offset=means - units.means, additive=additive)

    def embed(self, used: Subset, n_inputs: int) -> Self:
        """Return the same function of `n_inputs` inputs, of which only those at `used` have an effect."""
        idle = Axis(Polyline(np.arange(2.0)), QuadratureRule(np.zeros(1), np.ones(1)), np.zeros((2, 1)))
        axes = [idle] * n_inputs
        additive = [np.zeros((2, self.n_draws))] * n_inputs
        for old, new in enumerate(used):
            axes[new] = self.axes[old]
            additive[new] = self.weights.additive[old]
        interacting = tuple(used[k] for k in self.interacting)
        return replace(self, axes=tuple(axes), interacting=interacting).with_weights(additive=tuple(additive))

    def tie_inputs(self, group: Subset, x: Points) -> Self:
        """Return the network in which a group of inputs is drawn jointly, as one of the rows of `x`.

        One input of the group is replaced by the row's number, and the others have no effect. If the order is
        capped, what two inputs of the group do together stops interacting with any input outside it.
        """
        offset, additive, constant, varying = self.weights
        inside = [n for n, k in enumerate(self.interacting) if k in group]
        lead = self.interacting[inside[0]] if inside else group[0]
        row_numbers = np.arange(len(x), dtype=float)
        uniform = QuadratureRule(row_numbers, np.full(len(x), 1 / len(x)))
        axis = Axis.from_distribution(uniform, Polyline(row_numbers), np.eye(len(x)))

        effect = np.sum([self.axes[k].evaluate(x[:, k], additive[k]) for k in group], axis=0)
        constant = constant.copy()
        blocks = [block * (n not in inside) for n, block in enumerate(varying)]
        if inside:
            product, first_order = self._group_product(inside, x)
            factor = product if self.fit_order >= len(constant) else first_order
            constant[inside] = 1
            effect = effect + ((product - factor) * constant.prod(axis=0)).real.sum(axis=-1)
            constant[inside[0]] = factor.mean(axis=0)
            blocks[inside[0]] = factor

        shapes = [a * (k not in group) for k, a in enumerate(additive)]
        shapes[lead] = axis.centred(effect)
        axes = tuple(axis if k == lead else old for k, old in enumerate(self.axes))
        weights = Weights(offset + axis.mean(effect), tuple(shapes), constant, tuple(blocks))
        return replace(self, axes=axes, weights=weights)

    def _group_product(self, inside: Sequence[int], x: Points) -> tuple[np.ndarray, np.ndarray]:
        """Return the product of some interacting inputs' factors at each row, and its terms up to order 1."""
        _, _, constant, varying = self.weights
        # With m = E[g]: mean = Π m_k, product = Π g_k, and linear = Σ_k (g_k − m_k) · Π_{j≠k} m_j.
        mean = np.ones(constant.shape[1:])
        product = np.ones(1)
        linear = np.zeros(1)
        for n in inside:
            k = self.interacting[n]
            deviation = np.tensordot(self.axes[k].features(x[:, k]), varying[n], 1)
            linear = linear * constant[n] + mean * deviation
            mean = mean * constant[n]
            product = product * (constant[n] + deviation)
        return product, mean + linear

    # Moments.

    @cached_property
    def means(self) -> Float[np.ndarray, " draws"]:
        """E[f] in each draw."""
        return self.weights.offset + self.weights.constant.prod(axis=0).real.sum(axis=-1)

    @cached_property
    def main_effects(self) -> tuple[Float[np.ndarray, "size draws"], ...]:
        """The coefficients of each main effect f_k: a_k plus the units' terms in x_k alone."""
        effects = list(self.weights.additive)
        for n, k in enumerate(self.interacting):
            slopes = (self.weights.varying[n] * self.weights.other_constants(n)).real.sum(axis=-1)
            effects[k] = effects[k] + self.axes[k].feature_coefficients @ slopes
        return tuple(effects)

    @cached_property
    def main_variances(self) -> Float[np.ndarray, " inputs"]:
        """Var f_k for each input."""
        variances = [axis.variance(self._mean_effect(k)) for k, axis in enumerate(self.axes)]
        return np.maximum(np.concatenate(variances), 0)

    @cached_property
    def basis_coefficients(self) -> list[Coefficients]:
        """For each input: the mean of a_k in column 0, and then its features if it interacts."""
        return [
            np.c_[additive.mean(axis=1), axis.feature_coefficients[:, : None if k in self.interacting else 0]]
            for k, (axis, additive) in enumerate(zip(self.axes, self.weights.additive, strict=True))
        ]

    def membership(self, subsets: Sequence[Subset]) -> Bool[np.ndarray, "subsets interacting"]:
        """Mark the interacting inputs that each subset contains."""
        return np.array([[k in subset for k in self.interacting] for subset in subsets], bool)

    @cached_property
    def unit_pairs(self) -> UnitPairs:
        """The covariances between the units of all the draws."""
        covariances = [self.axes[k].covariance for k in self.interacting]
        return UnitPairs(list(self._flat_factors(self.weights).values()), covariances, self.fit_order)

    def covariances_within(self, draw: int) -> Expansion:
        """Return the expansion whose terms are Var f_S in one draw, for |S| > 1."""
        units = slice(draw * self.rank, (draw + 1) * self.rank)
        return self.unit_pairs.between(units, units).flatten()

    # Values at rows.

    @cached_property
    def packed(self) -> PackedNetwork:
        """The form that predictions and exports use, with the units of all the draws along one axis."""
        factors = self._flat_factors(self.weights.scale_units(1 / self.n_draws))
        inputs = (
            PackedInput(axis.basis, self.basis_coefficients[k], factors.get(k))
            for k, axis in enumerate(self.axes)
        )
        # Units without any factors are constants.
        offset = self.weights.offset if factors else self.means
        return PackedNetwork(float(offset.mean()), tuple(inputs), self.fit_order)

    def predict(self, x: Points) -> PerRow:
        """Return f at each row."""
        return self.packed.predict(x)

    def evaluate_parts(self, x: Points) -> tuple[list[PerRow], Expansion]:
        """Return each input's a_k at the rows, and the units of every draw there, all in one chunk."""
        values = [axis.evaluate(x[:, k], self.basis_coefficients[k]) for k, axis in enumerate(self.axes)]
        features = [values[k][:, 1:] for k in self.interacting]
        return [columns[:, 0] for columns in values], self._products(features, len(x))

    def predict_draws(self, x: Points) -> Float[np.ndarray, "rows draws"]:
        """Return each draw's f at each row."""
        if not self.interacting:
            return self.means + self._evaluator(x, lambda _: np.zeros(1))
        shape = (self.n_draws, self.rank)
        return self.weights.offset + self._evaluator(
            x, lambda units: units.reshape(len(units), *shape).sum(axis=2)
        )

    def evaluator(self, additive: Sequence[Float[np.ndarray, "size n"]]) -> Evaluator:
        """Return an evaluator of these additive functions, and of the units of all the draws."""
        features = {k: self.axes[k].feature_coefficients for k in self.interacting}
        factors = self._flat_factors(self.weights)
        return Evaluator([axis.basis for axis in self.axes], additive, features, factors, self.n_coefficients)

    def integral(self, x: Points, subset: Subset) -> PerRow:
        """Return I_S(x) = E[f | x_S], with the inputs outside `subset` integrated out."""
        return self.predict(np.where(np.isin(range(self.n_inputs), subset), x, np.nan))

    def term(self, x: Points, subset: Subset) -> Float[np.ndarray, "rows draws"]:
        """Return one ANOVA term f_S, in each draw."""
        match subset:
            case ():
                return np.tile(self.means, (len(x), 1))
            case (k,):
                return self.axes[k].evaluate(x[:, k], self.main_effects[k])
        if not set(subset) <= set(self.interacting):
            return np.zeros((len(x), self.n_draws))
        inside = self.membership([subset])
        return self._map_products(lambda products: products.terms(inside)[0], x)

    def terms(self, x: Points, subsets: Sequence[Subset]) -> Float[np.ndarray, "rows terms"]:
        """Return the ANOVA term f_S of each subset. Pairs take a shortcut that avoids the units."""
        inside = self.membership(subsets)
        orders = np.array([len(subset) for subset in subsets])
        interacts = inside.sum(axis=1) == orders
        values = np.zeros((len(x), len(subsets)))
        higher = interacts & (orders > 2)
        if higher.any():
            copies = 1 + higher.sum() // _TERMS_PER_COPY
            values[:, higher] = self._mean_over_draws(lambda units: units.terms(inside[higher]), x, copies)
        main_effects = self._main_effects_at(x)
        features = [self.axes[k].features(x[:, k]) for k in self.interacting]
        for column, subset in enumerate(subsets):
            if len(subset) < 2:
                values[:, column] = main_effects[:, subset[0]] if subset else self.means.mean()
            elif len(subset) == 2 <= self.fit_order and interacts[column]:
                m, n = map(self.interacting.index, subset)
                values[:, column] = (features[m] @ self._pair_matrix(m, n) * features[n]).sum(axis=1)
        return values

    def by_order(self, x: Points) -> Float[np.ndarray, "rows orders"]:
        """Return the sum of the terms of each order, from the mean up to `fit_order`."""
        sums = self._mean_over_draws(Expansion.by_order, x, self.fit_order)
        sums[:, 0] = self.means.mean()
        sums[:, 1] = self._main_effects_at(x).sum(axis=1)
        return sums

    def shap(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        """Return the SHAP values: each term is shared equally among its inputs."""
        share_out = partial(Expansion.interactions_by_input, shared=True)
        interactions = self._mean_over_draws(share_out, x, _SHAP_COPIES)
        values = self._main_effects_at(x)
        values[:, self.interacting] += interactions
        return values

    def total_effects(self, x: Points, moved: Points | None = None) -> Float[np.ndarray, "rows inputs"]:
        """Return the sum of the terms that involve each input, which f loses when it is integrated out.

        Parameters
        ----------
        x
            The rows.
        moved
            If given, the effect of input k is taken at `moved[:, k]`, while the other inputs stay at `x`.
        """

        def chunk_effects(rows: np.ndarray) -> np.ndarray:
            additive, products = self.evaluate_parts(rows[:, : self.n_inputs])
            moved_products = products
            if moved is not None:
                additive, moved_products = self.evaluate_parts(rows[:, self.n_inputs :])
            values = np.column_stack(additive)
            values[:, self.interacting] += products.total_effects(moved_products.varying).mean(axis=-1).T
            return values

        return self._in_chunks(
            chunk_effects, x if moved is None else np.c_[x, moved], 1 + self.n_coefficients
        )

    def effect_along(
        self, x: Points, k: int, values: Float[np.ndarray, " values"]
    ) -> Float[np.ndarray, "rows values"]:
        """Return the total effect of input k in each row, with that input set to each of `values`."""
        shapes = self.axes[k].evaluate(values, self.basis_coefficients[k])
        slopes = np.zeros((len(x), 0))
        if k in self.interacting:
            n = self.interacting.index(k)
            weights = self.weights.varying[n] / self.n_draws
            slopes = self._map_products(lambda units: np.tensordot(units.cofactor(n), weights, _UNIT_AXES), x)
        return shapes[:, 0] + slopes.real @ shapes[:, 1:].T

    def feature_slopes(self, x: Points) -> list[Float[np.ndarray, "rows features"]]:
        """Return the derivatives of f in each interacting input's features. It is linear in those."""

        def slopes(units: Expansion) -> np.ndarray:
            pairs = zip(units.all_cofactors(), self.weights.varying, strict=True)
            return np.hstack(
                [np.tensordot(cofactor, weights, _UNIT_AXES).real for cofactor, weights in pairs]
            )

        ends = np.cumsum([len(weights) for weights in self.weights.varying])
        return np.split(self._map_products(slopes, x, copies=4) / self.n_draws, ends[:-1], axis=1)

    def _in_chunks(self, function: Callable[[Points], np.ndarray], x: Points, copies: int = 1) -> np.ndarray:
        """Apply `function` to chunks of rows, so small that `copies` of their factors need little memory."""
        step = max(1, _CHUNK_NUMBERS // (copies * self.weights.constant.size + 1))
        return np.concatenate([function(x[start : start + step]) for start in range(0, len(x) or 1, step)])

    @cached_property
    def _evaluator(self) -> Evaluator:
        return self.evaluator(self.weights.additive)

    def _flat_factors(self, weights: Weights) -> dict[int, Factors]:
        """Return each interacting input's factors, with the units of all the draws along one axis."""
        return {
            k: np.vstack([constant[None], varying]).reshape(1 + len(varying), constant.size)
            for k, constant, varying in zip(self.interacting, weights.constant, weights.varying, strict=True)
        }

    def _mean_effect(self, k: int) -> Float[np.ndarray, "size 1"]:
        return self.main_effects[k].mean(axis=1, keepdims=True)

    def _main_effects_at(self, x: Points) -> Float[np.ndarray, "rows inputs"]:
        return np.hstack([axis.evaluate(x[:, k], self._mean_effect(k)) for k, axis in enumerate(self.axes)])

    def _pair_matrix(self, m: int, n: int) -> Float[np.ndarray, "features features"]:
        """Return the matrix M for which the term of two interacting inputs is φ_mᵀ M φ_n."""
        first = self.weights.varying[m] * self.weights.other_constants((m, n))
        return np.tensordot(first, self.weights.varying[n], _UNIT_AXES).real / self.n_draws

    def _mean_over_draws(self, function: _OfProducts, x: Points, copies: int) -> np.ndarray:
        """Average a function of the units over the draws. Its axes (n, rows, draws) become (rows, n)."""
        return self._map_products(lambda products: function(products).mean(axis=-1).T, x, copies)

    def _map_products(self, function: _OfProducts, x: Points, copies: int = 1) -> np.ndarray:
        """Apply `function` to the units at the rows, chunk by chunk. Its result's first axis is the rows."""

        def apply_to_chunk(rows: Points) -> np.ndarray:
            features = [self.axes[k].features(rows[:, k]) for k in self.interacting]
            return function(self._products(features, len(rows)))

        return self._in_chunks(apply_to_chunk, x, copies)

    def _products(self, features: Sequence[Float[np.ndarray, "rows features"]], n_rows: int) -> Expansion:
        """Return the units at some rows, as an expansion whose batch axes are (rows, draws)."""
        constant = self.weights.constant
        varying = np.empty((len(constant), n_rows, *constant.shape[1:]), constant.dtype)
        for out, design, weights in zip(varying, features, self.weights.varying, strict=True):
            flat = weights.reshape(len(weights), -1)
            combine_features(design, flat, out.reshape(n_rows, flat.shape[1]))
        return Expansion(constant[:, None], varying, self.fit_order)
