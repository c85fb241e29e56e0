"""Arrow's tables, from a Parquet file or from a caller."""

import pandas as pd
import pyarrow as pa


def from_arrow(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """A named index of pandas stays the column that it is in Arrow. One without a name is dropped."""
    frame = table.to_pandas(ignore_metadata=True)
    return frame.loc[:, [not name.startswith("__index_level_") for name in frame]]
