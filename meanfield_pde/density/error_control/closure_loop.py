"""The loop around `Refinement`, which runs once for the joint law and may repeat for a closure.

No resolution removes a closure's error, though more grids for its pairs may. So a closure first
aims at a loose tolerance, and goes on only as long as that brings its error down.
"""

from collections.abc import Callable
from typing import Generic

import numpy as np

from meanfield_pde.density.error_control.refinement import Refinement
from meanfield_pde.density.error_control.run import Checkpoint
from meanfield_pde.density.method import S

_LOOSE = 3e-3  # the tightest tolerance that a closure aims at first
_STEP = 8  # by which each further attempt tightens it
_PROGRESS = 0.7  # the most that may be left of an error, for one more step to be worth it


class Control(Generic[S]):
    """The refinements of one solve. `best` holds the best so far, whatever stops the work."""

    def __init__(self, refinement_for: Callable[[float, float], Refinement[S]]) -> None:
        """`refinement_for` takes the tolerances of the grids, and of the choice of pairs."""
        self._refinement_for = refinement_for
        self._tried: list[Refinement[S]] = []

    @property
    def best(self) -> Refinement[S] | None:
        return min(reversed(self._tried), key=_rank, default=None)

    @property
    def has_all_times(self) -> bool:
        return any(refinement.has_all_times for refinement in self._tried)

    def refine(self, tol: float, start: Checkpoint[S] | None) -> None:
        self._attempt(tol, tol, start)

    def refine_closure(
        self, tol: float, start: Checkpoint[S] | None, most_grids: Callable[[S], int]
    ) -> None:
        """Refine a closure. `most_grids` says how many pairs of a state could have a grid."""
        of_grids = of_pairs = max(tol, _LOOSE)
        before = last_closure = float("inf")
        while True:
            now = self._attempt(of_grids, of_pairs, start)
            error, grids, closure = np.max([now.error, now.grid_error, now.closure_error], axis=1)
            if error <= tol or not error < _PROGRESS * before:
                return
            if start and start.error > tol >= grids:
                return
            assert now.best is not None
            assert now.best.state is not None
            # The cruder run is also a coarser one, so `closure` is only known to within `grids`.
            needs_cells = now.is_exact or grids > max(tol / 4, closure / 2)
            has_room = now.best.most_pair_grids < 0.9 * most_grids(now.best.state)
            needs_pairs = has_room and tol / 2 < closure < _PROGRESS * last_closure
            if not (needs_cells or needs_pairs):
                return
            if needs_cells:
                of_grids = min(of_grids / 2, grids / 2, max(grids / _STEP, tol))
            if needs_pairs:
                of_pairs, last_closure = of_pairs / _STEP, closure
            before = error if needs_cells != needs_pairs else float("inf")

    def _attempt(
        self, of_grids: float, of_pairs: float, start: Checkpoint[S] | None
    ) -> Refinement[S]:
        refinement = self._refinement_for(of_grids, of_pairs)
        best = self.best
        self._tried = [best, refinement] if best else [refinement]
        refinement.refine(of_grids, start)
        return refinement


def _rank(refinement: Refinement[S]) -> tuple[int, float]:
    return -(refinement.best.reached if refinement.best else 0), refinement.error.max()
