"""Textbook experiments with a few large terms and noise, beside least squares on the true terms."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova import NeuralANOVA
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import by_group

_FACTORS = "abcdefgh"
_NOISE = 0.1  # In standard deviations of the response.
_LEAST_SHARE = 0.05  # Of a term that is checked.


class Experiment(NamedTuple):
    """A design, the terms of its response ("ab" is a·b, "aa" is a²), and those that a warning must name."""

    x: np.ndarray
    terms: Sequence[str]
    aliased: Sequence[str] = ()


def _columns(x: np.ndarray, terms: Sequence[str]) -> list[np.ndarray]:
    return [x[:, [_FACTORS.index(factor) for factor in term]].prod(axis=1) for term in terms]


def _factorial(n_free: int, *generators: str) -> np.ndarray:
    """A full two-level factorial in a, b, …, and a further factor for each generator, such as "abc"."""
    full = np.array(list(product((-1.0, 1.0), repeat=n_free)))
    return np.column_stack([full, *_columns(full, generators)])


def _with_centres(design: np.ndarray, n_centres: int) -> np.ndarray:
    return np.pad(design, ((0, n_centres), (0, 0)))


def _composite(n_factors: int, axial_distance: float, n_centres: int) -> np.ndarray:
    star = axial_distance * np.eye(n_factors)
    return _with_centres(np.vstack([_factorial(n_factors), star, -star]), n_centres)


def _box_behnken(n_factors: int, n_centres: int) -> np.ndarray:
    edges = [_factorial(2) @ np.eye(n_factors)[list(pair)] for pair in combinations(range(n_factors), 2)]
    return _with_centres(np.vstack(edges), n_centres)


_PAIRS = ("a", "b", "c", "ab", "bc")
_CURVED = ("a", "b", "c", "ab", "aa", "cc")
EXPERIMENTS = {
    "2³ and 4 centres": Experiment(_with_centres(_factorial(3), 4), _PAIRS, ["a²", "b²"]),
    "2³, twice": Experiment(np.tile(_factorial(3), (2, 1)), (*_PAIRS, "abc")),
    "2⁴": Experiment(_factorial(4), ("a", "c", "d", "ac", "ad")),
    "2⁵": Experiment(_factorial(5), ("a", "b", "e", "ab", "cd", "abe")),
    "2⁶": Experiment(_factorial(6), (*_PAIRS, "f", "de")),
    "2⁵⁻¹": Experiment(_factorial(4, "abcd"), (*_PAIRS, "e")),
    "2⁶⁻²": Experiment(_factorial(4, "abc", "bcd"), ("a", "b", "d", "ab"), ["a:b", "c:e"]),
    "2⁷⁻²": Experiment(_factorial(5, "abcd", "abde"), ("a", "b", "c", "g", "ab", "bc"), ["c:e", "f:g"]),
    "2⁸⁻²": Experiment(_factorial(6, "abcd", "abef"), (*_PAIRS, "h", "gh")),
    "central composite, 2 inputs": Experiment(_composite(2, 2**0.5, 5), ("a", "b", "ab", "aa")),
    "central composite, 3 inputs": Experiment(_composite(3, 8**0.25, 6), _CURVED),
    "face-centred composite, 4 inputs": Experiment(_composite(4, 1, 4), (*_CURVED, "cd")),
    "Box–Behnken, 3 inputs": Experiment(_box_behnken(3, 3), _CURVED),
    "Box–Behnken, 4 inputs": Experiment(_box_behnken(4, 3), (*_CURVED, "cd")),
    "Box–Behnken, 5 inputs": Experiment(_box_behnken(5, 6), (*_CURVED, "de")),
}


def least_squares_shares(x: np.ndarray, y: np.ndarray, terms: Sequence[str]) -> pd.Series:
    """Regress on the true terms, and return their shares under independent inputs at the design's levels."""
    columns = _columns(x, terms)
    coefficients = np.linalg.lstsq(np.column_stack([np.ones(len(x)), *columns]), y)[0][1:]
    # The variance of a product of distinct centred factors is the product of their variances.
    variances = np.ravel(_columns(x.var(axis=0, keepdims=True), terms))
    is_square = [len(set(term)) < len(term) for term in terms]
    variances = np.where(is_square, np.var(columns, axis=1), variances)
    parts = pd.Series(coefficients**2 * variances).groupby([":".join(dict.fromkeys(t)) for t in terms]).sum()
    return parts / parts.sum()


def measure(design: str, seed: int) -> Measures:
    """Compare the large terms' shares with those of least squares, and check that aliases are named."""
    x, terms, aliased = EXPERIMENTS[design]
    rng = np.random.default_rng(seed)
    coefficients = rng.uniform(0.4, 1, len(terms)) * rng.choice((-1, 1), len(terms))
    y = np.column_stack(_columns(x, terms)) @ coefficients
    y += _NOISE * y.std() * rng.normal(size=len(y))
    fit = NeuralANOVA().fit(pd.DataFrame(x, columns=list(_FACTORS[: x.shape[1]])), y)
    expected = least_squares_shares(x, y, terms)
    expected = expected[expected > _LEAST_SHARE]
    shares = fit.sobol(max_order=3).loc[expected.index]
    alias_warnings = " ".join(warning for warning in fit.warnings_ if "aliased" in warning)
    return {
        "gap": (shares.share - expected).abs().max(),
        "covered": expected.between(shares.low, shares.high).mean(),
        "aliases_named": all(term in alias_warnings for term in aliased),
    }


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the largest gap over the seeds, and the means of the rest."""
    return {"shares": by_group(runs, "design", {"gap": "max", "covered": "mean", "aliases_named": "mean"})}


SUITES = {"factorials": Suite(grid(design=EXPERIMENTS), measure, summarise, n_seeds=5)}
