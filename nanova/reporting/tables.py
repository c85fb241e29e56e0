"""A model's tables under the names of their files, and those of several seeds as one."""

from collections.abc import Mapping, Sequence

import pandas as pd

from nanova.anova.indices import INDEX_KINDS
from nanova.anova.tables import inputs_table, orders_table, sort_by_share, terms_table
from nanova.base.defaults import WHOLE_CURVE
from nanova.io.files import to_csv
from nanova.model.explain import dependent_shares
from nanova.model.model import Model
from nanova.model.per_target import stack_tables
from nanova.reporting.text.labels import marked

Tables = Mapping[str, pd.DataFrame]

# The columns that name a row, and those that get a standard error.
_AVERAGED = {
    "terms": (["term", "order"], ["share"]),
    "inputs": (["input"], list(INDEX_KINDS)),
    "orders": (["order"], ["share"]),
    "groups": (["group"], list(INDEX_KINDS)),
    "dependent_terms": (["term", "order"], ["share"]),
    "dependence": (["pair"], ["strength"]),
    "missing": (["missing", "n_missing"], ["rmse"]),
    "errors_by_group": (["group"], ["rmse_in_units"]),
    "errors_over_time": (["start", "end"], ["rmse_in_units"]),
}
_OF_TERMS = ("terms", "inputs", "orders", "groups", "dependent_terms")


def target_tables(model: Model) -> Tables:
    """The tables that a model of one target has the facts for."""
    options, component, dependence = model.options, model.component, model.space.dependence
    tables = dict[str, pd.DataFrame | None]()
    if evaluation := model.assessment.evaluation:
        tables |= {
            "missing": None if evaluation.missing is None else evaluation.missing.value,
            "errors_by_group": evaluation.by_group,
            "errors_over_time": evaluation.over_time,
        }
    if model.assessment.has_indices:
        indices = model.overall_indices(options.max_order)
        groups = (
            [model.sensitivity(options.input_groups).drop(columns="target")] if options.input_groups else []
        )
        groups += [component.duplicates.value] if component.duplicates else []
        tables |= {
            "terms": terms_table(indices, model.names, options.max_order),
            "inputs": inputs_table(indices, model.names),
            "orders": orders_table(indices),
            "groups": pd.concat(groups, ignore_index=True) if groups else None,
            "dependence": dependence,
        }
        # A file of version 1 does not say which inputs are dependent, but its mixture shows that some are.
        if component.hooker and (dependence is not None or (component.input_mixture and not evaluation)):
            tables["dependent_terms"] = dependent_shares(model, min(options.max_order or 2, 2))
    return {
        name: marked(table, model) if name in _OF_TERMS else table
        for name, table in tables.items()
        if table is not None
    }


def curve_tables(model: Model) -> Tables:
    """The tables of a curve. Each begins with the column `target`."""
    tables = {"targets": model.errors().reset_index()}
    evaluation = model.assessment.evaluation
    if evaluation and evaluation.missing:
        tables["missing"] = stack_tables({WHOLE_CURVE: evaluation.missing.value})
    if model.space.dependence is not None:
        tables["dependence"] = stack_tables({WHOLE_CURVE: model.space.dependence})
    if model.assessment.has_indices:
        tables["inputs"] = model.sensitivity()
        tables["terms"] = model.sobol(model.options.max_order)
        tables["orders"] = stack_tables(
            {name: orders_table(indices) for name, indices in model.indices(1).items()}
        )
        if model.options.input_groups:
            tables["groups"] = model.sensitivity(model.options.input_groups)
    return tables


def stack_targets(names: Sequence[str], by_target: Sequence[Tables]) -> dict[str, pd.DataFrame]:
    """Stack each kind of table, over the targets that have it."""
    by_kind: dict[str, dict[str, pd.DataFrame]] = {}
    for name, tables in zip(names, by_target, strict=True):
        for kind, table in tables.items():
            by_kind.setdefault(kind, {})[name] = table
    return {kind: stack_tables(tables) for kind, tables in by_kind.items()}


def to_csv_files(tables: Tables) -> dict[str, bytes]:
    return {f"{name}.csv": to_csv(table) for name, table in tables.items()}


def of_whole_curve(tables: Tables) -> Tables:
    return {name: table[table.target == WHOLE_CURVE] for name, table in tables.items()}


def combine_seeds(by_seed: Sequence[Tables]) -> dict[str, pd.DataFrame]:
    """The mean of each table over the seeds that have it, with standard errors."""
    tables = {}
    for name, (keys, values) in _AVERAGED.items():
        if found := [of_seed[name] for of_seed in by_seed if name in of_seed]:
            aligned = _with_the_same_rows(found, keys) if values == ["share"] else found
            tables[name] = mean_over_seeds(pd.concat(aligned), keys, values)
            if "scale" in found[0]:
                tables[name]["scale"] = found[0].scale.iloc[0]
            if "rows" in tables[name]:
                tables[name]["rows"] = tables[name].rows.round().astype(int)
    return tables | {
        name: sort_by_share(tables[name]) for name in ("terms", "dependent_terms") if name in tables
    }


def _with_the_same_rows(tables: Sequence[pd.DataFrame], keys: list[str]) -> list[pd.DataFrame]:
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
