"""A method that follows a change of φ, as from one stage of a continued run to the next."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients
from meanfield_pde.density.method import Binned, DensityMethod, WrappedMethod


class StagedMethod(WrappedMethod):
    """Each of the `methods` holds from its time in `starts`, which must be a breakpoint."""

    def __init__(self, methods: Sequence[DensityMethod[Any]], starts: Sequence[float]) -> None:
        super().__init__(methods[0])
        self._methods, self._starts = methods, starts

    def adapt(self, state: Any, coefficients: Coefficients) -> Any:
        method, state = self._for(state)
        return method.adapt(state, coefficients)

    def step(
        self, state: Any, coefficients: Coefficients, time: float, trend: Coefficients | None = None
    ) -> tuple[Any, float]:
        method, state = self._for(state)
        return method.step(state, coefficients, time, trend)

    def on_bins(self, state: Any, edges: Floats) -> Binned:
        return self._methods[bisect_right(self._starts, state.time) - 1].on_bins(state, edges)

    def cruder(self) -> "StagedMethod | None":
        cruder = [crude for method in self._methods if (crude := method.cruder())]
        return StagedMethod(cruder, self._starts) if cruder else None

    def _for(self, state: Any) -> tuple[DensityMethod[Any], Any]:
        """Return the method that goes on from a state, and the state on grids for its φ."""
        stage = bisect_right(self._starts, state.time) - 1
        method, is_new = self._methods[stage], stage and state.time == self._starts[stage]
        return method, method.resume(state, True) if is_new else state
