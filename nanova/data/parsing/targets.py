"""Parse and validate the target column, as numbers or as two classes, and the column of row weights."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from nanova.base.defaults import LINKS
from nanova.base.errors import DataError, unknown_choice_error
from nanova.base.protocols import PerRow, RowMask
from nanova.data.column import Column
from nanova.data.links import IDENTITY, LOGIT, Link, LogLink
from nanova.data.parsing import cells

_ROUND_OFF_ULPS = 64  # In units of the spacing between neighbouring floating-point numbers.
_MAX_CLASSES_LISTED = 5


class ParsedTarget(NamedTuple):
    """A target, ready to be fitted.

    Attributes
    ----------
    column
        Its name, and its unit or its two classes.
    link
        The link function that it is fitted with.
    y
        Its values, which are not finite where a run has failed. Of two classes, the second is 1.
    """

    column: Column
    link: Link
    y: PerRow

    @property
    def classes(self) -> list[object]:
        """The two class labels, as numbers or booleans if they spell those. Empty for a regression."""
        if self.column.levels == ("false", "true"):
            return [False, True]
        levels = pd.Series(self.column.levels)
        numbers = pd.to_numeric(levels, errors="coerce")
        return numbers.tolist() if np.isfinite(numbers).all() and numbers.is_unique else levels.tolist()


def parse_target(target: pd.Series, link: str, unit: str | None, min_rows: int) -> ParsedTarget:
    """Infer whether a target is numeric or binary, and parse it.

    Parameters
    ----------
    target
        The cells.
    link
        The name of the requested link. A target of text gets the logit regardless.
    unit
        The unit, in case the cells carry none.
    min_rows
        How many finite values it must have.

    Raises
    ------
    DataError
        If it holds dates or more than two classes, has too few values, or does not vary.
    """
    if link not in LINKS:
        raise unknown_choice_error("link", str(link), LINKS)
    name = str(target.name)
    if target.dtype.kind in "mM":
        raise DataError(f"The target {name!r} holds dates or times. Turn them into numbers, such as days.")
    is_text = target.dtype.kind not in "biuf" and cells.is_categorical(target.astype(object))
    if link == LOGIT.name or is_text:
        # The classes are in numerical order, or else in alphabetical order.
        labels = cells.to_labels(target).dropna().drop_duplicates().sort_values()
        labels = labels.sort_values(key=lambda text: pd.to_numeric(text, errors="coerce"), kind="stable")
        column = Column(name, levels=tuple(labels))
        check_classes(name, column.levels)
    else:
        column = Column(name, cells.detect_unit(target) or unit)
    y = parse_target_values(target, column, link)
    observed = y[np.isfinite(y)]
    if len(observed) < min_rows:
        raise DataError(
            f"Too few rows: {name!r} has a finite value in {len(observed)} sample row(s), and a fit needs at "
            f"least {min_rows}."
        )
    if np.ptp(observed) == 0:
        raise DataError(
            f"The target {name!r} is constant ({observed[0]:g} in every row), so there is nothing to explain."
        )
    if is_numerically_constant(observed):
        raise DataError(
            f"The target {name!r} varies only by round-off: it is {observed[0]:g} ± "
            f"{np.ptp(observed) / 2:.1g}, so there is nothing to explain. Check that it is the right column, "
            "and that the inputs reach it."
        )
    if column.levels:
        return ParsedTarget(column, LOGIT, y)
    return ParsedTarget(column, LogLink.for_targets(observed) if link == LogLink.name else IDENTITY, y)


def parse_target_values(target: pd.Series, column: Column, link: str = IDENTITY.name) -> PerRow:
    """Parse the cells of a target whose unit or classes are already known.

    Parameters
    ----------
    target
        The cells.
    column
        The fitted target.
    link
        The name of its link. The log link rules out negative values.

    Returns
    -------
    Numbers, or 0 and 1 for the two classes, with NaN for an empty cell.
    """
    if column.levels:
        y = cells.to_level_indices(target, column.levels)
        classes = " nor ".join(map(repr, column.levels))
        _reject(target, np.isinf(y), f"is neither {classes}. Correct the cell.")
        return y
    y = cells.parse_numbers(target, column.stated_unit)
    if link == LogLink.name:
        _reject(target, np.isfinite(y) & (y < 0), "is negative, which the log link does not allow.")
    return y


def booleans_as_labels(target: pd.Series) -> pd.Series:
    """Turn a workbook's TRUE and FALSE into text, so that they are two classes, as they are in its CSV."""
    return cells.to_labels(target) if target.dtype.kind == "b" else target


def parse_weights(column: pd.Series) -> PerRow:
    """Parse the rows' weights, which must be finite and not negative, and scale the largest to 1."""
    weights = cells.parse_numbers(column, cells.detect_unit(column))
    advice = "Give the row a positive weight, or 0 to leave it out."
    _reject(column, np.isnan(weights), f"is no weight. {advice}")
    _reject(column, (weights < 0) | np.isinf(weights), f"cannot be a weight. {advice}")
    if not weights.any():
        raise DataError(f"Every weight in {column.name!r} is zero, so no row is left to fit.")
    return weights / weights.max()


def check_classes(name: str, labels: tuple[str, ...]) -> None:
    """Raise a `DataError` if the target `name` has only one class, or more than two."""
    listed = ", ".join(map(repr, labels[:_MAX_CLASSES_LISTED]))
    if len(labels) > _MAX_CLASSES_LISTED:
        listed += ", …"
    if len(labels) > 2:
        raise DataError(
            f"The target {name!r} holds text or labels of {len(labels):,} classes: {listed}. Only binary "
            "classification is supported. Merge them into two, or give each class a yes/no column and fit "
            "those as several targets. For a regression, the target must be numbers, without the logit link."
        )
    if len(labels) == 1:
        raise DataError(f"The target {name!r} has only one class, {listed}, so there is nothing to explain.")


def is_numerically_constant(values: Float[np.ndarray, "rows *columns"]) -> Bool[np.ndarray, "*columns"]:
    """Whether each column varies by no more than floating-point round-off."""
    return np.ptp(values, axis=0) <= _ROUND_OFF_ULPS * np.spacing(np.abs(values).max(axis=0))


def _reject(column: pd.Series, invalid: RowMask, complaint: str) -> None:
    """Raise a `DataError` about the first invalid cell, if there is one."""
    if invalid.any():
        label = cells.to_labels(column[invalid]).iloc[0]
        cell = "an empty cell" if pd.isna(label) else repr(label)
        raise DataError(f"Row {column.index[invalid][0]}, column {column.name!r}: {cell} {complaint}")
