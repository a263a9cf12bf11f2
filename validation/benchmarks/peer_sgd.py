"""SGD as one would first write it, in NumPy and in plain numba, for the problem `sparse-l1`.

Each takes the estimates X and the components V, both 2 × n, and steps X in place.
"""

import numba
import numpy as np

TAU = 0.01
ROOT3 = 3**0.5


def numpy_loop(X, V, strength, steps, rng):
    n = X.shape[1]
    for _ in range(steps):
        c = np.array([2.0 * (rng.random() < 0.5) - 1, rng.uniform(-ROOT3, ROOT3)])
        g = rng.standard_normal(n)
        y = g + (c / n**0.5 - V @ g / n) @ V
        X += np.outer(-TAU / n**0.5 * (X @ y / n**0.5) ** 3, y) - TAU * strength / n * np.sign(X)
        X[0] *= (n / (X[0] @ X[0])) ** 0.5
        X[1] -= (X[0] @ X[1] / n) * X[0]
        X[1] *= (n / (X[1] @ X[1])) ** 0.5


@numba.njit(fastmath=True)
def numba_loop(X, V, strength, steps, rng):
    n = X.shape[1]
    y, root, shrink = np.empty(n), n**0.5, TAU * strength / n
    for _ in range(steps):
        c0, c1 = 2.0 * (rng.random() < 0.5) - 1, rng.uniform(-ROOT3, ROOT3)
        for m in range(n):
            y[m] = rng.standard_normal()
        b0, b1 = c0 / root - V[0] @ y / n, c1 / root - V[1] @ y / n
        for m in range(n):
            y[m] += b0 * V[0, m] + b1 * V[1, m]
        for i in range(2):
            h = -TAU / root * (X[i] @ y / root) ** 3
            for m in range(n):
                X[i, m] += h * y[m] - shrink * np.sign(X[i, m])
            for j in range(i):
                overlap = X[i] @ X[j] / n
                for m in range(n):
                    X[i, m] -= overlap * X[j, m]
            scale = (n / (X[i] @ X[i])) ** 0.5
            for m in range(n):
                X[i, m] *= scale
