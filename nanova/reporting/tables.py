"""The tables of one fitted network, and their means over seeds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.indices import Indices
from nanova.networks.protocols import Subset

_RESERVED = ("mean", "rest", "prediction")


def rmse(prediction: Float[np.ndarray, " rows"], y: Float[np.ndarray, " rows"]) -> float:
    return float(np.sqrt(np.mean((prediction - y) ** 2)))


def term_name(subset: Subset, names: Sequence[str]) -> str:
    return ":".join(f"`{names[k]}`" if ":" in names[k] or names[k] in _RESERVED else names[k] for k in subset)


def terms_table(indices: Indices, names: Sequence[str], max_order: int | None) -> pd.DataFrame:
    """The largest share first. `rest` holds the terms above `max_order`."""
    table = pd.DataFrame(
        {
            "term": [term_name(subset, names) for subset in indices.subsets],
            "order": pd.array(indices.orders, dtype="Int64"),
            "share": indices.shares,
            "low": np.nan,
            "high": np.nan,
            "integration_error": indices.integration_errors,
        }
    )
    listed = indices.orders <= (max_order if max_order is not None else len(names))
    rest = pd.DataFrame({"term": ["rest"], "share": [indices.shares[~listed].sum()]})
    return ranked(pd.concat([table[listed], rest], ignore_index=True))


def ranked(terms: pd.DataFrame) -> pd.DataFrame:
    """The terms by falling share, with `rest` last."""
    order = np.lexsort([-terms.share, terms.term == "rest"])
    return terms.iloc[order].reset_index(drop=True)


def inputs_table(indices: Indices, names: Sequence[str]) -> pd.DataFrame:
    values = {"first": indices.first, "total": indices.total, "shapley": indices.shapley}
    bounds = {f"{kind}_{side}": np.nan for kind in values for side in ("low", "high")}
    return pd.DataFrame({"input": names, **values, **bounds})


def missing_table(errors: Mapping[Subset, float], names: Sequence[str]) -> pd.DataFrame:
    rows = [(term_name(subset, names), len(subset), error) for subset, error in errors.items()]
    return pd.DataFrame(rows, columns=["missing", "n_missing", "rmse"])


def mean_over_seeds(table: pd.DataFrame, keys: list[str], values: list[str]) -> pd.DataFrame:
    """The mean of each column by `keys`. Each of `values` gains its standard error, as `<name>_se`."""
    groups = table.drop(columns="seed", errors="ignore").groupby(keys, sort=False, dropna=False)
    return groups.mean(numeric_only=True).join(groups[values].sem().add_suffix("_se")).reset_index()


def to_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
