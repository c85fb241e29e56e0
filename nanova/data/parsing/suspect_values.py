"""Detect numbers that probably do not mean what they say.

There are two kinds: codes for a missing value, such as −999, and fractions in place of percentages. The table
alone cannot settle either, so these checks stop with an error that asks the user.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError, InputError
from nanova.base.protocols import PerRow
from nanova.data.column import Column
from nanova.data.parsing import cells
from nanova.data.screening.outliers import UNMISTAKABLE_CODE, find_missing_codes, is_common_missing_code

# By column, the numbers that only look like codes for a missing value.
RealValues = Mapping[str, Collection[float]]

MAX_FRACTION = 2  # Not 1, since a humidity, a yield or a load may exceed 100%.
_LOWEST_CUSTOM_CODE = -99999  # People also make up their own codes, such as -200.
# Small values are taken for fractions if there are enough of them, and their p-value as percentages is low.
_MIN_FRACTIONS = 3
_FRACTIONS_P_VALUE = 1e-3


def check_missing_codes(
    columns: Iterable[tuple[Column, PerRow]], real_values: RealValues, *, is_target: bool = False
) -> None:
    """Raise a `DataError` if a numeric column of a table to fit has a value that may stand for "missing".

    A repeated value far from all others is suspect if it is a common code, or negative in a column that
    otherwise is not.

    Parameters
    ----------
    columns
        Each column's description, with its values.
    real_values
        Values that the user has declared to be real.
    is_target
        Whether every such value is suspect, since in a target it would dominate the fit. Zero is exempt: it
        is a common result, and gets only a warning elsewhere.
    """
    for column, values in columns:
        observed = values[np.isfinite(values)]
        codes = [] if column.levels else find_missing_codes(observed)
        for code in codes:
            others = observed[~np.isin(observed, codes)]
            is_suspect = is_common_missing_code(code) or code < 0 <= others.min() or (is_target and code != 0)
            if is_suspect and code not in real_values.get(column.name, ()):
                raise _suspected_code_error(column.name, code, observed, others.min(), others.max())


def check_new_missing_codes(
    name: str, values: PerRow, low: float, high: float, real_values: Collection[float]
) -> None:
    """Raise a `DataError` if a column of new rows has a value that may stand for "missing".

    The training range is known, so a single −999 far outside it is evidence enough.

    Parameters
    ----------
    name, values
        The column.
    low, high
        Its range in the training rows.
    real_values
        Values that the user has declared to be real.
    """
    observed = values[np.isfinite(values)]
    outside = np.unique(observed[(observed < low) | (observed > high)])
    for value in dict.fromkeys([*outside[:1], *outside[-1:]]):  # Only an extreme can be a code.
        is_common = is_common_missing_code(value)
        is_far = max(low - value, value - high) > high - low or value < 0 <= low
        is_certain = is_common and is_far and value <= UNMISTAKABLE_CODE
        is_possible = is_common or (_LOWEST_CUSTOM_CODE <= value <= UNMISTAKABLE_CODE and low >= 0)
        is_suspect = is_certain or (is_possible and value in find_missing_codes(observed))
        if is_suspect and value not in real_values:
            raise _suspected_code_error(name, value, observed, low, high)


def check_percentages(
    column: Column, values: PerRow, training: PerRow, *, in_workbook: bool = False
) -> list[Diagnostic]:
    """Check whether new values are fractions where the training rows had percentages, or the reverse.

    The usual cause is a workbook, which shows 50% but holds 0.5.

    Parameters
    ----------
    column
        The fitted input.
    values
        Its new values.
    training
        Typical training values, including the extremes.
    in_workbook
        Whether the new values come from a workbook. A column without a unit may then be in % too.

    Returns
    -------
    A warning if the values look like fractions, but could also be a few small percentages.

    Raises
    ------
    DataError
        If the evidence is stronger than that.
    """
    new = np.abs(values[np.isfinite(values)])
    old = np.abs(training)
    may_hide_percent = in_workbook and not column.stated_unit and old.min() > MAX_FRACTION
    if not (column.stated_unit == "%" or may_hide_percent) or not new.any():
        return []

    def fits_if_scaled(factor: float) -> bool:
        return bool(old.min() / 2 <= factor * np.median(new[new > 0]) <= 2 * old.max())

    if old.max() <= MAX_FRACTION and np.median(new) > 2 * max(old.max(), 1) and fits_if_scaled(0.01):
        raise DataError(
            f"{column.name!r} was at most {old.max():g} in the fitted rows, and here it reaches "
            f"{new.max():g}. Were those fractions, as in a workbook? If so, {_scale_advice(column, '0.01')}"
        )
    ceiling = max(new.max(), 1)
    if not (ceiling <= MAX_FRACTION and ceiling < old.max() / 2 and fits_if_scaled(100)):
        return []
    finding = (
        f"{column.name!r} was fitted{'' if may_hide_percent else ' in %,'} up to {old.max():g}, and here "
        f"none of its values is over {ceiling:g}."
    )
    share_as_small = np.mean(old <= ceiling)  # The chance that one real percentage is so small.
    is_significant = len(new) >= _MIN_FRACTIONS and share_as_small ** len(new) < _FRACTIONS_P_VALUE
    if is_significant or share_as_small == 0 or (in_workbook and share_as_small < 1 / 2):
        raise DataError(
            f"{finding} Are they fractions, as in a workbook? If so, {_scale_advice(column, '100')} In "
            "Python, percentages can be written as text, such as '0.5%'."
        )
    message = f"{finding} If they are fractions, as in a workbook, multiply them by 100."
    return [Diagnostic("possible_fractions", message)]


def rescale_cells(
    new: pd.Series, column: Column, factor: float, low: float, high: float, real_values: Collection[float]
) -> pd.Series:
    """Multiply new cells by the user's factor. That would disguise a code such as −999, so it checks first.

    Parameters
    ----------
    new
        The cells.
    column
        The fitted input that they belong to.
    factor
        Converts them to that input's unit.
    low, high
        The input's range in the training rows.
    real_values
        Values that the user has declared to be real, before scaling.
    """
    if column.levels:
        raise InputError(f"{column.name!r} is categorical, so --scale does not apply to it.")
    values = cells.parse_numbers(cells.mask_missing_codes(new, column.codes), column.stated_unit)
    check_new_missing_codes(column.name, values, low / factor, high / factor, real_values)
    return pd.Series(factor * values, new.index, name=new.name)


def _suspected_code_error(name: str, code: float, values: PerRow, low: float, high: float) -> DataError:
    argument = f'"{name}={code:.15g}"'
    return DataError(
        f"{name!r} is exactly {code:.15g} in {np.sum(values == code)} row(s), while it otherwise goes from "
        f"{low:g} to {high:g}. Does that stand for a missing value or a failed run? If so, add "
        f"--missing-value {argument}, or in Python make it NaN. If it is a real value, add --real-value "
        f"{argument}, or in Python set real_values={{{name!r}: {code:.15g}}}."
    )


def _scale_advice(column: Column, factor: str) -> str:
    name = column.name
    return f'multiply these by {factor}: add --scale "{name}={factor}". If not, add --scale "{name}=1".'
