"""How large a user's rule makes x, so that the default bins hold it.

A rough run of the moments without a penalty tells, on a few fixed samples:

    dQ/dt = τ E[g cᵀ]        dS/dt = τ E[g vᵀ + v gᵀ] + τ² E[g gᵀ]
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.start import noise_root

_SAMPLES, _STEPS = 400, 150
_DURATION = 30.0  # in units of 1/τ, or longer for a g that is small
_CHANGE = 0.15  # the most that a step moves v, relative to its size
_LARGEST = 1e4  # an E[x²] from which the run is taken to diverge


def largest_moments(problem: Problem, tau: float) -> tuple[float, float]:
    """Return the largest length of a row of Q, and the largest spread of x about Q u."""
    rule, rng = problem.user_rule, np.random.default_rng(0)
    assert rule is not None
    c = np.tile([source.sample(rng, _SAMPLES) for source in problem.sources], 2)
    z, noise = np.split(np.tile(rng.standard_normal((problem.k + 1, _SAMPLES)), 2), [-1])
    z[:, _SAMPLES:] *= -1
    Q, S, elapsed = problem.initial.overlap, problem.initial.second_moment, 0.0
    largest: Floats = np.zeros(2)
    unit = 1 / min(1.0, float(rule(np.vstack([z, c, noise])).std()) or 1.0)
    for _ in range(_STEPS):
        L = noise_root(Q, S)
        largest = np.maximum(largest, [np.linalg.norm(each, axis=1).max() for each in (Q, L)])
        g = rule(np.vstack([Q @ c + L @ z, c, noise]))
        C = g @ g.T / g.shape[1]
        if elapsed >= _DURATION * unit or S.max() > _LARGEST or not 0 < (size := C.max()) < np.inf:
            break
        step = _CHANGE * min((S.max() + 0.1) ** 0.5 / size**0.5, (S.max() + 0.1) / size / tau)
        step = min(step, unit)
        Q, L = Q + step * g @ c.T / g.shape[1], L + step * g @ z.T / g.shape[1]
        S, elapsed = Q @ Q.T + L @ L.T + step * tau * C, elapsed + step
    return float(largest[0]), float(largest[1])
