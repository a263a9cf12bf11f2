"""Why a run at one resolution ends early. Each message completes "the solver stopped because"."""


class Stopped(Exception):
    """A run has stopped, and no resolution would get further."""


class Unresolved(Stopped):
    """A run has stopped, but a finer one may get further."""


class OnALine(Unresolved):
    """A joint density is too thin for its grid. A coarse run's error may make it seem so."""


class Diverged(Stopped):
    """A free E[x²] has grown past all bounds, by the `time`."""

    def __init__(self, message: str, time: float) -> None:
        super().__init__(message)
        self.time = time


class Returned(Exception):
    """An overlap has grown back from the grids' error. The run must begin again, to follow it."""


class OverBudget(Stopped):
    """The limit on work or memory is met."""


class Unlike(Exception):
    """A run cannot follow the steps and the cells of another, and must plan its own."""
