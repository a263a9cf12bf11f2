"""Delimited text cut into cells, with numbers as spreadsheets and programs write them.

The csv module does the cutting, once the delimiter is known.
"""

import csv
import re
from itertools import islice
from typing import NamedTuple

SAMPLED_LINES = 1000  # the lines on which a file's style is judged

_TYPOGRAPHY = str.maketrans("−–\u00a0\u202f\u2009", "--   ", "\u200b")
_HAS_NUMBER = re.compile(r"(?:^|[\s,;|])[-+]?\.?[0-9][-+.0-9eEdD]{0,40}(?:[\s,;|]|$)")
_EXPONENT = r"(?:[eEdD][-+]?[0-9]+)?"
_THOUSANDS = {".": ", '’", ",": ". '’"}  # the separators that go with each decimal mark


def _numeral(mark: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_THOUSANDS[mark]}][0-9]{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}")


NUMERALS = {mark: _numeral(mark) for mark in _THOUSANDS}
TO_PYTHON = {mark: str.maketrans(f"dD{mark}", "ee.", _THOUSANDS[mark]) for mark in _THOUSANDS}
INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_MISSING = re.compile(
    r"[-+]?(nan|inf|infinity)|<?na>?|n/a|null|none|#[a-z/0]+[!?]|#n/a|-+|\?", re.I
)


def is_number(cell: str) -> bool:
    return bool(NUMERALS["."].fullmatch(cell) or NUMERALS[","].fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Return whether the cell is a number, a missing one, or one with a slip such as 1.O5."""
    if is_number(cell) or _MISSING.fullmatch(cell):
        return True
    strays = re.sub(r"[-+.,0-9]|(?<=[0-9])[eE](?=[-+0-9])", "", cell)
    return len(strays) <= 1 and bool(re.match(r"[-+]?(\w?[.,])?[0-9]", cell))


class Row(NamedTuple):
    line: int
    cells: list[str]


class LineError(Exception):
    """A line's number, and what is wrong there."""


def split_cells(text: str, p: int) -> tuple[list[Row], str]:
    """Return the rows that are neither empty nor comments, and the delimiter, for `p` columns."""
    lines = ["" if _is_comment(line) else line for line in text.translate(_TYPOGRAPHY).split("\n")]
    delimiter = _delimiter(lines, p)
    return _rows(lines, delimiter), delimiter


def _is_comment(line: str) -> bool:
    line = line.lstrip()
    return line.startswith(("#", "%", "//")) and not _MISSING.fullmatch(
        re.split(r"[\s,;|]", line, maxsplit=1)[0]
    )


def _delimiter(lines: list[str], p: int) -> str:
    """Return the delimiter of the lines that hold a number. Titles may hold anything."""
    unquoted = ((i + 1, re.sub(r'"[^"]*"', _placeholder, line)) for i, line in enumerate(lines))
    sample = dict(islice((pair for pair in unquoted if _HAS_NUMBER.search(pair[1])), SAMPLED_LINES))
    data = list(sample.values())[len(sample) // 4 :]
    for delimiter in ";|":
        if 2 * sum(delimiter in line for line in data) > len(data):
            return delimiter
    tabs = {line.count("\t") for line in data}
    blank = "\t" if len(tabs) == 1 and tabs != {0} else " "
    if blank == "\t" and not all(",\t" in line for line in data):
        return blank
    with_commas = [word for line in data for word in line.split() if "," in word]
    if not with_commas:
        return blank
    if not all(map(is_number, with_commas)):
        return ","
    if all(len(line.split()) > 1 for line in data):
        return blank
    return "," if p > 1 else _one_column_or_two(lines, sample)


def _placeholder(quoted: re.Match[str]) -> str:
    return "0.0" if is_number(quoted[0][1:-1].strip()) else "a"


def _one_column_or_two(lines: list[str], sample: dict[int, str]) -> str:
    """Return the delimiter of lines like 1,5. Only a decimal comma may be absent or precede 05."""
    numbers = {i: line.strip() for i, line in sample.items() if is_number(line.strip())}
    if not numbers or any("." in line for line in numbers.values()):
        return ","
    first = min(numbers)
    header = lines[first - 2].strip() if first > 1 else ""
    if any(re.search(r"^[^,]*$|,0[0-9]|^-0,", line) for line in numbers.values()):
        return ";"
    if "," in header:
        return ","
    telling_digits = 2 if header else 7  # a second column of such long integers is implausible
    if any(len(line.partition(",")[2]) >= telling_digits for line in numbers.values()):
        return ";"
    raise LineError(first, f"{numbers[first]!r} may be one number or two; use decimal points")


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if reader.line_num > line and any(map(is_number, lines[line].split(delimiter))):
                raise LineError(line, "a quotation mark is not closed; close or remove it")
            if any(cells) or lines[line - 1] == '""':  # the latter is pandas' lone missing value
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise LineError(line, f"{error}; check its quotation marks and delimiters") from None
    return rows
