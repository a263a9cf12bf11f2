"""Grids that follow the density: when to replace an axis, and with what."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers, off_diagonal
from meanfield_pde._support.features import NO_FEATURES, Features
from meanfield_pde._support.jit import lean_kernel, spliced
from meanfield_pde.algorithms.equation import Coefficients, Equation, squared_length
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.grid.faces import FEWEST_CELLS, MARGIN, ROOM, new_faces
from meanfield_pde.density.grid.mesh import Axis, Grid, around, phi_beside
from meanfield_pde.density.grid.patch_step import BYTES_PER_CELL
from meanfield_pde.density.grid.spacing import (
    PROFILES,
    grade,
    grade_spacing,
    narrow_at_features,
    occupied,
    profiles,
    wanted_spacing,
)
from meanfield_pde.density.grid.state import GridState, Map, Patch
from meanfield_pde.density.grid.stencils import DAMPING
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.stops import Stopped

_TOO_WIDE, _TOO_MANY = 1.4, 1.3  # how far an axis may drift from the wanted one
_CUSP_SPACING = 1.5  # in units of D / |drift|; the flux at a kink turns singular near 3.5
_CARRIED_THROUGH = 4  # the drift at a kink over the penalty's pull, above which no mass is held
_MISPLACED = 1e-2  # the mass that cells may misplace there, at resolution 1
_FEATURE_SPACING = 0.5  # in units of the length on which ∫φ c/D is off by 1
_THINNEST_LAYER = 1e-14  # D/c, the width of the cusp at a kink
# With three axes one more cell in a tail costs thousands, so the walls cut off so many times more.
# That is still only a sixth of the error for which the cells are planned.
_TAIL_OF_THREE_AXES = 300
_STILL = 100  # the motion in a time scale that counts as none, over the tail that is cut off


@spliced
def _has_drifted(
    faces: Floats, breaks: Integers, spacing: Floats, first: int, last: int, resolution: float
) -> bool:
    """Return whether a wall is near the mass, a cell is too wide, or many cells are spare.

    `spacing` is the wanted one at each face, and the mass lies between faces `first` and `last`.
    """
    n = len(faces) - 1
    room = min(faces[first] - faces[0], faces[n] - faces[last])
    if room < ROOM / 3 * (faces[last] - faces[first]):
        return True
    needed = float(FEWEST_CELLS * (len(breaks) - 1))
    for cell in range(n):
        wanted = (spacing[cell] + spacing[cell + 1]) / (2 * resolution)
        excess = (faces[cell + 1] - faces[cell]) / wanted
        matters = first <= cell < last
        for piece in range(1, len(breaks) - 1):
            matters |= breaks[piece] - 1 <= cell <= breaks[piece]
        if matters and excess > _TOO_WIDE:
            return True
        if first - MARGIN <= cell < last + MARGIN:
            needed += excess
    return n > _TOO_MANY * needed


@lean_kernel
def _survey(
    faces: Floats,
    breaks: Integers,
    damping: Floats,
    masses: Floats,
    kinks: Floats,
    cusps: Floats,
    places: Floats,
    lengths: Floats,
    weight: float,
    finest: float,
    tail: float,
    resolution: float,
    work: Floats,
) -> tuple[int, int, bool]:
    """Return the faces that enclose the mass, and whether the axis has drifted.

    Parameters
    ----------
    faces, breaks, damping, masses
        As for `profiles`.
    kinks, cusps : (kink,)
        Where φ has kinks, and the spacing that each asks for.
    places, lengths : (feature,)
        Where φ has narrow features, and the spacing that each asks for.
    weight
        The atom's weight.
    finest
        The least spacing that the density may ask for.
    tail
        The mass that a wall may cut off.
    work : (PROFILES + 1, face)
        It gets the density's `profiles`, and then the spacing that is wanted.
    """
    profile, spacing = work, work[PROFILES]
    profiles(faces, breaks, damping, masses, profile)
    first, last = occupied(faces, profile, weight, tail)
    wanted_spacing(faces, profile, first, last, weight, finest, spacing)
    narrow_at_features(faces, spacing, first, last, places, lengths)
    grade(faces, spacing, kinks, cusps)
    return first, last, _has_drifted(faces, breaks, spacing, first, last, resolution)


def _with_features(
    faces: Floats, spacing: Floats, first: int, last: int, features: Features
) -> tuple[Floats, Floats, int, int]:
    """Return the first four arguments, with a node added at each feature in an occupied cell."""
    places, lengths = features
    if not len(places):
        return faces, spacing, first, last
    inside = (faces[first] < places) & (places < faces[last])
    nodes = np.union1d(faces, places[inside])
    wanted = np.interp(nodes, faces, spacing)
    np.minimum.at(wanted, nodes.searchsorted(places[inside]), lengths[inside])
    grade_spacing(nodes, wanted, *NO_FEATURES)
    return nodes, wanted, first, last + len(nodes) - len(faces)


def cross_speeds(A: Floats, spread: Floats) -> Floats:
    """Return the typical speed (atom, k) at which the other axes move each, about its mean."""
    return np.asarray(spread.dot(abs(A * off_diagonal(len(A))).T))


@dataclass
class Grading:
    """The rules by which one run places its cells."""

    equation: Equation
    resolution: float
    budget: Budget
    importance: Floats  # (atom,): the share of each in the error
    fineness: Floats  # (atom,): the resolution of each one's cells, over the run's
    has_three_axes: bool = False  # whether each atom has one grid for three estimates

    def __post_init__(self) -> None:
        phi = self.equation.phi
        self._kinks = np.array(phi.kinks if phi else (), float)
        self._phi_at_kinks = phi_beside(phi, self._kinks) if phi else np.zeros((2, 0))
        self._largest_phi = abs(self._phi_at_kinks).max(initial=1)
        gaps = np.diff(self._kinks, prepend=-np.inf, append=np.inf)
        self._between = np.minimum(gaps[1:], gaps[:-1]) * self.resolution / FEWEST_CELLS
        self.tail = max(1e-5 * self.resolution**-ORDER, 1e-13)  # the mass that a wall may cut off
        # A light node's walls may cut off more, roughly as its weight is less.
        tails = self.tail * (self.fineness.max() / self.fineness) ** (ORDER + 2)
        self._tails = (tails * (_TAIL_OF_THREE_AXES if self.has_three_axes else 1)).tolist()
        self._resolutions = (self.resolution * self.fineness).tolist()

    def admit(self, cells: float) -> None:
        self.budget.require_memory(cells * BYTES_PER_CELL)

    def cusps(self, coefficients: Coefficients, mean: Floats, spread: Floats) -> Floats:
        """Return the spacing (atom, axis, kink) that resolves the boundary layer at each kink.

        It is a multiple of D / |drift|. But a drift that is far stronger than the penalty carries
        the mass through, and the layer holds next to none. A cell of width h then misplaces the
        mass h P c / |drift|, and need be no finer than that asks.

        `mean` and `spread` are (atom, k).
        """
        if not len(self._kinks):
            return np.zeros((*mean.shape, 0))
        A, B, D, c = coefficients
        diffusion, weight = D.diagonal()[:, None], abs(c)[:, None]
        offset = self.equation.atoms.dot(B.T) + mean.dot((A * off_diagonal(len(A))).T)
        on_sides = A.diagonal()[:, None] * self._kinks - c[:, None] * self._phi_at_kinks[:, None]
        below, above = abs(offset[..., None] + on_sides[:, None])
        speed = np.maximum(below, above) + (cross_speeds(A, spread)[..., None] + 1e-100)
        pull = weight * self._largest_phi + 1e-100
        misplaced = _MISPLACED * self.resolution ** (1 - ORDER) * spread[..., None]
        carried = misplaced * (speed / pull - _CARRIED_THROUGH)
        spacing = np.maximum(_CUSP_SPACING * diffusion / speed, carried)
        for axis, is_still in enumerate(self._stands_still(coefficients)):
            if is_still:
                spacing[:, axis] = np.inf
            elif D[axis, axis] < _THINNEST_LAYER * abs(c[axis]):
                raise Stopped("the update has no noise beside the penalty, as if the score were 0")
        return np.asarray(np.minimum(spacing, self._between))

    def _stands_still(self, coefficients: Coefficients) -> list[bool]:
        """Return for each axis whether too little happens along it for φ to shape the density.

        The layers that φ makes are ever thinner as the motion dies away, but hold ever less mass.
        """
        least = _STILL * self.tail / self.equation.time_scale
        axes = zip(
            coefficients.D.diagonal().tolist(), coefficients.penalty_weight.tolist(), strict=True
        )
        return [diffusion < least**2 and abs(weight) < least for diffusion, weight in axes]

    def features(self, coefficients: Coefficients) -> list[Features]:
        """Return for each axis the narrow features of φ, with the spacing that resolves them."""
        places, lengths = self.equation.phi.features if self.equation.phi else NO_FEATURES
        if not len(places):
            return [NO_FEATURES] * len(coefficients.D)
        stiffness = (
            np.where(self._stands_still(coefficients), 0, abs(coefficients.stiffness)) + 1e-100
        )
        return [Features(places, _FEATURE_SPACING * lengths / s**0.25) for s in stiffness]

    def follow(
        self,
        state: GridState[Patch],
        coefficients: Coefficients,
        finest: Floats,
        map_: Map,
        *,
        afresh: bool = False,
    ) -> GridState[Patch]:
        """Return the state, moved to new axes wherever the old ones no longer suit it.

        `finest` is the least spacing along each axis, for all atoms or for each.
        """
        cusps = self.cusps(coefficients, *state.mean_and_spread())
        weights = self.importance / squared_length(self.equation, state.moments)
        features, finest = self.features(coefficients), finest + np.zeros(cusps.shape[:2])

        def move(atom: int) -> Patch:
            patch = state.patches[atom]
            wanted = weights[atom], cusps[atom], features, finest[atom]
            plans = self.plan(atom, patch, *wanted, afresh=afresh)
            axes, masses = list(patch.grid.axes), patch.masses
            for i, faces in plans.items():
                masses = axes[i].rebin(masses, i, faces)
                axes[i] = Axis(faces, self.equation.phi)
            return Patch(Grid(axes), masses) if plans else patch

        return state.with_patches(list(map_(move, range(len(cusps)))), self.equation)

    def plan(
        self,
        atom: int,
        patch: Patch,
        weight: float,
        cusps: Floats,
        features: Sequence[Features],
        finest: Floats,
        *,
        afresh: bool = False,
    ) -> dict[int, Floats]:
        """Return new faces for the axes that need them, or for all if `afresh`."""
        plans, shape = {}, list(patch.masses.shape)
        for i, axis in enumerate(patch.grid.axes):
            masses = around(patch.masses, i)
            wanted = weight, cusps[i], features[i], finest[i]
            if (faces := self.plan_axis(atom, axis, masses, *wanted, afresh=afresh)) is not None:
                plans[i], shape[i] = faces, len(faces) - 1
        if plans:
            self.admit(prod(shape))
        return plans

    def plan_axis(
        self,
        atom: int,
        axis: Axis,
        masses: Floats,
        weight: float,
        cusps: Floats,
        features: Features,
        finest: float,
        *,
        afresh: bool = False,
    ) -> Floats | None:
        """Return new faces for the middle axis of `masses` (outer, cell, inner), if needed."""
        work = np.empty((PROFILES + 1, len(axis.faces)))
        lines, resolution = masses.swapaxes(0, 1).ravel(), self._resolutions[atom]
        of_axis = axis.faces, axis.breaks, axis.stencils[DAMPING], lines, self._kinks, cusps
        limits = weight, finest, self._tails[atom], resolution
        first, last, drifted = _survey(*of_axis, *features, *limits, work)
        if not (afresh or drifted):
            return None
        known = _with_features(axis.faces, work[PROFILES], first, last, features)
        most = int(self.budget.memory / BYTES_PER_CELL) + 1
        return new_faces(*known, self._kinks, cusps, resolution, most)
