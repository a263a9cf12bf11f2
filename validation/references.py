"""The stored reference problems at each tolerance: python -m validation.references

Prints one table, and fails if a tolerance is missed or an estimate is under half the true error.
"""

import time
from functools import partial

import meanfield_pde as mf
from validation.reference.one_row import PROBLEMS, row_error
from validation.reference.solution import STORED, Solution, true_error


def main() -> None:
    print("| Problem | tol | True error | Estimate | Cells | Steps | Seconds |")
    print("|---|---|---|---|---|---|---|")
    for path in [*sorted(STORED.glob("*.toml")), *PROBLEMS]:
        problem, tols, error_of = (
            mf.load_problem(path),
            (1e-2, 1e-3, 1e-4),
            partial(row_error, path),
        )
        name = path.relative_to(STORED).with_suffix("")
        if path not in PROBLEMS:
            tols = (1e-3, 1e-4, 1e-5)[: 3 if problem.k == 1 else 2]
            error_of = partial(true_error, reference=Solution.stored(path.stem))
        mf.solve(problem, tol=0.1)  # compiles
        for tol in tols:
            began = time.process_time()
            result = mf.solve(problem, tol=tol, workers=1)
            seconds = time.process_time() - began
            error, estimate = error_of(result), result.error.values
            print(
                f"| `{name}` | {tol:.0e} | {error.max():.1e} | {estimate.max():.1e} "
                f"| {int(result.cells):,} | {int(result.steps)} | {seconds:.2f} |"
            )
            assert error.max() <= tol
            assert (error <= 2 * estimate).all()


if __name__ == "__main__":
    main()
