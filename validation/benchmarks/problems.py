"""The problems that the benchmarks share, as keys, which release 0.1.0 can read too."""

import tomllib
from pathlib import Path

import numpy as np

REFERENCE = Path(__file__).parents[2] / "tests" / "data" / "reference"

SPARSE = tomllib.loads((REFERENCE / "sparse-l1.toml").read_text())
ONE = SPARSE | {
    "sources": [{"beta": 1}],
    "prior": {"sparsity": [0.3]},
    "initial": {"overlap": [[0.6]]},
}
THREE = SPARSE | {
    "sources": [{"beta": 1}, {"beta": 0}, {"beta": 0.95}],
    "prior": {"sparsity": [0.3, 0.3, 0.2]},
    "initial": {"overlap": [[0.6, 0.1, 0], [0.2, 0.6, 0.1], [0, 0.2, 0.6]]},
}
THREE_COMPETING = THREE | {"initial": {"overlap": [[0.3] * 3] * 3}, "output": {"times": [2000]}}
# No two sources, and no two sparsities, are alike.
TEN_SOURCES = SPARSE | {
    "sources": [{"beta": beta} for beta in np.linspace(0.6, 1, 10)],
    "prior": {"sparsity": np.linspace(0.05, 0.14, 10)},
    "initial": {"overlap": 0.5 * np.eye(1, 10)},
}
