"""The method that a call asks for, and the form that the problem's prior gives it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import comb
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.closure.method import Closure, ClosureMethod
from meanfield_pde.density.gibbs_start import FromGibbs
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.grid.state import AtomLaw, GridState
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.method import DensityMethod
from meanfield_pde.density.mixture.closed import ClosedMixture
from meanfield_pde.density.mixture.joint import JointMixture
from meanfield_pde.density.mixture.method import NodeState
from meanfield_pde.density.mixture.node_choice import NodeChoice
from meanfield_pde.density.mixture.nodes import Integrals, nodes_through
from meanfield_pde.density.stops import OverBudget
from meanfield_pde.equilibrium.stored import GibbsForm
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, is_cumulative
from meanfield_pde.storage.branches import StoredGibbs

AnyState = GridState[Any] | NodeState[Any]
MethodFor = Callable[[FokkerPlanck, Budget, float], DensityMethod[Any]]  # at a resolution

MOST_JOINT_ESTIMATES = 3
_START_WIDTH = 1e-2  # at resolution 1, that stands for a narrower start or for X = 0
_OF_EXPECTATIONS = 0.02  # their relative error that weighs as much as the grids' at resolution 1


def chosen_method(method: Any, problem: Problem) -> str:
    if not isinstance(method, str) or method not in ("auto", "joint", "pairs", "marginals"):
        raise refusal("method", method, 'give "auto", "joint", "pairs" or "marginals"')
    if is_cumulative(problem):  # it has one estimate, for which a closure leaves nothing out
        return "joint"
    if problem.k <= MOST_JOINT_ESTIMATES:
        return "joint" if method == "auto" else method
    if method == "joint":
        raise InputError(
            f'initial.overlap has {problem.k} rows, and method = "joint" takes at most '
            f'{MOST_JOINT_ESTIMATES} estimates: give "pairs" or "marginals".'
        )
    return "pairs" if method == "auto" else method


def default_tol(method: str) -> float:
    return 1e-3 if method == "joint" else 1e-2


def start_width(resolution: float) -> float:
    """Return the least width of a free start."""
    return _START_WIDTH * resolution**-ORDER


def _require_points(equation: FokkerPlanck, resolution: float) -> None:
    """Refuse finer grids where the error of the rule's expectations would outweigh theirs."""
    spent = (cubature := equation.algorithm.cubature) and cubature.spent_below(resolution)
    if spent and spent.error > _OF_EXPECTATIONS * resolution**-ORDER:
        raise OverBudget(
            f"the rule's expectations are good only to {spent.error:.0e} of their size, since "
            f"{spent.shortfall(*equation.initial_overlap.shape)}"
        )


class Methods:
    """The density methods of one problem by the method `name`, at any resolution."""

    def __init__(
        self, name: str, problem: Problem, equation: FokkerPlanck, gibbs: StoredGibbs | None = None
    ) -> None:
        """`gibbs` is the start, if that is a steady state of one estimate under a penalty."""
        self.name, self._gibbs = name, gibbs
        self._problem, self.equation, self._law = problem, equation, problem.prior.law

    @cached_property
    def _integrals(self) -> Integrals:
        assert self._law is not None
        return Integrals(self._law, self._problem.p)

    def closure(
        self, tol: float, pair_edges: Floats | None = None, start: AnyState | None = None
    ) -> Closure | None:
        if self.name == "joint":
            return None
        starts_normal = start is None and self.equation.initial.shape == "gaussian"
        stays_normal = starts_normal and not self._problem.regularizer
        has_grids = self.name == "pairs" and not stays_normal
        return Closure(tol if has_grids else np.inf, pair_edges, is_exact=stays_normal)

    def most_pair_grids(self, state: AnyState) -> int:
        atoms = len(self.on_grids(state)[1].patches)
        return atoms * comb(self._problem.k, 2) if self.name == "pairs" else 0

    def for_atoms(self, closure: Closure | None) -> Callable[..., DensityMethod[Any]]:
        """Return the method for given atoms, which takes the arguments of `JointMethod`."""
        return partial(ClosureMethod, closure) if closure else JointMethod

    def for_runs(
        self, closure: Closure | None, pool: ThreadPool, tol: float, start: AnyState | None = None
    ) -> MethodFor:
        """Return what makes each run's method: a grid for each atom, or a mixture over nodes."""
        return self._with_nodes(closure, pool, self._node_choice(closure, tol, start))

    def for_moments(
        self, pool: ThreadPool, aim: float, start: AnyState | None, closure: Closure | None = None
    ) -> MethodFor:
        """Return the same for runs that give only the moments, with nodes good to `aim`."""
        return self._with_nodes(closure, pool, self._node_choice(closure, 0.0, start, aim))

    def for_runs_like(
        self, closure: Closure | None, pool: ThreadPool, state: AnyState
    ) -> MethodFor:
        """Return the same for runs on the nodes of `state`, which may be another problem's."""
        choice = self._node_choice(closure, 1.0, None)
        if choice and isinstance(state, NodeState):
            choice.keep(state.nodes)
        return self._with_nodes(closure, pool, choice)

    def of_another(self, problem: Problem, equation: FokkerPlanck) -> "Methods":
        """Return the methods of another problem. If it has this prior, they share its integrals."""
        other = Methods(self.name, problem, equation)
        if self._law is not None and problem.prior.law is self._law:
            other._integrals = self._integrals
        return other

    def _with_nodes(
        self, closure: Closure | None, pool: ThreadPool, choice: NodeChoice | None
    ) -> MethodFor:
        def method_for(
            equation: FokkerPlanck, budget: Budget, resolution: float
        ) -> DensityMethod[Any]:
            _require_points(equation, resolution)
            equation = equation.widened(start_width(resolution)).at_resolution(resolution)
            if choice is None:
                method = self.for_atoms(closure)(equation, budget, pool, resolution)
            else:
                mixture = partial(ClosedMixture, closure) if closure else JointMixture
                prior = self._problem.prior
                method = mixture(equation.on_atoms, prior, choice, budget, pool, resolution)
            return FromGibbs(method, form) if form else method

        form = GibbsForm.of(self._gibbs) if self._gibbs else None
        return method_for

    def _node_choice(
        self, closure: Closure | None, tol: float, start: AnyState | None, aim: float | None = None
    ) -> NodeChoice | None:
        if self._law is None:
            return None
        penalties = [self._problem.regularizer, self._gibbs and self._gibbs.penalty]
        return NodeChoice(
            self._law,
            self._integrals,
            self.equation.initial_overlap,
            tol,
            axes=1 if closure else self._problem.k,
            linear=not any(penalties),
            folded=all(penalty.is_odd for penalty in penalties if penalty),
            start=start.nodes if isinstance(start, NodeState) else None,
            aim=aim,
        )

    def on_grids(self, state: AnyState) -> tuple[FokkerPlanck, GridState[Any]]:
        """Return the equation that the state's grids obey, and those grids."""
        if isinstance(state, NodeState):
            return self.equation.on_atoms(state.nodes.atoms, state.nodes.weights), state.grids
        return self.equation, state

    def stored_state(
        self, time: float, patches: Sequence[AtomLaw], atoms: Floats | None, threshold: float
    ) -> AnyState | None:
        """Return the state of stored patches, or None if they or their `atoms` miss the prior."""
        if atoms is None:
            fits = len(patches) == len(self.equation.weights)
            return (
                GridState.of(time, patches, self.equation)._replace(threshold=threshold)
                if fits
                else None
            )
        if (
            not self._law
            or (nodes := nodes_through(atoms, self._law, lambda: self._integrals)) is None
        ):
            return None
        equation = self.equation.on_atoms(nodes.atoms, nodes.weights)
        return NodeState(nodes, GridState.of(time, patches, equation)._replace(threshold=threshold))
