"""What `nanova train` prints: a run's errors and indices, as means over its seeds."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nanova.anova.indices import EFFECTIVE_SHARE, INDEX_KINDS
from nanova.inference.posterior import LEVEL
from nanova.reporting.tables import mean_over_seeds
from nanova.reporting.text.console import WIDTH, describe_dependence, format_table
from nanova.reporting.text.numbers import plus_minus

_MAX_TERMS = 10
_MAX_INPUTS = 20


def describe_status(runs: pd.DataFrame) -> str:
    """Return "ok", or say which seeds diverged, from the table of runs.csv."""
    diverged = runs.seed[runs.status == "diverged"].astype(str).tolist()
    if not diverged:
        return "ok"
    if len(runs) == 1:
        return "diverged"
    return f"{len(diverged)} of {len(runs)} seeds diverged ({', '.join(diverged)})"


def summarise_experiment(title: str, tables: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> str:
    """Write the text that ends an experiment.

    Parameters
    ----------
    title
        The experiment's name.
    tables
        Those of its run folder, by name.
    notes
        Sentences on how the saved model was chosen.
    """
    runs = tables["runs"]
    has_results = (runs.status == "ok").any()
    status = describe_status(runs)
    paragraphs = [_describe_training(title, runs, notes)]
    if status != "ok":
        paragraphs.append(f"Status: {status}." + (" The means leave those out." if has_results else ""))
    if has_results:
        keys = ["split", "max_order"]
        errors = _format_means(mean_over_seeds(tables["rmse"], keys, ["rmse"]), keys, ["rmse"], style=None)
        paragraphs.append(f"RMSE, in units of the training target's range\n{errors}")
    if "interval_coverage" in runs:
        coverage = runs.interval_coverage.mean()
        paragraphs[-1] += f"\n{LEVEL:.0%} prediction intervals hold {coverage:.0%} of the test rows."
    if "terms" in tables:
        paragraphs += [_describe_inputs(tables["inputs"], runs), _describe_terms(tables["terms"], runs)]
    if "groups" in tables:
        paragraphs.append("Groups of inputs\n" + _format_means(tables["groups"], ["group"], INDEX_KINDS))
    if "dependence" in tables:
        paragraphs.append(describe_dependence(tables["dependence"], tables["dependent_terms"]))
    return "\n\n".join(paragraphs)


def _describe_training(title: str, runs: pd.DataFrame, notes: Sequence[str]) -> str:
    seeds = f"seed {runs.seed[0]}" if len(runs) == 1 else f"mean ± standard error over {len(runs)} seeds"
    lines = [f"{title}: {runs.n_parameters[0]:,} parameters, {runs.seconds.sum():.0f} s of training, {seeds}"]
    columns = runs.filter(regex="^chose_").columns
    choices = [f"{column.removeprefix('chose_')} {_any_of(runs[column])}" for column in columns]
    if choices:
        lines.append(f"Chosen from the rows: {', '.join(choices)}")
    lines += [textwrap.fill(note, WIDTH) for note in notes]
    if "penalty" in runs:
        lines.append(f"The penalty ends at {runs.penalty.mean():.3g}, in the target's units squared.")
    if (runs.stopped == "tolerance").any():
        lines.append("Training stopped at optimizer.tolerance. Set it to 0 for a closer fit.")
    return "\n".join(lines)


def _describe_inputs(inputs: pd.DataFrame, runs: pd.DataFrame) -> str:
    heading = f"Sobol indices, for {runs.measure[0]}"
    n_with_indices = runs.superposition_dimension.count()
    if n_with_indices < len(runs):
        heading += f", from {n_with_indices} of {len(runs)} seeds"
    if len(inputs) > _MAX_INPUTS:
        heading += f": the {_MAX_INPUTS} strongest of {len(inputs)}"
        inputs = inputs.nlargest(_MAX_INPUTS, "total")
    if len(runs) == 1 and inputs.first_low.notna().any():
        heading += f", with {LEVEL:.0%} intervals"
    text = f"{heading}\n{_format_means(inputs, ['input'], INDEX_KINDS)}"
    if "index_error_total" in runs:
        gap = runs[["index_error_first", "index_error_total"]].mean().max()
        text += f"\nThey are within {gap:.1g} of the function's own, as sampling it estimates them."
    return text


def _describe_terms(terms: pd.DataFrame, runs: pd.DataFrame) -> str:
    largest = terms[terms.term != "rest"].head(_MAX_TERMS)
    rest = pd.DataFrame({"term": ["rest"], "share": [terms.share.drop(largest.index).sum()]})
    table = _format_means(pd.concat([largest, rest]), ["term"], ["share"])
    superposition = f"superposition dimension {_any_of(runs.superposition_dimension)}"
    truncation = f"truncation dimension {_any_of(runs.truncation_dimension)}"
    return f"{table}\n\nFor {EFFECTIVE_SHARE:.0%} of the variance: {superposition}, {truncation}"


def _any_of(values: pd.Series) -> str:
    """List the values that the seeds have, as in "2 or 3"."""
    return " or ".join(map(str, sorted(values.dropna().unique())))


def _format_means(
    table: pd.DataFrame, keys: list[str], values: Sequence[str], style: str | None = ".6f"
) -> str:
    """Several seeds show each value's standard error. One seed shows its interval, if it has one."""

    def format_cell(row: dict[str, float], name: str) -> str:
        text = plus_minus(row[name], row[f"{name}_se"], style)
        low, high = (row.get(f"{name}_{side}", row.get(side, np.nan)) for side in ("low", "high"))
        shows_interval = np.isnan(row[f"{name}_se"]) and not np.isnan(low)
        return f"{text} [{low:.4f}, {high:.4f}]" if shows_interval else text

    rows = table.to_dict("records")
    cells = {name: [format_cell(row, name) for row in rows] for name in values}
    return format_table(table[keys].assign(**cells))
