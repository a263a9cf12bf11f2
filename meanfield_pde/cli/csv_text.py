"""CSV that keeps every digit, and whose text a spreadsheet does not run as a formula."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from meanfield_pde.cli.long_form import LongForm

_FORMULA_MARKS = tuple("=+-@＝＋－＠")
_NUMBERS = "biuf"


def csv_pieces(table: LongForm, for_file: bool) -> Iterator[bytes]:
    """The table in UTF-8, piece by piece."""
    texts = [column.values for column in table.columns.values()]
    texts = [column.ravel() for column in texts if column.dtype.kind not in _NUMBERS]
    text = "".join([*table.columns, *(cell for column in texts for cell in _cells(column))])
    if for_file and not text.isascii():  # without the mark, Excel assumes a local encoding
        yield "\N{BYTE ORDER MARK}".encode()
    # Older Pythons quote only the line ending in use, and a bare CR would begin a new row.
    quote_text = "\r" in text
    yield _encoded([map(_as_text, table.columns)], quote_text)
    for block in table.blocks():
        yield _encoded(zip(*map(_cells, block), strict=True), quote_text)


def _encoded(rows: Iterable[Iterable[Any]], quote_text: bool) -> bytes:
    lines = io.StringIO()
    writer = csv.writer(
        lines,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL,
    )
    writer.writerows(rows)
    return lines.getvalue().encode(errors="backslashreplace")


def _cells(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind in _NUMBERS:
        return [None if number != number else number for number in column.tolist()]
    return [_as_text(value) for value in column.tolist()]


def _as_text(value: Any) -> str:
    """With an apostrophe before a would-be formula, and before another, so it can be undone."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    risky = text.startswith(("\t", "\r", "'")) or text.lstrip().startswith(_FORMULA_MARKS)
    return f"'{text}" if risky else text
