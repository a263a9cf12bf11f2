"""The density given each u along a `Course`, by the methods and the error control of `solve`."""

from collections.abc import Callable, Iterable
from functools import partial
from math import comb
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, unbounded
from meanfield_pde._support.threads import ThreadPool, worker_count
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.closure.method import Closure, ClosureMethod
from meanfield_pde.density.error_control.closure_loop import Control
from meanfield_pde.density.error_control.judged_times import judged_times, on_all_times
from meanfield_pde.density.error_control.refinement import Refinement
from meanfield_pde.density.error_control.run import Outputs
from meanfield_pde.density.gibbs_start import FromGibbs
from meanfield_pde.density.given_u.course import Course
from meanfield_pde.density.given_u.equation import DrivenEquation
from meanfield_pde.density.given_u.refinement import AtomRefinement, MethodAt, change
from meanfield_pde.density.given_u.stages import StagedMethod
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.method import DensityMethod
from meanfield_pde.density.methods import start_width
from meanfield_pde.density.results.dataset import binned_variables
from meanfield_pde.density.results.history import NODE_MARGIN, piece_starts, unpacked
from meanfield_pde.density.solver import CLOSURE_LIMITS, ON_AN_EDGE
from meanfield_pde.density.stops import OverBudget, Stopped
from meanfield_pde.equilibrium.stored import GibbsForm
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import pair_edges

_E_FOLDS = 32  # of the slowest rate of A, in which a steady state is approached at first
_LONGER, _MOST_ATTEMPTS = 8, 3
_ROUGH_PATH = "the result's coefficients are too rough for this u: solve with a smaller tol"
_AIM = 0.7  # the share of the tolerance that a finer path's nodes aim at

Finer = Callable[[float], Iterable[Course]]  # ever finer ones, that aim at this `node_error`


class Answer(NamedTuple):
    dataset: xr.Dataset
    cause: str  # of an error above the tolerance


class LinearSolver(NamedTuple):
    """The solves of a `problem` whose prior has the wanted rows u as its atoms."""

    problem: Problem
    edges: Floats
    method: str
    tol: float
    max_work: float
    path_tol: float  # for the error that the coefficients add

    @property
    def is_closed(self) -> bool:
        return self.method != "joint" and self.problem.k > 1

    def solve(self, course: Course, times: Floats, finer: Finer) -> Answer:
        """Return the law at increasing times, along a `finer` course if this one is rough."""
        try:
            with ThreadPool(worker_count(None)) as pool:
                if course.is_unsettled:
                    return self._after_settling(course, times, finer, pool)
                return _Runs(self, course, times, pool).answer(finer)
        except Stopped as stop:
            raise RunError(f"conditional stopped because {stop}.") from None

    def _after_settling(
        self, course: Course, times: Floats, finer: Finer, pool: ThreadPool
    ) -> Answer:
        """Return the law after a time under the first coefficients, which makes it steady."""
        A, _, D, _ = unpacked(course.history.best[0, 1:], self.problem.k, self.problem.p)
        first = _E_FOLDS / max(-np.linalg.eigvals(A).real.max(), D.diagonal().min())
        for time in first * _LONGER ** np.arange(_MOST_ATTEMPTS):
            later = np.union1d([time / 2, time], times + time)
            runs = _Runs(self, course.after_settling(time), later, pool)
            if (last_change := runs.first_change()) <= self.tol:
                break
        law, cause = runs.answer(lambda aim: (each.after_settling(time) for each in finer(aim)))
        law = _with_error(law.sel(time=times + time).assign_coords(time=times), last_change)
        return Answer(law, "the law settles too slowly" if last_change > self.tol else cause)


class _Runs:
    """The runs along one course, refined until their grids meet the tolerance."""

    def __init__(
        self, solver: LinearSolver, course: Course, times: Floats, pool: ThreadPool
    ) -> None:
        self._solver, self._course, self._pool = solver, course, pool
        self._budget, problem = Budget(solver.max_work), solver.problem
        has_pairs = solver.is_closed and solver.method == "pairs"
        self._of_pairs = pair_edges(problem, solver.edges, len(times)) if has_pairs else None
        self._outputs = Outputs(
            times,
            unbounded(solver.edges),
            begins_at_zero=course.start.second_moment.diagonal() == 0,
            pair_edges=None if self._of_pairs is None else unbounded(self._of_pairs),
        )
        breakpoints = course.history.best[piece_starts(course.history.best), 0].tolist()
        self._judged = judged_times(times, 0.0, breakpoints)
        if self._judged is not None:
            self._judged = np.union1d(self._judged, [0, 1])
        self._closures: dict[Refinement[Any], Closure | None] = {}
        control = Control(self._refinement_for)
        most_grids = len(problem.prior.atoms) * comb(problem.k, 2)
        self._cause = CLOSURE_LIMITS[solver.method] if solver.is_closed else ON_AN_EDGE
        try:
            if solver.is_closed:
                control.refine_closure(solver.tol, None, lambda _: has_pairs * most_grids)
            else:
                control.refine(solver.tol, None)
        except OverBudget as stop:
            if not control.has_all_times:
                raise
            self._cause = str(stop)
        assert isinstance(control.best, AtomRefinement)
        self._refinement = control.best
        self._closure, self._closures = self._closures[control.best], {}

    def first_change(self) -> float:
        """Return the change of the law from the first output time to the second."""
        assert self._refinement.best is not None
        return change(self._refinement.best, 0, 1)

    def answer(self, finer: Finer) -> Answer:
        """Return the law with all its errors, along the first course that is fine enough."""
        refinement, tol, best = self._refinement, self._solver.path_tol, self._course
        of_path = self._path_error(best)
        aim = _AIM * tol / max(NODE_MARGIN * refinement.sensitivity().max(), 1)
        for course in finer(aim) if of_path.max() > tol else ():
            if (error := self._path_error(course)).max() < of_path.max():
                best, of_path = course, error
            if of_path.max() <= tol:
                break
        if best is not self._course:
            refinement.move_to(self._method_at(self._closure, best.history.best))
        if self._judged is not None:
            refinement.fill_in(self._outputs._replace(interpolates=True), self._judged, None)
            of_path = on_all_times(of_path, self._judged)
        law = xr.Dataset(*binned_variables(refinement, self._solver.problem, self._of_pairs))
        is_rough = of_path.max() > refinement.error.max()
        return Answer(_with_error(law, of_path), _ROUGH_PATH if is_rough else self._cause)

    def _path_error(self, course: Course) -> Floats:
        refinement, (best, witness, margin, node_error) = self._refinement, course.history
        if np.isinf(margin):  # the result was stopped before a second run
            assert refinement.best is not None
            return np.where(refinement.best.outputs.times > 0, np.inf, 0)
        other = None if course is self._course else self._method_at(self._closure, best)
        distance = refinement.path_distance(self._method_at(self._closure, witness), other)
        return np.hypot(margin * distance, NODE_MARGIN * node_error * refinement.sensitivity())

    def _refinement_for(self, _: float, pairs_tol: float) -> AtomRefinement:
        closure, outputs = None, self._outputs
        is_exact = self._course.stays_normal
        if self._of_pairs is not None:
            closure = Closure(
                np.inf if is_exact else pairs_tol, unbounded(self._of_pairs), is_exact
            )
        elif self._solver.is_closed:
            closure = Closure(np.inf, is_exact=is_exact)
        if self._judged is not None:
            outputs = outputs._replace(times=outputs.times[self._judged])
        method_at = self._method_at(closure, self._course.history.best)
        made = AtomRefinement(method_at, outputs, self._budget, closure)
        self._closures[made] = closure
        return made

    def _method_at(self, closure: Closure | None, table: Floats) -> MethodAt:
        """Return what makes a run's method along a table, with the course's start and φ."""
        course, kind = self._course, partial(ClosureMethod, closure) if closure else JointMethod
        settles = not any(phi.is_cumulative for _, phi in course.penalties if phi)
        equation = DrivenEquation(
            table, self._solver.problem.prior.atoms.copy(), course.start, settles
        )
        importance = equation.weights / len(equation.weights)

        def method_at(resolution: float) -> DensityMethod[Any]:
            given = self._budget, self._pool, resolution, importance
            width = start_width(resolution)
            methods: list[DensityMethod[Any]]
            methods = [
                kind(equation.under(phi, since, width), *given) for since, phi in course.penalties
            ]
            if course.gibbs:
                methods[0] = FromGibbs(methods[0], GibbsForm.of(course.gibbs))
            starts = [since for since, _ in course.penalties]
            return StagedMethod(methods, starts) if len(methods) > 1 else methods[0]

        return method_at


def _with_error(law: xr.Dataset, error: Floats | float) -> xr.Dataset:
    """Return the law with one more error. Each has a margin, so the larger stands for both."""
    names = [name for name in ("error", "density_error") if name in law]
    return law.assign({name: np.maximum(law[name], error) for name in names})
