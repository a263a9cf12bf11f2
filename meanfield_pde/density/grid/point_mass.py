"""The law of x under the cumulative penalty, from that of z: a point mass at 0, and the rest."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.cumulative import shrunk
from meanfield_pde.density.grid.faces import equidistribute
from meanfield_pde.density.grid.marginals import marginals_on_bins
from meanfield_pde.density.grid.mesh import Grid
from meanfield_pde.density.grid.spacing import GROWTH
from meanfield_pde.density.grid.state import Patch
from meanfield_pde.density.grid.stencils import REACH, rebin
from meanfield_pde.density.method import AtNodes, Binned, Marginal

_EMPTY_SIDE = np.linspace(0, 1, REACH + 1)  # beside a wall, the cells would lose their order
_MOST_CELLS = 10_000


def with_point_mass(binned: Binned, threshold: float, edges: Floats, u: Floats) -> Binned:
    """Return the law of x, whose marginals leave out its `zero_mass`. The nodes keep that of z.

    The marginals must have a break at each of ±`threshold` that their cells cover. `u` are the
    atoms of the method.
    """
    zeros, negative = np.zeros((2, len(binned.weights)))
    binned = binned._replace(at_nodes=binned.at_nodes or AtNodes(u, binned.marginals))
    if not threshold:
        (masses,), _ = marginals_on_bins(binned.marginals, edges, binned.weights)
        none = 0 * totals(binned.in_support)
        return binned._replace(masses=masses, zero_mass=zeros, zero_in_support=none)
    laws = []
    for law in binned.marginals[0]:
        rest = _beyond(law, threshold)
        # Ringing may leave either part a little below 0. That is moved over, and counts as error.
        total = rest.masses.sum(axis=1)
        share = total.clip(0, 1)
        zeros[law.atoms], negative[law.atoms] = 1 - share, 2 * abs(total - share)
        laws.append(rest._replace(masses=rest.masses * (share / (total + (total == 0)))[:, None]))
    (masses,), undershoot = marginals_on_bins([laws], edges, binned.weights)
    in_support = [_beyond(law, threshold) for law in binned.in_support]
    return binned._replace(
        masses=masses,
        marginals=[laws],
        error=max(binned.error, undershoot + float(binned.weights @ negative)),
        in_support=in_support,
        zero_mass=zeros,
        zero_in_support=(totals(binned.in_support) - totals(in_support)).clip(0),
    )


def totals(in_support: Sequence[Marginal]) -> Floats:
    """Return the mass in each source's support, or nothing where the classes tell the supports."""
    return np.asarray(in_support[0].masses.sum(axis=1)) if in_support else np.zeros(0)


def _beyond(law: Marginal, threshold: float) -> Marginal:
    """Return the masses at |z| > `threshold`, on cells along x with a break at any 0."""
    if law.faces[0] > threshold or law.faces[-1] < -threshold:  # they do not come near it
        return law._replace(faces=shrunk(law.faces, threshold))
    left, lower = _above(-law.faces[::-1], law.masses[:, ::-1], threshold)
    right, upper = _above(law.faces, law.masses, threshold)
    faces = np.concatenate([-left[:0:-1], right])
    breaks = np.array([0, len(left) - 1, len(faces) - 1])
    return Marginal(law.atoms, faces, breaks, np.hstack([lower[:, ::-1], upper]))


def _above(faces: Floats, masses: Floats, threshold: float) -> tuple[Floats, Floats]:
    """Return the faces from x = 0 upwards, and the masses (atom, cell) between them."""
    first = int(faces.searchsorted(threshold))
    if first >= len(faces) - 1:
        return _EMPTY_SIDE, np.zeros((len(masses), REACH))
    return faces[first:] - threshold, masses[:, first:]


def released(law: Marginal, threshold: float, width: float, resolution: float) -> Patch:
    """Return one atom's law of x as a density, with its point mass widened to a normal law."""
    _, faces, breaks, (masses,) = _beyond(law, threshold)
    assert breaks is not None
    if not faces[0] < 0 < faces[-1]:
        return Patch(Grid.of_cells([(faces, breaks)]), masses)
    sides = []
    for side in -faces[breaks[1] :: -1], faces[breaks[1] :]:
        reach = max(side[-1], 10 * width)
        x = np.union1d(side, np.geomspace(width, reach))
        spacing = np.minimum(
            np.interp(x, side[1:], np.diff(side)), (width + GROWTH * x) / (2 * resolution)
        )
        sides.append(np.append(equidistribute(x, spacing, _MOST_CELLS), reach))
    new = np.concatenate([-sides[0][:0:-1], sides[1]])
    point = (1 - masses.sum()) * np.diff(SHAPES["gaussian"].distribution(new / width))
    grid = Grid.of_cells([(new, np.array([0, len(sides[0]) - 1, len(new) - 1]))])
    return Patch(grid, rebin(faces, breaks, masses, new) + point)
