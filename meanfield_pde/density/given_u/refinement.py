"""Error control for each u alone, and the error that the path of the coefficients adds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.error_control.estimate import Distance
from meanfield_pde.density.error_control.refinement import Refinement
from meanfield_pde.density.error_control.run import FINE_WEIGHT, Checkpoint, Run
from meanfield_pde.density.grid.marginals import Marginals, marginal_distance, marginals_on_bins
from meanfield_pde.density.method import DensityMethod


class AtomRefinement(Refinement[Any]):
    """A refinement whose distances are those of the worst atom."""

    _last_runs: tuple[Run[Any], ...] = ()

    def path_error(self, method_at: Callable[[float], DensityMethod[Any]]) -> Floats:
        """Return how far another path moves the law at each time. `method_at` follows that path.

        A coarse run is repeated on it. The two have nearly the same steps and cells, whose errors
        therefore cancel.
        """
        coarse = self._last_runs[0]
        with self._budget.unlimited():
            other = self._run_as(method_at(coarse.resolution), None, coarse.outputs)
        return self._distance(coarse, other).by_time

    def _run(self, resolution: float, start: Checkpoint[Any] | None) -> Run[Any]:
        self._last_runs = self._last_runs[-1:]
        self._last_runs += (super()._run(resolution, start),)
        return self._last_runs[-1]

    def _distance(
        self, run: Run[Any], other: Run[Any], fine_weight: float = FINE_WEIGHT
    ) -> Distance:
        by_time = [
            max(_on_bins(run, row, other, row), fine_weight * _on_cells(*pair))
            for row, pair in enumerate(zip(run.marginals, other.marginals, strict=True))
        ]
        return Distance(np.array(by_time), 0.0, grows_late=False)


def change(run: Run[Any], first: int, second: int) -> float:
    """Return the most by which an atom's law differs between two output times, given by index."""
    cells = _on_cells(run.marginals[first], run.marginals[second])
    return max(_on_bins(run, first, run, second), FINE_WEIGHT * cells)


def _on_bins(run: Run[Any], row: int, other: Run[Any], its_row: int) -> float:
    if run.joint and other.joint:
        return float(run.joint.gaps(row, other.joint, its_row).max())
    ours, theirs = (
        marginals_on_bins(marginals, run.outputs.edges, run.weights)[0]
        for marginals in (run.marginals[row], other.marginals[its_row])
    )
    return float(abs(ours - theirs).sum(axis=2).max())


def _on_cells(ours: Marginals, theirs: Marginals) -> float:
    ones = np.ones(len(ours[0]))
    return max(
        marginal_distance([[one]], [[other]], ones)
        for axes in zip(ours, theirs, strict=True)
        for one, other in zip(*axes, strict=True)
    )
