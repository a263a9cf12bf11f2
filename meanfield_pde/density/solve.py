"""`solve`: the density of an online algorithm's estimates, given each atom u of the prior.

    ∂P/∂t = −∇·[(A x + B u − τ φ(x)) P] + Σ_ij D_ij ∂_i ∂_j P

A, B and D depend on P through Q = E[x uᵀ] and R = E[x φ(x)ᵀ], as `algorithms.fokker_planck` says.
"""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde.density.budget import DEFAULT_WORK
from meanfield_pde.density.methods import chosen_method
from meanfield_pde.density.results.checkpoint import branch_checkpoint, read_checkpoint
from meanfield_pde.density.solver import Solution, Solver, require_density
from meanfield_pde.model.limit_start import require_limit_start
from meanfield_pde.model.problem import (
    Problem,
    is_cumulative,
    missing_functions,
    require_problem,
    schedules_of,
)
from meanfield_pde.storage.axes import check_result_size, output_times
from meanfield_pde.storage.branches import require_start, steady_start
from meanfield_pde.storage.continuation import continued_bins, require_later, require_same_shape
from meanfield_pde.storage.layout import stored_problem, stored_settings
from meanfield_pde.storage.migration import is_outdated, problem_to_solve_again


def solve(
    problem: Problem,
    times: ArrayLike | None = None,
    *,
    bins: ArrayLike | None = None,
    method: str = "auto",
    tol: float | None = None,
    start: xr.Dataset | None = None,
    max_work: float = DEFAULT_WORK,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Solve the Fokker–Planck equation for the density of the estimates.

    Parameters
    ----------
    problem : Problem
    times : (time,) array_like, optional
        Increasing, from 0. By default those of the problem's [output] table.
    bins : (bin + 1,) array_like or int, optional
        The edges of the output bins, or their count. They play no part in the solver's grids.
    method : {"auto", "joint", "pairs", "marginals"}
        "joint" solves for the joint density of up to three estimates. The other two are closures,
        for any number: "pairs" has a grid for each pair that needs one, and "marginals" for none.
        "auto" is "joint" where that can be had and else "pairs", or the method of `start`.
    tol : float, optional
        At every time, Σ_a w_a Σ_bins |mass − true mass| and the error of each entry of Q and R
        are at most this, and that of Q and R all the way there, or a warning says otherwise.
        For a closure, a continuous prior or a matrix, the masses are each estimate's marginal's.
        A free E[x xᵀ] counts too, and the moments' errors are relative where it is above 1.
        The default is 1e-3 for "joint" and 1e-2 for a closure.
    start : Dataset, optional
        An earlier result, from whose last time `problem` goes on. Times stay absolute, and
        the bins are its own by default. Or one branch of `steady_states`, as
        ``states.sel(branch=0)``, which then stands at t = 0. A cumulative penalty keeps its z and θ
        if `start` had one, and else has z = x and θ = 0.
    max_work : float
        The most cell updates to spend; the default is a few minutes' worth.
    workers : int, optional
        Threads, over the atoms of a large problem. They do not change the numbers.
    progress : bool
        Whether long work shows a bar.

    Returns
    -------
    Dataset
        `density` (time, atom, x1 … xk), `marginal` (time, estimate, atom, x), `fine_marginal` on
        an axis of its own, `outside_mass` (time, atom), `Q` (time, estimate, source), `R` and
        `second_moment` (time, estimate, partner), `Q_path`, `R_path`, `tau_path`,
        `strength_path` and the equation's `A_path`, `B_path` and `D_path` along a dense
        `path_time`, `error` and `density_error` (time), `runaway` (time, estimate), and the
        `cells` and `steps` of the finest run. An atom of a continuous prior or a matrix is a class
        of its rows. A free E[x xᵀ] adds `second_moment_path`. A cumulative penalty adds
        `zero_mass` (time, estimate, atom), P(x = 0), which all other masses leave out.

        A closure has no `density`, and adds `closure_error` (time) and `pair_grids`. "pairs" gives
        `pair_density` (time, pair, atom, pair_x1, pair_x2) if k > 1, and `density_error` with it.

    Raises
    ------
    InputError
        Before any work.
    RunError
        On a NaN, Ctrl-C, a run that diverges, or a limit that comes before the last time.
        `partial` holds the best result so far.

    Warns
    -----
    AccuracyWarning
        If `error` is above `tol`.
    RunawayWarning
        If an estimate's norm is escaping into its tails at the last time, or growing without end.
    """
    problem = require_problem(problem)
    steady = None
    if start is None:
        require_limit_start(problem, "solve")
    else:
        start = require_start(start, "solve")
        bins = continued_bins(start, problem, bins)
        if start.attrs["kind"] == "steady_states":
            start, steady = steady_start(start, problem, needs_grids=True)
        if steady is None or steady.is_on_grids:
            method = _continued_method(start, problem, method)
    times = output_times(problem, times)
    options: dict[str, Any] = {"tol": tol, "max_work": max_work, "workers": workers}
    options |= {"progress": progress, "method": method}
    threshold = None if start is None or steady else _last_threshold(start, problem, times)
    solver = Solver(problem, bins, end=times[-1], steady=steady, threshold=threshold, **options)
    check_result_size(
        problem, times=len(times), bins=len(solver.edges) - 1, joint=solver.method == "joint"
    )
    if start is not None and not steady and is_outdated(start):
        require_later(times, reached := float(start["time"].max()))
        earlier = problem_to_solve_again(start, problem)
        start = solve(earlier, [reached], bins=solver.edges, **options)
    solution: Solution | None = None
    with interruptible("solve", lambda: solution.dataset if solution else None):
        if start is None:
            require_density(problem)
            solution = solver.solve(times)
        elif steady:
            state = (
                branch_checkpoint(start, problem, solver.methods) if steady.is_on_grids else None
            )
            solution = solver.solve(times, state, start)
        else:
            checkpoint = read_checkpoint(start, problem, solver.methods)
            require_later(times, checkpoint.state.time)
            if checkpoint.coarse is None and (first := _first_stage(start)):
                again = Solver(first, solver.edges, pair_density=False, **options)
                checkpoint = again.solve(np.array([checkpoint.state.time])).checkpoint
            solution = solver.solve(times, checkpoint, start)
        solution.warn()
    return solution.dataset


def _continued_method(start: xr.Dataset, problem: Problem, method: str) -> str:
    """Return the method that goes on from `start`. A closure can follow only a closure."""
    require_same_shape(start, problem)
    before = stored_settings(start)["method"]
    method = chosen_method(
        before if method == "auto" and not is_cumulative(problem) else method, problem
    )
    if (method == "joint") != (before == "joint"):
        remedy = f'start was solved by "{before}": go on with that, or solve again from t = 0'
        raise refusal("method", method, remedy)
    return method


def _last_threshold(start: xr.Dataset, problem: Problem, times: Floats) -> tuple[float, float]:
    """Return the last time of `start` and its θ. A stage that is not cumulative forgets that."""
    time = float(start["time"].max()) if "time" in start.coords else 0.0
    if not is_cumulative(stored_problem(start)):
        return time, 0.0
    is_released = times[0] >= time and not is_cumulative(problem)
    if is_released and not schedules_of(problem, times[0]).tau.integral(time, times[:1]).any():
        fault = f"start's point mass at t = {time:g} has no density until tau has spread it"
        raise refusal("times", times, f"{fault}, so give only later times")
    return time, float(start.get("state_threshold", 0.0))


def _first_stage(start: xr.Dataset) -> Problem | None:
    """Return the problem that led to `start` from t = 0, if it can be solved again.

    That is the only way to vouch for a state that one coarse run left when it was stopped.
    """
    first = stored_problem(start)
    return None if "start" in stored_settings(start) or missing_functions(first) else first
