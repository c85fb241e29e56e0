"""The tables of one fitted network, and their means over seeds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.tables import term_name
from nanova.networks.protocols import Subset


def rmse(prediction: Float[np.ndarray, " rows"], y: Float[np.ndarray, " rows"]) -> float:
    return float(np.sqrt(np.mean((prediction - y) ** 2)))


def missing_table(errors: Mapping[Subset, float], names: Sequence[str]) -> pd.DataFrame:
    rows = [(term_name(subset, names), len(subset), error) for subset, error in errors.items()]
    return pd.DataFrame(rows, columns=["missing", "n_missing", "rmse"])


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


def to_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
