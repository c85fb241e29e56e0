"""What wave units are made of: a line and cosines of each number, and an indicator of each level."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from nanova.base.protocols import Points, Subset
from nanova.data.basis_functions import choose_knots, cosine_basis
from nanova.product.bases import Polyline
from nanova.trainers.hyperparameters import LIMITS, WAVES
from nanova.trainers.problem import Problem
from nanova.trainers.waves.net import Design

_LINE_LIMIT = 10  # In standard deviations. A line bends toward it, so that no far value sets a phase.


class InputTables(NamedTuple):
    """One input's columns of a `Design`, at the knots between which they are linear."""

    basis: Polyline
    features: Float[np.ndarray, "knots features"]
    hats: Float[np.ndarray, "knots hats"]
    is_continuous: bool


@dataclass(frozen=True)
class WaveFeatures:
    """The columns of a `Design`. Those of the continuous inputs come first.

    Attributes
    ----------
    tables
        By input, in the order of the columns.
    incomplete
        The inputs with empty cells. Such a cell has none of its input's columns, but one of its own at the
        end. The finished network does without that column, and integrates the input out.
    whitening
        Multiplies the continuous inputs' lines, to take out most of their correlation. Gradient descent would
        otherwise be slow to find what two collinear inputs' difference does. The price is that a wrong
        reading of one of them is magnified.
    """

    tables: dict[int, InputTables]
    incomplete: Subset
    whitening: Float[np.ndarray, "continuous continuous"]

    @classmethod
    def from_problem(cls, problem: Problem, *, whiten: bool = True) -> Self:
        """Make the features of a problem's inputs."""
        by_input = {k: _input_tables(problem, k) for k in range(len(problem.inputs))}
        tables = dict(sorted(by_input.items(), key=lambda item: not item[1].is_continuous))
        incomplete = tuple(np.flatnonzero(np.isnan(problem.imputed_x).any(axis=0)).tolist())
        plain = cls(tables, incomplete, np.eye(sum(each.is_continuous for each in tables.values())))
        # Under a `fit_order`, a whitened line would bring other inputs into a unit.
        if not whiten or problem.fit_order < len(tables):
            return plain
        lines = plain.design(problem.imputed_x[: LIMITS.scoring_rows]).features[:, plain._lines]
        variances, directions = np.linalg.eigh(len(tables) / len(lines) * lines.T @ lines)
        return cls(tables, incomplete, directions / np.sqrt(variances + WAVES.whitening_ridge) @ directions.T)

    @cached_property
    def input_of_feature(self) -> Int[np.ndarray, " features"]:
        """The input that each column of `Design.features` belongs to."""
        return self._input_of_column([each.features.shape[1] for each in self.tables.values()])

    @cached_property
    def input_of_hat(self) -> Int[np.ndarray, " hats"]:
        """The same for `Design.hats`."""
        return self._input_of_column([each.hats.shape[1] for each in self.tables.values()])

    def design(self, x: Points) -> Design:
        """Evaluate the columns at some rows, in single precision."""
        features, hats = [], []
        for k, (basis, of_features, of_hats, _) in self.tables.items():
            values = basis.evaluate(x[:, k], np.hstack([of_features, of_hats], dtype=np.float32))
            values[np.isnan(x[:, k])] = 0
            features.append(values[:, : of_features.shape[1]])
            hats.append(values[:, of_features.shape[1] :])
        is_empty = np.isnan(x[:, self.incomplete])
        scaled = np.hstack([*features, is_empty / np.sqrt(len(self.tables))], dtype=np.float32)
        scaled[:, self._lines] = scaled[:, self._lines] @ self.whitening
        return Design(scaled, np.hstack([*hats, is_empty], dtype=np.float32))

    def feature_sums(self, weights: Float[np.ndarray, "features n"]) -> list[Float[np.ndarray, "_ n"]]:
        """Split weighted sums of the features into a function of each input, and give those at its knots."""
        weights = weights.astype(float)
        weights[self._lines] = self.whitening @ weights[self._lines]
        return self._by_input("features", self.input_of_feature, weights)

    def hat_sums(self, weights: Float[np.ndarray, "hats n"]) -> list[Float[np.ndarray, "_ n"]]:
        """Do the same for the hats."""
        return self._by_input("hats", self.input_of_hat, weights)

    @property
    def _lines(self) -> Int[np.ndarray, " continuous"]:
        return (1 + WAVES.n_cosines) * np.arange(len(self.whitening))

    def _input_of_column(self, sizes: list[int]) -> np.ndarray:
        return np.r_[np.repeat(list(self.tables), sizes), self.incomplete].astype(int)

    def _by_input(self, kind: str, input_of_column: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        tables = (getattr(self.tables[k], kind) for k in range(len(self.tables)))
        return [table @ weights[input_of_column == k][: table.shape[1]] for k, table in enumerate(tables)]


def _input_tables(problem: Problem, k: int) -> InputTables:
    """The features are centred, and divided by the root of the number of inputs, since a unit sums them."""
    values = problem.known_values[k]
    n_levels = len(problem.columns[k].levels)
    knots, positions = choose_knots(values, WAVES.n_knots)
    is_continuous = not n_levels and len(knots) > 2
    if is_continuous:
        standardised = (knots - values.mean()) / values.std()
        line = standardised / np.sqrt(1 + (standardised / _LINE_LIMIT) ** 2)
        sizes = np.arange(2.0, WAVES.n_cosines + 2) ** -WAVES.cosine_decay
        features = np.c_[line, cosine_basis(positions, WAVES.n_cosines) * sizes]
        hats = Polyline(np.linspace(0, 1, WAVES.n_hats)).evaluate(positions, np.eye(WAVES.n_hats))
    elif n_levels:
        knots = np.arange(float(n_levels))
        counts = np.bincount(values.astype(int), minlength=n_levels)
        frequent = np.sort(np.argsort(-counts, kind="stable")[: LIMITS.wave_levels])
        features = hats = (knots[:, None] == frequent) * (counts[frequent] > 0.0)
    else:
        features = hats = np.eye(2)
    basis = Polyline(knots)
    means = basis.evaluate(values[: LIMITS.scoring_rows], features.astype(float)).mean(axis=0)
    return InputTables(
        basis, (features - means) / np.sqrt(len(problem.inputs)), hats.astype(float), is_continuous
    )
