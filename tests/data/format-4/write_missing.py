"""Write a small result for each call on the law that has no file here yet. None is changed.

Run it from the repository's root, with the package installed.
"""

import lzma
import tempfile
from pathlib import Path

import numpy as np

import meanfield_pde as mf

TIMES, KEYWORDS = [0, 20], {"bins": np.linspace(-6, 6, 13), "tol": 0.01}
PLAIN = mf.Problem(
    tau=0.02,
    score="-x^3",
    sources=[{"beta": 0.0}],
    prior={"kind": "gaussian", "max_atoms": 4},
    initial={"overlap": [[0.8]]},
)
ON_ATOMS = PLAIN.replace(prior={"atoms": [[0.0], [2.0]], "weights": [0.75, 0.25]})
L1 = ON_ATOMS.replace(regularizer={"kind": "l1", "strength": 0.15})
OWN_PHI = ON_ATOMS.replace(regularizer={"function": np.sign, "strength": 0.15, "kinks": [0]})


def plain():
    return mf.solve(PLAIN, TIMES, **KEYWORDS)


def steady():
    return mf.steady_states(L1, **KEYWORDS)


CALLS = {
    "solve": plain,
    "own-phi": lambda: mf.solve(OWN_PHI, TIMES, **KEYWORDS),
    "steady_states": steady,
    "from-a-branch": lambda: mf.solve(L1, TIMES, start=steady().sel(branch=0), tol=0.01),
    "conditional": lambda: mf.conditional(plain(), [0, 1]),
    "expect": lambda: mf.expect(plain(), "(x - u)^2"),
    "information": lambda: mf.information(plain()),
    "distance": lambda: mf.distance(plain(), plain().sel(time=0)),
}

if __name__ == "__main__":
    for name, call in CALLS.items():
        file = Path(__file__).with_name(f"{name}.nc.xz")
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder:
                mf.save(call(), whole := Path(folder) / "result.nc")
                file.write_bytes(lzma.compress(whole.read_bytes()))
            print(f"Wrote {file.name}")
