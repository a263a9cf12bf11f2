"""A first line of numbers that may be no row: the columns' numbers, or the matrix's size."""

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import shown
from meanfield_pde.readers.delimited import SAMPLED_LINES, Row
from meanfield_pde.readers.numerals import INTEGER


def without_pandas_header(body: list[Row], remarks: list[str]) -> list[Row]:
    """pandas calls its columns 0, 1, ..., and writes no float without a decimal mark."""
    (line, first), rest = body[0], body[1:]
    if rest and first == [str(j) for j in range(len(first))] and not _integer_cells(rest).any():
        remarks.append(f"line {line}, {shown(first)}, was read as the columns' names")
        return rest
    return body


def report_doubtful_row(
    body: list[Row], matrix: Floats, is_named: bool, remarks: list[str]
) -> None:
    """Remark on a first row that may be a header. `is_named` if the columns have another."""
    if len(body) > 1 and _may_be_header(matrix, _integer_cells(body), is_named):
        line, first = body[0]
        remarks.append(
            f"line {line}, {shown(first)}, was read as a row, but may be a header; "
            "remove it if so, and else put the columns' names in words just above it"
        )


def _integer_cells(rows: list[Row]) -> NDArray[np.bool_]:
    return np.array(
        [[bool(INTEGER.fullmatch(cell)) for cell in row.cells] for row in rows[:SAMPLED_LINES]]
    )


def _may_be_header(matrix: Floats, is_integer: NDArray[np.bool_], is_named: bool) -> bool:
    first, rest = matrix[0], matrix[1 : len(is_integer)]
    n, p = matrix.shape
    counts = first[0] in (0, 1) and (first == first[0] + np.arange(p)).all()
    if not is_integer[0].all():
        return bool(counts and p > 1 and not is_named)
    stands_out = len(rest) > 9 and not is_integer[1:].any()
    if is_named:  # what passes for names may be a title
        return bool(counts and stands_out)
    if counts or first.tolist() in ([n - 1, p], [n - 1]):
        return True
    # A selection of numbered columns, such as 2,5, unless such numbers are usual in the file.
    is_selection = first.min() >= 0 and len(set(first)) == p
    is_unusual = 2 * is_integer[1:][rest != 0].sum() < np.count_nonzero(rest) or (
        len(rest) > 9 and first.max() not in abs(rest)
    )
    is_run = p > 1 and (np.diff(first) == 1).all()
    return bool((is_selection and (is_unusual or is_run)) or (stands_out and len(set(first)) > 1))
