"""A matrix from Octave's text format, which its `save` writes by default.

Each variable has the lines `# name:` and `# type:`, then its sizes and its data. The members of a
struct or a cell follow it in the same form, so only their count tells them from the next variable.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.readers.variables import Variable, choose

_HEADER = re.compile(r"^[#%] *name: *(.*)\n[#%] *type: *(?:global )?(.*)\n", re.M)
# More than a name and a type, which the comments of any text file may give.
_SIGNATURE = re.compile(
    r"^[#%] *name:.*\n[#%] *type:.*(scalar *\n|(matrix|string|range|struct|cell) *\n"
    r"[#%] *(rows:|ndims:|nnz:|elements:|length:|size:|base,))",
    re.M,
)
_COMMENT = re.compile(r"^[ \t]*[#%].*", re.M)
_STRING = re.compile(r"[#%] *elements: 1\n[#%] *length: (\d+)\n")
_REAL = re.compile(
    r"bool|((float|bool|u?int\d+|sparse|sparse bool|(float )?diagonal) )?(scalar|matrix)"
)
_NUMERIC = re.compile(r"bool|.*(scalar|matrix|range)")


class _Block(NamedTuple):
    name: str
    kind: str
    body: str


def is_octave_text(text: str) -> bool:
    return "type:" in text and bool(_SIGNATURE.search(text))


def read_octave_text(name: str, text: str, p: int, wanted: str | None) -> Floats:
    """Return the variable `wanted`, or the only one that fits `p` sources."""
    blocks = list(_top_level(_blocks(text)))
    variables = list(map(_variable, blocks))
    chosen = choose(name, variables, p, wanted)
    try:
        return _matrix(blocks[variables.index(chosen)], chosen.shape)
    except ValueError as error:
        fault = f"Octave's variable {chosen.name} cannot be read ({str(error)[:150]})"
        raise InputError(f"{name}: {fault}; save it again, with finite numbers.") from None


def _blocks(text: str) -> Iterator[_Block]:
    header = _HEADER.search(text)
    while header:
        following = _HEADER.search(text, _after_string(text, header.end()))
        body = text[header.end() : following.start() if following else None]
        yield _Block(header[1].strip(), header[2].strip(), body)
        header = following


def _after_string(text: str, start: int) -> int:
    """Pass over a string, which may quote a header. Its length counts bytes."""
    if not (string := _STRING.match(text, start)):
        return start
    length, start = int(string[1]), string.end()
    end = start + len(text[start : start + length].encode()[:length].decode(errors="ignore"))
    return end if text.startswith("\n\n\n", end) else start  # else it was in another encoding


def _top_level(blocks: Iterator[_Block]) -> Iterator[_Block]:
    for block in blocks:
        pending = _member_count(block)
        is_wrapper = pending == 1 and block.kind in ("cell", "lazy_index")
        while pending:
            if (member := next(blocks, None)) is None:
                raise ValueError(f"Octave's {block.kind} {block.name} is cut short")
            pending += _member_count(member) - 1
            if is_wrapper and not pending and _NUMERIC.fullmatch(member.kind):
                block = member._replace(name=block.name)
            is_wrapper = False
        yield block


def _member_count(block: _Block) -> int:
    if _NUMERIC.fullmatch(block.kind) or block.kind.endswith("string"):
        return 0
    if block.kind == "lazy_index":
        return 1
    if (length := _size(block, "length")) is not None:
        return length
    sizes = _sizes(block)
    return math.prod(sizes) if sizes else 0


def _size(block: _Block, key: str) -> int | None:
    line = re.search(rf"^[#%] *{key}: *(\d+)", block.body[:1000], re.M)
    return int(line[1]) if line else None


def _words(block: _Block, most: int) -> list[str]:
    """Return the first `most` words of the data, and then the remainder as one."""
    return _COMMENT.sub("", block.body).replace(",", " ").split(maxsplit=most)


def _sizes(block: _Block) -> tuple[int, ...]:
    if ndims := _size(block, "ndims"):
        return tuple(map(int, _words(block, ndims)[:ndims]))
    rows, columns = _size(block, "rows"), _size(block, "columns")
    return () if rows is None or columns is None else (rows, columns)


def _variable(block: _Block) -> Variable:
    shape: tuple[int, ...] = ()
    if block.kind.endswith("range"):
        base, limit, step = map(float, _words(block, 3)[:3])
        length = min((limit - base) / step + 1e-9, 1e18) + 1 if step else limit
        shape = 1, max(0, int(length))
    elif block.kind == "permutation matrix":
        shape = (_size(block, "size") or 0,) * 2
    elif _NUMERIC.fullmatch(block.kind):
        shape = _sizes(block) if block.kind.endswith("matrix") else (1, 1)
        if not shape:
            raise ValueError(f"Octave's {block.kind} {block.name} has no sizes")
    return Variable(block.name, block.kind, shape, bool(_REAL.fullmatch(block.kind)))


def _matrix(block: _Block, shape: tuple[int, ...]) -> Floats:
    if block.kind.startswith("sparse"):
        return _from_triplets(_numbers(block, 3 * (_size(block, "nnz") or 0)), shape)
    if "diagonal" in block.kind:
        matrix = np.zeros(shape)
        np.fill_diagonal(matrix, _numbers(block, min(shape)))
        return matrix
    if ndims := _size(block, "ndims"):  # this form lists its sizes, and then column after column
        return _numbers(block, math.prod(shape), skipped=ndims).reshape(shape, order="F")
    return _numbers(block, math.prod(shape)).reshape(shape)


def _numbers(block: _Block, count: int, skipped: int = 0) -> Floats:
    words = _words(block, skipped + count)[skipped:]
    if len(words) != count:
        found = "more" if len(words) > count else "fewer"
        raise ValueError(f"it has {found} numbers than the {count:,} that its header gives")
    return np.fromiter(map(float, words), float, count)


def _from_triplets(numbers: Floats, shape: tuple[int, ...]) -> Floats:
    triplets = numbers.reshape(-1, 3)
    places = triplets[:, :2]
    if not ((places >= 1) & (places <= shape) & (places == places.round())).all():
        raise ValueError("an entry lies outside the matrix")
    flat = np.ravel_multi_index(tuple(places.T.astype(int) - 1), shape)
    if len(np.unique(flat)) < len(flat):
        raise ValueError("an entry is given twice")
    matrix = np.zeros(shape)
    matrix.flat[flat] = triplets[:, 2]
    return matrix
