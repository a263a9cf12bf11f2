"""The solver's kernels against this core's limit: python -m validation.benchmarks.kernels"""

import json
import timeit
from collections.abc import Callable

import numpy as np

from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.patch_step import PatchStep, Workspace
from meanfield_pde.density.grid.state import Patch

SHAPE = (64, 80)  # the size of one atom's grid at the default tol


def seconds(call: Callable[[], object]) -> float:
    call()
    return min(timeit.repeat(call, number=50, repeat=20)) / 50


def measure() -> dict[str, float]:
    """The limit is BLAS's rate of arithmetic. Each time includes the call from Python."""
    rng, ones = np.random.default_rng(0), np.ones(2)
    grid = Grid([Axis(np.linspace(-3, 3, n + 1)) for n in SHAPE])
    A, D, matrix = np.tril(np.full((2, 2), 0.1)), 0.01 * np.eye(2), rng.random((256, 256))
    step, moments = PatchStep(Workspace()), np.empty((2, 5))
    step.begin(Patch(grid, rng.random(SHAPE)), ones, ones, 1e-3)
    step.explicit_part(0, A, ones, D, ones)
    # Each part of a stage, and its floating-point operations for one cell: 18 for each of four
    # stencils and 3 for each difference; 71 for an elimination, and 17 for the first axis, whose
    # lines share theirs; and 9 for five sums.
    parts = {
        "rate": (lambda: step.explicit_part(1, A, ones, D, ones), 78),
        "banded_solves": (lambda: step.implicit_part(0), 88),
        "moments": (lambda: step.moments(moments), 9),
    }
    blas = 2 * 256**3 / seconds(lambda: matrix @ matrix) / 1e9
    figures = {"blas_gflops": blas}
    for name, (call, flops) in parts.items():
        ns = 1e9 * seconds(call) / np.prod(SHAPE)
        figures |= {f"{name}_ns_per_cell": ns, f"{name}_share_of_blas": flops / ns / blas}
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
