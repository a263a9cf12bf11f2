"""The density given each u along a `Course`, by the methods and the error control of `solve`."""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.threads import ThreadPool, worker_count
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.closure.method import Closure, ClosureMethod
from meanfield_pde.density.error_control.closure_loop import Control
from meanfield_pde.density.error_control.judged_times import judged_times, on_all_times
from meanfield_pde.density.error_control.run import Outputs
from meanfield_pde.density.gibbs_start import FromGibbs
from meanfield_pde.density.given_u.course import Course
from meanfield_pde.density.given_u.equation import DrivenEquation
from meanfield_pde.density.given_u.refinement import AtomRefinement, change
from meanfield_pde.density.given_u.stages import StagedMethod
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.method import DensityMethod
from meanfield_pde.density.methods import start_width
from meanfield_pde.density.results.dataset import binned_variables
from meanfield_pde.density.results.history import unpacked
from meanfield_pde.density.solver import unbounded
from meanfield_pde.density.stops import OverBudget, Stopped
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import pair_edges

_E_FOLDS = 32  # of the slowest rate of A, in which a steady state is approached at first
_LONGER, _MOST_ATTEMPTS = 8, 3


class Answer(NamedTuple):
    dataset: xr.Dataset
    path_error: float  # the largest part of `error` that comes from the coefficients
    cause: str  # of any other part that is above the tolerance


class LinearSolver(NamedTuple):
    """The solves of a `problem` whose prior has the wanted rows u as its atoms."""

    problem: Problem
    edges: Floats
    method: str
    tol: float
    max_work: float

    def solve(self, course: Course, times: Floats) -> Answer:
        """Return the law at these increasing times."""
        if not course.is_unsettled:
            return self._solve(course, times)[0]
        A, _, D, _ = unpacked(course.history.best[0, 1:], self.problem.k, self.problem.p)
        time = _E_FOLDS / max(-np.linalg.eigvals(A).real.max(), D.diagonal().min())
        for longer in _LONGER ** np.arange(_MOST_ATTEMPTS):
            later = np.union1d([longer * time / 2, longer * time], times + longer * time)
            answer, refinement = self._solve(course.after_settling(longer * time), later)
            assert refinement.best is not None
            if (last_change := change(refinement.best, 0, 1)) <= self.tol:
                break
        law = answer.dataset.sel(time=times + longer * time).assign_coords(time=times)
        for name in {"error", "density_error"}.intersection(law):
            law[name] = np.maximum(law[name], last_change)
        cause = (
            "the law given some u settles too slowly" if last_change > self.tol else answer.cause
        )
        return Answer(law, answer.path_error, cause)

    def _solve(self, course: Course, times: Floats) -> tuple[Answer, AtomRefinement]:
        u, k, budget = self.problem.prior.atoms, self.problem.k, Budget(self.max_work)
        best, witness = (
            DrivenEquation(table, u.copy(), course.start) for table in course.history[:2]
        )
        has_pairs = self.method == "pairs" and k > 1
        of_pairs = pair_edges(self.problem, self.edges, len(times)) if has_pairs else None
        at_zero = not course.start.second_moment.any()
        outputs = Outputs(times, unbounded(self.edges), begins_at_zero=at_zero)
        judged, cause = (
            judged_times(times, 0.0, best.breakpoints),
            "a closure is no more exact here",
        )
        on_witness: dict[int, Callable[[float], DensityMethod[Any]]] = {}

        def refinement_for(_: float, pairs_tol: float) -> AtomRefinement:
            closure = None
            if self.method != "joint" and k > 1:
                allowance = pairs_tol if has_pairs and not course.stays_normal else np.inf
                closure = Closure(allowance, None if of_pairs is None else unbounded(of_pairs))
            method_at = partial(_method, course, closure, budget, pool)
            asked = outputs if judged is None else outputs._replace(times=times[judged])
            made = AtomRefinement(
                partial(method_at, best), asked, budget, closure and closure.margin
            )
            on_witness[id(made)] = partial(method_at, witness)
            return made

        control = Control(refinement_for)
        try:
            with ThreadPool(worker_count(None)) as pool:
                try:
                    if self.method == "joint" or k == 1:
                        cause = "a density lies too sharply on an edge of the bins"
                        control.refine(self.tol, None)
                    else:
                        control.refine_closure(
                            self.tol, None, lambda _: has_pairs * len(u) * comb(k, 2)
                        )
                except OverBudget as stop:
                    if not control.has_all_times:
                        raise
                    cause = str(stop)
                refinement = control.best
                assert isinstance(refinement, AtomRefinement)
                of_path = np.where(refinement.best.outputs.times > 0, course.history.margin, 0)
                if np.isfinite(course.history.margin):
                    of_path *= refinement.path_error(on_witness[id(refinement)])
                if judged is not None:
                    refinement.fill_in(outputs._replace(interpolates=True), judged, None)
                    of_path = on_all_times(of_path, judged)
                variables, coordinates = binned_variables(refinement, self.problem, of_pairs)
        except Stopped as stop:
            raise RunError(f"conditional stopped because {stop}.") from None
        law = xr.Dataset(variables, coordinates)
        for name in {"error", "density_error"}.intersection(law):
            law[name] = np.maximum(law[name], of_path)
        return Answer(law, float(of_path.max()), cause), refinement


def _method(
    course: Course,
    closure: Closure | None,
    budget: Budget,
    pool: ThreadPool,
    equation: DrivenEquation,
    resolution: float,
) -> DensityMethod[Any]:
    """Return the method of one run, which begins at the course's start and follows its φ."""
    kind = partial(ClosureMethod, closure) if closure else JointMethod
    importance = equation.weights / len(equation.weights)
    methods: list[DensityMethod[Any]] = [
        kind(equation.under(phi, start_width(resolution)), budget, pool, resolution, importance)
        for _, phi in course.penalties
    ]
    if course.gibbs:
        methods[0] = FromGibbs(methods[0], course.gibbs)
    starts = [since for since, _ in course.penalties]
    return StagedMethod(methods, starts) if len(methods) > 1 else methods[0]
