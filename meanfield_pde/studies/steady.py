"""Steady states: all of them for one estimate, and the one that a start reaches for more."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import RunError
from meanfield_pde.fokker_planck.solve import solve
from meanfield_pde.model.checks import positive_number, require_problem
from meanfield_pde.model.limits import check_result_size
from meanfield_pde.model.output import output_edges
from meanfield_pde.model.problem import Problem
from meanfield_pde.results.layout import make_result
from meanfield_pde.theory.branches import gibbs_branches
from meanfield_pde.theory.coefficients import MeanField

_DOUBLINGS = 8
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
    """Double the time until its second half changes nothing."""
    # A shorter look could take the slow decay of an overlap near 0, at the rate D, for rest.
    end = 2 / MeanField(problem).forgetting_rate(problem.tau)
    run = solve(problem, [end / 2, end], bins=edges, tol=tol, progress=progress)
    change, runaway = _change(run.isel(time=0), run.isel(time=-1)), run["runaway"][-1].any().item()
    for _ in range(_DOUBLINGS):
        if change <= tol or runaway:
            break
        earlier, end = run, 2 * end
        run = solve(problem, [end], bins=edges, tol=tol, start=earlier, progress=progress)
        change = _change(earlier.isel(time=-1), run.isel(time=-1))
        runaway = run["runaway"][-1].any().item()
    if change > tol and not runaway:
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


def _change(before: xr.Dataset, after: xr.Dataset) -> float:
    """In the measure of `tol`."""
    moved = abs(after["density"].to_numpy() - before["density"].to_numpy())
    while moved.ndim > 1:
        moved = moved @ np.diff(after["edge"])
    moments = [float(abs(after[name] - before[name]).max()) for name in ("Q", "R")]
    return max(float(after["weight"].to_numpy() @ moved), *moments)
