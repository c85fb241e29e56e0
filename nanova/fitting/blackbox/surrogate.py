"""Explain a black box through a surrogate: a product network that is fitted to its values.

Messages and the user's guide call the surrogate a clone.
"""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow
from nanova.data.encoding import Scaling
from nanova.data.ingest.from_frame import build_dataset
from nanova.data.screening.informative_missing import fill_all_blanks
from nanova.fitting.blackbox.domain import SamplingDomain
from nanova.fitting.blackbox.evaluate import BlackBox, Function
from nanova.fitting.build_model import build_model
from nanova.fitting.config import FitConfig
from nanova.fitting.metrics import scatter_table
from nanova.fitting.splits import Splitter
from nanova.fitting.training import train
from nanova.io import limits
from nanova.model.evaluation import GOOD_R2, ReportOptions, SurrogateInfo
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import MatchedRows
from nanova.trainers.interface import RunContext

_BUDGET_PER_INPUT = 500  # Evaluations, by default.
_DEFAULT_BUDGET_RANGE = (2000, 10_000)
_BUDGET_PER_LEVEL = 50  # Of a category, if that comes to more.
_MAX_BUDGET_FOR_LEVELS = 20_000
_MIN_BUDGET = 20
_MAX_BUDGET = 200_000
_TEST_SHARE = 0.15  # Of the evaluations, for measuring the fidelity.
_HELD_OUT_SHARE = 0.05  # Of the evaluations: the part of the test points that may be rows of X.
_MIN_HELD_OUT = 10
_MAX_ROW_SHARE = 0.25  # Of the training points, for rows of X.
_ROLES = ("fresh", "held out", "training")


class _Fidelity(NamedTuple):
    """How well the surrogate matches the function on one set of test points, which `where` names."""

    where: str
    observed: PerRow
    predicted: PerRow
    rmse: float
    r2: float


def fit_surrogate(
    function: Function,
    name: str,
    domain: SamplingDomain,
    max_evaluations: int | None,
    rng: np.random.Generator,
) -> Model:
    """Evaluate a function over a domain, and fit a model that imitates it.

    Parameters
    ----------
    function, name
        The black box, and the name of its output.
    domain
        The inputs and their distributions.
    max_evaluations
        The most points that the function is given. None chooses by the number of inputs and levels.
    rng
        The source of the points and of the fit's randomness.

    Returns
    -------
    The surrogate. Its errors are its distance from the function at points that it was not fitted to: fresh
    ones with independent inputs, or held-out rows of X, whichever it matches worse.
    """
    box = BlackBox(function, _budget(max_evaluations, domain))
    if domain.incomplete and not box.accepts(domain.blank_examples()):
        domain = replace(domain, with_blanks=False)
    points, roles = _plan_points(domain, box.budget - box.n_spent, rng)
    y = box.evaluate(points)
    fresh, held_out, training = (np.isfinite(y) & (roles == role) for role in _ROLES)
    if training.sum() < limits.MIN_ROWS or fresh.sum() < 2:
        raise InputError(f"Too few points are left to fit. {box.describe_failures()}") from box.error
    model = _fit(points[training], pd.Series(y, name=name)[training], domain, rng)

    def measure(where: str, rows: np.ndarray) -> _Fidelity:
        predicted = model.predict(MatchedRows.from_table(points[rows], model).x)[:, 0]
        mse = float(np.mean((predicted - y[rows]) ** 2))
        variance = y[rows].var() if np.ptp(y[rows]) else y[training].var()
        return _Fidelity(where, y[rows], predicted, mse**0.5, 1 - mse / float(variance))

    tests = [measure("fresh points", fresh)]
    if held_out.sum() >= _MIN_HELD_OUT:
        tests.append(measure("rows of X", held_out))
    worst = min(tests, key=lambda test: test.r2)
    info = SurrogateInfo(box.n_spent, box.n_failed, sum(len(test.observed) for test in tests))
    diagnostics = tuple(_check_surrogate(model, domain, box, worst))
    return replace(_with_fidelity(model, worst), surrogate=info).with_assessment(diagnostics=diagnostics)


def _budget(max_evaluations: int | None, domain: SamplingDomain) -> int:
    if max_evaluations is None:
        n_levels = [domain.rows[name].nunique() for name in domain.categorical]
        for_levels = sum(max(_BUDGET_PER_LEVEL * n - _BUDGET_PER_INPUT, 0) for n in n_levels)
        budget = np.clip(_BUDGET_PER_INPUT * len(domain.names), *_DEFAULT_BUDGET_RANGE)
        return int(budget + min(for_levels, _MAX_BUDGET_FOR_LEVELS))
    if not isinstance(max_evaluations, Integral) or max_evaluations < _MIN_BUDGET:
        raise InputError(f"max_evaluations={max_evaluations!r} must be a whole number from {_MIN_BUDGET} up.")
    return min(int(max_evaluations), _MAX_BUDGET)


def _plan_points(
    domain: SamplingDomain, n_points: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the points to evaluate, and which of the `_ROLES` each has.

    The test points come first, in case failures use up the budget. The training points are a Latin
    hypercube, and some rows of X, which show how the inputs depend on each other.
    """
    rows = domain.usable_rows.sample(frac=1, random_state=rng)
    n_test = int(_TEST_SHARE * n_points)
    n_held_out = min(int(_HELD_OUT_SHARE * n_points), len(rows) // 3)
    if n_held_out < _MIN_HELD_OUT:
        n_held_out = 0
    fresh = domain.sample(n_test - n_held_out, rng)

    n_training = n_points - n_test
    training_rows = rows.iloc[n_held_out:].head(int(_MAX_ROW_SHARE * n_training))
    cube = domain.latin_hypercube(n_training - len(training_rows), rng)
    training = _concatenate(cube, training_rows).sample(frac=1, random_state=rng)
    roles = np.repeat(_ROLES, [len(fresh), n_held_out, n_training])
    return _concatenate(fresh, rows.head(n_held_out), training), roles


def _concatenate(*tables: pd.DataFrame) -> pd.DataFrame:
    """Stack tables, leaving out empty ones, which could change the columns' types."""
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def _fit(points: pd.DataFrame, target: pd.Series, domain: SamplingDomain, rng: np.random.Generator) -> Model:
    dataset = build_dataset(
        points, target, categorical=domain.categorical, distributions=domain.declared, required=domain.names
    )
    dataset = fill_all_blanks(dataset)
    splits = Splitter(refit=True, once=True).split(dataset, rng, Scaling("auto"))
    splits, rows = domain.refer_to_rows(splits, dataset.blanks)
    trained = train(splits, FitConfig.with_options("product", {}), rng, context=RunContext("clone"))
    dataset = replace(dataset, diagnostics=(), table_positions=None)
    return build_model(dataset, trained, ReportOptions(), reference=rows)


def _with_fidelity(model: Model, test: _Fidelity) -> Model:
    """Put the errors on the test points in place of the fit's held-out errors."""
    transform = model.target.transform
    table = scatter_table(transform.to_scaled(test.observed), transform.to_scaled(test.predicted), transform)
    assert model.assessment.evaluation
    evaluation = replace(
        model.assessment.evaluation,
        scatter=table,
        n_held_out=len(test.observed),
        n_independent=len(test.observed),
        linear_r2=None,
        beats_constant=test.r2 > 0,
    )
    return model.with_assessment(rmse=test.rmse, r2=test.r2, evaluation=evaluation)


def _check_surrogate(
    model: Model, domain: SamplingDomain, box: BlackBox, test: _Fidelity
) -> Iterator[Diagnostic]:
    """Yield the surrogate's warnings. None is severe, because its fidelity alone decides the verdict."""
    # Fidelity replaces most of the fit's warnings, unless those explain why there are no indices.
    for warning in model.diagnostics:
        if warning.code == "final_fit_worse" or not model.assessment.has_indices:
            yield Diagnostic(warning.code, warning.message)
    if not domain.with_blanks:
        message = "X has empty cells, and f fails on them. The clone takes them as missing inputs."
        yield Diagnostic("function_fails_on_blanks", message)
    if box.n_failed:
        yield Diagnostic("function_failed", f"{box.describe_failures()} The clone guesses there.")
    if test.r2 < GOOD_R2:
        yield Diagnostic(
            "poor_fidelity",
            f"The clone's fidelity is poor: R² is {test.r2:.2f} on {test.where}. Its terms and indices "
            "may be far from those of f. A larger max_evaluations helps, unless f is random.",
        )
