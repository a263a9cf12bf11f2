"""The solver's own last state, kept in a result so that a later call can continue from it."""

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.state import GridState, Patch
from meanfield_pde.density.grid.stencils import REACH
from meanfield_pde.density.refinement import Checkpoint
from meanfield_pde.equations.protocol import Equation
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.continuation import require_state
from meanfield_pde.storage.layout import Variables

_DAMAGED = "start's state_ variables are damaged: solve that problem again."


def checkpoint_variables(checkpoint: Checkpoint[GridState]) -> Variables:
    """The grids differ in size, so their faces and masses are laid end to end."""
    patches = [*checkpoint.state.patches, *(checkpoint.coarse or checkpoint.state).patches]
    axes = [axis for patch in patches for axis in patch.grid.axes]
    kinks = [np.isin(np.arange(len(axis.faces)), axis.breaks[1:-1]) for axis in axes]
    shapes = np.reshape([patch.grid.shape for patch in patches], (2, len(patches) // 2, -1))
    return {
        "state_time": checkpoint.state.time,
        "state_resolution": checkpoint.resolution,
        "state_shape": (("state_run", "state_grid", "state_axis"), shapes),
        "state_faces": ("state_face", np.concatenate([axis.faces for axis in axes])),
        "state_kinks": ("state_face", np.concatenate(kinks)),
        "state_masses": ("state_cell", np.concatenate([m.ravel() for _, m in patches])),
    }


def read_checkpoint(
    start: xr.Dataset, problem: Problem, equation: Equation
) -> Checkpoint[GridState]:
    names = ("state_shape", "state_faces", "state_kinks", "state_masses")
    time = require_state(start, problem, (*names, "error", "runaway"))
    shapes, faces, kinks, masses = (start[name].to_numpy() for name in names)
    if (
        shapes.shape != (2, len(equation.weights), problem.k)
        or not (shapes + 1).sum() == faces.size == kinks.size
        or shapes.prod(axis=2).sum() != masses.size
        or shapes.min() <= REACH
    ):
        raise InputError(_DAMAGED)
    ends = np.cumsum(shapes + 1)[:-1]
    axes = map(_stored_axis, np.split(faces, ends), np.split(kinks, ends))
    blocks = np.split(masses.astype(float), np.cumsum(shapes.prod(axis=2))[:-1])
    if not all(abs(block.sum() - 1) < 1e-9 for block in blocks):
        raise InputError(_DAMAGED)
    patches = [
        Patch(Grid([next(axes) for _ in shape]), block.reshape(shape))
        for shape, block in zip(shapes.reshape(-1, problem.k), blocks, strict=True)
    ]
    halves = patches[: len(patches) // 2], patches[len(patches) // 2 :]
    state, coarse = (GridState.of(time, half, equation) for half in halves)
    error, flags = (start[name].to_numpy() for name in ("error", "runaway"))
    last = start["time"].to_numpy() == time
    return Checkpoint(
        state,
        coarse if np.isfinite(error[last]).all() else None,
        float(start["state_resolution"]) if "state_resolution" in start else None,
        float(error[last][0]),
        flags[last][0],
    )


def _stored_axis(faces: Floats, is_kink: Floats) -> Axis:
    breaks = np.unique([0, *np.flatnonzero(is_kink), len(faces) - 1])
    if not (np.diff(faces) > 0).all() or np.diff(breaks).min() <= REACH:
        raise InputError(_DAMAGED)  # the kernels do not check their indices
    return Axis(faces.astype(float), kinks=faces[is_kink.astype(bool)])
