"""A model's tables of results, by the names of their CSV files, and their means over several seeds."""

from collections.abc import Mapping, Sequence

import pandas as pd

from nanova.anova.indices import INDEX_KINDS
from nanova.anova.naming import term_name
from nanova.anova.tables import orders_table, sort_by_share, terms_table
from nanova.base.defaults import WHOLE_CURVE
from nanova.io.files import to_csv
from nanova.model.explain import dependent_shares
from nanova.model.model import Model
from nanova.model.noise import scatter_drivers
from nanova.model.per_target import stack_tables
from nanova.reporting.text.labels import with_scale_column

Tables = Mapping[str, pd.DataFrame]

# For each table that is averaged over seeds: the columns that name a row, and those with a standard error.
_AVERAGED = {
    "terms": (["term", "order"], ["share"]),
    "inputs": (["input"], list(INDEX_KINDS)),
    "independent_inputs": (["input"], list(INDEX_KINDS)),
    "orders": (["order"], ["share"]),
    "groups": (["group"], list(INDEX_KINDS)),
    "dependent_terms": (["term", "order"], ["share"]),
    "dependence": (["pair"], ["strength"]),
    "missing": (["missing", "n_missing"], ["rmse"]),
    "noise": (["input", "quietest", "noisiest"], ["sd_quietest", "sd_noisiest"]),
    "errors_by_group": (["group"], ["rmse_in_units"]),
    "errors_over_time": (["start", "end"], ["rmse_in_units"]),
}


def target_tables(model: Model) -> Tables:
    """Compute the tables of a model of one target: its errors and its indices, as far as it has them."""
    tables: dict[str, pd.DataFrame | None] = {}
    if evaluation := model.assessment.evaluation:
        tables["missing"] = evaluation.missing.value if evaluation.missing else None
        tables["errors_by_group"] = evaluation.by_group
        tables["errors_over_time"] = evaluation.over_time
    if len(drivers := scatter_drivers(model)):
        tables["noise"] = drivers
    if model.assessment.has_indices:
        tables |= {name: with_scale_column(table, model) for name, table in _share_tables(model).items()}
        tables["dependence"] = model.space.dependence
    return {name: table for name, table in tables.items() if table is not None}


def _share_tables(model: Model) -> Tables:
    max_order = model.options.max_order
    component = model.component
    indices = model.overall_indices(max_order)
    tables = {
        "terms": terms_table(indices, model.names, max_order),
        **{name: table.drop(columns="target") for name, table in _input_tables(model).items()},
        "orders": orders_table(indices),
    }
    if component.duplicates and not model.reports_joint:
        tables["groups"] = pd.concat([tables.get("groups"), component.duplicates.value], ignore_index=True)
    # A file of version 1 does not say which inputs are dependent, but its mixture shows that some are.
    is_dependent_in_old_file = component.input_mixture and not model.assessment.evaluation
    if component.hooker and (model.space.dependence is not None or is_dependent_in_old_file):
        tables["dependent_terms"] = dependent_shares(model, min(max_order or 2, 2))
    return tables


def _input_tables(model: Model) -> Tables:
    """The indices of the inputs and the user's groups. Dependent inputs have both readings, and groups."""
    is_joint = model.reports_joint
    tables = {"inputs": model.sensitivity(dependent=is_joint)}
    groups = dict(model.options.input_groups)
    if is_joint:
        tables["independent_inputs"] = model.sensitivity(dependent=False)
        found = [group for group in model.space.correlated_groups() if group not in groups.values()]
        groups = {term_name(group, model.names): group for group in found} | groups
    if groups:
        tables["groups"] = model.sensitivity(groups, dependent=is_joint)
    return tables


def curve_tables(model: Model) -> Tables:
    """Compute the tables of a curve. Each begins with the column `target`."""
    tables = {"targets": model.errors().reset_index()}
    evaluation = model.assessment.evaluation
    if evaluation and evaluation.missing:
        tables["missing"] = stack_tables({WHOLE_CURVE: evaluation.missing.value})
    if model.space.dependence is not None:
        tables["dependence"] = stack_tables({WHOLE_CURVE: model.space.dependence})
    if model.assessment.has_indices:
        tables |= _input_tables(model)
        tables["terms"] = model.sobol(model.options.max_order)
        tables["orders"] = stack_tables({t: orders_table(indices) for t, indices in model.indices(1).items()})
    return tables


def stack_targets(names: Sequence[str], by_target: Sequence[Tables]) -> dict[str, pd.DataFrame]:
    """Stack each kind of table over the targets that have it, with their `names` in a column `target`."""
    by_kind: dict[str, dict[str, pd.DataFrame]] = {}
    for name, tables in zip(names, by_target, strict=True):
        for kind, table in tables.items():
            by_kind.setdefault(kind, {})[name] = table
    return {kind: stack_tables(tables) for kind, tables in by_kind.items()}


def to_csv_files(tables: Tables, folder: str = "") -> dict[str, bytes]:
    """Return each table as the content of `<folder><name>.csv`."""
    return {f"{folder}{name}.csv": to_csv(table) for name, table in tables.items()}


def combine_seeds(by_seed: Sequence[Tables]) -> dict[str, pd.DataFrame]:
    """Average each table over the seeds that have it, and add standard errors."""
    combined = {}
    for name, (keys, values) in _AVERAGED.items():
        tables = [seed_tables[name] for seed_tables in by_seed if name in seed_tables]
        if not tables:
            continue
        aligned = _align_shares(tables, keys) if values == ["share"] else tables
        mean = mean_over_seeds(pd.concat(aligned), keys, values)
        if "scale" in tables[0]:
            mean["scale"] = tables[0].scale.iloc[0]
        if "rows" in mean:
            mean["rows"] = mean.rows.round().astype(int)
        combined[name] = sort_by_share(mean) if "term" in keys else mean
    return combined


def _align_shares(tables: Sequence[pd.DataFrame], keys: list[str]) -> list[pd.DataFrame]:
    """Give the tables the same rows. A share that one does not list is zero, so the means sum to one."""
    rows = pd.concat(tables)[keys].drop_duplicates()
    aligned = []
    for table in tables:
        zeros = {name: 0 for name in table.columns.drop(keys) if table[name].notna().any()}
        aligned.append(rows.merge(table, "left", on=keys).fillna(zeros))
    return aligned


def mean_over_seeds(table: pd.DataFrame, keys: list[str], values: list[str]) -> pd.DataFrame:
    """Average the numeric columns of a table that has the rows of several seeds.

    Parameters
    ----------
    table
        The seeds' tables, concatenated.
    keys
        The columns that name a row.
    values
        The columns that gain a standard error, as `<name>_se`.
    """
    groups = table.drop(columns="seed", errors="ignore").groupby(keys, sort=False, dropna=False)
    return groups.mean(numeric_only=True).join(groups[values].sem().add_suffix("_se")).reset_index()
