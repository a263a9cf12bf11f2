"""The solver's kernels against this core's limits: python -m validation.benchmarks.kernels"""

import json
import re
import timeit
from collections.abc import Callable

import numba
import numpy as np

from meanfield_pde.density.grid.fluxes import add_rate, add_stencil, own_fluxes
from meanfield_pde.density.grid.implicit import factorize, substitute
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.moments import atom_moments
from meanfield_pde.density.grid.stencils import WIDTH

SHAPE = (64, 80)  # the size of one atom's grid at the default tol


def seconds(call: Callable[[], object]) -> float:
    call()
    return min(timeit.repeat(call, number=50, repeat=20)) / 50


def is_vectorized(kernel: numba.core.dispatcher.Dispatcher) -> bool:
    """Compiled afresh, since cached code cannot be inspected."""
    fresh = numba.jit(kernel.signatures[:1], **kernel.targetoptions)(kernel.py_func)
    return bool(
        re.search(r"f(mul|add|sub) [a-z ]*<\d+ x double>", fresh.inspect_llvm(fresh.signatures[0]))
    )


def measure() -> dict[str, float]:
    """The limits are BLAS's rate of arithmetic, and a copy within the cache."""
    rng, cells = np.random.default_rng(0), int(np.prod(SHAPE))
    grid = Grid([Axis(np.linspace(-3, 3, n + 1)) for n in SHAPE])
    shape, geometry, stencils = grid.shape, grid.geometry, grid.stencils
    A, D, zero = np.full((2, 2), 0.1), 0.01 * np.eye(2), np.zeros(2)
    own = own_fluxes(shape, geometry, stencils, A, zero, D, zero, zero, zero)
    masses, out, scratch, space = (rng.random(count * cells) for count in (1, 1, 3, WIDTH))
    band, matrix = space.reshape(SHAPE[0], WIDTH, -1), rng.random((256, 256))

    def solve() -> None:
        out[:] = masses
        substitute(band, out, scratch)

    # Each kernel's call, and its floating-point operations for one cell.
    kernels = {
        "rate": (
            lambda: add_rate(shape, stencils, own, A, D, zero, masses, 1.0, out, scratch),
            114,
        ),
        "factorize": (
            lambda: factorize(shape, geometry, stencils, own, A, zero, 1.0, 0, space),
            55,
        ),
        "substitute": (solve, 17),
        "moments": (lambda: atom_moments(shape, grid.integrals, masses), 9),
    }
    figures = {
        "blas_gflops": 2 * 256**3 / seconds(lambda: matrix @ matrix) / 1e9,
        "copy_ns_per_number": seconds(lambda: np.copyto(scratch, space[: 3 * cells]))
        / (3e-9 * cells),
    }
    for name, (call, flops) in kernels.items():
        ns = 1e9 * seconds(call) / cells
        figures |= {f"{name}_ns_per_cell": ns, f"{name}_gflops": flops / ns}
    hot = add_stencil, factorize, substitute, atom_moments
    add_stencil(own[0], masses.reshape(1, *SHAPE), out.reshape(1, *SHAPE))
    return figures | {"share_vectorized": float(np.mean([is_vectorized(each) for each in hot]))}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
