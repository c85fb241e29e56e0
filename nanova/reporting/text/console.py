"""Text on the console. Results go to standard output, and everything else to standard error."""

import sys
import textwrap

import pandas as pd
from tabulate import tabulate
from tqdm import tqdm

from nanova.base.diagnostics import Diagnostic
from nanova.reporting.text.numbers import percent

WIDTH = 110
_MAX_TERMS = 10
_MAX_PAIRS = 5


def say(message: str) -> None:
    """Print a message on standard error, above any progress bar."""
    tqdm.write(message, file=sys.stderr)


def warn(message: Diagnostic | str) -> None:
    """Print a warning on standard error."""
    say(f"warning: {message}")


def wrap(text: str, indent: str = "") -> str:
    """Break a paragraph into lines at its spaces. Each line but the first begins with `indent`."""
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def format_table(table: pd.DataFrame) -> str:
    """Lay out a table in aligned columns. Its cells are printed as they are."""
    return tabulate(table.to_numpy(object), list(table), disable_numparse=True)


def name_dependent_pairs(pairs: pd.DataFrame) -> str:
    """Name the strongest pairs of the table `dependence`, in a sentence."""
    listed = ", ".join(f"{row.pair} ({row.strength:.2f})" for row in pairs.head(_MAX_PAIRS).itertuples())
    more = f", and {len(pairs) - _MAX_PAIRS} more pairs" if len(pairs) > _MAX_PAIRS else ""
    return f"These inputs depend on each other, on a scale from 0 to 1: {listed}{more}."


def describe_dependence(pairs: pd.DataFrame, terms: pd.DataFrame) -> str:
    """Name the dependent pairs of inputs, and list the largest terms under that dependence.

    Parameters
    ----------
    pairs, terms
        The tables `dependence` and `dependent_terms`.
    """
    text = (
        f"{name_dependent_pairs(pairs)} "
        "Read the shares above if you can set each input as you like, and those below (dependent_terms.csv) "
        "for what accounts for the variance in rows like these."
    )
    largest = terms.loc[terms.share.abs().nlargest(_MAX_TERMS).index.sort_values()].set_index("term")
    shares = largest[["share", "structural", "correlative"]].map(percent).reset_index()
    return f"{wrap(text)}\n{format_table(shares)}"
