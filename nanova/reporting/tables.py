"""Tables of several seeds as one, and how their shares are shown."""

from collections.abc import Sequence

import pandas as pd

NOTABLE = 0.005  # An interaction's share.


def percent(share: float) -> str:
    return f"{share:z.1%}"


def with_the_same_rows(tables: Sequence[pd.DataFrame], keys: list[str]) -> list[pd.DataFrame]:
    """A share that one seed does not list is zero there, so that the means still sum to one."""
    rows = pd.concat(tables)[keys].drop_duplicates()
    aligned = (rows.merge(table, "left", on=keys) for table in tables)
    return [
        table.fillna({name: 0 for name in table.columns.drop(keys) if table[name].notna().any()})
        for table in aligned
    ]


def mean_over_seeds(table: pd.DataFrame, keys: list[str], values: list[str]) -> pd.DataFrame:
    """The mean of each column by `keys`. Each of `values` gains its standard error, as `<name>_se`."""
    groups = table.drop(columns="seed", errors="ignore").groupby(keys, sort=False, dropna=False)
    return groups.mean(numeric_only=True).join(groups[values].sem().add_suffix("_se")).reset_index()
