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
from meanfield_pde.sweeps.fingerprint import fingerprint, package_fingerprint
from meanfield_pde.sweeps.grid import Point
from meanfield_pde.sweeps.point import Array, Job, PointResult

_ONLY_HOW_IT_RUNS = ("workers", "progress")


class Folder:
    """The points of one sweep. Other sweeps may share the folder, even at the same time."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        job: Job,
        points: Mapping[Point, tuple[Problem, int | None]],
    ) -> None:
        """`points` gives each one's problem and seed."""
        self._path = as_path("folder", path)
        settings = {k: v for k, v in job.keywords.items() if k not in _ONLY_HOW_IT_RUNS}
        try:
            shared = fingerprint((package_fingerprint(), job.call, settings, job.keep))
            # All the names are fixed now, before a call can alter what it refers to.
            self._names = {p: fingerprint((shared, *own))[:32] for p, own in points.items()}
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
        try:
            with self._file(point).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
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
        with replacing(self._file(point)) as file:
            np.savez(file, index=json.dumps(index), **arrays)

    def _file(self, point: Point) -> Path:
        return self._path / f"{self._names[point]}.npz"
