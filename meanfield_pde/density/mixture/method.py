"""The densities of a prior's classes: a `DensityMethod` over the finite volumes at a few nodes.

    P_class(x) = E[P(x | u) | u in the class]

The nodes are a quadrature rule for Q and R, so their densities close the equation. For an output,
P(x | u) is interpolated between them, and the expectation is taken by a far finer rule.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.threads import Team
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.grid.binned_start import start_marginals, start_on_bins
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.grid.marginals import (
    binned_distance,
    marginal_distance,
    marginals_on_bins,
)
from meanfield_pde.density.grid.mesh import around
from meanfield_pde.density.grid.positivity import remove_undershoot
from meanfield_pde.density.grid.state import GridState, Patch
from meanfield_pde.density.method import Binned, Marginal
from meanfield_pde.density.mixture.class_points import Points, class_points
from meanfield_pde.density.mixture.interpolant import Interpolant
from meanfield_pde.density.mixture.node_choice import NodeChoice
from meanfield_pde.density.mixture.nodes import Nodes, SparseGrid
from meanfield_pde.density.mixture.raking import rake
from meanfield_pde.density.mixture.straightening import cusps
from meanfield_pde.equations.protocol import Coefficients, Equation, Moments
from meanfield_pde.model.priors import Prior

EquationAt = Callable[[Floats, Floats], Equation]  # from atoms and their weights
_Unmixed = tuple[Floats, list[Marginal]]  # the joint masses and the marginals at one u

# At resolution 1, for a marginal and for the joint law: the fine rule's panels in units of the
# law's own length, and the most Sobol points.
_PANEL, _JOINT_PANEL = 3.5, 6.0
_MOST_POINTS, _MOST_JOINT_POINTS = 2000, 400
_JOINT_TAIL = 0.1
# The weights of a node's part in Q or R, and of a correction that waves along several axes. Under a
# smooth law both mostly cancel, but not over the rows of a matrix.
_SMOOTH_WEIGHTS, _MATRIX_WEIGHTS = (0.6, 0.6), (3.0, 2.5)
_STEPS_A_LOOK = 8
_START_RESOLUTIONS = 1.5 * 2 ** (np.arange(1, 6) / 2)


class NodeState(NamedTuple):
    nodes: Nodes
    grids: GridState

    @property
    def time(self) -> float:
        return self.grids.time

    @property
    def moments(self) -> Moments:
        return self.grids.moments

    @property
    def cells(self) -> int:
        return self.grids.cells

    def squares_beyond(self, radius: float) -> Floats:
        return self.grids.squares_beyond(radius)


class MixtureMethod:
    def __init__(
        self,
        equation_at: EquationAt,
        prior: Prior,
        choice: NodeChoice,
        budget: Budget,
        team: Team,
        resolution: float,
        nodes: Nodes | None = None,
    ) -> None:
        assert prior.law is not None
        self._like_this = partial(MixtureMethod, equation_at, prior, choice, budget, team)
        self._prior, self._law, self._choice, self._budget = prior, prior.law, choice, budget
        self._nodes = nodes = nodes or choice.nodes(resolution)
        self.equation, self.resolution = equation_at(nodes.atoms, nodes.weights), resolution
        # A light node still stands for the tail, and a weight may be small by cancellation.
        importance = abs(nodes.weights) + 0.2 / len(nodes.weights)
        self._grids = JointMethod(
            self.equation, budget, team, resolution, importance / importance.sum()
        )
        is_origin = ~(prior.spread.any(axis=1) | prior.atoms.any(axis=1))
        self._at_origin, self._mixed = np.flatnonzero(is_origin), np.flatnonzero(~is_origin)
        self._sizes = np.zeros(len(nodes.orbits) if isinstance(nodes, SparseGrid) else 0)
        self._moment_weight, self._mixed_weight = (
            _SMOOTH_WEIGHTS if prior.matrix is None else _MATRIX_WEIGHTS
        )
        self._steps, self._no_cusps = 0, [()] * len(self.equation.initial.spread)

    def begin(self, first_time: float) -> NodeState:
        return NodeState(self._nodes, self._grids.begin(first_time))

    def resume(self, state: NodeState, same_resolution: bool) -> NodeState:
        old, patches = state.nodes, list[Patch]()
        known = {u.tobytes(): node for node, u in enumerate(old.points + 0.0)}
        interpolant = None
        for atom, u in enumerate(self._nodes.atoms + 0.0):
            if (node := known.get(u.tobytes())) is not None:
                patch = state.grids.patches[old.atom[node]]
                patches.append(patch.mirror_image() if old.mirrored[node] else patch)
            else:
                finer = 2 * self.resolution  # for these few points that costs little
                interpolant = interpolant or Interpolant(
                    old, state.grids.patches, finer, self._no_cusps
                )
                patches.append(self._patch_at(atom, interpolant, state.grids.patches[0]))
        grids = GridState.of(state.time, patches, self.equation)._replace(moments=state.moments)
        return NodeState(self._nodes, self._grids.resume(grids, same_resolution))

    def _patch_at(self, atom: int, interpolant: Interpolant, model: Patch) -> Patch:
        """A new node's law, on cells with the kinks that shaped `model`."""
        point = Points(self._nodes.atoms[[atom]], np.ones(1), np.zeros(1, np.int64))
        kinks = [axis.faces[axis.breaks[1:-1]].tolist() for axis in model.grid.axes]
        cells = [interpolant.cells(i, point.u, own) for i, own in enumerate(kinks)]
        masses = interpolant.joints(point, [faces for faces, _ in cells], 1)[0]
        return Patch.on_cells(cells, masses)

    def adapt(self, state: NodeState, coefficients: Coefficients) -> NodeState:
        if not self._steps % _STEPS_A_LOOK:
            self._weigh_moments(state)
        self._steps += 1
        grids = self._grids.adapt(state.grids, coefficients)
        return state if grids is state.grids else NodeState(self._nodes, grids)

    def step(
        self, state: NodeState, coefficients: Coefficients, time: float
    ) -> tuple[NodeState, float]:
        grids, error = self._grids.step(state.grids, coefficients, time)
        return NodeState(self._nodes, grids), error

    def review(self) -> float:
        if not isinstance(self._nodes, SparseGrid):
            return 0.0
        return self._choice.review(self._nodes, self._sizes, self.resolution)

    def _weigh_moments(self, state: NodeState) -> None:
        """Raise each orbit's size to what it adds to Q and R, over its mass."""
        if not isinstance(grid := self._nodes, SparseGrid):
            return
        table, k = state.grids.by_atom, len(state.moments.R)
        Q, R = table[:, :, :1] * grid.atoms[:, None], table[:, :, 1 : 1 + k]
        both = np.dstack(self.equation.observed(state.time, Moments(Q, R, R))[:2])
        parts = grid.coefficients(both.reshape(len(both), -1)[grid.atom]) * grid.integrals[:, None]
        firsts = np.flatnonzero(np.diff(grid.orbit, prepend=-1))
        sizes = abs(np.add.reduceat(parts, firsts)).max(axis=1)
        sizes *= self._moment_weight / (np.add.reduceat(grid.masses, firsts) + 1e-300)
        np.maximum(self._sizes, sizes, out=self._sizes)

    def on_bins(self, state: NodeState, edges: Floats) -> Binned:
        coefficients = self.equation.coefficients(state.time, state.moments)
        own = cusps(self.equation.phi, coefficients)
        interpolant = Interpolant(self._nodes, state.grids.patches, self.resolution, own)
        if isinstance(self._nodes, SparseGrid):
            is_mixed = np.count_nonzero(self._nodes.points, axis=1) > 1
            sizes = interpolant.corrections() * np.where(is_mixed, self._mixed_weight, 1)
            np.maximum.at(self._sizes, self._nodes.orbit, sizes)
            self._weigh_moments(state)
        at_origin = None
        if len(self._at_origin):
            patch = state.grids.patches[abs(self._nodes.atoms).sum(axis=1).argmin()]
            at_origin = patch.on_bins(edges), patch.marginals(self._at_origin)
        return self._mixed_on_bins(interpolant, at_origin, edges)

    def start_on_bins(self, edges: Floats, tol: float) -> Binned:
        """Here x is linear in u, so a few nodes are exact, and only their grids need refining."""
        weights, nodes, best = self._prior.weights, self._choice.fewest_nodes(), None
        at_origin, origin_error = None, 0.0
        if len(self._at_origin):
            at_origin, origin_error = self._start_at_origin(edges, tol)
        for resolution in _START_RESOLUTIONS:
            method = self._like_this(resolution, nodes)
            interpolant = Interpolant(
                nodes, method.begin(0.0).grids.patches, resolution, self._no_cusps
            )
            rougher, best = best, method._mixed_on_bins(interpolant, at_origin, edges)  # noqa: SLF001
            if rougher:
                pair = best.marginals, rougher.marginals, weights
                error = max(marginal_distance(*pair), binned_distance(*pair, edges))
                apart = abs(best.masses - rougher.masses).reshape(len(weights), -1).sum(axis=1)
                joint_error = weights @ apart + origin_error
                known = max(error, best.error, origin_error)
                best = best._replace(error=known, joint_error=joint_error)
                if error <= tol:
                    break
        assert best is not None
        return best

    def _start_at_origin(self, edges: Floats, tol: float) -> tuple[_Unmixed, float]:
        """The law of the start's noise alone, and its error."""
        start, one = self.equation.initial, np.ones(1)
        start = start._replace(means=np.zeros((1, len(start.spread))))
        ((masses,), error), marginals = (
            start_on_bins(start, one, edges, tol),
            start_marginals(start),
        )
        binned = marginals_on_bins(marginals, edges, one)[0]
        gap = max(abs(around(masses, i).sum((0, 2)) - own).sum() for i, own in enumerate(binned))
        unmixed = masses, [own._replace(atoms=self._at_origin) for (own,) in marginals]
        return unmixed, max(error, gap) * self._prior.weights[self._at_origin].sum()

    def _mixed_on_bins(
        self,
        interpolant: Interpolant,
        at_origin: _Unmixed | None,
        edges: Floats,
    ) -> Binned:
        """The class of the zero row needs no mixing, and has the sharpest cusp to keep."""
        weights, phi, r = self._prior.weights, self.equation.phi, self.resolution
        lengths = interpolant.lengths
        if not isinstance(self._nodes, SparseGrid):
            lengths = np.full(lengths.shape, 1e-9)  # no two rows are merged
        marginals = []
        for axis, own in enumerate(lengths):
            points = self._points(own, _PANEL / r, _MOST_POINTS * r**4)
            faces, breaks = interpolant.cells(axis, points.u, phi.kinks if phi else ())
            masses = interpolant.marginals(axis, points, faces, len(weights))[self._mixed]
            mixed = Marginal(self._mixed, faces, breaks, masses)
            marginals.append([mixed, at_origin[1][axis]] if at_origin else [mixed])
        binned, undershoot = marginals_on_bins(marginals, edges, weights)
        joint = binned[0]
        if len(lengths) > 1:
            most, tail = _MOST_JOINT_POINTS * r**4, _JOINT_TAIL * r**-6
            points = self._points(lengths.min(axis=0), _JOINT_PANEL / r, most, tail)
            joint = interpolant.joints(points, [edges] * len(lengths), len(weights), rough=True)
            if at_origin:
                joint[self._at_origin] = at_origin[0]
            for label, masses in enumerate(joint):
                remove_undershoot(masses)
                rake(masses, list(binned[:, label]))
        return Binned(joint, marginals, weights, undershoot, joint_error=0.0)

    def _points(self, lengths: Floats, share: float, most: float, tail: float = 0.0) -> Points:
        poll()
        points = class_points(self._law, self._mixed, lengths, share, most, tail)
        self._budget.charge(len(points.u) * 100)
        return points
