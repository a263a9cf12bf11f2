"""Finished points on disk, each in a file named after everything that it depends on."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from meanfield_pde._support.atomic_write import replacing
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.readers.files import as_path
from meanfield_pde.storage.netcdf import check_writable
from meanfield_pde.sweeps.fingerprint import (
    Fingerprint,
    Fingerprints,
    fingerprint,
    package_fingerprint,
)
from meanfield_pde.sweeps.grid import Point
from meanfield_pde.sweeps.point import Array, Job, PointResult

_ONLY_HOW_IT_RUNS = ("workers", "progress")


class Folder:
    """The points of one sweep. Other sweeps may share the folder, even at the same time."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        job: Job,
        points: Mapping[Point, tuple[Problem, dict[str, Any], int | None]],
    ) -> None:
        """`points` gives each one's problem, own keywords and seed."""
        self._path = as_path("folder", path)
        settings = {k: v for k, v in job.keywords.items() if k not in _ONLY_HOW_IT_RUNS}
        try:
            fingerprints = Fingerprints()
            shared = fingerprints.of((package_fingerprint(), job.call, settings, job.keep))
            # All the names are fixed now, before a call can alter what it refers to.
            self._names = {p: _names(fingerprints, shared, own) for p, own in points.items()}
        except (TypeError, RecursionError) as error:
            raise InputError(
                f"folder = {str(path)!r}: a function of yours uses an object whose changes cannot "
                f"be seen ({error}), so a kept point could be stale. Do without it, or the folder."
            ) from None
        try:
            self._path.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise refusal("folder", str(path), f"{reason}; choose another folder") from None
        check_writable(self._path / "point.npz")

    def read(self, point: Point) -> PointResult | None:
        """The kept outcome; None if there is none or its file is damaged."""
        return next(filter(None, map(self._read, self._files(point))), None)

    def _read(self, path: Path) -> PointResult | None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                index = json.loads(arrays["index"].item())
                variables, coordinates = (
                    {
                        name: Array(tuple(dims), arrays[f"{group}{i}"], attrs)
                        for i, (name, dims, attrs) in enumerate(index[group])
                    }
                    for group in ("variables", "coordinates")
                )
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            return None
        return PointResult(variables, coordinates, index["attrs"], [*map(tuple, index["warnings"])])

    def write(self, point: Point, outcome: PointResult) -> None:
        index: dict[str, Any] = {"attrs": outcome.attrs, "warnings": outcome.warnings}
        arrays: dict[str, Any] = {}
        for group, named in ("variables", outcome.variables), ("coordinates", outcome.coordinates):
            index[group] = [(name, array.dims, array.attrs) for name, array in named.items()]
            arrays |= {f"{group}{i}": array.values for i, array in enumerate(named.values())}
        save = np.savez_compressed if "pair_density" in outcome.variables else np.savez
        with replacing(self._files(point)[0]) as file:
            save(file, index=json.dumps(index), **arrays)

    def _files(self, point: Point) -> list[Path]:
        return [self._path / f"{name}.npz" for name in self._names[point]]


def _names(fingerprints: Fingerprints, shared: Fingerprint, point: Any) -> list[str]:
    """The names under which a point may be kept. It is written under the first.

    This process runs the code that it has loaded, and a new one the code on disk, so both count.
    But while the user's own files are as they were loaded, the loaded code says all, and a later
    edit elsewhere in them need not cost the point.
    """
    own = fingerprints.of(point)
    files = fingerprints.on_disk(shared.modules | own.modules)
    loose = fingerprint((shared.loaded, own.loaded, files.installed))[:32]
    exact = fingerprint((loose, files.own))[:32]
    return [exact] if files.own_edited else [loose, exact]
