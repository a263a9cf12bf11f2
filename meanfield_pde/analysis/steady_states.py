"""Steady states: all of them for one estimate, and the one that a start reaches for more."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.checks import positive_number
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde.analysis.ending import overlap_ending
from meanfield_pde.analysis.rest import Rest, until_rest
from meanfield_pde.density.refinement import SAME_BASIN
from meanfield_pde.density.solver import Solution, Solver, require_density
from meanfield_pde.density.trajectory import DensityTrajectory
from meanfield_pde.equilibrium.branches import gibbs_branches
from meanfield_pde.errors import AccuracyWarning, RunError
from meanfield_pde.model.problem import Problem, require_problem
from meanfield_pde.storage.axes import check_result_size, output_edges
from meanfield_pde.storage.layout import PRIOR_VARIABLES, make_result

_HORIZON = 1024  # in units of the slowest time scale
_KEPT = ["Q", "R", "second_moment", "density", "marginal", "fine_marginal", "outside_mass"]


def steady_states(
    problem: Problem, *, bins: ArrayLike | None = None, tol: float = 1e-3, progress: bool = True
) -> xr.Dataset:
    """The densities that the Fokker–Planck equation leaves unchanged.

    For one estimate these are all the self-consistent Gibbs densities, and the start plays no
    part. For more, the problem's start is followed until it rests, which gives one branch.
    The attribute ``found`` says which was done.

    Parameters
    ----------
    problem : Problem
    bins : int or (edge,), optional
        As for `solve`.
    tol : float
        For more than one estimate: the tolerance of `solve`, and the change that counts as rest.
        For one, it matters only to the integral over a continuous prior or a matrix.
    progress : bool
        Whether long work shows a bar.

    Returns
    -------
    xarray.Dataset
        The layout of `solve` with ``branch`` in the place of ``time``. Branches come by decreasing
        |Q|, so branch 0 has learned most and Q = 0 is last. Of two mirror images, both are listed,
        the positive one first. There may be no branch at all.

        ``Q`` (branch, estimate, source), ``R`` and ``second_moment`` (branch, estimate, partner)
        ``density``, ``marginal``, ``fine_marginal``, ``outside_mass``, and the prior's variables
        ``stable`` (branch)
            Whether all small perturbations of the density decay.
        ``growth_rate`` (branch), for one estimate
            The rate of the perturbation that grows fastest, or decays slowest.
        ``error``, ``density_error`` and ``settling_time`` (branch), for more
            The error of `solve` plus the last change, and the time at which it stopped.
        ``runaway``
            Whether a state is left out because its tails run away.

    Warns
    -----
    RunawayWarning
        If ``runaway`` is true.
    """
    problem = require_problem(problem)
    edges, tol = output_edges(problem, bins), positive_number("tol", tol)
    check_result_size(problem, times=1, bins=len(edges) - 1)
    with interruptible("steady_states"):
        if problem.k == 1:
            return gibbs_branches(problem, edges, tol)
        solver = Solver(problem, edges, tol, progress=progress, path_tol=SAME_BASIN)
        follow = _by_the_density if problem.regularizer else _by_the_overlaps
        return _as_a_branch(problem, {"bins": edges, "tol": tol}, follow(problem, solver))


class _Reached(NamedTuple):
    rest: Rest
    time: float
    solution: Solution  # whose last output is the state
    change: float  # over the second half of that time


def _by_the_overlaps(problem: Problem, solver: Solver) -> _Reached:
    """Without a penalty, every density at rest is the Gaussian that its overlaps give."""
    end = overlap_ending(solver.equation)
    gaussian = problem.replace(initial={"overlap": end.Q})
    solution = Solver(gaussian, solver.edges, solver.tol, progress=False).solve(np.zeros(1))
    return _Reached(end.rest, end.time, solution, end.change)


def _by_the_density(problem: Problem, solver: Solver) -> _Reached:
    require_density(problem)
    trajectory, slowest = DensityTrajectory(solver), 1 / solver.equation.forgetting_rate()
    with interruptible("steady_states", lambda: (last := trajectory.last_stage) and last.dataset):
        rest = until_rest(trajectory, slowest, _HORIZON * slowest, solver.tol)
    assert trajectory.last_stage is not None
    return _Reached(rest, trajectory.time, trajectory.last_stage, trajectory.change)


def _as_a_branch(problem: Problem, settings: dict[str, Any], reached: _Reached) -> xr.Dataset:
    rest, time, solution, change = reached
    run, runaway = solution.dataset, rest is Rest.RUNAWAY
    if rest is Rest.UNDECIDED and change > settings["tol"]:
        message = f"The state still changes by {change:.1e} between t = {time / 2:g} and {time:g}."
        raise RunError(f"No steady state was reached. {message}", run)
    if run["error"].max() <= settings["tol"]:  # the trajectory may have asked more of itself
        solution = solution._replace(shortfall=None)
    solution.warn(stacklevel=3)
    if rest is Rest.UNDECIDED:
        warnings.warn(
            f"By t = {time:g} the state hardly moves, but neither does a disturbance of it. It may "
            "be passing a fold or a saddle, and is not marked stable.",
            AccuracyWarning,
            stacklevel=3,
        )
    last = run[[*_KEPT, *PRIOR_VARIABLES]].isel(time=[] if runaway else [-1]).rename(time="branch")
    variables = {str(name): (array.dims, array.to_numpy()) for name, array in last.items()}
    count = last.sizes["branch"]
    variables |= {
        "stable": (("branch",), np.full(count, rest is Rest.STABLE)),
        "error": (("branch",), np.full(count, run["error"][-1].item() + change)),
        "density_error": (("branch",), np.full(count, run["density_error"][-1].item() + change)),
        "settling_time": (("branch",), np.full(count, time)),
        "runaway": ((), np.array(runaway)),
    }
    coordinates = {str(name): axis.to_numpy() for name, axis in last.coords.items()}
    coordinates |= {"branch": np.arange(count), "edge": settings["bins"]}
    coordinates["fine_edge"] = run["fine_edge"].to_numpy()
    result = make_result("steady_states", problem, settings, variables, coordinates)
    return result.assign_attrs(found="reached from the problem's start")
