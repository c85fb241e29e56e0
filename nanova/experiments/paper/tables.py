"""Tables 1 to 5 of the paper. Each cell is measured first, and the published figure is then put beside it."""

from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

import pandas as pd
from tabulate import tabulate

from nanova.anova.naming import term_name
from nanova.base.protocols import subsets
from nanova.experiments.paper.jobs import PaperResults
from nanova.io.files import to_csv
from nanova.reporting.text.numbers import plus_minus

# The paper's names for the datasets, with their configs, and for the models.
DATASETS = {
    "Ishigami": "ishigami_b005",
    "OTL": "otl",
    "Piston": "piston",
    "Airfoil": "airfoil",
    "CCPP": "ccpp",
    "Concrete": "concrete",
}
MODELS = {"mlp": "MLP", "mixed": "Neural-ANOVA", "nam": "NAM", "product": "product†"}
_STUDY_OF_MODEL = {"mlp": "accuracy", "mixed": "accuracy", "nam": "additive", "product": "product"}
_ISHIGAMI_TERMS = [term_name(subset, ["X1", "X2", "X3"]) for subset in subsets(3)[1:]]
_COUNT_COLUMNS = ("inputs", "rows", "parameters")
_SMALLEST_FIXED_POINT = 1e-4  # A smaller Sobol index is written with an exponent.

# It needs the booktabs and adjustbox packages.
_LATEX = r"""\begin{table}
\centering
\caption{%s}
\adjustbox{max width=\linewidth}{%%
%s}
\end{table}
"""


class _Cell(NamedTuple):
    """A cell's `row` and `column`, the `jobs` behind it, and the `values` of those that succeeded."""

    row: str
    column: str
    jobs: PaperResults
    values: pd.Series


def _jobs_of(results: PaperResults, dataset: str, model: str) -> PaperResults:
    return results.where(study=_STUDY_OF_MODEL[model], dataset=dataset, model=model)


def _index_cells(results: PaperResults) -> Iterator[_Cell]:
    mixed = results.where(study="indices")
    product = _jobs_of(results, "ishigami", "product")
    for column, jobs in (("Sobol index", mixed), (MODELS["product"], product)):
        for term in _ISHIGAMI_TERMS:
            yield _Cell(term, column, jobs, jobs.values("terms", "share", term=term))


def _size_cells(results: PaperResults) -> Iterator[_Cell]:
    for name, dataset in DATASETS.items():
        jobs = _jobs_of(results, dataset, "mixed")
        n_rows = sum(jobs.values("runs", f"n_{split}") for split in ("train", "validation", "test"))
        yield _Cell(name, "inputs", jobs, jobs.values("runs", "n_inputs"))
        yield _Cell(name, "rows", jobs, n_rows)


def _cost_cells(results: PaperResults) -> Iterator[_Cell]:
    for model, name in MODELS.items():
        jobs = _jobs_of(results, "piston", model)
        yield _Cell(name, "seconds", jobs, jobs.values("runs", "seconds"))
        yield _Cell(name, "parameters", jobs, jobs.values("runs", "n_parameters"))


def _missing_input_cells(results: PaperResults) -> Iterator[_Cell]:
    for model, rule in (("mixed", "terms dropped"), ("mlp", "mean imputed"), ("product", "terms dropped")):
        jobs = _jobs_of(results, DATASETS["Ishigami"], model)
        for inputs in _ISHIGAMI_TERMS[:-1]:
            errors = jobs.values("missing", "rmse", missing=inputs)
            yield _Cell(inputs, f"{MODELS[model]}, {rule}", jobs, errors)


def _error_cells(results: PaperResults) -> Iterator[_Cell]:
    # Each column has a model, and the highest order of the terms that it predicts with.
    columns: dict[str, tuple[str, int | None]] = {
        "MLP": ("mlp", None),
        "all orders": ("mixed", None),
        **{f"order {order}": ("mixed", order) for order in (4, 3, 2, 1)},
        "NAM": ("nam", None),
        "product†": ("product", None),
        "product†, order 1": ("product", 1),
    }
    for name, dataset in DATASETS.items():
        for column, (model, order) in columns.items():
            jobs = _jobs_of(results, dataset, model)
            uses_all = order is None or (jobs.values("runs", "n_inputs") < order).any()  # Ishigami has three.
            errors = jobs.values("rmse", "rmse", split="test", max_order="all" if uses_all else str(order))
            yield _Cell(name, column, jobs, errors)


# Each table's title, the heading of its first column, and the function that measures its cells.
_ERRORS_TITLE = "Test RMSE. Ishigami has b = 0.05. An exact value is the least RMSE at that order."
_TABLES = {
    1: ("Sobol indices of Ishigami (b = 0.1).", "term", _index_cells),
    2: ("The datasets.", "dataset", _size_cells),
    3: ("Training time, compilation included, and size on Piston.", "model", _cost_cells),
    4: ("Test RMSE on Ishigami (b = 0.05) with inputs missing.", "missing", _missing_input_cells),
    5: (_ERRORS_TITLE, "dataset", _error_cells),
}
TABLE_FILES = [f"table{number}.{suffix}" for number in _TABLES for suffix in ("csv", "md", "tex")]


def read_published() -> pd.DataFrame:
    """Read the paper's figures, as text to keep their digits. `exact` is ours, from the true functions."""
    with resources.files(__package__).joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, dtype=str, keep_default_na=False).astype({"table": int})


def render_tables(results: PaperResults, label: str) -> dict[str, bytes]:
    """Write each table as CSV, Markdown and LaTeX, by file name. `label` opens every caption."""
    files = {}
    for number, (title, heading, measure_cells) in _TABLES.items():
        cells = list(measure_cells(results))
        published = read_published().query(f"table == {number}").drop(columns="table")
        table = pd.DataFrame(map(_summarise, cells)).merge(published, "left", on=["row", "column"])
        table = table.fillna(dict.fromkeys(published, "")).assign(note=label.strip())
        files[f"table{number}.csv"] = to_csv(table)

        caption = f"{label}{title} {_describe_method(cells)}"
        table["text"] = [_format_cell(cell, is_index=number == 1) for cell in table.itertuples()]
        grid = table.pivot_table("text", "row", "column", aggfunc="first", sort=False).rename_axis(heading)
        markdown = tabulate(grid, "keys", "github", disable_numparse=True)
        files[f"table{number}.md"] = f"**Table {number}.** {caption}\n\n{markdown}\n".encode()
        latex = _LATEX % (caption, tabulate(grid, "keys", "latex_booktabs", disable_numparse=True))
        files[f"table{number}.tex"] = latex.replace("±", r"$\pm$").replace("†", r"$\dagger$").encode()
    return files


def _summarise(cell: _Cell) -> dict[str, object]:
    return {
        "row": cell.row,
        "column": cell.column,
        "measured": cell.values.mean(),
        "measured_se": cell.values.sem(),
        "n_seeds": len(cell.values),
        "n_planned": len(cell.jobs.jobs),
        "optimizer": cell.jobs.overview.optimizer[0],
    }


def _describe_method(cells: list[_Cell]) -> str:
    """Say, for a caption, how many seeds there are and how each model was trained."""
    if all(cell.column in _COUNT_COLUMNS for cell in cells):
        return "The paper's figure is in brackets."
    jobs = pd.concat(cell.jobs.overview for cell in cells)
    budgets = []
    for job in jobs.drop_duplicates("model").itertuples():
        steps = "" if pd.isna(job.max_steps) else f" (up to {job.max_steps:,.0f} steps)"
        budgets.append(f"{MODELS[job.model]} by {job.optimizer}{steps}")
    n_seeds = jobs.seed.nunique()
    seeds = "One seed" if n_seeds == 1 else f"Mean ± standard error over {n_seeds} seeds"
    n_product_seeds = jobs[jobs.model == "product"].seed.nunique()
    footnote = "† Beyond the paper" + ("" if n_product_seeds == n_seeds else f" (seeds: {n_product_seeds})")
    return f"{seeds}, with the paper's figure in brackets. {', '.join(budgets)}. {footnote}."


def _format_cell(cell: pd.Series, is_index: bool) -> str:
    """Write the measured value, and in brackets the paper's and the exact one where they exist."""
    if not cell.n_seeds:
        text = "missing"
    elif cell.column in _COUNT_COLUMNS:
        text = f"{cell.measured:.0f}"
    elif is_index and cell.measured >= _SMALLEST_FIXED_POINT:
        text = plus_minus(cell.measured, cell.measured_se, ".6f")
    else:
        text = plus_minus(cell.measured, cell.measured_se, ".1f" if cell.column == "seconds" else None)
    if 0 < cell.n_seeds < cell.n_planned:
        text += f", {cell.n_seeds} of {cell.n_planned} seeds"
    paper = " ± ".join(filter(None, [cell.paper, cell.paper_se]))
    references = "; ".join(filter(None, [paper, cell.exact and f"exact {cell.exact}"]))
    return f"{text} [{references}]" if references else text
