"""The place where an outcome changes, when each trial has the error of its resolution."""

from collections.abc import Callable
from math import copysign
from typing import NamedTuple

Predicate = Callable[[float, int], bool]  # whether it succeeds there, by a run on that refinement


class Bracket(NamedTuple):
    good: float
    bad: float

    @property
    def width(self) -> float:
        return abs(self.bad - self.good)


def bisected(succeeds: Predicate, bracket: Bracket, width: float, refinement: int) -> Bracket:
    while bracket.width > width:
        middle = (bracket.good + bracket.bad) / 2
        bracket = bracket._replace(**{"good" if succeeds(middle, refinement) else "bad": middle})
    return bracket


def widened(succeeds: Predicate, guess: Bracket, known: Bracket, refinement: int) -> Bracket:
    """Return `guess` if this refinement bears it out, or else a bracket beside it in `known`."""
    toward_bad = 1 if known.bad > known.good else -1
    for end, limit, step, expected in (
        (guess.good, known.good, -toward_bad * guess.width, True),
        (guess.bad, known.bad, toward_bad * guess.width, False),
    ):
        inner = None
        while end != limit and succeeds(end, refinement) != expected:
            inner, end = end, end + step if abs(step) < abs(limit - end) else limit
            step *= 2
        if inner is not None:
            return Bracket(end, inner) if expected else Bracket(inner, end)
    return guess


def confirmed(
    succeeds: Predicate, known: Bracket, tol: float, refinements: int, guess: float | None = None
) -> tuple[Bracket, float]:
    """Return a bracket within `known`, and the error of either end, which aims at `tol`.

    The search is by the coarsest runs, and finer ones check its ends, and move them if need be.
    What is left of the error is at most a quarter of the change from one refinement to the next.
    """
    bracket, width = known, 0.6 * tol
    if guess is not None and min(known) + width < guess < max(known) - width:
        half = copysign(0.49 * width, known.bad - known.good)
        bracket = widened(succeeds, Bracket(guess - half, guess + half), known, 0)
    bracket, error = bisected(succeeds, bracket, width, 0), known.width
    for refinement in range(1, refinements):
        last, checked = bracket, widened(succeeds, bracket, known, refinement)
        bracket = bisected(succeeds, checked, width, refinement)
        error = bracket.width + (max(*last, *bracket) - min(*last, *bracket)) / 4
        if error <= 0.99 * tol:
            break
    return bracket, error
