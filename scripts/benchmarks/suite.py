"""What a benchmark declares."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

Case = dict[str, Any]  # The keyword arguments of a suite's `measure`: strings and numbers.
Measures = dict[str, Any]  # What it returns, by name. JSON must be able to hold it.
Tables = dict[str, pd.DataFrame]  # By title.

TIMED_SEED = 0


class DataUnavailable(Exception):
    """A public table cannot be had on this machine, so its cases are skipped."""


@dataclass(frozen=True)
class Suite:
    """One benchmark.

    Attributes
    ----------
    cases
        Each is measured once for every seed. A case without the key "method" measures nanova.
    measure
        Called as `measure(**case, seed=seed)`, in another process and with warnings ignored.
    summarise
        Makes the tables from a DataFrame with a row for each case and seed, and the columns: "case" for its
        name, its arguments, "seed", and its measures.
    n_seeds
        The figures in the docs are over so many seeds, counted from 0.
    timed
        Whether the cases with `TIMED_SEED` run one at a time, each in a new process that may use every core.
    cached_peers
        The methods whose results are committed, and so are not measured again.
    checksum
        Called as `measure` is. It identifies the data of a case, if those come from outside the repository.
    """

    cases: Sequence[Case]
    measure: Callable[..., Measures]
    summarise: Callable[[pd.DataFrame], Tables]
    n_seeds: int = 1
    timed: bool = False
    cached_peers: Sequence[str] = ()
    checksum: Callable[..., str] | None = None


def grid(**values: Iterable[Any]) -> list[Case]:
    """Return a case for each combination of the values. The last argument varies fastest."""
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def case_name(case: Case) -> str:
    """Join a case's values other than the method and the seed, as in "Borehole/10"."""
    return "/".join(str(value) for key, value in case.items() if key not in ("method", "seed"))
