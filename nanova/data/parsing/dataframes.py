"""The tables and columns of other libraries, such as polars and Arrow, as pandas' and back."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from nanova.base.errors import InputError
from nanova.io.reading import from_arrow


def as_pandas(given: Any) -> Any:
    """Anything that is no table or column of another library is left as it is."""
    if isinstance(given, np.ndarray | pd.DataFrame | pd.Series):
        return given
    if isinstance(given, pa.Table | pa.RecordBatch):
        return from_arrow(given)
    found = nw.from_native(given, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        raise InputError(f"A {type(given).__name__} has no rows yet. Collect it first.")
    if isinstance(found, nw.Series):
        return found.to_pandas().rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else given


def convert_like(original: Any, table: pd.DataFrame) -> Any:
    """The table as the same kind of object as `original`. A column that is an Enum there is one here."""
    if isinstance(original, pd.DataFrame):
        return table.set_axis(original.columns, axis=1)
    if isinstance(original, pa.Table | pa.RecordBatch):
        return type(original).from_pandas(table, preserve_index=False)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    frame = nw.from_native(original, eager_only=True)
    enums = [nw.col(name).cast(kind) for name, kind in frame.schema.items() if kind == nw.Enum]
    return nw.from_arrow(arrow, backend=frame.implementation).with_columns(enums).to_native()
