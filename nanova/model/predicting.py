"""A table's predictions as CSV, part by part, so that memory does not grow with the rows."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from nanova.base.defaults import EXPLAINED_ORDER
from nanova.base.errors import InputError
from nanova.io.files import to_csv
from nanova.io.reading import read_in_parts
from nanova.model.fitted import FittedModel
from nanova.model.matching import Matched, about_flags
from nanova.training.uncertainty import LEVEL

_CELLS = 2**17  # In one part of the table.


def write_predictions(
    model: FittedModel, table: Path, file: BinaryIO, max_order: int | None, *, explain: bool
) -> list[str]:
    """Returns the warnings about the table."""
    notices, counts, n_rows = list[str](), dict[str, np.ndarray](), 0
    for part in read_in_parts(table, model.names, _CELLS):
        try:
            matched = Matched.of(part.cells, model)
        except InputError as error:
            raise InputError(f"{table}: {error}") from error
        file.write(to_csv(_result(model, matched, max_order, explain), header=not n_rows))
        notices = notices or part.notices_on(matched.columns) + matched.about_absent()
        counts = {kind: counts.get(kind, 0) + flags.sum(axis=0) for kind, flags in matched.flags.items()}
        n_rows += len(matched.x)
    return notices + about_flags(counts, model.names, n_rows)


def _result(model: FittedModel, matched: Matched, max_order: int | None, explain: bool) -> pd.DataFrame:
    whole, low, high = model.interval(x := matched.x, LEVEL)
    prediction = whole if max_order is None else model.predict(x, max_order)
    columns = {"prediction": prediction, "prediction_low": low, "prediction_high": high}
    parts = [pd.DataFrame(columns | {"flags": matched.by_row()})]
    if explain:
        parts.append(model.terms(x, EXPLAINED_ORDER if max_order is None else max_order, prediction))
        parts.append(pd.DataFrame(model.shap(x), columns=model.names).add_prefix("shap_"))
    return pd.concat(parts, axis=1)
