"""`simulate`: check the input, run the chains, and keep what they reach."""

from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.checks import one_of, refusal, whole_number
from meanfield_pde._support.cores import worker_count
from meanfield_pde._support.interrupts import interruptible, poll
from meanfield_pde._support.jit import compiling
from meanfield_pde._support.limits import require_memory
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.errors import InputError, InputWarning, RunError
from meanfield_pde.model.problem import Problem, require_problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.chain import COMPONENTS, START, Chain, NotFinite, stream
from meanfield_pde.sgd.checkpoint import EarlierRuns, read_earlier_runs
from meanfield_pde.sgd.components import Components, components, initial_estimates
from meanfield_pde.sgd.full import FullChain, TiledComponents
from meanfield_pde.sgd.histograms import MAX_JOINT_ESTIMATES
from meanfield_pde.sgd.recording import Recording, path_axis
from meanfield_pde.sgd.reduced import ReducedChain
from meanfield_pde.sgd.rule import Algorithm
from meanfield_pde.sgd.runs import Runs
from meanfield_pde.sgd.stepwise import nearest_steps, schedules_until
from meanfield_pde.storage.axes import check_result_size, output_edges, output_times
from meanfield_pde.storage.continuation import as_started, continued_bins, require_later
from meanfield_pde.storage.layout import require_result

DEFAULT_N, DEFAULT_RUNS = 2000, 8
MAX_STEPS = 10**15


def simulate(
    problem: Problem,
    times: ArrayLike | None = None,
    *,
    bins: ArrayLike | None = None,
    n: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    method: str = "full",
    start: xr.Dataset | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run online ICA by SGD in dimension n, where time t is step n t.

    Parameters
    ----------
    problem : Problem
        The step from s to s + 1 takes τ and λ at t = s/n, and a jump in them comes at the nearest
        step. Its `noise` belongs to the theory, and changes nothing here.
    times : (time,) array_like, optional
        Each is met at the nearest step. By default those of the problem's [output] table.
    bins : (bin + 1,) array_like or int, optional
        The edges of the histograms, or their count. The default is that of `solve`.
    n : int, optional
        The dimension: 2000, or the rows of a prior that came from a matrix. With as many rows,
        SGD runs on that matrix itself. Otherwise U is a stratified sample of the prior.
    runs : int, optional
        Independent runs, 8 by default. They share the components and nothing else.
    seed : int
        Fixes every run, whatever `workers`, `times` and the number of other runs.
    method : {"full", "reduced"}
        "reduced" follows Q alone, exactly in law, at a cost a step that is free of n. It takes
        no penalty and gives no density.
    start : Dataset, optional
        An earlier result, whose runs go on from its last time under `problem`. Times stay
        absolute, n and `runs` are its own, and so are the bins by default.
    workers : int, optional
        Threads, over the runs. By default one for each core.
    progress : bool
        Whether long work shows a bar.

    Returns
    -------
    Dataset
        `Q` (run, time, estimate, source), `R` and `second_moment` (run, time, estimate,
        partner), and `Q_path`, `R_path`, `tau_path` and `strength_path` along a dense `path_time`.
        The full chain adds `density` (time, atom, x1 … xk) for k ≤ 3, `marginal` and
        `outside_mass`, which pool the runs, and the last X as `state_estimates` (run, estimate,
        row).

    Raises
    ------
    InputError
        Before any work.
    RunError
        On a NaN or Ctrl-C. Its `partial` holds the times that every run had passed.

    Warns
    -----
    InputWarning
        After some seconds, with the time that the work will take if that is over half an hour.
    """
    if not compiling():
        raise InputError("simulate has no form in plain Python: unset NUMBA_DISABLE_JIT.")
    problem = require_problem(problem)
    method = one_of("method", method, ("full", "reduced"))
    if method == "reduced" and problem.regularizer is not None:
        remedy = (
            "Q is a chain of its own only without a penalty. Use 'full', or drop the regularizer"
        )
        raise refusal("method", method, remedy)
    if start is not None and method == "full":
        problem = as_started(problem, require_result(start, "simulate", "start"))
    earlier = None if start is None else read_earlier_runs(start, problem, method)
    n, runs = _sizes(problem, n, runs, earlier)
    settings: dict[str, Any] = {
        "times": output_times(problem, times),
        "n": n,
        "runs": runs,
        "seed": whole_number("seed", seed, 0),
        "method": method,
    }
    if method == "full":
        bins = bins if start is None else continued_bins(start, problem, bins)
        settings["bins"] = output_edges(problem, bins)
    if earlier:
        settings["start"] = earlier.record
    first, workers = earlier.time if earlier else 0.0, worker_count(workers)
    _check_times(settings["times"], first, n)
    schedules = schedules_until(problem, settings["times"][-1])
    _check_memory(problem, schedules, settings, first)

    rows = None
    if method == "full":
        rng = stream(settings["seed"], 0, COMPONENTS)
        rows = earlier.components if earlier else components(problem.prior, n, rng)
    recording = Recording(problem, schedules, settings, first, rows)
    stops = nearest_steps(settings["times"], n).tolist()
    together: Runs | None = None
    with interruptible("simulate", lambda: recording.result(together) if together else None):
        chains = _chains(Algorithm(problem, n, schedules), settings, rows, earlier)
        together = Runs(chains, recording.logged_steps, stops, workers)
        return _run(together, recording, stops, progress)


def _sizes(problem: Problem, n: Any, runs: Any, earlier: EarlierRuns | None) -> tuple[int, int]:
    matrix = problem.prior.matrix
    usual = (DEFAULT_N if matrix is None else len(matrix)), DEFAULT_RUNS
    if earlier:
        usual = earlier.n, len(earlier.Q)
    n = usual[0] if n is None else whole_number("n", n, 1, MAX_STEPS)
    runs = usual[1] if runs is None else whole_number("runs", runs, 1, MAX_STEPS)
    for name, value, kept in zip(("n", "runs"), (n, runs), usual, strict=True):
        if earlier and value != kept:
            raise refusal(name, value, f"start has {name} = {kept}, so leave {name} out")
    if n < (least := problem.p + problem.k):
        raise refusal("n", n, f"the components and the estimates need n ≥ p + k = {least}")
    return n, runs


def _check_times(times: Any, first: float, n: int) -> None:
    require_later(times, first)
    if times[-1] > MAX_STEPS / n:
        raise InputError(
            f"times reach {times[-1]:g} with n = {n}, which is over {MAX_STEPS:.0e} steps: "
            "stop earlier, or lower n."
        )


def _check_memory(
    problem: Problem, schedules: Schedules, settings: dict[str, Any], first: float
) -> None:
    k, p, n, runs = problem.k, problem.p, settings["n"], settings["runs"]
    times = len(settings["times"])
    path = len(path_axis(problem, schedules, first, settings["times"][-1]))
    numbers = runs * (2 * (times + path) * k * (p + 2 * k) + 1000)
    numbers += sum(len(schedule.times) for schedule in schedules) * (10 * k + 10)  # their pieces
    if "bins" in settings:
        bins = len(settings["bins"]) - 1
        check_result_size(problem, times=times, bins=bins, joint=k <= MAX_JOINT_ESTIMATES)
        numbers += runs * times * k * len(problem.prior.weights) * bins  # each run's counts
        numbers += n * (runs * (6 * k + 2) + 4 * p + 6 * k)  # the chains, U, and work on one run
    what = f"A simulation with n = {n:,}, runs = {runs:,} and {times:,} times"
    require_memory(8 * numbers, what, "lower n or runs, or ask for fewer times")


def _chains(
    algorithm: Algorithm,
    settings: dict[str, Any],
    rows: Components | None,
    earlier: EarlierRuns | None,
) -> list[Chain]:
    problem, seed, runs = algorithm.problem, settings["seed"], range(settings["runs"])
    step = round(earlier.time * algorithm.n) if earlier else 0
    if rows is None:
        Q = earlier.Q if earlier else [problem.initial.overlap] * len(runs)
        return [ReducedChain(algorithm, Q[run], seed, run, step) for run in runs]
    tiles, chains = TiledComponents.of(rows.U), list[Chain]()
    for run in runs:
        if earlier and earlier.X is not None:
            X = earlier.X[run]
        else:
            X = initial_estimates(problem.initial, rows.U, stream(seed, run, START))
        chains.append(FullChain(algorithm, rows.U, tiles, X, seed, run, step))
    return chains


def _run(together: Runs, recording: Recording, steps: list[int], progress: bool) -> xr.Dataset:
    first = together.chains[0].step

    def report(reached: float) -> None:
        poll()
        bar.update(reached - first - bar.n)

    try:
        with progress_bar("simulate", steps[-1] - first, progress) as bar:
            for step in steps:
                together.advance(step, report)
                recording.enter(together)
    except InputWarning:  # the forecast, where warnings are errors
        raise
    except NotFinite as error:
        raise RunError(str(error), recording.result(together)) from None
    except Exception as error:  # from a user's function, or for want of memory
        raise RunError(f"The simulation failed: {error!r}.", recording.result(together)) from error
    result = recording.result(together)
    assert result is not None
    return result
