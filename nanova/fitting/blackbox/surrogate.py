"""Somebody else's model, explained through a product network that imitates it."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow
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

_PER_INPUT, _DEFAULT_RANGE = 500, (2000, 10_000)  # Evaluations.
_FEWEST, _MOST = 20, 200_000
_TESTING = 0.15  # The share of them that measures the clone.
_HELD_OUT = 0.05  # The part of that which may be rows of X.
_FEWEST_HELD_OUT = 10


def fit_surrogate(
    function: Function,
    name: str,
    domain: SamplingDomain,
    max_evaluations: int | None,
    rng: np.random.Generator,
) -> Model:
    """The clone's errors are its distance from the function, at points that it was not fitted to: fresh ones
    with independent inputs, or rows of X, wherever it is further off."""
    box = BlackBox(function, _budget(max_evaluations, len(domain.names)))
    if domain.gappy and not box.takes(domain.with_each_blank()):
        domain = replace(domain, with_blanks=False)
    points, role = _planned(domain, box.budget - box.n_spent, rng)
    y = box.evaluate(points)
    fitted, fresh, held_out = (np.isfinite(y) & (role == one) for one in ("fitted", "fresh", "held out"))
    if fitted.sum() < limits.MIN_ROWS or fresh.sum() < 2:
        raise InputError(f"Too few points are left to fit. {box.failures()}") from box.error

    model = _fit(points[fitted], pd.Series(y, name=name)[fitted], domain, rng)
    # Fidelity takes the place of the fit's warnings, unless those explain why nothing is ranked.
    kept = [d for d in model.diagnostics if d.code == "final_fit_worse" or not model.assessment.has_indices]
    mild = (Diagnostic(one.code, one.message) for one in kept)  # Fidelity alone decides the verdict.
    tests = [_Test.of(model, points[fresh], y[fresh], y[fitted], "fresh points")]
    if held_out.sum() >= _FEWEST_HELD_OUT:
        tests.append(_Test.of(model, points[held_out], y[held_out], y[fitted], "rows of X"))
    worst = min(tests, key=lambda test: test.r2)
    transform = model.target.transform
    cells = scatter_table(transform.to_scaled(worst.truth), transform.to_scaled(worst.predicted), transform)
    n_tested = len(worst.truth)
    assert model.assessment.evaluation
    evaluation = replace(
        model.assessment.evaluation,
        scatter=cells,
        n_held_out=n_tested,
        n_independent=n_tested,
        linear_r2=None,
        beats_constant=worst.r2 > 0,
    )
    diagnostics = (*mild, *_warnings(domain, box, worst))
    model = model.with_assessment(
        rmse=worst.rmse, r2=worst.r2, evaluation=evaluation, diagnostics=diagnostics
    )
    return replace(
        model, surrogate=SurrogateInfo(box.n_spent, box.n_failed, sum(len(test.truth) for test in tests))
    )


class _Test(NamedTuple):
    where: str
    truth: PerRow
    predicted: PerRow
    rmse: float
    r2: float

    @classmethod
    def of(cls, model: Model, points: pd.DataFrame, truth: PerRow, fitted: PerRow, where: str) -> Self:
        predicted = model.predict(MatchedRows.from_table(points, model).x)[:, 0]
        mse = float(np.mean((predicted - truth) ** 2))
        variance = truth.var() if np.ptp(truth) else fitted.var()
        return cls(where, truth, predicted, mse**0.5, 1 - mse / float(variance))


def _planned(
    domain: SamplingDomain, n_points: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """The points to evaluate, and the role of each. Those that test the clone come first, in case failures
    use up the budget."""
    real = domain.real.sample(frac=1, random_state=rng)
    n_held_out = min(int(_HELD_OUT * n_points), len(real) // 3)
    n_held_out *= n_held_out >= _FEWEST_HELD_OUT
    fresh = domain.draw(int(_TESTING * n_points) - n_held_out, rng)
    fitted = domain.design(n_points - len(fresh) - n_held_out, real.iloc[n_held_out:], rng)
    parts = {"fresh": fresh, "held out": real.iloc[:n_held_out], "fitted": fitted}
    points = pd.concat(filter(len, parts.values()), ignore_index=True)
    return points, np.repeat(list(parts), list(map(len, parts.values())))


def _fit(points: pd.DataFrame, target: pd.Series, domain: SamplingDomain, rng: np.random.Generator) -> Model:
    dataset = build_dataset(
        points, target, categorical=domain.categorical, distributions=domain.declared, required=domain.names
    )
    dataset = fill_all_blanks(dataset)
    splits, rows = domain.referred(
        Splitter(refit=True, once=True).split(dataset, rng, "auto"), dataset.blanks
    )
    trained = train(splits, FitConfig.with_options("product", {}), rng, label="clone")
    dataset = replace(dataset, diagnostics=(), table_positions=None)
    return build_model(dataset, trained, ReportOptions(), reference=rows)


def _warnings(domain: SamplingDomain, box: BlackBox, worst: _Test) -> Iterator[Diagnostic]:
    if not domain.with_blanks:
        yield Diagnostic(
            "function_fails_on_blanks",
            "X has empty cells, and f fails on them. The clone takes them as missing inputs.",
        )
    if box.n_failed:
        yield Diagnostic("function_failed", f"{box.failures()} The clone guesses there.")
    if worst.r2 < GOOD_R2:
        yield (
            Diagnostic(
                "poor_fidelity",
                f"The clone's fidelity is poor: R² is {worst.r2:.2f} on {worst.where}. Its terms and indices "
                "may be far from those of f. A larger max_evaluations helps, unless f is random.",
            )
        )


def _budget(max_evaluations: int | None, n_inputs: int) -> int:
    if max_evaluations is None:
        return int(np.clip(_PER_INPUT * n_inputs, *_DEFAULT_RANGE))
    if not isinstance(max_evaluations, Integral) or max_evaluations < _FEWEST:
        raise InputError(f"max_evaluations={max_evaluations!r} must be a whole number from {_FEWEST} up.")
    return min(int(max_evaluations), _MOST)
