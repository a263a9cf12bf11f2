"""Steady states: all of them for one estimate, and the one that a start reaches for more."""

import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde.model.checks import positive_number, require_problem
from meanfield_pde.model.limits import check_result_size
from meanfield_pde.model.output import output_edges
from meanfield_pde.model.problem import Problem
from meanfield_pde.theory.branches import gibbs_branches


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
    return gibbs_branches(problem, edges)
