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
from jaxtyping import Bool, Float

from nanova.anova import tables
from nanova.anova.closed_form import exact_indices, group_indices, strongest_interactions
from nanova.anova.hooker import Hooker
from nanova.anova.indices import Indices
from nanova.anova.terms import integrals, subsets, terms
from nanova.base.errors import InputError, unknown
from nanova.base.protocols import Decomposable, Predictor, Separable, Subset
from nanova.data.dataset import Column
from nanova.data.encoding import Quantiles, Range
from nanova.product.joint import Joint
from nanova.product.network import ProductNetwork
from nanova.training.uncertainty import Uncertainty, normal_score, score_at

Inputs = Float[np.ndarray, "rows inputs"]

MISSING_RULES = ("auto", "conditional", "drop")
_ALL_TERMS_UP_TO = 256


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
    joint: Joint | None  # If it is a product network, and its inputs depend on each other.
    hooker: Hooker | None  # If it has terms.
    errors: Float[np.ndarray, " quantiles"]  # The sizes of scaled errors on held-out rows.
    rmse: float  # On those rows, in the target's units.
    r2: float
    n_rows: int  # That the network was fitted to.
    measure: str  # The distribution that terms and indices refer to, in words.
    settings: Mapping[str, Any]  # The model, activation and optimizer.

    @property
    def names(self) -> list[str]:
        return [own.column.name for own in self.inputs]

    def predict(self, x: Inputs, max_order: int | None = None) -> Float[np.ndarray, " rows"]:
        """E[f | the inputs that are known], or that of f's terms of at most `max_order` inputs."""
        if max_order is None or max_order >= len(self.inputs):
            return self.target_scale.icdf(self._moments(self.network, self._scaled(x))[0])
        if isinstance(network := self.network, ProductNetwork) and max_order:
            truncated = replace(network, fit_order=min(network.fit_order, max_order))
            return self.target_scale.icdf(self._moments(truncated, self._scaled(x))[0])
        return self._terms(x, subsets(len(self.inputs), max_order)).sum(axis=1)

    def with_rule(self, missing: str) -> Self:
        """With this rule for missing inputs."""
        if missing not in MISSING_RULES:
            raise unknown("rule for missing inputs", str(missing), MISSING_RULES)
        if missing == "conditional" and not isinstance(self.network, ProductNetwork):
            raise InputError(
                "Only model=product has conditional means for missing inputs. nanova.decompose clones any "
                "model into one."
            )
        return replace(self, joint=None) if missing == "drop" else self

    def interval(self, x: Inputs, level: float) -> Float[np.ndarray, "3 rows"]:
        """The prediction, and its bounds. What is missing adds the variance that it would have explained."""
        scaled = self._scaled(x)
        centre, lost = self._moments(self.network, scaled)
        known = (
            self.uncertainty.half_width(scaled, level) if self.uncertainty else score_at(level, self.errors)
        )
        lost += np.isnan(x) @ np.where(self._in_mixtures, 0, self._losses**2)
        half_width = np.sqrt(known**2 + normal_score(level) ** 2 * lost)
        return self.target_scale.icdf(centre + np.outer([0, -1, 1], half_width))

    def terms(
        self, x: Inputs, max_order: int | None, total: np.ndarray, *, dependent: bool = False
    ) -> pd.DataFrame:
        """The mean, the terms, and the rest of `total`. Of very many interactions, only the strongest."""
        if dependent:
            hooker = self._hooker(max_order)
            values = np.c_[np.full(len(x), hooker.mean), hooker.terms(self.network, self._scaled(x))]
            listed = [
                own for own in [(), *hooker.bases.subsets] if max_order is None or len(own) <= max_order
            ]
            values = self._in_units(values[:, : len(listed)])
        else:
            values = self._terms(x, listed := self._listed(max_order))
        names = [tables.term_name(subset, self.names) if subset else "mean" for subset in listed]
        return pd.DataFrame(np.c_[values, total - values.sum(axis=1)], columns=[*names, "rest"])

    def shap(self, x: Inputs) -> Inputs:
        """What the known inputs say of the missing ones is credited to those, by their usual effects."""
        if not isinstance(self.network, Separable):
            every, places = subsets(len(self.inputs)), range(len(self.inputs))
            return self._terms(x, every) @ [[(k in own) / (len(own) or 1) for k in places] for own in every]
        scaled = self._scaled(x)
        values, claims = self.network.shap(scaled), np.isnan(x) * self._in_mixtures * (self._losses + 1e-300)
        if (rows := claims.any(axis=1)).any():
            gap = self._moments(self.network, scaled[rows])[0] - self.network.predict(scaled[rows])
            values[rows] += claims[rows] / claims[rows].sum(axis=1, keepdims=True) * gap[:, None]
        return self.target_scale.width * values

    def sobol(self, max_order: int | None, *, dependent: bool = False) -> pd.DataFrame:
        if dependent:
            return tables.dependent_table(self._hooker(max_order), self.names, max_order)
        return tables.terms_table(self.indices(max_order), self.names, max_order)

    def sensitivity(self, groups: Mapping[str, Subset] | None) -> pd.DataFrame:
        if groups is None:
            return tables.inputs_table(self.indices(1), self.names)
        if isinstance(self.network, Separable):
            values = group_indices(self.network, self.uncertainty, list(groups.values()))
        else:
            values = self._every_index.of_groups(list(groups.values())), {}
        return tables.sensitivity_table("group", list(groups), *values)

    def indices(self, max_order: int | None) -> Indices:
        if isinstance(self.network, Separable):
            return exact_indices(self.network, self.uncertainty, max_order)
        return self._every_index

    @cached_property
    def _every_index(self) -> Indices:
        """A fit to few rows is too rough to need a fine integral."""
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

    def _hooker(self, max_order: int | None) -> Hooker:
        if (max_order or 0) > 2:
            raise InputError(f"max_order={max_order} is too high: dependent=True has terms up to order 2.")
        assert self._decomposable
        assert self.hooker
        return self.hooker

    def _listed(self, max_order: int | None) -> list[Subset]:
        network, n_inputs = self._decomposable, len(self.inputs)
        max_order = n_inputs if max_order is None else min(max_order, n_inputs)
        count = sum(math.comb(n_inputs, order) for order in range(max_order + 1))
        if isinstance(network, Separable) and count > _ALL_TERMS_UP_TO and max_order > 1:
            return subsets(n_inputs, 1) + strongest_interactions(network, max_order)
        return subsets(n_inputs, max_order)

    @cached_property
    def _losses(self) -> Float[np.ndarray, " inputs"]:
        return np.array([own.loss for own in self.inputs])

    @cached_property
    def _in_mixtures(self) -> Bool[np.ndarray, " inputs"]:
        return np.isin(range(len(self.inputs)), self.joint.places if self.joint else [])

    @cached_property
    def _box(self) -> tuple[float, np.ndarray | float]:
        """A product network levels off by itself beyond its rows. The others are held at the box's edge."""
        if isinstance(self.network, Separable):
            return -1, np.array([len(own.column.levels) + 2 for own in self.inputs])
        return 0, 1

    def _scaled(self, x: Inputs) -> Inputs:
        with np.errstate(over="ignore"):
            scaled = [own.scale.cdf(values) for own, values in zip(self.inputs, x.T, strict=True)]
        return np.transpose(scaled).clip(*self._box)

    def _moments(self, network: Predictor, scaled: Inputs) -> Float[np.ndarray, "2 rows"]:
        """Of f given each row. Only the missing inputs that depend on others count toward the variance."""
        moments, rows = np.zeros((2, len(scaled))), (np.isnan(scaled) & self._in_mixtures).any(axis=1)
        if rows.any():
            assert self.joint
            assert isinstance(network, ProductNetwork)
            moments[:, rows] = self.joint.moments(network, scaled[rows])
        if not rows.all():
            moments[0, ~rows] = without_missing(network, scaled[~rows], [own.mean for own in self.inputs])
        return moments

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
        return self._in_units(values)

    def _in_units(self, values: Float[np.ndarray, "rows terms"]) -> Float[np.ndarray, "rows terms"]:
        return np.c_[self.target_scale.icdf(values[:, 0]), self.target_scale.width * values[:, 1:]]


def without_missing(network: Predictor, x: Inputs, means: Sequence[float]) -> Float[np.ndarray, " rows"]:
    """The paper's rules: a missing input's terms are dropped, and a network without terms gets its mean."""
    missing = np.isnan(x)
    if not missing.any() or isinstance(network, Separable):
        return network.predict(x)
    if not isinstance(network, Decomposable) or network.obstacle:
        return network.predict(np.where(missing, means, x))
    predictions = np.empty(len(x))
    for pattern in np.unique(missing, axis=0):
        rows = (missing == pattern).all(axis=1)
        predictions[rows] = network.integral(x[rows], tuple(np.flatnonzero(~pattern).tolist()))
    return predictions
