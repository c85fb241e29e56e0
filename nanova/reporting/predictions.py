"""A table's predictions as CSV, part by part, so that memory does not grow with the rows."""

from collections.abc import Sequence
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
from nanova.model.explain import shap_values, term_values
from nanova.model.model import Model
from nanova.model.new_rows.match_columns import MatchedRows, flag_warnings
from nanova.model.new_rows.read import open_new_rows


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
    """Returns the warnings about the table. With several targets, each row of it gives a line for each."""
    model = model.with_missing_rule(missing)
    counts, n_rows, warnings = dict[str, np.ndarray](), 0, list[Diagnostic]()
    with open_new_rows(model, table, dialect) as rows:
        for inputs, _, written in rows:
            matched = [MatchedRows.from_table(inputs, part) for part in model.parts]
            warnings += rows.screening.screen_inputs(model, matched[0], inputs, missing)
            result = tabulate_predictions(model, matched, n_rows, max_order, explain)
            if keep:
                result = _with_kept(
                    result, written.iloc[np.repeat(range(len(written)), len(model.targets))], keep
                )
            out.write(to_csv(result, header=not n_rows))
            counts = {
                kind: counts.get(kind, 0) + flags.sum(axis=0) for kind, flags in matched[0].flags.items()
            }
            n_rows += len(inputs)
        return [*rows.notices, *dict.fromkeys(warnings), *flag_warnings(counts, model.names, n_rows)]


def tabulate_predictions(
    model: Model,
    matched: Sequence[MatchedRows],
    n_before: int = 0,
    max_order: int | None = None,
    explain: bool = False,
) -> pd.DataFrame:
    """The lines of `nanova predict`. `matched` has the rows as each part of the model reads them."""
    tables = [_lines(part, rows, max_order, explain) for part, rows in zip(model.parts, matched, strict=True)]
    if len(model.targets) == 1:
        return tables[0]
    n_rows = len(matched[0].x)
    lines = pd.concat(tables, ignore_index=True).rename(
        columns={name: quote_name(name) for name in ("row", "target")}
    )
    lines = lines.fillna(
        dict.fromkeys(lines.select_dtypes(float), 0)
    )  # A term that a target lacks is in its rest.
    lines.insert(0, "target", np.repeat(model.target_names, n_rows))
    lines.insert(0, "row", n_before + 1 + lines.index % n_rows)
    return lines.sort_values("row", kind="stable", ignore_index=True)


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


def _lines(model: Model, matched: MatchedRows, max_order: int | None, explain: bool) -> pd.DataFrame:
    """All the rows for one target after another.

    The interval is the whole model's. It is stretched to hold a prediction from fewer terms.
    """
    prediction, low, high = model.interval(matched.x, LEVEL)
    if max_order is not None:
        prediction = model.predict(matched.x, max_order)
    columns = {
        "prediction": prediction.ravel("F"),
        "prediction_low": np.minimum(low, prediction).ravel("F"),
        "prediction_high": np.maximum(high, prediction).ravel("F"),
        "flags": matched.describe_rows() * len(model.targets),
    }
    if not explain:
        return pd.DataFrame(columns)
    explained = [
        _explanation(single, matched.x, max_order, prediction[:, t])
        for t, single in enumerate(model.each_target())
    ]
    return pd.concat([pd.DataFrame(columns), pd.concat(explained, ignore_index=True)], axis=1)


def _explanation(model: Model, x: Points, max_order: int | None, prediction: PerRow) -> pd.DataFrame:
    terms = term_values(
        model, x, EXPLAINED_ORDER if max_order is None else max_order, model.link.link(prediction)
    )
    shap = pd.DataFrame(shap_values(model, x), columns=model.names).add_prefix("shap_")
    table = pd.concat([terms, shap], axis=1)
    if model.link.scale_name:
        table = table.rename(columns={"scale": quote_name("scale")}).assign(scale=model.link.scale_name)
    return table
