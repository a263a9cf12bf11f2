"""What both kernels take: the update rule as plain numbers, and a log to fill."""

from typing import NamedTuple

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.nonlinearities import penalty_code, score_code


class Log(NamedTuple):
    """The moments after each of the increasing `steps`."""

    steps: Integers
    Q: Floats  # (step, k, p)
    R: Floats  # (step, k, k)

    def part(self, first: int, last: int) -> "Log":
        """A view of the entries after step `first`, up to step `last`."""
        entries = slice(*self.steps.searchsorted((first, last), "right"))
        return Log(self.steps[entries], self.Q[entries], self.R[entries])


class Rule(NamedTuple):
    n: int
    rate: float  # τ / n
    score: int
    sign: float
    penalty: int
    strength: float
    inverse_scale: float
    lowdin: bool


def update_rule(problem: Problem, n: int) -> Rule:
    phi = problem.regularizer
    return Rule(
        n=n,
        rate=problem.tau / n,
        score=score_code(problem),
        sign=float(problem.score.sign),
        penalty=penalty_code(problem),
        strength=float(phi.strength) if phi else 0.0,
        inverse_scale=1 / phi.scale if phi else 1.0,
        lowdin=problem.orthogonalization == "lowdin",
    )
