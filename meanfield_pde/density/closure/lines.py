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
work : (k + WORK_ROWS, cell)
    Scratch.
"""

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde._support.tiles import TILE, first, load, read, read_inside, write, zero
from meanfield_pde._support.vectors import store
from meanfield_pde.density.closure.rows import add_scaled, apply_stencil, dot, multiply
from meanfield_pde.density.grid.implicit import fill_band
from meanfield_pde.density.grid.mesh import FACE, PHI_ABOVE, PHI_BELOW
from meanfield_pde.density.grid.products import l1_norm
from meanfield_pde.density.grid.stencils import (
    ONE,
    PHI,
    REACH,
    TIMES_X,
    VALUE,
    X_PHI,
    X_SQUARED,
    X,
)

WORK_ROWS = 5


@lean_kernel
def linear_term(
    stencils: Floats, integrals: Floats, masses: Floats, spare: Floats, out: Floats
) -> float:
    """Fill `out` with the integral of ξ P over each cell of one axis, and return the variance.

    On coarse cells, faint negative tails can cancel a narrow peak's whole variance, by which every
    regression divides. As far as they do, |P| stands in for P. `spare` is a row of scratch.
    """
    negative = spare
    for cell in range(0, len(out), TILE):
        mass = read_inside(masses, cell)
        write(negative, cell, 0.5 * (mass - abs(mass)))
    mean, square = dot(integrals[X], masses), dot(integrals[X_SQUARED], masses)
    its_mass, its_mean = dot(integrals[ONE], negative), dot(integrals[X], negative)
    its_square = dot(integrals[X_SQUARED], negative)
    cancelled = abs(mean * (2 * its_mean - mean * its_mass) - its_square)
    turned = 2 * min(max(4 * cancelled / (abs(square - mean * mean) + cancelled) - 0.2, 0.0), 1.0)
    scale = 1 / (1 - turned * its_mass)
    mean = scale * (mean - turned * its_mean)
    add_scaled(scale, masses, -scale * turned, negative, spare)
    apply_stencil(stencils[TIMES_X], spare, out)
    add_scaled(1.0, out, -mean, spare, out)
    return scale * (square - turned * its_square) - mean * mean


@lean_kernel
def _straighten(i: int, x: Floats, linear: Floats, lines: Floats) -> None:
    """From each bend in the `lines` of axis i, take the multiple of ξ P_i that zeroes ∫ x N."""
    variance = dot(x, linear)
    for j in range(len(lines)):
        if j != i:
            add_scaled(1.0, lines[j], -dot(x, lines[j]) / variance, linear, lines[j])


@lean_kernel
def tabulate(
    stencils: Floats,
    integrals: Floats,
    bend_weights: Floats,
    lines: Floats,
    S: Floats,
    work: Floats,
    linear: Floats,
    table: Floats,
) -> None:
    """Fill `linear` and `table`. It also straightens the bends, and sets the diagonal of S."""
    k = len(S)
    for i in range(k):
        table[i, 0] = dot(integrals[i, X], lines[i, i])
    for i in range(k):
        weights, P, mean = integrals[i], lines[i, i], table[i, 0]
        S[i, i] = linear_term(stencils[i], weights, P, work[0], linear[i])
        _straighten(i, weights[X], linear[i], lines[i])
        phi = dot(weights[PHI], P)
        slope = (dot(weights[X_PHI], P) - mean * phi) / S[i, i]
        for j in range(k):
            bent = bend_weights[i, j] * dot(weights[PHI], lines[i, j])
            table[j, 1 + i] = table[j, 0] * phi + slope * S[i, j] + bent
            table[j, 1 + k + i] = table[j, 0] * mean + S[i, j]
        table[i, 1 + k + i] = dot(weights[X_SQUARED], P)


# The rows of what `regress` gives.
OFFSET, MEAN, SPREAD, SHRINKAGE = range(4)


@lean_kernel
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
    g: Floats,
    S_rate: Floats,
) -> None:
    """Fill the last four arguments with the terms that do not depend on the cell.

    Parameters
    ----------
    regressed : (k, k)
        A with (A β)_i on its diagonal, from which `axial_fluxes` gives the flux of L.
    vectors : (4, k)
        The b that goes with it, m, √S_ii, and c γ.
    g : (i, l, 3)
        Its first term is the constant part of g. `vary_cross_diffusion` fills the other two.
    S_rate : (k, k)
        dS/dt off the diagonal.
    """
    k = len(A)
    for i in range(k):
        phi = dot(integrals[i, PHI], lines[i, i])
        for j in range(k):
            moved, pull = 0.0, c[i] * (table[j, 1 + i] - table[j, 0] * phi)
            for other in range(k):
                moved += A[i, other] * S[j, other]
            regressed[i, j], g[i, j, 0] = A[i, j], moved + 2 * D[i, j]
            S_rate[i, j] = moved + D[i, j] - pull
            if j == i:
                regressed[i, i], vectors[SHRINKAGE, i] = moved / S[i, i], pull / S[i, i]
        vectors[MEAN, i], vectors[SPREAD, i] = table[i, 0], np.sqrt(S[i, i])
        vectors[OFFSET, i] = b[i] + (A[i, i] - regressed[i, i]) * table[i, 0]
        diagonal = g[i, i, 0] / S[i, i]
        for j in range(k):
            g[i, j, 0] -= diagonal * S[i, j]
    for i in range(k):
        for j in range(i + 1):
            S_rate[i, j] = S_rate[j, i] = (S_rate[i, j] + S_rate[j, i]) * (j != i)


@lean_kernel
def _times_phi(
    geometry: Floats, n: int, ones: Floats, P: Floats, linear: Floats, mean: float, out: Floats
) -> None:
    """Fill `out` with each cell's integral of (φ − E φ) P, taking φ as linear within it."""
    for cell in range(0, len(out), TILE):
        low, high = read(geometry[PHI_ABOVE], cell), read(geometry[PHI_BELOW], cell + 1)
        left, right = read(geometry[FACE], cell), read(geometry[FACE], cell + 1)
        mass = read(P, cell)
        off_centre = read(linear, cell) + (mean - 0.5 * (left + right)) * mass
        product = 0.5 * (low + high) * mass + (high - low) / (right - left) * off_centre
        write(out, cell, first(n - cell, product, zero()))
    add_scaled(1.0, out, -dot(ones, out), P, out)


@lean_kernel
def line_rates(
    A: Floats,
    c: Floats,
    vectors: Floats,
    g: Floats,
    profiles: Floats,
    axial: Floats,
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    lines: Floats,
    S: Floats,
    linear: Floats,
    bend_weights: Floats,
    has_grid: Booleans,
    factors: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Fill `out` with the lines' rates of change.

    Parameters
    ----------
    vectors
        From `regress`.
    g, profiles
        From `vary_cross_diffusion`.
    axial : (i, WIDTH, face)
        From `axial_fluxes`.
    has_grid : (i, l)
        Whether a bend is read from its pair's grid. It then gets the rate 0.
    factors : (l, l)
        Scratch.
    """
    k, size = linear.shape
    of_P, of_bends, pull, fluxes = work[0], work[1], work[2], work[WORK_ROWS:]
    for i in range(k):
        along, P, rates, at_faces = lines[i], lines[i, i], out[i], stencils[i, VALUE]
        for j in range(k):
            beta = S[i, j] / S[i, i]
            for other in range(k):
                factors[j, other] = A[j, other] - beta * A[i, other]
            factors[j, j] -= vectors[SHRINKAGE, j]
            factors[j, i] = 0.0
        for j in range(k):
            factors[i, j] = bend_weights[i, j] * A[i, j]
        multiply(factors, along, rates)  # the marginal's row is Σ A N, whose flux is wanted
        apply_stencil(at_faces, rates[i], of_bends)
        apply_stencil(at_faces, P, of_P)
        apply_stencil(axial[i], along, fluxes)
        _times_phi(geometry[i], shape[i], integrals[i, ONE], P, linear[i], vectors[MEAN, i], pull)
        for face in range(0, size, TILE):
            at_face = read_inside(of_P, face)
            odd, even = read_inside(profiles[i, 0], face), read_inside(profiles[i, 1], face)
            for j in range(k):
                varying = g[i, j, 0] + g[i, j, 1] * odd + g[i, j, 2] * even
                more = read_inside(of_bends, face) if j == i else varying * at_face
                write(fluxes[j], face, read_inside(fluxes[j], face) + more)
        for j in range(k):
            by_pull = c[i] * S[i, j] / S[i, i]
            for cell in range(0, size, TILE):
                net = read_inside(fluxes[j], cell) - read(fluxes, j * size + cell + 1)
                if j != i:
                    net += read_inside(rates[j], cell) + by_pull * read_inside(pull, cell)
                write(rates[j], cell, zero() if has_grid[i, j] else net)
        _straighten(i, integrals[i, X], linear[i], rates)


@lean_kernel
def factorize(shape: Integers, axial: Floats, s: float, bands: Floats) -> None:
    """Fill `bands` (i, WIDTH, cell) with the LU factors of I − s L along each axis.

    `axial` is from `axial_fluxes`. The upper factor has a unit diagonal, and the middle row holds
    the inverse of the lower one's. As in `implicit`, there is no pivoting.
    """
    for i in range(len(shape)):
        band = bands[i]
        fill_band(axial[i], s, band)
        for row in range(shape[i]):
            for m in range(max(REACH - row, 0), REACH):
                entry, pivot = band[m, row], row - REACH + m
                for right in range(1, REACH + 1):
                    band[m + right, row] -= entry * band[REACH + right, pivot]
            band[REACH, row] = inverse = 1 / (1 + band[REACH, row])
            for right in range(1, REACH + 1):
                band[REACH + right, row] *= inverse


@lean_kernel
def _substitute(band: Floats, n: int, strip: Floats) -> None:
    """Solve in place for each lane of `strip` (cell, TILE), by one axis's LU factors."""
    a = b = c = d = zero()  # the solution in the last four cells, the nearest first
    for row in range(n):
        x = load(strip, (row,)) - band[0, row] * d - band[1, row] * c - band[2, row] * b
        a, b, c, d = (x - band[3, row] * a) * band[REACH, row], a, b, c
        store(strip, (row,), a)
    a = b = c = d = zero()
    for row in range(n - 1, -1, -1):
        x = load(strip, (row,)) - band[8, row] * d - band[7, row] * c - band[6, row] * b
        a, b, c, d = x - band[5, row] * a, a, b, c
        store(strip, (row,), a)


@lean_kernel
def solve_lines(
    shape: Integers,
    integrals: Floats,
    bands: Floats,
    decay: Floats,
    linear: Floats,
    strip: Floats,
    lines: Floats,
    S: Floats,
) -> None:
    """Apply (I − s W)⁻¹ in place, where W is L and each coordinate's forgetting.

    Parameters
    ----------
    bands
        From `factorize`.
    decay : (k,)
        s times the rate of forgetting.
    strip : (cell, TILE)
        Scratch, in which the lines of one axis lie side by side.
    """
    k = len(S)
    for i in range(k):
        n = shape[i]
        for low in range(0, k, TILE):
            for j in range(low, min(low + TILE, k)):
                line, kept = lines[i, j], 1.0 if j == i else 1 / (1 + decay[j])
                for cell in range(n):
                    strip[cell, j - low] = kept * line[cell]
                S[i, j] /= 1 + decay[i] + decay[j]
            _substitute(bands[i], n, strip)
            for j in range(low, min(low + TILE, k)):
                line = lines[i, j]
                for cell in range(n):
                    line[cell] = strip[cell, j - low]
        _straighten(i, integrals[i, X], linear[i], lines[i])


@lean_kernel
def measure_difference(
    integrals: Floats, spread: Floats, lines: Floats, S: Floats, out: Floats
) -> None:
    """Fill `out` (3, i, l) with the sizes of a difference in the `lines` and in `S`.

    They are its L1 norm in each marginal or standardized bend, its size in units of correlation,
    and its signed part in E[x xᵀ].
    """
    for i in range(len(S)):
        for j in range(len(S)):
            out[0, i, j] = l1_norm(lines[i, j]) / (1.0 if j == i else spread[j])
            out[1, i, j], out[2, i, j] = abs(S[i, j]) / (spread[i] * spread[j]), S[i, j]
        out[2, i, i] = dot(integrals[i, X_SQUARED], lines[i, i])
