"""A matrix from a Matrix Market file. SciPy reads it, once its size and its lines are checked."""

import io
import re
from typing import Any

from meanfield_pde._support.checks import shown
from meanfield_pde._support.limits import check_entries
from meanfield_pde.errors import InputError

_BANNER = re.compile(r"\s*%%? ?MatrixMarket[ \t]+(?=matrix|vector)", re.I)
_PLUS_SIGN = re.compile(r"\+(?<!\S\+)(?=[0-9.])")
_FORTRAN_EXPONENT = re.compile(r"[dD](?<=[0-9.].)(?=[-+]?[0-9])")
_REAL = r"[ \t]*-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_INTEGER = r"[ \t]*-?[0-9]+"
_VALUE = {"real": _REAL, "double": _REAL, "integer": _INTEGER, "unsigned-integer": _INTEGER}


def is_matrix_market(text: str) -> bool:
    return bool(_BANNER.match(text))


def read_matrix_market(name: str, text: str) -> Any:
    """Return the matrix, which is sparse if the file lists coordinates."""
    from scipy.io import mminfo, mmread

    text = _FORTRAN_EXPONENT.sub("e", _PLUS_SIGN.sub("", text))  # SciPy reads neither
    data = (_BANNER.sub("%%MatrixMarket ", text, count=1).rstrip() + "\n").encode()
    rows, columns, entries, layout, field, symmetry = mminfo(io.BytesIO(data))
    check_entries(name, max(rows * columns, entries))
    if field == "complex" or not rows * columns:
        kind = "a complex" if field == "complex" else "an empty"
        raise InputError(f"{name} holds {kind} Matrix Market matrix: give one of real numbers.")
    if symmetry != "general" and rows != columns:
        raise ValueError(f"it is called {symmetry}, but is not square")
    count = _count_entries(name, text, layout, field)
    if layout == "array" and symmetry != "general":  # one triangle is listed
        entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    if count != entries:
        raise ValueError(f"it has {count:,} entries where its header gives {entries:,}")
    matrix = mmread(io.BytesIO(data), spmatrix=False)
    if layout == "coordinate" and symmetry != "general" and matrix.nnz > matrix.tocsr().nnz:
        raise ValueError(f"it is called {symmetry}, but lists an entry and its mirror image")
    return matrix


def _count_entries(name: str, text: str, layout: str, field: str) -> int:
    """Count and check the lines of entries. SciPy ignores a line's end, and reads 1,5 as 1."""
    parts = [_INTEGER] * (2 if layout == "coordinate" else 0)
    parts += [] if field == "pattern" else [_VALUE[field]]
    entry = re.compile(r"[ \t]".join(parts))
    lines = (
        (number, line)
        for number, line in enumerate(map(str.strip, io.StringIO(text)), 1)
        if line and not line.startswith("%")
    )
    next(lines)  # the sizes
    count = 0
    for number, line in lines:
        if not entry.fullmatch(line):
            fault = f"{shown(line)} is no entry of a Matrix Market '{layout} {field}' file"
            raise InputError(f"{name}, line {number}: {fault}; correct it, or save the file again.")
        count += 1
    return count
