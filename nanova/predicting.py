"""`nanova predict`. With a product model it imports neither JAX nor scikit-learn, and so starts at once."""

import sys
from pathlib import Path

import pandas as pd

from nanova import storage
from nanova.data.reading import PARQUET, WORKBOOKS, read_table
from nanova.errors import InputError
from nanova.files import write_bytes
from nanova.matching import MISSING, OUTSIDE, UNSEEN, Matched
from nanova.networks.uncertainty import LEVEL

_EXPLAINED_ORDER = 2


def predict(model: Path, table: Path, out: Path | None, max_order: int | None, *, explain: bool) -> None:
    model = model / "model.nanova" if model.is_dir() else model
    surrogate = storage.read(model)
    rows = read_table(table, surrogate.names)
    if out and (out.is_dir() or out.suffix.lower() in WORKBOOKS + PARQUET):
        raise InputError(f"--out {out} must name a CSV file, such as predictions.csv.")
    if out and out.exists() and any(map(out.samefile, (model, table))):
        raise InputError(f"--out {out} would overwrite what the command reads. Name another file.")
    try:
        matched = Matched.of(rows.cells, surrogate)
    except InputError as error:
        raise InputError(f"{table}: {error}") from error
    x = matched.x
    prediction, whole = (
        surrogate.predict(x, max_order),
        surrogate.predict(x) if max_order is not None else None,
    )
    centre, half_width = prediction if whole is None else whole, surrogate.half_width(x, LEVEL)
    interval = {"prediction_low": centre - half_width, "prediction_high": centre + half_width}
    parts = [pd.DataFrame({"prediction": prediction, **interval, "flags": matched.by_row()})]
    if explain:
        parts.append(surrogate.terms(x, _EXPLAINED_ORDER if max_order is None else max_order, prediction))
        parts.append(pd.DataFrame(surrogate.shap(x), columns=surrogate.names).add_prefix("shap_"))
    for message in (
        rows.notices_on(matched.columns) + matched.about_absent() + matched.about(MISSING, UNSEEN, OUTSIDE)
    ):
        print(f"warning: {message}", file=sys.stderr)
    content = pd.concat(parts, axis=1).to_csv(index=False, lineterminator="\n")
    if not out:
        sys.stdout.write(content)
        return
    try:
        write_bytes(out, content.encode())
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error.strerror}.") from error
