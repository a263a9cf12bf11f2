"""The method that a problem's prior calls for: a grid for each atom, or a mixture over nodes."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.threads import Team
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.grid.state import GridState, Patch
from meanfield_pde.density.method import DensityMethod
from meanfield_pde.density.mixture.method import MixtureMethod, NodeState
from meanfield_pde.density.mixture.node_choice import NodeChoice
from meanfield_pde.density.mixture.nodes import EveryRow, Integrals, Nodes, SparseGrid
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.model.problem import Problem

AnyState = GridState | NodeState


class Methods:
    def __init__(self, problem: Problem, equation: OnlineICA) -> None:
        self._problem, self._equation, self._law = problem, equation, problem.prior.law

    @cached_property
    def _integrals(self) -> Integrals:
        assert self._law is not None
        return Integrals(self._law, self._problem.p)

    def for_runs(
        self, budget: Budget, team: Team, tol: float, start: AnyState | None
    ) -> Callable[[float], DensityMethod[Any]]:
        """The method at each resolution, for the runs of one solve."""
        if self._law is None:
            return partial(JointMethod, self._equation, budget, team)
        penalty = self._problem.regularizer
        choice = NodeChoice(
            self._law,
            self._integrals,
            self._problem.initial.overlap,
            tol,
            linear=penalty is None,
            folded=penalty is None or penalty.is_odd,
            start=start.nodes if isinstance(start, NodeState) else None,
        )
        prior = self._problem.prior
        return partial(MixtureMethod, self._equation.on_atoms, prior, choice, budget, team)

    def on_grids(self, state: AnyState) -> tuple[OnlineICA, GridState]:
        """The equation that the state's grids obey, and those grids."""
        if isinstance(state, NodeState):
            return self._equation.on_atoms(state.nodes.atoms, state.nodes.weights), state.grids
        return self._equation, state

    def stored_state(
        self, time: float, patches: Sequence[Patch], atoms: Floats | None
    ) -> AnyState | None:
        """None if the patches, or the `atoms` that they belong to, do not fit the prior."""
        if atoms is None:
            fits = len(patches) == len(self._equation.weights)
            return GridState.of(time, patches, self._equation) if fits else None
        if (nodes := self._nodes_with(atoms)) is None:
            return None
        equation = self._equation.on_atoms(nodes.atoms, nodes.weights)
        return NodeState(nodes, GridState.of(time, patches, equation))

    def _nodes_with(self, atoms: Floats) -> Nodes | None:
        def fits(nodes: Nodes) -> bool:
            return nodes.atoms.shape == atoms.shape and np.allclose(nodes.atoms, atoms, 1e-9, 1e-9)

        if atoms.shape[1:] != (self._problem.p,) or not (atoms.size and np.isfinite(atoms).all()):
            return None
        if self._law and (rows := self._law.rows(len(atoms))) and fits(every := EveryRow(*rows)):
            return every
        if np.exp2((atoms != 0).sum(axis=1)).max() > 2 * len(atoms):  # no whole orbit
            return None
        return grid if fits(grid := SparseGrid.through(atoms, self._integrals)) else None
