"""Numbers as spreadsheets and programs write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

_EXPONENT = r"(?:[eEdD][-+]?[0-9]+)?"
_GROUPED = r"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+"


def _numeral(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|{_GROUPED.format(separators=separators)})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}")


NUMERALS = {".": _numeral(".", ", '’"), ",": _numeral(",", ". '’")}  # by their decimal mark
INTEGER = re.compile(r"[-+]?[0-9]{1,18}")

_TO_PYTHON = {
    ".": str.maketrans("dD", "ee", ", '’"),
    ",": str.maketrans("dD,", "ee.", ". '’"),
}
_MISSING = re.compile(
    r"[-+]?(nan|inf|infinity)|<?na>?|n/a|null|none|#[a-z/0]+[!?]|#n/a|-+|\?", re.I
)


def is_number(cell: str) -> bool:
    return bool(NUMERALS["."].fullmatch(cell) or NUMERALS[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether the cell is one of the usual marks of a missing or infinite value."""
    return bool(_MISSING.fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Whether the cell is a number, a missing one, or one with a slip such as 1.O5."""
    if is_number(cell) or is_missing(cell):
        return True
    strays = re.sub(r"[-+.,0-9]|(?<=[0-9])[eE](?=[-+0-9])", "", cell)
    return len(strays) <= 1 and bool(re.match(r"[-+]?(\w?[.,])?[0-9]", cell))


def values(cells: Sequence[str], mark: str) -> list[float]:
    """The values of numerals with the given decimal mark."""
    table = _TO_PYTHON[mark]
    return [float(cell.translate(table)) for cell in cells]
