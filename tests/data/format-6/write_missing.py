"""Write a small result for each new form of problem that has no file here yet. None is changed.

Run it from the repository's root, with the package installed.
"""

import lzma
import tempfile
from pathlib import Path

import numpy as np

import meanfield_pde as mf

BINS = np.linspace(-5, 5, 11)
KEYWORDS = {"bins": BINS, "tol": 0.01}
CUMULATIVE = mf.Problem(
    tau=1.0,
    rule={"kind": "logistic", "gain": 3.0},
    prior={"sparsity": [0.25]},
    regularizer={"kind": "l1", "strength": 0.05, "cumulative": True},
)
COMMITTEE = mf.Problem(
    tau=0.5,
    rule={"kind": "committee", "noise": 0.1},
    prior={"sparsity": [0.25]},
    initial={"overlap": [[0.3], [0.1]]},
)
FORMULA = mf.Problem(tau=0.5, rule={"formula": ["c1 + 0.5*noise - v1"]}, prior={"sparsity": [0.1]})

CALLS = {
    "cumulative": lambda: mf.solve(CUMULATIVE, [0, 2], **KEYWORDS),
    "cumulative-runs": lambda: mf.simulate(CUMULATIVE, [0, 2], n=200, runs=2, seed=1, bins=BINS),
    "committee": lambda: mf.solve_overlap(COMMITTEE, [0, 2]),
    "formula": lambda: mf.solve(FORMULA, [0, 2], **KEYWORDS),
}

if __name__ == "__main__":
    for name, call in CALLS.items():
        file = Path(__file__).with_name(f"{name}.nc.xz")
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder:
                mf.save(call(), whole := Path(folder) / "result.nc")
                file.write_bytes(lzma.compress(whole.read_bytes()))
            print(f"Wrote {file.name}")
