"""The reduced chain: without a penalty Q is a Markov chain of its own, exactly, at any n.

A sample has the part c along the components, a part z ~ N(0, I_k) in the k further directions
that the estimates span, and a rest of which only the length matters. So v = Q c + S z with
S Sᵀ = I − Q Qᵀ, and |y|² = |c|² + |z|² + χ²(n − p − k). With h = τ f(v) / n the stepped rows have
the overlaps Q + h cᵀ and the Gram matrix I + h vᵀ + v hᵀ + |y|² h hᵀ.

The tangent gradient takes B X off the step, with B = sym(h vᵀ). That takes B Q off the overlaps,
and leaves the Gram matrix I + |y|² h hᵀ − h (B v)ᵀ − (B v) hᵀ + B².
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde._support.tiles import aligned_zeros
from meanfield_pde.sgd.chain import Chain, new_key
from meanfield_pde.sgd.compilation import Size, constant, unrolled
from meanfield_pde.sgd.generator import fill_chi_square, fill_normal
from meanfield_pde.sgd.nonlinearities import evaluate_own_score, score
from meanfield_pde.sgd.orthogonalization import multiply, orthogonalizer
from meanfield_pde.sgd.rule import Algorithm, Log, UpdateRule
from meanfield_pde.sgd.stepwise import at_step

_ROUNDING = 1e-14


class ReducedChain(Chain):
    def __init__(self, algorithm: Algorithm, Q: Floats, *position: int) -> None:
        """`position` is the seed, the run and the step at which the overlaps are Q."""
        super().__init__(algorithm, *position)
        self._Q, self._f = np.array(Q, float, order="C"), aligned_zeros(self.problem.k)

    def moments(self) -> tuple[Floats, Floats]:
        return self._Q.copy(), np.zeros((self.problem.k,) * 2)

    def _finite(self) -> bool:
        return bool(np.isfinite(self._Q).all())

    def _multiplications(self) -> float:
        return float(10 * self.problem.k**2 * self.problem.p)

    def _draw(self, rng: np.random.Generator, out: Floats) -> None:
        """The columns are c, z and the χ²."""
        super()._draw(rng, out)
        k, p, steps = self.problem.k, self.problem.p, len(out)
        z = np.empty(steps + steps % 2, np.float32)
        for column in out.T[p:-1]:
            fill_normal(new_key(rng), 0, z)
            column[:] = z[:steps]
        if (freedom := self.n - p - k) >= 2:
            fill_chi_square(new_key(rng), freedom, out[:, -1])
        else:
            out[:, -1] = freedom * rng.standard_normal(steps) ** 2

    def _give(self, draws: Floats) -> None:
        k, p = self._Q.shape
        v = np.empty(k)
        _project_once(self._Q, draws, np.empty((k, k)), v, k, p)
        self._f[:] = self.problem.score(v)

    def _kernel(self, draws: Floats, log: Log) -> None:
        rates, sizes = self.algorithm.rates.during(self.step, len(draws)), self._Q.shape
        _advance(self.rule, self._Q, self._f, self.step, draws, rates, log, *map(unrolled, sizes))


@inlined
def _project(Q: Floats, draws: Floats, S: Floats, v: Floats, k: int, p: int) -> None:
    """v = Q c + S z, where S is the Cholesky factor of I − Q Qᵀ, which may be singular."""
    for i in range(k):
        total = 0.0
        for a in range(p):
            total += Q[i, a] * draws[a]
        for j in range(i + 1):
            rest = 1.0 if i == j else 0.0
            for a in range(p):
                rest -= Q[i, a] * Q[j, a]
            for m in range(j):
                rest -= S[i, m] * S[j, m]
            if i == j:
                S[i, j] = math.sqrt(rest) if rest > _ROUNDING else 0.0
            else:
                S[i, j] = rest / S[j, j] if S[j, j] else 0.0
            total += S[i, j] * draws[p + j]
        v[i] = total


_project_once = kernel(_project)


@inlined
def _copy(source: Floats, target: Floats, k: int, p: int) -> None:
    for i in range(k):
        for a in range(p):
            target[i, a] = source[i, a]


@inlined
def _remove_normal_part(
    Q: Floats,
    v: Floats,
    h: Floats,
    y_squared: float,
    stepped: Floats,
    G: Floats,
    work: Floats,
    k: int,
    p: int,
) -> None:
    """Turn the overlaps `stepped` and the Gram matrix G into those of the tangent step."""
    B, BQ, Bv = work[0], work[1], work[2, 0]
    for i in range(k):
        Bv[i] = 0
        for j in range(k):
            B[i, j] = (h[i] * v[j] + v[i] * h[j]) / 2
            Bv[i] += B[i, j] * v[j]
    multiply(B, Q, BQ, k, p)
    multiply(B, B, G, k, k)
    for i in range(k):
        for j in range(k):
            G[i, j] += (i == j) + y_squared * h[i] * h[j] - h[i] * Bv[j] - Bv[i] * h[j]
        for a in range(p):
            stepped[i, a] -= BQ[i, a]


@kernel
def _advance(
    rule: UpdateRule,
    state: Floats,
    f: Floats,
    first: int,
    draws: Floats,
    rates: Floats,
    log: Log,
    ks: Size,
    ps: Size,
) -> None:
    """Take a step from the overlaps `state` for each row of `draws`.

    `f` is f(v) if the score is GIVEN, `first` is the step's number, `rates` (k, step) are τ/n,
    `log` is filled at its steps, and `ks` and `ps` are `unrolled(k)` and `unrolled(p)`.
    """
    k, p = constant(ks, state.shape[0]), constant(ps, state.shape[1])
    # In one allocation the compiler sees that these never overlap, and keeps them in registers.
    local = np.empty((10, k, p))
    Q, stepped, S, G, M = local[0], local[1], local[2], local[3], local[4]
    v, h, work = local[5, 0], local[6, 0], local[7:]
    _copy(state, Q, k, p)
    entry = 0
    for step in range(len(draws)):
        _project(Q, draws[step], S, v, k, p)
        y_squared = draws[step, p + k]
        for a in range(p + k):
            y_squared += draws[step, a] ** 2
        evaluate_own_score(rule, v, f, k)
        for i in range(k):
            h[i] = at_step(rates, i, step) * rule.sign * score(rule.score, v[i], f[i])
        for i in range(k):
            for j in range(i + 1):
                G[i, j] = G[j, i] = (i == j) + h[i] * v[j] + v[i] * h[j] + y_squared * h[i] * h[j]
            for a in range(p):
                stepped[i, a] = Q[i, a] + h[i] * draws[step, a]
        if rule.tangent:
            _remove_normal_part(Q, v, h, y_squared, stepped, G, work, k, p)
        orthogonalizer(rule.lowdin, G, M, work, k)
        multiply(M, stepped, Q, k, p)
        if entry < len(log.steps) and log.steps[entry] == first + step + 1:
            _copy(Q, log.Q[entry], k, p)
            entry += 1
    _copy(Q, state, k, p)
