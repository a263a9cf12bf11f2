"""A user's rule: formulas, or a Python function of arrays."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.rules.rule import Rule


def make_rule(problem: Problem) -> Rule:
    rule = problem.user_rule
    assert rule is not None

    def update(v: Floats, c: Floats, noise: float, parameters: Floats, g: Floats) -> None:
        g[:] = rule(np.concatenate([v, c, [noise]])[:, None])[:, 0]

    return Rule(update, needs_labels=bool(rule.reads_labels.any()), user_rule=rule)
