"""One atom's equations along each axis: the marginal, and the bends of the conditional means.

With m and S the atom's mean and covariance, write ξ = x_i − m_i and β_l = S_il / S_ii. The bend

    N_l(x_i) = (E[x_l | x_i] − m_l − β_l ξ) P_i(x_i)

is what linear regression misses. Given the bends, the marginal and the covariance obey exactly

    ∂P_i/∂t = L P_i − ∂ Σ_l A_il N_l        L P = −∂[((A β)_i ξ + (A m + b)_i − c_i φ) P − D_ii ∂P]
    dS_il/dt = (A S + S Aᵀ + 2 D)_il − c_i Cov(x_l, φ_i) − c_l Cov(x_i, φ_l)

A pair with a grid reads its bends from there. For the others, take φ(x_l) to be its regression
γ_l x_l on x_l, and the covariance V of the other coordinates given x_i to be constant. Then

    ∂N_l/∂t = L N_l + Σ_j (A_lj − β_l A_ij) N_j − c_l γ_l N_l − ∂(g_l P_i) + β_l c_i (φ − E φ) P_i

less the multiple of ξ P_i that keeps ∫ ξ N_l at 0, with g_l = (A V)_il + 2 (D_il − β_l D_ii).
To mend both assumptions, `cumulants` lets g_l vary with x_i.

The kernels share these arguments:

lines : (i, l, cell)
    P_i for l = i, and else N_l along axis i. They are padded with zeros, as a `Grid`'s tables are.
bend_weights : (i, l)
    The share of each bend that acts on the others: 1, but for a `Weakening`. It is 0 for l = i.
table : (k, 1 + 2k)
    The moments, as `atom_moments` lays them out.
linear : (i, cell)
    The integral of ξ P_i over each cell.
shape, geometry, stencils, integrals
    The tables of the atom's `Grid`.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel, lean_kernel
from meanfield_pde.density.grid.implicit import fill_band, solve_along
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


@kernel
def apply_stencil(stencil: Floats, padded: Floats, out: Floats) -> None:
    """Apply a stencil (WIDTH, row) to `padded`, which has REACH zeros on each side of its cells."""
    for row in range(len(out)):
        total = 0.0
        for m in range(WIDTH):
            total += stencil[m, row] * padded[row + m]
        out[row] = total


@kernel
def linear_term(stencils: Floats, integrals: Floats, masses: Floats, out: Floats) -> float:
    """Fill `out` with the integral of ξ P over each cell of one axis, and return the variance.

    On coarse cells, faint negative tails can cancel a narrow peak's whole variance, by which every
    regression divides. As far as they do, |P| stands in for P.
    """
    mean = square = its_mass = its_mean = its_square = 0.0  # the last three of the negative part
    for cell in range(len(out)):
        negative = min(masses[cell], 0.0)
        mean += integrals[X, cell] * masses[cell]
        square += integrals[X_SQUARED, cell] * masses[cell]
        its_mass += negative
        its_mean += integrals[X, cell] * negative
        its_square += integrals[X_SQUARED, cell] * negative
    cancelled = abs(mean * (2 * its_mean - mean * its_mass) - its_square)
    turned = 2 * min(max(4 * cancelled / (abs(square - mean**2) + cancelled) - 0.2, 0.0), 1.0)
    scale, padded = 1 / (1 - turned * its_mass), np.zeros(len(out) + WIDTH)
    mean = scale * (mean - turned * its_mean)
    for cell in range(len(out)):
        padded[cell + REACH] = scale * (masses[cell] - turned * min(masses[cell], 0.0))
    apply_stencil(stencils[TIMES_X], padded, out)
    for cell in range(len(out)):
        out[cell] -= mean * padded[cell + REACH]
    return float(scale * (square - turned * its_square) - mean**2)


@kernel
def _straighten(lines: Floats, i: int, integrals: Floats, linear: Floats) -> None:
    """From each bend along axis i, take the multiple of ξ P_i that makes ∫ x N zero."""
    variance = 0.0
    for cell in range(linear.shape[1]):
        variance += integrals[i, X, cell] * linear[i, cell]
    for j in range(len(lines)):
        slope = 0.0
        for cell in range(linear.shape[1]):
            slope += integrals[i, X, cell] * lines[i, j, cell]
        slope *= (j != i) / variance
        for cell in range(linear.shape[1]):
            lines[i, j, cell] -= slope * linear[i, cell]


@kernel
def tabulate(
    stencils: Floats,
    integrals: Floats,
    bend_weights: Floats,
    lines: Floats,
    S: Floats,
    linear: Floats,
    table: Floats,
) -> None:
    """Fill `linear` and `table`. It also straightens the bends, and sets the diagonal of S."""
    k, size = linear.shape
    sums = np.empty((3, k))  # E φ, Cov(x, φ) and E x²
    for i in range(k):
        x = square = phi_mean = x_phi = 0.0
        for cell in range(size):
            mass = lines[i, i, cell]
            x += integrals[i, X, cell] * mass
            square += integrals[i, X_SQUARED, cell] * mass
            phi_mean += integrals[i, PHI, cell] * mass
            x_phi += integrals[i, X_PHI, cell] * mass
        table[i, 0], S[i, i] = x, linear_term(stencils[i], integrals[i], lines[i, i], linear[i])
        sums[0, i], sums[1, i], sums[2, i] = phi_mean, x_phi - x * phi_mean, square
        _straighten(lines, i, integrals, linear)
    for i in range(k):
        for j in range(k):
            bent = 0.0
            for cell in range(size):
                bent += integrals[i, PHI, cell] * lines[i, j, cell]
            table[j, 1 + i] = (
                table[j, 0] * sums[0, i]
                + sums[1, i] / S[i, i] * S[i, j]
                + bend_weights[i, j] * bent
            )
            table[j, 1 + k + i] = table[j, 0] * table[i, 0] + S[i, j]
        table[i, 1 + k + i] = sums[2, i]


# The rows of what `regress` gives.
OFFSET, MEAN, SPREAD, SHRINKAGE = range(4)


@kernel
def regress(
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    integrals: Floats,
    table: Floats,
    lines: Floats,
    S: Floats,
    regressed: Floats,
    vectors: Floats,
    cross_diffusion: Floats,
    S_rate: Floats,
) -> None:
    """Fill the last four arguments with the terms that do not depend on the cell.

    Parameters
    ----------
    regressed : (k, k)
        A with (A β)_i on its diagonal, from which `axial_fluxes` gives the flux of L.
    vectors : (4, k)
        The b that goes with it, m, √S_ii, and c γ.
    cross_diffusion : (i, l)
        The constant part of g.
    S_rate : (k, k)
        dS/dt off the diagonal.
    """
    k = len(A)
    for i in range(k):
        phi = 0.0
        for cell in range(lines.shape[2]):
            phi += integrals[i, PHI, cell] * lines[i, i, cell]
        for j in range(k):
            moved = 0.0
            for other in range(k):
                moved += A[i, other] * S[other, j]
            pull = c[i] * (table[j, 1 + i] - table[j, 0] * phi)
            regressed[i, j], cross_diffusion[i, j] = A[i, j], moved + 2 * D[i, j]
            S_rate[i, j] = moved + D[i, j] - pull
            if j == i:
                regressed[i, i], vectors[SHRINKAGE, i] = moved / S[i, i], pull / S[i, i]
        vectors[MEAN, i], vectors[SPREAD, i] = table[i, 0], np.sqrt(S[i, i])
        vectors[OFFSET, i] = b[i] + (A[i, i] - regressed[i, i]) * table[i, 0]
        diagonal = cross_diffusion[i, i] / S[i, i]
        for j in range(k):
            cross_diffusion[i, j] -= diagonal * S[i, j]
    for i in range(k):
        for j in range(i + 1):
            S_rate[i, j] = S_rate[j, i] = (S_rate[i, j] + S_rate[j, i]) * (j != i)


@kernel
def _times_phi(
    geometry: Floats, n: int, masses: Floats, linear: Floats, mean: float, out: Floats
) -> None:
    """Fill `out` with each cell's integral of (φ − E φ) P, taking φ as linear within it."""
    total = 0.0
    for cell in range(n):
        low, high = geometry[PHI_ABOVE, cell], geometry[PHI_BELOW, cell + 1]
        left, right = geometry[FACE, cell], geometry[FACE, cell + 1]
        off_centre = linear[cell] + (mean - (left + right) / 2) * masses[cell]
        out[cell] = (low + high) / 2 * masses[cell] + (high - low) / (right - left) * off_centre
        total += out[cell]
    for cell in range(n):
        out[cell] -= total * masses[cell]


@kernel
def line_rates(
    A: Floats,
    c: Floats,
    vectors: Floats,
    cross_diffusion: Floats,
    axial: Floats,
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    bend_weights: Floats,
    evolves: np.ndarray,
    lines: Floats,
    S: Floats,
    linear: Floats,
    out: Floats,
) -> None:
    """Fill `out` with the lines' rates of change, up to the last cell of each axis.

    Parameters
    ----------
    vectors
        From `regress`.
    cross_diffusion : (i, l, face)
        From `vary_cross_diffusion`.
    axial : (i, WIDTH, face)
        From `axial_fluxes`.
    evolves : (i, l)
        Whether each line follows its equation. The others get the rate 0.
    """
    k, size = linear.shape
    rows, padded = np.zeros((4, size)), np.zeros(size + WIDTH)
    of_P, of_bends, flux, pull = rows[0], rows[1], rows[2], rows[3]
    for i in range(k):
        n = shape[i]
        _times_phi(geometry[i], n, lines[i, i], linear[i], vectors[MEAN, i], pull)
        for cell in range(size):
            padded[cell + REACH] = 0.0
        for j in range(k):
            factor = bend_weights[i, j] * A[i, j]
            for cell in range(n):
                padded[cell + REACH] += factor * lines[i, j, cell]
        apply_stencil(stencils[i, VALUE], padded, of_bends)
        for cell in range(n):
            padded[cell + REACH] = lines[i, i, cell]
        apply_stencil(stencils[i, VALUE], padded, of_P)
        stencil = axial[i]
        for j in range(k):
            if not evolves[i, j]:
                continue
            for cell in range(n):
                padded[cell + REACH] = lines[i, j, cell]
            apply_stencil(stencil, padded, flux)
            beta, is_marginal = S[i, j] / S[i, i], j == i
            by_P, by_pull = cross_diffusion[i, j], beta * c[i] * (not is_marginal)
            for face in range(n + 1):
                flux[face] += by_P[face] * of_P[face] + is_marginal * of_bends[face]
            for cell in range(n):
                out[i, j, cell] = flux[cell] - flux[cell + 1] + by_pull * pull[cell]
            for other in range(0 if is_marginal else k):
                factor = A[j, other] - beta * A[i, other] - (other == j) * vectors[SHRINKAGE, j]
                factor *= other != i
                for cell in range(n):
                    out[i, j, cell] += factor * lines[i, other, cell]
        _straighten(out, i, integrals, linear)


@lean_kernel
def fill_bands(axial: Floats, s: float, bands: Floats) -> None:
    """Fill `bands` with −s L along each axis, from `axial_fluxes`."""
    for i in range(len(axial)):
        fill_band(axial[i], s, bands[i])


@kernel
def solve_lines(
    shape: Integers,
    integrals: Floats,
    bands: Floats,
    strip: Floats,
    decay: Floats,
    linear: Floats,
    lines: Floats,
    S: Floats,
) -> None:
    """Apply (I − s W)⁻¹ in place, where W is L and each coordinate's forgetting.

    Parameters
    ----------
    bands, strip
        From `fill_bands` and `new_strip`.
    decay : (k,)
        s times the rate of forgetting.
    """
    k, size = linear.shape
    known, turned, no_drift = np.empty(k * size), np.empty(k * size), np.zeros(k)
    for i in range(k):
        n = shape[i]
        for j in range(k):
            kept = 1.0 if j == i else 1 / (1 + decay[j])
            for cell in range(n):
                known[cell * k + j] = kept * lines[i, j, cell]
            S[i, j] /= 1 + decay[i] + decay[j]
        solve_along(bands[i], bands[i], no_drift, known[: k * n], turned, strip)
        for j in range(k):
            for cell in range(n):
                lines[i, j, cell] = turned[j * n + cell]
        _straighten(lines, i, integrals, linear)
