"""Made-up tables whose mean and indices are known, to count how often the 90% intervals hold them."""

import warnings
from itertools import product

import joblib
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from nanova import NeuralANOVA

NAMES = ["a", "b", "c", "d", "idle"]
NOISES = {
    "two classes": lambda f, rng: (expit(f), rng.random(len(f)) < expit(f)),
    "a rare class": lambda f, rng: (expit(f - 3), rng.random(len(f)) < expit(f - 3)),
    "counts": lambda f, rng: (np.exp(f / 2), rng.poisson(np.exp(f / 2))),
    "spread counts": lambda f, rng: (np.exp(f / 2 + 2), rng.poisson(rng.gamma(2, np.exp(f / 2 + 2) / 2))),
    "amounts": lambda f, rng: (np.exp(f / 2 + 1 / 8), rng.lognormal(f / 2, 1 / 2)),
}


def measure(kind: str, n_rows: int, seed: int) -> dict[str, float]:
    """On the link's scale, the function is a weighted sum of terms that each have the variance 1."""
    rng = np.random.default_rng([seed, n_rows])
    sizes = rng.uniform(0.2, 1.2, 5)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        a, b, c, d, _ = 12**0.5 * ((x := rng.random((count, len(NAMES)))).T - 1 / 2)
        terms = [a, 2**0.5 * np.sin(np.pi * b / 3**0.5), (c**2 - 1) / 0.8**0.5, d, a * d]
        return x, *NOISES[kind](sizes @ terms, rng)

    (x, _, y), (fresh, mean, observed), classes = draw(n_rows), draw(2000), "class" in kind
    with warnings.catch_warnings(action="ignore"):
        laws = dict.fromkeys(NAMES, stats.uniform())
        fit = NeuralANOVA(link="logit" if classes else "log", distributions=laws)
        indices = fit.fit(pd.DataFrame(x, columns=NAMES), y).sensitivity().iloc[:4]
        (low, high), wanted = fit.predict_interval(fresh), mean if classes else observed
        ratio = fit.predict(fresh).mean() / mean.mean()
    shares = sizes**2 / (sizes @ sizes)
    true = {"first": shares[:4], "total": shares[:4] + shares[4] * np.array([1, 0, 0, 1])}
    held = [(indices[f"{name}_low"] <= one) & (one <= indices[f"{name}_high"]) for name, one in true.items()]
    return {
        "in the intervals": np.mean((low <= wanted) & (wanted <= high)),
        "indices in theirs": np.mean(held),
        "predicted / true mean": ratio,
    }


def coverage(seeds: list[int]) -> pd.DataFrame:
    runs = list(product(NOISES, (300, 1000, 3000), seeds))
    found = joblib.Parallel(-1)(joblib.delayed(measure)(*run) for run in runs)
    return (
        pd.DataFrame(found, [f"{kind}, {n_rows} rows" for kind, n_rows, _ in runs])
        .groupby(level=0, sort=False)
        .mean()
    )
