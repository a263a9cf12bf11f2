"""How the files beside this one were written, by release 0.1.0 (commit 3a0d0b2).

They record that release, so an existing file is never changed.
"""

from pathlib import Path

import meanfield_pde as mf
from tests.release import surface
from validation.reference.solution import STORED

FOLDER = Path(__file__).parent


def stages():
    problem = mf.load_problem(STORED / "sparse-l1.toml")
    first = mf.solve(surface.ONE, [10], bins=8)
    second = mf.solve(surface.ONE.replace(tau=0.02), [20], bins=8, start=first)
    return {
        "solve": mf.solve(problem, [100], bins=8),
        "third-stage": mf.solve(surface.ONE.replace(tau=0.01), [30], bins=8, start=second),
        "simulate": mf.simulate(problem, [1], bins=8, n=100, runs=2, seed=3),
    }


def on_32_atoms():
    problem = mf.load_problem(STORED / "priors" / "one-slab.toml")
    problem = problem.replace({"initial.overlap": 0.995, "prior.sparsity": [0.5]})
    return {
        "reduced-solve": mf.solve(problem, [0.5], bins=100, tol=0.01),
        "reduced-simulate": mf.simulate(problem, [0.5], bins=8, n=1500, runs=1),
    }


if __name__ == "__main__":
    if not (FOLDER / "reduced-solve.nc").exists():
        for name, result in on_32_atoms().items():
            mf.save(result, FOLDER / f"{name}.nc")
    if not (FOLDER / "solve.nc").exists():
        for name, result in stages().items():
            mf.save(result, FOLDER / f"{name}.nc")
