"""All the checks of a model: an expert's expectations, and a table of new rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.base.defaults import WHOLE_CURVE
from nanova.base.errors import InputError
from nanova.base.progress import in_progress
from nanova.data import cells
from nanova.data.dataset import Column
from nanova.data.table import STANDARD_INPUT, Dialect
from nanova.data.targets import values_of
from nanova.io.files import checksum_of, to_csv
from nanova.io.paths import expanded
from nanova.model.curve import Curve
from nanova.model.matching import columns_for, columns_for_targets
from nanova.model.new_rows import new_rows, rows_in_a_part
from nanova.model.outputs import Model, Outputs, chosen, first_of, fits_of, targets_of
from nanova.studies.checks import drift
from nanova.studies.checks.accuracy import check_error
from nanova.studies.checks.bounds import check_bound, check_case
from nanova.studies.checks.expectations import (
    Bound,
    Case,
    Error,
    Expectation,
    Index,
    Share,
    Trend,
    entries_in,
    expectations_in,
)
from nanova.studies.checks.finding import Finding, Verdict, worst
from nanova.studies.checks.service import Comparison, at_fitting, knows_its_error
from nanova.studies.checks.shares import check_index, check_share
from nanova.studies.checks.tally import Tally
from nanova.studies.checks.trends import check_trend

# The share of tables like the training rows that may raise an alarm, which the checks divide among them. That
# is on average over training sets, and one that is odd by chance raises more. So it is half of what is
# promised.
_FALSE_ALARMS = 0.025
_COLUMNS = ["check", "verdict", "value", "detail"]


@dataclass(frozen=True)
class Checks:
    """Each finding stands with the name of its target."""

    model: Model
    expected: Sequence[tuple[str, Finding]]
    watched: Sequence[tuple[str, Finding]]
    n_rows: int  # Of the table.

    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for _, finding in (*self.expected, *self.watched))

    def as_table(self) -> pd.DataFrame:
        rows = [(name, *finding[:4]) for name, finding in (*self.expected, *self.watched)]
        table = pd.DataFrame(rows, columns=["target", *_COLUMNS]).astype({"value": float})
        return table if isinstance(self.model, Outputs) else table[_COLUMNS]

    @property
    def counterexamples(self) -> dict[int, pd.DataFrame]:
        """By their findings' places in the table."""
        found = {n: finding.counterexample for n, (_, finding) in enumerate(self.expected)}
        return {n: rows for n, rows in found.items() if rows is not None}


@dataclass(frozen=True)
class Checking:
    """It is given the new rows part by part, and then asked for its `result`."""

    model: Model
    expectations: Sequence[tuple[str, Expectation]] = ()
    checksum: str | None = None  # Of their file.

    @classmethod
    def of(cls, model: Model, expectations: Any) -> Self:
        """From a file's path, from a list of dicts, or without any."""
        if not isinstance(expectations, Path):
            return cls(model, () if expectations is None else expectations_in(expectations, model))
        try:
            content = expectations.read_bytes()
            return cls(model, expectations_in(entries_in(content), model), sha256(content).hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read the expectations {expectations}: {error.strerror}.") from error
        except InputError as error:
            raise InputError(f"{expectations}: {error}") from error

    def add(self, inputs: pd.DataFrame, targets: Mapping[str, pd.Series]) -> None:
        """The targets are by the model's names, as far as there are any."""

        def values(column: Column) -> np.ndarray:
            if column.name not in targets:
                return np.full(len(inputs), np.nan)
            y = values_of(cells.without(cells.plain(targets[column.name]), column.codes), column)
            return np.where(np.isfinite(y), y, np.nan)

        with threadpool_limits(1):
            for tally in self._tallies.values():
                tally.add(inputs, np.column_stack(list(map(values, targets_of(tally.whole)))))

    def add_whole(self, inputs: pd.DataFrame, targets: Mapping[str, pd.Series]) -> None:
        """Without `targets`, the table may hold them, as a file does."""
        if not len(inputs):
            raise InputError("X has no rows.")
        if not targets:
            taken = columns_for(first_of(self.model), list(inputs))
            beside = columns_for_targets(targets_of(self.model), list(inputs), taken)
            targets = {own: inputs[name] for own, name in beside.items()}
        step = rows_in_a_part(self.model)
        for part in (slice(first, first + step) for first in range(0, len(inputs), step)):
            self.add(inputs.iloc[part], {name: values.iloc[part] for name, values in targets.items()})

    def add_file(self, table: str, dialect: Dialect) -> tuple[list[str], str]:
        """Returns the notices about the table, and its SHA-256. A pipe cannot be read again, so its cells
        stand in."""
        digest = sha256()
        is_file = table != STANDARD_INPUT and expanded(table).is_file()
        with new_rows(self.model, table, dialect, targets_of(self.model)) as rows:
            for part in rows:
                self.add(part.inputs, part.targets)
                digest.update(b"" if is_file else to_csv(part.written, header=False))
            if not any(tally.n_rows for tally in self._tallies.values()):
                raise InputError("Every row is empty.")
            notices = rows.notices
        return notices, checksum_of(expanded(table)) if is_file else digest.hexdigest()

    @threadpool_limits.wrap(1)
    def result(self) -> Checks:
        expected = [
            (name, self._finding(name, one))
            for name, one in in_progress(self.expectations, "expectations", unit="check")
        ]
        tallies = {name: tally for name, tally in self._tallies.items() if tally.n_rows}
        watched = [
            (name, found)
            for name, tally in tallies.items()
            for found in _watched(tally, _FALSE_ALARMS / len(tallies))
        ]
        return Checks(
            self.model, expected, watched, max((tally.n_rows for tally in tallies.values()), default=0)
        )

    def warnings(self, *, expects_targets: bool = True) -> Iterator[str]:
        judged = [tally for tally in self._tallies.values() if tally.errors]
        unjudged = [
            repr(one.model.target.name) for one in self._tallies.values() if one.n_rows and not one.errors
        ]
        if unjudged and expects_targets:
            yield f"The new rows have no values of {' or '.join(unjudged)}, so only their inputs are checked."
        if any(tally.mirrors_training for tally in judged):
            yield (
                "The new rows' inputs mirror those that the model was fitted to. If they are the same rows, "
                "their errors flatter it. So an expectation about the error must also hold on the fit's "
                "held-out rows."
            )
        if any(not knows_its_error(tally.model) for tally in judged):
            yield "This model knows no earlier error to compare with. To hold it to a limit, expect an rmse."

    @cached_property
    def _tallies(self) -> dict[str, Tally]:
        """A curve is watched as a whole, and each of several targets by itself."""
        model = self.model
        errors = [(name, one.lost) for name, one in self.expectations if isinstance(one, Error)]
        if isinstance(model, Curve):
            return {WHOLE_CURVE: Tally(model, {(self._place(name), lost) for name, lost in errors})}
        return {
            one.target.name: Tally(one, {(0, lost) for name, lost in errors if name == one.target.name})
            for one in fits_of(model)
        }

    def _place(self, name: str) -> int:
        """Of a target within its tally."""
        return (
            [column.name for column in self.model.targets].index(name) if isinstance(self.model, Curve) else 0
        )

    def _finding(self, name: str, expectation: Expectation) -> Finding:
        model = chosen(self.model, name)
        match expectation:
            case Trend():
                return check_trend(model, expectation)
            case Index():
                return check_index(model, expectation)
            case Share():
                return check_share(model, expectation)
            case Bound():
                return check_bound(model, expectation)
            case Case():
                return check_case(model, expectation)
        tally = self._tallies[WHOLE_CURVE if isinstance(self.model, Curve) else name]
        errors = tally.with_losses.get((self._place(name), expectation.lost))
        on_table = errors and replace(errors, alike=at_fitting(tally.model).alike)
        return check_error(model, expectation, on_table, is_suspect=bool(errors) and tally.mirrors_training)


def _watched(tally: Tally, risk: float) -> Iterator[Finding]:
    """The drift has a double share of the risk, since it is divided among the inputs."""
    risk /= 8 if tally.errors else 4
    drifts, ranges = drift.check_drift(tally, 2 * risk), list(drift.check_ranges(tally, risk))
    if tally.errors:
        suspects = {k for each in (drifts, ranges) for k, one in enumerate(each) if one.verdict == "fail"}
        yield from Comparison(tally, risk, suspects).findings()
    yield from (*drift.check_level(tally, drifts, risk), *drifts, *ranges)
