"""`sparse-l1` in FiPy: van Leer convection and implicit diffusion, between no-flux walls."""

import fipy as fp
import numpy as np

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


def run(cells: int) -> tuple[float, float]:
    """The CPU seconds and the error."""
    with Stopwatch() as watch:
        masses = _masses(cells)
    return watch.seconds, density_error(masses)


def _masses(cells: int) -> Array:
    h, dt = 2 * L / cells, 20 * L / cells
    mesh = fp.Grid2D(dx=h, dy=h, nx=cells, ny=cells) + np.full((2, 1), -L)
    x, faces = mesh.cellCenters.value, mesh.faceCenters.value
    phi, phi_at_faces = STRENGTH * np.sign(x), STRENGTH * np.sign(faces.round(12))
    densities = [
        fp.CellVariable(mesh, value=m.T.ravel() / h**2, hasOld=True) for m in start_masses(cells)
    ]
    velocity, diffusion = fp.FaceVariable(mesh, rank=1), fp.FaceVariable(mesh)
    cross = fp.CellVariable(mesh)  # D₁₂ as an explicit source is cheaper than a tensor coefficient
    equations = [
        fp.TransientTerm() + fp.VanLeerConvectionTerm(velocity)
        == fp.DiffusionTerm(diffusion) + cross
        for _ in densities
    ]
    normals = np.asarray(mesh.faceNormals) ** 2
    solver, masses = fp.LinearBicgstabSolver(tolerance=1e-10, precon=None), []
    for step in range(1, round(TIMES[-1] / dt) + 1):
        m = np.array([P.value for P in densities]) * (W * h**2)[:, None]
        A, B, D = coefficients(x @ m.T @ U, (x * m.sum(0)) @ phi.T)
        drift, diffusion.value = A @ faces - TAU * phi_at_faces, np.diag(D) @ normals
        for P, u, equation in zip(densities, U, equations, strict=True):
            P.updateOld()
            velocity.value = drift + (B @ u)[:, None]
            q = np.pad(P.value.reshape(cells, cells), 1, "edge")
            corners = q[2:, 2:] + q[:-2, :-2] - q[2:, :-2] - q[:-2, 2:]
            cross.value = D[0, 1] / (2 * h**2) * corners.ravel()
            equation.solve(P, dt=dt, solver=solver)
        if np.isclose(step * dt, TIMES).any():
            masses.append([P.value.reshape(cells, cells).T * h**2 for P in densities])
    return np.array(masses)
