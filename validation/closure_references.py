"""What the closures are judged by, kept on disk under a digest of the problem and the settings."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import meanfield_pde as mf
from meanfield_pde._support.files import replacing
from meanfield_pde.density.solver import Solver
from validation.coupled_problems import SCORES
from validation.reference.particles import particles
from validation.reference.solution import Array, Marginals

CACHE = Path(__file__).parent / "output" / "closures"

Reference = dict[str, Array]  # the fields of `Marginals`, and what its maker adds


def axes(problem: mf.Problem) -> tuple[Array, Array]:
    """The times and the edges of its [output] table."""
    output = problem.to_dict()["output"]
    return np.array(output["times"], float), np.linspace(*output["limits"], output["bins"] + 1)


def marginals_of(reference: Reference) -> Marginals:
    return Marginals(*(reference[name] for name in Marginals._fields))


def by_particles(problem: mf.Problem, cache: Path = CACHE) -> Reference:
    """Adds `sampling` and `stepping`. The steps resolve the learning, and the cusp's relaxation."""
    (times, edges), gain = axes(problem), SCORES[problem.to_dict()["score"]][2]
    dt = min(0.02 / (problem.tau * gain), 0.08 / problem.regularizer.strength**2)
    steps = int(min(times[-1] / dt, 800))
    settings = {"count": int(min(1e6, 4e8 / steps)), "steps": steps}

    def compute() -> Reference:
        solution, sampling, stepping = particles(problem, times, edges, **settings)
        return solution._asdict() | {"sampling": sampling, "stepping": stepping}

    return cached(cache, "particles", problem, settings, compute)


def by_joint(problem: mf.Problem, tol: float, max_work: float, cache: Path = CACHE) -> Reference:
    """Return the joint method's solution at this `tol`, or as near as `max_work` allows."""
    settings = {"tol": tol, "max_work": max_work}

    def compute() -> Reference:
        with warnings.catch_warnings(action="ignore"):  # `error` says what was reached
            return _of_joint(mf.solve(problem, **settings, workers=1, progress=False))

    return cached(cache, "joint", problem, settings, compute)


def by_one_joint_run(problem: mf.Problem, resolution: float, cache: Path = CACHE) -> Reference:
    """Return one run of the joint method. Its cost is foreseeable, and its `error` infinite."""

    def compute() -> Reference:
        times, edges = axes(problem)
        solver = Solver(problem, edges, None, workers=1, progress=False, end=times[-1])
        return _of_joint(solver.run_once(times, resolution, solver.equation.schedules))

    return cached(cache, "joint", problem, {"resolution": resolution}, compute)


def _of_joint(result: xr.Dataset) -> Reference:
    """Return its `Marginals`, `error`, `outside`, and `pair_mass` (time, pair, atom, bin, bin)."""
    mass = result.density.values * np.diff(result.edge)[0] ** result.sizes["estimate"]
    along = set(range(2, mass.ndim))
    # Without the mass that lies beyond the bins along a third axis.
    pairs = [mass.sum(tuple(along - set(pair))) for pair in combinations(sorted(along), 2)]
    added = {"error": result.error.values, "pair_mass": np.stack(pairs, 1).astype("f4")}
    return Marginals.of(result)._asdict() | added | {"outside": result.outside_mass.values}


def cached(
    cache: Path,
    maker: str,
    problem: mf.Problem,
    settings: dict[str, Any],
    compute: Callable[[], Reference],
) -> Reference:
    key = json.dumps([problem.to_dict(), settings], sort_keys=True)
    path = cache / f"{maker}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"
    if not path.exists():
        began = time.process_time()
        arrays = compute()
        cache.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.savez_compressed(file, **arrays, key=key, seconds=time.process_time() - began)
    with np.load(path) as file:
        return dict(file)
