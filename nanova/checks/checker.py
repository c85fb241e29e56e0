"""Run all the checks of a model: an expert's expectations, and a comparison with new rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from nanova.checks.accuracy import RmseExpectation
from nanova.checks.error_drift import check_errors, has_held_out_error
from nanova.checks.expectations import EXAMPLE, Expectation, parse_expectations
from nanova.checks.finding import CheckVerdict, Finding, worst_finding
from nanova.checks.input_drift import check_distributions, check_mean_prediction, check_range
from nanova.checks.relation_drift import check_relations
from nanova.checks.row_summary import RowSummary
from nanova.data.parsing import cells
from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect
from nanova.data.parsing.targets import parse_target_values
from nanova.io.files import file_checksum, to_csv
from nanova.io.paths import expand_home
from nanova.io.text_yaml import MAX_BYTES, load_yaml
from nanova.model.model import Model
from nanova.model.new_rows import match_columns
from nanova.model.new_rows.read import open_new_rows, rows_per_chunk
from nanova.model.new_rows.screen import NewRowScreen

# The share of tables like the training rows that may fail any check. That is on average over training sets,
# and one that is odd by chance raises more false alarms. So it is below the 5% that the docs promise.
_FAMILYWISE_ALPHA = 0.03


@dataclass(frozen=True)
class CheckResults:
    """The findings of all the checks of a model.

    Attributes
    ----------
    model
        The model that was checked.
    expectations
        A finding for each expectation, in their order.
    drift
        The findings of the comparison of new rows with the training rows.
    n_rows
        The number of new rows.
    n_with_target
        The number of those that have a value of the target. With several targets, it is the smallest.
    """

    model: Model
    expectations: Sequence[Finding]
    drift: Sequence[Finding]
    n_rows: int
    n_with_target: int

    @property
    def findings(self) -> list[Finding]:
        """All of them, the expectations' first."""
        return [*self.expectations, *self.drift]

    @property
    def verdict(self) -> CheckVerdict:
        """The worst of their verdicts."""
        return worst_finding(self.findings).verdict

    @property
    def counterexamples(self) -> dict[int, pd.DataFrame]:
        """The rows that speak against an expectation, by the index of its finding."""
        tables = [finding.counterexample for finding in self.expectations]
        return {n: table for n, table in enumerate(tables) if table is not None}

    def as_table(self) -> pd.DataFrame:
        """Tabulate each finding's check, verdict, value and detail, after its target if there are several."""
        columns = ["target", "check", "verdict", "value", "detail"]
        table = pd.DataFrame({name: [getattr(row, name) for row in self.findings] for name in columns})
        return table if len(self.model.targets) > 1 else table.drop(columns="target")


class Checker:
    """The checks of one model. Add any new rows, and then run it.

    Parameters
    ----------
    model
        The model to check.
    expectations
        Each with the name of its target.
    checksum
        The SHA-256 of their file, if they come from one.

    Examples
    --------
    >>> checker = Checker.from_expectations(model, [{"rmse": {"max": 1.2}}])
    >>> checker.add_file("last-week.csv", Dialect())
    >>> checker.run().verdict
    """

    def __init__(
        self, model: Model, expectations: Sequence[tuple[str, Expectation]] = (), checksum: str | None = None
    ) -> None:
        self.model = model
        self.expectations = expectations
        self.checksum = checksum
        scenarios = {(name, item.missing) for name, item in expectations if isinstance(item, RmseExpectation)}
        # A curve is compared as a whole, and each of several targets by itself.
        names = [WHOLE_CURVE] if model.curve else model.target_names
        self._summaries = {name: RowSummary(model.parts[t], scenarios) for t, name in enumerate(names)}

    @classmethod
    def from_expectations(cls, model: Model, expectations: Any) -> Self:
        """Make a checker from the `Path` of a YAML file, from a list of dicts, or from None."""
        if not isinstance(expectations, Path):
            return cls(model, () if expectations is None else parse_expectations(expectations, model))
        try:
            with expectations.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            return cls(
                model, parse_expectations(load_yaml(content, EXAMPLE), model), sha256(content).hexdigest()
            )
        except OSError as error:
            raise InputError(f"Cannot read the expectations {expectations}: {error.strerror}.") from error
        except InputError as error:
            raise InputError(f"{expectations}: {error}") from error

    def add_table(
        self,
        table: pd.DataFrame,
        targets: Mapping[str, pd.Series],
        screen: NewRowScreen,
        others: Collection[str],
    ) -> list[Diagnostic]:
        """Add new rows from a table in memory, and return the warnings about it.

        Parameters
        ----------
        table
            The inputs.
        targets
            Their values by name. If there are none, the table may hold them, as a file does.
        screen
            It looks for suspect values.
        others
            Columns that are known to be no inputs.
        """
        if len(table) == 0:
            raise InputError("X has no rows.")
        model = self.model
        headings = match_columns.match_inputs(model, list(table), others)
        if not targets:
            matched = match_columns.match_targets(model.target_columns, model, list(table), headings)
            targets = {name: table[heading] for name, heading in matched.items()}
        inputs = table[[heading for heading in headings if heading]]
        warnings = match_columns.absent_column_warnings(model.names, headings)
        step = rows_per_chunk(model)
        for first in range(0, len(table), step):
            chunk_targets = {name: values.iloc[first : first + step] for name, values in targets.items()}
            warnings += self._add_chunk(inputs.iloc[first : first + step], chunk_targets, screen)
        return list(dict.fromkeys(warnings))

    def add_file(self, path: str, dialect: Dialect) -> tuple[list[Diagnostic], str]:
        """Add new rows from a file, or from standard input for "-".

        Returns
        -------
        warnings
            Those about the table.
        checksum
            The file's SHA-256. A pipe cannot be read again, so it gets that of its cells.
        """
        is_file = path != STANDARD_INPUT and expand_home(path).is_file()
        digest = sha256()
        warnings = []
        with open_new_rows(self.model, path, dialect, self.model.target_columns) as rows:
            for chunk in rows:
                warnings += self._add_chunk(chunk.inputs, chunk.targets, rows.screening)
                if not is_file:
                    digest.update(to_csv(chunk.written, header=False))
            if not any(summary.n_rows for summary in self._summaries.values()):
                raise InputError("Every row is empty.")
            warnings = [*rows.notices, *dict.fromkeys(warnings)]
        return warnings, file_checksum(expand_home(path)) if is_file else digest.hexdigest()

    @threadpool_limits.wrap(1)
    def _add_chunk(
        self, inputs: pd.DataFrame, targets: Mapping[str, pd.Series], screen: NewRowScreen
    ) -> list[Diagnostic]:
        """Add rows, with the values of any of the model's targets. Returns warnings about the cells."""
        warnings = []
        for summary in self._summaries.values():
            part = summary.model
            matched = match_columns.MatchedRows.from_table(inputs, part)
            warnings += screen.screen_inputs(part, matched, inputs)
            y = np.full((len(inputs), len(part.targets)), np.nan)
            for t, column in enumerate(part.target_columns):
                if column.name in targets:
                    values = cells.with_default_dtype(targets[column.name])
                    y[:, t] = parse_target_values(cells.mask_missing_codes(values, column.codes), column)
                    screen.screen_target(part, column.name, y[:, t])
            summary.add(matched, y)
        return warnings

    @threadpool_limits.wrap(1)
    def run(self) -> CheckResults:
        """Check the expectations, and compare the rows that were added with the training rows."""
        expectations = []
        for target, expectation in with_progress(self.expectations, "expectations", unit="check"):
            model = self.model.select(target)
            if isinstance(expectation, RmseExpectation):
                finding = expectation.check(
                    model, self._summaries[WHOLE_CURVE if self.model.curve else target]
                )
            else:
                finding = expectation(model)
            expectations.append(finding._replace(target=target))
        drift = []
        for target, summary in self._summaries.items():
            if summary.n_rows:
                findings = _check_drift(summary, _FAMILYWISE_ALPHA / len(self._summaries))
                drift += [finding._replace(target=target) for finding in findings]
        n_rows = max(summary.n_rows for summary in self._summaries.values())
        n_with_target = min(summary.n_with_target for summary in self._summaries.values())
        return CheckResults(self.model, expectations, drift, n_rows, n_with_target)

    def warnings(self, *, expects_targets: bool = True) -> Iterator[Diagnostic]:
        """Warn of what limits the checks of the errors on new rows.

        Rows without any target get a warning only if the caller `expects_targets`, or an RMSE is expected.
        """
        summaries = self._summaries.values()
        unknown = [repr(rows.model.response.name) for rows in summaries if rows.n_rows and not rows.errors]
        if unknown and (expects_targets or any(rows.scenarios for rows in summaries)):
            message = (
                f"The new rows have no values of {' or '.join(unknown)}, so only their inputs are checked."
            )
            yield Diagnostic("no_new_targets", message)
        with_errors = [rows for rows in summaries if rows.errors]
        yield from (_warn_of_lost_rows(rows) for rows in with_errors if rows.n_with_target < rows.n_rows)
        if any(rows.mirrors_training() for rows in with_errors):
            yield Diagnostic(
                "mirrors_training",
                "The new rows' inputs mirror those that the model was fitted to. If they are the same rows, "
                "their errors flatter it. So an expectation about the error must also hold on the fit's "
                "held-out rows.",
            )
        if not all(has_held_out_error(rows.model) for rows in with_errors):
            message = (
                "This model knows no earlier error to compare with. To hold it to a limit, expect an rmse."
            )
            yield Diagnostic("no_earlier_error", message)


def _check_drift(summary: RowSummary, alpha: float) -> list[Finding]:
    """Compare new rows with the training rows, at this significance level for all the tests together.

    The level is divided among them (Bonferroni). A sixth goes to the relations between inputs. Of the rest,
    four shares go to the errors if they are known, one to the mean prediction, one to the ranges, and two to
    the distributions, since those are divided among the inputs.
    """
    relations_alpha = alpha / 6
    alpha = (alpha - relations_alpha) / (8 if summary.errors else 4)
    drifts = check_distributions(summary, 2 * alpha)
    # An absent input fails its drift, and has no range to pass.
    ranges = {
        k: check_range(summary, k, alpha) for k, is_absent in enumerate(summary.is_absent) if not is_absent
    }
    suspects = {k for k, finding in [*enumerate(drifts), *ranges.items()] if finding.verdict == "fail"}
    findings = []
    if summary.errors:
        findings += [summary.unless_infinite(finding) for finding in check_errors(summary, suspects, alpha)]
    if mean_prediction := check_mean_prediction(summary, drifts, alpha):
        findings.append(mean_prediction)
    if relations := check_relations(summary, suspects, relations_alpha):
        findings.append(relations)
    return [*findings, *drifts, *ranges.values()]


def _warn_of_lost_rows(summary: RowSummary) -> Diagnostic:
    n_lost = summary.n_rows - summary.n_with_target
    n_infinite = min(summary.n_infinite, n_lost)
    counts = {"empty": n_lost - n_infinite, "infinite": n_infinite}
    causes = " and ".join(f"{cause} in {count:,}" for cause, count in counts.items() if count)
    message = f"The errors are those of {summary.n_with_target:,} of the {summary.n_rows:,} rows:"
    message += f" {summary.model.response.name!r} is {causes}."
    if n_infinite:
        message += (
            " If that marks a run without a result, name it with --missing-value, or in Python make it NaN."
        )
    return Diagnostic("rows_without_target", message)
