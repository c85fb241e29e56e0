"""`nanova predict`. With a product model it imports neither JAX nor scikit-learn, and so starts at once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.io.files import atomically, to_csv
from nanova.io.reading import PARQUET, WORKBOOKS, read_in_parts
from nanova.model import storage
from nanova.model.fitted import Surrogate
from nanova.model.matching import Matched, about_flags
from nanova.training.uncertainty import LEVEL

_EXPLAINED_ORDER = 2
_CELLS = 2**17  # In one part of the table.


def predict(
    model: Path, table: Path, out: Path | None, max_order: int | None, *, explain: bool, missing: str = "auto"
) -> None:
    """Part by part, so that memory does not grow with the rows."""
    model = storage.located(model)
    surrogate = storage.read(model).with_rule(missing)
    if out and (out.is_dir() or out.suffix.lower() in WORKBOOKS + PARQUET):
        raise InputError(f"--out {out} must name a CSV file, such as predictions.csv.")
    if out and out.exists() and any(out.samefile(read) for read in (model, table) if read.exists()):
        raise InputError(f"--out {out} would overwrite what the command reads. Name another file.")
    notices, counts, n_rows = list[str](), dict[str, np.ndarray](), 0
    with _output(out) as file:
        for part in read_in_parts(table, surrogate.names, _CELLS):
            try:
                matched = Matched.of(part.cells, surrogate)
            except InputError as error:
                raise InputError(f"{table}: {error}") from error
            file.write(to_csv(_result(surrogate, matched, max_order, explain), header=not n_rows))
            notices = notices or part.notices_on(matched.columns) + matched.about_absent()
            counts = {kind: counts.get(kind, 0) + flags.sum(axis=0) for kind, flags in matched.flags.items()}
            n_rows += len(matched.x)
    for message in notices + about_flags(counts, surrogate.names, n_rows):
        print(f"warning: {message}", file=sys.stderr)


def _result(surrogate: Surrogate, matched: Matched, max_order: int | None, explain: bool) -> pd.DataFrame:
    whole, low, high = surrogate.interval(x := matched.x, LEVEL)
    prediction = whole if max_order is None else surrogate.predict(x, max_order)
    columns = {"prediction": prediction, "prediction_low": low, "prediction_high": high}
    parts = [pd.DataFrame(columns | {"flags": matched.by_row()})]
    if explain:
        parts.append(surrogate.terms(x, _EXPLAINED_ORDER if max_order is None else max_order, prediction))
        parts.append(pd.DataFrame(surrogate.shap(x), columns=surrogate.names).add_prefix("shap_"))
    return pd.concat(parts, axis=1)


@contextmanager
def _output(out: Path | None) -> Iterator[BinaryIO]:
    if not out:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with atomically(out) as scratch, scratch.open("wb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error.strerror}.") from error
