"""How wide the cells along an axis should be, judged from the density that it holds.

Spacings are given at resolution 1; a run divides them by its own resolution. Far out, mass counts
for more, by its share `weight` · x² of E[x²], where `weight` is the atom's. `faces` and `breaks`
are those of the `Axis`, and `profile` is what `profiles` returns.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.stencils import REACH

GROWTH = 0.4  # the steepest slope of the spacing against x
ONE_SIDED = 0.25  # how much finer the cells at a kink are, for their less accurate stencils
_ROUGHNESS = 3000  # the weight of a front against a peak; measured to give the least work
_LOUDEST_RINGING = 1e3  # in units of the tail that may be cut off

_SIZE, _SLOPE, _BEND, _ROUGH, _MARGINAL = range(5)


@kernel
def profiles(faces: Floats, breaks: Integers, masses: Floats, damping: Floats) -> Floats:
    """|P|, |P′|, |P″|, |damping| and P along the middle axis, integrated over the other two.

    `damping` is the DAMPING stencil applied to the masses: a seventh difference.
    """
    outer, n, inner = masses.shape
    out = np.empty((5, n))
    for cell in range(n):
        lower, upper = max(cell - 1, 0), min(cell + 1, n - 1)
        per_lower = 1 / (faces[lower + 1] - faces[lower])
        per_upper = 1 / (faces[upper + 1] - faces[upper])
        per_cell = 1 / (faces[cell + 1] - faces[cell])
        per_down = 2 / (faces[cell + 1] - faces[lower])
        per_up = 2 / (faces[upper + 1] - faces[cell])
        size = slope = bend = rough = marginal = 0.0
        for o in range(outer):
            for i in range(inner):
                here = masses[o, cell, i] * per_cell
                below = (here - masses[o, lower, i] * per_lower) * per_down
                above = (masses[o, upper, i] * per_upper - here) * per_up
                size += abs(here)
                slope += abs(below + above)
                bend += abs(above - below)
                rough += abs(damping[o, cell, i])
                marginal += here
        for piece in range(len(breaks)):
            if abs(cell - breaks[piece]) < REACH:
                rough = 0.0  # a shortened stencil is a lower difference
        out[_SIZE, cell], out[_SLOPE, cell], out[_BEND, cell] = size, slope / 2, bend * per_cell
        out[_ROUGH, cell], out[_MARGINAL, cell] = rough, marginal
    for piece in range(1, len(breaks) - 1):
        for row in range(_SLOPE, _BEND + 1):  # a difference across a kink says nothing
            out[row, breaks[piece] - 1] = out[row, breaks[piece] - 2]
            out[row, breaks[piece]] = out[row, breaks[piece] + 1]
    return out


@kernel
def occupied(faces: Floats, profile: Floats, weight: float, tail: float) -> tuple[int, int]:
    """The two faces beyond which less than `tail` lies.

    A high-order scheme rings faintly beyond a steep tail. The negative half shows how much, and
    the walls do not follow it, or they would never stop.
    """
    n = len(faces) - 1
    masses, ringing, total = np.empty(n), np.zeros(2), 0.0
    for cell in range(n):
        mass = profile[_MARGINAL, cell] * (faces[cell + 1] - faces[cell])
        total += mass
        masses[cell] = abs(mass) * (1 + weight * ((faces[cell] + faces[cell + 1]) / 2) ** 2)
        if mass < 0:
            ringing[int(total > 0.5)] += 3 * masses[cell]
    first, spare = 0, tail + min(ringing[0], _LOUDEST_RINGING * tail)
    while masses[first] < spare:
        spare -= masses[first]
        first += 1
    last, spare = n, tail + min(ringing[1], _LOUDEST_RINGING * tail)
    while masses[last - 1] < spare:
        spare -= masses[last - 1]
        last -= 1
    return first, last


@kernel
def wanted_spacing(
    faces: Floats, profile: Floats, first: int, last: int, weight: float, finest: float
) -> Floats:
    """The spacing at each face that makes every occupied cell's error the same.

    A feature of length ℓ and mass m leaves an error of about m (h/ℓ)⁸ in a cell. Slope and bend
    give ℓ even where the cells are far too wide; the roughness finds a faint front on a smooth
    background, such as the one that a jump of φ sends off at the start.
    The cells `first` to `last` − 1 are occupied, and no spacing is below `finest`.
    """
    widest = (faces[last] - faces[first]) / 2
    spacing = np.full(len(faces), widest)
    for cell in range(first, last):
        size, h = profile[_SIZE, cell] + 1e-100, faces[cell + 1] - faces[cell]
        # The inverse sines make both differences exact for an exponential, however steep.
        by_slope = np.arcsinh(h * profile[_SLOPE, cell] / size)
        by_bend = 2 * np.arcsinh(h / 2 * np.sqrt(profile[_BEND, cell] / size))
        steepness = max(by_slope, by_bend, h / widest)  # h/ℓ
        counted = size * (1 + weight * (faces[cell] + h / 2) ** 2)
        error = h * max(counted * steepness**7, _ROUGHNESS * profile[_ROUGH, cell])
        wanted = min(max(h / np.sqrt(np.sqrt(np.sqrt(error))), finest), widest)
        spacing[cell], spacing[cell + 1] = min(spacing[cell], wanted), wanted
    return spacing


@kernel
def narrow_at_features(
    faces: Floats, spacing: Floats, first: int, last: int, places: Floats, lengths: Floats
) -> None:
    """Narrow the spacing to at most `lengths` at the increasing `places`, where there is mass.

    The density cannot ask for this: on cells that step over a feature of φ, it never takes shape.
    """
    cell = first
    for j in range(len(places)):
        if faces[first] < places[j] < faces[last]:
            while faces[cell + 1] < places[j]:
                cell += 1
            for face in range(cell, cell + 2):
                spacing[face] = min(
                    spacing[face], lengths[j] + GROWTH * abs(faces[face] - places[j])
                )


@kernel
def grade(faces: Floats, spacing: Floats, kinks: Floats, cusps: Floats) -> None:
    """Narrow the spacing to at most `cusps` at `kinks`, and until its slope is below GROWTH."""
    n = len(faces) - 1
    for j in range(len(kinks)):
        if faces[0] < kinks[j] < faces[n]:
            above = 0
            while faces[above] < kinks[j]:
                above += 1
            at_kink = min(cusps[j], ONE_SIDED * spacing[above])
            for face in range(above - 1, above + 1):
                spacing[face] = min(spacing[face], at_kink + GROWTH * abs(faces[face] - kinks[j]))
    for cell in range(n):
        rise = GROWTH * (faces[cell + 1] - faces[cell])
        spacing[cell + 1] = min(spacing[cell + 1], spacing[cell] + rise)
    for cell in range(n - 1, -1, -1):
        rise = GROWTH * (faces[cell + 1] - faces[cell])
        spacing[cell] = min(spacing[cell], spacing[cell + 1] + rise)
