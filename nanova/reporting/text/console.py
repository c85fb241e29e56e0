"""What a run prints: results on standard output, everything else on standard error."""

import sys
import textwrap

import pandas as pd
from tabulate import tabulate
from tqdm import tqdm

from nanova.base.diagnostics import Diagnostic
from nanova.reporting.text.numbers import percent

WIDTH = 110
_MAX_TERMS, _MAX_PAIRS = 10, 5


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)  # Above any progress bar.


def warn(message: Diagnostic | str) -> None:
    say(f"warning: {message}")


def format_table(table: pd.DataFrame) -> str:
    return tabulate(table.to_numpy(object), list(table), disable_numparse=True)


def describe_dependence(pairs: pd.DataFrame, terms: pd.DataFrame) -> str:
    listed = [f"{pair} ({strength:.2f})" for pair, strength in zip(pairs.pair, pairs.strength, strict=True)]
    more = f", and {len(listed) - _MAX_PAIRS} more pairs" if len(listed) > _MAX_PAIRS else ""
    text = (
        f"These inputs depend on each other, on a scale from 0 to 1: {', '.join(listed[:_MAX_PAIRS])}{more}. "
        "Read the shares above if you can set each input as you like, and those below (dependent_terms.csv) "
        "for what accounts for the variance in rows like these."
    )
    largest = terms.loc[terms.share.abs().nlargest(_MAX_TERMS).index.sort_values()].set_index("term")
    shares = largest[["share", "structural", "correlative"]].map(percent).reset_index()
    return f"{textwrap.fill(text, WIDTH, break_on_hyphens=False)}\n{format_table(shares)}"
