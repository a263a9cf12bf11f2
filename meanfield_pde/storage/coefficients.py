"""The equation's coefficients A, B and D as a result has them, and its `equation_` variables.

Those are for storage alone. They go back to t = 0 through every stage of a continued run, so that
the equation can be solved again for another u:

    equation_steps         A, B, D and c at each step, of the best run and of the one that judged it
    equation_margin        the best run's error, in units of its distance from the other
    equation_node_error    the error of Q from the integral over a continuous prior
    equation_phi           each user-defined φ, in pieces
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.model.functions import NotStored
from meanfield_pde.model.penalty_pieces import PenaltyPieces, penalty_pieces
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.regularizers import Regularizer
from meanfield_pde.model.schema import Keys
from meanfield_pde.storage.record import problem_from

COEFFICIENTS = "A", "B", "D"
COEFFICIENT_PATHS = tuple(f"{name}_path" for name in COEFFICIENTS)
EQUATION_VARIABLES = "equation_steps", "equation_margin", "equation_node_error", "equation_phi"
STEP_AXES = "equation_run", "equation_step", "equation_entry"

_COLUMNS = "partner", "source", "partner"
_PHI_AXES = "equation_piece", "equation_term"  # a row has its stage, centre, radius and series


def coefficient_variables(along: str, *values: Floats) -> dict[str, Any]:
    """Return A, B and D (along, k, ·) as variables along `path_time` or `branch`."""
    names = COEFFICIENT_PATHS if along == "path_time" else COEFFICIENTS
    return {
        name: ((along, "estimate", column), each)
        for name, column, each in zip(names, _COLUMNS, values, strict=True)
    }


def timeless(array: xr.DataArray) -> xr.DataArray:
    """Return an `equation_` variable without the time, along which `where` and the like copy it."""
    return array.max("time") if "time" in array.dims else array


def phi_variables(
    penalty: Regularizer | None, stage: int = 0, start: xr.Dataset | None = None
) -> dict[str, Any]:
    """Return `equation_phi` for the `stage` that follows `start`, if any φ so far is the user's.

    A φ that is that of the stage before is not stored again.
    """
    table = _phi_table(start)
    if penalty and penalty.function is not None:
        rows = _rows(penalty)
        last = table[table[:, 0] == table[:, 0].max(initial=0), 1:]
        if not np.array_equal(_widened(last, rows), _widened(rows, last)):
            rows = np.column_stack([np.full(len(rows), stage), rows])
            table = np.vstack([_widened(table, rows), _widened(rows, table)])
    return {"equation_phi": (_PHI_AXES, table)} if len(table) else {}


def stored_penalty(
    result: xr.Dataset, penalty: Regularizer | None, stage: int
) -> Regularizer | None:
    """Return the recorded penalty of a stage, with its lost φ restored where that was kept."""
    if penalty is None or not isinstance(penalty.function, NotStored):
        return penalty
    table = _phi_table(result)
    stages = table[:, 0]
    rows = table[stages == stages[stages <= stage].max(initial=-1)]
    if not (len(rows) and (rows[:, 2] > 0).all()):
        return penalty
    return replace(penalty, function=PenaltyPieces(rows[:, 1], rows[:, 2], rows[:, 3:].T))


def stage_problem(keys: Keys) -> Problem:
    """Return the problem of a recorded stage."""
    return problem_from({"problem": json.dumps(keys)})


def _rows(penalty: Regularizer) -> Floats:
    """Return a row for each piece of φ, or one of zeros if it cannot be had to full accuracy."""
    with collecting_warnings() as doubts:
        try:
            pieces = penalty_pieces(penalty)
        except Exception:  # far beyond any density, the user's code may raise anything
            return np.zeros((1, 3))
    rows = np.column_stack([pieces.centres, pieces.radii, pieces.series.T])
    return np.zeros((1, 3)) if doubts else rows


def _phi_table(result: xr.Dataset | None) -> Floats:
    if result is None or "equation_phi" not in result:
        return np.zeros((0, 4))
    table = timeless(result["equation_phi"]).transpose(*_PHI_AXES).to_numpy()
    return np.asarray(np.nan_to_num(table[~np.isnan(table[:, 0])]))  # a sweep pads it


def _widened(table: Floats, other: Floats) -> Floats:
    return np.pad(table, ((0, 0), (0, max(other.shape[1] - table.shape[1], 0))))
