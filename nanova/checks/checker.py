"""All the checks of a model: an expert's expectations, and a table of new rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.base.defaults import WHOLE_CURVE
from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.progress import with_progress
from nanova.checks import input_drift
from nanova.checks.accumulate import Tally
from nanova.checks.accuracy import check_error
from nanova.checks.bounds import check_bound, check_case
from nanova.checks.error_drift import Comparison, knows_its_error
from nanova.checks.expectations import (
    MOST_BYTES,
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
from nanova.checks.result import Finding, Verdict, worst
from nanova.checks.shares import check_index, check_share
from nanova.checks.trends import check_trend
from nanova.data.column import Column
from nanova.data.parsing import cells
from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect
from nanova.data.parsing.targets import parse_target_values
from nanova.io.files import file_checksum, to_csv
from nanova.io.paths import expand_home
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import (
    MatchedRows,
    absent_column_warnings,
    match_inputs,
    match_targets,
)
from nanova.model.new_rows.read import open_new_rows, rows_per_chunk
from nanova.model.new_rows.screen import NewRowScreen

# The share of tables like the training rows that may raise an alarm, which the checks divide among them. That
# is on average over training sets, and one that is odd by chance raises more. So it is half of what is
# promised.
_FALSE_ALARMS = 0.025
_COLUMNS = ["check", "verdict", "value", "detail"]


@dataclass(frozen=True)
class CheckResults:
    """Each finding stands with the name of its target."""

    model: Model
    expected: Sequence[tuple[str, Finding]]
    watched: Sequence[tuple[str, Finding]]
    n_rows: int  # Of the table,
    n_judged: int  # and the fewest of them by which a target's errors were judged.

    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for _, finding in (*self.expected, *self.watched))

    def as_table(self) -> pd.DataFrame:
        rows = [(name, *finding[:4]) for name, finding in (*self.expected, *self.watched)]
        table = pd.DataFrame(rows, columns=["target", *_COLUMNS]).astype({"value": float})
        return table if len(self.model.targets) > 1 else table[_COLUMNS]

    @property
    def counterexamples(self) -> dict[int, pd.DataFrame]:
        """By their findings' places in the table."""
        found = {n: finding.counterexample for n, (_, finding) in enumerate(self.expected)}
        return {n: rows for n, rows in found.items() if rows is not None}


@dataclass(frozen=True)
class Checker:
    """It is given the new rows part by part, and then asked for its `result`."""

    model: Model
    expectations: Sequence[tuple[str, Expectation]] = ()
    checksum: str | None = None  # Of their file.

    @classmethod
    def from_expectations(cls, model: Model, expectations: Any) -> Self:
        """From a file's path, from a list of dicts, or without any."""
        if not isinstance(expectations, Path):
            return cls(model, () if expectations is None else expectations_in(expectations, model))
        try:
            with expectations.open("rb") as file:
                content = file.read(MOST_BYTES + 1)
            return cls(model, expectations_in(entries_in(content), model), sha256(content).hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read the expectations {expectations}: {error.strerror}.") from error
        except InputError as error:
            raise InputError(f"{expectations}: {error}") from error

    def add_table(
        self,
        table: pd.DataFrame,
        targets: Mapping[str, pd.Series],
        screening: NewRowScreen,
        others: Collection[str],
    ) -> list[Diagnostic]:
        """Without `targets`, the table may hold them, as a file does. The `others` are columns that are known
        to be no inputs. Returns the notices about the table."""
        if not len(table):
            raise InputError("X has no rows.")
        model, columns = self.model, self.model.target_columns
        headings = match_inputs(model, list(table), others)
        if not targets:
            beside = match_targets(columns, model, list(table), headings)
            targets = {name: table[heading] for name, heading in beside.items()}
        inputs, notices = table[list(filter(None, headings))], absent_column_warnings(model.names, headings)
        step = rows_per_chunk(self.model)
        for part in (slice(first, first + step) for first in range(0, len(table), step)):
            own = {name: values.iloc[part] for name, values in targets.items()}
            notices += self._add(inputs.iloc[part], own, screening)
        return list(dict.fromkeys(notices))

    def add_file(self, table: str, dialect: Dialect) -> tuple[list[Diagnostic], str]:
        """Returns the notices about the table, and its SHA-256. A pipe cannot be read again, so its cells
        stand in."""
        digest, warnings = sha256(), list[Diagnostic]()
        is_file = table != STANDARD_INPUT and expand_home(table).is_file()
        with open_new_rows(self.model, table, dialect, self.model.target_columns) as rows:
            for part in rows:
                warnings += self._add(part.inputs, part.targets, rows.screening)
                digest.update(b"" if is_file else to_csv(part.written, header=False))
            if not any(tally.n_rows for tally in self._tallies.values()):
                raise InputError("Every row is empty.")
            notices = [*rows.notices, *dict.fromkeys(warnings)]
        return notices, file_checksum(expand_home(table)) if is_file else digest.hexdigest()

    @threadpool_limits.wrap(1)
    def _add(
        self, inputs: pd.DataFrame, targets: Mapping[str, pd.Series], screening: NewRowScreen
    ) -> list[Diagnostic]:
        """The targets are by the model's names, as far as there are any. Returns warnings about the cells."""

        def values(column: Column, model: Model) -> np.ndarray:
            if column.name not in targets:
                return np.full(len(inputs), np.nan)
            y = parse_target_values(
                cells.mask_missing_codes(cells.with_default_dtype(targets[column.name]), column.codes), column
            )
            screening.screen_target(model, column.name, y)
            return y

        warnings = list[Diagnostic]()
        for tally in self._tallies.values():
            matched = MatchedRows.from_table(inputs, tally.model)
            warnings += screening.screen_inputs(tally.model, matched, inputs)
            y = [values(column, tally.model) for column in tally.model.target_columns]
            tally.add(matched, np.column_stack(y))
        return warnings

    @threadpool_limits.wrap(1)
    def run(self) -> CheckResults:
        expected = [
            (name, self._finding(name, one))
            for name, one in with_progress(self.expectations, "expectations", unit="check")
        ]
        tallies = {name: tally for name, tally in self._tallies.items() if tally.n_rows}
        watched = [
            (name, found)
            for name, tally in tallies.items()
            for found in _watched(tally, _FALSE_ALARMS / len(tallies))
        ]
        n_rows = max((tally.n_rows for tally in tallies.values()), default=0)
        n_judged = min((tally.n_judged for tally in tallies.values()), default=0)
        return CheckResults(self.model, expected, watched, n_rows, n_judged)

    def warnings(self, *, expects_targets: bool = True) -> Iterator[Diagnostic]:
        judged = [tally for tally in self._tallies.values() if tally.errors]
        unjudged = [
            repr(one.model.response.name) for one in self._tallies.values() if one.n_rows and not one.errors
        ]
        if unjudged and (expects_targets or any(isinstance(one, Error) for _, one in self.expectations)):
            yield Diagnostic(
                "no_new_targets",
                f"The new rows have no values of {' or '.join(unjudged)}, so only their inputs are checked.",
            )
        yield from (_about_unjudged(tally) for tally in judged if tally.n_judged < tally.n_rows)
        if any(tally.mirrors_training for tally in judged):
            yield (
                Diagnostic(
                    "mirrors_training",
                    "The new rows' inputs mirror those that the model was fitted to. If they are the same "
                    "rows, their errors flatter it. So an expectation about the error must also hold on the "
                    "fit's held-out rows.",
                )
            )
        if any(not knows_its_error(tally.model) for tally in judged):
            yield Diagnostic(
                "no_earlier_error",
                "This model knows no earlier error to compare with. To hold it to a limit, expect an rmse.",
            )

    @cached_property
    def _tallies(self) -> dict[str, Tally]:
        """A curve is watched as a whole, and each of several targets by itself."""
        errors = [(name, one.lost) for name, one in self.expectations if isinstance(one, Error)]
        tallies = {}
        for part in self.model.parts:
            names = part.target_names
            losses = {(names.index(name), lost) for name, lost in errors if name in names}
            tallies[WHOLE_CURVE if part.curve else names[0]] = Tally(part, losses)
        return tallies

    def _finding(self, name: str, expectation: Expectation) -> Finding:
        model = self.model.select(name)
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
        tally = self._tallies[WHOLE_CURVE if self.model.curve else name]
        return check_error(model, expectation, tally, tally.model.target_names.index(name))


def _about_unjudged(tally: Tally) -> Diagnostic:
    n_infinite = min(tally.n_infinite, tally.n_rows - tally.n_judged)
    counts = {"empty": tally.n_rows - tally.n_judged - n_infinite, "infinite": n_infinite}
    causes = " and ".join(f"{cause} in {count:,}" for cause, count in counts.items() if count)
    return Diagnostic(
        "unjudged_rows",
        f"The errors are those of {tally.n_judged:,} of the {tally.n_rows:,} rows: "
        f"{tally.model.response.name!r} is {causes}."
        + " If that marks a run without a result, name it with --missing-value, or in Python make it NaN."
        * bool(n_infinite),
    )


def _watched(tally: Tally, risk: float) -> Iterator[Finding]:
    """The drift has a double share of the risk, since it is divided among the inputs."""
    risk /= 8 if tally.errors else 4
    drifts, ranges = input_drift.check_drift(tally, 2 * risk), dict(input_drift.check_ranges(tally, risk))
    if tally.errors:
        suspects = {k for k, one in [*enumerate(drifts), *ranges.items()] if one.verdict == "fail"}
        yield from map(tally.unless_infinite, Comparison(tally, risk, suspects).findings())
    yield from (*input_drift.check_level(tally, drifts, risk), *drifts, *ranges.values())
