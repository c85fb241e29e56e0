"""A fitted network with all that it takes to use it in the user's units. This is what a model file holds.

Inputs come as numbers in the user's units, or as places among a category's levels. NaN is a missing input.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova import tables
from nanova.anova.closed_form import exact_indices, group_indices, strongest_interactions
from nanova.anova.indices import Indices
from nanova.anova.terms import integrals, subsets, terms
from nanova.data.dataset import Column
from nanova.data.encoding import Quantiles, Range
from nanova.data.splits import Splits
from nanova.errors import InputError
from nanova.networks.protocols import Decomposable, Predictor, Separable, Subset
from nanova.networks.uncertainty import Uncertainty, normal_score, score_at, scores_of

Inputs = Float[np.ndarray, "rows inputs"]

_ALL_TERMS_UP_TO = 256
_ROWS_FOR_LOSSES = 200


@dataclass(frozen=True)
class Input:
    column: Column
    scale: Range | Quantiles
    low: float  # The training values' range.
    high: float
    mean: float  # Of the scaled training values. A baseline gets it in place of a missing input.
    loss: float = 0.0  # The RMS change of a scaled prediction when this input is missing.


@dataclass(frozen=True, eq=False)
class Surrogate:
    inputs: tuple[Input, ...]
    target: Column
    target_scale: Range
    network: Predictor
    uncertainty: Uncertainty | None
    errors: Float[np.ndarray, " quantiles"]  # The sizes of scaled errors on held-out rows.
    rmse: float  # On those rows, in the target's units.
    r2: float
    n_rows: int  # That the network was fitted to.
    measure: str  # The distribution that terms and indices refer to, in words.
    settings: Mapping[str, Any]  # The model, activation and optimizer.

    @classmethod
    def of(
        cls,
        network: Predictor,
        uncertainty: Uncertainty | None,
        splits: Splits,
        settings: Mapping[str, Any],
        measured: Predictor | None = None,
    ) -> Self:
        """If `network` was fitted to all the rows, `measured` is the one that some were held out of."""
        encoding = splits.encoding
        seen, unseen = (splits.all, splits.held_out) if measured else (splits.train, splits.validation)
        inputs = []
        for column, scale, values in zip(encoding.inputs, encoding.input_scales, seen.x.T, strict=True):
            known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
            low, high = scale.icdf(np.array([known.min(), known.max()])).tolist()
            kept = scale if isinstance(scale, Range) else Quantiles.of(scale)
            inputs.append(Input(replace(column, distribution=None), kept, low, high, float(known.mean())))
        errors = (measured or network).predict(unseen.x) - unseen.y
        mse, width = float(np.mean(errors**2)), encoding.target_scale.width
        accuracy = (
            scores_of(errors, unseen.x),
            width * mse**0.5,
            1 - mse / float(unseen.y.var() or seen.y.var()),
        )
        fitted = (network, uncertainty, *accuracy, len(seen.y), encoding.measure, settings)
        return cls(tuple(inputs), encoding.target, encoding.target_scale, *fitted)._with_losses(seen.x)

    def _with_losses(self, scaled: Inputs) -> Self:
        rows, place = scaled[:_ROWS_FOR_LOSSES], np.arange(len(self.inputs))
        whole = self._predict(rows)
        changes = np.column_stack([self._predict(np.where(place == k, np.nan, rows)) - whole for k in place])
        losses = iter(
            np.sqrt((changes**2).sum(axis=0) / np.maximum((~np.isnan(rows)).sum(axis=0), 1)).tolist()
        )
        return replace(self, inputs=tuple(replace(own, loss=next(losses)) for own in self.inputs))

    @property
    def names(self) -> list[str]:
        return [own.column.name for own in self.inputs]

    def predict(self, x: Inputs, max_order: int | None = None) -> Float[np.ndarray, " rows"]:
        if max_order is None or max_order >= len(self.inputs):
            return self.target_scale.icdf(self._predict(self._scaled(x)))
        if isinstance(self.network, Separable):
            return self.target_scale.icdf(
                self.network.by_order(self._scaled(x))[:, : max_order + 1].sum(axis=1)
            )
        return self._terms(x, subsets(len(self.inputs), max_order)).sum(axis=1)

    def half_width(self, x: Inputs, level: float) -> Float[np.ndarray, " rows"]:
        """Of the prediction interval. Each missing input adds the variance that it would have explained."""
        known = (
            self.uncertainty.half_width(self._scaled(x), level)
            if self.uncertainty
            else score_at(level, self.errors)
        )
        lost = np.isnan(x) @ np.square([own.loss for own in self.inputs])
        return self.target_scale.width * np.sqrt(known**2 + normal_score(level) ** 2 * lost)

    def terms(self, x: Inputs, max_order: int | None, total: np.ndarray) -> pd.DataFrame:
        """The mean, the terms, and the rest of `total`. Of very many interactions, only the strongest."""
        network, n_inputs = self._decomposable, len(self.inputs)
        count = sum(math.comb(n_inputs, order) for order in range(min(n_inputs, max_order or n_inputs) + 1))
        if isinstance(network, Separable) and count > _ALL_TERMS_UP_TO and max_order not in (0, 1):
            listed = subsets(n_inputs, 1) + strongest_interactions(network, max_order)
        else:
            listed = subsets(n_inputs, max_order if max_order is None else min(max_order, n_inputs))
        values = self._terms(x, listed)
        names = [tables.term_name(subset, self.names) if subset else "mean" for subset in listed]
        return pd.DataFrame(np.c_[values, total - values.sum(axis=1)], columns=[*names, "rest"])

    def shap(self, x: Inputs) -> Inputs:
        if isinstance(self.network, Separable):
            return self.target_scale.width * self.network.shap(self._scaled(x))
        every = subsets(len(self.inputs))
        shares = [[(k in subset) / (len(subset) or 1) for k in range(len(self.inputs))] for subset in every]
        return self._terms(x, every) @ shares

    def sobol(self, max_order: int | None) -> pd.DataFrame:
        indices = self._indices(max_order) if isinstance(self.network, Separable) else self._every_index
        return tables.terms_table(indices, self.names, max_order)

    def sensitivity(self, groups: Mapping[str, Subset] | None) -> pd.DataFrame:
        if groups is None:
            indices = self._indices(1) if isinstance(self.network, Separable) else self._every_index
            return tables.inputs_table(indices, self.names)
        if isinstance(self.network, Separable):
            values = group_indices(self.network, self.uncertainty, list(groups.values()))
        else:
            values = self._every_index.of_groups(list(groups.values())), {}
        return tables.sensitivity_table("group", list(groups), *values)

    def _indices(self, max_order: int | None) -> Indices:
        assert isinstance(self.network, Separable)
        return exact_indices(self.network, self.uncertainty, max_order)

    @cached_property
    def _every_index(self) -> Indices:
        from nanova.anova.quadrature import sobol_indices  # SciPy would slow a prediction's start.

        return sobol_indices(self._decomposable, np.random.default_rng(0), max_points=self.n_rows)

    @property
    def _decomposable(self) -> Decomposable:
        if not isinstance(self.network, Decomposable):
            raise InputError(
                f"model={self.settings['model']['name']} only predicts: it has no terms or indices."
            )
        if self.network.obstacle:
            raise InputError(self.network.obstacle)
        return self.network

    def _scaled(self, x: Inputs) -> Inputs:
        """A product network levels off by itself beyond its rows. The others are held at the box's edge."""
        with np.errstate(over="ignore"):
            scaled = np.column_stack(
                [own.scale.cdf(values) for own, values in zip(self.inputs, x.T, strict=True)]
            )
        if isinstance(self.network, Separable):
            return scaled.clip(-1, np.array([len(own.column.levels) + 2 for own in self.inputs]))
        return scaled.clip(0, 1)

    def _predict(self, scaled: Inputs) -> Float[np.ndarray, " rows"]:
        network, missing = self.network, np.isnan(scaled)
        if isinstance(network, Separable) or not missing.any():
            return network.predict(scaled)
        if not isinstance(network, Decomposable) or network.obstacle:
            return network.predict(np.where(missing, [own.mean for own in self.inputs], scaled))
        predictions = np.empty(len(scaled))
        for pattern in np.unique(missing, axis=0):
            rows = (missing == pattern).all(axis=1)
            predictions[rows] = network.integral(scaled[rows], tuple(np.flatnonzero(~pattern).tolist()))
        return predictions

    def _terms(self, x: Inputs, listed: Sequence[Subset]) -> Float[np.ndarray, "rows terms"]:
        """The empty set comes first. A term of a missing input is zero."""
        network, scaled = self._decomposable, self._scaled(x)
        if isinstance(network, Separable):
            values = network.terms(scaled, listed)
        else:
            every = terms(integrals(network, np.nan_to_num(scaled), max(map(len, listed))))
            values = np.column_stack(
                [every[subset] * ~np.isnan(x[:, subset]).any(axis=1) for subset in listed]
            )
        values *= self.target_scale.width
        values[:, 0] += self.target_scale.low
        return values
