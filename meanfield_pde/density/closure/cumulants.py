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

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.mesh import FACE
from meanfield_pde.density.grid.stencils import ONE, PHI, REACH, TIMES_X, WIDTH, X_PHI, X_SQUARED, X

_FARTHEST = 4.0  # standard deviations, about where the quadratic levels off, to keep tails stable
_LEAST_VARIANCE = 0.5  # of z² beyond its regression on z; a normal law has 2 and a uniform one 0.8
_THINNEST = 1e-4  # the least 1 − r² to divide by
_FASTEST_RIPPLE = 1.0  # its rate of growth, over the rate D_ii / S_ii of diffusion

# What is read of each marginal. The last two are E[ψ z²] and E[ψ z³].
_SKEWNESS, _KURTOSIS, _PSI_SQUARE, _PSI_CUBE = range(4)


@kernel
def _times_z(stencil: Floats, mean: float, spread: float, weights: Floats) -> Floats:
    """Return the weights that integrate z f, from those that integrate f."""
    padded = np.zeros(len(weights) + WIDTH)
    for m in range(WIDTH):
        for cell in range(len(weights)):
            padded[cell + m] += stencil[m, cell] * weights[cell]
    out = np.empty(len(weights))
    for cell in range(len(weights)):
        out[cell] = (padded[cell + REACH] - mean * weights[cell]) / spread
    return out


@kernel
def _integral(weights: Floats, masses: Floats) -> float:
    total = 0.0
    for cell in range(len(weights)):
        total += weights[cell] * masses[cell]
    return total


@kernel
def _read_axis(
    i: int,
    stencil: Floats,
    integrals: Floats,
    mean: float,
    spreads: Floats,
    lines: Floats,
    by_axis: Floats,
    bent: Floats,
) -> None:
    """Fill row i of `by_axis`, and of `bent` (i, l, 2) with ∫ z_i² N_l, ∫ z_i³ N_l over √S_ll."""
    size, P, spread, of_marginal = lines.shape[1], lines[i], spreads[i], by_axis[i]
    square, phi_z = np.empty(size), np.empty(size)
    for cell in range(size):
        centred = integrals[X_SQUARED, cell] - mean * (
            2 * integrals[X, cell] - mean * integrals[ONE, cell]
        )
        square[cell] = centred / spread**2
        phi_z[cell] = (integrals[X_PHI, cell] - mean * integrals[PHI, cell]) / spread
    cube = _times_z(stencil, mean, spread, square)
    phi_square = _times_z(stencil, mean, spread, phi_z)
    third, fourth = _integral(cube, P), _integral(_times_z(stencil, mean, spread, cube), P)
    offset, slope = _integral(integrals[PHI], P), _integral(phi_z, P)
    of_marginal[_SKEWNESS], of_marginal[_KURTOSIS] = third, fourth - 3
    of_marginal[_PSI_SQUARE] = _integral(phi_square, P) - offset - slope * third
    of_marginal[_PSI_CUBE] = (
        _integral(_times_z(stencil, mean, spread, phi_square), P) - offset * third - slope * fourth
    )
    for j in range(len(lines)):
        bent[i, j, 0] = _integral(square, lines[j]) / spreads[j]
        bent[i, j, 1] = _integral(cube, lines[j]) / spreads[j]


@kernel
def _spread_terms(
    r: float, this: Floats, other: Floats, bent: Floats, opposite: Floats
) -> tuple[float, float]:
    """Return the covariances of y² with z_i and z_i², from what `_read_axis` gives for i and l."""
    k30, k03, k40, k04 = this[_SKEWNESS], other[_SKEWNESS], this[_KURTOSIS], other[_KURTOSIS]
    k21, k12 = r * k30 + bent[0], r * k03 + opposite[0]
    k31, k13 = r * k40 + bent[1], r * k04 + opposite[1]
    k22 = (2 * r * (1 + r**2) * (k31 + k13) - r**2 * (k40 + k04)) / (1 + 4 * r**2 + r**4)
    return k12 - 2 * r * k21 + r**2 * k30, k22 - 2 * r * k31 + r**2 * k40


@kernel
def _keep_waves_stable(A: Floats, constant: Floats, slack: float, faces: int, g: Floats) -> None:
    """Scale down the varying part of one axis's g (l, face) until A g is at least −`slack`."""
    room = max(_integral(A, constant), 0.0) + slack
    for face in range(faces):
        lost = 0.0
        for j in range(len(A)):
            lost += A[j] * (constant[j] - g[j, face])
        for j in range(len(A) if lost > room else 0):
            g[j, face] = constant[j] + room / lost * (g[j, face] - constant[j])


@kernel
def vary_cross_diffusion(
    A: Floats,
    D: Floats,
    c: Floats,
    means: Floats,
    spreads: Floats,
    constant: Floats,
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    lines: Floats,
    S: Floats,
    out: Floats,
) -> None:
    """Fill `out` (i, l, face) with g, given its `constant` part. It is 0 for l = i."""
    k = len(A)
    by_axis, bent, z = np.empty((k, 4)), np.empty((k, k, 2)), np.empty(out.shape[2])
    for i in range(k):
        _read_axis(
            i, stencils[i, TIMES_X], integrals[i], means[i], spreads, lines[i], by_axis, bent
        )
    for i in range(k):
        skewness = by_axis[i, _SKEWNESS]
        variance = max(by_axis[i, _KURTOSIS] + 2 - skewness**2, _LEAST_VARIANCE)
        for face in range(shape[i] + 1):
            exact = (geometry[i, FACE, face] - means[i]) / spreads[i]
            z[face] = exact / np.sqrt(np.sqrt(1 + (exact / _FARTHEST) ** 4))
        for j in range(k):
            r = S[i, j] / (spreads[i] * spreads[j])
            first, second = _spread_terms(r, by_axis[i], by_axis[j], bent[i, j], bent[j, i])
            # A variance that is fitted by a quadratic must not swing by more than its mean.
            swing = first**2 + (second - skewness * first) ** 2 / variance
            left = max(1 - r**2, _THINNEST)
            by_spread = (j != i) * A[i, j] * S[j, j] / np.sqrt(1 + swing / left**2)
            by_penalty = (j != i) * -c[j] * spreads[i] * r**2
            first = by_spread * first + by_penalty * by_axis[j, _PSI_SQUARE] / 2
            second = by_spread * second + by_penalty * r * by_axis[j, _PSI_CUBE] / 3
            curvature = (second - skewness * first) / variance
            offset, slope = constant[i, j] - curvature, first - skewness * curvature
            for face in range(shape[i] + 1):
                out[i, j, face] = offset + z[face] * (slope + curvature * z[face])
        slack = 4 * _FASTEST_RIPPLE * D[i, i] ** 2 / S[i, i]
        _keep_waves_stable(A[i], constant[i], slack, shape[i] + 1, out[i])
