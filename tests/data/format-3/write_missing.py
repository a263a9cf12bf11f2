"""Write a small result of regression for each call that has no file here yet. None is changed.

Run it from the repository's root, with the package installed. The files are compressed, since
most of a small netCDF file is padding.
"""

import lzma
import tempfile
from pathlib import Path

import numpy as np

import meanfield_pde as mf

TIMES, BINS = [0, 2], np.linspace(-4, 4, 9)
LASSO = mf.load_problem(Path(__file__).parents[3] / "examples" / "lasso.toml")
SMALL = LASSO.replace({"prior.max_atoms": 4})

CALLS = {
    "solve": lambda: mf.solve(SMALL, TIMES, bins=BINS, tol=0.03),
    "solve_overlap": lambda: mf.solve_overlap(SMALL.replace(regularizer=None), TIMES),
    "simulate": lambda: mf.simulate(SMALL, TIMES, bins=BINS, n=40, runs=2, seed=3),
}

if __name__ == "__main__":
    for name, call in CALLS.items():
        file = Path(__file__).with_name(f"{name}.nc.xz")
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder:
                mf.save(call(), plain := Path(folder) / "result.nc")
                file.write_bytes(lzma.compress(plain.read_bytes()))
            print(f"Wrote {file.name}")
