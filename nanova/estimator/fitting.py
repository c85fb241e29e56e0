"""From the arguments of `fit` to datasets, and on to their model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length

from nanova.base.errors import InputError, unknown_choice_error
from nanova.data.dataset import Dataset
from nanova.data.ingest import split_rules
from nanova.data.ingest.from_frame import build_datasets
from nanova.data.parsing.dataframes import as_pandas
from nanova.estimator.arguments import TableLike, generator, in_order, is_named, listed, real_values_in
from nanova.fitting.config import FitConfig
from nanova.fitting.fit import fit_model
from nanova.fitting.splits import Splitter
from nanova.io.names import default_input_names, resolve_name
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model

if TYPE_CHECKING:
    from nanova.estimator.base import Estimator

_MODELS = ("product", "mixed")


@dataclass(frozen=True)
class Given:
    estimator: "Estimator"
    recipe: FitConfig
    table: pd.DataFrame
    named: bool  # Whether the columns' names are the user's.
    targets: Sequence[pd.Series]
    weight: pd.Series | None
    groups: pd.Series | None

    @classmethod
    def of(
        cls, estimator: "Estimator", X: TableLike, targets: Sequence[pd.Series], weight: Any, groups: Any
    ) -> Self:
        if estimator.model not in _MODELS:
            raise unknown_choice_error("model", str(estimator.model), _MODELS)
        examples = {"options": {"optimizer.max_steps": 50}, "monotone": {"load": "increasing"}}
        for name, example in examples.items():
            if not isinstance(value := getattr(estimator, name), Mapping | None):
                raise InputError(f"{name}={value!r} must be a dict, such as {example}.")
        order = {} if estimator.fit_order is None else {"model.fit_order": estimator.fit_order}
        recipe = FitConfig.with_options(estimator.model, {**(estimator.options or {}), **order})
        if named := is_named(X := as_pandas(X)):
            table = X.rename(columns=str)
        else:
            table = in_order(X, estimator, text=estimator.categorical is not None)
            table = table.set_axis(default_input_names(table.shape[1]), axis=1)
        check_consistent_length(table, *targets)
        weight = _for_each_row(weight, table, "sample_weight", "number")
        return cls(
            estimator,
            recipe,
            table,
            named,
            [target.set_axis(table.index) for target in targets],
            weight if weight is None or weight.name is not None else weight.rename("sample_weight"),
            _for_each_row(groups, table, "groups", "label"),
        )

    @property
    def names(self) -> list[str]:
        return list(self.table)

    def fitted(self, adapted: Callable[[Dataset], Dataset]) -> Model:
        estimator, names = self.estimator, self.names
        options: dict[str, Any] = {
            "link": estimator.link,
            "curve": estimator.curve,
            "weight": self.weight,
            "monotone": {resolve_name(name, names): way for name, way in (estimator.monotone or {}).items()},
            "categorical": [resolve_name(name, names) for name in listed(estimator.categorical)],
            "distributions": {
                resolve_name(name, names): law for name, law in (estimator.distributions or {}).items()
            },
            "real_values": real_values_in(
                estimator.real_values, [*names, *(str(y.name) for y in self.targets)]
            ),
            "required": () if self.named else names,
        }
        how = self.recipe, Splitter(refit=True), generator(estimator.random_state), ReportOptions()
        datasets = self._separated(list(map(adapted, build_datasets(self.table, self.targets, **options))))
        return fit_model(datasets, *how)

    def _separated(self, datasets: list[Dataset]) -> list[Dataset]:
        """`validation` and `groups`, as the datasets' notion of a new row."""
        validation, groups = self.estimator.validation, self.groups
        if groups is not None:
            datasets = [split_rules.by_group(dataset, groups) for dataset in datasets]
        if hasattr(validation, "get_n_splits") and not isinstance(validation, type):
            splits = list(validation.split(self.table, self.targets[0], groups))
            return [split_rules.by_splits(dataset, splits) for dataset in datasets]
        if not (isinstance(validation, str) and validation in ("auto", "rows", "time")):
            raise InputError(
                f"validation={validation!r} must be 'auto', 'rows', 'time', or a scikit-learn splitter "
                "such as KFold(5)."
            )
        if validation == "auto":
            return datasets
        if validation == "rows":
            return list(map(split_rules.by_row, datasets))
        order = pd.Series(np.arange(len(self.table)) + 1)
        if groups is not None:  # A group counts from its first row.
            order = order.groupby(pd.factorize(groups)[0]).transform("min")
        return [split_rules.by_time(dataset, order) for dataset in datasets]


def _for_each_row(given: Any, table: pd.DataFrame, name: str, kind: str) -> pd.Series | None:
    if (given := as_pandas(given)) is None:
        return None
    values = given if isinstance(given, pd.Series) else np.asarray(given)
    if values.shape != (len(table),):
        raise InputError(
            f"{name} must have one {kind} for each of the {len(table)} rows. Its shape is {values.shape}."
        )
    return pd.Series(values).set_axis(table.index)
