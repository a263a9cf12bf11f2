"""Problems from TOML files."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path

from meanfield_pde.errors import InputError
from meanfield_pde.model.checks import shown
from meanfield_pde.model.files import first_bytes, read_text
from meanfield_pde.model.limits import MAX_PROBLEM_FILE_BYTES, require_memory
from meanfield_pde.model.problem import Problem, assemble
from meanfield_pde.model.schema import Keys, validated

# What word processors and web pages put in place of plain characters.
_TYPOGRAPHY = str.maketrans("“”„‘’−–\u00a0\u202f", '"""\'\'--  ', "\u200b")
_SLIPS = {
    r"\\": "write a path with / or in single quotes",
    r"(?<!\d)\.\d|\d\.(?!\d)": "write a digit on both sides of a decimal point",
    r"=\s*-?\d+,\d+\s*(}|$)": "write a decimal point, not a comma",
    r"\d\s*/\s*\d|sqrt": "write each number in decimals, not as a formula",
    r"=\s*[-+]?[^\W\d]": "put text in quotes",
    r"^\s*\w+\s*:": "write key = value",
    r"{[^}]*$": "keep a { table } on one line",
}


def read_problem(path: Path) -> Problem:
    """The problem in a TOML file. A prior's file is looked for beside it."""
    name = str(path)
    first_bytes(name, path, MAX_PROBLEM_FILE_BYTES)
    require_memory(50 * path.stat().st_size, f"Reading {name}", "give long lists as a prior file")
    text = read_text(name, path, "give a problem file in TOML, or a result")
    try:
        return assemble(validated(_parse(text)), folder=path.parent)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _parse(text: str) -> Keys:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    text = text.translate(_TYPOGRAPHY)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fault = str(error)[:200]
    mend = "mend the TOML there"
    if place := re.search(r" \(at line (\d+), column \d+\)", fault):
        line = text.split("\n")[int(place[1]) - 1].strip()[:500]
        if "overwrite" in fault or "twice" in fault or "Duplicate" in fault:
            mend = "give each key once"
        else:
            code = line.partition("#")[0]
            mend = next((hint for slip, hint in _SLIPS.items() if re.search(slip, code)), mend)
        fault = f"line {place[1]}, {shown(line)}: {fault[: place.start()]}"
    raise InputError(f"{fault}; {mend}.")
