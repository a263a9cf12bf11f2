"""One atom's equations along each axis: the marginal, and the bends of the conditional means.

With m and S the atom's mean and covariance, write ξ = x_i − m_i and β_l = S_il / S_ii. The bend

    N_l(x_i) = (E[x_l | x_i] − m_l − β_l ξ) P_i(x_i)

is what linear regression misses. Given the bends, the marginal and the covariance obey exactly

    ∂P_i/∂t = L P_i − ∂ Σ_l A_il N_l        L P = −∂[((A β)_i ξ + (A m + b)_i − c_i φ) P − D_ii ∂P]
    dS_il/dt = (A S + S Aᵀ + 2 D)_il − c_i Cov(x_l, φ_i) − c_l Cov(x_i, φ_l)

A pair with a grid reads its bends from there. For the others, take φ(x_l) to be its regression
γ_l x_l on x_l, and the covariance V of the other coordinates given x_i to be constant. Then

    ∂N_l/∂t = L N_l + Σ_j (A_lj − β_l A_ij) N_j − c_l γ_l N_l − g_l ∂P_i + β_l c_i (φ − E φ) P_i

less the multiple of ξ P_i that keeps ∫ ξ N_l at 0, with g_l = (A V)_il + 2 (D_il − β_l D_ii).

An atom's `values` hold `lines` (i, l, cell), which are P_i for l = i and else N_l, and then S.
`shape`, `geometry`, `stencils` and `integrals` are those of its `Grid`, padded as the lines are.
`felt` (2, i, l) is the share of each bend that acts in the flux and in R, and 0 for l = i.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.fluxes import add_stencil, own_fluxes
from meanfield_pde.density.grid.implicit import factorize, substitute
from meanfield_pde.density.grid.mesh import FACE, PHI_ABOVE, PHI_BELOW
from meanfield_pde.density.grid.stencils import (
    PHI,
    REACH,
    TIMES_X,
    VALUE,
    WIDTH,
    X_PHI,
    X_SQUARED,
    X,
)
from meanfield_pde.density.grid.tableau import ADVANCE, DEFECT, FEEDBACK, STAGES, combine

IN_FLUX, IN_R = range(2)
# W may overstate a rate of decay, but a long step is unstable if it understates one.
_OVERSTATED = 1.5


@kernel
def split(values: Floats, k: int) -> tuple[Floats, Floats]:
    """Views of the lines and of S."""
    end = len(values) - k * k
    return values[:end].reshape(k, k, end // (k * k)), values[end:].reshape(k, k)


@kernel
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for cell in range(min(len(left), len(right))):
        total += left[cell] * right[cell]
    return total


@kernel
def centred(stencils: Floats, masses: Floats, mean: float, out: Floats) -> None:
    """The integral of (x − mean) P over each cell, by one axis's `stencils`."""
    n = len(masses)
    for cell in range(n):
        total = -mean * masses[cell]
        for m in range(max(REACH - cell, 0), min(WIDTH, n + REACH - cell)):
            total += stencils[TIMES_X, m, cell] * masses[cell - REACH + m]
        out[cell] = total


@kernel
def _straighten(lines: Floats, i: int, x: Floats, linear: Floats) -> None:
    """From each bend along axis i, take the multiple of `linear`, ξ P, that makes ∫ x N zero."""
    per_variance = 1 / dot(x, linear)
    for other in range(len(lines)):
        if other != i:
            slope = dot(x, lines[other]) * per_variance
            for cell in range(len(linear)):
                lines[other, cell] -= slope * linear[cell]


@kernel
def tabulate(stencils: Floats, integrals: Floats, felt: Floats, values: Floats) -> Floats:
    """The table of `atom_moments`. It straightens the bends and sets S's diagonal, in place."""
    k = len(integrals)
    lines, S = split(values, k)
    out, linear = np.empty((k, 1 + 2 * k)), np.empty(lines.shape[2])
    for i in range(k):
        out[i, 0] = dot(integrals[i, X], lines[i, i])
        S[i, i] = dot(integrals[i, X_SQUARED], lines[i, i]) - out[i, 0] ** 2
    for i in range(k):
        centred(stencils[i], lines[i, i], out[i, 0], linear)
        _straighten(lines[i], i, integrals[i, X], linear)
        phi = dot(integrals[i, PHI], lines[i, i])
        gain = (dot(integrals[i, X_PHI], lines[i, i]) - out[i, 0] * phi) / S[i, i]
        for j in range(k):
            bent = felt[IN_R, i, j] * dot(integrals[i, PHI], lines[i, j])
            out[j, 1 + i] = out[j, 0] * phi + gain * S[i, j] + bent
            out[j, 1 + k + i] = out[j, 0] * out[i, 0] + S[i, j]
    return out


@kernel
def _times_phi(geometry: Floats, n: int, masses: Floats, linear: Floats, mean: float) -> Floats:
    """The integral of (φ − E φ) P over each cell of one axis, within which φ is taken as linear."""
    out, total = np.zeros(len(masses)), 0.0
    for cell in range(n):
        low, high = geometry[PHI_ABOVE, cell], geometry[PHI_BELOW, cell + 1]
        left, right = geometry[FACE, cell], geometry[FACE, cell + 1]
        off_centre = linear[cell] + (mean - (left + right) / 2) * masses[cell]
        out[cell] = (low + high) / 2 * masses[cell] + (high - low) / (right - left) * off_centre
        total += out[cell]
    for cell in range(n):
        out[cell] -= total * masses[cell]
    return out


@kernel
def _axis_rates(
    i: int,
    A: Floats,
    AS: Floats,
    D: Floats,
    damping: Floats,
    S: Floats,
    own: Floats,
    value: Floats,
    lines: Floats,
    pull: Floats,
    felt: Floats,
    evolves: np.ndarray,
    out: Floats,
) -> None:
    """The rates (l, cell) of the marginal and the bends along axis i, before straightening.

    Parameters
    ----------
    A, AS, D, S : (k, k)
    damping : (k,)
        c γ.
    own, value : (WIDTH, face)
        This axis's stencils for the flux of L, and for the value at a face.
    lines : (l, cell)
    pull : (cell,)
        c_i (φ − E φ) P_i.
    felt, evolves : (l,)
        The bends that have no equation of their own get the rate 0.
    """
    k, size = lines.shape
    flux, carried = np.zeros((k, size, 1)), np.zeros((2, size, 1))  # P, and Σ A_il N_l
    for j in range(k):
        row, factor = (0, 1.0) if j == i else (1, felt[j] * A[i, j])
        for cell in range(size):
            carried[row, cell, 0] += factor * lines[j, cell]
    at_faces = np.zeros((2, size, 1))
    add_stencil(own, lines.reshape(k, size, 1), flux)
    add_stencil(value, carried, at_faces)
    for j in range(k):
        beta = S[i, j] / S[i, i]
        row, factor = 0, AS[i, j] + 2 * D[i, j] - beta * (AS[i, i] + 2 * D[i, i])
        if j == i:
            row, factor = 1, 1.0
        for cell in range(size):
            flux[j, cell, 0] += factor * at_faces[row, cell, 0]
            out[j, cell] = 0.0
        if j != i and not evolves[j]:
            continue
        for cell in range(size - 1):
            out[j, cell] = flux[j, cell, 0] - flux[j, cell + 1, 0]
        for other in range(k if j != i else 0):
            factor = A[j, other] - beta * A[i, other] - (damping[j] if other == j else 0.0)
            factor, term = (beta, pull) if other == i else (factor, lines[other])
            for cell in range(size):
                out[j, cell] += factor * term[cell]


@kernel
def _solve_lines(band: Floats, lines: Floats, scratch: Floats) -> None:
    """Apply (I − s L)⁻¹ to each of the lines (l, cell), by the factors `band`."""
    k, n = len(lines), len(band)
    turned = scratch[: k * n]
    for j in range(k):
        for cell in range(n):
            turned[cell * k + j] = lines[j, cell]
    substitute(band, turned, scratch[k * n :])
    for j in range(k):
        for cell in range(n):
            lines[j, cell] = turned[j * n + cell]


@kernel
def advance_lines(
    stage: int,
    s: float,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    table: Floats,
    start: Floats,
    felt: Floats,
    evolves: np.ndarray,
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    memory: Floats,
    factors: Floats,
    decay: Floats,
) -> None:
    """Do one stage, and leave the values that the next one starts from in `memory[0]`.

    Parameters
    ----------
    stage, s, A, b, D, c
        As for a patch.
    table : (k, 1 + 2k)
        The moments of the values that this stage starts from.
    start : (value,)
        The values when the step began.
    evolves : (i, l)
        Whether each bend follows its own equation.
    memory : (1 + STAGES, value)
        Kept between the stages: the current values, and the stages.
    factors, decay : (k, WIDTH · cell), (k,)
        Kept too, as W: the LU factors of each axis, and each coordinate's rate of forgetting.
    """
    k, size = len(shape), geometry.shape[2]
    lines, S = split(memory[0] if stage else start, k)
    rate = np.empty(len(start))
    line_rates, S_rate = split(rate, k)
    mean, spread, damping, offset = np.empty(k), np.empty(k), np.empty(k), np.empty(k)
    AS, regressed, pulled = np.zeros((k, k)), np.empty((k, k)), np.empty((k, k))
    for i in range(k):
        mean[i], spread[i] = table[i, 0], np.sqrt(S[i, i])
        phi = dot(integrals[i, PHI], lines[i, i])
        for j in range(k):
            AS[i, j], regressed[i, j] = dot(A[i], S[j]), A[i, j]
            pulled[i, j] = c[i] * (table[j, 1 + i] - table[j, 0] * phi)  # c_i Cov(x_j, φ_i)
        regressed[i, i], damping[i] = AS[i, i] / S[i, i], pulled[i, i] / S[i, i]
        offset[i] = b[i] + (A[i, i] - regressed[i, i]) * mean[i]
        if stage == 0:
            decay[i] = _OVERSTATED * max(damping[i] - A[i, i], 0.0)
    own = own_fluxes(shape, geometry, stencils, regressed, offset, D, c, mean, spread)
    linear = np.empty((k, size))
    for i in range(k):
        centred(stencils[i], lines[i, i], mean[i], linear[i])
        pull = _times_phi(geometry[i], shape[i], lines[i, i], linear[i], mean[i])
        for cell in range(size):
            pull[cell] *= c[i]
        _axis_rates(
            i,
            A,
            AS,
            D,
            damping,
            S,
            own[i],
            stencils[i, VALUE],
            lines[i],
            pull,
            felt[IN_FLUX, i],
            evolves[i],
            line_rates[i],
        )
        _straighten(line_rates[i], i, integrals[i, X], linear[i])
        for j in range(k):
            gain = AS[i, j] + AS[j, i] + 2 * D[i, j] - pulled[i, j] - pulled[j, i]
            S_rate[i, j] = gain if j != i else 0.0

    stages, scratch = memory[1:], np.empty(2 * k * (size + REACH))
    combine(s, rate, FEEDBACK[stage], stages, stage, stages[stage])
    line_steps, S_step = split(stages[stage], k)
    for i in range(k):
        if stage == 0:
            one = slice(i, i + 1)
            factorize(shape[one], geometry[one], stencils[one], own[one], A, mean, s, 0, factors[i])
        band = factors[i, : shape[i] * WIDTH].reshape(shape[i], WIDTH, 1)
        _solve_lines(band, line_steps[i], scratch)
        _straighten(line_steps[i], i, integrals[i, X], linear[i])
        for j in range(k):
            S_step[i, j] /= 1 + s * (decay[i] + decay[j])
            for cell in range(size if j != i else 0):
                line_steps[i, j, cell] /= 1 + s * decay[j]
    combine(1.0, start, ADVANCE[stage], stages, stage + 1, memory[0])


@kernel
def defect_sizes(integrals: Floats, memory: Floats) -> Floats:
    """Of the difference between the two orders, after the last stage of `advance_lines`.

    The three tables (i, l) are its L1 norm in each line, that in units of correlation, and its
    signed part in E[x xᵀ].
    """
    k, difference = len(integrals), np.empty(memory.shape[1])
    combine(0.0, memory[0], DEFECT, memory[1:], STAGES, difference)
    (lines, gaps), (_, S), out = split(difference, k), split(memory[0], k), np.zeros((3, k, k))
    for i in range(k):
        for j in range(k):
            size = 0.0
            for cell in range(lines.shape[2]):
                size += abs(lines[i, j, cell])
            out[0, i, j] = size if j == i else size / np.sqrt(S[j, j])
            out[1, i, j] = abs(gaps[i, j]) / np.sqrt(S[i, i] * S[j, j])
            out[2, i, j] = dot(integrals[i, X_SQUARED], lines[i, i]) if j == i else gaps[i, j]
    return out
