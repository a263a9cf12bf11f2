"""The keys of a problem file, as they are written there."""

import re
import tomllib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from meanfield_pde._support.checks import shown
from meanfield_pde._support.limits import (
    MAX_KEY_PARTS,
    MAX_KEYS,
    MAX_PROBLEM_FILE_BYTES,
    require_memory,
)
from meanfield_pde.errors import InputError
from meanfield_pde.readers.files import first_bytes, read_text

# What word processors and web pages put in place of plain characters.
_TYPOGRAPHY = str.maketrans("“”„‘’−–\u00a0\u202f", '"""\'\'--  ', "\u200b")
_SLIPS = {
    r"^\s*```": "remove the lines of the code fence",
    r"\\": "write a path with / or in single quotes",
    r"(?<!\d)\.\d|\d\.(?!\d)": "write a digit on both sides of a decimal point",
    r"=\s*-?\d+,\d+\s*(}|$)": "write a decimal point, not a comma",
    r"\b(tau|score|formula|strength)\s*=[^\"'\[{,}#]*[*/^]": "put a formula in quotes",
    r"(^|[{,])\s*[α-ωΑ-Ω]\w*\s*=": "put a Greek name in quotes",
    r"\d\s*/\s*\d|sqrt": "write each number in decimals, not as a formula",
    r"=\s*[-+]?[^\W\d]": "put text in quotes",
    r"^\s*\w+\s*:": "write key = value",
    r"{\s*[\"']?\w+[\"']?\s*:": "write key = value",
    r"=\s*\(": "write a list in [square brackets]",
    r",\s*}": "remove the comma before the }",
    r"[\d\]]\s+[-\w\[]": "put commas between the entries",
}
_NEXT_PART = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)"""
# A key ends in = or ], unlike dotted words in a comment or a file's name. None of those has 32.
_TOO_DEEP = re.compile(rf"{_NEXT_PART}{{{MAX_KEY_PARTS}}}(?:[=\]]|{_NEXT_PART}{{24}})")
_KEY_OR_HEADER = re.compile(r"""[\w"'][ \t]*+=|^[ \t]*+\[[^\n,]*+$""", re.M)
_ON_ONE_LINE = "keep a { table } on one line, or write its keys below a [header] of its name"


def read_keys(path: Path) -> dict[str, Any]:
    """Return the tables of a TOML file."""
    name = str(path)
    first_bytes(name, path, MAX_PROBLEM_FILE_BYTES)
    require_memory(50 * path.stat().st_size, f"Reading {name}", "give long lists as a prior file")
    text = read_text(name, path, "give a problem file in TOML, or a result")
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Return the tables of TOML text. Bad text raises a ValueError or a RecursionError."""
    # tomllib takes memory for the square of a key's parts, and a kilobyte for each short key.
    if deep := _TOO_DEEP.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise ValueError(f"A key has over {MAX_KEY_PARTS} parts (at line {line}, column 1)")
    if next(islice(_KEY_OR_HEADER.finditer(text), MAX_KEYS, None), None):
        raise ValueError(f"It has over {MAX_KEYS:,} keys")
    return tomllib.loads(text)


def _parse(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return parse_toml(text)
    text = text.translate(_TYPOGRAPHY)
    try:
        return parse_toml(text)
    except (ValueError, RecursionError) as error:
        fault = str(error)[:200]
    remedy = "correct the TOML there"
    if place := re.search(r" \(at line (\d+), column (\d+)\)", fault):
        lines = text.split("\n")[: int(place[1])]
        remedy = _remedy(fault, lines, int(place[2])) or remedy
        fault = f"line {place[1]}, {shown(lines[-1].strip()[:500])}: {fault[: place.start()]}"
    raise InputError(f"{fault}; {remedy}.")


def _remedy(fault: str, lines: list[str], column: int) -> str | None:
    """Return the likely remedy for a fault at this column of the last of the lines."""
    if fault.startswith("A key has over"):
        return "give a key of the problem"
    if re.search("overwrite|twice|Duplicate", fault):
        is_nested = re.match(r"\s*\[\w+\.", lines[-1])
        return "give each key once" + ", and add none to a { table } later" * bool(is_nested)
    code = [line.partition("#")[0].rstrip() for line in lines]
    if column > len(code[-1]) and sum(line.count("{") - line.count("}") for line in code) > 0:
        return _ON_ONE_LINE
    return next((hint for slip, hint in _SLIPS.items() if re.search(slip, code[-1][:500])), None)
