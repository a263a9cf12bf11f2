"""One run of SGD: its random numbers, and the loop that feeds them to a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.limits import DIVERGED
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde._support.vectors import aligned_zeros
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.generator import Word, fill_discrete
from meanfield_pde.sgd.update import Log, Update

START, NOISE, _BATCHES, COMPONENTS = range(4)  # a run's streams; all runs share the first's U

_STEPS_A_BATCH = 16384
_NUMBERS_A_BATCH = 2**17
_WORK_BETWEEN_PAUSES = 2e8  # multiplications: some tens of milliseconds


def stream(seed: int, run: int, *purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(run, *purpose)))


def new_key(rng: np.random.Generator) -> Word:
    return Word(rng.bit_generator.random_raw())


class NotFinite(ArithmeticError):
    """The estimates diverged, met a NaN, or lost their rank."""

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
    """One run. A step's draws depend only on the seed, the run and the step's number.

    So neither the workers, nor the output times, nor a stop on the way change a run.
    """

    could_be_reduced = False  # whether the method "reduced" would be faster, if it has no penalty
    _multiplications: float  # in one step, roughly

    def __init__(self, update: Update, S: Floats, seed: int, run: int, step: int) -> None:
        """Start at this step, with the second moment S unless an orthogonalization keeps I."""
        self.update, self.seed, self.run, self.step = update, seed, run, step
        self.problem, self.n, self.settings = update.problem, update.n, update.settings
        self.compiled = update.compiled
        k, p, rule = self.problem.k, self.problem.p, update.rule
        self._S = aligned_zeros(k, k)
        self._S[:] = S if self.settings.is_free else np.eye(k)
        self._buffer = aligned_zeros(2 * k + p + 1 + len(rule.parameters))  # see `call_rule`
        self._parameters = self._buffer[2 * k + p + 1 :]
        self._parameters[:] = rule.parameters
        columns = p + k + 1 + rule.needs_labels  # c, the reduced chain's z and χ², and ε
        self._batch_shape = min(_STEPS_A_BATCH, _NUMBERS_A_BATCH // columns), columns
        self._batch: tuple[int, Floats] | None = None

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Return Q, R at unit strength, and S, in new arrays."""

    @abstractmethod
    def _finite(self) -> bool: ...

    @abstractmethod
    def _evaluate_in_python(self, draws: Floats) -> None:
        """Evaluate with NumPy what the kernel lacks for the step that has these draws."""

    @abstractmethod
    def _kernel(self, draws: Floats, log: Log) -> int:
        """Take a step for each row of `draws` until the run diverges, and return their count."""

    def _rule_in_python(self, v: Floats, draws: Floats) -> None:
        c, g = draws[: self.problem.p], self._buffer[: len(v)]
        self.update.rule.update(v, c, draws[-1], self._parameters, g)

    def _draw(self, rng: np.random.Generator, out: Floats) -> None:
        """Fill `out` (step, column): the first p columns with c, and the last with a label's ε."""
        for column, source in zip(out.T, self.problem.sources, strict=False):
            cumulative = np.cumsum(source.probabilities, dtype=float)
            fill_discrete(new_key(rng), np.array(source.values, float), cumulative, column)
            if source.spread:
                column += source.spread * SHAPES[source.shape].sample(rng, len(out))
        if self.update.rule.needs_labels:
            out[:, -1] = rng.standard_normal(len(out))

    def draws(self, step: int) -> Floats:
        """Return the draws from this step to the end of its batch."""
        batch, offset = divmod(step, self._batch_shape[0])
        if self._batch is None or self._batch[0] != batch:
            out = np.empty(self._batch_shape) if self._batch is None else self._batch[1]
            self._draw(stream(self.seed, self.run, _BATCHES, batch), out)
            self._batch = batch, out
        return self._batch[1][offset:]

    def drop_draws(self) -> None:
        """Free the memory of the draws, which are made again when they are needed."""
        self._batch = None

    def advance(self, last: int, log: Log) -> Iterator[int]:
        """Go to step `last`, filling the log. Pause often, and yield the steps just taken."""
        if len(log.steps) and log.steps[0] == self.step:
            log.Q[0], log.R[0], log.S[0] = self.moments()
        stride = max(1, int(_WORK_BETWEEN_PAUSES / self._multiplications)) if self.compiled else 1
        while self.step < last:
            draws = self.draws(self.step)[: min(stride, last - self.step)]
            entries = log.part(self.step, self.step + len(draws))
            if not self.compiled:
                self._evaluate_in_python(draws[0])
            self.step += self._kernel(draws, entries)
            self._require_sound()
            if not self.compiled and len(entries.steps):
                entries.R[0] = self.moments()[1]  # the kernel's R lacks a φ in Python
            yield len(draws)

    def _require_sound(self) -> None:
        time, largest_square = self.step / self.n, self._S.diagonal().max()
        if largest_square > DIVERGED:
            raise NotFinite(
                f"Run {self.run} diverged: E[x²] passed {DIVERGED:g} at t = {time:g}. Lower tau."
            )
        if np.isnan(largest_square) or not self._finite():
            raise NotFinite.of(self.run, time)
