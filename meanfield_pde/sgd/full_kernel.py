"""A step of the algorithm in one pass over the coordinates.

The estimates are held as X = M W: a pass leaves the rows W unnormalized, and the next applies M
as it reads them. The sample is y = g + U b, with g ~ N(0, I) and b = c/√n − Uᵀg/n. While a pass
writes W it gathers every inner product that the next one needs, for which g is drawn a step ahead.

Rows are sorted by atom, so U repeats one tile over long stretches. Products with U are taken once
a stretch. On a matrix with no equal rows, each stretch is one tile long.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.sgd.compilation import Size, constant, inlined
from meanfield_pde.sgd.generator import Singles, Word, fill_normal
from meanfield_pde.sgd.nonlinearities import GIVEN, NO_PENALTY, penalty, score
from meanfield_pde.sgd.orthogonalization import multiply, orthogonalizer
from meanfield_pde.sgd.rule import Log, Rule
from meanfield_pde.sgd.tiles import LANES, TILE, add_dot, load, registers, store, take, zero


class ChainArrays(NamedTuple):
    U: Floats  # (stretch, p, TILE)
    bounds: Integers  # (stretch + 1,): the tile at which each stretch begins
    W: Floats  # (tile, k, TILE)
    M: Floats  # (k, k)
    WU: Floats  # (k, p): W U / n
    noise: Singles  # (2, tile, TILE): g of the even and of the odd step
    Wg: Floats  # (k,): W g / n, for the coming step's g
    Ug: Floats  # (p,): Uᵀ g / n
    given_f: Floats  # (k,): the coming step's f(v), if the score is GIVEN
    given_phi: Floats  # (tile, k, TILE): its φ(X), if the penalty is GIVEN
    rows: Floats  # (2, k + 1, TILE): scratch for a tile of X, and for (W, g) summed over a stretch
    sums: Floats  # (k, k + 1, LANES): scratch for W (Wᵀ, g), zero when idle
    sums_with_U: Floats  # (k + 1, p, LANES): the same for (W, g) U


@kernel
def draw_noise(key: Word, step: int, n: int, noise: Singles) -> None:
    """Put g of this step into its half of `noise`."""
    g = noise[step % 2].reshape(noise.shape[1] * TILE)
    fill_normal(key, step * (len(g) // 2), g)
    for j in range(n, len(g)):
        g[j] = 0


@inlined
def project(state: ChainArrays, n: int, c: Floats, b: Floats, v: Floats, k: int, p: int) -> None:
    """b and v = X y / √n of the coming step."""
    for a in range(p):
        b[a] = c[a] / math.sqrt(n) - state.Ug[a]
    for i in range(k):
        v[i] = 0
    for j in range(k):
        Wy = state.Wg[j]
        for a in range(p):
            Wy += state.WU[j, a] * b[a]
        for i in range(k):
            v[i] += state.M[i, j] * Wy * math.sqrt(n)


@inlined
def _estimate(state: ChainArrays, tile: int, i: int, k: int) -> Any:
    x = state.M[i, 0] * load(state.W, (tile, 0))
    for j in range(1, k):
        x = x + state.M[i, j] * load(state.W, (tile, j))
    return x


@inlined
def _penalized(rule: Rule, state: ChainArrays, tile: int, i: int, x: Any) -> Any:
    if rule.penalty == NO_PENALTY:
        return x
    if rule.penalty == GIVEN:
        return x - rule.rate * load(state.given_phi, (tile, i))
    return x - penalty(rule.penalty, rule.rate * rule.strength, rule.inverse_scale, x)


@inlined
def _update(
    rule: Rule,
    state: ChainArrays,
    step: int,
    b: Floats,
    h: Floats,
    rows: Floats,
    sums: Floats,
    k: int,
) -> None:
    """The pass: W ← X + h yᵀ − (τ/n) φ(X), with the sums for the next step."""
    U, W, X, totals, p = state.U, state.W, rows[0], rows[1], len(state.Ug)
    for stretch in range(len(U)):
        signal = zero()
        for a in range(p):
            signal = signal + b[a] * load(U, (stretch, a))
        for i in range(k + 1):
            store(totals, (i,), zero())
        for tile in range(state.bounds[stretch], state.bounds[stretch + 1]):
            for i in range(k):
                store(X, (i,), _penalized(rule, state, tile, i, _estimate(state, tile, i, k)))
            y = load(state.noise, (step % 2, tile)) + signal
            g = load(state.noise, (1 - step % 2, tile))
            store(totals, (k,), load(totals, (k,)) + g)
            for i in range(k):
                w = load(X, (i,)) + h[i] * y
                store(X, (i,), w)
                store(W, (tile, i), w)
                store(totals, (i,), load(totals, (i,)) + w)
                add_dot(sums, (i, k), w, g)
                for j in range(i + 1):
                    add_dot(sums, (i, j), w, load(X, (j,)))
        for i in range(k + 1):
            for a in range(p):
                add_dot(state.sums_with_U, (i, a), load(totals, (i,)), load(U, (stretch, a)))


@inlined
def _collect(state: ChainArrays, sums: Floats, n: int, G: Floats, k: int, p: int) -> None:
    for i in range(k):
        state.Wg[i] = take(sums, (i, k)) / n
        for j in range(i + 1):
            G[i, j] = G[j, i] = take(sums, (i, j)) / n
        for a in range(p):
            state.WU[i, a] = take(state.sums_with_U, (i, a)) / n
    for a in range(p):
        state.Ug[a] = take(state.sums_with_U, (k, a)) / n


@inlined
def _record(rule: Rule, state: ChainArrays, Q: Floats, R: Floats, k: int, p: int) -> None:
    multiply(state.M, state.WU, Q, k, p)
    if rule.penalty == NO_PENALTY:
        return
    X = state.rows[0]
    for tile in range(len(state.W)):
        for i in range(k):
            store(X, (i,), _estimate(state, tile, i, k))
        for j in range(k):
            phi = penalty(rule.penalty, rule.strength, rule.inverse_scale, load(X, (j,)))
            for i in range(k):
                add_dot(state.sums, (i, j), phi, load(X, (i,)))
    for i in range(k):
        for j in range(k):
            R[i, j] = take(state.sums, (i, j)) / rule.n


@kernel
def advance(
    rule: Rule, state: ChainArrays, key: Word, first: int, c: Floats, log: Log, ks: Size
) -> None:
    """Take a step for each row of c, from step `first` on.

    `key` seeds the noise g, c (step, ≥ p) holds the sources, `log` is filled at its steps, and
    `ks` is `unrolled(k)`.
    """
    k, p = constant(ks, len(state.Wg)), len(state.Ug)
    local = np.empty((7, k, p))  # each shape that is allocated takes its own time to compile
    b, v, h, G, work = local[0, 0], local[1, 0], local[2, 0], local[3], local[4:]
    entry = 0
    for step in range(first, first + len(c)):
        project(state, rule.n, c[step - first], b, v, k, p)
        for i in range(k):
            f = state.given_f[i] if rule.score == GIVEN else rule.sign * score(rule.score, v[i])
            h[i] = rule.rate * math.sqrt(rule.n) * f
        draw_noise(key, step + 1, rule.n, state.noise)
        rows = carray(registers(), (2, k + 1, TILE)) if len(ks) else state.rows
        sums = carray(registers(), (k, k + 1, LANES)) if len(ks) else state.sums
        _update(rule, state, step, b, h, rows, sums, k)
        _collect(state, sums, rule.n, G, k, p)
        orthogonalizer(rule.lowdin, G, state.M, work, k)
        if entry < len(log.steps) and log.steps[entry] == step + 1:
            _record(rule, state, log.Q[entry], log.R[entry], k, p)
            entry += 1
