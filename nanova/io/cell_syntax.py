"""Regular expressions for the ways in which people write numbers, empty cells, comments and formulas."""

import re

# Stands for the separator of columns that are aligned with spaces. Names may contain single spaces, and a
# minus sign may leave only one space between two numbers.
ALIGNED = "  "
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹])"
UNIT = r"[^-+.,:/()*?\s0-9²³¹¼-¾⁰-₉][^,\s0-9()]{0,9}[23]?"
SPREADSHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
# Cells, in lower case, that mean "missing" in any column.
EMPTY = ("", "nan", "-nan", "-nan(ind)", "n/a", "#n/a", "null", "<na>", *map(str.lower, SPREADSHEET_ERRORS))
# These mean "missing" among numbers, but each is a category among words.
EMPTY_AMONG_NUMBERS = ("na", "none", "-", "–", "—", "?")
# The start of a comment line. #N/A, #DIV/0! and the unit % do not start one.
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%[ %0-9])")
# The start of text that a spreadsheet would run, perhaps behind apostrophes. A signed number is no formula.
FORMULA = r"^(?![-+][0-9.,]*(?:[0-9][eE][-+]?[0-9]+|%)?$)(?='*(?:\s*(?:[=@]|[-+][0-9.]*[^0-9.])|[\t\r]))"


def _numeral_pattern(point: str, thousands: str) -> str:
    """Build the pattern of a number with this decimal mark, such as -1,234.5, 2e-3, 5 kg, (5) or $4.00."""
    integer = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    number = rf"(?:(?:{integer})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+|[dD][-+][0-9]+)?"
    quantity = rf"{number}(?: ?{UNIT})?"
    return rf"(?:[-+]?{quantity}|\({quantity}\)|[-+(]?{CURRENCY} *[-(]?{number}\)?)"


NUMERAL_BY_MARK = {".": _numeral_pattern(".", ","), ",": _numeral_pattern(",", ".")}
_ANY_NUMERAL = re.compile("|".join(NUMERAL_BY_MARK.values()))


def is_numeral(cell: object) -> bool:
    """Whether a cell is a number, or text that spells one with either decimal mark and perhaps a unit."""
    return bool(_ANY_NUMERAL.fullmatch(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that nanova's own CSV files put before text that looks like a formula."""
    return text[1:] if text.startswith("'") and re.match(FORMULA, text[1:]) else text
