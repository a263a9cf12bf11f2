"""`optimize` over a penalty's shape, on two cores: python -m validation.benchmarks.penalties"""

import json

import meanfield_pde as mf
from validation.benchmarks.timing import Stopwatch
from validation.best_penalties import END, PROBLEM, best


def measure() -> dict[str, float]:
    mf.solve(PROBLEM, 1, progress=False)  # which loads the kernels
    with Stopwatch(wall=True) as baseline:
        mf.solve(PROBLEM, END, workers=2, progress=False)
    figures = {}
    for case in "l1", "mcp", "table":
        with Stopwatch(wall=True) as watch:
            found = best(case, workers=2)
        figures[f"optimize_{case}_seconds"] = watch.seconds
        figures[f"optimize_{case}_over_solve"] = watch.seconds / baseline.seconds
        figures[f"optimize_{case}_error"] = found.objective.item()
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
