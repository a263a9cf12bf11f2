"""Runs with no last time and no bins, for analyses that read only Q and stop on their own."""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.threads import Team
from meanfield_pde.density.budget import DEFAULT_WORK, Budget
from meanfield_pde.density.faint import Fading
from meanfield_pde.density.march import March, Step
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.methods import Methods
from meanfield_pde.density.path import Path
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.equations.protocol import Coefficients, Moments
from meanfield_pde.model.problem import Problem


class DampedICA(OnlineICA):
    """The same solutions, but an error in E[x xᵀ] = I dies at the rate at which it would grow.

    That is A_ii + A_jj, where it is positive. While one estimate runs away and others are still
    undecided, it would soon outgrow any resolution. The added term is 0 on the true solution.
    """

    def coefficients(self, time: float, moments: Moments) -> Coefficients:
        plain = super().coefficients(time, moments)
        rates = plain.A.diagonal()
        if rates.max() <= 0:
            return plain
        damping = np.maximum(rates[:, None] + rates, 0) * (moments.second - self._identity)
        if not any(self._symmetric):
            damping = np.tril(damping) + np.tril(damping, -1)
        return plain._replace(A=plain.A - damping)


class OpenRuns:
    """Those of one problem by one method, which share a budget."""

    def __init__(self, problem: Problem, method: str, tol: float, team: Team) -> None:
        self.equation = DampedICA(problem)
        methods = Methods(method, problem, self.equation)
        closure = methods.closure(tol, None, None)
        self.closure_margin = closure.margin if closure and problem.k > 1 else 0.0
        self.method_at = methods.for_runs(closure, Budget(DEFAULT_WORK), team, tol, None)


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
