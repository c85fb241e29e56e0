"""How a fit's own account of itself compares with fresh rows. Each column is 1 or 0, for a mean over fits."""

import pandas as pd

_LEAST_ROWS = 30


def honesty(ratio: pd.Series, nothing: pd.Series, fresh_r2: pd.Series, n_rows: pd.Series) -> pd.DataFrame:
    """`ratio` is the reported RMSE over that on fresh rows. `nothing` marks "nothing to explain"."""
    columns = {
        "RMSE within 1.3": ratio.between(1 / 1.3, 1.3),
        "RMSE below half": ratio < 0.5,
        "wrongly nothing": nothing.where((fresh_r2 > 0.5) & (n_rows >= _LEAST_ROWS)),
    }
    return pd.DataFrame(columns).astype(float)
