"""Convert the tables and columns of other libraries, such as polars and Arrow, to pandas and back."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from nanova.base.errors import InputError
from nanova.io.reading import from_arrow


def as_pandas(data: Any) -> Any:
    """Convert another library's table or column to pandas. Anything else is returned unchanged."""
    if isinstance(data, np.ndarray | pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(data)
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"A {type(data).__name__} has no rows yet. Collect it first.")
    if isinstance(wrapped, nw.Series):
        return wrapped.to_pandas().rename(wrapped.name or None)
    return wrapped.to_pandas() if isinstance(wrapped, nw.DataFrame) else data


def convert_like(original: Any, table: pd.DataFrame) -> Any:
    """Convert `table` to the type of the table `original`. A column that is an Enum there becomes one."""
    if isinstance(original, pd.DataFrame):
        return table.set_axis(original.columns, axis=1)
    if isinstance(original, pa.Table | pa.RecordBatch):
        return type(original).from_pandas(table, preserve_index=False)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    frame = nw.from_native(original, eager_only=True)
    enums = [nw.col(name).cast(dtype) for name, dtype in frame.schema.items() if dtype == nw.Enum]
    return nw.from_arrow(arrow, backend=frame.implementation).with_columns(enums).to_native()
