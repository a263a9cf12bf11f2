"""A run as a dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._arrays import Floats
from meanfield_pde.fokker_planck.checkpoint import Checkpoint
from meanfield_pde.fokker_planck.refinement import Refinement
from meanfield_pde.results.layout import density_variables, make_result, path_times


def as_dataset(refinement: Refinement, settings: Mapping[str, Any]) -> xr.Dataset | None:
    """The best run so far, at the times that it reached; None if it reached none."""
    run = refinement.best
    if run is None or run.state is None:
        return None
    k, reached = run.problem.k, slice(run.reached)
    masses, axes = run.masses[reached], tuple(range(2, 2 + k))
    joint = masses[:, :, *[slice(1, -1)] * k]
    rim = np.pad(np.zeros(joint.shape[2:], bool), 1, constant_values=True)
    marginals = [masses.sum(axes[:i] + axes[i + 1 :])[..., 1:-1] for i in range(k)]
    variables, coordinates = density_variables(
        run.problem,
        run.edges[1:-1],
        joint=joint,
        marginal=np.stack(marginals, axis=1),
        outside=masses[:, :, rim].sum(-1),
    )
    steps, Q, R = map(np.array, zip(*run.path, strict=True))
    dense = path_times(steps[0], run.state.time)
    variables |= {
        "Q": (("time", "estimate", "source"), run.Q[reached]),
        "R": (("time", "estimate", "partner"), run.R[reached]),
        "second_moment": (("time", "estimate", "partner"), run.second[reached]),
        "error": ("time", refinement.error[reached]),
        "runaway": (("time", "estimate"), run.runaway[reached]),
        "Q_path": (("path_time", "estimate", "source"), _interpolate(steps, Q, dense)),
        "R_path": (("path_time", "estimate", "partner"), _interpolate(steps, R, dense)),
        "cells": run.most_cells,
        "steps": len(steps) - 1,
    }
    if refinement.witness is not None:
        variables |= Checkpoint(run.state, refinement.witness).variables()
    coordinates |= {"time": run.times[reached], "path_time": dense}
    return make_result("solve", run.problem, settings, variables, coordinates)


def _interpolate(known: Floats, values: Floats, wanted: Floats) -> Floats:
    """By the cubic through the four nearest steps; importing SciPy's would outlast the solve."""
    count = min(4, len(known))
    first = np.clip(np.searchsorted(known, wanted) - 2, 0, len(known) - count)
    out = np.zeros((len(wanted), *values.shape[1:]))
    for j in range(count):
        basis = np.ones(len(wanted))
        for other in set(range(count)) - {j}:
            basis *= (wanted - known[first + other]) / (known[first + j] - known[first + other])
        out += basis[:, None, None] * values[first + j]
    return out
