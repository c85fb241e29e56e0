"""A target's cells as numbers or as two classes, the link that they take, and the rows' weights."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova.base.defaults import LINKS
from nanova.base.errors import DataError, unknown_choice_error
from nanova.base.protocols import PerRow
from nanova.data.column import Column
from nanova.data.links import IDENTITY, LOGIT, Link, LogLink
from nanova.data.parsing import cells
from nanova.io import limits

_ROUND_OFF = 64  # In steps between neighbouring floating-point numbers.
_LISTED = 5


class Target(NamedTuple):
    column: Column
    link: Link
    y: PerRow  # NaN where a run has failed. Of two classes, the second is 1.

    @property
    def classes(self) -> list[object]:
        """As numbers or booleans, if that is what they spell."""
        levels = pd.Series(self.column.levels)
        if self.column.levels == ("false", "true"):
            return [False, True]
        numbers = pd.to_numeric(levels, errors="coerce")
        return list((numbers if np.isfinite(numbers).all() and numbers.is_unique else levels).tolist())


def target_of(given: pd.Series, link: str, unit: str | None = None, fewest: int = limits.MIN_ROWS) -> Target:
    """Text takes the logit, whatever the link that was asked for."""
    if link not in LINKS:
        raise unknown_choice_error("link", str(link), LINKS)
    name = str(given.name)
    if given.dtype.kind in "mM":
        raise DataError(f"The target {name!r} holds dates or times. Turn them into numbers, such as days.")
    if link == LOGIT.name or (given.dtype.kind not in "biuf" and cells.holds_words(given.astype(object))):
        column = Column(name, levels=_classes(given))
        return Target(column, LOGIT, _checked(parse_target_values(given, column), name, fewest))
    column = Column(name, cells.detect_unit(given) or unit)
    y = _checked(parse_target_values(given, column, link), name, fewest)
    return Target(column, LogLink.for_targets(y[np.isfinite(y)]) if link == LogLink.name else IDENTITY, y)


def parse_target_values(given: pd.Series, column: Column, link: str = IDENTITY.name) -> PerRow:
    """The cells of a target that is known to be this column."""
    if column.levels:
        y = cells.to_level_indices(given, column.levels)
        _refuse(given, np.isinf(y), f"is neither {' nor '.join(map(repr, column.levels))}. Correct the cell.")
        return y
    y = cells.numbers(given, column.stated_unit)
    if link == LogLink.name:
        _refuse(given, np.isfinite(y) & (y < 0), "is negative, which the log link does not allow.")
    return y


def weights_of(given: pd.Series) -> PerRow:
    """The largest is 1."""
    weights = cells.numbers(given, cells.detect_unit(given))
    advice = "Give the row a positive weight, or 0 to leave it out."
    _refuse(given, np.isnan(weights), f"is no weight. {advice}")
    _refuse(given, (weights < 0) | np.isinf(weights), f"cannot be a weight. {advice}")
    if not weights.any():
        raise DataError(f"Every weight in {given.name!r} is zero, so no row is left to fit.")
    return weights / weights.max()


def _refuse(given: pd.Series, wrong: np.ndarray, fault: str) -> None:
    if wrong.any():
        cell = cells.to_labels(given[wrong]).iloc[0]
        shown = "an empty cell" if pd.isna(cell) else repr(cell)
        raise DataError(f"Row {given.index[wrong][0]}, column {given.name!r}: {shown} {fault}")


def _classes(given: pd.Series) -> tuple[str, ...]:
    """In the order of their numbers, or else of the alphabet."""
    labels = cells.to_labels(given).dropna().drop_duplicates().sort_values()
    labels = labels.sort_values(key=lambda text: pd.to_numeric(text, errors="coerce"), kind="stable")
    check_classes(str(given.name), tuple(labels))
    return tuple(labels)


def check_classes(name: str, labels: tuple[str, ...]) -> None:
    listed = ", ".join(map(repr, labels[:_LISTED])) + ", …" * (len(labels) > _LISTED)
    if len(labels) > 2:
        raise DataError(
            f"The target {name!r} holds text or labels of {len(labels):,} classes: {listed}. Only binary "
            "classification is supported. Merge them into two, or give each class a yes/no column and fit "
            "those as several targets. For a regression, the target must be numbers, without the logit link."
        )
    if len(labels) == 1:
        raise DataError(f"The target {name!r} has only one class, {listed}, so there is nothing to explain.")


def _checked(y: PerRow, name: str, fewest: int) -> PerRow:
    usable = y[np.isfinite(y)]
    if len(usable) < fewest:
        raise DataError(
            f"Too few rows: {name!r} has a finite value in {len(usable)} sample row(s), and a fit needs at "
            f"least {fewest}."
        )
    if np.ptp(usable) == 0:
        raise DataError(
            f"The target {name!r} is constant ({usable[0]:g} in every row), so there is nothing to explain."
        )
    if is_numerically_constant(usable):
        raise DataError(
            f"The target {name!r} varies only by round-off: it is {usable[0]:g} ± {np.ptp(usable) / 2:.1g}, "
            "so there is nothing to explain. Check that it is the right column, and that the inputs reach it."
        )
    return y


def is_numerically_constant(values: np.ndarray) -> np.ndarray:
    """Whether each column is constant, as far as floating-point numbers can tell."""
    return np.ptp(values, axis=0) <= _ROUND_OFF * np.spacing(np.abs(values).max(axis=0))
