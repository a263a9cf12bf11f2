"""The `law_` variables: each estimate's marginal given u, at the nodes, on the solver's cells.

They come from two runs: the best, and a coarser one whose distance from it shows the error. Nodes,
faces and kinks differ in number from time to time, and are padded with NaN.

Under a cumulative penalty they are the laws of z, and `law_threshold` (time) is its θ.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats

_CELLS = "estimate", "law_run", "law_node", "law_face"
_DIMENSIONS = {  # after `time` or `branch`
    "law_u": ("law_run", "law_node", "source"),
    "law_faces": _CELLS,
    "law_masses": _CELLS,
    "law_kinks": ("law_kink",),
    "law_steepness": ("estimate", "law_kink"),
    "law_margin": (),
}
LAW_VARIABLES = tuple(_DIMENSIONS)
PADDED_AXES = "law_node", "law_face", "law_kink"


class NodeMarginals(NamedTuple):
    """The law of one estimate's coordinate given each node, in one run at one time."""

    u: Floats  # (node, p)
    faces: Floats  # (node, face), padded with NaN
    masses: Floats  # (node, face): that of the cell above the face
    kinks: Floats  # (kink,): where the density may not be smooth
    steepness: Floats  # (kink,): half the fall there in the slope of log P


def padded(rows: Sequence[Floats], size: int) -> Floats:
    """Return the rows (row, `size`), each filled up with NaN."""
    out = np.full((len(rows), size), np.nan)
    for row, values in zip(out, rows, strict=True):
        row[: len(values)] = values
    return out


def law_variables(
    runs: Sequence[Sequence[Sequence[NodeMarginals]]], margin: Floats
) -> dict[str, Any]:
    """Return the variables, from the laws by run, time and estimate.

    The best run's error is `margin` (time,) times its distance from the other.
    """
    laws = {(t, i, r): law for r, run in enumerate(runs) for t, i, law in _entries(run)}
    nodes, faces = np.max([law.faces.shape for law in laws.values()], axis=0)
    kinks = max(1, *(len(law.kinks) for law in laws.values()))  # netCDF has no empty axis
    times, k, p = len(margin), len(runs[0][0]), runs[0][0][0].u.shape[1]
    u, cells = (
        np.full((times, 2, nodes, p), np.nan),
        np.full((2, times, k, 2, nodes, faces), np.nan),
    )
    places, steepness = np.full((times, kinks), np.nan), np.full((times, k, kinks), np.nan)
    for (time, estimate, run), law in laws.items():
        u[time, run, : len(law.u)] = law.u
        cells[:, time, estimate, run, : len(law.u), : law.faces.shape[1]] = law.faces, law.masses
        if not run:
            places[time, : len(law.kinks)] = law.kinks
            steepness[time, estimate, : len(law.kinks)] = law.steepness
    pairs = zip(_DIMENSIONS.items(), (u, *cells, places, steepness, margin), strict=True)
    return {name: (("time", *dims), values) for (name, dims), values in pairs}


def _entries(run: Sequence[Sequence[NodeMarginals]]) -> list[tuple[int, int, NodeMarginals]]:
    return [(t, i, law) for t, laws in enumerate(run) for i, law in enumerate(laws)]


def values_along(array: xr.DataArray, dims: Sequence[str]) -> NDArray[Any]:
    """Return the values along `dims`, with a length of 1 for any that was selected."""
    return np.asarray(array.variable.set_dims(dims))  # type: ignore[no-untyped-call]


class StoredMarginals:
    """The `law_` variables of a result along `time` or `branch`, which may be selected."""

    def __init__(self, result: xr.Dataset, along: str) -> None:
        self._u, self._faces, self._masses, self._kinks, self._steepness, self.margin = (
            values_along(result[name], (along, *dims)) for name, dims in _DIMENSIONS.items()
        )
        self.threshold = np.full(len(self.margin), np.nan)
        if "law_threshold" in result:
            self.threshold = values_along(result["law_threshold"], (along,))

    def at(self, row: int, estimate: int, run: int) -> NodeMarginals:
        """Return the law at these indices, without the padding of its nodes and kinks."""
        nodes, kinks = ~np.isnan(self._u[row, run]).all(axis=1), ~np.isnan(self._kinks[row])
        return NodeMarginals(
            self._u[row, run, nodes][:, ~np.isnan(self._u[row, run]).all(axis=0)],
            self._faces[row, estimate, run, nodes],
            self._masses[row, estimate, run, nodes],
            self._kinks[row, kinks],
            self._steepness[row, estimate, kinks],
        )
