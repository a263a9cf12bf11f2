"""The Fokker–Planck equation, linearized about a steady state of one estimate.

Write the perturbed density as P (1 + h). For every test function ψ,

    d/dt E[ψ h] = −D E[ψ′ (h − V)′],      V = δa x²/2 + δb·u x − δt Φ(x),

where δb and δt follow δQ = E[x u h], and δa keeps E[x² h] = 0. This is solved by Galerkin's
method. The basis holds x, x² and Φ, so V is exact and a fold is exactly where the rate is 0.
"""

import numpy as np
from scipy.linalg import null_space, orth

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.equilibrium.newton import jacobian

_DEGREE = 8
_SLOW_MODES = 20
_SHIFTS = 8
_RATE_RANGE = np.array([1e-7, 1e5])


def is_stable(family: GibbsFamily, Q: Floats) -> bool:
    """Whether the fixed point Q attracts. Where the tails run away, only its overlap can."""
    state = family(Q)
    if state.runaway:
        return bool(np.linalg.eigvals(jacobian(family, Q)).real.max() < 0)
    return growth_rate(family, Q, state) < 0


def growth_rate(family: GibbsFamily, Q: Floats, state: GibbsState) -> float:
    """The largest real part in the spectrum, over perturbations that keep mass and norm."""
    penalty, (atoms, weights, scatter) = (
        family.problem.regularizer,
        family.atoms(state.b, scatter=True),
    )
    rates, loads = [], []
    for atom, rule in enumerate(family.rules(state._replace(atoms=atoms))):
        rate, load = _modes(rule, penalty.at_unit_strength(rule[0]) if penalty else None)
        load *= np.sqrt(weights[atom])
        rates.append(rate)
        loads.append(np.column_stack([np.outer(load[:, 0], atoms[atom]), load[:, 1:]]))
        # Rows that share a field, and so a density, still answer to a turn of b each in its way.
        variances, directions = ((), ()) if scatter is None else np.linalg.eigh(scatter[atom])
        for variance, direction in zip(variances, np.transpose(directions), strict=True):
            if variance > 1e-9:
                rates.append(rate)
                overlap = np.outer(load[:, 0], np.sqrt(variance) * direction)
                loads.append(np.pad(overlap, ((0, 0), (0, 2))))
    # Separate peaks trade mass exponentially slowly. Only that rate's sign can survive rounding.
    bounded = np.concatenate(rates).clip(*_RATE_RANGE * (1 + abs(state.a)))
    stiffness, load = _reduced(bounded, np.vstack(loads))
    overlap, square, potential = load[:, :-2], load[:, -2], load[:, -1]

    slope_b, slope_t = _field_slopes(family, Q)
    feedback = (overlap @ slope_b - np.outer(potential, slope_t)) @ overlap.T
    # Eliminating δa takes out of the stiffness the part that would change the norm.
    push = stiffness @ square
    stiffness = stiffness - np.outer(push, push) / (square @ push)
    allowed = null_space(square[None])
    operator = allowed.T @ stiffness @ (feedback - np.eye(len(load))) @ allowed
    D = family.tau**2 * family.score_moments(Q[None])[1][0, 0] / 2
    return float(D * np.linalg.eigvals(operator).real.max())


def _modes(rule: Floats, phi: Floats | None) -> tuple[Floats, Floats]:
    """One atom's relaxation rates (mode,), and x, x² and Φ in its orthonormal modes (mode, 3)."""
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
    values = root * (values - probability @ values)
    scale = 1 / np.maximum(np.linalg.norm(values, axis=0), 1e-100)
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


def _field_slopes(family: GibbsFamily, Q: Floats) -> tuple[Floats, Floats]:
    """∂b/∂Q (p, p) and ∂t/∂Q (p,), by central differences that stay in the ball."""
    step = min(1e-5, max(1 - float(np.linalg.norm(Q)), 1e-9) / 2)
    slopes = np.column_stack(
        [
            np.append(*family.fields(Q + shift)) - np.append(*family.fields(Q - shift))
            for shift in step * np.eye(len(Q))
        ]
    ) / (2 * step)
    return slopes[:-1], slopes[-1]
