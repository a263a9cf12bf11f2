"""What the simulator needs to know of an algorithm: its update g for one sample.

    X ← orthogonalize( X + (τ/√n) g(v, c, ε) yᵀ − (τ/n) φ(X) )        v = X y/√n

c holds the sample's sources, and ε is one standard normal, for the noise of a label.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.rules import UserRule
from meanfield_pde.model.scores import Score

UpdateFunction = Callable[[Floats, Floats, float, Floats, Floats], None]


class Rule(NamedTuple):
    """`update(v, c, noise, parameters, g)` fills g (k,) from v (k,), c (p,) and the number ε.

    It is plain Python. numba compiles it once for all values of the `parameters`, and the chains
    call it by its address. If numba cannot, it runs in Python between single steps.
    """

    update: UpdateFunction
    parameters: tuple[float, ...] = ()
    needs_labels: bool = True  # whether g reads c or ε, which a user's samples do not have
    score: Score | None = None  # f, if g = f(v) entry by entry: the kernels then evaluate f itself
    user_rule: UserRule | None = None  # likewise, this is compiled in place of `update`


def rule_of(problem: Problem) -> Rule:
    """Return the rule that the file in this folder with the algorithm's name makes."""
    rule: Rule = import_module(f"{__package__}.{problem.algorithm}").make_rule(problem)
    return rule
