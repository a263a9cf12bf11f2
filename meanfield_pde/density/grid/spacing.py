"""How wide the cells along an axis should be, judged from the density that it holds.

Spacings are given at resolution 1; a run divides them by its resolution. Far out, mass counts
for more, by its share `weight` · x² of E[x²], where `weight` is the atom's. `faces` and `breaks`
are those of the `Axis`, and `profile` is what `profiles` returns.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, lean_kernel, spliced
from meanfield_pde._support.tiles import TILE, first, read, total, zero
from meanfield_pde.density.grid.stencils import REACH, WIDTH

GROWTH = 0.4  # the steepest slope of the spacing against x
ONE_SIDED = 0.25  # how much finer the cells at a kink are, for their less accurate stencils
_ROUGHNESS = 3000  # the weight of a front against a peak; measured to give the least work
_LOUDEST_RINGING = 1e3  # in units of the tail that may be cut off

PROFILES = 5
_SIZE, _SLOPE, _BEND, _ROUGH, _MARGINAL = range(PROFILES)


@spliced
def profiles(faces: Floats, breaks: Integers, damping: Floats, masses: Floats, out: Floats) -> None:
    """Fill in |P|, |P′|, |P″|, |damping P| and P along the first axis, summed over the others.

    `masses` is flat, and `damping` is the DAMPING stencil: a seventh difference.
    """
    n = len(faces) - 1
    lines = len(masses) // n
    for cell in range(n):
        lower, upper = max(cell - 1, 0), min(cell + 1, n - 1)
        per_lower = 1 / (faces[lower + 1] - faces[lower])
        per_upper = 1 / (faces[upper + 1] - faces[upper])
        per_cell = 1 / (faces[cell + 1] - faces[cell])
        per_down = 2 / (faces[cell + 1] - faces[lower])
        per_up = 2 / (faces[upper + 1] - faces[cell])
        size, slope, bend, rough, marginal = zero(), zero(), zero(), zero(), zero()
        for line in range(0, lines, TILE):
            here, seventh = read(masses, cell * lines + line) * per_cell, zero()
            below = (here - read(masses, lower * lines + line) * per_lower) * per_down
            above = (read(masses, upper * lines + line) * per_upper - here) * per_up
            for m in range(WIDTH - 1):
                other = min(max(cell - REACH + m, 0), n - 1)  # past a wall the weight is 0
                seventh += damping[m, cell] * read(masses, other * lines + line)
            size = first(lines - line, size + abs(here), size)
            slope = first(lines - line, slope + abs(below + above), slope)
            bend = first(lines - line, bend + abs(above - below), bend)
            rough = first(lines - line, rough + abs(seventh), rough)
            marginal = first(lines - line, marginal + here, marginal)
        out[_SIZE, cell], out[_SLOPE, cell] = total(size), total(slope) / 2
        out[_BEND, cell], out[_MARGINAL, cell] = total(bend) * per_cell, total(marginal)
        out[_ROUGH, cell] = total(rough)
        for piece in range(len(breaks)):
            if abs(cell - breaks[piece]) < REACH:
                out[_ROUGH, cell] = 0.0  # a shortened stencil is a lower difference
    for piece in range(1, len(breaks) - 1):
        for row in range(_SLOPE, _BEND + 1):  # a difference across a kink says nothing
            out[row, breaks[piece] - 1] = out[row, breaks[piece] - 2]
            out[row, breaks[piece]] = out[row, breaks[piece] + 1]


@spliced
def occupied(faces: Floats, profile: Floats, weight: float, tail: float) -> tuple[int, int]:
    """Return the two faces beyond which less than `tail` lies.

    A high-order scheme rings faintly beyond a steep tail. The negative half shows how much, and
    the walls do not follow it, or they would never stop.
    """
    n, below, ringing_below, ringing_above = len(faces) - 1, 0.0, 0.0, 0.0
    for cell in range(n):
        below += profile[_MARGINAL, cell] * (faces[cell + 1] - faces[cell])
        if profile[_MARGINAL, cell] < 0 and below > 0.5:
            ringing_above += 3 * _counted(faces, profile, weight, cell)
        elif profile[_MARGINAL, cell] < 0:
            ringing_below += 3 * _counted(faces, profile, weight, cell)
    low, spare = -1, tail + min(ringing_below, _LOUDEST_RINGING * tail)
    while spare > 0:
        low += 1
        spare -= _counted(faces, profile, weight, low)
    high, spare = n, tail + min(ringing_above, _LOUDEST_RINGING * tail)
    while spare > 0:
        high -= 1
        spare -= _counted(faces, profile, weight, high)
    return low, high + 1


@inlined
def _counted(faces: Floats, profile: Floats, weight: float, cell: int) -> float:
    mass = profile[_MARGINAL, cell] * (faces[cell + 1] - faces[cell])
    x = (faces[cell] + faces[cell + 1]) / 2
    return float(abs(mass) * (1 + weight * x * x))


@spliced
def wanted_spacing(
    faces: Floats,
    profile: Floats,
    low: int,
    high: int,
    weight: float,
    finest: float,
    spacing: Floats,
) -> None:
    """Fill in the `spacing` at each face that makes every occupied cell's error the same.

    A feature of length ℓ and mass m leaves an error of about m (h/ℓ)⁸ in a cell. Slope and bend
    give ℓ even where the cells are far too wide; the roughness finds a faint front on a smooth
    background, such as the one that a jump of φ sends off at the start.
    The cells `low` to `high` − 1 are occupied, and no spacing is below `finest`.
    """
    widest = (faces[high] - faces[low]) / 2
    for face in range(len(faces)):
        spacing[face] = widest
    for cell in range(low, high):
        size, h = profile[_SIZE, cell] + 1e-100, faces[cell + 1] - faces[cell]
        # The inverse sines make both differences exact for an exponential, however steep.
        by_slope = np.arcsinh(h * profile[_SLOPE, cell] / size)
        by_bend = 2 * np.arcsinh(h / 2 * np.sqrt(profile[_BEND, cell] / size))
        steepness = max(by_slope, by_bend, h / widest)  # h/ℓ
        counted = size * (1 + weight * (faces[cell] + h / 2) ** 2.0)
        error = h * max(counted * steepness**7.0, _ROUGHNESS * profile[_ROUGH, cell])
        wanted = min(max(h / np.sqrt(np.sqrt(np.sqrt(error))), finest), widest)
        spacing[cell], spacing[cell + 1] = min(spacing[cell], wanted), wanted


@spliced
def narrow_at_features(
    faces: Floats, spacing: Floats, low: int, high: int, places: Floats, lengths: Floats
) -> None:
    """Narrow the spacing to at most `lengths` at the increasing `places`, where there is mass.

    The density cannot ask for this: on cells that step over a feature of φ, it never takes shape.
    """
    cell = low
    for j in range(len(places)):
        if faces[low] < places[j] < faces[high]:
            while faces[cell + 1] < places[j]:
                cell += 1
            for face in range(cell, cell + 2):
                spacing[face] = min(
                    spacing[face], lengths[j] + GROWTH * abs(faces[face] - places[j])
                )


@spliced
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


grade_spacing = lean_kernel(grade)  # for callers in Python
