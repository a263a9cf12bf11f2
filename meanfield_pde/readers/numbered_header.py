"""A first line of numbers that may be no row: the columns' numbers, or the matrix's size.

Such a line is in doubt only if it is both what a header would say and unlike the rows below it.
"""

from enum import Enum, auto

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde._support.checks import shown
from meanfield_pde.readers.delimited import SAMPLED_LINES, LineError, Row
from meanfield_pde.readers.numerals import INTEGER

_TELLING_ROWS = 10  # fewer may lack a value, or a way of writing one, by chance
_FAR = 2  # times the largest entry: a year or a wavelength, say
_CHOICE = "give prior.header = true if it names the columns, or false if it is a row"


class _Reading(Enum):
    ROW = auto()
    LIKELY_ROW = auto()  # it could be a header, but clean files often begin so
    EITHER = auto()
    PANDAS_HEADER = auto()


def without_numbered_header(
    body: list[Row], matrix: Floats, is_named: bool, header: bool | None, remarks: list[str]
) -> Floats:
    """Return `matrix` without its first row if that is a header, and refuse it if it may be.

    `is_named` says whether words above it name the columns, and `header` is the user's key.
    """
    if header is False or len(body) == 1:
        return matrix
    reading, (line, first) = _reading(body, matrix, is_named), body[0]
    if header:  # then the words above are the header, unless they may be a title
        return matrix if reading in (_Reading.ROW, _Reading.LIKELY_ROW) else matrix[1:]
    if reading is _Reading.EITHER:
        raise LineError(line, f"{shown(first)} may be a header or a row; {_CHOICE}")
    if reading is _Reading.ROW:
        return matrix
    is_header = reading is _Reading.PANDAS_HEADER
    taken = "the columns' names" if is_header else "a row, but may be a header"
    remarks.append(f"line {line}, {shown(first)}, was read as {taken}; {_CHOICE}")
    return matrix[1:] if is_header else matrix


def _reading(body: list[Row], matrix: Floats, is_named: bool) -> _Reading:
    (n, p), is_integer = matrix.shape, _integer_cells(body[:SAMPLED_LINES])
    first, rest = matrix[0], matrix[1 : len(is_integer)]
    counts = first[0] in (0, 1) and (first == first[0] + np.arange(p)).all()
    if not (is_integer[0].all() or (counts and p > 1)) or first.min() < 0 or len(set(first)) < p:
        return _Reading.ROW

    # How it differs from the rows below.
    entries, is_telling = abs(rest[rest != 0]), len(rest) >= _TELLING_ROWS
    only_integers = is_integer[0].all() and not is_integer[1:].any()
    stands_out = only_integers and is_telling
    above_decimals = first.any() and (entries != entries.round()).sum() > len(entries) / 2
    largest = entries.max() if is_telling and entries.size else np.inf
    is_unlike = only_integers or above_decimals or first.max() > largest

    if is_named:  # but what passes for names may be a title
        if not (counts and stands_out):
            return _Reading.ROW
        return _Reading.EITHER if p > 1 else _Reading.LIKELY_ROW
    if counts and first[0] == 0 and only_integers:  # pandas writes no float without a point
        return _Reading.PANDAS_HEADER

    # What a header would say: all the columns' numbers, the size, or some columns' numbers.
    is_whole_header = counts or first.tolist() in ([n - 1, p], [n - 1])
    rises, has_zero = p > 1 and (np.diff(first) > 0).all(), not first.all()
    if is_unlike and (is_whole_header or (rises and not has_zero)):
        return _Reading.EITHER
    if (stands_out and (rises or not has_zero)) or first.min() > _FAR * largest:
        return _Reading.EITHER
    is_run = p > 1 and (np.diff(first) == 1).all()
    is_odd = stands_out or (above_decimals and (rises or not has_zero))
    return _Reading.LIKELY_ROW if is_whole_header or is_run or is_odd else _Reading.ROW


def _integer_cells(rows: list[Row]) -> Booleans:
    return np.array([[bool(INTEGER.fullmatch(cell)) for cell in row.cells] for row in rows])
