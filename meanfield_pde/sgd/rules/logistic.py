"""Online logistic regression: g = b − s(v), where the label b is 1 with probability s(γc)."""

import math

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem, table_of
from meanfield_pde.sgd.rules.rule import Rule


def update(v: Floats, c: Floats, noise: float, parameters: Floats, g: Floats) -> None:
    """Draw the label by Φ(ε), which is uniform. 2Φ(ε) − 1 is an erf, and 2s − 1 a tanh."""
    is_one = math.erf(noise / math.sqrt(2)) < math.tanh(parameters[0] * c[0] / 2)
    g[0] = (1.0 if is_one else 0.0) - (1 + math.tanh(v[0] / 2)) / 2


def make_rule(problem: Problem) -> Rule:
    return Rule(update, parameters=(table_of(problem, "rule")["gain"],))
