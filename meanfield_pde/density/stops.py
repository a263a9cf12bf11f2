"""Why a run at one resolution ends early. Each message completes "the solver stopped because"."""


class Stopped(Exception):
    """No resolution would get further."""


class Unresolved(Stopped):
    """A finer run may get further."""


class Returned(Exception):
    """An overlap has grown back from the grids' error. The run must begin again, to follow it."""


class OverBudget(Stopped):
    """The limit on work or memory is met."""
