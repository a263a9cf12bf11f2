"""The public call: check the input, refine, and say what was reached."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._runtime.cores import worker_count
from meanfield_pde._runtime.progress import progress_bar
from meanfield_pde._runtime.team import Team
from meanfield_pde.errors import AccuracyWarning, InputError, Interrupted, RunawayWarning, RunError
from meanfield_pde.fokker_planck.budget import Budget
from meanfield_pde.fokker_planck.checkpoint import Checkpoint
from meanfield_pde.fokker_planck.dataset import as_dataset
from meanfield_pde.fokker_planck.refinement import Refinement
from meanfield_pde.fokker_planck.runaway import runaway_message
from meanfield_pde.fokker_planck.start import require_density
from meanfield_pde.fokker_planck.stops import OverBudget, Stopped
from meanfield_pde.model.checks import positive_number, refusal, require_problem
from meanfield_pde.model.limits import check_result_size
from meanfield_pde.model.output import output_edges, output_times
from meanfield_pde.model.problem import Problem
from meanfield_pde.results.continuation import require_later
from meanfield_pde.results.layout import recipe, require_result
from meanfield_pde.theory.coefficients import MeanField

MAX_ESTIMATES = 3

# The errors that no resolution mends.
_INHERITED = "start's own error shows here: solve that part with a smaller tol, on these bins"
_SHARP_START = "the bins cut obliquely through the start's sharp edges"


def solve(
    problem: Problem,
    times: ArrayLike | None = None,
    *,
    bins: ArrayLike | None = None,
    tol: float = 1e-3,
    start: xr.Dataset | None = None,
    max_work: float = 1e10,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Solve the Fokker–Planck equation for the joint density of up to three estimates.

    Parameters
    ----------
    problem : Problem
    times : (time,) array_like, optional
        Increasing, from 0. By default those of the problem's [output] table.
    bins : (bin + 1,) array_like or int, optional
        The edges of the output bins, or their count. They play no part in the solver's grids.
    tol : float
        At every time, Σ_a w_a Σ_bins |mass − true mass| and the error of each entry of Q and R
        are at most this, or a warning says otherwise.
    start : Dataset, optional
        An earlier result, from whose last time `problem` goes on. Times stay absolute.
    max_work : float
        The most cell updates to spend; the default is a few minutes' worth.
    workers : int, optional
        Threads, over the atoms of a large problem. They do not change the numbers.
    progress : bool
        Whether long work shows a bar on a terminal.

    Returns
    -------
    Dataset
        `density` (time, atom, x1 … xk), `marginal` (time, estimate, atom, x), `outside_mass`
        (time, atom), `Q` (time, estimate, source), `R` and `second_moment` (time, estimate,
        partner), `Q_path` and `R_path` along a dense `path_time`, `error` (time), `runaway` (time,
        estimate), and the `cells` and `steps` of the finest run.

    Raises
    ------
    InputError
        Before any work.
    RunError
        On a NaN, Ctrl-C, or a limit that comes before the last time. `partial` holds the best
        result so far.

    Warns
    -----
    AccuracyWarning
        If `error` is above `tol`.
    RunawayWarning
        If an estimate's norm is escaping into its tails at the last time.
    """
    problem = require_problem(problem)
    if problem.k > MAX_ESTIMATES:
        raise InputError(
            f"initial.overlap has {problem.k} rows, and solve takes at most {MAX_ESTIMATES} "
            "estimates: use solve_overlap for Q without a penalty, or simulate."
        )
    settings: dict[str, Any] = {
        "times": (times := output_times(problem, times)),
        "bins": (edges := output_edges(problem, bins)),
        "tol": (tol := positive_number("tol", tol)),
        "max_work": (max_work := positive_number("max_work", max_work)),
    }
    if tol >= 1:
        raise refusal("tol", tol, "give a number below 1, such as 1e-3")
    check_result_size(problem, times=len(times), bins=len(edges) - 1)
    checkpoint = None
    if start is None:
        require_density(problem)
    else:
        checkpoint = Checkpoint.read(require_result(start, "solve", "start"), problem)
        require_later(times, checkpoint.state.time)
        settings["start"] = recipe(start)

    cause = _INHERITED if checkpoint else _SHARP_START
    with Team(worker_count(workers)) as team, progress_bar("solve", 1, progress) as bar:
        refinement = Refinement(
            MeanField(problem),
            times,
            np.concatenate([[-np.inf], edges, [np.inf]]),
            Budget(max_work, problem.k),
            team,
            lambda done: bar.update(done - bar.n),
        )
        try:
            refinement.refine(tol, checkpoint)
        except KeyboardInterrupt:
            raise Interrupted("solve was interrupted.", as_dataset(refinement, settings)) from None
        except Stopped as stop:
            if not (isinstance(stop, OverBudget) and refinement.has_all_times):
                partial = as_dataset(refinement, settings)
                raise RunError(f"solve stopped because {stop}.", partial) from None
            cause = str(stop)
    result = as_dataset(refinement, settings)
    assert result is not None
    _warn(result, tol, cause)
    return result


def _warn(result: xr.Dataset, tol: float, cause: str) -> None:
    if (error := result.error.to_numpy()).max() > tol:
        reached = "an unknown error" if np.isinf(error.max()) else f"an error of {error.max():.1e}"
        time = result.time.to_numpy()[error.argmax()]
        message = f"solve reached {reached} at t = {time:g}, not tol = {tol:g}, because {cause}."
        warnings.warn(message, AccuracyWarning, stacklevel=3)
    for estimate in np.flatnonzero(result.runaway.to_numpy()[-1]):
        message = runaway_message(int(estimate) + 1, result.time.to_numpy()[-1])
        warnings.warn(message, RunawayWarning, stacklevel=3)
