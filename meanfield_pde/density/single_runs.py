"""Runs at one resolution that record only the moments, under schedules that change between runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.equation import Moments
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.budget import DEFAULT_WORK, Budget
from meanfield_pde.density.method import DensityMethod, State
from meanfield_pde.density.methods import Methods
from meanfield_pde.density.stepping.march import March
from meanfield_pde.density.stepping.path import Path
from meanfield_pde.model.schedules import Schedules


class SingleRun(NamedTuple):
    path: Path
    moments: list[tuple[float, Moments]]  # with their time, after every step
    states: dict[float, State]  # at the breakpoints
    cells: int  # at the end


class SingleRuns:
    def __init__(self, methods: Methods, equation: FokkerPlanck, tol: float, end: float) -> None:
        self._equation, self._end, pool = equation, end, ThreadPool(1)
        self._method_for = methods.for_equations(methods.closure(tol, None, None), pool, tol, None)
        self._reviewed: set[float] = set()

    def run(
        self,
        schedules: Schedules,
        resolution: float,
        is_over: Callable[[Floats], bool],
        like: SingleRun | None,
        until: float,
    ) -> SingleRun:
        """To the end, or to a Q at which it `is_over`.

        It goes on from an earlier run `like` it, which had the same schedules `until` a breakpoint.
        """
        equation = self._equation.with_schedules(schedules)
        while True:
            method = self._method_for(equation, Budget(DEFAULT_WORK), resolution)
            run = self._march(method, is_over, like, until)
            # A continuous prior's nodes are chosen once, or close runs would not be comparable.
            if resolution in self._reviewed or np.isfinite(method.review()):
                self._reviewed.add(resolution)
                return run

    def _march(
        self,
        method: DensityMethod[Any],
        is_over: Callable[[Floats], bool],
        like: SingleRun | None,
        until: float,
    ) -> SingleRun:
        state, states = method.begin(self._end), {}
        moments = [(state.time, state.moments)]
        if like and until:
            state, moments = like.states[until], [each for each in like.moments if each[0] <= until]
        breakpoints = frozenset(method.equation.breakpoints)
        for step in March(method).steps(state, self._end, span=self._end):
            poll()
            state = step.after
            moments.append((state.time, state.moments))
            if state.time in breakpoints:
                states[state.time] = state
            if is_over(state.moments.Q):
                break
        path = Path(method.equation)
        for each in moments:
            path.add(*each)
        return SingleRun(path, moments, states, state.cells)
