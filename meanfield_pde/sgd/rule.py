"""What both kernels take: the update rule as plain numbers, and a log to fill."""

from typing import NamedTuple

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import FunctionSchedule, Schedule, Schedules
from meanfield_pde.sgd.function_steps import FunctionSteps
from meanfield_pde.sgd.nonlinearities import GIVEN, penalty_form, score_form
from meanfield_pde.sgd.stepwise import Stepwise


class Log(NamedTuple):
    """The moments after each of the increasing `steps`."""

    steps: Integers
    Q: Floats  # (step, k, p)
    R: Floats  # (step, k, k), with φ at unit strength

    def part(self, first: int, last: int) -> "Log":
        """A view of the entries after step `first`, up to step `last`."""
        entries = slice(*self.steps.searchsorted((first, last), "right"))
        return Log(self.steps[entries], self.Q[entries], self.R[entries])


class UpdateRule(NamedTuple):
    n: int
    score: int
    own_score: int  # the address of its compiled loop, if the score is OWN
    sign: float
    penalty: int
    own_penalty: int  # likewise
    inverse_scale: float
    tangent: bool
    lowdin: bool


class Algorithm:
    """A problem's update in dimension n, made once for all the runs."""

    def __init__(self, problem: Problem, n: int, schedules: Schedules) -> None:
        self.problem, self.n = problem, n
        self.rates = _by_step(schedules.tau, n, divisor=n)
        self.strengths = _by_step(schedules.strength, n)
        self._forms = score, penalty = score_form(problem), penalty_form(problem)  # kept alive
        self.compiled = GIVEN not in (score.code, penalty.code)
        self.rule = UpdateRule(
            n=n,
            score=score.code,
            own_score=score.address,
            sign=1.0 if score.code == GIVEN else float(problem.score.sign),
            penalty=penalty.code,
            own_penalty=penalty.address,
            inverse_scale=1 / problem.regularizer.scale if problem.regularizer else 1.0,
            tangent=problem.gradient == "tangent",
            lowdin=problem.orthogonalization == "lowdin",
        )


def _by_step(schedule: Schedule, n: int, divisor: int = 1) -> Stepwise | FunctionSteps:
    if isinstance(schedule, FunctionSchedule):
        return FunctionSteps(schedule.checked, schedule.end, n, divisor)
    return Stepwise(schedule, n, divisor)
