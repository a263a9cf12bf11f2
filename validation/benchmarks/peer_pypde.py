"""`sparse-l1` in py-pde: centred differences, compiled by numba, with its compiled Euler steps."""

from collections.abc import Callable
from itertools import pairwise

import numba as nb
import numpy as np
import pde

from validation.benchmarks.peer_problem import (
    STRENGTH,
    TAU,
    TIMES,
    L,
    U,
    W,
    coefficients,
    density_error,
    start_masses,
)
from validation.benchmarks.timing import Stopwatch
from validation.reference.solution import Array

Rate = Callable[[Array, float], Array]

# The longest that keep the error within a quarter of its limit for short steps. Its adaptive RK23,
# through SciPy, evaluates the rate about as often, and takes twice as long for each.
_STEP_SIZES = {100: 0.5, 200: 0.2, 400: 0.125}

pde.config["backend.numba.multithreading"] = "never"

compiled_coefficients = nb.njit(coefficients)


@nb.njit(fastmath=True)
def closure(P: Array, x: Array, phi: Array) -> tuple[Array, Array, Array]:
    """Drift matrix, per-atom constant drift and diffusion matrix of the densities P."""
    Q, R = np.zeros((2, 2)), np.zeros((2, 2))
    for a in range(3):
        w = W[a] * (x[1] - x[0]) ** 2
        for i in range(len(x)):
            m = mx = mp = mxp = 0.0
            for j in range(len(x)):
                p = w * P[a, i, j]
                m, mx, mp, mxp = m + p, mx + p * x[j], mp + p * phi[j], mxp + p * x[j] * phi[j]
            for k in range(2):
                Q[0, k] += m * x[i] * U[a, k]
                Q[1, k] += mx * U[a, k]
            R[0, 0] += m * x[i] * phi[i]
            R[0, 1] += mp * x[i]
            R[1, 0] += mx * phi[i]
            R[1, 1] += mxp
    A, B, D = compiled_coefficients(Q, R)
    return A, U @ B.T, D


@nb.njit
def set_ghosts(f: Array, sign: int) -> None:
    """Mirror the outermost cells: +1 for zero derivative, -1 for zero value at the walls."""
    for k in range(1, len(f) - 1):
        f[0, k], f[-1, k] = sign * f[1, k], sign * f[-2, k]
        f[k, 0], f[k, -1] = sign * f[k, 1], sign * f[k, -2]


def operator_rhs(grid: pde.CartesianGrid, x: Array, phi: Array) -> Rate:
    """From py-pde's own compiled operators."""
    N = len(x)  # make_operator with boundary conditions is very slow to compile
    grad, dxx, dyy, div = (
        grid.make_operator_no_bc(name, backend="numba")
        for name in ("gradient", "d2_dx2", "d2_dy2", "divergence")
    )

    def rhs(P: Array, t: float) -> Array:
        A, b, D = closure(P, x, phi)
        out, g = np.empty(P.shape), np.empty((2, N, N))
        p, J = np.empty((N + 2, N + 2)), np.empty((2, N + 2, N + 2))
        for a in range(3):
            for i in range(N):
                for j in range(N):
                    p[i + 1, j + 1] = P[a, i, j]
            set_ghosts(p, 1)
            grad(p, g)
            for i in range(N):
                for j in range(N):
                    v0 = A[0, 0] * x[i] + b[a, 0] - TAU * phi[i]
                    v1 = A[1, 0] * x[i] + A[1, 1] * x[j] + b[a, 1] - TAU * phi[j]
                    J[0, i + 1, j + 1] = v0 * p[i + 1, j + 1] - D[0, 1] * g[1, i, j]
                    J[1, i + 1, j + 1] = v1 * p[i + 1, j + 1] - D[0, 1] * g[0, i, j]
            set_ghosts(J[0], -1)
            set_ghosts(J[1], -1)
            div(J, out[a])
            dxx(p, g[0])
            dyy(p, g[1])
            for i in range(N):
                for j in range(N):
                    out[a, i, j] = D[0, 0] * g[0, i, j] + D[1, 1] * g[1, i, j] - out[a, i, j]
        return out

    return nb.njit(rhs, fastmath=True)


def fused_rhs(grid: pde.CartesianGrid, x: Array, phi: Array) -> Rate:
    """The same differences as one hand-written loop, which leaves py-pde only the stepping."""
    N, r = len(x), 1 / (x[1] - x[0])

    def rhs(P: Array, t: float) -> Array:
        A, b, D = closure(P, x, phi)
        out, F, G = np.empty_like(P), np.zeros(N), np.zeros(N + 1)  # fluxes in x1 and in x2
        p = np.empty((3, N + 2))  # rows i-1, i, i+1 with ghost cells
        d0, d1, dc = D[0, 0] * r, D[1, 1] * r, D[0, 1] * r / 4
        for a in range(3):
            v, w = (A[0, 0] * x + b[a, 0] - TAU * phi) / 2, (A[1, 1] * x + b[a, 1] - TAU * phi) / 2
            for i in range(N):
                for k in range(3):
                    row = P[a, min(max(i + k - 1, 0), N - 1)]
                    for j in range(N):
                        p[k, j + 1] = row[j]
                    p[k, 0], p[k, N + 1] = row[0], row[N - 1]
                s, v0, v1, inside = (
                    A[1, 0] * x[i] / 2,
                    v[i],
                    v[min(i + 1, N - 1)],
                    1.0 * (i < N - 1),
                )
                for j in range(N - 1):
                    G[j + 1] = (
                        (s + w[j] + d1) * p[1, j + 1]
                        + (s + w[j + 1] - d1) * p[1, j + 2]
                        - dc * (p[2, j + 1] + p[2, j + 2] - p[0, j + 1] - p[0, j + 2])
                    )
                for j in range(N):
                    f = inside * (
                        (v0 + d0) * p[1, j + 1]
                        + (v1 - d0) * p[2, j + 1]
                        - dc * (p[1, j + 2] + p[2, j + 2] - p[1, j] - p[2, j])
                    )
                    out[a, i, j] = r * (F[j] - f + G[j] - G[j + 1])
                    F[j] = f
        return out

    return nb.njit(rhs, fastmath=True)


class FokkerPlanck(pde.PDEBase):
    def __init__(self, rhs: Rate) -> None:
        super().__init__()
        self.rhs = rhs

    def evolution_rate(self, state: pde.FieldCollection, t: float = 0) -> pde.FieldCollection:
        rate = state.copy()
        rate.data[:] = self.rhs(state.data, t)
        return rate

    def make_evolution_rate(self, state: pde.FieldCollection, backend: object) -> Rate:
        return self.rhs


def prepared(cells: int, make_rhs: Callable[..., Rate]) -> Callable[[], tuple[float, float]]:
    """Compile, and return a call that solves and gives its CPU seconds and its error."""
    grid = pde.CartesianGrid([[-L, L]] * 2, cells)
    x, area = grid.axes_coords[0], grid.discretization.prod()
    start = pde.FieldCollection([pde.ScalarField(grid, m / area) for m in start_masses(cells)])
    equation = FokkerPlanck(make_rhs(grid, x, STRENGTH * np.sign(x)))
    solver = pde.EulerSolver(equation, backend="numba", adaptive=False)
    advance = solver.make_stepper(start, _STEP_SIZES[cells])

    def run() -> tuple[float, float]:
        state, masses = start.copy(), []
        with Stopwatch() as watch:
            for begin, end in pairwise((0.0, *TIMES)):
                advance(state, begin, end)
                masses.append(state.data * area)
        return watch.seconds, density_error(np.array(masses))

    return run
