"""Finished points on disk. None is deleted, so one that went stale serves again after an undo.

A point's file is NAME.BATCH.VARIANT.npz. The name is a digest of all that it is known to depend on.
The points of a batch agree: one sweep computed them, or checked the earlier ones before it added
more. The variant stands for the code of the problem's functions and the files that the call read.
"""

import json
import os
import time
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import psutil

from meanfield_pde._support.checks import refusal
from meanfield_pde._support.files import replacing
from meanfield_pde._support.source_files import code_in, on_disk
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.model.dotted import entry_at, with_change
from meanfield_pde.model.functions import entrywise
from meanfield_pde.model.problem import Problem, keys_of
from meanfield_pde.model.schedule_forms import FUNCTION_KEYS, SCHEDULED_KEYS
from meanfield_pde.readers.files import as_path
from meanfield_pde.storage.output_files import check_writable
from meanfield_pde.sweeps.fingerprint import PACKAGE, Fingerprints, fingerprint
from meanfield_pde.sweeps.grid import Point
from meanfield_pde.sweeps.point import Array, PointResult
from meanfield_pde.sweeps.read_files import digest_of, stamp_of

_DAMAGE = OSError, ValueError, KeyError, EOFError, BadZipFile, zlib.error
_DIGITS = 12  # of a batch and of a variant
_LENGTH = 32  # of a name, in hexadecimal digits
# Where a problem's functions are compared. Both sets are dense near 0, and include it.
_POSITIONS = np.sinh(np.arange(-1000, 1001) / 220)  # up to ±47, within which they are checked
_TIMES = np.sinh(np.arange(1000) / 55) / 10  # up to 4e6


class PointName(NamedTuple):
    inputs: str  # counts a score, a rule, a φ or a schedule by its values
    code: str  # of those functions, which may differ where their values were not compared


def point_names(
    shared: Any, problems: Mapping[Point, Problem], keywords: Callable[[Point], Any]
) -> dict[Point, PointName]:
    """Return the names of points that have `shared` in common, and each a problem and keywords."""
    common, data = fingerprint((package_fingerprint(), shared)), Fingerprints()
    known: dict[tuple[str, int], tuple[str, str]] = {}  # many points have the same function
    names = {}
    for point, problem in problems.items():
        keys, codes = dict(keys_of(problem)), list[str]()
        for key in FUNCTION_KEYS:
            if callable(function := entry_at(keys, key)):
                if (key, id(function)) not in known:
                    # The code comes first, since calling a function may change its state.
                    code = fingerprint(function)
                    known[key, id(function)] = code, _by_values(key, function, problem)
                code, values = known[key, id(function)]
                keys, codes = with_change(keys, key, values), [*codes, code]
        # A stored problem keeps the classes of its prior, which its keys may not give again.
        classes = problem.prior.atoms, problem.prior.weights
        inputs = data.of((common, keys, classes, keywords(point)))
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


def _by_values(key: str, function: Callable[..., Any], problem: Problem) -> str:
    with collecting_warnings(), np.errstate(all="ignore"):
        if key == "rule.function" and (rule := problem.user_rule):
            return fingerprint(rule(rule.probes))
        if key not in SCHEDULED_KEYS:
            return fingerprint(entrywise(key, function)(_POSITIONS))
        values = []
        with suppress(Exception):  # it need not be defined after the sweep's last time
            for moment in _TIMES.tolist():
                values.append(np.array(function(moment), float).tobytes())
        return fingerprint(values)


class Batch(NamedTuple):
    """Kept points for which the check of one can vouch."""

    name: str
    files: dict[Point, Path]
    is_same_code: bool  # whether their problems' functions are those of this sweep


class Folder:
    """The points of one sweep. Other sweeps may share the folder, even at the same time."""

    def __init__(self, path: str | os.PathLike[str], names: Mapping[Point, PointName]) -> None:
        self._path, self._names = as_path("folder", path), names
        try:
            self._path.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise refusal("folder", str(path), f"{reason}; choose another folder") from None
        check_writable(self._path / "point.npz")
        self._batch, self._has_joined = uuid.uuid4().hex[:_DIGITS], False
        self._written: list[Path] = []
        self._inputs: dict[str, str | None] = {}  # the digest of each file that a point has read
        self._digest = cache(digest_of)

    def batches(self) -> list[Batch]:
        """Return the kept points whose inputs are unchanged, with the likeliest batch first."""
        found: dict[tuple[str, str, str], dict[Point, Path]] = {}
        for point, file, code in self._unchanged():
            now = self._names[point].code
            rewrite = ("", "") if code == now else (code, now)
            found.setdefault((file.name.split(".")[1], *rewrite), {})[point] = file
        batches = [Batch(name, files, not old) for (name, old, _), files in found.items()]
        return sorted(batches, key=lambda batch: not batch.is_same_code)

    def join(self, batch: Batch) -> None:
        """Add this sweep's points to the first batch that passes its check, to save later ones."""
        if self._has_joined:
            return
        for file in self._written:
            with suppress(OSError):
                file.replace(file.with_name(file.name.replace(self._batch, batch.name)))
        self._batch, self._has_joined = batch.name, True

    def note_inputs(self, outcome: PointResult) -> None:
        """Count the files that a point read for all later ones too, since a call may cache them."""
        for name, stamp in outcome.files.items():
            now = stamp_of(name)  # None also for a file that only a cluster's workers see
            digest = self._digest(name, now) if now in (stamp, None) else "changed as it ran"
            self._inputs.setdefault(name, digest)

    def write(self, point: Point, outcome: PointResult) -> None:
        name, code = self._names[point]
        index: dict[str, Any] = {"code": code, "inputs": self._inputs}
        variant = fingerprint(index)[:_DIGITS]
        index |= {"attrs": outcome.attrs, "warnings": outcome.warnings}
        arrays: dict[str, Any] = {}
        for group, named in ("variables", outcome.variables), ("coordinates", outcome.coordinates):
            index[group] = [(name, array.dims, array.attrs) for name, array in named.items()]
            arrays |= {f"{group}{i}": array.values for i, array in enumerate(named.values())}
        save = np.savez_compressed if "pair_density" in outcome.variables else np.savez
        with replacing(file := self._path / f"{name}.{self._batch}.{variant}.npz") as stream:
            save(stream, index=json.dumps(index), **arrays)
        self._written.append(file)

    def _unchanged(self) -> Iterator[tuple[Point, Path, str]]:
        """Yield each file whose inputs are as they were, with its point and code, newest first."""
        points: dict[str, list[Point]] = {}  # two values of a key may make the same problem
        for point, name in self._names.items():
            points.setdefault(name.inputs, []).append(point)
        files = [file for file in self._path.glob("*.*.*.npz") if file.name.split(".")[0] in points]
        digest = cache(lambda name: self._digest(name, stamp_of(name)))
        for file in sorted(files, key=lambda file: (stamp_of(str(file)) or ())[::-1], reverse=True):
            try:
                with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
                    index = json.loads(arrays["index"].item())
            except _DAMAGE:
                continue
            if all(digest(name) == then for name, then in index["inputs"].items()):
                yield from ((at, file, index["code"]) for at in points[file.name.split(".")[0]])


def read_point(file: Path) -> PointResult | None:
    """Return the kept outcome, or None if its file is damaged."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            index = json.loads(arrays["index"].item())
            variables, coordinates = (
                {
                    name: Array(tuple(dims), arrays[f"{group}{i}"], attrs)
                    for i, (name, dims, attrs) in enumerate(index[group])
                }
                for group in ("variables", "coordinates")
            )
    except _DAMAGE:
        return None
    return PointResult(variables, coordinates, index["attrs"], [*map(tuple, index["warnings"])])
