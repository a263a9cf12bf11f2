"""Online ICA: g = f(v), the score of each estimate's projection."""

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.sgd.rules.rule import Rule


def make_rule(problem: Problem) -> Rule:
    f = score_of(problem)

    def update(v: Floats, c: Floats, noise: float, parameters: Floats, g: Floats) -> None:
        g[:] = f(v)

    return Rule(update, needs_labels=False, score=f)
