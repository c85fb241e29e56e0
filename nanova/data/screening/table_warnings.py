"""What looks wrong in a user's table, before any fit. Each notice names the cause and the next step."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, RowMask
from nanova.data.column import Column
from nanova.data.links import IDENTITY, LOGIT, Link
from nanova.data.marginals import outside_support
from nanova.data.parsing import cells
from nanova.data.screening import outliers as extremes
from nanova.io.cell_syntax import SPREADSHEET_ERRORS

_FEW_ROWS, _FEW_ROWS_PER_INPUT = 50, 5
_FEW_OF_A_CLASS, _FEW_WEIGHTS = 25, 10
_DEAD = 10  # How far a dead sensor's 0 lies from the other values, in their spread.
_WILD_INPUT = 20  # Inputs that span decades are common, so one must be further out than a target.
_UNSEEN_MASS = 0.05
_COPY, _FEWEST_COPIED = 0.999, 10  # A correlation, and the rows behind it.
_EVEN = 0.75  # The share of a sweep's levels that have all their runs.
_ROWS, _CELLS = 20_000, 2_000_000


def check_input_column(
    column: Column, values: pd.Series, real: Collection[float] = ()
) -> Iterator[Diagnostic]:
    known = values.dropna()
    varies = known.min() < known.max()
    if not varies and 0 < len(known) < len(values):
        yield (
            Diagnostic(
                "only_blanks_vary",
                f"{column.name!r} has only one value, so only its blanks can have an effect. If they mean "
                "something, write it in.",
            )
        )
    elif not varies:
        yield Diagnostic(
            "constant_input",
            f"{column.name!r} is constant, so its indices are 0. To learn its effect, vary it.",
        )
    elif column.levels:
        alike = pd.Series(column.levels)[
            pd.Series(map(cells.normalize_label, column.levels)).duplicated(keep=False)
        ]
        if alike.size:
            yield (
                Diagnostic(
                    "similar_categories",
                    f"In {column.name!r}, these are different categories: {', '.join(map(repr, alike[:6]))}. "
                    "If they mean the same, spell them alike.",
                )
            )
    elif column.distribution:
        below = known.min() - 1e-6 * (known.max() - known.min())  # The lowest value may have a mass.
        seen = np.ptp(column.distribution.cdf(np.array([below, known.max()])))
        if 1 - seen > max(_UNSEEN_MASS, 8 / len(known)):
            yield (
                Diagnostic(
                    "unseen_distribution",
                    f"{1 - seen:.0%} of the declared distribution of {column.name!r} lies outside its "
                    f"values, {known.min():g} to {known.max():g}. The indices count that part, where the "
                    "model only guesses. Add rows there, or declare a narrower distribution.",
                )
            )
        if (strays := outside_support(column.distribution, known.to_numpy())).any():
            yield (
                Diagnostic(
                    "outside_distribution",
                    f"{column.name!r} is outside its declared distribution in {strays.sum()} of {len(known)} "
                    "rows. They are fitted like the others, and the shares refer to that distribution alone.",
                )
            )
    else:
        natural = [0] * _may_be_off(known.to_numpy())
        yield from _about_codes(column.name, known, *natural, *real) or _about_outliers(
            column.name, known, extremes.find_isolated(known.to_numpy(), _WILD_INPUT)
        )


def check_spreadsheet_errors(table: pd.DataFrame) -> list[Diagnostic]:
    texts = table.select_dtypes(["str", "string", "category", object])
    return [
        Diagnostic(
            "spreadsheet_error",
            f"{name!r} has the spreadsheet error {errors.iloc[0]} in {_rows(errors.index)}. Such a cell "
            "counts as empty. To use its value, mend the formula.",
        )
        for name, column in texts.items()
        if len(errors := column[cells.as_text(column).isin(SPREADSHEET_ERRORS)])
    ]


def check_row_coverage(inputs: Sequence[Column], x: Points) -> Iterator[Diagnostic]:
    if (empty := np.isnan(x)).any():
        worst = empty.sum(axis=0).argmax()
        yield (
            Diagnostic(
                "empty_cells",
                f"{empty.sum()} input cells are empty, {empty[:, worst].sum()} of them in "
                f"{inputs[worst].name!r}. Their rows are kept. If you know the values, fill them in.",
            )
        )
    if len(x) < max(_FEW_ROWS, _FEW_ROWS_PER_INPUT * len(inputs)):
        yield (
            Diagnostic(
                "few_rows",
                f"{len(x)} rows are few for {len(inputs)} inputs: expect only the strongest effects to show, "
                "and read the intervals. More rows would help most.",
            )
        )


def check_weight_balance(weight: pd.Series) -> Iterator[Diagnostic]:
    if (worth := weight.sum() ** 2 / np.sum(weight**2)) < min(_FEW_WEIGHTS, len(weight) / 2):
        yield Diagnostic.severe(
            "uneven_weights",
            f"The weights are so uneven that the rows count as only {worth:.0f}: row {weight.idxmax()} alone "
            f"has {weight.max() / weight.sum():.0%} of the weight. The fit and its errors rest on those. If "
            "that is not meant, cap the weights.",
        )


def check_target_column(
    y: pd.Series, inputs: Sequence[Column], x: Points, link: Link, real: Collection[float] = ()
) -> Iterator[Diagnostic]:
    name, values = str(y.name), y.to_numpy()
    yield from _about_copies(y, inputs, x)
    if link == LOGIT:
        yield from _about_classes(name, values)
        return
    if codes := _about_codes(name, y, *[0] * (link != IDENTITY), *real):
        yield from codes
        return
    values = link.to_interval_scale(values)
    if region := extremes.find_extreme_regime(values, x, inputs):
        far = y[extremes.find_isolated(values) & region.contains(x)]
        yield (
            Diagnostic(
                "extreme_regime",
                f"{name!r} is extreme, from {far.min():g} to {far.max():g}, in {len(far)} rows where "
                f"{region.describe(inputs)}. They lie together, so they are fitted as a regime of their own, "
                "and weigh heavily in the shares. More rows there would pin it down.",
            )
        )
    yield from _about_outliers(name, y, extremes.find_outliers(values, x, inputs))


def _about_classes(name: str, y: np.ndarray) -> Iterator[Diagnostic]:
    if (rarer := int(min(y.sum(), len(y) - y.sum()))) < _FEW_OF_A_CLASS:
        yield Diagnostic.severe(
            "rare_class",
            f"The rarer class of {name!r} has only {rarer} rows. They are all that the fit can learn from, "
            "so expect only the strongest effects to show, and read the intervals.",
        )


def check_missing_targets(failed: RowMask, rows: pd.Index, target: str) -> Iterator[Diagnostic]:
    if failed.any():
        yield (
            Diagnostic(
                "missing_targets",
                f"{failed.sum()} of {len(failed)} rows are left out, because {target!r} is empty or "
                f"infinite: {_rows(rows[failed])}. To use them, fill it in.",
            )
        )


def _about_copies(y: pd.Series, inputs: Sequence[Column], x: Points) -> Iterator[Diagnostic]:
    """A single input is no copy: it has to explain the target alone. Nor is one that was set by a plan."""
    drawn = np.random.default_rng(0).permutation(len(y))[: min(_ROWS, _CELLS // len(inputs))]
    for column, values in zip(inputs, x[drawn].T, strict=True):
        both = pd.DataFrame({"input": values, "target": y.to_numpy()[drawn]}).dropna()
        if len(inputs) > 1 and len(both) >= max(_FEWEST_COPIED, len(drawn) / 10) and both.nunique().min() > 1:
            alike = max(abs(both.corr(method).iloc[0, 1]) for method in ("pearson", "spearman"))
            if alike >= _COPY and not _is_planned(column, inputs, x):
                yield Diagnostic.severe(
                    "copy_of_target",
                    f"{column.name!r} looks like a copy of the target {y.name!r}: their correlation is "
                    f"{alike:.4f}. It then takes the whole share, and hides what drives the target. If it is "
                    "worked out from the target, or measured with it, drop it (--drop).",
                )


def _is_planned(column: Column, inputs: Sequence[Column], x: Points) -> bool:
    """A measurement has no declared distribution, and shares no sweep or hypercube with another input."""
    even = [one for one, values in zip(inputs, x.T, strict=True) if _is_evenly_laid_out(values)]
    return bool(column.distribution) or (column in even and len(even) > 1)


def _is_evenly_laid_out(values: np.ndarray) -> bool:
    """Whether the levels are repeated about equally often, or each value has an equal step to itself."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 2:
        return False
    if np.median(counts) > 1:
        return bool(np.mean(counts == np.median(counts)) >= _EVEN)
    steps = (distinct - distinct[0]) / np.ptp(distinct) * (len(distinct) - 1)
    return len(distinct) >= _FEWEST_COPIED and bool(np.abs(steps - np.arange(len(distinct))).max() <= 1)


def _may_be_off(values: np.ndarray) -> bool:
    """An input that is 0 is most often switched off. Far from all the other values, it is a dead sensor."""
    others = values[values != 0]
    return not others.size or bool(np.abs(others).min() <= _DEAD * np.ptp(others))


def _about_codes(name: str, values: pd.Series, *natural: float) -> list[Diagnostic]:
    """Of those that look too little like a code to stop the fit."""
    codes = [code for code in extremes.find_missing_codes(values.to_numpy()) if code not in natural]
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


def _about_outliers(name: str, values: pd.Series, outliers: RowMask) -> Iterator[Diagnostic]:
    if outliers.any():
        others, shown = values[~outliers], ", ".join(f"{value:g}" for value in values[outliers][:5])
        yield (
            Diagnostic(
                "outlier",
                f"{name!r} has a wild outlier in {_rows(values.index[outliers])}: {shown}, where the other "
                f"rows go from {others.min():g} to {others.max():g}. It is kept. If it is an error, correct "
                "or empty the cell.",
            )
        )


def _rows(rows: pd.Index) -> str:
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{', …' * (len(rows) > 5)}"
