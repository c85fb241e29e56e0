"""Tables 1 to 5. Cells are measured first, and the published figures are joined on beside them."""

from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import pandas as pd
from tabulate import tabulate

from nanova.anova.naming import term_name
from nanova.base.protocols import subsets
from nanova.experiments.paper.jobs import PaperResults
from nanova.io.files import to_csv
from nanova.reporting.text.numbers import plus_minus

DATASETS = {
    "Ishigami": "ishigami_b005",
    "OTL": "otl",
    "Piston": "piston",
    "Airfoil": "airfoil",
    "CCPP": "ccpp",
    "Concrete": "concrete",
}
MODELS = {"mlp": "MLP", "mixed": "Neural-ANOVA", "nam": "NAM", "product": "product†"}
_STUDIES = {"nam": "additive", "product": "product"}
_ISHIGAMI_TERMS = [term_name(subset, ["X1", "X2", "X3"]) for subset in subsets(3)[1:]]
_COUNTS = ("inputs", "rows", "parameters")


class _Cell(NamedTuple):
    row: str
    column: str
    jobs: PaperResults
    values: pd.Series  # One per seed that delivered.


def _runs(measured: PaperResults, dataset: str, model: str) -> PaperResults:
    return measured.of(study=_STUDIES.get(model, "accuracy"), dataset=dataset, model=model)


def _indices(measured: PaperResults) -> Iterator[_Cell]:
    mixed, product = measured.of(study="indices"), _runs(measured, "ishigami", "product")
    for column, jobs in (("Sobol index", mixed), (MODELS["product"], product)):
        for term in _ISHIGAMI_TERMS:
            yield _Cell(term, column, jobs, jobs.values("terms", "share", term=term))


def _sizes(measured: PaperResults) -> Iterator[_Cell]:
    for name, dataset in DATASETS.items():
        jobs = _runs(measured, dataset, "mixed")
        n_rows = sum(jobs.values("runs", f"n_{split}") for split in ("train", "validation", "test"))
        yield _Cell(name, "inputs", jobs, jobs.values("runs", "n_inputs"))
        yield _Cell(name, "rows", jobs, n_rows)


def _costs(measured: PaperResults) -> Iterator[_Cell]:
    for model, name in MODELS.items():
        jobs = _runs(measured, "piston", model)
        yield _Cell(name, "seconds", jobs, jobs.values("runs", "seconds"))
        yield _Cell(name, "parameters", jobs, jobs.values("runs", "n_parameters"))


def _missing(measured: PaperResults) -> Iterator[_Cell]:
    for model, rule in (("mixed", "terms dropped"), ("mlp", "mean imputed"), ("product", "terms dropped")):
        jobs = _runs(measured, DATASETS["Ishigami"], model)
        for inputs in _ISHIGAMI_TERMS[:-1]:
            yield _Cell(
                inputs, f"{MODELS[model]}, {rule}", jobs, jobs.values("missing", "rmse", missing=inputs)
            )


def _errors(measured: PaperResults) -> Iterator[_Cell]:
    def error(jobs: PaperResults, order: int | None = None) -> pd.Series:
        whole = order is None or (jobs.values("runs", "n_inputs") < order).any()  # Ishigami has no order 4.
        return jobs.values("rmse", "rmse", split="test", max_order="all" if whole else str(order))

    for name, dataset in DATASETS.items():
        mlp, mixed, nam, product = (_runs(measured, dataset, model) for model in MODELS)
        yield _Cell(name, "MLP", mlp, error(mlp))
        yield _Cell(name, "all orders", mixed, error(mixed))
        for order in (4, 3, 2, 1):
            yield _Cell(name, f"order {order}", mixed, error(mixed, order))
        yield _Cell(name, "NAM", nam, error(nam))
        yield _Cell(name, MODELS["product"], product, error(product))
        yield _Cell(name, f"{MODELS['product']}, order 1", product, error(product, 1))


# Each table's caption, the heading of its first column, and its cells.
_TABLES = {
    1: ("Sobol indices of Ishigami (b = 0.1).", "term", _indices),
    2: ("The datasets.", "dataset", _sizes),
    3: ("Training time, compilation included, and size on Piston.", "model", _costs),
    4: ("Test RMSE on Ishigami (b = 0.05) with inputs missing.", "missing", _missing),
    5: (
        "Test RMSE. Ishigami has b = 0.05. An exact value is the least RMSE at that order.",
        "dataset",
        _errors,
    ),
}


def read_published() -> pd.DataFrame:
    """The paper's figures as printed, hence as text. `exact` is ours, from the true functions."""
    with files(__package__).joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, dtype=str, keep_default_na=False).astype({"table": int})


def render_tables(measured: PaperResults, label: str) -> dict[str, bytes]:
    """Each table as CSV, Markdown and LaTeX. `label` opens every caption."""
    result = {}
    for number, (title, heading, cells_of) in _TABLES.items():
        cells = list(cells_of(measured))
        beside = read_published().query(f"table == {number}").drop(columns="table")
        table = pd.DataFrame(map(_summarise, cells)).merge(beside, "left", on=["row", "column"])
        table = table.fillna(dict.fromkeys(beside, "")).assign(note=label.strip())
        caption = f"{label}{title} {_method(cells)}"
        grid = table.assign(text=[_text(cell) for cell in table.assign(table=number).itertuples()])
        grid = grid.pivot_table("text", "row", "column", aggfunc="first", sort=False).rename_axis(heading)
        markdown = tabulate(grid, "keys", "github", disable_numparse=True)
        result[f"table{number}.csv"] = to_csv(table)
        result[f"table{number}.md"] = f"**Table {number}.** {caption}\n\n{markdown}\n".encode()
        result[f"table{number}.tex"] = _latex(grid, caption).encode()
    return result


def _summarise(cell: _Cell) -> dict[str, object]:
    return {
        "row": cell.row,
        "column": cell.column,
        "measured": cell.values.mean(),
        "measured_se": cell.values.sem(),
        "n_seeds": len(cell.values),
        "n_planned": len(cell.jobs.jobs),
        "optimizer": cell.jobs.planned.optimizer[0],
    }


def _method(cells: list[_Cell]) -> str:
    if all(cell.column in _COUNTS for cell in cells):
        return "The paper's figure is in brackets."
    jobs = pd.concat(cell.jobs.planned for cell in cells)
    budgets = ", ".join(
        f"{MODELS[job.model]} by {job.optimizer}"
        + ("" if pd.isna(job.max_steps) else f" (up to {job.max_steps:,.0f} steps)")
        for job in jobs.drop_duplicates("model").itertuples()
    )
    n_seeds = jobs.seed.nunique()
    seeds = "One seed" if n_seeds == 1 else f"Mean ± standard error over {n_seeds} seeds"
    n_beyond = jobs[jobs.model == "product"].seed.nunique()
    beyond = "† Beyond the paper" + ("" if n_beyond == n_seeds else f" (seeds: {n_beyond})")
    return f"{seeds}, with the paper's figure in brackets. {budgets}. {beyond}."


def _text(cell: pd.Series) -> str:
    if not cell.n_seeds:
        ours = "missing"
    elif cell.column in _COUNTS:
        ours = f"{cell.measured:.0f}"
    else:
        fine = cell.table == 1 and cell.measured >= 1e-4
        ours = plus_minus(
            cell.measured, cell.measured_se, ".6f" if fine else ".1f" if cell.column == "seconds" else None
        )
    if 0 < cell.n_seeds < cell.n_planned:
        ours += f", {cell.n_seeds} of {cell.n_planned} seeds"
    paper = " ± ".join(filter(None, [cell.paper, cell.paper_se]))
    beside = "; ".join(filter(None, [paper, cell.exact and f"exact {cell.exact}"]))
    return f"{ours} [{beside}]" if beside else ours


def _latex(grid: pd.DataFrame, caption: str) -> str:
    """Needs the booktabs and adjustbox packages."""
    body = tabulate(grid, "keys", "latex_booktabs", disable_numparse=True)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\adjustbox{max width=\linewidth}{%",
    ]
    text = "\n".join([*lines, body + "}", r"\end{table}", ""])
    return text.replace("±", r"$\pm$").replace("†", r"$\dagger$")
