"""The scores and penalties, as the kernels evaluate them.

A built-in one has its branch here. The user's `OWN` is compiled apart, and called by its address.
One that cannot be compiled is `GIVEN`: NumPy evaluates it between single steps. So is one that is
newly added to the model, until it gets its name and its branch here.
"""

import math
from typing import Any, NamedTuple

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import inlined
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.own_functions import Loop, apply_loop, compiled_loop
from meanfield_pde.sgd.tiles import maximum, minimum, times_sign

GIVEN, NO_PENALTY, OWN = -1, -2, -3

_SCORES = {"x^3": 0, "x^2": 1, "x": 2, "tanh": 3}
_CUBE, _SQUARE, _LINEAR, _TANH = _SCORES.values()

_PENALTIES = {"l1": 0, "huber": 1, "log": 2, "mcp": 3, "nonnegative": 4}
L1, _HUBER, _LOG, _MCP, _NONNEGATIVE = _PENALTIES.values()


class Form(NamedTuple):
    code: int
    loop: Loop | None = None

    @property
    def address(self) -> int:
        return self.loop.address if self.loop else 0


def score_form(problem: Problem) -> Form:
    f = problem.score
    if f.function is not None and (loop := compiled_loop(f.function)):
        return Form(OWN, loop)
    return Form(_SCORES.get(f.name, GIVEN))


def penalty_form(problem: Problem) -> Form:
    if (phi := problem.regularizer) is None:
        return Form(NO_PENALTY)
    if phi.function is not None and (loop := compiled_loop(phi.function, phi.kinks)):
        return Form(OWN, loop)
    return Form(_PENALTIES.get(phi.kind, GIVEN))


@inlined
def evaluate_own_score(rule: Any, v: Floats, f: Floats, k: int) -> None:
    """f = f(v), if the score is OWN."""
    if rule.score == OWN:
        for i in range(k):
            f[i] = v[i]
        apply_loop(rule.own_score, f, k)


@inlined
def score(code: int, v: float, evaluated: float) -> float:
    """f(v) without its sign, which is `evaluated` already unless the score is built in."""
    if code == _CUBE:
        return v * v * v
    if code == _SQUARE:
        return v * v
    if code == _LINEAR:
        return v
    return math.tanh(v) if code == _TANH else evaluated


@inlined
def penalty(code: int, strength: float, inverse_scale: float, x: Any) -> Any:
    """A built-in φ on a tile."""
    if code == L1:
        return times_sign(strength, x)
    if code == _NONNEGATIVE:
        return times_sign(strength, minimum(x, 0.0))
    size = times_sign(x, x) * inverse_scale
    if code == _HUBER:
        return times_sign(strength * minimum(size, 1.0), x)
    if code == _LOG:
        return times_sign(strength / (1.0 + size), x)
    return times_sign(strength * maximum(1.0 - size, 0.0), x)
