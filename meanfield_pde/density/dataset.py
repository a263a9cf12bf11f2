"""A run as a dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde.density.checkpoint import checkpoint_variables
from meanfield_pde.density.grid.state import GridState
from meanfield_pde.density.refinement import Refinement
from meanfield_pde.equations.trajectory import PATH_TOLERANCE, linear_spacing
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import finer_path_times, path_times
from meanfield_pde.storage.layout import density_variables, make_result


def as_dataset(
    refinement: Refinement[GridState], problem: Problem, settings: Mapping[str, Any]
) -> xr.Dataset | None:
    """The best run so far, at the times that it reached; None if it reached none."""
    run = refinement.best
    if run is None or run.state is None:
        return None
    k, reached = problem.k, slice(run.reached)
    masses, axes = run.masses[reached], tuple(range(2, 2 + k))
    joint = masses[:, :, *[slice(1, -1)] * k]
    rim = np.pad(np.zeros(joint.shape[2:], bool), 1, constant_values=True)
    marginals = [masses.sum(axes[:i] + axes[i + 1 :])[..., 1:-1] for i in range(k)]
    variables, coordinates = density_variables(
        problem,
        run.outputs.edges[1:-1],
        joint=joint,
        marginal=np.stack(marginals, axis=1),
        outside=masses[:, :, rim].sum(-1),
    )
    Q, R = run.path.interpolants()
    steps = np.unique(run.path.times.clip(max=run.state.time))
    span, segments = (steps[0], steps[-1]), (steps[:-1], steps[1:])
    dense = path_times(*span)
    if len(steps) > 1:
        tolerance = min(settings["tol"] / 4, PATH_TOLERANCE)
        spacings = np.minimum(*(linear_spacing(curve, *segments, tolerance) for curve in (Q, R)))
        dense = np.union1d(dense, finer_path_times(*span, *segments, spacings))
    variables |= {
        "Q": (("time", "estimate", "source"), run.Q[reached]),
        "R": (("time", "estimate", "partner"), run.R[reached]),
        "second_moment": (("time", "estimate", "partner"), run.second[reached]),
        "error": ("time", refinement.error[reached]),
        "runaway": (("time", "estimate"), run.flags[reached]),
        "Q_path": (("path_time", "estimate", "source"), Q(dense)),
        "R_path": (("path_time", "estimate", "partner"), R(dense)),
        "cells": run.most_cells,
        "steps": run.path.steps,
    }
    if refinement.checkpoint is not None:
        variables |= checkpoint_variables(refinement.checkpoint)
    coordinates |= {"time": run.outputs.times[reached], "path_time": dense}
    return make_result("solve", problem, settings, variables, coordinates)
