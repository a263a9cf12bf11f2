"""Component matrices from delimited text, as people save it.

The csv module splits the lines. This module decides what it cannot: which delimiter and decimal
mark are meant, and which lines and columns are labels. Where two readings give different
numbers it refuses, or says which one it took.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.model import numerals
from meanfield_pde.model.checks import shown
from meanfield_pde.model.limits import check_entries, require_memory
from meanfield_pde.model.numerals import INTEGER, NUMERALS, is_meant_as_number, is_number

_TYPOGRAPHY = str.maketrans("−–\u00a0\u202f\u2009", "--   ", "\u200b")
_INDEX_NAME = re.compile(r"|unnamed: \d+|index|idx|id|row|row\.?names?|#", re.I)
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average", re.I)
_SAMPLE = 1000


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _LineError(Exception):
    """A line's number, and what is wrong there."""


def parse_matrix(name: str, text: str, p: int, remarks: list[str]) -> Floats:
    """The matrix in `text`, which should have `p` columns. Guesses are added to `remarks`."""
    count = text.count("\n") + 1
    cells = max(count * p, *map(text.count, ",;\t|"))
    require_memory(400 * count + 150 * cells, f"Reading {name}", "save it as .npy")
    check_entries(name, count * p)
    lines = ["" if _is_comment(line) else line for line in text.translate(_TYPOGRAPHY).split("\n")]
    try:
        delimiter = _delimiter(lines, p)
        header, body = _header_and_body(_rows(lines, delimiter))
        if not body:
            raise InputError(f"{name} holds no rows of numbers: give one column a source.")
        header, body = _without_empty_columns(header, body)
        body = _without_index(header, body, p)
        if header is None:
            body = _without_numbered_header(body, remarks)
        return _numbers(body, delimiter)
    except _LineError as error:
        line, fault = error.args
        raise InputError(f"{name}, line {line}: {fault}.") from None


def _is_comment(line: str) -> bool:
    line = line.lstrip()
    return line.startswith(("#", "%", "//")) and not numerals.is_missing(
        re.split(r"[\s,;|]", line, maxsplit=1)[0]
    )


def _delimiter(lines: list[str], p: int) -> str:
    """Judged on the lines that end in a number, since titles and headers hold anything."""
    unquoted = ((i + 1, re.sub(r'"[^"]*"', "0", line)) for i, line in enumerate(lines))
    ends_in_number = re.compile(r"(?:^|[\s,;|])[-+]?\.?[0-9][-+.0-9eEdD]{0,40}[\s,;|]{0,200}$")
    sample = dict(islice((pair for pair in unquoted if ends_in_number.search(pair[1])), _SAMPLE))
    data = list(sample.values())[len(sample) // 4 :]
    for delimiter in ";|":
        if 2 * sum(delimiter in line for line in data) > len(data):
            return delimiter
    tabs = {line.count("\t") for line in data}
    blank = "\t" if len(tabs) == 1 and tabs != {0} else " "
    with_commas = [word for line in data for word in line.split() if "," in word]
    if not with_commas:
        return blank
    if not all(map(is_number, with_commas)):
        return ","
    if all(len(line.split()) > 1 for line in data):
        return blank
    return "," if p > 1 else _one_column_or_two(lines, sample)


def _one_column_or_two(lines: list[str], sample: dict[int, str]) -> str:
    """Is 1,5 one number or two? Only a decimal comma is ever absent, or followed by 05."""
    first = min(sample)
    above = next((line for line in reversed(lines[: first - 1]) if line.strip()), "")
    data = [line.strip() for line in sample.values()]
    if "," in above or data[0].startswith(",") or any("." in line for line in data):
        return ","
    if above or any(re.search(r"^[^,]*$|,0[0-9]|^-0,", line) for line in data):
        return ";"
    fault = f"{shown(data[0])} may be one number or two; use decimal points, or add a header"
    raise _LineError(first, fault)


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if reader.line_num > line and any(map(is_number, lines[line].split(delimiter))):
                raise _LineError(line, "a quotation mark is not closed; close or remove it")
            if any(cells) or lines[line - 1] == '""':  # the latter is pandas' lone missing value
                rows.append(_Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise _LineError(line, f"{error}; check its quotation marks and delimiters") from None
    return rows


def _width(cells: list[str]) -> int:
    """The count of cells up to the last that is filled."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 1)


def _header_and_body(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """Cut below the last line of words that precedes the first full row of numbers."""
    numeric = (row for row in rows if is_number(row.cells[_width(row.cells) - 1]))
    widths = Counter(_width(row.cells) for row in islice(numeric, _SAMPLE))
    if not widths:
        return None, []
    width = max(widths, key=lambda width: (widths[width], width))
    start = 0
    for i, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells[:width] if cell]
        if _width(cells) == width and filled and all(map(is_number, filled[1:] or filled)):
            is_pandas_header = not cells[0] and len(rows) > i + 1 and rows[i + 1].cells[0]
            start = i + 1 if is_pandas_header and _counts(filled) else start
            break
        # A damaged first row must not pass for a title, which begins with a word.
        numbers = sum(map(is_meant_as_number, filled))
        begins_with_word = bool(filled) and not is_meant_as_number(filled[0])
        if (filled and (not numbers or (begins_with_word and _width(cells) != width))) or (
            _width(cells) > 2 and 2 * numbers < len(filled) - 1
        ):
            start = i + 1
    return rows[start - 1] if start else None, rows[start:]


def _without_empty_columns(header: _Row | None, body: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    widths = Counter(_width(row.cells) for row in body)
    width = max(widths, key=lambda width: (widths[width], width))
    for line, cells in body:
        if _width(cells) != width:
            fault = f"{shown(cells)} has {_width(cells)} values where most rows have {width}"
            raise _LineError(line, f"{fault}; complete or remove the line")
    used = [j for j in range(width) if any(row.cells[j] for row in body)]
    for _, cells in body:
        cells[:] = [cells[j] for j in used]
    if header is not None and _width(header.cells) >= width:
        header = _Row(header.line, [header.cells[j] for j in used])
    return header, body


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells are consecutive integers."""
    return all(map(INTEGER.fullmatch, cells)) and all(
        int(b) - int(a) == 1 for a, b in pairwise(cells)
    )


def _without_index(header: _Row | None, body: list[_Row], p: int) -> list[_Row]:
    """Drop leading columns that label the rows."""
    width = len(body[0].cells)
    names: list[str | None] = [None] * width
    if header is not None and _width(header.cells) == width:
        names = list(header.cells[:width])
    elif header is not None and _width(header.cells) == width - 1 == p:
        # R leaves out the name above its row names, but a title may have as many words.
        labels = {row.cells[0] for row in body}
        if len(labels) == len(body) and all(map(INTEGER.fullmatch, labels)):
            names[0] = ""
    dropped = 0
    for name in names[:-1]:
        column = [row.cells[dropped] for row in body]
        spare = width - dropped > p
        is_named_index = name is not None and _INDEX_NAME.fullmatch(name)
        if (
            is_named_index
            or not any(map(is_meant_as_number, column))
            or (spare and _counts(column))
        ):
            for line, cells in body:
                if _SUMMARY.fullmatch(cells[dropped]):
                    raise _LineError(line, f"{cells[dropped]!r} is no row of the matrix; remove it")
            dropped += 1
            continue
        if name is None and len(body) > 4 and column[0] in ("0", "1") and _counts(column):
            fault = "the first column counts the rows, like an index; if it is a component, name it"
            raise _LineError(body[0].line, f"{fault} in a header, and else add the missing column")
        break
    for _, cells in body:
        del cells[:dropped]
    return body


def _without_numbered_header(body: list[_Row], remarks: list[str]) -> list[_Row]:
    """pandas calls its columns 0, 1, ..., which only the style of the other rows gives away."""
    (line, first), rest = body[0], body[1:]
    if not rest or not all(map(INTEGER.fullmatch, first)):
        return body
    bare = [[bool(INTEGER.fullmatch(cell)) for cell in row.cells] for row in rest[:_SAMPLE]]
    is_numbering = first[0] == "0" and _counts(first)
    if is_numbering and not np.any(bare):
        remarks.append(f"line {line}, {shown(first)}, was read as the columns' names")
        return rest
    if (is_numbering and np.all(bare)) or (
        len(set(first)) > 1 and len(rest) > 9 and not np.any(bare)
    ):
        remarks.append(
            f"line {line}, {shown(first)}, was read as a row, but may be the columns' names; "
            "a header in words would settle it"
        )
    return body


def _numbers(body: list[_Row], delimiter: str) -> Floats:
    """Read all cells with one decimal mark."""
    width = len(body[0].cells)
    cells = [cell for row in body for cell in row.cells]

    def fault_at(i: int, fault: str) -> _LineError:
        return _LineError(body[i // width].line, f"{shown(cells[i])} {fault}")

    def first_misfit(mark: str) -> int:
        fits = NUMERALS[mark].fullmatch
        return next((i for i, cell in enumerate(cells) if not fits(cell)), len(cells))

    mark, other = ",." if delimiter == ";" else ".,"
    if (misfit := first_misfit(mark)) < len(cells):
        if (i := max(misfit, first_misfit(other))) < len(cells):
            if is_number(cells[i]):
                raise fault_at(i, "has another decimal mark than the numbers before; use one")
            raise fault_at(i, "is not a finite number; give one, or remove the line")
        mark = other
    elif (i := next((i for i, cell in enumerate(cells) if other in cell), None)) is not None:
        if first_misfit(other) == len(cells):
            # 1,414 is 1414 or 1.414. A common factor is harmless, as the columns are scaled.
            if any(mark in cell or (other not in cell and cell != "0") for cell in cells):
                raise fault_at(
                    i,
                    "may hold a decimal mark or a thousands separator; write "
                    "the numbers with decimal points, and commas between them",
                )
            mark = other
    values = np.array(numerals.values(cells, mark))
    if not np.isfinite(values).all():
        raise fault_at(int(np.isfinite(values).argmin()), "is too large; scale the column down")
    return values.reshape(-1, width)
