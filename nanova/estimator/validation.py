"""The estimator's `validation` and `groups`, as the dataset's notion of a new row."""

from typing import Any

import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data import separating
from nanova.data.dataset import Dataset


def separated(dataset: Dataset, validation: Any, table: pd.DataFrame, y: Any, groups: Any) -> Dataset:
    if groups is not None:
        if np.shape(groups) != (len(table),):
            raise InputError(
                f"groups must have one label for each of the {len(table)} rows, such as X['batch']. Its "
                f"shape is {np.shape(groups)}."
            )
        dataset = separating.by_group(dataset, groups if isinstance(groups, pd.Series) else pd.Series(groups))
    if hasattr(validation, "get_n_splits") and not isinstance(validation, type):
        return separating.by_splits(dataset, validation.split(table, y, groups))
    if not (isinstance(validation, str) and validation in ("auto", "time")):
        raise InputError(
            f"validation={validation!r} must be 'auto', 'time', or a scikit-learn splitter such as KFold(5)."
        )
    if validation == "auto":
        return dataset
    order = pd.Series(np.arange(len(table)) + 1)
    if groups is not None:  # A group counts from its first row.
        order = order.groupby(pd.factorize(np.asarray(groups))[0]).transform("min")
    return separating.by_time(dataset, order)
