"""Whether a density at rest is stable, by the power method: nudge it, and watch what is left.

The grids and the steps' length stay fixed, so that nothing but the nudge parts the two runs.
"""

from collections.abc import Callable, Sequence

import numpy as np

from meanfield_pde._support.interrupts import poll
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.stops import Stopped
from meanfield_pde.equations.protocol import Coefficients, Equation, Moments

_NUDGE = 1e-7
_GONE, _GROWN = 1e-5, 1e3  # what is left of it, once the answer is plain


class _Nudged:
    """An equation with a small, arbitrary push on every overlap, and a turn of the estimates.

    A takes up what the push would do to E[x xᵀ], as the orthogonalization does.
    """

    def __init__(self, equation: Equation, rate: float) -> None:
        self._equation, self.time_scale = equation, equation.time_scale
        self.atoms, self.weights = equation.atoms, equation.weights
        self.initial, self.phi = equation.initial, equation.phi
        self.breakpoints: Sequence[float] = ()
        self.settles_at = equation.settles_at
        self.observed, self.invariant_error = equation.observed, equation.invariant_error
        k, p, rng = len(self.initial.spread), self.atoms.shape[1], np.random.default_rng(0)
        self._push, turn = (_NUDGE * rate * rng.uniform(0.5, 1.5, (k, n)) for n in (p, k))
        self._turn = np.tril(turn, -1) - np.tril(turn, -1).T

    def coefficients(self, time: float, moments: Moments) -> Coefficients:
        A, B, D, c = self._equation.coefficients(time, moments)
        return Coefficients(A + self._turn - self._push @ moments.Q.T, B + self._push, D, c)


def growth_rate(
    method_for: Callable[[Equation], DensityMethod[S]], equation: Equation, state: S, longest: float
) -> float:
    """The rate of the mode that outlasts the others, from a look of at most `longest`."""

    def step(method: DensityMethod[S], state: S) -> S:
        coefficients = method.equation.coefficients(state.time, state.moments)
        after, error = method.step(state, coefficients, state.time + dt)
        if not np.isfinite(error):
            raise Stopped("a step overflowed")
        return after

    A, B, D, _ = equation.coefficients(state.time, state.moments)
    dt = min(1 / max(abs(A).max(), abs(B).max(), abs(D).max()), longest / 8)
    method, sizes = method_for(equation), list[float]()
    try:
        plain, nudged = step(method, state), step(method_for(_Nudged(equation, 1 / dt)), state)
        while len(sizes) * dt <= longest:
            poll()
            gaps = plain.moments.Q - nudged.moments.Q, plain.moments.R - nudged.moments.R
            sizes.append(max(float(np.linalg.norm(np.hstack(gaps))), 1e-300))
            if not _GONE * max(sizes) < sizes[-1] < _GROWN * sizes[0]:
                break
            plain, nudged = step(method, plain), step(method, nudged)
    except Stopped:
        return np.nan
    half = (len(sizes) - 1) // 2
    return float(np.log(sizes[-1] / sizes[half]) / ((len(sizes) - 1 - half) * dt))
