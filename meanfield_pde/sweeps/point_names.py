"""The name under which a point is kept: a digest of all that it is known to depend on."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import psutil

from meanfield_pde._support.source_files import code_in, on_disk
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.model.dotted import entry_at, with_change
from meanfield_pde.model.functions import entrywise
from meanfield_pde.model.problem import Problem, keys_of
from meanfield_pde.model.schedule_forms import SCHEDULED_KEYS
from meanfield_pde.sweeps.fingerprint import PACKAGE, Fingerprints, fingerprint
from meanfield_pde.sweeps.grid import Point

_LENGTH = 32  # hexadecimal digits
_FUNCTION_KEYS = ("score", "regularizer.function", *SCHEDULED_KEYS)
# Where a problem's functions are compared. Both sets are dense near 0, and include it.
_POSITIONS = np.sinh(np.arange(-1000, 1001) / 220)  # up to ±47, within which they are checked
_TIMES = np.sinh(np.arange(1000) / 55) / 10  # up to 4e6


class PointName(NamedTuple):
    inputs: str  # counts a score, a φ or a schedule by its values
    code: str  # of those functions, which may differ where their values were not compared


def point_names(shared: Any, points: Mapping[Point, tuple[Problem, Any]]) -> dict[Point, PointName]:
    """Return the names of points that have `shared` in common, and each a problem and keywords."""
    common, data = fingerprint((package_fingerprint(), shared)), Fingerprints()
    known: dict[tuple[str, int], tuple[str, str]] = {}  # many points have the same function
    names = {}
    for point, (problem, keywords) in points.items():
        keys, codes = dict(keys_of(problem)), list[str]()
        for key in _FUNCTION_KEYS:
            if callable(function := entry_at(keys, key)):
                if (key, id(function)) not in known:
                    # The code comes first, since calling a function may change its state.
                    known[key, id(function)] = fingerprint(function), _by_values(key, function)
                code, values = known[key, id(function)]
                keys, codes = with_change(keys, key, values), [*codes, code]
        # A stored problem keeps the classes of its prior, which its keys may not give again.
        inputs = data.of((common, keys, problem.prior.atoms, problem.prior.weights, keywords))
        names[point] = PointName(inputs[:_LENGTH], fingerprint(codes)[:_LENGTH])
    return names


def package_fingerprint() -> str:
    """Return a digest of the package's source, which can change while its version does not.

    After an upgrade this process still runs the old code, so its points are for itself alone.
    """
    began, home = psutil.Process().create_time(), on_disk(PACKAGE)
    files = home.rglob("*.py") if home.is_dir() else [home]
    is_newer = any(began < file.stat().st_mtime <= time.time() for file in files)
    return fingerprint((code_in(PACKAGE, recursive=True), began if is_newer else None))


def _by_values(key: str, function: Callable[..., Any]) -> str:
    with collecting_warnings(), np.errstate(all="ignore"):
        if key not in SCHEDULED_KEYS:
            return fingerprint(entrywise(key, function)(_POSITIONS))
        values = []
        with suppress(Exception):  # it need not be defined after the sweep's last time
            for moment in _TIMES.tolist():
                values.append(np.array(function(moment), float).tobytes())
        return fingerprint(values)
