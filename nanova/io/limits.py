"""How small and how large a user's table may be."""

from nanova.base.errors import DataError

MIN_ROWS = 10
MAX_INPUTS = 1000
MAX_CATEGORIES = 1000
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELLS = 2_000_000, 2000, 50_000_000


def check_inputs(n_inputs: int) -> None:
    if n_inputs > MAX_INPUTS:
        raise DataError(f"The table has {n_inputs:,} inputs, and the limit is {MAX_INPUTS:,}. Use fewer.")


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows > _MAX_ROWS or n_columns > _MAX_COLUMNS or n_rows * n_columns > _MAX_CELLS:
        raise DataError(
            f"The table has {n_rows:,} rows of {n_columns:,} columns. The limits are {_MAX_ROWS:,} rows, "
            f"{_MAX_COLUMNS:,} columns and {_MAX_CELLS:,} cells. Use a random sample of its rows, or fewer "
            "columns."
        )
