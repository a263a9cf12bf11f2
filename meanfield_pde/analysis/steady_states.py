"""Steady states: all of them for one estimate, and the one that a start reaches for more."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import positive_number
from meanfield_pde.analysis.rest import until_rest
from meanfield_pde.density.solver import Solver, require_density
from meanfield_pde.density.trajectory import DensityTrajectory
from meanfield_pde.equilibrium.branches import gibbs_branches
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem, require_problem
from meanfield_pde.storage.axes import check_result_size, output_edges
from meanfield_pde.storage.layout import make_result

_KEPT = ["Q", "R", "second_moment", "density", "marginal", "outside_mass", "weight", "u"]


def steady_states(
    problem: Problem, *, bins: ArrayLike | None = None, tol: float = 1e-3, progress: bool = True
) -> xr.Dataset:
    """The densities that the Fokker–Planck equation leaves unchanged.

    For one estimate these are all the self-consistent Gibbs densities, and the start plays no
    part. For more, `solve` runs from the problem's start until it rests, which gives one branch.
    The attribute ``found`` says which was done.

    Parameters
    ----------
    problem : Problem
    bins : int or (edge,), optional
        As for `solve`.
    tol : float
        For more than one estimate: the tolerance of `solve`, and the change that counts as rest.
    progress : bool
        Show a bar on a terminal.

    Returns
    -------
    xarray.Dataset
        The layout of `solve` with ``branch`` in the place of ``time``. Branches come by decreasing
        |Q|, so branch 0 has learned most and Q = 0 is last. Of two mirror images, both are listed,
        the positive one first. There may be no branch at all.

        ``Q`` (branch, estimate, source), ``R`` and ``second_moment`` (branch, estimate, partner)
        ``density``, ``marginal``, ``outside_mass``, ``weight``, ``u``
        ``stable`` (branch)
            Whether all small perturbations of the density decay. A state that was reached by
            running counts as stable.
        ``growth_rate`` (branch), for one estimate
            The rate of the perturbation that grows fastest, or decays slowest.
        ``error`` and ``settling_time`` (branch), for more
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
    if problem.k == 1:
        return gibbs_branches(problem, edges)
    return _reached_from_start(problem, edges, tol, progress)


def _reached_from_start(problem: Problem, edges: Floats, tol: float, progress: bool) -> xr.Dataset:
    solver = Solver(problem, edges, tol, progress=progress)
    require_density(problem)
    trajectory = DensityTrajectory(solver)
    rests = until_rest(trajectory, solver.equation.forgetting_rate(), tol)
    assert trajectory.last_stage is not None
    trajectory.last_stage.warn(stacklevel=3)
    run, end = trajectory.last_stage.dataset, trajectory.time
    change, runaway = trajectory.change, trajectory.running_away
    if not rests:
        message = f"The density still changes by {change:.1e} between t = {end / 2:g} and {end:g}."
        raise RunError(f"No steady state was reached. {message}", run)

    last = run[_KEPT].isel(time=[] if runaway else [-1]).rename(time="branch")
    variables = {str(name): (array.dims, array.to_numpy()) for name, array in last.items()}
    count = last.sizes["branch"]
    variables |= {
        "stable": (("branch",), np.full(count, True)),
        "error": (("branch",), np.full(count, run["error"][-1].item() + change)),
        "settling_time": (("branch",), np.full(count, end)),
        "runaway": ((), np.array(runaway)),
    }
    coordinates = {str(name): axis.to_numpy() for name, axis in last.coords.items()}
    coordinates |= {"branch": np.arange(count), "edge": edges}
    settings = {"bins": edges, "tol": tol}
    result = make_result("steady_states", problem, settings, variables, coordinates)
    return result.assign_attrs(found="reached from the problem's start")
