"""`simulate`: the literal algorithm, as a chain for each run."""

import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Integers
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.driver import drive
from meanfield_pde.sgd.experiment import Experiment, checked_experiment
from meanfield_pde.sgd.full import FullChain, TiledComponents
from meanfield_pde.sgd.reduced import ReducedChain
from meanfield_pde.sgd.rule import Algorithm
from meanfield_pde.sgd.runs import ChainRuns
from meanfield_pde.sgd.sample_chain import SampleChain
from meanfield_pde.sgd.sample_plan import split_samples
from meanfield_pde.sgd.sample_runs import SampleRuns
from meanfield_pde.sgd.samples import as_samples

Full = TypeVar("Full", bound=FullChain)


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
    data: ArrayLike | str | os.PathLike[str] | None = None,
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
        Given estimates or `data` fix it.
    runs : int, optional
        Independent runs, 8 by default, or 1 with `data`. They share U and nothing else.
    seed : int
        Fixes every run, whatever `workers`, `times` and the number of other runs.
    method : {"full", "reduced"}
        "reduced" follows Q alone, exactly in law, at a cost a step that is free of n. It takes
        no penalty and gives no density.
    start : Dataset, optional
        An earlier result, whose runs go on from its last time under `problem`. Times stay
        absolute, n and `runs` are its own, and so are the bins by default.
    data : (sample, n) array_like or path, optional
        Samples to take in order, in place of drawn ones. A .npy file is mapped, and never read
        whole. Each run has an equal stretch of them. If `start` ran on samples, they must be
        given again, and go on where it stopped. Q is measured against U, so give their components
        as the prior's matrix.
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
        Before any work, also if `data` would run out.
    RunError
        On a NaN or Ctrl-C. Its `partial` holds the times that every run had passed, and last the
        time that they had reached. It can be continued from there.

    Warns
    -----
    InputWarning
        After some seconds, with the time that the work will take if that is over half an hour.
        Before any work, if `data` are plainly not white, or lack the problem's sources along U.
    """
    samples = None if data is None else as_samples(data)
    experiment = checked_experiment(
        "simulate",
        problem,
        times,
        bins=bins,
        n=n,
        runs=runs,
        seed=seed,
        method=method,
        start=start,
        workers=workers,
        data_shape=samples.Y.shape if samples else None,
    )
    split, workers = split_samples(experiment, samples), experiment.workers

    def on_drawn(logged_steps: Integers, stops: list[int]) -> ChainRuns:
        is_full = experiment.components is not None
        chains = _full_chains(experiment, FullChain) if is_full else _reduced_chains(experiment)
        return ChainRuns(chains, logged_steps, stops, workers)

    if split is None:
        return drive(experiment, on_drawn, progress)

    def on_given(logged_steps: Integers, stops: list[int]) -> SampleRuns:
        chains = _full_chains(experiment, partial(SampleChain, split))
        return SampleRuns(split, chains, logged_steps, stops, workers)

    return drive(experiment, on_given, progress, lambda result, runs: runs.with_record(result))


def _reduced_chains(experiment: Experiment) -> list[ReducedChain]:
    settings, step = experiment.settings, experiment.first_step
    algorithm = Algorithm(experiment.problem, settings["n"], experiment.schedules)
    return [
        ReducedChain(algorithm, experiment.first_overlap(run), settings["seed"], run, step)
        for run in range(settings["runs"])
    ]


def _full_chains(experiment: Experiment, chain: Callable[..., Full]) -> list[Full]:
    assert experiment.components is not None
    settings, step, U = experiment.settings, experiment.first_step, experiment.components.U
    algorithm = Algorithm(experiment.problem, settings["n"], experiment.schedules)
    tiles = TiledComponents.of(U)
    return [
        chain(algorithm, U, tiles, experiment.first_estimates(run), settings["seed"], run, step)
        for run in range(settings["runs"])
    ]
