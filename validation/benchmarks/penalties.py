"""`optimize` over a penalty's shape, on two cores: python -m validation.benchmarks.penalties

Every search begins far from its optimum.
"""

import json
from pathlib import Path

import meanfield_pde as mf
from validation.benchmarks.timing import Stopwatch

PROBLEM = mf.load_problem(Path(__file__).parents[2] / "examples" / "spike-and-slab.toml")
END = 200

_RATE = {"tau": (1e-3, 0.1)}
_BOTH = _RATE | {"regularizer.strength": (0, 3)}
_MCP = {"kind": "mcp", "strength": 0.2, "scale": 2}
_TABLE = {"points": [0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2], "values": [0.1] * 7}

# The changes to the problem, and the bounds.
CASES = {
    "l1": ({"tau": 0.05, "regularizer.strength": 2}, _BOTH),
    "mcp": ({"tau": 0.005, "regularizer": _MCP}, _BOTH | {"regularizer.scale": (0.1, 3)}),
    "table": ({"tau": 0.05, "regularizer": _TABLE}, _RATE | {"regularizer.values": (-1, 3)}),
}


def measure() -> dict[str, float]:
    mf.solve(PROBLEM, 1, progress=False)  # which loads the kernels
    with Stopwatch(wall=True) as baseline:
        mf.solve(PROBLEM, END, workers=2, progress=False)
    figures = {}
    for case, (changes, over) in CASES.items():
        problem = PROBLEM.replace(changes)
        with Stopwatch(wall=True) as watch:
            found = mf.optimize(problem, END, over=over, knots=1, workers=2, progress=False)
        figures[f"optimize_{case}_seconds"] = watch.seconds
        figures[f"optimize_{case}_over_solve"] = watch.seconds / baseline.seconds
        figures[f"optimize_{case}_error"] = found.objective.item()
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
