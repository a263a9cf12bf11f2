"""One run of SGD: its random numbers, and the loop that feeds them to a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.generator import Word, fill_discrete
from meanfield_pde.sgd.rule import Algorithm, Log

START, NOISE, _BATCHES, COMPONENTS = range(4)  # a run's streams; all runs share the first's U

_STEPS_A_BATCH = 16384
_NUMBERS_A_BATCH = 2**17
_WORK_BETWEEN_PAUSES = 2e8  # multiplications: some tens of milliseconds


def stream(seed: int, run: int, *purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(run, *purpose)))


def new_key(rng: np.random.Generator) -> Word:
    return Word(rng.bit_generator.random_raw())


class NotFinite(ArithmeticError):
    """The estimates overflowed, or lost their rank."""

    @classmethod
    def of(cls, run: int, time: float) -> "NotFinite":
        return cls(
            f"Run {run} met a NaN, or a step too large to orthogonalize, by t = {time:g}. Lower "
            "tau, raise n, or check that the score and the penalty are finite everywhere."
        )


class Steppable(Protocol):
    """What `Runs` steps: a `Chain`, or a group of runs that take many of its steps at once."""

    problem: Problem
    n: int
    step: int
    compiled: bool

    def advance(self, last: int, log: Log) -> Iterator[int]: ...

    def drop_draws(self) -> None: ...


class Chain(ABC):
    """A step's draws depend only on the seed, the run and the step's number.

    So neither the workers, nor the output times, nor a stop on the way change a run.
    """

    def __init__(self, algorithm: Algorithm, seed: int, run: int, step: int) -> None:
        self.algorithm, self.seed, self.run, self.step = algorithm, seed, run, step
        self.problem, self.n, self.rule = algorithm.problem, algorithm.n, algorithm.rule
        self.compiled = algorithm.compiled
        columns = self.problem.p + self.problem.k + 1  # as many as the reduced chain fills
        self._batch_shape = min(_STEPS_A_BATCH, _NUMBERS_A_BATCH // columns), columns
        self._batch: tuple[int, Floats] | None = None

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """Q and R now, with φ at unit strength."""

    @abstractmethod
    def _finite(self) -> bool: ...

    @abstractmethod
    def _multiplications(self) -> float:
        """Roughly, in a step."""

    @abstractmethod
    def _give(self, draws: Floats) -> None:
        """Evaluate with NumPy what the kernel lacks for the step that has these draws."""

    @abstractmethod
    def _kernel(self, draws: Floats, log: Log) -> None:
        """Take a step for each row of `draws`."""

    def _draw(self, rng: np.random.Generator, out: Floats) -> None:
        """Put the sources c into the first p columns of `out`, a step in each row."""
        for column, source in zip(out.T, self.problem.sources, strict=False):
            cumulative = np.cumsum(source.probabilities, dtype=float)
            fill_discrete(new_key(rng), np.array(source.values, float), cumulative, column)
            if source.spread:
                column += source.spread * SHAPES[source.shape].sample(rng, len(out))

    def draws(self, step: int) -> Floats:
        """The draws from this step to the end of its batch."""
        batch, offset = divmod(step, self._batch_shape[0])
        if self._batch is None or self._batch[0] != batch:
            out = np.empty(self._batch_shape) if self._batch is None else self._batch[1]
            self._draw(stream(self.seed, self.run, _BATCHES, batch), out)
            self._batch = batch, out
        return self._batch[1][offset:]

    def drop_draws(self) -> None:
        """Free their memory. They are made again when they are needed."""
        self._batch = None

    def advance(self, last: int, log: Log) -> Iterator[int]:
        """Go to step `last`, filling the log. Pauses often, and yields the steps just taken."""
        if len(log.steps) and log.steps[0] == self.step:
            log.Q[0], log.R[0] = self.moments()
        stride = max(1, int(_WORK_BETWEEN_PAUSES / self._multiplications()))
        while self.step < last:
            if self.compiled:
                draws = self.draws(self.step)[: min(stride, last - self.step)]
                self._kernel(draws, log.part(self.step, self.step + len(draws)))
            else:
                draws = self.draws(self.step)[:1]
                self._single_step(draws, log.part(self.step, self.step + 1))
            self.step += len(draws)
            if not self._finite():
                raise NotFinite.of(self.run, self.step / self.n)
            yield len(draws)

    def _single_step(self, draws: Floats, log: Log) -> None:
        self._give(draws[0])
        self._kernel(draws, log)
        if len(log.steps) and self._finite():
            log.Q[0], log.R[0] = self.moments()  # the kernel's R lacks a GIVEN φ
