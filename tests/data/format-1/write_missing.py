"""Write a small result of each kind that has no file here yet. An existing file is never changed.

Run it from the repository's root when a new kind of result is added.
"""

from functools import cache
from pathlib import Path

import numpy as np

import meanfield_pde as mf

BINS = np.linspace(-4, 4, 9)
ONE = mf.Problem(
    tau=0.01,
    score="-x^3",
    sources=[{"beta": 1}],
    prior={"matrix": np.tile([1.0, 0.0], 25)},
    initial={"overlap": 0.6},
)
TWO = ONE.replace(
    sources=[{"beta": 1}, {"beta": 0}],
    prior={"sparsity": [0.5, 0.3]},
    initial={"overlap": [[0.6, 0], [0, 0.6]]},
)

CALLS = {
    "solve": cache(lambda: mf.solve(ONE, [0, 10], bins=BINS)),
    "simulate": cache(lambda: mf.simulate(ONE, [0, 10], bins=BINS, runs=8, seed=0)),
    "compare": lambda: mf.compare(CALLS["solve"](), CALLS["simulate"]()),
    "recovery": lambda: mf.recovery(mf.solve(ONE, [0, 10]), thresholds=[1, 2], near_zero=1),
    "solve_overlap": lambda: mf.solve_overlap(TWO, [0, 200]),
    "learnability": lambda: mf.learnability(TWO),
    "competition": lambda: mf.competition(TWO),
    "staircase": lambda: mf.staircase(TWO, [0.01, 0.1]),
    "phase_portrait": lambda: mf.phase_portrait(TWO, [0, 200], points=3),
    "steady_states": lambda: mf.steady_states(ONE, bins=BINS),
    "sweep": lambda: mf.sweep(mf.learnability, ONE, {"sources.0.beta": [0, 1]}, workers=1),
}

if __name__ == "__main__":
    for kind, call in CALLS.items():
        file = Path(__file__).with_name(f"{kind}.nc")
        if not file.exists():
            mf.save(call(), file)
            print(f"Wrote {file.name}")
