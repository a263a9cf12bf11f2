"""The points of a sweep."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import as_array
from meanfield_pde._support.checks import refusal, whole_number
from meanfield_pde._support.limits import MAX_KNOTS, require_memory
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedule_forms import as_keys
from meanfield_pde.model.schedules import Schedule
from meanfield_pde.storage import swept_values
from meanfield_pde.storage.swept_values import N, bare, file_named, has_priors, labels_of, text_of
from meanfield_pde.sweeps.fingerprint import fingerprint

Point = tuple[int, ...]  # a position along each axis

_LEAST_BYTES_A_POINT = 4_000  # its future and its record, whatever the call returns


@dataclass(frozen=True)
class SweptKey:
    key: str
    given: list[Any]
    values: list[Any]  # as the result records them: with a file's matrix, and without its folder
    labels: NDArray[Any]  # the coordinate: numbers, or else text


class SweepGrid:
    """The product of some keys' values."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        if not isinstance(table, Mapping) or not table:
            raise refusal("grid", table, "give keys and their values, as {'tau': [0.01, 0.02]}")
        listed = {key: _values(key, values) for key, values in table.items()}
        self.shape = tuple(map(len, listed.values()))
        self.size = math.prod(self.shape)
        self.require_room(_LEAST_BYTES_A_POINT * self.size)
        for outer, inner in itertools.combinations(listed, 2):
            if outer.startswith(f"{inner}."):
                raise refusal("grid", list(listed), f"put {inner!r} first, or it undoes {outer!r}")
        self.axes = [_axis(key, [*map(_plain, values)]) for key, values in listed.items()]
        self.keys = tuple(listed)

    def __iter__(self) -> Iterator[Point]:
        return iter(np.ndindex(*self.shape))

    def values(self, point: Point) -> dict[str, Any]:
        return {axis.key: axis.values[i] for axis, i in zip(self.axes, point, strict=True)}

    def changes(self, point: Point) -> dict[str, Any]:
        """Return the point's keys of the problem."""
        return swept_values.problem_changes(self.values(point))

    def keywords(self, point: Point) -> dict[str, Any]:
        """Return the point's keywords of the call: its n, if that is swept."""
        return {N: self.values(point)[N]} if N in self.keys else {}

    def note(self, point: Point) -> str | None:
        """Return what was adjusted in the prior's file that the point read."""
        return (swept_values.recorded_prior(self.values(point)) or {}).get("note")

    def describe(self, point: Point) -> str:
        places = zip(self.axes, point, strict=True)
        return ", ".join(f"{axis.key} = {axis.labels[i].item()}" for axis, i in places)

    def seed(self, point: Point, base: int) -> int:
        """Return a seed from the point's values, whatever their order and the other points."""
        values = {key: text_of(bare(value)) for key, value in sorted(self.values(point).items())}
        return int(fingerprint((base, values))[:13], 16)  # 52 bits: exact as a float too

    def require_room(self, n_bytes: float) -> None:
        remedy = "use fewer points, times or bins, or name the variables that you need in keep"
        require_memory(n_bytes, f"A sweep of {self.size:,} points", remedy)

    def problems(self, base: Problem) -> tuple[dict[Point, Problem], dict[Point, str]]:
        """Return each point's problem, and the reason for each combination that makes none.

        A value that makes none in any combination is a mistake, and is refused.
        """
        problems, reasons = {}, {}
        possible = np.ones(self.shape, bool)
        for point in self:
            try:
                self._read_prior(base, point)
                problems[point] = base.replace(self.changes(point))
            except InputError as error:
                reasons[point], possible[point] = str(error), False
        for point, reason in reasons.items():
            if not all(possible.take(i, axis).any() for axis, i in enumerate(point)):
                raise InputError(f"In the grid: {reason}")
        return problems, reasons

    def _read_prior(self, base: Problem, point: Point) -> None:
        """Read each file once and here, so that all points and the record have the same matrix."""
        if (key := swept_values.file_key(self.keys)) is None:
            return
        given = {axis.key: axis.given[i] for axis, i in zip(self.axes, point, strict=True)}
        if has_priors(given[key]) or (key.lower() == "prior" and not file_named(key, given[key])):
            return
        values, i = self.axes[at := self.keys.index(key)].values, point[at]
        if not has_priors(values[i]):
            values[i] = {"value": values[i], "priors": {}}
        if (reading := swept_values.reading_of(self.values(point))) not in values[i]["priors"]:
            problem = base.replace({name: bare(given[name]) for name in given if name != N})
            values[i]["priors"][reading] = swept_values.prior_record(problem)


def _values(key: Any, values: Any) -> Any:
    if not isinstance(key, str) or not key or "/" in key:
        raise refusal("grid key", key, "give a key of the problem, as 'regularizer.strength'")
    if hasattr(values, "__array__"):
        values = as_array(values)
    ordered = values.ndim > 0 if isinstance(values, np.ndarray) else isinstance(values, Sequence)
    if not ordered or isinstance(values, str | bytes) or len(values) == 0:
        raise refusal(f"grid[{key!r}]", values, "give a list of at least one value")
    return values


def _axis(key: str, values: list[Any]) -> SweptKey:
    if key == N:
        values = [_dimension(value) for value in values]
    recorded = _without_folders(key, values)
    labels = labels_of([*map(bare, recorded)])
    distinct, counts = np.unique(labels, return_counts=True, equal_nan=False)
    if counts.max() > 1:
        raise refusal(f"grid[{key!r}]", values, f"give {distinct[counts.argmax()]} only once")
    return SweptKey(key, values, recorded, labels)


def _without_folders(key: str, values: list[Any]) -> list[Any]:
    """Return the values with each absolute path cut to the shortest end that tells it apart."""
    names = [file_named(key, value) for value in values]
    paths = {Path(name) for name in names if isinstance(name, str)}
    recorded = list(values)
    for i, name in enumerate(names):
        if isinstance(name, str) and (path := Path(name)).is_absolute():
            ends = [path.parts[start:] for start in range(len(path.parts) - 1, 0, -1)]
            others = [other.parts for other in paths - {path}]
            free = (end for end in ends if all(other[-len(end) :] != end for other in others))
            short = "/".join(next(free, path.parts[1:]))
            recorded[i] = short
            if isinstance(table := values[i], dict):
                recorded[i] = {part: short if v is name else v for part, v in table.items()}
    return recorded


def _dimension(value: Any) -> int:
    if isinstance(value, float) and 1 <= value < math.inf:
        if not math.isclose(value, round(value), rel_tol=1e-12):  # geomspace misses by rounding
            raise refusal(f"grid[{N!r}]", value, "give whole numbers, as np.round makes them")
        value = round(value)
    return whole_number(f"grid[{N!r}]", value, 1, 2**53)


def _plain(value: Any) -> Any:
    """Return the value as it will come back from a stored result, but with its functions."""
    if has_priors(value):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Schedule):
        return _plain(as_keys(value))
    if isinstance(value, range) and not value[MAX_KNOTS:]:  # a longer one is refused later
        return list(value)
    if hasattr(value, "__array__"):
        return as_array(value).tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value
