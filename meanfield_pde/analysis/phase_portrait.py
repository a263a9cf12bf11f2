"""The vector field of the overlap ODE in the plane of two sources."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import finite_array, refusal, whole_number
from meanfield_pde._support.interrupts import interruptible, poll
from meanfield_pde._support.limits import require_memory
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.basins import Quadrant
from meanfield_pde.overlap.solve import solve_overlap
from meanfield_pde.overlap.trajectory import require_no_penalty
from meanfield_pde.storage.axes import output_times
from meanfield_pde.storage.layout import make_result

_QUADRANTS = ((1, 1), (-1, 1), (-1, -1), (1, -1))


def phase_portrait(
    problem: Problem,
    times: ArrayLike | None = None,
    *,
    sources: Sequence[int] = (1, 2),
    points: int = 21,
) -> xr.Dataset:
    """The field that moves each estimate, with all other overlaps held at their values then.

    Parameters
    ----------
    problem : Problem
        Without a penalty, and with two sources or more.
    times : (time,), optional
        By default those of the problem's [output] table.
    sources : (2,)
        The sources whose overlaps span the plane, counted from 1.
    points : int
        Grid points on each axis, from −1 to 1.

    Returns
    -------
    xarray.Dataset
        Its dimension ``source`` holds the two chosen sources, whose overlaps are ``q1`` and ``q2``.

        ``velocity`` (time, estimate, q1, q2, source)
            dQ/dt of that estimate; NaN where its row of Q would be longer than 1.
        ``feasible`` (time, estimate, q1, q2)
            Whether an estimate orthogonal to the others can have these overlaps.
        ``Q`` (time, estimate, source), ``Q_path`` (path_time, estimate, source)
            The trajectory, as from `solve_overlap`.
        ``boundary`` (quadrant, point, source)
            The curves between the two sources' basins for the first estimate, if it overlaps with
            no third source. NaN where the basins do not touch, and under Löwdin with k > 1, where
            no estimate moves on its own.
        ``boundary_slope`` (quadrant)
            q2/q1 at the saddle on that curve. For x² and x³ the curve is a line with this slope,
            and decides which source leads at any τ.
    """
    problem = require_no_penalty(problem, "phase_portrait")
    pair = _checked_pair(problem, sources)
    asked, points = output_times(problem, times), whole_number("points", points, 2)
    what = f"A field at {len(asked):,} times on points = {points:,}"
    require_memory(48.0 * len(asked) * problem.k * points**2, what, "ask for fewer of either")

    with interruptible("phase_portrait"):
        return _portrait(problem, asked, pair, points)


def _portrait(problem: Problem, asked: Floats, pair: list[int], points: int) -> xr.Dataset:
    shape = (len(asked), problem.k, points, points)
    run, equation = solve_overlap(problem, asked, progress=False), OnlineICA(problem)
    trajectory, axis = run["Q"].to_numpy(), np.linspace(-1, 1, points)
    velocity, feasible = np.full((*shape, 2), np.nan), np.zeros(shape, bool)
    for index in product(*map(range, shape)):
        poll()
        time, estimate, first, second = index
        Q = trajectory[time].copy()
        Q[estimate, pair] = axis[first], axis[second]
        if Q[estimate] @ Q[estimate] <= 1 + 1e-12:
            velocity[index] = equation.overlap_velocity(asked[time], Q)[estimate, pair]
            feasible[index] = np.linalg.norm(Q, 2) <= 1 + 1e-12

    boundaries = [Quadrant(problem, pair, signs).boundary() for signs in _QUADRANTS]
    slopes, curves = (np.array(part) for part in zip(*boundaries, strict=True))
    if problem.orthogonalization == "lowdin" and problem.k > 1:
        slopes[:], curves[:] = np.nan, np.nan

    grid = ("time", "estimate", "q1", "q2")
    variables = {
        "velocity": ((*grid, "source"), velocity),
        "feasible": (grid, feasible),
        **{name: (run[name].dims, run[name].to_numpy()[..., pair]) for name in ("Q", "Q_path")},
        "boundary": (("quadrant", "point", "source"), curves),
        "boundary_slope": ("quadrant", slopes),
    }
    chosen = np.array(pair) + 1
    coordinates = {"time": asked, "path_time": run["path_time"].to_numpy(), "source": chosen}
    coordinates |= {"q1": axis, "q2": axis, "quadrant": np.arange(1, 5)}
    settings = {"times": asked, "sources": chosen, "points": points}
    return make_result("phase_portrait", problem, settings, variables, coordinates)


def _checked_pair(problem: Problem, sources: Sequence[int]) -> list[int]:
    pair = finite_array("sources", sources, 1)
    if len(pair) != 2 or len(set(pair) & set(range(1, problem.p + 1))) != 2:
        remedy = f"give two different sources, counted from 1; this problem has {problem.p}"
        raise refusal("sources", sources, remedy)
    return [int(source) - 1 for source in pair]
