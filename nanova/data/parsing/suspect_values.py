"""Numbers that probably do not mean what they say. Nobody can tell from the table, so these stop and ask."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import DataError, InputError
from nanova.base.protocols import PerRow
from nanova.data.column import Column
from nanova.data.parsing import cells
from nanova.data.screening.outliers import UNMISTAKABLE_CODE, find_missing_codes, is_common_missing_code

_LOWEST_CODE = -99999  # Of those that people make up, such as -200.
MAX_FRACTION = 2  # A humidity, a yield or a load may pass 100%.
_CHANCE = 1e-3  # That so many real percentages are all as small as fractions.
_FEWEST = 3  # Rows, for that to count.


def refuse_codes(name: str, values: PerRow, real: Collection[float], *, is_target: bool = False) -> None:
    """For a table to fit. A value such as −999 may stand for "missing", unless it is among the `real` ones.

    Any repeated value far from a target's others would rule the fit, so it need not look like a code. Zero
    is common as it is, and gets only a warning.
    """
    known = values[np.isfinite(values)]
    codes = find_missing_codes(known)
    for code in codes:
        others = known[~np.isin(known, codes)]
        if code not in real and (
            is_common_missing_code(code) or code < 0 <= others.min() or (is_target and code)
        ):
            raise _question_about(name, code, known, others.min(), others.max())


def check_new_missing_codes(
    name: str, values: PerRow, low: float, high: float, real: Collection[float]
) -> None:
    """For new rows, where the training rows went from `low` to `high`. A single −999 is then enough."""
    known = values[np.isfinite(values)]
    outside = np.unique(known[(known < low) | (known > high)])
    for value in dict.fromkeys([*outside[:1], *outside[-1:]]):
        is_far = max(low - value, value - high) > high - low or value < 0 <= low
        is_unmistakable = is_far and is_common_missing_code(value) and value <= UNMISTAKABLE_CODE
        is_suspect = is_common_missing_code(value) or (
            _LOWEST_CODE <= value <= UNMISTAKABLE_CODE and low >= 0
        )
        if value not in real and (is_unmistakable or (is_suspect and value in find_missing_codes(known))):
            raise _question_about(name, value, known, low, high)


def rescale_cells(
    given: pd.Series, column: Column, factor: float, low: float, high: float, real: Collection[float]
) -> pd.Series:
    """New cells times a factor. That would disguise a code, so codes are refused first."""
    if column.levels:
        raise InputError(f"{column.name!r} is categorical, so --scale does not apply to it.")
    numbers = cells.numbers(cells.mask_missing_codes(given, column.codes), column.stated_unit)
    check_new_missing_codes(column.name, numbers, low / factor, high / factor, real)
    return pd.Series(factor * numbers, given.index, name=given.name)


def _question_about(name: str, code: float, values: PerRow, low: float, high: float) -> DataError:
    answer = f'"{name}={code:.15g}"'
    return DataError(
        f"{name!r} is exactly {code:.15g} in {np.sum(values == code)} row(s), while it otherwise goes from "
        f"{low:g} to {high:g}. Does that stand for a missing value or a failed run? If so, add "
        f"--missing-value {answer}, or in Python make it NaN. If it is a real value, add --real-value "
        f"{answer}, or in Python set real_values={{{name!r}: {code:.15g}}}."
    )


def check_percentages(
    column: Column, values: PerRow, training: PerRow, *, in_workbook: bool = False
) -> list[Diagnostic]:
    """Refuse fractions in place of percentages, and the reverse. A workbook shows 50% and holds 0.5.

    `training` are typical values of the fitted rows, with their extremes. If a few small values could well be
    percentages, the result is a warning.
    """
    sizes, fitted = np.abs(values[np.isfinite(values)]), np.abs(training)
    hides_its_sign = in_workbook and not column.stated_unit and fitted.min() > MAX_FRACTION
    if not (column.stated_unit == "%" or hides_its_sign) or not sizes.any():
        return []

    def would_fit(factor: float) -> bool:
        return bool(fitted.min() / 2 <= factor * np.median(sizes[sizes > 0]) <= 2 * fitted.max())

    if fitted.max() <= MAX_FRACTION and np.median(sizes) > 2 * max(fitted.max(), 1) and would_fit(0.01):
        raise DataError(
            f"{column.name!r} was at most {fitted.max():g} in the fitted rows, and here it reaches "
            f"{sizes.max():g}. Were those fractions, as in a workbook? If so, {_advice(column, '0.01')}"
        )
    top = max(sizes.max(), 1)
    if not (top <= MAX_FRACTION and top < fitted.max() / 2 and would_fit(100)):
        return []
    finding = (
        f"{column.name!r} was fitted{' in %,' * (not hides_its_sign)} up to {fitted.max():g}, and here "
        f"none of its values is over {top:g}."
    )
    chance = np.mean(fitted <= top)
    if (
        not chance
        or (in_workbook and chance < 1 / 2)
        or (len(sizes) >= _FEWEST and chance ** len(sizes) < _CHANCE)
    ):
        raise DataError(
            f"{finding} Are they fractions, as in a workbook? If so, {_advice(column, '100')} In Python, "
            "percentages can be written as text, such as '0.5%'."
        )
    return [
        Diagnostic(
            "possible_fractions", f"{finding} If they are fractions, as in a workbook, multiply them by 100."
        )
    ]


def _advice(column: Column, factor: str) -> str:
    return (
        f'multiply these by {factor}: add --scale "{column.name}={factor}". If not, add '
        f'--scale "{column.name}=1".'
    )
