"""How people spell a number, an empty cell, a comment and a formula."""

import re

# The separator of aligned columns. Names may hold single spaces, and a minus sign may leave only one.
ALIGNED = "  "
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹])"
UNIT = r"[^-+.,:/()*?\s0-9²³¹¼-¾⁰-₉][^,\s0-9()]{0,9}[23]?"
SPREADSHEET_ERRORS = (
    "#DIV/0!",
    "#NAME?",
    "#NULL!",
    "#NUM!",
    "#REF!",
    "#VALUE!",
    "#SPILL!",
    "#CALC!",
)  # A spreadsheet's.
EMPTY = ("", "nan", "-nan", "-nan(ind)", "n/a", "#n/a", "null", "<na>", *map(str.lower, SPREADSHEET_ERRORS))
NO_NUMBER = ("na", "none", "-", "–", "—", "?")  # Empty among numbers. Among words, each is a category.
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%[ %0-9])")  # But not #N/A, #DIV/0! or the unit %
# What a spreadsheet would run, perhaps behind apostrophes. A signed number is no formula.
FORMULA = r"^(?![-+][0-9.,]*(?:[0-9][eE][-+]?[0-9]+|%)?$)(?='*(?:\s*(?:[=@]|[-+][0-9.]*[^0-9.])|[\t\r]))"


def _numeral(point: str, thousands: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    number = rf"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+|[dD][-+][0-9]+)?"
    quantity = rf"{number}(?: ?{UNIT})?"
    return rf"(?:[-+]?{quantity}|\({quantity}\)|[-+(]?{CURRENCY} *[-(]?{number}\)?)"


NUMERAL = {".": _numeral(".", ","), ",": _numeral(",", ".")}  # By decimal mark.
_EITHER = re.compile("|".join(NUMERAL.values()))


def is_numeral(cell: object) -> bool:
    return bool(_EITHER.fullmatch(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def unguarded(text: str) -> str:
    """The text without the apostrophe that nanova's own files put before a formula."""
    return text[1:] if text.startswith("'") and re.match(FORMULA, text[1:]) else text
