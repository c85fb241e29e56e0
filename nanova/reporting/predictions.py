"""The table that `nanova predict` writes: predictions, intervals, flags, and optionally their terms."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pandas as pd

from nanova.anova.naming import quote_name
from nanova.base.defaults import EXPLAINED_ORDER
from nanova.base.diagnostics import Diagnostic
from nanova.data.parsing import cells
from nanova.data.parsing.open_table import Dialect
from nanova.inference.posterior import LEVEL
from nanova.io.files import to_csv
from nanova.io.names import resolve_name, resolve_name_lists
from nanova.model.explain import shap_values, term_values
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import MatchedRows, flag_warnings
from nanova.model.new_rows.read import open_new_rows
from nanova.reporting.text.labels import with_scale_column


def write_predictions(
    model: Model,
    table: str,
    dialect: Dialect,
    out: BinaryIO,
    *,
    missing: str,
    max_order: int | None,
    explain: bool,
    keep: Sequence[str],
) -> list[Diagnostic]:
    """Predict a table's rows and write them as CSV, chunk by chunk, so that memory does not grow with them.

    Parameters
    ----------
    model
        The fitted model.
    table, dialect
        Where the new rows are, and how to read them.
    out
        The stream to write to.
    missing
        The rule for missing inputs.
    max_order, explain
        As in `tabulate_predictions`.
    keep
        Columns of the table to copy in front of the predictions.

    Returns
    -------
    The warnings about the table.
    """
    model = model.with_missing_rule(missing)
    flag_counts: dict[str, np.ndarray] = {}
    warnings: list[Diagnostic] = []
    n_rows = 0
    with open_new_rows(model, table, dialect) as rows:
        for inputs, _, raw in rows:
            matched = [MatchedRows.from_table(inputs, part) for part in model.parts]
            warnings += rows.screening.screen_inputs(model, matched[0], inputs, missing)
            result = tabulate_predictions(model, matched, n_rows, max_order, explain)
            if keep:
                repeated = raw.iloc[np.arange(len(raw)).repeat(len(model.targets))]
                result = _prepend_columns(result, repeated, keep)
            out.write(to_csv(result, header=not n_rows))
            for kind, flags in matched[0].flags.items():
                flag_counts[kind] = flag_counts.get(kind, 0) + flags.sum(axis=0)
            n_rows += len(inputs)
        return [*rows.notices, *dict.fromkeys(warnings), *flag_warnings(flag_counts, model.names, n_rows)]


def tabulate_predictions(
    model: Model,
    matched: Sequence[MatchedRows],
    n_before: int = 0,
    max_order: int | None = None,
    explain: bool = False,
) -> pd.DataFrame:
    """Tabulate the predictions of some rows, with their intervals and flags.

    Parameters
    ----------
    model
        The fitted model.
    matched
        The rows, as each part of the model reads them.
    n_before
        The number of rows in earlier chunks.
    max_order
        If given, only the terms of at most so many inputs count.
    explain
        Whether to add each row's terms and SHAP values.

    Returns
    -------
    A line for each row. With several targets, one for each row and target, which the first two columns name.
    """
    by_part = zip(model.parts, matched, strict=True)
    table = pd.concat([_predict_part(*pair, max_order, explain) for pair in by_part], ignore_index=True)
    if len(model.targets) == 1:
        return table
    n_rows = len(matched[0].x)
    table = table.rename(columns={name: quote_name(name) for name in ("row", "target")})
    # A term that a target does not list is part of its `rest`.
    table = table.fillna(dict.fromkeys(table.select_dtypes(float), 0))
    table.insert(0, "target", np.repeat(model.target_names, n_rows))
    table.insert(0, "row", n_before + 1 + table.index % n_rows)
    return table.sort_values("row", kind="stable", ignore_index=True)


def _prepend_columns(result: pd.DataFrame, raw: pd.DataFrame, keep: Sequence[str]) -> pd.DataFrame:
    """Put the kept columns first, as they were written. One whose name is taken is called input_NAME."""
    names = [resolve_name(name, list(raw)) for name in resolve_name_lists(keep, list(raw))]
    kept = pd.DataFrame({name: cells.as_text(raw[name]).str.strip() for name in names})
    kept = kept.rename(columns={name: f"input_{name}" for name in result})
    return pd.concat([kept.reset_index(drop=True), result], axis=1)


def _predict_part(model: Model, rows: MatchedRows, max_order: int | None, explain: bool) -> pd.DataFrame:
    """Tabulate all the rows for one target after another.

    The interval is the whole model's. It is stretched to hold a prediction from fewer terms.
    """
    prediction, low, high = model.interval(rows.x, LEVEL)
    if max_order is not None:
        prediction = model.predict(rows.x, max_order)
    columns = {
        "prediction": prediction.ravel("F"),
        "prediction_low": np.minimum(low, prediction).ravel("F"),
        "prediction_high": np.maximum(high, prediction).ravel("F"),
        "flags": rows.describe_rows() * len(model.targets),
    }
    if not explain:
        return pd.DataFrame(columns)

    order = EXPLAINED_ORDER if max_order is None else max_order
    by_target = []
    for single, means in zip(model.each_target(), prediction.T, strict=True):
        terms = term_values(single, rows.x, order, model.link.link(means))
        shap = pd.DataFrame(shap_values(single, rows.x), columns=model.names).add_prefix("shap_")
        by_target.append(pd.concat([terms, shap], axis=1))
    explained = pd.concat(by_target, ignore_index=True)
    if model.link.scale_name:
        explained = with_scale_column(explained.rename(columns={"scale": quote_name("scale")}), model)
    return pd.concat([pd.DataFrame(columns), explained], axis=1)
