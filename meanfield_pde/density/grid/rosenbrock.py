"""One time step of the densities on tensor grids, by the W-method of `tableau`."""

from collections.abc import Callable
from functools import partial
from math import isfinite, nextafter

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.threads import Relay, ThreadPool, in_turn
from meanfield_pde.algorithms.equation import Coefficients, Equation, Moments, squared_length
from meanfield_pde.density.grid.moments import pooled
from meanfield_pde.density.grid.patch_step import PatchStep, Workspace
from meanfield_pde.density.grid.state import GridState, Patch
from meanfield_pde.density.grid.tableau import STAGE_TIMES, STAGES, TREND_TIMES

_EXPLICIT_SHARE = 0.3, 0.42, 0.53  # of a stage's time, with one, two and three axes


def through_stages(
    equation: Equation,
    start: float,
    end: float,
    coefficients: Coefficients,
    advance: Callable[[int, Coefficients], Floats],
    trend: Coefficients | None = None,
) -> tuple[Moments, Floats] | None:
    """The pooled moments and each atom's after a step, or None if it blew up.

    `advance` does one stage for all atoms, and returns their moments. The rate is linear in the
    coefficients, so adding their `trend` to them gives a Rosenbrock method's term in ∂f/∂t.
    """
    last = nextafter(end, -np.inf)  # at a breakpoint, the coefficients are the next step's
    for stage in range(STAGES):
        if trend is not None:
            lead = TREND_TIMES[stage] * (end - start)
            pairs = zip(coefficients, trend, strict=True)
            coefficients = Coefficients(*(value + lead * slope for value, slope in pairs))
        moments = pooled(equation, by_atom := advance(stage, coefficients))
        if not (isfinite(moments.second[0, 0]) and equation.invariant_error(moments) < 1):
            return None
        if stage + 1 < STAGES:
            time = min(start + STAGE_TIMES[stage + 1] * (end - start), last)
            coefficients = equation.coefficients(time, moments)
    return moments, by_atom


class Stepper:
    def __init__(self, equation: Equation, importance: Floats | None = None) -> None:
        """`importance` (atom,) is the share of each in a step's error, by default its weight."""
        self._equation, workspace = equation, Workspace()
        self._importance = equation.weights if importance is None else importance
        self._patches = [PatchStep(workspace) for _ in equation.weights]
        self._finished: dict[int, tuple[Patch, float]] = {}
        atoms, k = equation.initial.means.shape
        self._defects = np.empty((atoms, k, 1 + 2 * k))  # the moments of each atom's error

    def step(
        self,
        state: GridState[Patch],
        coefficients: Coefficients,
        time: float,
        trend: Coefficients | None = None,
        pool: ThreadPool | None = None,
    ) -> tuple[GridState[Patch], float]:
        """As `DensityMethod.step`, on the threads of a `pool`."""
        equation, dt = self._equation, time - state.time
        means, spreads = state.mean_and_spread()
        for atom, patch in enumerate(self._patches):
            patch.begin(state.patches[atom], means[atom], spreads[atom], dt)
        cells, share = [patch.cells for patch in state.patches], _EXPLICIT_SHARE[len(means[0]) - 1]
        relay = pool.relay_for(cells, share) if pool else in_turn
        stage = partial(self._stage, relay=relay)
        reached = through_stages(equation, state.time, time, coefficients, stage, trend)
        if reached is None:
            return state, np.inf
        patches, sizes = zip(*map(self._finished.pop, range(len(cells))), strict=True)
        of_second = abs(pooled(equation, self._defects).second).max()
        error = max(self._importance @ sizes, of_second / squared_length(equation, state.moments))
        return GridState(time, patches, *reached), error

    def _stage(self, stage: int, coefficients: Coefficients, relay: Relay) -> Floats:
        (A, B, D, c), patches = coefficients, self._patches
        b = self._equation.atoms @ B.T
        by_atom = np.empty((len(b), len(c), 1 + 2 * len(c)))

        def explicit(atom: int) -> None:
            patches[atom].explicit_part(stage, A, b[atom], D, c)

        def implicit(atom: int) -> None:
            patches[atom].implicit_part(stage)
            patches[atom].moments(by_atom[atom])
            if stage == STAGES - 1:  # while its stages are in this thread's cache
                self._finished[atom] = patches[atom].finish(self._defects[atom])

        relay(explicit, implicit, len(b))
        return by_atom
