"""A step of the algorithm in one pass over the coordinates.

The estimates are held as X = M W: a pass leaves the rows W unnormalized, and the next applies M
as it reads them. The sample is y = g + U b, with g ~ N(0, I) and b = c/√n − Uᵀg/n. While a pass
writes W it gathers every inner product that the next one needs, for which g is drawn a step ahead.
A sample that the user gives takes the place of g, with b = 0.

The user's own φ takes a pass of its own before that one. So does any φ under the tangent gradient,
which needs φ(X) Xᵀ before it can step. Either leaves φ(X) in an array for the step to read.

Rows are sorted by atom, so U repeats one tile over long stretches. Products with U are taken once
a stretch. On a matrix with no equal rows, each stretch is one tile long.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde._support.tiles import TILE, load, store, zero
from meanfield_pde.sgd.compilation import Size, constant
from meanfield_pde.sgd.generator import Singles, Word, fill_normal
from meanfield_pde.sgd.nonlinearities import (
    GIVEN,
    L1,
    NO_PENALTY,
    OWN,
    evaluate_own_score,
    penalty,
    score,
)
from meanfield_pde.sgd.orthogonalization import multiply, orthogonalizer
from meanfield_pde.sgd.own_functions import apply_loop
from meanfield_pde.sgd.rule import Log, UpdateRule
from meanfield_pde.sgd.stepwise import at_step
from meanfield_pde.sgd.tiles import LANES, add_dot, registers, take


class ChainArrays(NamedTuple):
    U: Floats  # (stretch, p, TILE)
    bounds: Integers  # (stretch + 1,): the tile at which each stretch begins
    W: Floats  # (tile, k, TILE)
    M: Floats  # (k, k)
    WU: Floats  # (k, p): W U / n
    noise: Singles | Floats  # (2, tile, TILE): g of the even and of the odd step
    Wg: Floats  # (k,): W g / n, for the coming step's g
    Ug: Floats  # (p,): Uᵀ g / n
    f: Floats  # (k,): the coming step's f(v), unless the score is built in
    phi: Floats  # (tile, k, TILE): its φ(X) at unit strength; empty if the step evaluates that
    rows: Floats  # (2, k + 1, TILE): scratch for a tile of X, and for (W, g) summed over a stretch
    sums: Floats  # (k, k + 1, LANES): scratch for W (Wᵀ, g), zero when idle
    sums_with_U: Floats  # (k + 1, p, LANES): the same for (W, g) U


@kernel
def draw_noise(key: Word, step: int, n: int, noise: Any) -> None:
    """Put g of this step into its half of `noise`."""
    g = noise[step % 2].reshape(noise.shape[1] * TILE)
    fill_normal(key, step * (len(g) // 2), g)
    for j in range(n, len(g)):
        g[j] = 0


@inlined
def _take_sample(y: Floats, step: int, noise: Any) -> None:
    """The same for a given sample."""
    g = noise[step % 2].reshape(noise.shape[1] * TILE)
    for j in range(len(y)):
        g[j] = y[j]


@inlined
def project(
    state: ChainArrays, n: int, is_drawn: bool, c: Floats, b: Floats, v: Floats, k: int, p: int
) -> None:
    """b and v = X y / √n of the coming step. Only a sample that `is_drawn` has sources c."""
    for a in range(p):
        b[a] = c[a] / math.sqrt(n) - state.Ug[a] if is_drawn else 0.0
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
def _penalized(
    code: int, inverse_scale: float, state: ChainArrays, shrink: float, tile: int, i: int, x: Any
) -> Any:
    if code == NO_PENALTY:
        return x
    if code == GIVEN:
        return x - shrink * load(state.phi, (tile, i))
    return x - penalty(code, shrink, inverse_scale, x)


@inlined
def _update(
    code: int,
    inverse_scale: float,
    state: ChainArrays,
    step: int,
    b: Floats,
    h: Floats,
    shrink: Floats,
    rows: Floats,
    sums: Floats,
    k: int,
) -> None:
    """The pass: W ← M W + h yᵀ − shrink φ(X), with the sums for the next step.

    `code` is the penalty's, and GIVEN wherever `state.phi` holds its values.
    """
    U, W, X, totals, p = state.U, state.W, rows[0], rows[1], len(state.Ug)
    for stretch in range(len(U)):
        signal = zero()
        for a in range(p):
            signal = signal + b[a] * load(U, (stretch, a))
        for i in range(k + 1):
            store(totals, (i,), zero())
        for tile in range(state.bounds[stretch], state.bounds[stretch + 1]):
            for i in range(k):
                x = _estimate(state, tile, i, k)
                store(X, (i,), _penalized(code, inverse_scale, state, shrink[i], tile, i, x))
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
def _evaluate_own_phi(rule: UpdateRule, state: ChainArrays, k: int) -> None:
    phi = state.phi
    for tile in range(len(phi)):
        for i in range(k):
            store(phi, (tile, i), _estimate(state, tile, i, k))
    apply_loop(rule.own_penalty, phi, phi.size)
    for i in range(k):
        for lane in range(rule.n - (len(phi) - 1) * TILE, TILE):  # φ(0) need not be 0
            phi[len(phi) - 1, i, lane] = 0


@inlined
def _correlate(
    rule: UpdateRule, state: ChainArrays, R: Floats, X: Floats, sums: Floats, k: int
) -> None:
    """R = X φ(X)ᵀ / n at unit strength. A built-in φ is left in `state.phi`, if that has room."""
    for tile in range(len(state.W)):
        for i in range(k):
            store(X, (i,), _estimate(state, tile, i, k))
        for j in range(k):
            if rule.penalty in (GIVEN, OWN):
                phi = load(state.phi, (tile, j))
            else:
                phi = penalty(rule.penalty, 1.0, rule.inverse_scale, load(X, (j,)))
                if len(state.phi):
                    store(state.phi, (tile, j), phi)
            for i in range(k):
                add_dot(sums, (i, j), phi, load(X, (i,)))
    for i in range(k):
        for j in range(k):
            R[i, j] = take(sums, (i, j)) / rule.n


@inlined
def _remove_normal_part(
    n: int, M: Floats, v: Floats, h: Floats, shrink: Floats, R: Floats, work: Floats, k: int
) -> None:
    """M ← (I − sym(S Xᵀ/n)) M for the step S = h yᵀ − shrink φ(X), so that M W + S is tangent."""
    SX, kept, product = work[0], work[1], work[2]
    for i in range(k):
        for j in range(k):
            SX[i, j] = h[i] * v[j] / math.sqrt(n) - shrink[i] * R[j, i]
    for i in range(k):
        for j in range(k):
            kept[i, j] = (i == j) - (SX[i, j] + SX[j, i]) / 2
    multiply(kept, M, product, k, k)
    for i in range(k):
        for j in range(k):
            M[i, j] = product[i, j]


@kernel
def advance(
    rule: UpdateRule,
    state: ChainArrays,
    key: Word | None,
    first: int,
    draws: Floats,
    rates: Floats,
    strengths: Floats,
    log: Log,
    ks: Size,
) -> None:
    """Take a step for each row of `draws`, from step `first` on.

    `key` seeds the noise g, and `draws` (step, ≥ p) holds the sources c. Without a key, `draws`
    (step, n) holds the given sample of the step after each. `rates` and `strengths` (k, step) are
    τ/n and λ, `log` is filled at its steps, and `ks` is `unrolled(k)`.
    """
    k, p = constant(ks, len(state.Wg)), len(state.Ug)
    local = np.zeros((9, k, p))  # each shape that is allocated takes its own time to compile
    b, v, h, shrink = local[0, 0], local[1, 0], local[2, 0], local[3, 0]
    G, R, work = local[4], local[5], local[6:]
    code, entry = GIVEN if len(state.phi) else rule.penalty, 0
    for step in range(first, first + len(draws) + 1):  # the last turn only logs
        logs = entry < len(log.steps) and log.steps[entry] == step
        is_last = step == first + len(draws)
        if is_last and not logs:
            break
        rows = carray(registers(), (2, k + 1, TILE)) if len(ks) else state.rows
        sums = carray(registers(), (k, k + 1, LANES)) if len(ks) else state.sums
        if rule.penalty == OWN:
            _evaluate_own_phi(rule, state, k)
        if rule.penalty != NO_PENALTY and (logs or rule.tangent):
            _correlate(rule, state, R, rows[0], sums, k)
        if logs:
            multiply(state.M, state.WU, log.Q[entry], k, p)
            for i in range(k):
                for j in range(k):
                    log.R[entry, i, j] = R[i, j]
            entry += 1
        if is_last:
            break
        project(state, rule.n, key is not None, draws[step - first], b, v, k, p)
        evaluate_own_score(rule, v, state.f, k)
        for i in range(k):
            rate = at_step(rates, i, step - first)
            h[i] = rate * math.sqrt(rule.n) * rule.sign * score(rule.score, v[i], state.f[i])
            shrink[i] = rate * at_step(strengths, i, step - first)
        if rule.tangent:
            _remove_normal_part(rule.n, state.M, v, h, shrink, R, work, k)
        if key is None:
            _take_sample(draws[step - first], step + 1, state.noise)
        else:
            draw_noise(key, step + 1, rule.n, state.noise)
        if code == NO_PENALTY:  # the commonest two get a pass of their own, without a branch
            _update(NO_PENALTY, rule.inverse_scale, state, step, b, h, shrink, rows, sums, k)
        elif code == L1:
            _update(L1, rule.inverse_scale, state, step, b, h, shrink, rows, sums, k)
        else:
            _update(code, rule.inverse_scale, state, step, b, h, shrink, rows, sums, k)
        _collect(state, sums, rule.n, G, k, p)
        orthogonalizer(rule.lowdin, G, state.M, work, k)
