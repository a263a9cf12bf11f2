"""The runs of an experiment in groups, which threads step side by side."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.finite_n.long_steps.factors import outside_root
from meanfield_pde.finite_n.long_steps.group import Diffusion, Group
from meanfield_pde.finite_n.long_steps.pilots import Pilots
from meanfield_pde.sgd.chain import NOISE, new_key, stream
from meanfield_pde.sgd.driver import reporter
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.rule import Log
from meanfield_pde.sgd.runs import Runs

PILOTS = 16

Kind = TypeVar("Kind", bound=Group)


class LongRuns(Runs[Kind]):
    """The experiment's own runs, or its pilots, which depend on neither `runs` nor `workers`."""

    def __init__(
        self,
        kind: type[Kind],
        experiment: Experiment,
        diffusion: Diffusion,
        pace: float,
        steps: Integers,
        stops: Sequence[int],
        keep: bool,
    ) -> None:
        are_pilots, seed = kind is Pilots, experiment.settings["seed"]
        count = PILOTS if are_pilots else experiment.settings["runs"]
        keys = np.array([new_key(stream(seed, run, NOISE, 1 + are_pilots)) for run in range(count)])
        workers = experiment.workers if diffusion.is_worth_threads(count) else 1
        rounds = math.ceil(count * (1 + are_pilots) / diffusion.group_size / workers)
        start, step = partial(_first_estimates, experiment), experiment.first_step
        groups = [
            kind(diffusion, pace, runs, keys[runs], step, start, keep)
            for runs in np.array_split(np.arange(count), min(count, rounds * workers))
        ]
        super().__init__(groups, steps, stops, workers, count)

    def estimates(self) -> Floats:
        return np.concatenate([group.estimates() for group in self.chains])

    def taken(self) -> Integers:
        """The long steps of each run."""
        return np.concatenate([group.taken for group in self.chains])

    def run_through(self, label: str, progress: bool) -> None:
        """Go to the last step of the log."""
        first, last = self.chains[0].step, int(self.steps[-1])
        with progress_bar(label, last - first, progress) as bar:
            self.advance(last, reporter(bar, first))

    def _log(self, chain: int) -> Log:
        runs = self.chains[chain].runs
        return Log(
            self.steps, *(M[runs[0] : runs[-1] + 1].swapaxes(0, 1) for M in (self.Q, self.R))
        )


def _first_estimates(experiment: Experiment, run: int) -> Floats:
    if experiment.earlier:  # there may be more pilots than runs
        run %= experiment.settings["runs"]
    if experiment.components:
        return experiment.first_estimates(run)
    Q = experiment.first_overlap(run)
    return math.sqrt(experiment.settings["n"]) * np.hstack([Q, outside_root(Q[None])[0][0]])
