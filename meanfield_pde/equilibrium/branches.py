"""Every steady state of one estimate, as a dataset."""

import warnings

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equilibrium.fixed_points import fixed_points
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.stability import growth_rate
from meanfield_pde.errors import RunawayWarning
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import check_result_size
from meanfield_pde.storage.layout import Variables, density_variables, make_result


def gibbs_branches(problem: Problem, edges: Floats) -> xr.Dataset:
    """The result of `steady_states` for k = 1."""
    family, weights, penalty = GibbsFamily(problem), problem.prior.weights, problem.regularizer
    points = [(Q, family(Q)) for Q in fixed_points(family)]
    steady = [(Q, state) for Q, state in points if not state.runaway]
    escaping = [Q for Q, state in points if state.runaway]
    if escaping:
        _warn_of_runaway(escaping, len(steady))
    check_result_size(problem, times=len(steady), bins=len(edges) - 1)

    # The first and the last slot take what lies outside the bins.
    mass = np.zeros((len(steady), len(weights), len(edges) + 1))
    R, norm = np.zeros((2, len(steady), 1, 1))
    for branch, (_, state) in enumerate(steady):
        for atom, (x, probability, _) in enumerate(family.rules(state, edges)):
            mass[branch, atom] = np.bincount(np.searchsorted(edges, x), probability, len(edges) + 1)
            norm[branch] += weights[atom] * probability @ x**2
            if penalty:
                R[branch] += weights[atom] * probability @ (x * penalty(x))

    inside, outside = mass[..., 1:-1], mass[..., 0] + mass[..., -1]
    density, coordinates = density_variables(
        problem, edges, joint=inside, marginal=inside[:, None], outside=outside, along="branch"
    )
    rates = np.array([growth_rate(family, *point) for point in steady])
    overlaps = np.reshape([Q for Q, _ in steady], (len(steady), 1, problem.p))
    variables: Variables = {
        "Q": (("branch", "estimate", "source"), overlaps),
        "R": (("branch", "estimate", "partner"), R),
        "second_moment": (("branch", "estimate", "partner"), norm),
        "stable": ("branch", rates < 0),
        "growth_rate": ("branch", rates),
        "runaway": ((), bool(escaping)),
        **density,
    }
    coordinates["branch"] = np.arange(len(steady))
    result = make_result("steady_states", problem, {"bins": edges}, variables, coordinates)
    return result.assign_attrs(found="from the Gibbs form")


def _warn_of_runaway(overlaps: list[Floats], others: int) -> None:
    sizes = sorted({round(float(np.linalg.norm(Q)), 3) for Q in overlaps})
    where = f" at |Q| = {', '.join(f'{size:g}' for size in sizes)}" if others else ""
    warnings.warn(
        f"No steady state exists{where}: the tails run away, and the norm escapes into ever fewer "
        "coordinates. A weaker penalty or a larger tau holds them, and solve follows the escape.",
        RunawayWarning,
        stacklevel=4,
    )
