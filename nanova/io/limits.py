"""How small and how large a user's table may be."""

from numbers import Integral

from nanova.base.errors import DataError, InputError

MIN_ROWS = 10
MIN_DISTINCT_ROWS = 8  # That are left of those, once weights of zero and copies are taken out.
MAX_INPUTS = 1000
MAX_CATEGORIES = 1000
_MAX_TARGETS = 256  # Each takes some megabytes of the model file.
# The columns leave room for the most inputs beside a curve of the most samples.
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELLS = 2_000_000, 3100, 50_000_000
_MAX_WORKBOOK_BYTES = 1e9  # In bytes. A sheet is held whole, in several times as many.


def check_targets(n_rows: int, n_targets: int, *, curve: bool) -> None:
    if n_targets > _MAX_TARGETS and not curve:
        raise DataError(
            f"There are {n_targets:,} targets, and the limit is {_MAX_TARGETS}. If they are samples of one "
            "quantity, fit them as a curve (--curve). Otherwise fit fewer at a time."
        )
    check_size(n_rows, n_targets)


def check_input_count(n_inputs: int) -> None:
    if n_inputs > MAX_INPUTS:
        raise DataError(f"The table has {n_inputs:,} inputs, and the limit is {MAX_INPUTS:,}. Use fewer.")


def check_size(n_rows: int, n_columns: int) -> None:
    """`n_rows` are those that have been counted so far."""
    if n_rows > _MAX_ROWS or n_columns > _MAX_COLUMNS or n_rows * n_columns > _MAX_CELLS:
        rows = f" and at least {n_rows:,} rows" if n_rows else ""
        raise DataError(
            f"The table has {n_columns:,} columns{rows}. The limits are {_MAX_ROWS:,} rows, {_MAX_COLUMNS:,} "
            f"columns and {_MAX_CELLS:,} cells. Use a random sample of its rows, or fewer columns."
        )


def check_workbook(n_bytes: int) -> None:
    if n_bytes > _MAX_WORKBOOK_BYTES:
        raise DataError(
            f"The workbook unpacks to {n_bytes / 1e9:.1f} GB, and the limit is {_MAX_WORKBOOK_BYTES / 1e9:g} GB. "
            "Save the sheet as CSV."
        )


def check_run_count(n_runs: int, most: int) -> None:
    if not (isinstance(n_runs, Integral) and 1 <= n_runs <= most):
        raise InputError(f"The number of runs is {n_runs!r}. It must be a whole number from 1 to {most:,}.")
