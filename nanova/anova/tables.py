"""Sobol indices as data frames, labelled with the inputs' names. An interval that is unknown is NaN."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nanova.anova.hooker import Hooker
from nanova.anova.indices import INDEX_KINDS, GroupIndices, Indices
from nanova.anova.naming import term_name


def terms_table(indices: Indices, names: Sequence[str], max_order: int | None) -> pd.DataFrame:
    """Tabulate the shares of the terms up to `max_order`, largest first. A last row, `rest`, has all others.

    The columns are term, order, share, low, high and integration_error.
    """
    orders = np.array([len(subset) for subset in indices.subsets])
    columns = {
        "term": [term_name(subset, names) for subset in indices.subsets],
        "order": pd.array(orders, dtype="Int64"),
        "share": indices.shares,
        **_interval_columns(indices.bounds, "shares"),
        "integration_error": indices.integration_errors,
    }
    shown = orders <= (max_order or len(names))
    rest = {"term": ["rest"], "share": indices.rest + indices.shares[~shown].sum()}
    last_row = pd.DataFrame(rest | _interval_columns(indices.bounds, "rest"))
    return sort_by_share(pd.concat([pd.DataFrame(columns)[shown], last_row]))


def hooker_table(hooker: Hooker, names: Sequence[str], max_order: int | None) -> pd.DataFrame:
    """Tabulate the shares of Hooker's terms up to `max_order`, or up to pairs, largest first.

    The columns are term, order, share, and the share's two parts: structural and correlative.
    """
    order = min(max_order or 2, 2)
    listed = [subset for subset in hooker.bases.subsets if len(subset) <= order]
    shares = hooker.shares[: len(listed)]
    shares = np.r_[shares, 1 - shares.sum()]
    structural = np.r_[hooker.structural[: len(listed)], hooker.residual_shares[order - 1]]
    columns = {
        "term": [*(term_name(subset, names) for subset in listed), "rest"],
        "order": pd.array([*map(len, listed), None], dtype="Int64"),
        "share": shares,
        "structural": structural,
        "correlative": shares - structural,
    }
    return sort_by_share(pd.DataFrame(columns))


def orders_table(indices: Indices) -> pd.DataFrame:
    """Tabulate the share of each order of interaction, in the columns order, share, low and high."""
    columns = {"order": range(1, len(indices.by_order) + 1), "share": indices.by_order}
    return pd.DataFrame(columns | _interval_columns(indices.bounds, "by_order"))


def sort_by_share(terms: pd.DataFrame) -> pd.DataFrame:
    """Sort a table of terms by falling share, with `rest` last."""
    order = np.lexsort([-terms.share, terms.term == "rest"])
    return terms.iloc[order].reset_index(drop=True)


def inputs_table(indices: Indices, names: Sequence[str]) -> pd.DataFrame:
    """Tabulate each input's first-order, total and Shapley index, and then the ends of their intervals."""
    values = {kind: getattr(indices, kind) for kind in INDEX_KINDS}
    return groups_table(GroupIndices(values, indices.bounds), names).rename(columns={"group": "input"})


def groups_table(indices: GroupIndices, names: Sequence[str]) -> pd.DataFrame:
    """Tabulate each group's first-order, total and Shapley index, and then the ends of their intervals."""
    columns: dict[str, object] = {"group": names, **indices.values}
    for kind in indices.values:
        columns |= _interval_columns(indices.bounds, kind, prefix=f"{kind}_")
    return pd.DataFrame(columns)


def _interval_columns(bounds: Mapping[str, np.ndarray], name: str, prefix: str = "") -> dict[str, object]:
    low, high = bounds.get(name, (np.nan, np.nan))
    return {f"{prefix}low": low, f"{prefix}high": high}
