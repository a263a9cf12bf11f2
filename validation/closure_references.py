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

import meanfield_pde as mf
from meanfield_pde._support.atomic_write import replacing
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


def by_joint(problem: mf.Problem, tol: float, cache: Path = CACHE) -> Reference:
    """Of three estimates. Adds `error`, and `pair_mass` (time, pair, atom, bin, bin)."""

    def compute() -> Reference:
        with warnings.catch_warnings(action="ignore"):  # `error` says what was reached
            result = mf.solve(problem, tol=tol, workers=1, progress=False)
        mass = result.density.values * np.diff(result.edge)[0] ** 3
        # Without the mass that lies beyond the bins along the third axis.
        pairs = [mass.sum(5 - i - j) for i, j in combinations(range(3), 2)]
        added = {"error": result.error.values, "pair_mass": np.stack(pairs, 1).astype("f4")}
        return Marginals.of(result)._asdict() | added | {"outside": result.outside_mass.values}

    return cached(cache, "joint", problem, {"tol": tol}, compute)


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
