"""Textbook designs, each with a few large terms and noise, and the shares that least squares gives those."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

_NOISE = 0.1  # In standard deviations of the response.


def two_level(n_free: int, *generators: str) -> np.ndarray:
    """A full factorial in a, b, …, and a further input for each generator, such as "abc"."""
    full = np.array(list(product((-1.0, 1.0), repeat=n_free)))
    return np.column_stack([full, *(_column(full, word) for word in generators)])


def centred(design: np.ndarray, count: int) -> np.ndarray:
    return np.pad(design, ((0, count), (0, 0)))


def composite(cube: np.ndarray, reach: float, n_centres: int) -> np.ndarray:
    star = reach * np.eye(cube.shape[1])
    return centred(np.vstack([cube, star, -star]), n_centres)


def box_behnken(n_inputs: int, n_centres: int) -> np.ndarray:
    edges = (two_level(2) @ np.eye(n_inputs)[list(pair)] for pair in combinations(range(n_inputs), 2))
    return centred(np.vstack(list(edges)), n_centres)


class Experiment(NamedTuple):
    x: np.ndarray
    terms: Sequence[str]  # That the response has. A letter twice is a square.
    aliased: Sequence[str] = ()  # Terms that a warning must name.

    def table(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        y = self._columns(self.x) @ (
            rng.uniform(0.4, 1, len(self.terms)) * rng.choice((-1, 1), len(self.terms))
        )
        table = pd.DataFrame(self.x, columns=list("abcdefgh"[: self.x.shape[1]]))
        return table.assign(y=y + _NOISE * y.std() * rng.normal(size=len(y)))

    def shares(self, y: pd.Series) -> pd.Series:
        """Those of a regression on the true terms, under independent inputs with the design's levels."""
        weights = np.linalg.lstsq(np.insert(self._columns(self.x), 0, 1, axis=1), y)[0][1:]
        variances = [
            np.var(_column(self.x, word))
            if word[1:] == word[0]
            else _column(self.x.var(axis=0)[None], word)[0]
            for word in self.terms
        ]
        names = [":".join(dict.fromkeys(word)) for word in self.terms]
        parts = pd.Series(weights**2 * variances).groupby(names).sum()
        return parts / parts.sum()

    def _columns(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([_column(x, word) for word in self.terms])


def _column(x: np.ndarray, word: str) -> np.ndarray:
    return x[:, [ord(letter) - ord("a") for letter in word]].prod(axis=1)


_PAIRS, _CURVED = ("a", "b", "c", "ab", "bc"), ("a", "b", "c", "ab", "aa", "cc")
EXPERIMENTS = {
    "2³ and 4 centres": Experiment(centred(two_level(3), 4), _PAIRS, ["a²", "b²"]),
    "2³, twice": Experiment(np.tile(two_level(3), (2, 1)), (*_PAIRS, "abc")),
    "2⁴": Experiment(two_level(4), ("a", "c", "d", "ac", "ad")),
    "2⁵": Experiment(two_level(5), ("a", "b", "e", "ab", "cd", "abe")),
    "2⁶": Experiment(two_level(6), (*_PAIRS, "f", "de")),
    "2⁵⁻¹": Experiment(two_level(4, "abcd"), (*_PAIRS, "e")),
    "2⁶⁻²": Experiment(two_level(4, "abc", "bcd"), ("a", "b", "d", "ab"), ["a:b", "c:e"]),
    "2⁷⁻²": Experiment(two_level(5, "abcd", "abde"), ("a", "b", "c", "g", "ab", "bc"), ["c:e", "f:g"]),
    "2⁸⁻²": Experiment(two_level(6, "abcd", "abef"), (*_PAIRS, "h", "gh")),
    "central composite, 2 inputs": Experiment(composite(two_level(2), 2**0.5, 5), ("a", "b", "ab", "aa")),
    "central composite, 3 inputs": Experiment(composite(two_level(3), 8**0.25, 6), _CURVED),
    "face-centred composite, 4 inputs": Experiment(composite(two_level(4), 1, 4), (*_CURVED, "cd")),
    "Box–Behnken, 3 inputs": Experiment(box_behnken(3, 3), _CURVED),
    "Box–Behnken, 4 inputs": Experiment(box_behnken(4, 3), (*_CURVED, "cd")),
    "Box–Behnken, 5 inputs": Experiment(box_behnken(5, 6), (*_CURVED, "de")),
}
