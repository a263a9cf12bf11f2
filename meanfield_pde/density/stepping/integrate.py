"""The driver of every run: it steps a method through time, and shows each step to an observer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np

from meanfield_pde._support.interrupts import poll
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.stepping.faint import Fading
from meanfield_pde.density.stepping.march import Course, March, Step
from meanfield_pde.density.stepping.path import Path
from meanfield_pde.density.stops import Returned


class Observer(ABC, Generic[S]):
    """The record of one run of `method`. The driver fills in its `path` and `review_error`."""

    def __init__(self, method: DensityMethod[S]) -> None:
        self.method, self.equation, self.path = method, method.equation, Path(method.equation)
        self.first_output = np.inf  # the first time after 0 at which the density matters
        self.opening = 0.0  # for `March`; at 0 the steps after a breakpoint show every transient
        self.review_error = 0.0  # what the method finds in the whole run

    @abstractmethod
    def begin(self) -> S:
        """Return the state from which the run starts."""

    @abstractmethod
    def is_over(self, step: Step[S]) -> bool:
        """Observe a step, and return whether the run may stop after it."""


Observed = TypeVar("Observed", bound=Observer[Any])


def integrate(
    new_observer: Callable[[], Observed],
    until: float,
    fading: Fading | None = None,
    *,
    span: float | None = None,
    reviews: bool = True,
    course: Course[Any] | None = None,
) -> Observed:
    """Run to the time `until`, or to a step after which the observer is over, and return that.

    The run begins again, with a new observer, if an overlap returns that `fading` did not follow,
    or if it `reviews` the method and that needs more nodes. `span` is as for `March.steps`.
    Given the `course` of a nearly equal run, it takes the same steps on the same cells.
    """
    while True:
        observer = new_observer()
        with suppress(Returned):
            state = observer.begin()
            observer.path.add(state.time, state.moments)
            march = March(observer.method, fading, observer.first_output, observer.opening)
            if course is None:
                steps = march.steps(state, until, span)
            else:
                steps = march.replay(state, course, span or until)
            for step in steps:
                poll()
                observer.path.add(step.after.time, step.after.moments)
                if observer.is_over(step):
                    break
            observer.review_error = observer.method.review() if reviews else 0.0
            if np.isfinite(observer.review_error):
                return observer
