"""How the kernels evaluate the rule g and the penalty φ.

A built-in score or penalty has its branch here, which is the fast path. Any other function is
`COMPILED` apart, and called by its address. One that numba cannot compile is `GIVEN`: NumPy
evaluates it between single steps. So is a score or penalty of the model that has no branch yet.
"""

import math
from typing import Any, NamedTuple

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import inlined
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.scores import Score
from meanfield_pde.sgd.compiled_functions import Loop, apply_loop, compiled_loop, compiled_rule
from meanfield_pde.sgd.rules.rule import Rule
from meanfield_pde.sgd.tiles import maximum, minimum, times_sign

GIVEN, NO_PENALTY, COMPILED = -1, -2, -3

_SCORES = {"x^3": 0, "x^2": 1, "x": 2, "tanh": 3}
_CUBE, _SQUARE, _LINEAR, _TANH = _SCORES.values()

_PENALTIES = {"l1": 0, "huber": 1, "log": 2, "mcp": 3, "nonnegative": 4}
L1, _HUBER, _LOG, _MCP, _NONNEGATIVE = _PENALTIES.values()


class Form(NamedTuple):
    code: int
    loop: Loop | None = None
    sign: float = 1.0  # of a built-in score

    @property
    def address(self) -> int:
        return self.loop.address if self.loop else 0


def rule_form(rule: Rule, k: int, p: int) -> Form:
    if rule.score:
        return score_form(rule.score)
    loop = compiled_rule(rule.update, k, p, len(rule.parameters))
    return Form(COMPILED, loop) if loop else Form(GIVEN)


def score_form(f: Score) -> Form:
    if f.function is not None and (loop := compiled_loop(f.function)):
        return Form(COMPILED, loop)
    return Form(_SCORES[f.name], sign=f.sign) if f.name in _SCORES else Form(GIVEN)


def penalty_form(problem: Problem) -> Form:
    if (phi := problem.regularizer) is None:
        return Form(NO_PENALTY)
    if phi.function is not None and (loop := compiled_loop(phi.function, phi.kinks)):
        return Form(COMPILED, loop)
    return Form(_PENALTIES.get(phi.kind, GIVEN))


@inlined
def call_rule(settings: Any, v: Floats, draws: Floats, buffer: Floats, k: int, p: int) -> None:
    """Put g into `buffer[:k]`, if the rule is COMPILED. `draws` begin with c, and end with ε.

    The buffer is [g, v, c, ε, parameters]. g starts as v, since a score's loop works in place.
    """
    if settings.rule == COMPILED:
        for i in range(k):
            buffer[i] = buffer[k + i] = v[i]
        for a in range(p):
            buffer[2 * k + a] = draws[a]
        buffer[2 * k + p] = draws[len(draws) - 1]
        apply_loop(settings.rule_address, buffer, k)


@inlined
def score(code: int, v: float, evaluated: float) -> float:
    """Return a built-in score f(v) without its sign, or else the `evaluated` entry of g."""
    if code == _CUBE:
        return v * v * v
    if code == _SQUARE:
        return v * v
    if code == _LINEAR:
        return v
    return math.tanh(v) if code == _TANH else evaluated


@inlined
def penalty(code: int, strength: float, inverse_scale: float, x: Any) -> Any:
    """Return a built-in φ on a tile."""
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
