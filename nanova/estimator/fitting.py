"""Turn an estimator's parameters and the arguments of `fit` into datasets, and fit a model to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.dataset import Dataset
from nanova.data.ingest import split_rules
from nanova.data.ingest.from_frame import build_datasets
from nanova.data.parsing.dataframes import as_pandas
from nanova.estimator.arguments import as_list, make_rng, parse_real_values
from nanova.fitting.config import FitConfig
from nanova.fitting.fit import fit_model
from nanova.fitting.splits import Splitter
from nanova.io.names import resolve_name
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model

_MODELS = ("product", "mixed")


def fit_frame(
    params: Mapping[str, Any],
    table: pd.DataFrame,
    targets: Sequence[pd.Series],
    sample_weight: Any,
    groups: Any,
    classes: Sequence[Any],
    *,
    keep_all_columns: bool,
) -> Model:
    """Fit a model as an estimator with these parameters would.

    Parameters
    ----------
    params
        All the parameters of `NeuralANOVA`.
    table
        The inputs, under their names.
    targets
        Each target, under its name. Rows are matched by position.
    sample_weight, groups
        As `NeuralANOVA.fit` takes them.
    classes
        The labels that 0 and 1 stand for in a classifier's target. A regressor has none.
    keep_all_columns
        Whether no column may be set aside, not even one that looks like an ID.
    """
    config = _make_config(params)
    check_consistent_length(table, *targets)
    targets = [target.set_axis(table.index) for target in targets]
    weight = _as_column(sample_weight, table, "sample_weight", "number")
    if weight is not None and weight.name is None:
        weight = weight.rename("sample_weight")
    groups = _as_column(groups, table, "groups", "label")
    rng = make_rng(params["random_state"])

    names = list(table)
    datasets = build_datasets(
        table,
        targets,
        link=params["link"],
        curve=params["curve"],
        weight=weight,
        monotone=_resolve_keys(params["monotone"], names),
        categorical=[resolve_name(name, names) for name in as_list(params["categorical"])],
        distributions=_resolve_keys(params["distributions"], names),
        real_values=parse_real_values(params["real_values"], [*names, *(str(y.name) for y in targets)]),
        required=names if keep_all_columns else (),
        correlation=params["correlation"],
        deterministic=params["deterministic"],
    )
    datasets = [_with_classes(dataset, classes) for dataset in datasets]
    datasets = _with_split_rule(datasets, params["validation"], table, targets[0], groups)
    return fit_model(datasets, config, Splitter(refit=True), rng, ReportOptions())


def _make_config(params: Mapping[str, Any]) -> FitConfig:
    if params["model"] not in _MODELS:
        raise unknown_choice_error("model", str(params["model"]), _MODELS)
    examples = {"options": {"optimizer.max_steps": 50}, "monotone": {"load": "increasing"}}
    for name, example in examples.items():
        if not isinstance(params[name], Mapping | None):
            raise InputError(f"{name}={params[name]!r} must be a dict, such as {example}.")
    if not isinstance(params["deterministic"], bool | np.bool_):
        raise InputError(f"deterministic={params['deterministic']!r} must be True or False.")
    order = {} if params["fit_order"] is None else {"model.fit_order": params["fit_order"]}
    return FitConfig.with_options(params["model"], {**(params["options"] or {}), **order})


def _as_column(values: Any, table: pd.DataFrame, name: str, entry: str) -> pd.Series | None:
    """Align an argument that has an `entry` for each row with the table's index."""
    values = as_pandas(values)
    if values is None:
        return None
    if not isinstance(values, pd.Series):
        values = np.asarray(values)
    if values.shape != (len(table),):
        raise InputError(
            f"{name} must have one {entry} for each of the {len(table)} rows. Its shape is {values.shape}."
        )
    return pd.Series(values).set_axis(table.index)


def _resolve_keys(by_name: Mapping[str, Any] | None, names: Sequence[str]) -> dict[str, Any]:
    return {resolve_name(name, names): value for name, value in (by_name or {}).items()}


def _with_classes(dataset: Dataset, classes: Sequence[Any]) -> Dataset:
    """Without `classes`, a saved model is loaded as a regressor, even if its target has two levels."""
    levels = tuple(map(str, classes)) or dataset.target.levels
    return replace(dataset, target=replace(dataset.target, levels=levels), classes=classes)


def _with_split_rule(
    datasets: list[Dataset], validation: Any, table: pd.DataFrame, y: pd.Series, groups: pd.Series | None
) -> list[Dataset]:
    """Tell the datasets which rows to hold out together, by `validation` and `groups`."""
    if groups is not None:
        datasets = [split_rules.by_group(dataset, groups) for dataset in datasets]
    if hasattr(validation, "get_n_splits") and not isinstance(validation, type):
        splits = list(validation.split(table, y, groups))
        return [split_rules.by_splits(dataset, splits) for dataset in datasets]
    match validation:
        case str("auto"):
            return datasets
        case str("rows"):
            return [split_rules.by_row(dataset) for dataset in datasets]
        case str("time"):
            times = pd.Series(np.arange(len(table)) + 1)
            if groups is not None:  # A group counts from its first row.
                times = times.groupby(pd.factorize(groups)[0]).transform("min")
            return [split_rules.by_time(dataset, times) for dataset in datasets]
    raise InputError(
        f"validation={validation!r} must be 'auto', 'rows', 'time', or a scikit-learn splitter "
        "such as KFold(5)."
    )
