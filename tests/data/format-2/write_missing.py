"""Write a small result of each new kind that has no file here yet. No file is ever changed.

Run it from the repository's root, with the package installed. The files are compressed, since
most of a small netCDF file is padding.
"""

import lzma
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import meanfield_pde as mf

TIMES, BINS = [0, 2], np.linspace(-4, 4, 9)
ONE = mf.Problem(
    tau=0.04,
    score="-x^3",
    sources=[{"beta": 1}],
    prior={"sparsity": [0.5]},
    initial={"overlap": 0.6},
)
L1 = ONE.replace(regularizer={"kind": "l1", "strength": 0.2})
TWO = L1.replace(
    sources=[{"beta": 1}, {"beta": 0}],
    prior={"sparsity": [0.5, 0.5]},
    initial={"overlap": [[0.6, 0.3], [0.2, 0.6]]},
)
SLAB = L1.replace(
    prior={"kind": "gaussian", "sparsity": [0.5], "supports": "independent", "max_atoms": 4}
)
RULES = ONE.replace(
    tau={"times": [0, 1], "values": [0.04, 0.02], "interpolation": "step"},
    score="x",
    sources=[{"kind": "gaussian", "variance": 3}],
    regularizer={"kind": "nonnegative", "strength": {"times": [0, 2], "values": [0, 0.2]}},
    gradient="tangent",
)
RUNS = {"bins": BINS, "n": 40, "runs": 2}
SAMPLES = np.random.default_rng(0).standard_normal((200, 20))
ON_SAMPLES = ONE.replace(sources=[{"kind": "gaussian"}])


def solved(problem, times=TIMES, **keywords):
    return mf.solve(problem, times, bins=BINS, tol=0.03, **keywords)


def joined():
    stages = [solved(ONE)]
    for time, tau in (3, 0.02), (4, 0.01):
        stages.append(solved(ONE.replace(tau=tau), [time], start=stages[-1]))
    return mf.join(stages)


def from_estimates():
    first = mf.simulate(ONE, [0], **RUNS)
    stages = first, mf.simulate(ONE, [2], start=first)
    X = np.stack([stage.state_estimates for stage in stages], axis=1)
    return mf.from_estimates(ONE, X, first.state_components.values, TIMES, bins=BINS)


CALLS = {
    "schedules": lambda: solved(RULES),
    "continuous-prior": lambda: solved(SLAB),
    "pairs": lambda: solved(TWO.replace(tau=[0.04, 0.02]), method="pairs"),
    "marginals": lambda: solved(TWO, method="marginals"),
    "joined": joined,
    "optimize": lambda: mf.optimize(ONE, TIMES, over={"tau": (0.01, 0.2)}, knots=2),
    "fluctuations": lambda: mf.fluctuations(ONE, TIMES, n=1000),
    "ensemble": cache(lambda: mf.ensemble(ONE, TIMES, **RUNS)),
    "from_estimates": from_estimates,
    "random-start": lambda: mf.simulate(ONE.replace(initial={"random": 1}), TIMES, **RUNS),
    "given-start": lambda: mf.simulate(
        ONE.replace(initial={"estimates": [[1, 1, 1, -1] * 10]}), TIMES, **RUNS
    ),
    "samples": lambda: mf.simulate(ON_SAMPLES, TIMES, bins=BINS, data=SAMPLES),
    "chance-of-recovery": lambda: mf.recovery(CALLS["ensemble"]()[["Q", "Q_path"]], overlap=0.5),
    "sweep-over-n": lambda: mf.sweep(
        mf.simulate, ONE, {"n": [20, 40]}, keep=["Q"], times=TIMES, runs=2, workers=1
    ),
    "competition-under-l1": lambda: mf.competition(L1, tol=0.03),
}

if __name__ == "__main__":
    for name, call in CALLS.items():
        file = Path(__file__).with_name(f"{name}.nc.xz")
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder:
                mf.save(call(), plain := Path(folder) / "result.nc")
                file.write_bytes(lzma.compress(plain.read_bytes()))
            print(f"Wrote {file.name}")
