"""The built-in scores and penalties, compiled.

Any other, the user's own or one newly added to the model, is `GIVEN`: NumPy evaluates it between
single steps. To make a new one fast, add its name and its branch here.
"""

import math
from typing import Any

from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.compilation import inlined
from meanfield_pde.sgd.tiles import maximum, minimum, times_sign

GIVEN, NO_PENALTY = -1, -2

_SCORES = {"x^3": 0, "x^2": 1, "tanh": 2}
_CUBE, _SQUARE, _TANH = _SCORES.values()

_PENALTIES = {"l1": 0, "huber": 1, "log": 2, "mcp": 3}
_L1, _HUBER, _LOG, _MCP = _PENALTIES.values()


def score_code(problem: Problem) -> int:
    return _SCORES.get(problem.score.name, GIVEN)


def penalty_code(problem: Problem) -> int:
    if problem.regularizer is None:
        return NO_PENALTY
    return _PENALTIES.get(problem.regularizer.kind, GIVEN)


@inlined
def score(code: int, v: float) -> float:
    """f(v), without its sign."""
    if code == _CUBE:
        return v * v * v
    if code == _SQUARE:
        return v * v
    return math.tanh(v)


@inlined
def penalty(code: int, strength: float, inverse_scale: float, x: Any) -> Any:
    """φ on a tile."""
    if code == _L1:
        return times_sign(strength, x)
    size = times_sign(x, x) * inverse_scale
    if code == _HUBER:
        return times_sign(strength * minimum(size, 1.0), x)
    if code == _LOG:
        return times_sign(strength / (1.0 + size), x)
    return times_sign(strength * maximum(1.0 - size, 0.0), x)
