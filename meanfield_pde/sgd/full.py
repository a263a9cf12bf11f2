"""The full chain: all n coordinates of the estimates.

    X ← orthogonalize(X + (τ/√n) g(X y/√n, c, ε) yᵀ − (τ/n) φ(X))        y = U c/√n + a

c holds the sources, and a ~ N(0, I − U Uᵀ/n). The cumulative penalty is dual averaging:

    Z ← Z + (τ/√n) g yᵀ        θ ← θ + τλ/n        X = sgn Z · max(|Z| − θ, 0)
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde._support.vectors import aligned_zeros
from meanfield_pde.sgd import full_kernel
from meanfield_pde.sgd.chain import NOISE, Chain, new_key, stream
from meanfield_pde.sgd.compilation import unrolled
from meanfield_pde.sgd.generator import Word
from meanfield_pde.sgd.nonlinearities import COMPILED, CUMULATIVE, IN_PYTHON, NO_PENALTY
from meanfield_pde.sgd.tiles import LANES, TILE, aligned, tiled, untiled
from meanfield_pde.sgd.update import Log, Update

_project = kernel(full_kernel.project)


class TiledComponents(NamedTuple):
    """U as the kernel reads it, shared by the runs."""

    tiles: Floats  # one for each stretch of equal tiles
    bounds: Integers

    @classmethod
    def of(cls, U: Floats) -> "TiledComponents":
        tiles = tiled(U.T)
        is_new = np.append(True, (tiles[1:] != tiles[:-1]).any((1, 2)))
        return cls(aligned(tiles[is_new]), np.flatnonzero(np.append(is_new, True)))


class StepSums(NamedTuple):
    """What the cumulative penalty keeps beside X, for one run or along the runs."""

    Z: Floats  # ([run,] k, n)
    theta: float


class FullChain(Chain):
    could_be_reduced = True

    def __init__(
        self, update: Update, U: Floats, tiles: TiledComponents, X: Floats, *position: int
    ) -> None:
        """Start from the estimates X. `position` is the seed, the run and the step."""
        super().__init__(update, X @ X.T / len(U), *position)
        k, p, n, W = self.problem.k, self.problem.p, self.n, tiled(X)
        self._multiplications = (n + TILE) * (2 * k + p) * (k + 2)
        penalty, tangent = self.settings.penalty, self.settings.tangent
        keeps_phi = penalty != NO_PENALTY if tangent else penalty in (IN_PYTHON, COMPILED)
        self._key, noise = self._key_and_noise(len(W))
        z = noise[self.step % 2].ravel()[:n].astype(float)
        self._state = full_kernel.ChainArrays(
            *tiles,
            W=W,
            M=aligned(np.eye(k)),
            WU=aligned(X @ U / n),
            noise=noise,
            Wz=aligned(X @ z / n),
            Uz=aligned(z @ U / n),
            S=self._S,
            buffer=self._buffer,
            phi=aligned_zeros(len(W) if keeps_phi else 0, k, TILE),
            Z=aligned(W) if penalty == CUMULATIVE else aligned_zeros(0, k, TILE),
            theta=aligned_zeros(1),
            rows=aligned_zeros(2, k + 1, TILE),
            sums=aligned_zeros(k, k + 1, LANES),
            sums_with_U=aligned_zeros(k + 1, p, LANES),
        )

    def _key_and_noise(self, tiles: int) -> tuple[Word | None, NDArray[Any]]:
        """Return the key that seeds the noise z, and room for z that holds the coming step's."""
        key = new_key(stream(self.seed, self.run, NOISE))
        noise = aligned_zeros(2, tiles, TILE, dtype=np.float32)
        full_kernel.draw_noise(key, self.step, self.n, noise)
        return key, noise

    def estimates(self) -> Floats:
        """Return X (k, n)."""
        return np.asarray(self._state.M @ untiled(self._state.W, self.n))

    def step_sums(self) -> StepSums | None:
        """Return Z and θ in new arrays, or None unless the penalty is cumulative."""
        Z, theta = self._state.Z, float(self._state.theta[0])
        return StepSums(untiled(Z, self.n).copy(), theta) if len(Z) else None

    def resume(self, sums: StepSums) -> None:
        """Go on from the Z and θ that gave the first X, in place of Z = X and θ = 0."""
        self._state.Z[:], self._state.theta[0] = tiled(sums.Z), sums.theta

    def moments(self) -> tuple[Floats, Floats, Floats]:
        X, phi = self.estimates(), self.problem.regularizer
        R = X @ self._phi(X).T / self.n if phi else np.zeros((len(X), len(X)))
        return self._state.M @ self._state.WU, R, self._S.copy()

    def _phi(self, X: Floats) -> Floats:
        assert self.problem.regularizer is not None
        return self.problem.regularizer.at_unit_strength(X.flatten()).reshape(X.shape)

    def _finite(self) -> bool:
        return bool(np.isfinite(self._state.M).all())

    def _evaluate_in_python(self, draws: Floats) -> None:
        state, k, p = self._state, self.problem.k, self.problem.p
        if self.settings.rule == IN_PYTHON:
            v = np.empty(k)
            _project(state, self.n, self._key is not None, draws, np.empty(p), v, k, p)
            self._rule_in_python(v, draws)
        if self.settings.penalty == IN_PYTHON:
            phi = np.zeros((k, len(state.W) * TILE))
            phi[:, : self.n] = self._phi(self.estimates())
            state.phi[:] = phi.reshape(k, -1, TILE).swapaxes(0, 1)

    def _kernel(self, draws: Floats, log: Log) -> int:
        span, ks = (self.step, len(draws)), unrolled(self.problem.k)
        levels = self.update.rates.during(*span), self.update.strengths.during(*span)
        return full_kernel.advance(
            self.settings, self._state, self._key, self.step, draws, *levels, log, ks
        )
