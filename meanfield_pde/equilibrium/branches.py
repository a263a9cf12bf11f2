"""Every steady state of one estimate, as a dataset: the self-consistent Gibbs densities."""

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.callers import warn
from meanfield_pde.equilibrium.class_densities import ClassDensities
from meanfield_pde.equilibrium.fixed_points import fixed_points, is_on_a_circle, rotations
from meanfield_pde.equilibrium.free_states import free_states
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.equilibrium.iteration import SAME, polished
from meanfield_pde.equilibrium.stability import growth_rate
from meanfield_pde.errors import RunawayWarning
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import check_result_size
from meanfield_pde.storage.coefficients import coefficient_variables, phi_variables
from meanfield_pde.storage.fine_axis import fine_edges, fine_variables
from meanfield_pde.storage.layout import Variables, density_variables, make_result

_NO_RATE = 1e-7  # in units of τ

_Steady = list[tuple[Floats, GibbsState]]  # each with its Q


def gibbs_branches(problem: Problem, edges: Floats, tol: float) -> xr.Dataset:
    """Return the result of `steady_states` for k = 1."""
    family, atoms = GibbsFamily(problem), len(problem.prior.weights)
    steady, runaway = (_free if family.equation.is_free else _constrained)(family, tol)
    check_result_size(problem, times=len(steady), bins=len(edges) - 1)

    R, norm = np.reshape([_moments(family, state) for _, state in steady], (-1, 2)).T
    laws = [ClassDensities(family, state, tol) for _, state in steady]
    fine_axis = fine_edges(law.cells for law in laws)
    mass, fine_mass = (
        np.reshape([law.on_bins(axis) for law in laws], (len(laws), atoms, len(axis) + 1))
        for axis in (edges, fine_axis)
    )
    fine, fine_coordinates = fine_variables(fine_axis, fine_mass[:, None, :, 1:-1], "branch")
    if problem.prior.mixes_support:
        shape = len(laws), 1, problem.p, len(fine_axis) + 1
        masses = np.reshape([law.in_support(fine_axis) for law in laws], shape)[..., 1:-1].clip(0)
        dims = "branch", "estimate", "source", "fine_x"
        fine["support_marginal"] = dims, masses / np.diff(fine_axis)
    inside, outside = mass[..., 1:-1], mass[..., 0] + mass[..., -1]
    joint = inside / np.diff(edges)
    density, coordinates = density_variables(
        problem, edges, density=joint, marginal=inside[:, None], outside=outside, along="branch"
    )
    rates = _growth_rates(family, steady)
    held = np.reshape([Q for Q, _ in steady], (len(steady), 1, problem.p))
    if (is_neutral := is_on_a_circle(held[:, 0], rotations(family))).any():
        rates[is_neutral & (rates < _NO_RATE * family.tau)] = 0  # that of a turn
        message = (
            "Some sources pull alike, so the steady states form a continuum. Only those on the "
            "sources' axes are listed, and they are not marked stable."
        )
        warn(message)
    variables: Variables = {
        "Q": (("branch", "estimate", "source"), held),
        "R": (("branch", "estimate", "partner"), R[:, None, None]),
        "second_moment": (("branch", "estimate", "partner"), norm[:, None, None]),
        "stable": ("branch", rates < 0),
        "growth_rate": ("branch", rates),
        "runaway": ((), runaway),
        **coefficient_variables("branch", *_coefficients(steady, problem.p)),
        **phi_variables(problem.regularizer),
        **density,
        **fine,
    }
    coordinates |= {"branch": np.arange(len(steady)), **fine_coordinates}
    settings = {"bins": edges} | ({"tol": tol} if problem.prior.law else {})
    result = make_result("steady_states", problem, settings, variables, coordinates)
    return result.assign_attrs(found="from the Gibbs form")


def _free(family: GibbsFamily, tol: float) -> tuple[_Steady, bool]:
    """Return the steady states with a free second moment, and whether every start diverges."""
    states = free_states(family, tol)
    if not states:
        message = (
            f"No steady state exists at tau = {family.tau:g}: the estimate diverges, since E[x²] "
            "grows without end. Lower tau."
        )
        warn(message, RunawayWarning)
    return [(state.overlap, state) for state in states], not states


def _constrained(family: GibbsFamily, tol: float) -> tuple[_Steady, bool]:
    """Return the steady states with E x² = 1, and whether a fixed point's tails run away."""
    # They are sought with a rough rule for the prior's law, and again only if one then strays.
    overlaps = fixed_points(family)
    while family.resolve_prior(overlaps, tol):
        pairs = ((Q, polished(family, Q)) for Q in overlaps)
        moved = [new for Q, new in pairs if new is not None and abs(new - Q).max() < tol]
        overlaps = moved if len(moved) == len(overlaps) else fixed_points(family)
    points = [(Q, family(Q)) for Q in overlaps]
    steady = [(Q, state) for Q, state in points if not state.runaway]
    if escaping := [Q for Q, state in points if state.runaway]:
        _warn_of_runaway(escaping, len(steady))
    return steady, bool(escaping)


def _coefficients(steady: _Steady, p: int) -> list[Floats]:
    """Return A, B and D (branch, 1, ·)."""
    rows = [state.D * np.array([state.a, *state.b, 1]) for _, state in steady]
    return np.split(np.reshape(rows, (len(steady), 1, p + 2)), [1, p + 1], axis=2)


def _moments(family: GibbsFamily, state: GibbsState) -> Floats:
    """Return R = λ E[x φ(x)] and E x²."""
    penalty, moments = family.problem.regularizer, np.zeros(2)
    for (x, probability, _), weight in zip(family.rules(state), state.weights, strict=True):
        phi = family.strength * penalty.at_unit_strength(x) if penalty else 0 * x
        moments += np.array([phi, x]) @ (weight * probability * x)
    return moments


def _growth_rates(family: GibbsFamily, steady: _Steady) -> Floats:
    """Return each state's rate. The mirror image of an earlier state shares that one's."""
    rates: list[float] = []
    for Q, state in steady:
        twins = [
            rate
            for (other, earlier), rate in zip(steady, rates, strict=False)
            if family.is_odd and abs(Q + other).max() < SAME and np.allclose(state.b, -earlier.b)
        ]
        rates.append(twins[0] if twins else growth_rate(family, Q, state))
    return np.array(rates)


def _warn_of_runaway(overlaps: list[Floats], others: int) -> None:
    sizes = sorted({round(float(np.linalg.norm(Q)), 3) for Q in overlaps})
    where = f" at |Q| = {', '.join(f'{size:g}' for size in sizes)}" if others else ""
    warn(
        f"No steady state exists{where}: the tails run away, and the norm escapes into ever fewer "
        "coordinates. A weaker penalty or a larger tau holds them, and solve follows the escape.",
        RunawayWarning,
    )
