"""The samples that `simulate` draws and never holds, so that other code can run on them."""

import numpy as np

import meanfield_pde as mf
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.sgd.chain import NOISE, new_key, stream
from meanfield_pde.sgd.full import FullChain, TiledComponents
from meanfield_pde.sgd.full_kernel import draw_noise
from meanfield_pde.sgd.tiles import TILE
from meanfield_pde.sgd.update import Update


def first_run(problem: mf.Problem, U: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples y (step, n) of the first run with seed 0, and the normals ε of their labels."""
    n, key = len(U), new_key(stream(0, 0, NOISE))
    update = Update(problem, n, schedules_of(problem, steps / n))
    chain = FullChain(update, U, TiledComponents.of(U), np.zeros((problem.k, n)), 0, 0, 0)
    noise, z = np.zeros((2, -(-n // TILE), TILE), np.float32), np.empty((steps, n))
    draws = np.array([chain.draws(step)[0].copy() for step in range(steps)])
    for step in range(steps):
        draw_noise(key, step, n, noise)
        z[step] = noise[step % 2].ravel()[:n]
    return draws[:, : problem.p] @ U.T / n**0.5 + z - z @ U @ U.T / n, draws[:, -1]
