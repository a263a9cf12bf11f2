"""A step of the algorithm in one pass over the coordinates.

The estimates are held as X = M W: a pass leaves the rows W unnormalized, and the next applies M
as it reads them. The sample is y = g + U b, with g ~ N(0, I) and b = c/√n − Uᵀg/n. While a pass
writes W it gathers every inner product that the next one needs, for which g is drawn a step ahead.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats, Integers
from meanfield_pde.sgd.compilation import Size, inlined, linked
from meanfield_pde.sgd.generator import Singles, Word, fill_normal
from meanfield_pde.sgd.nonlinearities import GIVEN, NO_PENALTY, penalty, score
from meanfield_pde.sgd.orthogonalization import multiply, orthogonalizer
from meanfield_pde.sgd.rule import Log, Rule
from meanfield_pde.sgd.tiles import LANES, WIDTH, add_dot, load, store


class State(NamedTuple):
    U: Floats  # (distinct tile, p, WIDTH): rows sorted by atom make few, which stay in the cache
    tile_of_U: Integers  # (tile,)
    W: Floats  # (tile, k, WIDTH)
    M: Floats  # (k, k)
    WU: Floats  # (k, p): W U / n
    noise: Singles  # (2, tile, WIDTH): g of the even and of the odd step
    Wg: Floats  # (k,): W g / n, for the coming step's g
    Ug: Floats  # (p,): Uᵀ g / n
    given_f: Floats  # (k,): the coming step's f(v), if the score is GIVEN
    given_phi: Floats  # (tile, k, WIDTH): its φ(X), if the penalty is GIVEN
    X: Floats  # (k, WIDTH): scratch
    sums: Floats  # (k + 1, k + 1 + p, LANES): scratch for (W, g) times (Wᵀ, g, U); zero when idle


@inlined
def draw_noise(key: Word, step: int, n: int, noise: Singles) -> None:
    """Put g of this step into its half of `noise`."""
    g = noise[step % 2].reshape(noise.shape[1] * WIDTH)
    fill_normal(key, step * (len(g) // 2), g)
    for j in range(n, len(g)):
        g[j] = 0


@inlined
def project(state: State, n: int, c: Floats, b: Floats, v: Floats, k: int, p: int) -> None:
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
def _estimate(state: State, tile: int, i: int, k: int) -> Any:
    x = state.M[i, 0] * load(state.W, (tile, 0))
    for j in range(1, k):
        x = x + state.M[i, j] * load(state.W, (tile, j))
    return x


@inlined
def _update(rule: Rule, state: State, step: int, b: Floats, h: Floats, k: int, p: int) -> None:
    """The pass: W ← X + h yᵀ − (τ/n) φ(X), with the sums for the next step."""
    U, W, X, sums = state.U, state.W, state.X, state.sums
    for tile in range(len(W)):
        u = state.tile_of_U[tile]
        for i in range(k):
            x = _estimate(state, tile, i, k)
            if rule.penalty == GIVEN:
                x = x - rule.rate * load(state.given_phi, (tile, i))
            elif rule.penalty != NO_PENALTY:
                x = x - rule.rate * rule.strength * penalty(rule.penalty, rule.inverse_scale, x)
            store(X, (i,), x)
        y = load(state.noise, (step % 2, tile))
        for a in range(p):
            y = y + b[a] * load(U, (u, a))
        g = load(state.noise, (1 - step % 2, tile))
        for i in range(k):
            w = load(X, (i,)) + h[i] * y
            store(W, (tile, i), w)
            add_dot(sums, (i, i), w, w)
            add_dot(sums, (i, k), w, g)
            for j in range(i):
                add_dot(sums, (i, j), w, load(W, (tile, j)))
            for a in range(p):
                add_dot(sums, (i, k + 1 + a), w, load(U, (u, a)))
        for a in range(p):
            add_dot(sums, (k, k + 1 + a), g, load(U, (u, a)))


@inlined
def _take(sums: Floats, i: int, j: int) -> float:
    total = 0.0
    for lane in range(LANES):
        total += sums[i, j, lane]
        sums[i, j, lane] = 0
    return total


@inlined
def _collect(state: State, n: int, G: Floats, k: int, p: int) -> None:
    for i in range(k):
        state.Wg[i] = _take(state.sums, i, k) / n
        for j in range(i + 1):
            G[i, j] = G[j, i] = _take(state.sums, i, j) / n
        for a in range(p):
            state.WU[i, a] = _take(state.sums, i, k + 1 + a) / n
    for a in range(p):
        state.Ug[a] = _take(state.sums, k, k + 1 + a) / n


@linked
def _record(rule: Rule, state: State, Q: Floats, R: Floats) -> None:
    k, p = Q.shape
    multiply(state.M, state.WU, Q, k, p)
    if rule.penalty == NO_PENALTY:
        return
    for tile in range(len(state.W)):
        for i in range(k):
            store(state.X, (i,), _estimate(state, tile, i, k))
        for j in range(k):
            phi = penalty(rule.penalty, rule.inverse_scale, load(state.X, (j,)))
            for i in range(k):
                add_dot(state.sums, (i, j), phi, load(state.X, (i,)))
    for i in range(k):
        for j in range(k):
            R[i, j] = rule.strength * _take(state.sums, i, j) / rule.n


@linked
def advance(
    rule: Rule, state: State, key: Word, first: int, c: Floats, log: Log, ks: Size, ps: Size
) -> None:
    """Take a step for each row of c, from step `first` on."""
    k, p = len(ks) or len(state.Wg), len(ps) or len(state.Ug)
    b, v, h = np.empty(p), np.empty(k), np.empty(k)
    G, work = np.empty((k, k)), np.empty((3, k, k))
    entry = 0
    for step in range(first, first + len(c)):
        project(state, rule.n, c[step - first], b, v, k, p)
        for i in range(k):
            f = state.given_f[i] if rule.score == GIVEN else rule.sign * score(rule.score, v[i])
            h[i] = rule.rate * math.sqrt(rule.n) * f
        draw_noise(key, step + 1, rule.n, state.noise)
        _update(rule, state, step, b, h, k, p)
        _collect(state, rule.n, G, k, p)
        orthogonalizer(rule.lowdin, G, state.M, work, k)
        if entry < len(log.steps) and log.steps[entry] == step + 1:
            _record(rule, state, log.Q[entry], log.R[entry])
            entry += 1
