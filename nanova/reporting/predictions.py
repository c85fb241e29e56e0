"""A table's predictions as CSV, part by part, so that memory does not grow with the rows."""

from collections.abc import Sequence
from itertools import repeat
from typing import BinaryIO

import numpy as np
import pandas as pd

from nanova.anova.naming import quote_name
from nanova.base.defaults import EXPLAINED_ORDER
from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import PerRow, Points
from nanova.data.parsing import cells
from nanova.data.parsing.open_table import Dialect
from nanova.inference.posterior import LEVEL
from nanova.io.files import to_csv
from nanova.io.names import resolve_name, resolve_name_lists
from nanova.model.fitted import FittedModel
from nanova.model.new_rows.match_columns import MatchedRows, flag_warnings
from nanova.model.new_rows.read import open_new_rows
from nanova.model.outputs import Model, Outputs, Several, first_of


def write_predictions(
    whole: Model,
    table: str,
    dialect: Dialect,
    out: BinaryIO,
    *,
    missing: str,
    max_order: int | None,
    explain: bool,
    keep: Sequence[str],
) -> list[Diagnostic]:
    """Returns the warnings about the table. With several targets, each row of it gives a line for each."""
    whole = whole.with_rule(missing)
    model, counts, n_rows, warnings = first_of(whole), dict[str, np.ndarray](), 0, list[Diagnostic]()
    with open_new_rows(whole, table, dialect) as rows:
        for part, _, written in rows:
            matched = MatchedRows.from_table(part, model)
            warnings += rows.screening.screen_inputs(whole, matched, part, missing)
            result = predictions_for(whole, part, matched, n_rows, max_order, explain)
            if keep and isinstance(whole, Outputs):
                written = written.iloc[np.repeat(range(len(written)), len(whole.targets))]
            out.write(to_csv(_with_kept(result, written, keep), header=not n_rows))
            counts = {kind: counts.get(kind, 0) + flags.sum(axis=0) for kind, flags in matched.flags.items()}
            n_rows += len(part)
        return [*rows.notices, *dict.fromkeys(warnings), *flag_warnings(counts, model.names, n_rows)]


def predictions_for(
    whole: Model,
    inputs: pd.DataFrame,
    matched: MatchedRows,
    n_before: int = 0,
    max_order: int | None = None,
    explain: bool = False,
) -> pd.DataFrame:
    """The lines of `nanova predict`. `matched` are the inputs as the first target reads them."""
    if isinstance(whole, Outputs):
        return _by_target(whole, inputs, matched, n_before, max_order, explain)
    return _result(whole, matched, max_order, explain)


def _with_kept(result: pd.DataFrame, written: pd.DataFrame, keep: Sequence[str]) -> pd.DataFrame:
    """The kept columns come first. One whose name the result has too is called input_NAME."""
    names = dict.fromkeys(
        resolve_name(name, list(written)) for name in resolve_name_lists(keep, list(written))
    )
    kept = {
        f"input_{name}" if name in result else name: cells.as_text(written[name]).str.strip()
        for name in names
    }
    return pd.concat([pd.DataFrame(kept).reset_index(drop=True), result], axis=1)


def _result(model: FittedModel, matched: MatchedRows, max_order: int | None, explain: bool) -> pd.DataFrame:
    whole, low, high = model.interval(x := matched.x, LEVEL)
    prediction = whole if max_order is None else model.predict(x, max_order)
    parts = [pd.DataFrame(_columns(prediction, low, high) | {"flags": matched.describe_rows()})]
    if explain:
        parts.append(_explanation(model, x, max_order, prediction))
    return pd.concat(parts, axis=1)


def _columns(prediction: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    """The interval is the whole model's. It is stretched to hold a prediction from fewer terms."""
    return {
        "prediction": prediction,
        "prediction_low": np.minimum(low, prediction),
        "prediction_high": np.maximum(high, prediction),
    }


def _by_target(
    model: Outputs,
    part: pd.DataFrame,
    first: MatchedRows,
    n_before: int,
    max_order: int | None,
    explain: bool,
) -> pd.DataFrame:
    """`first` is the part as the first target reads it. A term that a target lacks is in its rest."""
    if isinstance(model, Several):
        lines = model.table(lambda one: _result(one, MatchedRows.from_table(part, one), max_order, explain))
    else:  # The samples of a curve are far quicker to predict all at once.
        whole, low, high = model.interval(lambda _: first.x, LEVEL)
        prediction = whole if max_order is None else model.predict(lambda _: first.x, max_order)
        columns = _columns(prediction, low, high)
        lines = pd.DataFrame(
            {"target": np.repeat([column.name for column in model.targets], len(part))}
            | {name: values.ravel("F") for name, values in columns.items()}
            | {"flags": first.describe_rows() * len(model.targets)}
        )
        if explain:
            explained = map(_explanation, model.each(), repeat(first.x), repeat(max_order), prediction.T)
            lines = lines.join(
                pd.concat(explained, ignore_index=True).rename(columns={"target": quote_name("target")})
            )
    lines = lines.rename(columns={"row": quote_name("row")}).fillna(
        dict.fromkeys(lines.select_dtypes(float), 0)
    )
    lines.insert(0, "row", n_before + 1 + lines.index % len(part))
    return lines.sort_values("row", kind="stable", ignore_index=True)


def _explanation(model: FittedModel, x: Points, max_order: int | None, prediction: PerRow) -> pd.DataFrame:
    terms = model.terms(x, EXPLAINED_ORDER if max_order is None else max_order, model.link.link(prediction))
    table = pd.concat([terms, pd.DataFrame(model.shap(x), columns=model.names).add_prefix("shap_")], axis=1)
    if model.link.scale_name:
        table = table.rename(columns={"scale": quote_name("scale")}).assign(scale=model.link.scale_name)
    return table
