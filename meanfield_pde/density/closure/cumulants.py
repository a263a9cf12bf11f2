"""What the skewness and the kurtosis of x_l do to the bend N_l of a pair that has no grid.

Let z be x standardized, r the pair's correlation, and κ_mn the cumulant of z_i^m z_l^n. The bend's
equation in `lines` is exact if x_l is normal. At first order in the cumulants it gains two terms,
by which x_l passes its shape on to x_i. Both make the coefficient g_l vary with z_i:

- The variance of x_l given x_i is not constant. With y = z_l − r z_i, g_l gains
  A_il S_ll E[y² | z_i], less its mean.
- φ(x_l) has a part ψ that its regression on x_l misses. By Mehler's formula, that adds
  −c_l r^m E[ψ z_l^m] to the rate of ∫ z_i^m N_l, for m = 2 and 3.

So g_l gains the quadratic in z_i that has these covariances with z_i and z_i². The marginals and
the bends give every cumulant that this takes but κ_22, which is closed by

    (1 + 4r² + r⁴) κ_22 = 2r (1 + r²)(κ_31 + κ_13) − r² (κ_40 + κ_04)

That holds where one coordinate is a multiple of the other plus normal noise, for what a penalty
adds to a normal law, and for any sum of these.

A marginal and its bends carry waves, whose squared speed is Σ_l A_il g_l: nearly the variance of
the drift given x_i. Where the quadratics make that negative, ripples grow at the rate
|Σ_l A_il g_l| / 4D_ii, which has no bound as τ_i nears 0. There they are scaled down.

The arguments are those of `lines`.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde._support.tiles import TILE, read, write, zero
from meanfield_pde.density.closure.lines import MEAN, SPREAD
from meanfield_pde.density.closure.rows import add_scaled, dot
from meanfield_pde.density.grid.mesh import FACE
from meanfield_pde.density.grid.stencils import ONE, PHI, REACH, TIMES_X, WIDTH, X_PHI, X_SQUARED, X

_FARTHEST = 4.0  # standard deviations, about where the quadratic levels off, to keep tails stable
_LEAST_VARIANCE = 0.5  # of z² beyond its regression on z; a normal law has 2 and a uniform one 0.8
_THINNEST = 1e-4  # the least 1 − r² to divide by
_FASTEST_RIPPLE = 1.0  # its rate of growth, over the rate D_ii / S_ii of diffusion

# The columns of `cumulants` (i, l, 4) are ∫ z_i² N_l and ∫ z_i³ N_l over √S_ll. For l = i they are
# the marginal's skewness and excess kurtosis, E[ψ z²] and E[ψ z³].
_THIRD, _FOURTH, _PSI_SQUARE, _PSI_CUBE = range(4)


@lean_kernel
def _times_z(stencil: Floats, mean: float, spread: float, weights: Floats, out: Floats) -> None:
    """Fill `out` with the weights that integrate z f, from those that integrate f."""
    for cell in range(0, len(out), TILE):
        sums = zero()
        for m in range(WIDTH):
            at = cell + REACH - m  # where this leaves the row, the weights are zero
            sums += read(stencil, m * len(out) + at) * read(weights, at)
        write(out, cell, sums)
    add_scaled(1 / spread, out, -mean / spread, weights, out)


@lean_kernel
def _read_axis(
    i: int,
    stencil: Floats,
    integrals: Floats,
    mean: float,
    spreads: Floats,
    lines: Floats,
    work: Floats,
    cumulants: Floats,
) -> None:
    """Fill the `cumulants` (l, 4) of axis i. The other arguments are that axis's too."""
    P, spread, per_variance = lines[i], spreads[i], 1 / (spreads[i] * spreads[i])
    square, cube, phi_z, phi_square, higher = work[0], work[1], work[2], work[3], work[4]
    add_scaled(2.0, integrals[X], -mean, integrals[ONE], square)
    add_scaled(per_variance, integrals[X_SQUARED], -mean * per_variance, square, square)
    add_scaled(1 / spread, integrals[X_PHI], -mean / spread, integrals[PHI], phi_z)
    _times_z(stencil, mean, spread, square, cube)
    _times_z(stencil, mean, spread, phi_z, phi_square)
    for j in range(len(lines)):
        cumulants[j, _THIRD] = dot(square, lines[j]) / spreads[j]
        cumulants[j, _FOURTH] = dot(cube, lines[j]) / spreads[j]
    _times_z(stencil, mean, spread, cube, higher)
    third, fourth = dot(cube, P), dot(higher, P)
    offset, slope = dot(integrals[PHI], P), dot(phi_z, P)
    cumulants[i, _THIRD], cumulants[i, _FOURTH] = third, fourth - 3
    cumulants[i, _PSI_SQUARE] = dot(phi_square, P) - offset - slope * third
    _times_z(stencil, mean, spread, phi_square, higher)
    cumulants[i, _PSI_CUBE] = dot(higher, P) - offset * third - slope * fourth


@lean_kernel
def _spread_terms(r: float, i: int, j: int, cumulants: Floats) -> tuple[float, float]:
    """Return the covariances of y² with z_i and z_i², for l = j."""
    k30, k03, r2 = cumulants[i, i, _THIRD], cumulants[j, j, _THIRD], r * r
    k40, k04 = cumulants[i, i, _FOURTH], cumulants[j, j, _FOURTH]
    k21, k12 = r * k30 + cumulants[i, j, _THIRD], r * k03 + cumulants[j, i, _THIRD]
    k31, k13 = r * k40 + cumulants[i, j, _FOURTH], r * k04 + cumulants[j, i, _FOURTH]
    k22 = (2 * r * (1 + r2) * (k31 + k13) - r2 * (k40 + k04)) / (1 + 4 * r2 + r2 * r2)
    return k12 - 2 * r * k21 + r2 * k30, k22 - 2 * r * k31 + r2 * k40


@lean_kernel
def _fill_profiles(
    A: Floats, g: Floats, slack: float, faces: Floats, mean: float, spread: float, out: Floats
) -> None:
    """Fill `out` with one axis's z and z² − 1, scaled down until A g is at least −`slack`."""
    constant = slope = curvature = 0.0
    for j in range(len(A)):
        constant += A[j] * g[j, 0]
        slope += A[j] * g[j, 1]
        curvature += A[j] * g[j, 2]
    room = max(constant, 0.0) + slack
    for face in range(len(faces)):
        z = (faces[face] - mean) / spread
        far = z * z / (_FARTHEST * _FARTHEST)
        z /= np.sqrt(np.sqrt(1 + far * far))
        lost = -slope * z - curvature * (z * z - 1)
        scale = room / lost if lost > room else 1.0
        out[0, face], out[1, face] = scale * z, scale * (z * z - 1)


@lean_kernel
def vary_cross_diffusion(
    A: Floats,
    D: Floats,
    c: Floats,
    vectors: Floats,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    lines: Floats,
    S: Floats,
    work: Floats,
    cumulants: Floats,
    g: Floats,
    profiles: Floats,
) -> None:
    """Fill `cumulants`, `profiles` (i, 2, face), and the last two terms of `g` (i, l, 3).

    Along axis i, g_l is then its first term plus the other two times the `profiles`.
    `vectors` and that first term are from `regress`.
    """
    k, means, spreads = len(A), vectors[MEAN], vectors[SPREAD]
    for i in range(k):
        times_x = stencils[i, TIMES_X]
        _read_axis(i, times_x, integrals[i], means[i], spreads, lines[i], work, cumulants[i])
    for i in range(k):
        skewness = cumulants[i, i, _THIRD]
        variance = max(cumulants[i, i, _FOURTH] + 2 - skewness * skewness, _LEAST_VARIANCE)
        for j in range(k):
            r = S[i, j] / (spreads[i] * spreads[j])
            first, second = _spread_terms(r, i, j, cumulants)
            # A variance that is fitted by a quadratic must not swing by more than its mean.
            bend, left = second - skewness * first, max(1 - r * r, _THINNEST)
            swing = (first * first + bend * bend / variance) / (left * left)
            by_spread = (j != i) * A[i, j] * S[j, j] / np.sqrt(1 + swing)
            by_penalty = (j != i) * -c[j] * spreads[i] * r * r
            first = by_spread * first + by_penalty * cumulants[j, j, _PSI_SQUARE] / 2
            second = by_spread * second + by_penalty * r * cumulants[j, j, _PSI_CUBE] / 3
            curvature = (second - skewness * first) / variance
            g[i, j, 1], g[i, j, 2] = first - skewness * curvature, curvature
        slack = 4 * _FASTEST_RIPPLE * D[i, i] * D[i, i] / S[i, i]
        _fill_profiles(A[i], g[i], slack, geometry[i, FACE], means[i], spreads[i], profiles[i])
