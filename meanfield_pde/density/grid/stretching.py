"""The kernels for cells along w, under the cumulative penalty: see `algorithms.cumulative`."""

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde.density.grid.stencils import (
    DAMPING,
    REACH,
    SLOPE,
    VALUE,
    WIDTH,
    X_PHI,
    X_SQUARED,
    X,
)


@lean_kernel
def stretch(w: Floats, unit: Floats, threshold: float, z: Floats, stencils: Floats) -> None:
    """Fill in the faces `z` and the flux's `stencils`, from the faces `w` and theirs."""
    for face in range(len(w)):
        phi = min(max(w[face], -1.0), 1.0)
        z[face] = w[face] - phi + threshold * phi
        for m in range(WIDTH):
            # At a kink, half of a stencil lies on either side.
            is_within = -1 < w[face] <= 1 if m < REACH else -1 <= w[face] < 1
            scale = 1 / threshold if is_within else 1.0
            stencils[VALUE, m, face] = unit[VALUE, m, face] * scale
            stencils[DAMPING, m, face] = unit[DAMPING, m, face] * scale
            stencils[SLOPE, m, face] = unit[SLOPE, m, face] * scale * scale


@lean_kernel
def integrate_x(w: Floats, integrals: Floats) -> None:
    """Turn the weights for the moments of w into those for x = w − φ."""
    for cell in range(len(w) - 1):
        sign = 1.0 if w[cell] >= 1 else -1.0 if w[cell + 1] <= -1 else 0.0
        mean = integrals[X, cell]
        integrals[X_SQUARED, cell] = abs(sign) * (integrals[X_SQUARED, cell] - 2 * sign * mean + 1)
        integrals[X, cell] = abs(sign) * (mean - sign)
        integrals[X_PHI, cell] = sign * integrals[X, cell]


@lean_kernel
def move_of_phi(w: Floats, masses: Floats, later: Floats) -> tuple[float, float]:
    """Return roughly how far the mean of φ moves to the `later` masses, and its first deviation."""
    mean = square = move = 0.0
    for cell in range(len(masses)):
        phi = min(max((w[cell] + w[cell + 1]) / 2, -1.0), 1.0)
        mean, square = mean + masses[cell] * phi, square + masses[cell] * phi * phi
        move += (later[cell] - masses[cell]) * phi
    return abs(move), abs(square - mean * mean) ** 0.5
