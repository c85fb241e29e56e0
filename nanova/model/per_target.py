"""Tables and warnings of several targets, combined into one table and one list."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import pandas as pd

from nanova.base.diagnostics import Diagnostic

Remark = TypeVar("Remark", Diagnostic, str)


def stack_tables(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack tables by their targets' names, which become a first column `target`.

    A column that already has that name is put in backticks.
    """
    renamed = {name: table.rename(columns={"target": "`target`"}) for name, table in tables.items()}
    return pd.concat(renamed, names=["target"]).reset_index(level=0).reset_index(drop=True)


def merge_remarks(by_target: Mapping[str, Sequence[Remark]]) -> list[Remark]:
    """List each of the targets' warnings or remarks once. One that is not shared by all names its targets."""
    concerned: dict[Remark, list[str]] = {}
    for name, remarks in by_target.items():
        for remark in dict.fromkeys(remarks):
            concerned.setdefault(remark, []).append(name)

    def attribute(remark: Remark, names: list[str]) -> Remark:
        if len(names) == len(by_target):
            return remark
        prefix = f"For {', '.join(map(repr, names))}"
        return remark.prefixed(prefix) if isinstance(remark, Diagnostic) else f"{prefix}: {remark}"

    return [attribute(remark, names) for remark, names in concerned.items()]
