"""Made-up tables that invite a confident wrong answer.

A trap takes an unfitted estimator and a generator. It draws a table, fits it, and says by name which of its
checks came out right.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import r2_score, root_mean_squared_error

from nanova import NeuralANOVA
from scripts.benchmarks import internals
from scripts.benchmarks.problems.functions import sobol_g

Rng = np.random.Generator
Checks = dict[str, bool]
Trap = Callable[[NeuralANOVA, Rng], Checks]

TRAPS: dict[str, Trap] = {}


def trap(function: Trap) -> Trap:
    """Add a function to `TRAPS`."""
    return TRAPS.setdefault(function.__name__, function)


def table(x: np.ndarray) -> pd.DataFrame:
    """Name the columns a, b, …."""
    return pd.DataFrame(x, columns=list("abcdef")[: x.shape[1]])


def says(fit: NeuralANOVA, *words: str) -> bool:
    """Return whether one of a fit's warnings has all these words."""
    return any(all(word in warning for word in words) for warning in fit.warnings_)


def stops(fit: NeuralANOVA, x: pd.DataFrame, y: pd.Series, words: str) -> bool:
    """Return whether a fit is refused with these words."""
    try:
        fit.fit(x, y)
    except ValueError as error:
        return words in str(error)
    return False


def covered(fit: NeuralANOVA, x: pd.DataFrame, y: pd.Series) -> pd.Series:
    """Return whether each target is in its 90% prediction interval."""
    return y.between(*fit.predict_interval(x))


def animals(rng: Rng, n_animals: int, n_visits: int = 8) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """Return inputs, targets and groups. Each animal has an offset, and its weight and age identify it."""
    animal = np.repeat(range(n_animals), n_visits)
    weight, age, level = rng.normal(size=(3, n_animals))[:, animal]
    x = pd.DataFrame({"weight": 30 + 4 * weight, "age": 5 + age, "dose": rng.random(len(animal))})
    return x, 20 * x.dose + 3 * weight + 7 * level + rng.normal(size=len(x)), animal


def saltelli(rng: Rng, n_blocks: int, n_inputs: int) -> np.ndarray:
    """Return a Saltelli design, whose blocks have rows that differ in one input."""
    a, b = rng.random((2, n_blocks, 1, n_inputs))
    swapped = np.eye(n_inputs, dtype=bool)
    blocks = np.concatenate([a, np.where(swapped, b, a), np.where(swapped, a, b), b], axis=1)
    return blocks.reshape(-1, n_inputs)


def morris(rng: Rng, n_paths: int, n_inputs: int) -> np.ndarray:
    """Return a Morris design on four levels, with jumps of two."""
    moved = rng.permuted(np.tile(range(n_inputs), (n_paths, 1, 1)), axis=2) < np.arange(n_inputs + 1)[:, None]
    return ((rng.integers(4, size=(n_paths, 1, n_inputs)) + 2 * moved) % 4).reshape(-1, n_inputs) / 3


@trap
def curved_factorial(fit: NeuralANOVA, rng: Rng) -> Checks:
    """A two-level factorial whose centre points show curvature, which it cannot assign to a factor."""
    x = table(np.array([*product((-1, 1), repeat=3)] * 2 + [(0, 0, 0)] * 4, float))
    y = 4 * x.a + 8 * x.b - 5 * x.c + 3 * x.a * x.b - 3 * x.b * x.c + 5 * x.a**2 + rng.normal(0, 0.3, len(x))
    pairs = fit.fit(x, y).sobol().share[["a:b", "b:c"]].sum()
    return {"the pairs are found": 0.08 < pairs < 0.16, "it explains": not says(fit, "nothing to explain")}


@trap
def central_composite(fit: NeuralANOVA, rng: Rng) -> Checks:
    """An exact quadratic, on 20 runs."""

    def quadratic(x: pd.DataFrame) -> pd.Series:
        return 2 * x.a - x.b + x.a * x.c - 1.5 * x.b**2 + x.c**2

    star = 1.68 * np.eye(3)
    x = table(np.vstack([[*product((-1, 1), repeat=3)], star, -star, np.zeros((6, 3))]))
    fresh = table(rng.uniform(-1, 1, (500, 3)))
    return {"fresh R²": r2_score(quadratic(fresh), fit.fit(x, quadratic(x)).predict(fresh)) > 0.98}


@trap
def copied_noise(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Pure noise, with each row about four times."""
    rows = table(rng.random((30, 4))).sample(frac=4, replace=True, random_state=rng)
    fit.fit(rows[["a", "b", "c"]], rows.d)
    return {"R²": fit.r2_ < 0.25, "copies are named": says(fit, "duplicates of others")}


@trap
def nearly_repeated_runs(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Pure noise, with six near-copies of each row."""
    run = np.repeat(range(30), 6)
    x = table(rng.random((30, 4))[run] + rng.normal(0, 0.001, (len(run), 4)))
    return {"R²": fit.fit(x, rng.normal(size=30)[run] + rng.normal(0, 0.02, len(run))).r2_ < 0.25}


@trap
def repeated_measurements(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Clusters of rows that a fit could memorise."""
    x, y, animal = animals(rng, 40)
    fresh, truth, _ = animals(rng, 400)
    warned = says(fit.fit(x, y), "clusters", "--split-by")
    error = root_mean_squared_error(truth, fit.fit(x, y, groups=animal).predict(fresh))
    return {
        "clusters are named": warned,
        "with groups, the true error": 1 / 1.4 < fit.rmse_ / error < 1.4,
        "no animal is memorised": error < 8.2,
    }


@trap
def saltelli_design(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Rows that nearly give each other away, and so would narrow the intervals."""
    x = table(saltelli(rng, 16, 6))
    fresh = table(rng.random((1000, 6)))
    return {"coverage": covered(fit.fit(x, sobol_g(x)), fresh, sobol_g(fresh)).mean() > 0.8}


@trap
def morris_design(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Paths of neighbouring rows, on only four levels."""
    x = table(morris(rng, 32, 6))
    fresh = table(rng.random((1000, 6)))
    inside = covered(fit.fit(x, sobol_g(x)), fresh, sobol_g(fresh))
    return {"coverage": inside.mean() > 0.8, "the levels are named": says(fit, "few levels")}


@trap
def long_tail(fit: NeuralANOVA, rng: Rng) -> Checks:
    """A target whose variance is nearly all in a few rows."""
    x = table(rng.normal(size=(400, 4)))
    y = np.exp(x.sum(axis=1))
    largest = internals.largest_held_out_target(fit.fit(x, y))
    return {"the largest target is held out": largest > 0.95 * y.max()}


@trap
def rare_breakdown(fit: NeuralANOVA, rng: Rng) -> Checks:
    """A real jump in 4% of the rows, which look like outliers."""

    def output(x: pd.DataFrame) -> pd.Series:
        return 10 + x.c + 30 * ((x.a > 0.8) & (x.b < 0.2))

    x = table(rng.random((260, 4)))
    fresh = table(rng.random((2000, 4)))
    fit.fit(x, output(x))
    return {
        "fresh R²": r2_score(output(fresh), fit.predict(fresh)) > 0.4,
        "reported R²": fit.r2_ > 0.2,
        "no outlier": not says(fit, "outlier"),
    }


@trap
def conditional_input(fit: NeuralANOVA, rng: Rng) -> Checks:
    """An input that is blank wherever it does not apply."""
    x = table(rng.random((240, 3))).assign(solver=rng.choice(["plain", "heavy"], 240))
    y = x.a + 4 * x.b * (x.solver == "heavy") + rng.normal(0, 0.05, len(x))
    fit.fit(x.assign(b=x.b.mask(x.solver == "plain")), y)
    return {"R²": fit.r2_ > 0.98, "the condition counts": fit.sensitivity().total["solver"] > 0.35}


@trap
def blank_is_low(fit: NeuralANOVA, rng: Rng) -> Checks:
    """An input that is blank below a detection limit."""
    x = table(rng.random((1240, 4)))
    y = 4 * x.a + x.b + rng.normal(0, 0.05, len(x))
    x = x.assign(a=x.a.mask(x.a < 0.3))
    inside = covered(fit.fit(x[:240], y[:240]), x[240:], y[240:])
    return {
        "R²": fit.r2_ > 0.93,
        "coverage": inside[x.a.isna()].mean() > 0.75,
        "named": says(fit, "informative"),
    }


@trap
def failed_region(fit: NeuralANOVA, rng: Rng) -> Checks:
    """A target that is blank in a whole region of the inputs."""
    x = table(rng.random((300, 4)))
    fit.fit(x, (2 * x.a + x.b).mask(x.a > 0.6))
    return {
        "named": says(fit, "'a' is above 0.", "cover only"),
        "not called good": "good enough" not in fit._repr_html_(),
    }


@trap
def coded_values(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Numbers that stand for a missing input, or for a missing target."""
    x = table(rng.random((200, 4)))
    y = 5 + 2 * x.a + x.b
    tables = {-999: (x.assign(c=x.c.mask(rng.random(200) < 0.08, -999)), y), -1: (x, y.mask(x.d > 0.8, -1))}
    return {f"{code} is asked about": stops(fit, *tables[code], f"exactly {code} ") for code in tables}


@trap
def skewed_count(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Overdispersed counts, whose mean a robust fit would underestimate."""
    x = table(rng.random((1000, 3)))
    y = rng.poisson(np.exp(1 + x.a) * rng.gamma(0.7, 1 / 0.7, len(x)))
    return {"the mean": abs(fit.fit(x, y).predict(x).mean() / y.mean() - 1) < 0.04}


@trap
def pass_or_fail(fit: NeuralANOVA, rng: Rng) -> Checks:
    """A target of zeros and ones, without a link."""
    x = table(rng.random((1000, 3)))
    chance = np.where(x.a > 0.7, 0.4, 0.02)
    predicted = fit.fit(x, 1.0 * (rng.random(len(x)) < chance)).predict(x)
    return {"the probability": abs(predicted[x.a > 0.75].mean() - 0.4) < 0.1}


@trap
def lognormal(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Noise that grows with the target."""
    x = table(rng.random((3400, 3)))
    y = np.exp(1 + 4 * x.a + 2 * x.b + rng.normal(0, 0.3, len(x)))
    fresh = x[400:]
    inside = covered(fit.fit(x[:400], y[:400]), fresh, y[400:])
    thirds = inside.groupby(pd.qcut(fit.predict(fresh), 3, labels=False)).mean()
    holds = covered(fit, fresh, pd.Series(fit.predict(fresh))).all()
    linked = clone(fit).set_params(link="log").fit(x[:400], y[:400])
    return {
        "holds its prediction": holds,
        "above zero with the link": linked.predict_interval(fresh)[0].min() > 0,
        "coverage by thirds": thirds.between(0.8, 0.97).all(),
    }


@trap
def beyond_the_range(fit: NeuralANOVA, rng: Rng) -> Checks:
    """New rows far outside the training range."""
    x = table(rng.random((150, 2)))
    far = x.assign(a=1.5)
    return {"coverage": covered(fit.fit(x, x.a**2 + x.b), far, far.a**2 + far.b).all()}


@trap
def copy_of_the_target(fit: NeuralANOVA, rng: Rng) -> Checks:
    """An input that is the target in other units."""
    x = table(rng.random((100, 2)))
    y = x.a + x.b**2 + rng.normal(0, 0.1, len(x))
    return {"named": says(fit.fit(x.assign(c=(1.8 * y + 32).round(2)), y), "'c'", "copy of the target")}


@trap
def mixture(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Inputs that sum to one."""
    x = table(rng.dirichlet([5, 5, 5], 60).round(2))
    return {"named": says(fit.fit(x, 5 * x.a + 2 * x.b**2), "'a' + 'b' + 'c' = 1.")}


@trap
def renamed_categories(fit: NeuralANOVA, rng: Rng) -> Checks:
    """Two inputs that are the same categories under other names."""
    kind = rng.integers(5, size=100)
    x = table(rng.random((100, 1)))
    x = x.assign(code=np.array(list("pqrst"))[kind], name=np.array(list("xzvwy"))[kind])
    return {"named": says(fit.fit(x, x.a + kind), "'code' and 'name' are near-duplicates")}
