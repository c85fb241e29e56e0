"""Numbers with decimal commas or thousands separators, rewritten as a program would write them."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nanova.base.diagnostics import Diagnostic
from nanova.io.cell_syntax import NUMERAL

_OTHER = {".": ",", ",": "."}
_BLANKS = ("", "NA", "N/A", "#N/A", "null", "NULL", "None", "-", "?")  # Those that large tables are full of.
_GLANCE = 200  # Cells.
_THREADS = 2  # With more, they would wait for each other in pandas.


class Numerals:
    """Reads the columns of one table, part by part.

    Most numbers can be read in only one way. One such as 1,234 follows the rest of its column, or else the
    other columns if those agree.
    """

    def __init__(self, decimal: str | None, missing: Sequence[str]) -> None:
        self.decimal, self.blanks = decimal, pa.array([*_BLANKS, *missing], pa.large_string())
        self.marks = defaultdict[str, set[str]](set)  # The decimal marks that each column has shown.
        self.guesses, self.doubts = dict[str, Diagnostic](), dict[str, str]()

    def read(self, texts: list[pd.Series], separator: str | None) -> list[pd.Series]:
        """A column of nothing but numbers and blanks becomes floats."""
        for text in texts:
            known = {self.decimal} if self.decimal else self.marks[text.name]
            self.marks[text.name] = known or _marks_shown(text[:_GLANCE]) or _marks_shown(text)
        shown = set[str]().union(*self.marks.values())
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(
                pool.map(lambda text: self._read(text, self.marks[text.name], shown, separator), texts)
            )

    def _read(self, text: pd.Series, own: set[str], shown: set[str], separator: str | None) -> pd.Series:
        mark = min(own or shown) if len(own or shown) == 1 else None
        # Between commas or spaces, a point is a decimal one unless something speaks against it.
        presumed = "." if separator in (",", " ", "  ") and not own and shown != {","} else None
        for padded in (False, True):
            text = text.str.strip() if padded else text
            if (values := self._floats(text, presumed or (mark if own else None))) is not None:
                return values
        written, twofold = _with_points(text, mark or ".")
        for row, cell in twofold[:1].items():
            where, grouped = f"Row {row}, column {text.name!r}: {cell!r}", twofold.str.contains(",").any()
            beside_whole = text.str.fullmatch("-?[0-9]+").any() and not presumed
            if not mark and (
                grouped or beside_whole or ((own or shown or separator == ";") and not presumed)
            ):
                self.doubts.setdefault(
                    text.name,
                    f"{where} could have a decimal {'comma' if ',' in cell else 'point'} or a thousands "
                    "separator. Name the file's decimal mark: --decimal . or --decimal ,",
                )
            elif mark and not own and (mark not in cell or beside_whole):
                self.guesses.setdefault(
                    text.name,
                    Diagnostic(
                        "guessed_decimal_mark",
                        f"{where} is read as {written[row]}, because the other columns have the decimal mark "
                        f"{mark!r}. If that is wrong, add --decimal {_OTHER[mark]}",
                    ),
                )
        return written if (values := self._floats(written, ".")) is None else values

    def _floats(self, text: pd.Series, mark: str | None) -> pd.Series | None:
        """None unless the numbers are plain, and have this decimal mark or none."""
        cells = pa.array(text, pa.large_string())
        if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.if_else(pc.is_in(cells, self.blanks), None, cells)
        cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
        with suppress(pa.ArrowInvalid):
            # A cast takes long over each word, so a column of words should fail on its first cells.
            cells[:_GLANCE].cast("float64")
            if cells.null_count < len(cells):
                values = cells.cast("float64").to_numpy(zero_copy_only=False)
                return pd.Series(values, text.index, name=text.name, copy=False)
        return None


def _marks_shown(text: pd.Series) -> set[str]:
    """The decimal marks of the cells that can be read in only one way."""
    cells = pa.array(text)
    if not any(pc.any(pc.match_substring(cells, mark)).as_py() for mark in _OTHER):
        return set()
    readable = _readable(_standard(text.drop_duplicates().str.strip()))
    return {mark for mark, other in _OTHER.items() if (readable[mark] & ~readable[other]).any()}


def _with_points(text: pd.Series, mark: str) -> tuple[pd.Series, pd.Series]:
    """The cells, and those among them whose value depends on the `mark`."""
    readable = _readable(standard := _standard(text))
    either, written = readable["."] & readable[","], text.copy()
    for point, thousands in _OTHER.items():
        chosen = readable[point] & (~either | (point == mark))
        plain = standard[chosen].str.replace(f"[{thousands} ']([0-9]{{3}})", r"\1", regex=True)
        written[chosen] = plain.str.replace(",", ".").str.replace("[dD]([-+][0-9])", r"e\1", regex=True)
    return written, text[either & standard.str.contains("[0-9][.,][0-9]")]


def _standard(text: pd.Series) -> pd.Series:
    """Normalising would turn 10³ into 103."""
    normal = text.str.normalize("NFKD").mask(text.str.contains("[²³¹¼-¾⁰-₉]"), text)
    return normal.str.replace("[−–]", "-", regex=True).str.replace("’", "'")


def _readable(text: pd.Series) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(pattern) for mark, pattern in NUMERAL.items()}
