"""The Fokker–Planck equation, linearized about a steady state of one estimate.

Write the perturbed density as P (1 + g). For every test function ψ,

    d/dt E[ψ g] = −D E[ψ′ (g − V)′],      V = δa x²/2 + δb·u x − δt Φ(x),

where δa, δb and δt follow δQ = E[x u g] and δS = E[x² g]. Under a constraint δa keeps δS = 0
instead. This is solved by Galerkin's method. The basis holds x, x² and Φ, so V is exact and a fold
is exactly where the rate is 0.
"""

import numpy as np
from scipy.linalg import null_space, orth

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.equilibrium.gibbs_kernels import NO_FIELD
from meanfield_pde.equilibrium.iteration import residual_jacobian

_DEGREE = 8
_SLOW_MODES = 20
_SHIFTS = 8
_NO_GAIN = 1e-8  # of a mode's feedback on itself and the others, beside its own decay
_STEP = 1e-5
_RATE_RANGE = np.array([1e-7, 1e5])


def is_stable(family: GibbsFamily, Q: Floats) -> bool:
    """Return whether the fixed point Q attracts. Where the tails run away, only its overlap can."""
    state = family(Q)
    if state.runaway:
        return bool(np.linalg.eigvals(residual_jacobian(family, Q)).real.max() < 0)
    return growth_rate(family, Q, state) < 0


def growth_rate(family: GibbsFamily, Q: Floats, state: GibbsState) -> float:
    """Return the largest real part in the spectrum, among perturbations that are allowed."""
    rates, load = _all_modes(family, state)
    # Separate peaks trade mass exponentially slowly. Only that rate's sign can survive rounding.
    rates = rates.clip(*_RATE_RANGE * (1 + abs(state.a)))
    slopes = _field_slopes(family, Q, state)
    # A mode that V does not drive just decays, as do most of those off the source's support.
    gain = abs(load @ slopes).max(axis=1) * np.linalg.norm(load[:, :-2])
    is_driven = (gain > _NO_GAIN) | (load[:, -2] != 0)
    stiffness, load = _reduced(rates[is_driven], load[is_driven])
    response = load @ slopes @ load[:, :-1].T - np.eye(len(load))  # V − g
    if family.equation.is_free:
        operator = stiffness @ response
    else:
        operator = _at_fixed_norm(stiffness, response, load[:, -2])
    largest = np.linalg.eigvals(operator).real.max()
    return float(state.D * (-rates[~is_driven]).max(initial=largest))


def _at_fixed_norm(stiffness: Floats, response: Floats, square: Floats) -> Floats:
    """Return the operator on the perturbations that are orthogonal to `square`, which is x²."""
    # Eliminating δa takes out of the stiffness the part that would change the norm.
    force = stiffness @ square
    stiffness = stiffness - np.outer(force, force) / (square @ force)
    allowed = null_space(square[None])
    return np.asarray(allowed.T @ stiffness @ response @ allowed)


def _all_modes(family: GibbsFamily, state: GibbsState) -> tuple[Floats, Floats]:
    """Return the rates (mode,) over D, and x u, x² and Φ in the modes (mode, p + 2)."""
    atoms, weights, scatter = family.atoms(state.b, fine=True)
    penalty, fields = family.problem.regularizer, atoms @ state.b
    fields[abs(fields) <= NO_FIELD] = 0
    # Atoms of one field share a density. Under an odd φ, (−x, −u) stands for (x, u).
    if family.is_odd:
        atoms, fields = np.where(fields[:, None] < 0, -atoms, atoms), abs(fields)
    sizes = (fields / (abs(fields).max() or 1)).round(13)
    _, firsts, groups = np.unique(sizes, return_index=True, return_inverse=True)
    rates, loads = [], []
    for group, rule in enumerate(family.rules(state, fields[firsts])):
        rate, load = _modes(rule, penalty.at_unit_strength(rule[0]) if penalty else None)
        members = groups == group
        spread = None if scatter is None else scatter[members]
        copies = _factor(atoms[members], weights[members], spread)
        rates += [rate] * len(copies)
        loads += list(copies[:, None] * load.repeat([len(state.b), 1, 1], axis=1))
    return np.concatenate(rates), np.vstack(loads)


def _factor(atoms: Floats, weights: Floats, scatter: Floats | None) -> Floats:
    """Return F (copy, p + 2) with FᵀF = E[w wᵀ] for w = (u, 1, 1), over `atoms` of one density.

    Each row takes a copy of that density's modes. In the first all atoms move alike. In the
    others each answers to a turn of b in its own way, or to nothing at all.
    """
    mass, p = weights.sum(), atoms.shape[1]
    mean = weights @ atoms / mass
    covariance = (atoms - mean).T * weights @ (atoms - mean)
    if scatter is not None:
        covariance += (weights @ scatter.reshape(-1, p * p)).reshape(p, p)
    variances, directions = np.linalg.eigh(covariance)
    rank = np.count_nonzero(is_spread := variances > 1e-9 * mass)
    factor = np.zeros((1 + rank + (len(atoms) > 1 + rank), p + 2))
    factor[0] = np.sqrt(mass)
    factor[0, :p] *= mean
    factor[1 : 1 + rank, :p] = (np.sqrt(variances[is_spread]) * directions[:, is_spread]).T
    return factor


def _modes(rule: Floats, phi: Floats | None) -> tuple[Floats, Floats]:
    """Return one atom's rates (mode,), and x, x² and Φ in its orthonormal modes (mode, 3)."""
    x, probability, penalty = rule
    mean = probability @ x
    width = np.sqrt(probability @ (x - mean) ** 2)
    powers = np.vander((x - mean) / width, _DEGREE + 1, increasing=True)
    values, slopes = powers[:, 1:], powers[:, :-1] * np.arange(1, _DEGREE + 1) / width
    if phi is not None:  # these carry the kinks
        few = _DEGREE // 2
        bent = phi[:, None] * powers[:, :few]
        bent[:, 1:] += penalty[:, None] * slopes[:, : few - 1]
        values = np.hstack([values, penalty[:, None] * powers[:, :few]])
        slopes = np.hstack([slopes, bent])

    root = np.sqrt(probability)[:, None]
    means = probability @ values
    values = root * (values - means)
    sizes = np.linalg.norm(values, axis=0)
    # Where Φ is flat, all that is left of it is rounding.
    scale = (sizes > 1e-12 * abs(means)) / np.maximum(sizes, 1e-100)
    basis, strength, mix = np.linalg.svd(values * scale, full_matrices=False)
    independent = strength > 1e-7
    slopes = root * slopes * scale @ (mix[independent].T / strength[independent])
    _, steepness, modes = np.linalg.svd(slopes, full_matrices=False)
    targets = np.column_stack([x, x * x, penalty])
    return steepness**2, modes @ basis[:, independent].T @ (
        root * (targets - probability @ targets)
    )


def _reduced(rates: Floats, load: Floats) -> tuple[Floats, Floats]:
    """Project on the slowest modes and the response to the loads: a size free of the atoms."""
    if len(rates) <= _SLOW_MODES + (_SHIFTS + 1) * load.shape[1]:
        return np.diag(rates), load
    slowest = np.zeros((len(rates), _SLOW_MODES))
    slowest[np.argsort(rates)[:_SLOW_MODES], np.arange(_SLOW_MODES)] = 1
    shifts = np.geomspace(rates.min() / 2, np.median(rates), _SHIFTS)
    span = np.hstack([slowest, load, *(load / (rates[:, None] + shift) for shift in shifts)])
    basis = orth(span / np.maximum(np.linalg.norm(span, axis=0), 1e-100), 1e-10)
    return basis.T * rates @ basis, basis.T @ load


def _field_slopes(family: GibbsFamily, Q: Floats, state: GibbsState) -> Floats:
    """Return the derivatives (p + 2, p + 1) of b, a/2 and −t by Q and S.

    The differences are those of the coefficients, which stay smooth where D nearly vanishes. They
    are central, about a point so far inside S ≥ Q² that no step leaves it.
    """
    size, S, is_free = float(np.linalg.norm(Q)), state.second_moment, family.equation.is_free
    if is_free:
        step = _STEP * max(1.0, S) ** 0.5
        centre = np.append(Q, max(S, (size + step) ** 2 + step))
    else:
        step = min(_STEP, max(1 - size, _STEP / 100) / 2)
        centre = np.append(Q / max(1.0, size / (1 - step)), S)

    def at(point: Floats) -> Floats:
        A, B, D, _ = family.equation.coefficients(point[:-1], family.tau, S=point[-1])
        return np.array([*(B - D * state.b), is_free * (A - D * state.a) / 2, D * state.t])

    slopes = np.zeros((len(Q) + 2, len(Q) + 1))
    for moment, shift in enumerate(step * np.eye(len(centre))[: len(Q) + is_free]):
        slopes[:, moment] = at(centre + shift) - at(centre - shift)
    return slopes / float(2 * step * state.D)
