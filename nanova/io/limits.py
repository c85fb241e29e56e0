"""Limits on how small and how large a user's table may be."""

from numbers import Integral

from nanova.base.errors import DataError, InputError

MIN_ROWS = 10
MIN_DISTINCT_ROWS = 8  # After rows of zero weight and duplicates are removed.
MAX_INPUTS = 1000
MAX_CATEGORIES = 1000
_MAX_TARGETS = 256  # Each takes some megabytes of the model file.
_MAX_ROWS = 2_000_000
_MAX_COLUMNS = 3100  # Room for the most inputs beside the longest curve.
_MAX_CELLS = 50_000_000
_MAX_WORKBOOK_BYTES = 1e9  # Unpacked. A sheet is held in memory whole, where it takes several times as much.


def check_target_count(n_rows: int, n_targets: int, *, curve: bool) -> None:
    """Raise a `DataError` if there are too many targets. A curve is limited only by the table's size."""
    if n_targets > _MAX_TARGETS and not curve:
        raise DataError(
            f"There are {n_targets:,} targets, and the limit is {_MAX_TARGETS}. If they are samples of one "
            "quantity, fit them as a curve (--curve). Otherwise fit fewer at a time."
        )
    check_table_size(n_rows, n_targets)


def check_input_count(n_inputs: int) -> None:
    """Raise a `DataError` if there are too many inputs."""
    if n_inputs > MAX_INPUTS:
        raise DataError(f"The table has {n_inputs:,} inputs, and the limit is {MAX_INPUTS:,}. Use fewer.")


def check_table_size(n_rows: int, n_columns: int) -> None:
    """Raise a `DataError` if a table is too large. While it is being read, `n_rows` are the rows so far."""
    if n_rows > _MAX_ROWS or n_columns > _MAX_COLUMNS or n_rows * n_columns > _MAX_CELLS:
        rows = f" and at least {n_rows:,} rows" if n_rows else ""
        raise DataError(
            f"The table has {n_columns:,} columns{rows}. The limits are {_MAX_ROWS:,} rows, {_MAX_COLUMNS:,} "
            f"columns and {_MAX_CELLS:,} cells. Use a random sample of its rows, or fewer columns."
        )


def check_workbook_size(n_bytes: int) -> None:
    """Raise a `DataError` if a workbook unpacks to too many bytes."""
    if n_bytes > _MAX_WORKBOOK_BYTES:
        raise DataError(
            f"The workbook unpacks to {n_bytes / 1e9:.1f} GB, and the limit is "
            f"{_MAX_WORKBOOK_BYTES / 1e9:g} GB. Save the sheet as CSV."
        )


def check_run_count(n_runs: int, limit: int) -> None:
    """Raise an `InputError` unless the number of runs to plan is a whole number from 1 to `limit`."""
    if not (isinstance(n_runs, Integral) and 1 <= n_runs <= limit):
        raise InputError(f"The number of runs is {n_runs!r}. It must be a whole number from 1 to {limit:,}.")
