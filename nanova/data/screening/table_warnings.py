"""Warnings about a user's table, before any fit. Each names the cause and the next step.

The index of every series or table here holds the row numbers that the user sees.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, Points, RowMask
from nanova.data.column import Column, UnivariateDistribution
from nanova.data.links import IDENTITY, LOGIT, Link
from nanova.data.marginals import outside_support
from nanova.data.parsing import cells
from nanova.data.parsing.suspect_values import RealValues
from nanova.data.parsing.targets import ParsedTarget
from nanova.data.rows import Rows
from nanova.data.screening import outliers
from nanova.io.cell_syntax import SPREADSHEET_ERRORS

# Below these counts, the user is told that the data are few.
_MIN_ROWS = 50
_MIN_ROWS_PER_INPUT = 5
_MIN_CLASS_SIZE = 25
_MIN_EFFECTIVE_ROWS = 10

_DEAD_SENSOR_GAP = 10  # How far a dead sensor's 0 lies from the other values, in multiples of their range.
_INPUT_OUTLIER_WIDTHS = 20  # Inputs often span decades, so an outlier must lie further out than in a target.
_MAX_UNSEEN_MASS = 0.05

# The search for a copy of the target.
_COPY_CORRELATION = 0.999
_MIN_COPY_ROWS = 10
_MAX_COPY_ROWS = 20_000
_MAX_COPY_CELLS = 2_000_000
_MIN_BALANCED_SHARE = 0.75  # The share of a sweep's levels that have all their runs.


def check_rows(
    rows: Rows, index: pd.Index, inputs: Sequence[Column], target: ParsedTarget, real_values: RealValues
) -> Iterator[Diagnostic]:
    """Warn about each input, empty cells, too few rows, the target, and uneven weights.

    Parameters
    ----------
    rows, index
        The rows to be fitted, and their numbers in the table.
    inputs, target
        The descriptions of their columns.
    real_values
        Values that the user has confirmed are not codes.
    """
    for column, values in zip(inputs, rows.x.T, strict=True):
        yield from check_input_column(column, pd.Series(values, index), real_values.get(column.name, ()))
    n_empty = np.isnan(rows.x).sum(axis=0)
    if n_empty.any():
        yield Diagnostic(
            "empty_cells",
            f"{n_empty.sum()} input cells are empty, {n_empty.max()} of them in "
            f"{inputs[n_empty.argmax()].name!r}. Their rows are kept. If you know the values, fill them in.",
        )
    if len(rows) < max(_MIN_ROWS, _MIN_ROWS_PER_INPUT * len(inputs)):
        yield Diagnostic(
            "few_rows",
            f"{len(rows)} rows are few for {len(inputs)} inputs: expect only the strongest effects to show, "
            "and read the intervals. More rows would help most.",
        )
    y = pd.Series(rows.y, index, name=target.column.name)
    yield from check_target_column(y, inputs, rows.x, target.link, real_values.get(y.name, ()))

    weight = pd.Series(rows.weight, index)
    n_effective = weight.sum() ** 2 / np.sum(weight**2)  # Kish's effective sample size.
    if n_effective < min(_MIN_EFFECTIVE_ROWS, len(weight) / 2):
        yield Diagnostic.severe(
            "uneven_weights",
            f"The weights are so uneven that the rows count as only {n_effective:.0f}: row {weight.idxmax()} "
            f"alone has {weight.max() / weight.sum():.0%} of the weight. The fit and its errors rest on "
            "those. If that is not meant, cap the weights.",
        )


def check_input_column(
    column: Column, values: pd.Series, real: Collection[float] = ()
) -> Iterator[Diagnostic]:
    """Warn of a constant input, inconsistent spelling, a wrong distribution, missing-value codes or outliers.

    Parameters
    ----------
    column, values
        The input's description, and its values as numbers.
    real
        Values that the user has confirmed are not codes.
    """
    observed = values.dropna()
    varies = observed.min() < observed.max()
    if not varies and 0 < len(observed) < len(values):
        yield Diagnostic(
            "only_blanks_vary",
            f"{column.name!r} has only one value, so only its blanks can have an effect. If they mean "
            "something, write it in.",
        )
    elif not varies:
        message = f"{column.name!r} is constant, so its indices are 0. To learn its effect, vary it."
        yield Diagnostic("constant_input", message)
    elif column.levels:
        levels = pd.Series(column.levels)
        similar = levels[levels.map(cells.normalize_label).duplicated(keep=False)]
        if similar.size:
            yield Diagnostic(
                "similar_categories",
                f"In {column.name!r}, these are different categories: {', '.join(map(repr, similar[:6]))}. "
                "If they mean the same, spell them alike.",
            )
    elif column.distribution:
        yield from _check_distribution(column.name, column.distribution, observed.to_numpy())
    elif codes := _check_codes(column.name, observed, [0, *real] if _zero_is_plausible(observed) else real):
        yield from codes
    else:
        is_outlier = outliers.find_isolated(observed.to_numpy(), _INPUT_OUTLIER_WIDTHS)
        yield from _check_outliers(column.name, observed, is_outlier)


def check_target_column(
    y: pd.Series, inputs: Sequence[Column], x: Points, link: Link, real: Collection[float] = ()
) -> Iterator[Diagnostic]:
    """Warn of an input that copies the target, a rare class, missing-value codes, a regime or outliers.

    Parameters
    ----------
    y
        The target's values, with its name.
    inputs, x
        The descriptions and values of the inputs.
    link
        The target's link, on whose scale extreme values are sought.
    real
        Values that the user has confirmed are not codes.
    """
    name = str(y.name)
    yield from _check_copies_of_target(y, inputs, x)
    if link == LOGIT:
        n_rarer = int(min(y.sum(), len(y) - y.sum()))
        if n_rarer < _MIN_CLASS_SIZE:
            yield Diagnostic.severe(
                "rare_class",
                f"The rarer class of {name!r} has only {n_rarer} rows. They are all that the fit can learn "
                "from, so expect only the strongest effects to show, and read the intervals.",
            )
        return
    if codes := _check_codes(name, y, real if link == IDENTITY else [0, *real]):
        yield from codes
        return
    values = link.to_interval_scale(y.to_numpy())
    if regime := outliers.find_extreme_regime(values, x, inputs):
        extreme = y[outliers.find_isolated(values) & regime.contains(x)]
        yield Diagnostic(
            "extreme_regime",
            f"{name!r} is extreme, from {extreme.min():g} to {extreme.max():g}, in {len(extreme)} rows where "
            f"{regime.describe(inputs)}. They lie together, so they are fitted as a regime of their own, "
            "and weigh heavily in the shares. More rows there would pin it down.",
        )
    yield from _check_outliers(name, y, outliers.find_outliers(values, x, inputs))


def check_missing_targets(failed: RowMask, rows: pd.Index, target: str) -> Iterator[Diagnostic]:
    """Warn that the `failed` ones among the numbered `rows` are left out, for lack of the named target."""
    if failed.any():
        yield Diagnostic(
            "missing_targets",
            f"{failed.sum()} of {len(failed)} rows are left out, because {target!r} is empty or "
            f"infinite: {_list_rows(rows[failed])}. To use them, fill it in.",
        )


def check_pending(is_pending: RowMask, rows: pd.Index) -> Iterator[Diagnostic]:
    """Say which of the numbered `rows` are taken as runs that still await their result."""
    if is_pending.any():
        yield Diagnostic(
            "pending_runs",
            f"{is_pending.sum()} of {len(rows)} rows are left out, because the table ends with them and they "
            f"have no result: {_list_rows(rows[is_pending])}. They count as runs still to be made. If they "
            "failed, write inf as their result.",
        )


def check_spreadsheet_errors(table: pd.DataFrame) -> list[Diagnostic]:
    """Return a warning for each column that holds a spreadsheet error, such as #DIV/0!."""
    warnings = []
    for name, column in table.select_dtypes(["str", "string", "category", object]).items():
        errors = column[cells.as_text(column).isin(SPREADSHEET_ERRORS)]
        if len(errors):
            message = (
                f"{name!r} has the spreadsheet error {errors.iloc[0]} in {_list_rows(errors.index)}. Such a "
                "cell counts as empty. To use its value, mend the formula."
            )
            warnings.append(Diagnostic("spreadsheet_error", message))
    return warnings


def _check_distribution(name: str, declared: UnivariateDistribution, values: PerRow) -> Iterator[Diagnostic]:
    low, high = values.min(), values.max()
    just_below = low - 1e-6 * (high - low)  # The lowest value may have a point mass.
    unseen = 1 - np.ptp(declared.cdf(np.array([just_below, high])))
    if unseen > max(_MAX_UNSEEN_MASS, 8 / len(values)):
        yield Diagnostic(
            "unseen_distribution",
            f"{unseen:.0%} of the declared distribution of {name!r} lies outside its values, {low:g} to "
            f"{high:g}. The indices count that part, where the model only guesses. Add rows there, or "
            "declare a narrower distribution.",
        )
    if n_outside := outside_support(declared, values).sum():
        yield Diagnostic(
            "outside_distribution",
            f"{name!r} is outside its declared distribution in {n_outside} of {len(values)} rows. They are "
            "fitted like the others, and the shares refer to that distribution alone.",
        )


def _check_codes(name: str, values: pd.Series, not_codes: Collection[float]) -> list[Diagnostic]:
    """Warn of possible codes for "missing". The obvious ones have already stopped the fit, during parsing."""
    codes = [code for code in outliers.find_missing_codes(values.to_numpy()) if code not in not_codes]
    others = values[~values.isin(codes)] if codes else values
    return [
        Diagnostic.severe(
            "suspected_code",
            f"{name!r} is exactly {code:.15g} in {(values == code).sum()} rows, while the others go from "
            f"{others.min():g} to {others.max():g}. That is fitted as a real value. If it stands for a "
            f'missing value or a failed run, add --missing-value "{name}={code:.15g}", or in Python make it '
            f'NaN. If it is real, --real-value "{name}={code:.15g}" says so.',
        )
        for code in codes
    ]


def _zero_is_plausible(values: pd.Series) -> bool:
    """Return whether 0 can mean "switched off". Far from all other values, it suggests a dead sensor."""
    nonzero = values[values != 0]
    return not nonzero.size or bool(np.abs(nonzero).min() <= _DEAD_SENSOR_GAP * np.ptp(nonzero))


def _check_outliers(name: str, values: pd.Series, is_outlier: RowMask) -> Iterator[Diagnostic]:
    if is_outlier.any():
        others = values[~is_outlier]
        shown = ", ".join(f"{value:g}" for value in values[is_outlier][:5])
        yield Diagnostic(
            "outlier",
            f"{name!r} has a wild outlier in {_list_rows(values.index[is_outlier])}: {shown}, where the "
            f"other rows go from {others.min():g} to {others.max():g}. It is kept. If it is an error, "
            "correct or empty the cell.",
        )


def _check_copies_of_target(y: pd.Series, inputs: Sequence[Column], x: Points) -> Iterator[Diagnostic]:
    """Warn of an input that copies the target. A planned input is exempt, and so is the only input."""
    if len(inputs) == 1:
        return
    n_sampled = min(_MAX_COPY_ROWS, _MAX_COPY_CELLS // len(inputs))
    sample = np.random.default_rng(0).permutation(len(y))[:n_sampled]
    for column, values in zip(inputs, x[sample].T, strict=True):
        pair = pd.DataFrame({"input": values, "target": y.to_numpy()[sample]}).dropna()
        if len(pair) < max(_MIN_COPY_ROWS, len(sample) / 10) or pair.nunique().min() < 2:
            continue
        correlation = max(abs(pair.corr(method).iloc[0, 1]) for method in ("pearson", "spearman"))
        if correlation >= _COPY_CORRELATION and not _is_planned(column, inputs, x):
            yield Diagnostic.severe(
                "copy_of_target",
                f"{column.name!r} looks like a copy of the target {y.name!r}: their correlation is "
                f"{correlation:.4f}. It then takes the whole share, and hides what drives the target. If it "
                "is worked out from the target, or measured with it, drop it (--drop).",
            )


def _is_planned(column: Column, inputs: Sequence[Column], x: Points) -> bool:
    """Return whether an input has a declared distribution, or shares a sweep or hypercube with another."""
    regular = [other for other, values in zip(inputs, x.T, strict=True) if _is_regular(values)]
    return bool(column.distribution) or (column in regular and len(regular) > 1)


def _is_regular(values: PerRow) -> bool:
    """Return whether the levels are repeated about equally often, or the values are about evenly spaced."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 2:
        return False
    if np.median(counts) > 1:
        return bool(np.mean(counts == np.median(counts)) >= _MIN_BALANCED_SHARE)
    steps = (distinct - distinct[0]) / np.ptp(distinct) * (len(distinct) - 1)
    return len(distinct) >= _MIN_COPY_ROWS and bool(np.abs(steps - np.arange(len(distinct))).max() <= 1)


def _list_rows(rows: pd.Index) -> str:
    """Write "row 3", or "rows 3, 5, 8", with an ellipsis after five."""
    noun = "rows" if len(rows) > 1 else "row"
    ellipsis = ", …" if len(rows) > 5 else ""
    return f"{noun} {', '.join(map(str, rows[:5]))}{ellipsis}"
