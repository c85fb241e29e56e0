"""Made-up tables that invite a confident wrong answer. Each function fits one, and says what came out right.

It takes the estimator to fit and a generator, so that the tests can run a short fit of the same table.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import r2_score, root_mean_squared_error

from nanova import NeuralANOVA

Rng = np.random.Generator
Checks = dict[str, bool]

FAULTS: dict[str, Callable[[NeuralANOVA, Rng], Checks]] = {}


def fault(function: Callable[[NeuralANOVA, Rng], Checks]) -> Callable[[NeuralANOVA, Rng], Checks]:
    return FAULTS.setdefault(function.__name__, function)


def table(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x, columns=list("abcdef")[: x.shape[1]])


def says(fit: NeuralANOVA, *words: str) -> bool:
    return any(all(word in warning for word in words) for warning in fit.warnings_)


def stops(fit: NeuralANOVA, x: pd.DataFrame, y: pd.Series, words: str) -> bool:
    try:
        fit.fit(x, y)
    except ValueError as error:
        return words in str(error)
    return False


def covered(fit: NeuralANOVA, x: pd.DataFrame, y: pd.Series) -> pd.Series:
    return y.between(*fit.predict_interval(x))


def animals(rng: Rng, n_animals: int, n_visits: int = 8) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """Each has a level of its own, with a deviation of 7, and its weight and age give it away."""
    animal = np.repeat(range(n_animals), n_visits)
    weight, age, level = rng.normal(size=(3, n_animals))[:, animal]
    x = pd.DataFrame({"weight": 30 + 4 * weight, "age": 5 + age, "dose": rng.random(len(animal))})
    return x, 20 * x.dose + 3 * weight + 7 * level + rng.normal(size=len(x)), animal


def saltelli(rng: Rng, n_blocks: int, n_inputs: int) -> np.ndarray:
    (a, b), swapped = rng.random((2, n_blocks, 1, n_inputs)), np.eye(n_inputs, dtype=bool)
    return np.concatenate([a, np.where(swapped, b, a), np.where(swapped, a, b), b], axis=1).reshape(
        -1, n_inputs
    )


def morris(rng: Rng, n_paths: int, n_inputs: int) -> np.ndarray:
    """On four levels, with jumps of two."""
    moved = rng.permuted(np.tile(range(n_inputs), (n_paths, 1, 1)), axis=2) < np.arange(n_inputs + 1)[:, None]
    return ((rng.integers(4, size=(n_paths, 1, n_inputs)) + 2 * moved) % 4).reshape(-1, n_inputs) / 3


def _sobol_g(x: pd.DataFrame) -> pd.Series:
    sizes = np.array([0, 1, 4.5, 9, 99, 99])
    return (((4 * x - 2).abs() + sizes) / (1 + sizes)).prod(axis=1)


@fault
def curved_factorial(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(np.array([*product((-1, 1), repeat=3)] * 2 + [(0, 0, 0)] * 4, float))
    y = 4 * x.a + 8 * x.b - 5 * x.c + 3 * x.a * x.b - 3 * x.b * x.c + 5 * x.a**2 + rng.normal(0, 0.3, len(x))
    pairs = fit.fit(x, y).sobol().share[["a:b", "b:c"]].sum()
    return {"the pairs are found": 0.08 < pairs < 0.16, "it explains": not says(fit, "nothing to explain")}


@fault
def central_composite(fit: NeuralANOVA, rng: Rng) -> Checks:
    def quadratic(x: pd.DataFrame) -> pd.Series:
        return 2 * x.a - x.b + x.a * x.c - 1.5 * x.b**2 + x.c**2

    x = table(
        np.vstack([[*product((-1, 1), repeat=3)], 1.68 * np.eye(3), -1.68 * np.eye(3), np.zeros((6, 3))])
    )
    fresh = table(rng.uniform(-1, 1, (500, 3)))
    return {"fresh R²": r2_score(quadratic(fresh), fit.fit(x, quadratic(x)).predict(fresh)) > 0.98}


@fault
def copied_noise(fit: NeuralANOVA, rng: Rng) -> Checks:
    rows = table(rng.random((30, 4))).sample(frac=4, replace=True, random_state=rng)
    fit.fit(rows[["a", "b", "c"]], rows.d)
    return {"R²": fit.r2_ < 0.25, "copies are named": says(fit, "duplicates of others")}


@fault
def nearly_repeated_runs(fit: NeuralANOVA, rng: Rng) -> Checks:
    run = np.repeat(range(30), 6)
    x = table(rng.random((30, 4))[run] + rng.normal(0, 0.001, (len(run), 4)))
    return {"R²": fit.fit(x, rng.normal(size=30)[run] + rng.normal(0, 0.02, len(run))).r2_ < 0.25}


@fault
def repeated_measurements(fit: NeuralANOVA, rng: Rng) -> Checks:
    (x, y, animal), (fresh, truth, _) = animals(rng, 40), animals(rng, 400)
    warned = says(fit.fit(x, y), "clusters", "--split-by")
    error = root_mean_squared_error(truth, fit.fit(x, y, groups=animal).predict(fresh))
    return {
        "clusters are named": warned,
        "with groups, the true error": 1 / 1.4 < fit.rmse_ / error < 1.4,
        "no animal is memorised": error < 8.2,
    }


@fault
def saltelli_design(fit: NeuralANOVA, rng: Rng) -> Checks:
    x, fresh = table(saltelli(rng, 16, 6)), table(rng.random((1000, 6)))
    return {"coverage": covered(fit.fit(x, _sobol_g(x)), fresh, _sobol_g(fresh)).mean() > 0.8}


@fault
def morris_design(fit: NeuralANOVA, rng: Rng) -> Checks:
    x, fresh = table(morris(rng, 32, 6)), table(rng.random((1000, 6)))
    inside = covered(fit.fit(x, _sobol_g(x)), fresh, _sobol_g(fresh))
    return {"coverage": inside.mean() > 0.8, "the levels are named": says(fit, "few levels")}


@fault
def long_tail(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.normal(size=(400, 4)))
    y = np.exp(x.sum(axis=1))
    scatter = fit.fit(x, y)._model.evaluation.scatter
    return {"the largest target is judged": scatter.observed.max() > 0.95 * y.max()}


@fault
def rare_breakdown(fit: NeuralANOVA, rng: Rng) -> Checks:
    def output(x: pd.DataFrame) -> pd.Series:
        return 10 + x.c + 30 * ((x.a > 0.8) & (x.b < 0.2))

    x, fresh = table(rng.random((260, 4))), table(rng.random((2000, 4)))
    fit.fit(x, output(x))
    return {
        "fresh R²": r2_score(output(fresh), fit.predict(fresh)) > 0.4,
        "reported R²": fit.r2_ > 0.2,
        "no outlier": not says(fit, "outlier"),
    }


@fault
def conditional_input(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((240, 3))).assign(solver=rng.choice(["plain", "heavy"], 240))
    y = x.a + 4 * x.b * (x.solver == "heavy") + rng.normal(0, 0.05, len(x))
    fit.fit(x.assign(b=x.b.mask(x.solver == "plain")), y)
    return {"R²": fit.r2_ > 0.98, "the condition counts": fit.sensitivity().total["solver"] > 0.35}


@fault
def blank_is_low(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((1240, 4)))
    y, x = 4 * x.a + x.b + rng.normal(0, 0.05, len(x)), x.assign(a=x.a.mask(x.a < 0.3))
    inside = covered(fit.fit(x[:240], y[:240]), x[240:], y[240:])
    return {
        "R²": fit.r2_ > 0.93,
        "coverage": inside[x.a.isna()].mean() > 0.75,
        "named": says(fit, "informative"),
    }


@fault
def failed_region(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((300, 4)))
    fit.fit(x, (2 * x.a + x.b).mask(x.a > 0.6))
    return {
        "named": says(fit, "'a' is above 0.", "cover only"),
        "not called good": "good enough" not in fit._repr_html_(),
    }


@fault
def coded_values(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((200, 4)))
    y = 5 + 2 * x.a + x.b
    tables = {-999: (x.assign(c=x.c.mask(rng.random(200) < 0.08, -999)), y), -1: (x, y.mask(x.d > 0.8, -1))}
    return {f"{code} is asked about": stops(fit, *tables[code], f"exactly {code} ") for code in tables}


@fault
def skewed_count(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((1000, 3)))
    y = rng.poisson(np.exp(1 + x.a) * rng.gamma(0.7, 1 / 0.7, len(x)))
    return {"the mean": abs(fit.fit(x, y).predict(x).mean() / y.mean() - 1) < 0.04}


@fault
def pass_or_fail(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((1000, 3)))
    chance = np.where(x.a > 0.7, 0.4, 0.02)
    predicted = fit.fit(x, 1.0 * (rng.random(len(x)) < chance)).predict(x)
    return {"the probability": abs(predicted[x.a > 0.75].mean() - 0.4) < 0.1}


@fault
def lognormal(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((3400, 3)))
    y = np.exp(1 + 4 * x.a + 2 * x.b + rng.normal(0, 0.3, len(x)))
    fresh, inside = x[400:], covered(fit.fit(x[:400], y[:400]), x[400:], y[400:])
    thirds = inside.groupby(pd.qcut(fit.predict(fresh), 3, labels=False)).mean()
    holds = covered(fit, fresh, pd.Series(fit.predict(fresh))).all()
    linked = clone(fit).set_params(link="log").fit(x[:400], y[:400])
    return {
        "holds its prediction": holds,
        "above zero with the link": linked.predict_interval(fresh)[0].min() > 0,
        "coverage by thirds": thirds.between(0.8, 0.97).all(),
    }


@fault
def beyond_the_range(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((150, 2)))
    far = x.assign(a=1.5)
    return {"coverage": covered(fit.fit(x, x.a**2 + x.b), far, far.a**2 + far.b).all()}


@fault
def copy_of_the_target(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.random((100, 2)))
    y = x.a + x.b**2 + rng.normal(0, 0.1, len(x))
    return {"named": says(fit.fit(x.assign(c=(1.8 * y + 32).round(2)), y), "'c'", "copy of the target")}


@fault
def mixture(fit: NeuralANOVA, rng: Rng) -> Checks:
    x = table(rng.dirichlet([5, 5, 5], 60).round(2))
    return {"named": says(fit.fit(x, 5 * x.a + 2 * x.b**2), "'a' + 'b' + 'c' = 1.")}


@fault
def renamed_categories(fit: NeuralANOVA, rng: Rng) -> Checks:
    kind, x = rng.integers(5, size=100), table(rng.random((100, 1)))
    x = x.assign(code=np.array(list("pqrst"))[kind], name=np.array(list("xzvwy"))[kind])
    return {"named": says(fit.fit(x, x.a + kind), "'code' and 'name' are near-duplicates")}
