"""Compare the results of the suite `quick` with a baseline, case by case.

Each criterion is a positive loss, so a ratio above 1 is a change for the worse. It is "worse" if

- the geometric mean of the cases' ratios is above the criterion's tolerance, and above 1 by a paired t-test;
- or a single case is above the criterion's limit. The test would miss that, as the case inflates the
  standard error as much as the mean.

Tables and simulators are tested apart. A nearly exact fit to a simulator changes severalfold by chance, which
would hide a change of a few percent on the tables.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from scripts.benchmarks.log import Log, Run
from scripts.benchmarks.suite import Measures
from scripts.benchmarks.summaries import EXACT, as_frame, as_markdown

PATH = Path(__file__).with_name("baseline.jsonl")
_CONFIDENCE = 0.995  # Of each one-sided test. With a dozen criteria, that makes about 5% false alarms.
_NOMINAL_MISS_RATE = 0.1
_NEGLIGIBLE_TIME = 0.2  # In units of the reference workload, so a few milliseconds.


class Criterion(NamedTuple):
    """The ratios that a loss may reach: on average over the cases, and in any single case."""

    tolerance: float
    limit: float


CRITERIA = {
    "accuracy: error on tables": Criterion(1.01, 1.3),
    "accuracy: error on simulators": Criterion(1.05, 10),
    "coverage: targets missed": Criterion(1.03, 3),
    "coverage: indices missed": Criterion(1.03, 6),
    "coverage: width on tables": Criterion(1.03, 2),
    "honesty: reported RMSE on tables": Criterion(1.02, 2),
    "honesty: reported RMSE on simulators": Criterion(1.05, 30),
    "honesty: traps": Criterion(1, 1),
    "CPU time: fit": Criterion(1.15, 3),
    "CPU time: predict": Criterion(1.25, 5),
    "CPU time: sensitivity": Criterion(1.25, 5),
}


def update(path: Path, results: list[tuple[Run, Measures]]) -> str:
    """Write results to the baseline, which keeps any other cases. Return a sentence that says so."""
    Log(path).update((run._replace(code=""), measures) for run, measures in results)
    return f"Wrote {len(results)} cases to {path}.\n"


def compare(path: Path, results: list[tuple[Run, Measures]]) -> tuple[str, bool]:
    """Return a report in Markdown, and whether no criterion is worse than in the baseline."""
    log = Log(path)
    baseline = [(run, log.get(run._replace(code=""))) for run, _ in results]
    known = [(run, measures) for run, measures in baseline if measures is not None]
    if not known:
        return f"None of these cases is in {path}. Record them with --update-baseline.\n", False
    # A measure that the baseline has, and that has become NaN, is infinitely worse.
    ratios = (_losses(results).fillna(np.inf) / _losses(known)).dropna(axis=1, how="all")
    table = pd.DataFrame({name: _test(ratios[name].dropna(), CRITERIA[name]) for name in ratios}).T
    worse = table.index[table.verdict == "WORSE"]
    report = as_markdown(
        "quick", {"ratios to the baseline (above 1 is worse)": table.rename_axis("criterion")}
    )
    report += f"{len(known)} of {len(results)} cases are in the baseline.\n"
    report += f"Worse: {'; '.join(worse)}.\n" if len(worse) else "Nothing is worse beyond noise.\n"
    return report, worse.empty


def _losses(results: list[tuple[Run, Measures]]) -> pd.DataFrame:
    """Return a column for each criterion, with NaN for the cases that it does not apply to."""
    runs = as_frame(results)
    runs.index = runs.case + ", seed " + runs.seed.astype(str)
    is_simulator = runs.source.isin(["designs", "curves"])

    def column(name: str) -> pd.Series:
        return runs.get(name, pd.Series(np.nan, runs.index)).astype(float)

    def miss_rate(coverage: pd.Series) -> pd.Series:
        return (1 - coverage).clip(_NOMINAL_MISS_RATE)  # To cover more than is promised is no gain.

    error = column("error").clip(EXACT)
    misreporting = np.exp(np.abs(np.log(column("reported").clip(EXACT) / error)))  # A factor, either way.
    losses = {
        "accuracy: error on tables": error.mask(is_simulator),
        "accuracy: error on simulators": error.where(is_simulator),
        "coverage: targets missed": miss_rate(column("covered")),
        "coverage: indices missed": miss_rate((column("first_covered") + column("total_covered")) / 2),
        "coverage: width on tables": column("width").mask(is_simulator),
        "honesty: reported RMSE on tables": misreporting.mask(is_simulator),
        "honesty: reported RMSE on simulators": misreporting.where(is_simulator),
        "honesty: traps": 2 - column("right"),
    }
    for step in ("fit", "predict", "sensitivity"):
        losses[f"CPU time: {step}"] = (column(f"{step}_cpu") / runs.reference_cpu).clip(_NEGLIGIBLE_TIME)
    return pd.DataFrame(losses)


def _test(ratios: pd.Series, criterion: Criterion) -> dict[str, object]:
    logs = np.log(ratios)
    # A single case has no standard error, so only the limit applies to it.
    noise = stats.t.ppf(_CONFIDENCE, len(logs) - 1) * logs.sem() if len(logs) > 1 else np.inf
    margin = max(noise, np.log(criterion.tolerance))
    if logs.mean() > margin or ratios.max() > criterion.limit:
        verdict = "WORSE"
    else:
        verdict = "better" if logs.mean() < -margin else "no change"
    ratio = np.exp(logs.mean())
    return {
        "verdict": verdict,
        "cases": len(ratios),
        "ratio": ratio,
        "standard error": ratio * logs.sem(),
        "largest ratio": ratios.max(),
        "its case": ratios.idxmax(),
    }
