"""The starts that the theory, which is the limit n → ∞, cannot follow."""

import numpy as np

from meanfield_pde._support.arrays import Booleans
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, finds_the_sign, schedules_of


def require_limit_start(problem: Problem, call: str) -> None:
    """Refuse a start that never moves, or exists only at finite n, for a `call` at n → ∞."""
    remedy = f"Use {'ensemble or ' * bool(problem.score)}simulate, or give initial.overlap"
    if problem.initial.is_random and not finds_the_sign(problem):  # a sign pulls even at Q = 0
        reason = "a random start has the overlap 0 and never leaves it"
        fault = f"{call} works in the limit n → ∞, where {reason}"
        raise refusal("initial.random", problem.k, f"{fault}. {remedy}")
    if problem.initial.n:
        raise InputError(
            f"initial.estimates is an array for n = {problem.initial.n:,}, and {call} works in "
            f"the limit n → ∞, which starts from a law. {remedy}, which is X U / n."
        )
    if (stuck := _stuck_at_zero(problem)).any():
        raise InputError(
            f"Estimate {stuck.argmax() + 1} starts at 0, where the rule gives it no update, so it "
            "never moves: give initial.overlap or initial.second_moment."
        )


def _stuck_at_zero(problem: Problem) -> Booleans:
    """Return which estimates start at a 0 that the rule keeps. Rounding could leave it."""
    rule, stuck = problem.user_rule, problem.initial.second_moment.diagonal() == 0
    if rule is None or not stuck.any():
        return np.zeros(problem.k, bool)
    tau = schedules_of(problem, 0.0).tau
    learns = tau.varies or tau.last > 0
    for _ in range(problem.k):  # one that moves may then move the next
        probes = rule.probes.copy()
        probes[: problem.k][stuck] = 0
        stuck &= ~(learns & rule(probes).any(axis=1))
    return np.asarray(stuck & learns)
