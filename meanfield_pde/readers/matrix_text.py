"""Component matrices from text: which lines and columns are labels, and what the others say.

Where two readings give different numbers, the file is refused or the choice is reported.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice, pairwise
from typing import Literal

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import shown
from meanfield_pde._support.limits import check_entries, require_memory
from meanfield_pde.errors import InputError
from meanfield_pde.readers.delimited import (
    INTEGER,
    NUMERALS,
    SAMPLED_LINES,
    TO_PYTHON,
    LineError,
    Row,
    is_meant_as_number,
    is_number,
    split_cells,
)

_INDEX_NAME = re.compile(r"|unnamed: \d+|index|idx|id|row|row\.?names?|#", re.I)
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average", re.I)
_TELLING_ROWS = 10  # fewer may lack a value, or a way of writing one, by chance
_FAR = 2  # times the largest entry: a year or a wavelength, say
_CHOICE = "give prior.header = true if it names the columns, or false if it is a row"
# A "likely row" could be a header, but clean files often begin so.
_Reading = Literal["row", "likely row", "either", "pandas header"]


def parse_matrix(
    name: str, text: str, p: int, remarks: list[str], has_header: bool | None = None
) -> Floats:
    """Return the matrix in `text`, which should have `p` columns. Guesses go into `remarks`."""
    count = text.count("\n") + 1
    cells = max(count * p, *map(text.count, ",;\t|"))
    require_memory(400 * count + 150 * cells, f"Reading {name}", "save it as .npy")
    check_entries(name, count * p)
    try:
        rows, delimiter = split_cells(text, p)
        width = _usual_width(rows)
        header, body = _header_and_body(rows, width, p) if width else (None, [])
        # A title has not one cell a column, or is set apart from the rows.
        is_named = bool(header and body and _width(header.cells) in (p, _width(body[0].cells)))
        if has_header and body and not is_named:
            header, body, has_header = body[0], body[1:], False
            if header.line > 1 and not all(map(INTEGER.fullmatch, header.cells)):
                remarks.append(f"line {header.line}, {shown(header.cells)}, was read as the header")
        if not body:
            raise InputError(f"{name} holds no rows of numbers: give one column a source.")
        is_named = is_named and header is not None and header.line + 1 == body[0].line
        header, body = _used_columns(header, body, width)
        body = _without_index(header, body, p)
        matrix = _numbers(body, delimiter)
        return _without_numbered_header(body, matrix, is_named, has_header, remarks)
    except LineError as error:
        line, fault = error.args
        raise InputError(f"{name}, line {line}: {fault}.") from None


def _width(cells: list[str], counts: Callable[[str], bool] = bool) -> int:
    """Return the number of cells up to the last that `counts`, which by default is any filled."""
    return next((i for i in range(len(cells), 0, -1) if counts(cells[i - 1])), 0)


def _usual_width(rows: list[Row]) -> int:
    numeric_widths = (_width(row.cells, is_meant_as_number) for row in rows)
    widths = Counter(islice(filter(None, numeric_widths), SAMPLED_LINES))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_and_body(rows: list[Row], width: int, p: int) -> tuple[Row | None, list[Row]]:
    """Cut below the last line of words that precedes the first full row of numbers."""
    start = 0
    has_labels = bool(rows[-1].cells[0]) and not is_meant_as_number(rows[-1].cells[0])
    for i, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells[:width] if cell]
        entries = filled[1:] if has_labels and len(filled) > 1 else filled
        if _width(cells, is_meant_as_number) == width and all(map(is_number, entries)):
            is_above_an_index = not cells[0] and rows[-1].cells[0] and width > p and start == i
            if is_above_an_index and all(map(INTEGER.fullmatch, filled)):
                start = i + 1
            break
        # A damaged first row must not pass for a title.
        words = [not is_meant_as_number(cell) for cell in cells if cell] or [False]
        if all(words) or (words[0] and not has_labels and _width(cells) != width):
            start = i + 1
    return rows[start - 1] if start else None, rows[start:]


def _used_columns(header: Row | None, body: list[Row], width: int) -> tuple[Row | None, list[Row]]:
    """Drop empty columns, and columns of remarks on the right."""
    is_named = header is not None and _width(header.cells) > width
    has_remarks = is_named or all(_width(row.cells) > width for row in body)
    for line, cells in body:
        count = _width(cells)
        is_remark = has_remarks and count > width >= _width(cells, is_meant_as_number)
        if count != width and not is_remark:
            fault = f"{shown(cells)} has {count} cells where most rows have {width}"
            raise LineError(line, f"{fault}; complete or remove the line")
    used = [j for j in range(width) if any(row.cells[j] for row in body)]
    for _, cells in body:
        cells[:] = [cells[j] for j in used]
    if header is not None and _width(header.cells) >= width:
        header = Row(header.line, [header.cells[j] for j in used])
    return header, body


def _are_consecutive(cells: Sequence[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells)) and all(
        int(b) - int(a) == 1 for a, b in pairwise(cells)
    )


def _without_index(header: Row | None, body: list[Row], p: int) -> list[Row]:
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
            or (spare and _are_consecutive(column))
        ):
            for line, cells in body:
                if _SUMMARY.fullmatch(cells[dropped]):
                    raise LineError(line, f"{cells[dropped]!r} is no row of the matrix; remove it")
            dropped += 1
            continue
        if name is None and len(body) > 4 and column[0] in ("0", "1") and _are_consecutive(column):
            fault = "the first column counts the rows, like an index; if it is a component, name it"
            raise LineError(body[0].line, f"{fault} in a header, and else add the missing column")
        break
    for _, cells in body:
        del cells[:dropped]
    return body


def _numbers(body: list[Row], delimiter: str) -> Floats:
    """Read all cells with one decimal mark."""
    width = len(body[0].cells)
    cells = [cell for row in body for cell in row.cells]

    def fault_at(i: int, fault: str) -> LineError:
        return LineError(body[i // width].line, f"{shown(cells[i])} {fault}")

    def first_misfit(mark: str) -> int:
        fits = NUMERALS[mark].fullmatch
        return next((i for i, cell in enumerate(cells) if not fits(cell)), len(cells))

    mark, other = ",." if delimiter == ";" else ".,"
    if (misfit := first_misfit(mark)) < len(cells):
        if (i := max(misfit, first_misfit(other))) < len(cells):
            if is_number(cells[i]):
                raise fault_at(i, "has another decimal mark than the numbers before; use one")
            hint = ", or give prior.header = true" * (i < width and body[0].line == 1)
            raise fault_at(i, f"is not a finite number; give one, or remove the line{hint}")
        mark = other
    elif any(other in cell for cell in cells) and first_misfit(other) == len(cells):
        # 1,414 is 1414 or 1.414. If all but the zeros look so, scaling the columns makes it moot.
        if any(other not in cell and cell != "0" for cell in cells):
            i = next(i for i, cell in enumerate(cells) if other in cell)
            remedy = "save the file with decimal points, and commas between the numbers"
            raise fault_at(i, f"may hold a decimal mark or a thousands separator; {remedy}")
        mark = other
    values = np.array([float(cell.translate(TO_PYTHON[mark])) for cell in cells])
    if not np.isfinite(values).all():
        raise fault_at(int(np.isfinite(values).argmin()), "is too large; scale the column down")
    return values.reshape(-1, width)


def _without_numbered_header(
    body: list[Row], matrix: Floats, is_named: bool, header: bool | None, remarks: list[str]
) -> Floats:
    """Return `matrix` without its first row if that is the columns' numbers, or refuse a doubt.

    `is_named` says whether words above it name the columns, and `header` is the user's key.
    """
    if header is False or len(body) == 1:
        return matrix
    reading, (line, first) = _reading(body, matrix, is_named), body[0]
    if header:  # then the words above are the header, unless they may be a title
        return matrix if reading in ("row", "likely row") else matrix[1:]
    if reading == "either":
        raise LineError(line, f"{shown(first)} may be a header or a row; {_CHOICE}")
    if reading == "row":
        return matrix
    is_header = reading == "pandas header"
    taken = "the columns' names" if is_header else "a row, but may be a header"
    remarks.append(f"line {line}, {shown(first)}, was read as {taken}; {_CHOICE}")
    return matrix[1:] if is_header else matrix


def _reading(body: list[Row], matrix: Floats, is_named: bool) -> _Reading:
    """Return what the first line is taken for.

    It is in doubt only if it is both what a header would say and unlike the rows below it.
    """
    (n, p), sampled = matrix.shape, body[:SAMPLED_LINES]
    is_integer = np.array(
        [[bool(INTEGER.fullmatch(cell)) for cell in row.cells] for row in sampled]
    )
    first, below = matrix[0], matrix[1 : len(is_integer)]
    counts = first[0] in (0, 1) and (first == first[0] + np.arange(p)).all()
    if not (is_integer[0].all() or (counts and p > 1)) or first.min() < 0 or len(set(first)) < p:
        return "row"

    # How it differs from the rows below.
    entries, is_telling = abs(below[below != 0]), len(below) >= _TELLING_ROWS
    only_integers = is_integer[0].all() and not is_integer[1:].any()
    stands_out = only_integers and is_telling
    above_decimals = first.any() and (entries != entries.round()).sum() > len(entries) / 2
    largest = entries.max() if is_telling and entries.size else np.inf
    is_unlike = only_integers or above_decimals or first.max() > largest

    if is_named:  # but what passes for names may be a title
        if not (counts and stands_out):
            return "row"
        return "either" if p > 1 else "likely row"
    if counts and first[0] == 0 and only_integers:  # pandas writes no float without a point
        return "pandas header"

    # What a header would say: all the columns' numbers, the size, or some columns' numbers.
    is_whole_header = counts or first.tolist() in ([n - 1, p], [n - 1])
    rises, has_zero = p > 1 and (np.diff(first) > 0).all(), not first.all()
    if is_unlike and (is_whole_header or (rises and not has_zero)):
        return "either"
    if (stands_out and (rises or not has_zero)) or first.min() > _FAR * largest:
        return "either"
    is_run = p > 1 and (np.diff(first) == 1).all()
    is_odd = stands_out or (above_decimals and (rises or not has_zero))
    return "likely row" if is_whole_header or is_run or is_odd else "row"
