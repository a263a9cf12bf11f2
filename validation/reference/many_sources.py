"""The coefficients at a cost linear in p, where a tensor quadrature's is exponential.

Polynomial scores need the sources' cumulants, and tanh their characteristic functions, by

    tanh v = ∫₀^∞ sin(s v) / sinh(π s / 2) ds
"""

import numpy as np

import meanfield_pde as mf
from validation.reference.coefficients import Array, Coefficients

# The midpoint rule for that integral, which is good to 2e-5 where |v| < 6.
FREQUENCIES = 0.3 * (np.arange(24) + 0.5)
AMPLITUDES = 0.3 / np.sinh(np.pi / 2 * FREQUENCIES)

CHARACTERISTIC = {
    "gaussian": lambda w: np.exp(-w * w / 2),
    "uniform": lambda w: np.sinc(3**0.5 / np.pi * w),
    "laplace": lambda w: 1 / (1 + w * w / 2),
    "exponential": lambda w: (np.cos(w) - 1j * np.sin(w)) / (1 - 1j * w),
}


def coefficients_of(problem: mf.Problem) -> Coefficients:
    name = str(problem.to_dict()["score"]).removeprefix("-")
    if name not in ("x", "x^2", "x^3", "tanh") or problem.noise != "exact":
        raise ValueError("Only the built-in scores and the exact noise are covered.")
    if name == "x" or any(source.variance != 1 for source in problem.sources):
        raise ValueError("Only white sources are covered.")
    return (Fourier if name == "tanh" else Cumulants)(problem)


class Cumulants(Coefficients):
    """With K(a, b)_ij = Σ_l κ_{l,a+b} Q_il^a Q_jl^b, the joint cumulants of v_i and v_j."""

    def __init__(self, problem: mf.Problem) -> None:
        super().__init__(problem.to_dict())
        self.degree = {"x^2": 2, "x^3": 3}[problem.to_dict()["score"].removeprefix("-")]
        self.kappa = np.transpose([source.cumulants(6) for source in problem.sources])

    def psi_and_C(self, Q: Array) -> tuple[Array, Array]:
        def K(a: int, b: int) -> Array:
            return (self.kappa[a + b] * Q**a) @ (Q**b).T

        psi, eye = self.sign * (self.kappa[self.degree + 1] * Q**self.degree).T, np.eye(len(Q))
        if self.degree == 2:
            return psi, 1 + 2 * eye + K(2, 2)
        skew = K(3, 0) * K(0, 3) + 9 * K(2, 1) * K(1, 2)
        return psi, K(3, 3) + 3 * (K(3, 1) + K(1, 3)) + skew + eye * (15 + 9 * K(2, 2))


class Fourier(Coefficients):
    def __init__(self, problem: mf.Problem) -> None:
        super().__init__(problem.to_dict())
        self.sources = problem.sources

    def psi_and_C(self, Q: Array) -> tuple[Array, Array]:
        (k, p), s, a = Q.shape, FREQUENCIES, AMPLITUDES
        # Ψ is the slope in the loading of c_l at a fixed variance of s v, which takes out E f′.
        loadings, shift = Q.T[:, None, :, None] * s, 1e-5 * np.eye(p)[:, :, None, None]
        above, below = (self._mean_wave(loadings + d, s * s) for d in (shift, -shift))
        psi = -(above - below).real @ a / 2e-5
        # Single precision, for its vectorized sines.
        i, j = np.triu_indices(k)
        rows, first, second = (x.astype("f4") for x in (Q.T, s[:, None], np.r_[s, -s]))
        loadings = rows[:, i, None, None] * first + rows[:, j, None, None] * second
        variance = first**2 + second**2 + (i == j)[:, None, None] * (2 * first * second)
        C = np.zeros((k, k))
        C[i, j] = C[j, i] = self._mean_wave(loadings, variance).real @ np.r_[-a, a] @ a / 2
        return self.sign * psi, C

    def _mean_wave(self, loadings: Array, variance: Array) -> Array:
        """E exp(i y), for y = Σ_l loadings_l c_l plus the Gaussian that completes the variance."""
        wave = np.exp(((loadings**2).sum(0) - variance) / 2)
        for source, w in zip(self.sources, loadings, strict=True):
            law = list(zip(source.values, source.probabilities, strict=True))
            discrete = sum(chance * np.cos(value * w) for value, chance in law)
            if sorted(law) != sorted((-value, chance) for value, chance in law):
                discrete = discrete + 1j * sum(chance * np.sin(value * w) for value, chance in law)
            wave = wave * discrete * CHARACTERISTIC[source.shape](source.spread * w)
        return wave
