"""The solver's own last state, kept in a result so that a later call can continue from it."""

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.state import Patch
from meanfield_pde.density.grid.stencils import REACH
from meanfield_pde.density.methods import AnyState, Methods
from meanfield_pde.density.mixture.method import NodeState
from meanfield_pde.density.refinement import Checkpoint
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.continuation import require_state
from meanfield_pde.storage.layout import Variables

_DAMAGED = "start's state_ variables are damaged: solve that problem again."


def checkpoint_variables(checkpoint: Checkpoint[AnyState]) -> Variables:
    """The grids differ in size, so their faces and masses are laid end to end.

    The two runs may differ in their nodes, and the one with fewer is padded with zeros.
    """
    runs = checkpoint.state, checkpoint.coarse or checkpoint.state
    grids = [(run.grids if isinstance(run, NodeState) else run).patches for run in runs]
    patches = [*grids[0], *grids[1]]
    axes = [axis for patch in patches for axis in patch.grid.axes]
    kinks = [np.isin(np.arange(len(axis.faces)), axis.breaks[1:-1]) for axis in axes]
    shapes = _padded([np.array([patch.grid.shape for patch in run]) for run in grids])
    variables = {
        "state_time": checkpoint.state.time,
        "state_resolution": checkpoint.resolution,
        "state_shape": (("state_run", "state_grid", "state_axis"), shapes),
        "state_faces": ("state_face", np.concatenate([axis.faces for axis in axes])),
        "state_kinks": ("state_face", np.concatenate(kinks)),
        "state_masses": ("state_cell", np.concatenate([m.ravel() for _, m in patches])),
    }
    if nodes := [run.nodes.atoms for run in runs if isinstance(run, NodeState)]:
        variables["state_nodes"] = ("state_run", "state_grid", "state_source"), _padded(nodes)
    return variables


def _padded(tables: list[np.ndarray]) -> np.ndarray:
    rows = max(map(len, tables))
    return np.array([np.pad(table, ((0, rows - len(table)), (0, 0))) for table in tables])


def read_checkpoint(start: xr.Dataset, problem: Problem, methods: Methods) -> Checkpoint[AnyState]:
    names = ("state_shape", "state_faces", "state_kinks", "state_masses")
    of_nodes = ["state_nodes"] if problem.prior.law else []
    time = require_state(start, problem, (*names, *of_nodes, "error", "runaway"))
    shapes, faces, kinks, masses = (start[name].to_numpy() for name in names)
    if shapes.ndim != 3 or shapes.shape[::2] != (2, problem.k):
        raise InputError(_DAMAGED)
    used = np.asarray(shapes.any(axis=2))
    patches, states = _stored_patches(shapes[used], faces, kinks, masses), []
    for run, own in enumerate([patches[: used[0].sum()], patches[used[0].sum() :]]):
        atoms = start["state_nodes"].to_numpy()[run, used[run]] if of_nodes else None
        if (state := methods.stored_state(time, own, atoms)) is None:
            raise InputError(_DAMAGED)
        states.append(state)
    error, flags = (start[name].to_numpy() for name in ("error", "runaway"))
    last = start["time"].to_numpy() == time
    return Checkpoint(
        states[0],
        states[1] if np.isfinite(error[last]).all() else None,
        float(start["state_resolution"]) if "state_resolution" in start else None,
        float(error[last][0]),
        flags[last][0],
    )


def _stored_patches(shapes: Integers, faces: Floats, kinks: Floats, masses: Floats) -> list[Patch]:
    if (
        not (shapes + 1).sum() == faces.size == kinks.size
        or shapes.prod(axis=1).sum() != masses.size
        or shapes.min(initial=REACH + 1) <= REACH
    ):
        raise InputError(_DAMAGED)
    ends = np.cumsum(shapes + 1)[:-1]
    axes = map(_stored_axis, np.split(faces, ends), np.split(kinks, ends))
    blocks = np.split(masses.astype(float), np.cumsum(shapes.prod(axis=1))[:-1])
    if not all(abs(block.sum() - 1) < 1e-9 for block in blocks):
        raise InputError(_DAMAGED)
    return [
        Patch(Grid([next(axes) for _ in shape]), block.reshape(shape))
        for shape, block in zip(shapes, blocks, strict=True)
    ]


def _stored_axis(faces: Floats, is_kink: Floats) -> Axis:
    breaks = np.unique([0, *np.flatnonzero(is_kink), len(faces) - 1])
    if not (np.diff(faces) > 0).all() or np.diff(breaks).min() <= REACH:
        raise InputError(_DAMAGED)  # the kernels do not check their indices
    return Axis(faces.astype(float), kinks=faces[is_kink.astype(bool)])
