"""The overlaps over time, for any number of components."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.limits import require_memory
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.errors import Interrupted, RunError
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.trajectory import OverlapTrajectory, require_no_penalty
from meanfield_pde.storage.axes import output_times, path_times
from meanfield_pde.storage.layout import make_result


def solve_overlap(
    problem: Problem, times: ArrayLike | None = None, *, progress: bool = True
) -> xr.Dataset:
    """Solve dQ/dt = A Q + τ Ψᵀ, which the overlaps obey when there is no penalty.

    Parameters
    ----------
    problem : Problem
        Any k ≤ p, score and orthogonalization. The prior and the start's shape play no part.
    times : (time,), optional
        By default those of the problem's [output] table.
    progress : bool
        Show a bar on a terminal.

    Returns
    -------
    xarray.Dataset
        ``Q`` (time, estimate, source), and ``Q_path`` (path_time, estimate, source) on a dense
        axis from 0 to the last time.

    Raises
    ------
    InputError
        If the problem has a penalty, which needs `solve`.
    """
    problem = require_no_penalty(problem, "solve_overlap")
    asked = output_times(problem, times)
    path = path_times(0.0, asked[-1])
    wanted = np.union1d(asked, path)
    shape = (len(wanted), problem.k, problem.p)
    require_memory(24.0 * np.prod(shape), f"Q at {len(wanted):,} times", "ask for fewer times")
    Q, done = np.empty(shape), 1
    Q[0] = problem.initial.overlap

    def result() -> xr.Dataset:
        axes = {"time": asked, "path_time": path}
        axes = {name: axis[axis <= wanted[done - 1]] for name, axis in axes.items()}
        variables = {
            variable: ((name, "estimate", "source"), Q[np.searchsorted(wanted, axes[name])])
            for variable, name in (("Q", "time"), ("Q_path", "path_time"))
        }
        return make_result("solve_overlap", problem, {"times": asked}, variables, axes)

    try:
        with progress_bar("overlap", asked[-1], progress) as bar:
            for segment in OverlapTrajectory(OnlineICA(problem)).advance(asked[-1]):
                reached = int(np.searchsorted(wanted, segment.end, side="right"))
                if reached > done:
                    Q[done:reached], done = segment.Q(wanted[done:reached]), reached
                bar.update(segment.end - bar.n)
    except KeyboardInterrupt:
        raise Interrupted(f"Interrupted at t = {wanted[done - 1]:g}.", result()) from None
    except RunError as error:
        raise RunError(str(error), result()) from None
    return result()
