"""`optimize` over penalties and a score, checked by SGD: python -m validation.best_penalties

Every search begins far from its optimum. SGD then runs each answer at n = 5000. Name some of the
`CASES` to run only those. The exit status is 1 if SGD's error is four standard errors away.
"""

import sys
from pathlib import Path
from typing import Any

import xarray as xr

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).parents[1] / "examples" / "spike-and-slab.toml")
END, N, RUNS = 200, 5000, 16

_RATE = {"tau": (1e-3, 0.1)}
_BOTH = _RATE | {"regularizer.strength": (0, 3)}
_MCP = {"tau": 0.005, "regularizer": {"kind": "mcp", "strength": 0.2, "scale": 2}}
_TABLE = {"points": [0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2], "values": [0.1] * 7}

# The changes to the problem, the bounds and the knots.
CASES: dict[str, tuple[dict[str, Any], dict[str, Any], int]] = {
    "l1": ({"tau": 0.05, "regularizer.strength": 2}, _BOTH, 1),
    "mcp": (_MCP, _BOTH | {"regularizer.scale": (0.1, 3)}, 1),
    "table": ({"tau": 0.05, "regularizer": _TABLE}, _RATE | {"regularizer.values": (-1, 3)}, 1),
    "score": ({"score": "a*x - x^3", "parameters.a": 0}, _BOTH | {"parameters.a": (0, 5)}, 1),
    "mcp_schedules": (_MCP, _BOTH | {"regularizer.scale": (0.1, 3)}, 9),
}


def best(case: str, **options: Any) -> xr.Dataset:
    changes, over, knots = CASES[case]
    problem = PROBLEM.replace(changes)
    return mf.optimize(problem, END, over=over, knots=knots, progress=False, **options)


def main() -> int:
    print("| Case | Best values | Error | SGD | Gap, in standard errors |")
    largest = 0.0
    for case in sys.argv[1:] or CASES:
        found = best(case)
        sgd = mf.simulate(mf.load_problem(found), END, n=N, runs=RUNS, seed=0, progress=False)
        errors = mf.recovery(sgd).mse.to_numpy().ravel()
        mean, error = errors.mean(), errors.std(ddof=1) / RUNS**0.5
        gap = (mean - found.objective.item()) / error
        values = ", ".join(f"{value:.3g}" for value in found.best_value.values)
        cells = f"{found.objective.item():.5f} | {mean:.5f} ± {error:.5f} | {gap:+.1f}"
        print(f"| {case} | {values} | {cells} |", flush=True)
        largest = max(largest, abs(gap))
    return int(largest > 4)


if __name__ == "__main__":
    sys.exit(main())
