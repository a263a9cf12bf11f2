"""Online linear regression: the label is c + σε, and g = c + σε − v is the residual."""

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem, table_of
from meanfield_pde.sgd.rules.rule import Rule


def update(v: Floats, c: Floats, noise: float, parameters: Floats, g: Floats) -> None:
    g[0] = c[0] + parameters[0] * noise - v[0]


def make_rule(problem: Problem) -> Rule:
    return Rule(update, parameters=(table_of(problem, "rule")["noise"],))
