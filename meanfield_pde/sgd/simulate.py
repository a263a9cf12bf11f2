"""`simulate`: the literal algorithm, as a chain for each run."""

import os
from functools import partial
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Integers
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, require_problem, rule_name
from meanfield_pde.sgd.driver import drive
from meanfield_pde.sgd.experiment import Experiment, checked_experiment
from meanfield_pde.sgd.full import FullChain, TiledComponents
from meanfield_pde.sgd.reduced import ReducedChain
from meanfield_pde.sgd.rules.rule import rule_of
from meanfield_pde.sgd.runs import ChainRuns
from meanfield_pde.sgd.sample_runs import SampleChain, SampleRuns, split_samples
from meanfield_pde.sgd.samples import SampleSplit, as_samples
from meanfield_pde.sgd.update import Update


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
    """Run the problem's SGD in dimension n, where time t is step n t.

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
        "reduced" follows the moments alone, exactly in law, at a cost a step that is free of n.
        It takes no penalty and gives no density.
    start : Dataset, optional
        An earlier result, whose runs go on from its last time under `problem`. Times stay
        absolute, and it fixes n and `runs`, and the bins by default. Or one branch of
        `steady_states`, from which X is drawn at t = 0: of one estimate, or without a penalty.
        A cumulative penalty keeps its Z and θ if `start` had one, and else has Z = X and θ = 0.
    data : (sample, n) array_like or path, optional
        Samples to take in order, in place of drawn ones. A .npy file is mapped, and never read
        whole. Each run has an equal stretch of them. If `start` ran on samples, they must be
        given again, and go on where it stopped. Q is measured against U, so give their components
        as the prior's matrix. They have no labels, so a `rule` cannot take them.
    workers : int, optional
        Threads, over the runs. By default one for each core.
    progress : bool
        Whether long work shows a bar.

    Returns
    -------
    Dataset
        `Q` (run, time, estimate, source), `R` and `second_moment` (run, time, estimate,
        partner), and `Q_path`, `R_path`, `tau_path` and `strength_path` along a dense `path_time`.
        With no orthogonalization there is `second_moment_path` too. The full chain adds `density`
        (time, atom, x1 … xk) for k ≤ 3, `marginal` and `outside_mass`, which pool the runs, and
        the last X as `state_estimates` (run, estimate, row). Under a cumulative penalty the exact
        zeros are in `zero_mass` (time, estimate, atom), and in none of the histograms.

    Raises
    ------
    InputError
        Before any work, also if `data` would run out.
    RunError
        On a NaN, a divergence or Ctrl-C. Its `partial` holds the times that every run had passed,
        and last the time that they had reached. It can be continued from there.

    Warns
    -----
    InputWarning
        After some seconds, with the time that the work will take if that is over half an hour.
        Before any work, if `data` are plainly not white, or lack the problem's sources along U.
    """
    if data is not None and rule_of(require_problem(problem)).needs_labels:
        raise InputError(
            f"{rule_name(problem)} needs a label for each sample, and data has none: "
            "leave data out, or run your loop and give its snapshots to from_estimates."
        )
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

    def begin(logged_steps: Integers, stops: list[int]) -> ChainRuns:
        together = SampleRuns if split else ChainRuns
        return together(_chains(experiment, split), logged_steps, stops, workers)

    def finish(result: xr.Dataset, together: ChainRuns) -> xr.Dataset:
        return together.with_record(result) if isinstance(together, SampleRuns) else result

    return drive(experiment, begin, progress, finish)


def _chains(experiment: Experiment, split: SampleSplit | None = None) -> list[Any]:
    """Return each run's chain at its start, on drawn samples or on the `split` of the user's."""
    settings, first = experiment.settings, experiment.first_step
    update = Update(experiment.problem, settings["n"], experiment.schedules)
    seed, runs = settings["seed"], range(settings["runs"])
    if experiment.components is None:
        Q, S = experiment.first_overlap, experiment.first_second_moment
        return [ReducedChain(update, Q(run), S(run), seed, run, first) for run in runs]
    U, X = experiment.components.U, experiment.first_estimates
    chain, tiles = partial(SampleChain, split) if split else FullChain, TiledComponents.of(U)
    chains = [chain(update, U, tiles, X(run), seed, run, first) for run in runs]
    if experiment.earlier and (sums := experiment.earlier.sums):
        for each, Z in zip(chains, sums.Z, strict=True):
            each.resume(sums._replace(Z=Z))
    return chains
