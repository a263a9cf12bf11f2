"""A group of runs that step together."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.batch import Sampler
from meanfield_pde.finite_n.long_steps.dense_output import Passed, overlaps_within
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.noise import Noise, drawn_noise
from meanfield_pde.finite_n.long_steps.pace import Pacer
from meanfield_pde.finite_n.long_steps.span import BLOCKS, QAndR, Space, Span
from meanfield_pde.finite_n.long_steps.step import SampleRange, drifted, long_step
from meanfield_pde.finite_n.long_steps.tails import batch_size
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.generator import RandomKeys, subkeys
from meanfield_pde.sgd.nonlinearities import GIVEN
from meanfield_pde.sgd.rule import Log

_BYTES_A_GROUP = 48e6  # larger groups spread NumPy's overhead further, but miss the caches more
_MOST_RUNS_A_GROUP = 256
_LEAST_NUMBERS_FOR_THREADS = 5e5


class Diffusion:
    """What all groups share. Without U they follow Q alone."""

    def __init__(self, problem: Problem, schedules: Schedules, n: int, U: Floats | None) -> None:
        self.space, self.dynamics = Space(problem, n, U), Dynamics(problem, schedules, n)
        self.batch_size = batch_size(problem, self.space.kept)
        k, p = problem.k, problem.p
        self._numbers = len(BLOCKS) * k * self.space.kept + (p + 3 * k) * self.batch_size
        self.group_size = int(np.clip(_BYTES_A_GROUP / (8 * self._numbers), 1, _MOST_RUNS_A_GROUP))
        self.is_built_in = not self.dynamics.general and self.space.penalty != GIVEN

    def is_worth_threads(self, runs: int) -> bool:
        """NumPy's share of a step holds the GIL, and a user's function need not be safe on them."""
        return self.is_built_in and runs * self._numbers > _LEAST_NUMBERS_FOR_THREADS


class Group:
    """No run depends on the others in its group. `step` is their mean number of samples so far."""

    _STEPS_AT_ONCE = 1

    def __init__(
        self,
        diffusion: Diffusion,
        pace: float,
        runs: Integers,
        keys: RandomKeys,
        step: int,
        start: Callable[[int], Floats],
        keep: bool,
    ) -> None:
        """`start` gives a run's first X. Unless they `keep` X, the runs end at their first stop."""
        self._diffusion, self._dynamics = diffusion, diffusion.dynamics
        self.runs, self._keys, self.step, self._start, self._keep = runs, keys, step, start, keep
        self.problem, self.n = diffusion.space.problem, diffusion.space.n
        self.compiled = diffusion.is_built_in
        self.taken = np.zeros(len(runs), int)  # long steps
        self.reached = np.full(len(runs), step)  # each run's samples
        self.pause = math.inf  # a run waits once it has passed this sample
        self._pacer = Pacer(self._dynamics, pace * self._STEPS_AT_ONCE, len(runs), self.problem.k)
        self._spans: list[Span] = []  # the runs', and a pilot's shadows'

    def estimates(self) -> Floats:
        return self._spans[0].estimates()

    def moments(self) -> QAndR:
        self._spans[0].choose_all()
        return self._spans[0].moments()

    def drop_draws(self) -> None:
        """It keeps none between its stops."""

    def advance(self, last: int, log: Log) -> Iterator[int]:
        """Go towards sample `last`, filling a log (step, run, …). Yields each step's samples."""
        self._log, self._active = log, np.arange(len(self.runs))
        steps, until, is_new = self.reached, min(self.pause, last), not self._spans
        if self.step == last and self.taken.any():
            return
        fields = self._begin(steps)
        if is_new and log.steps[0] == self.step:
            log.Q[0], log.R[0] = fields[0].Q, fields[0].R
        size = self._diffusion.batch_size
        sampler = Sampler(self.problem, self.n, size, len(self.runs))
        while (going := steps[self._active] < until).any():
            if not going.all():
                fields = self._choose(np.flatnonzero(going), fields)
            first = steps[self._active]
            samples = self._pacer.samples(self._active, first, last, *fields)
            samples = np.maximum(samples, self._STEPS_AT_ONCE)
            with np.errstate(all="ignore"):
                fields = self._step(sampler, fields, SampleRange.of(first, samples, self.n))
            steps[self._active] = np.minimum(first + samples, last)
            self._require_finite(fields, steps)
            before, self.step = self.step, int(steps.sum()) // len(steps)
            yield self.step - before
        if not self._keep and self.step == last:
            self._spans.clear()

    def _choose(self, going: Integers, fields: list[Field]) -> list[Field]:
        """Go on with only these of the active runs, and return their fields."""
        self._active = self._active[going]
        for span in self._spans:
            span.choose(going)
        return [Field(*(values[going] for values in field)) for field in fields]

    def _begin(self, steps: Integers) -> list[Field]:
        for span in self._spans:
            span.choose_all()
        if not self._spans:
            X = np.array([self._start(run) for run in self.runs.tolist()])
            self._spans = [Span(self._diffusion.space, X) for _ in range(self._STEPS_AT_ONCE)]
        return [self._dynamics.field(*span.moments(), steps) for span in self._spans]

    def _step(self, sampler: Sampler, fields: list[Field], interval: SampleRange) -> list[Field]:
        self._spans[0].turn()
        return [self._move(sampler, fields[0], interval, 0)]

    def _move(
        self, sampler: Sampler, here: Field, interval: SampleRange, steps_since_turn: int
    ) -> Field:
        """Step and log the runs, and return their new field."""
        dynamics, span, active = self._dynamics, self._spans[0], self._active
        keys = subkeys(subkeys(self._keys[active], interval.first), np.arange(2)[:, None])
        halfway = drifted(dynamics, span, here, interval)
        batch = sampler.draw(halfway.field, interval.samples, keys[0])
        span.draw_white(keys[1], steps_since_turn)
        noise = drawn_noise(span, halfway, batch, interval.dt)
        self._share(noise, halfway.field, steps_since_turn)
        stepped = long_step(dynamics, span, here, halfway, noise, interval)
        self._pacer.learn(active, stepped.slopes)
        self.taken[active] += 1
        if len((passed := Passed.of(self._log.steps, interval)).run):
            at = passed.entry, active[passed.run]
            self._log.Q[at] = overlaps_within(passed, dynamics, here, halfway.field, batch, stepped)
            self._log.R[at] = passed.line(here.R, stepped.after.R)
        return stepped.after

    def _share(self, noise: Noise, field: Field, steps_since_turn: int) -> None:
        """Pass the noise on, before the step changes the rows that it is a sum of."""

    def _require_finite(self, fields: list[Field], steps: Integers) -> None:
        for field in fields:
            if not np.isfinite(field.A).all():
                run = self._active[np.isfinite(field.A).all((1, 2)).argmin()]
                raise NotFinite.of(self.runs[run], steps[run] / self.n)
