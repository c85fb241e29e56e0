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

_MAX_TERMS, _MAX_INPUTS = 10, 20


def status_of(runs: pd.DataFrame) -> str:
    diverged = runs.seed[runs.status == "diverged"].astype(str).tolist()
    if not diverged:
        return "ok"
    if len(runs) == 1:
        return "diverged"
    return f"{len(diverged)} of {len(runs)} seeds diverged ({', '.join(diverged)})"


def summary(title: str, tables: Mapping[str, pd.DataFrame], choice: Sequence[str] = ()) -> str:
    runs = tables["runs"]
    seeds = f"seed {runs.seed[0]}" if len(runs) == 1 else f"mean ± standard error over {len(runs)} seeds"
    parts = [f"{title}: {runs.n_parameters[0]:,} parameters, {runs.seconds.sum():.0f} s of training, {seeds}"]
    if (status := status_of(runs)) != "ok":
        parts.append(
            f"Status: {status}." + (" The means leave those out." if (runs.status == "ok").any() else "")
        )
    if len((choices := runs.filter(regex="^chose_")).columns):
        listed = (f"{name.removeprefix('chose_')} {_any_of(values)}" for name, values in choices.items())
        parts[0] += f"\nChosen from the rows: {', '.join(listed)}"
    parts[0] += "".join(f"\n{textwrap.fill(text, WIDTH)}" for text in choice)
    if (runs.stopped == "tolerance").any():
        parts[0] += "\nTraining stopped at optimizer.tolerance. Set it to 0 for a closer fit."
    if (runs.status == "ok").any():
        errors = mean_over_seeds(tables["rmse"], ["split", "max_order"], ["rmse"])
        parts.append(
            "RMSE, in units of the training target's range\n"
            + _means(errors, ["split", "max_order"], ["rmse"])
        )
    if "interval_coverage" in runs:
        parts[-1] += (
            f"\n{LEVEL:.0%} prediction intervals hold {runs.interval_coverage.mean():.0%} of the test rows."
        )
    if "terms" in tables:
        parts += _indices(tables["inputs"], tables["terms"], runs)
    if "groups" in tables:
        parts.append("Groups of inputs\n" + _means(tables["groups"], ["group"], INDEX_KINDS, ".6f"))
    if "dependence" in tables:
        parts.append(describe_dependence(tables["dependence"], tables["dependent_terms"]))
    return "\n\n".join(parts)


def _indices(inputs: pd.DataFrame, terms: pd.DataFrame, runs: pd.DataFrame) -> list[str]:
    largest = terms[terms.term != "rest"].head(_MAX_TERMS)
    rest = pd.DataFrame({"term": ["rest"], "share": [terms.share.drop(largest.index).sum()]})
    superposition, truncation = _any_of(runs.superposition_dimension), _any_of(runs.truncation_dimension)
    shown = inputs.nlargest(_MAX_INPUTS, "total") if len(inputs) > _MAX_INPUTS else inputs
    counted = runs.superposition_dimension.count()
    return [
        f"Sobol indices, for {runs.measure[0]}"
        + (f", from {counted} of {len(runs)} seeds" if counted < len(runs) else "")
        + (f": the {len(shown)} strongest of {len(inputs)}" if len(shown) < len(inputs) else "")
        + (f", with {LEVEL:.0%} intervals\n" if len(runs) == 1 and inputs.first_low.notna().any() else "\n")
        + _means(shown, ["input"], INDEX_KINDS, ".6f"),
        _means(pd.concat([largest, rest]), ["term"], ["share"], ".6f"),
        f"For {EFFECTIVE_SHARE:.0%} of the variance: superposition dimension {superposition}, "
        "truncation dimension "
        f"{truncation}",
    ]


def _any_of(values: pd.Series) -> str:
    return " or ".join(map(str, sorted(values.dropna().unique())))


def _means(table: pd.DataFrame, keys: list[str], values: Sequence[str], style: str | None = None) -> str:
    """Several seeds show a standard error. One shows its interval, if it has one."""

    def cell(row: dict[str, float], name: str) -> str:
        low, high = (row.get(f"{name}_{side}", row.get(side, np.nan)) for side in ("low", "high"))
        shown = np.isnan(row[f"{name}_se"]) and not np.isnan(low)
        return plus_minus(row[name], row[f"{name}_se"], style) + (
            f" [{low:.4f}, {high:.4f}]" if shown else ""
        )

    rows = table.to_dict("records")
    return format_table(table[keys].assign(**{name: [cell(row, name) for row in rows] for name in values}))
