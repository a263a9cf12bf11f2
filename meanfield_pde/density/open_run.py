"""Runs with no last time and no bins, for analyses that read only Q and stop on their own."""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.budget import DEFAULT_WORK, Budget
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.methods import Methods
from meanfield_pde.density.stepping.faint import Fading
from meanfield_pde.density.stepping.march import March, Step
from meanfield_pde.density.stepping.path import Path
from meanfield_pde.model.problem import Problem


class OpenRuns:
    """Those of one problem by one method, which share a budget."""

    def __init__(self, problem: Problem, method: str, tol: float, pool: ThreadPool) -> None:
        self.equation = FokkerPlanck(problem).damped()
        methods = Methods(method, problem, self.equation)
        closure = methods.closure(tol, None, None)
        self.closure_margin = closure.margin if closure and problem.k > 1 else 0.0
        self.method_at = methods.for_runs(closure, Budget(DEFAULT_WORK), pool, tol, None)


def run_until(method: DensityMethod[S], is_over: Callable[[Step[S]], bool], fading: Fading) -> Path:
    """Return the path from the start to the first step after which the run `is_over`."""
    path, state = Path(method.equation), method.begin(method.equation.time_scale)
    path.add(state.time, state.moments)
    for step in March(method, fading).steps(state, np.inf, holds=False):
        poll()
        path.add(step.after.time, step.after.moments)
        if is_over(step):
            break
    return path
