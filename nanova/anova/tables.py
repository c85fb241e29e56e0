"""Indices as tables, under the inputs' names."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nanova.anova.hooker import Hooker
from nanova.anova.indices import GroupIndices, Indices
from nanova.anova.naming import term_name


def terms_table(indices: Indices, names: Sequence[str], max_order: int | None) -> pd.DataFrame:
    """The terms, largest first. `rest` holds the terms that are not listed, as those above `max_order`."""
    orders = np.array([len(subset) for subset in indices.subsets])
    table = pd.DataFrame(
        {
            "term": [term_name(subset, names) for subset in indices.subsets],
            "order": pd.array(orders, dtype="Int64"),
            "share": indices.shares,
            **_bounds(indices.bounds, "shares"),
            "integration_error": indices.integration_errors,
        }
    )
    listed = orders <= (max_order or len(names))
    rest = {"term": ["rest"], "share": indices.rest + indices.shares[~listed].sum()}
    return sort_by_share(pd.concat([table[listed], pd.DataFrame(rest | _bounds(indices.bounds, "rest"))]))


def hooker_table(hooker: Hooker, names: Sequence[str], max_order: int | None) -> pd.DataFrame:
    """Hooker's shares, with their two parts."""
    order = min(max_order or 2, 2)
    listed = [subset for subset in hooker.bases.subsets if len(subset) <= order]
    shares, structural = hooker.shares[: len(listed)], hooker.structural[: len(listed)]
    shares, structural = np.r_[shares, 1 - shares.sum()], np.r_[structural, hooker.residual_shares[order - 1]]
    table = {
        "term": [*(term_name(subset, names) for subset in listed), "rest"],
        "order": pd.array([*map(len, listed), None], dtype="Int64"),
        "share": shares,
        "structural": structural,
        "correlative": shares - structural,
    }
    return sort_by_share(pd.DataFrame(table))


def orders_table(indices: Indices) -> pd.DataFrame:
    orders = range(1, len(indices.by_order) + 1)
    return pd.DataFrame({"order": orders, "share": indices.by_order, **_bounds(indices.bounds, "by_order")})


def sort_by_share(terms: pd.DataFrame) -> pd.DataFrame:
    """The terms by falling share, with `rest` last."""
    order = np.lexsort([-terms.share, terms.term == "rest"])
    return terms.iloc[order].reset_index(drop=True)


def inputs_table(indices: Indices, names: Sequence[str]) -> pd.DataFrame:
    values = {"first": indices.first, "total": indices.total, "shapley": indices.shapley}
    return _sensitivity_table("input", names, values, indices.bounds)


def groups_table(indices: GroupIndices, names: Sequence[str]) -> pd.DataFrame:
    return _sensitivity_table("group", names, *indices)


def _sensitivity_table(
    heading: str, names: Sequence[str], values: Mapping[str, np.ndarray], bounds: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    sides = {f"{kind}_{side}": ends for kind in values for side, ends in _bounds(bounds, kind).items()}
    return pd.DataFrame({heading: names, **values, **sides})


def _bounds(bounds: Mapping[str, np.ndarray], name: str) -> dict[str, object]:
    return dict(zip(("low", "high"), bounds.get(name, (np.nan, np.nan)), strict=True))
