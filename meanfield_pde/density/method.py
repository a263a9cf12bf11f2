"""What a discretization offers, so that one error control can drive them all."""

from typing import NamedTuple, Protocol, TypeVar

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equations.protocol import Coefficients, Equation, Moments


class State(Protocol):
    """The discrete solution at one time."""

    @property
    def time(self) -> float: ...

    @property
    def moments(self) -> Moments: ...

    @property
    def cells(self) -> int:
        """The number of unknowns."""

    def squares_beyond(self, radius: float) -> Floats:
        """The part of E[x_i²] that lies at |x_i| > radius, (atom, k)."""


S = TypeVar("S", bound=State)


class Binned(NamedTuple):
    """A law on the output bins."""

    masses: Floats  # (atom, bin, ...), none negative
    error: float  # as much of it as shows without a second run to compare with


class DensityMethod(Protocol[S]):
    """One equation, discretized so that every error falls like resolution⁻⁶.

    The `edges` of output bins begin at −∞ and end at ∞, so that the bins hold all the mass.
    """

    equation: Equation
    resolution: float

    def begin(self, first_time: float) -> S:
        """The equation's start, resolved well enough for an output at `first_time`."""

    def resume(self, state: S, same_resolution: bool) -> S:
        """The state of another run, perhaps of another equation, as one of this run."""

    def adapt(self, state: S, coefficients: Coefficients) -> S:
        """The same law, discretized as suits it now; `state` itself if nothing need change."""

    def step(self, state: S, coefficients: Coefficients, time: float) -> tuple[S, float]:
        """The state at `time`, by one step, and its error, which is infinite if it blew up.

        `coefficients` are those of `state`. The error grows like the cube of the step's length.
        """

    def on_bins(self, state: S, edges: Floats) -> Binned: ...

    def start_on_bins(self, edges: Floats, tol: float) -> Binned:
        """The equation's start itself, which `begin` may have had to smooth."""
