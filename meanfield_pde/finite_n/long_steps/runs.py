"""The runs of an experiment in groups, which threads step side by side."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.finite_n.long_steps.group import Group
from meanfield_pde.finite_n.long_steps.kernels.matrices import outside_root
from meanfield_pde.finite_n.long_steps.pilots import Pilots
from meanfield_pde.finite_n.long_steps.plan import StepPlan
from meanfield_pde.sgd.chain import NOISE, new_key, stream
from meanfield_pde.sgd.driver import reporter
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.runs import Runs, RunStates
from meanfield_pde.sgd.update import Log

PILOTS = 16

Kind = TypeVar("Kind", bound=Group)


class LongRuns(Runs[Kind]):
    """The experiment's runs, or its pilots, which depend on neither `runs` nor `workers`."""

    _LEAST_SECONDS_A_CHAIN = 0.1  # each leg measures a group's estimates afresh

    def __init__(
        self,
        kind: type[Kind],
        experiment: Experiment,
        plan: StepPlan,
        step_size: float,
        steps: Integers,
        stops: Sequence[int],
        keep: bool,
    ) -> None:
        are_pilots, seed = kind is Pilots, experiment.settings["seed"]
        count = PILOTS if are_pilots else experiment.settings["runs"]
        keys = np.array([new_key(stream(seed, run, NOISE, 1 + are_pilots)) for run in range(count)])
        workers = experiment.workers if plan.is_worth_threads(count) else 1
        rounds = math.ceil(count * (1 + are_pilots) / plan.group_size / workers)
        start, step = partial(_first_estimates, experiment), experiment.first_step
        groups = [
            kind(plan, step_size, runs, keys[runs], step, start, keep)
            for runs in np.array_split(np.arange(count), min(count, rounds * workers))
        ]
        super().__init__(groups, steps, stops, workers, count)

    def estimates(self) -> Floats:
        return np.concatenate([group.estimates() for group in self.chains])

    def latest_states(self) -> RunStates | None:
        """Return the runs' states, once all have caught up with the foremost."""
        if not self._is_between_strides:
            return None
        step = max(int(group.reached.max()) for group in self.chains)
        self._take_past(step, step, lambda _: None)
        Q, R = map(np.concatenate, zip(*(group.moments() for group in self.chains), strict=True))
        return RunStates(step, Q, R, self.S[:, 0], self.estimates())

    def passed(self) -> int:
        """Return the sample that every run has passed."""
        return min(int(group.reached.min()) for group in self.chains)

    def taken(self) -> Integers:
        """Return each run's number of long steps."""
        return np.concatenate([group.taken for group in self.chains])

    def run_through(self, label: str, progress: bool) -> None:
        """Go to the last step of the log in one leg, so that few groups are in memory at once."""
        first, last = self.chains[0].step, int(self.steps[-1])
        poll()
        with progress_bar(label, last - first, progress) as bar:
            self._take_past(last, last, reporter(bar, first))

    def _strides(self, chain: int, until: int, last: int) -> Iterator[int]:
        group = self.chains[chain]
        rows, group.pause = slice(group.runs[0], group.runs[-1] + 1), until
        log = Log(self.steps, *(M[rows].swapaxes(0, 1) for M in (self.Q, self.R, self.S)))
        return group.advance(last, log)


def _first_estimates(experiment: Experiment, run: int) -> Floats:
    if experiment.earlier:  # there may be more pilots than runs
        run %= experiment.settings["runs"]
    if experiment.components:
        return experiment.first_estimates(run)
    Q = experiment.first_overlap(run)
    return math.sqrt(experiment.settings["n"]) * np.hstack([Q, outside_root(Q[None])[0]])
