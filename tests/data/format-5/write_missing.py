"""Write a small result for each new form of problem that has no file here yet. None is changed.

Run it from the repository's root, with the package installed.
"""

import lzma
import tempfile
from pathlib import Path

import numpy as np

import meanfield_pde as mf

TIMES, KEYWORDS = [0, 20], {"bins": np.linspace(-6, 6, 13), "tol": 0.01}
FORMULAS = mf.Problem(
    tau="0.04 / (1 + t/50)",
    score="a*x - x^3",
    sources=[{"beta": 0.0}],
    prior={"sparsity": [0.25]},
    regularizer={"formula": "sign(x) * max(0, 1 - abs(x)/δ)", "strength": "0.5 * (t >= 5)"},
    parameters={"a": 1, "δ": 0.8},
    initial={"overlap": [[0.8]]},
)
TABLE = FORMULAS.replace(regularizer={"points": [0, 0.5, 0.5, 1], "values": [0.4, 0.4, 0.2, 0]})
DENSE = FORMULAS.replace(score="-x^3", prior={"kind": "gaussian"})

CALLS = {
    "formulas": lambda: mf.solve(FORMULAS, TIMES, **KEYWORDS),
    "optimize": lambda: mf.optimize(TABLE, TIMES, over={"parameters.a": (0, 4)}, **KEYWORDS),
    "information_limit": lambda: mf.information_limit(DENSE, TIMES),
}

if __name__ == "__main__":
    for name, call in CALLS.items():
        file = Path(__file__).with_name(f"{name}.nc.xz")
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder:
                mf.save(call(), whole := Path(folder) / "result.nc")
                file.write_bytes(lzma.compress(whole.read_bytes()))
            print(f"Wrote {file.name}")
