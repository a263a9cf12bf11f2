"""A step of the algorithm in one pass over the coordinates.

The estimates are held as X = M W: a pass leaves the rows W unnormalized, and the next applies M
as it reads them. With no orthogonalization M stays I. The sample is y = z + U b, with z ~ N(0, I)
and b = c/√n − Uᵀz/n. While a pass writes W it gathers every inner product that the next one needs,
for which z is drawn a step ahead. A sample that the user gives takes the place of z, with b = 0.

Any φ but that of L1 takes one more pass, before that one. So does that under the tangent gradient,
which needs φ(X) Xᵀ before it can step. Either leaves φ(X) in an array for the step to read.

Under the cumulative penalty the pass adds the step to Z, and W is Z shrunk by θ = Σ τλ/n.

Rows are sorted by atom, so U repeats one tile over long stretches. Products with U are taken once
a stretch. On a matrix with no equal rows, each stretch is one tile long.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde._support.vectors import store
from meanfield_pde.sgd.compilation import Size, constant
from meanfield_pde.sgd.compiled_functions import apply_loop
from meanfield_pde.sgd.generator import Singles, Word, fill_normal
from meanfield_pde.sgd.nonlinearities import (
    COMPILED,
    CUMULATIVE,
    IN_PYTHON,
    L1,
    NO_PENALTY,
    call_rule,
    score,
)
from meanfield_pde.sgd.orthogonalization import copy, is_bounded, multiply, orthogonalizer
from meanfield_pde.sgd.stepwise import at_step
from meanfield_pde.sgd.tiles import (
    LANES,
    TILE,
    add_dot,
    load,
    registers,
    shrunk,
    take,
    times_sign,
    zero,
)
from meanfield_pde.sgd.update import KernelSettings, Log

_STORED = -1  # in place of a penalty's code, where `state.phi` holds its values


class ChainArrays(NamedTuple):
    U: Floats  # (stretch, p, TILE)
    bounds: Integers  # (stretch + 1,): the tile at which each stretch begins
    W: Floats  # (tile, k, TILE)
    M: Floats  # (k, k)
    WU: Floats  # (k, p): W U / n
    noise: Singles | Floats  # (2, tile, TILE): z of the even and of the odd step
    Wz: Floats  # (k,): W z / n, for the coming step's z
    Uz: Floats  # (p,): Uᵀ z / n
    S: Floats  # (k, k): X Xᵀ / n
    buffer: Floats  # begins with the coming step's g, unless that is a CUBIC score
    phi: Floats  # (tile, k, TILE): φ(X) at unit strength; empty if the pass evaluates φ itself
    Z: Floats  # (tile, k, TILE): the start and all steps, summed; empty unless CUMULATIVE
    theta: Floats  # (1,): all the penalty so far, by which Z is shrunk
    rows: Floats  # (2, k + 1, TILE): scratch for a tile of X, and for (W, z) summed over a stretch
    sums: Floats  # (k, k + 1, LANES): scratch for W (Wᵀ, z), zero when idle
    sums_with_U: Floats  # (k + 1, p, LANES): scratch for (W, z) U, zero when idle


@kernel
def draw_noise(key: Word, step: int, n: int, noise: Any) -> None:
    """Put z of this step into its half of `noise`."""
    z = noise[step % 2].reshape(noise.shape[1] * TILE)
    fill_normal(key, step * (len(z) // 2), z)
    for j in range(n, len(z)):
        z[j] = 0


@inlined
def _take_sample(y: Floats, step: int, noise: Any) -> None:
    """Put a given sample into this step's half of `noise`."""
    z = noise[step % 2].reshape(noise.shape[1] * TILE)
    for j in range(len(y)):
        z[j] = y[j]


@inlined
def project(
    state: ChainArrays, n: int, is_drawn: bool, c: Floats, b: Floats, v: Floats, k: int, p: int
) -> None:
    """Set b and v = X y / √n of the coming step. Only a sample that `is_drawn` has sources c."""
    for a in range(p):
        b[a] = c[a] / math.sqrt(n) - state.Uz[a] if is_drawn else 0.0
    for i in range(k):
        v[i] = 0
    for j in range(k):
        Wy = state.Wz[j]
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
def _update(
    code: np.int64,
    state: ChainArrays,
    step: int,
    b: Floats,
    h: Floats,
    shrink: Floats,
    rows: Floats,
    sums: Floats,
    k: int,
) -> None:
    """Make the pass W ← M W + h yᵀ − shrink φ(X), with the sums for the next step."""
    U, W, X, totals, p = state.U, state.W, rows[0], rows[1], len(state.Uz)
    theta = state.theta[0]
    for stretch in range(len(U)):
        signal = zero()
        for a in range(p):
            signal = signal + b[a] * load(U, (stretch, a))
        for i in range(k + 1):
            store(totals, (i,), zero())
        for tile in range(state.bounds[stretch], state.bounds[stretch + 1]):
            for i in range(k):
                x = _estimate(state, tile, i, k)
                if code == L1:
                    x = x - times_sign(shrink[i], x)
                elif code == _STORED:
                    x = x - shrink[i] * load(state.phi, (tile, i))
                elif code == CUMULATIVE:  # the step goes to Z, and the penalty comes after it
                    x = load(state.Z, (tile, i))
                store(X, (i,), x)
            y = load(state.noise, (step % 2, tile)) + signal
            z = load(state.noise, (1 - step % 2, tile))
            store(totals, (k,), load(totals, (k,)) + z)
            for i in range(k):
                w = load(X, (i,)) + h[i] * y
                if code == CUMULATIVE:
                    store(state.Z, (tile, i), w)
                    w = shrunk(theta, w)
                store(X, (i,), w)
                store(W, (tile, i), w)
                store(totals, (i,), load(totals, (i,)) + w)
                add_dot(sums, (i, k), w, z)
                for j in range(i + 1):
                    add_dot(sums, (i, j), w, load(X, (j,)))
        for i in range(k + 1):
            for a in range(p):
                add_dot(state.sums_with_U, (i, a), load(totals, (i,)), load(U, (stretch, a)))


@inlined
def _collect(state: ChainArrays, sums: Floats, n: int, G: Floats, k: int, p: int) -> None:
    for i in range(k):
        state.Wz[i] = take(sums, (i, k)) / n
        for j in range(i + 1):
            G[i, j] = G[j, i] = take(sums, (i, j)) / n
        for a in range(p):
            state.WU[i, a] = take(state.sums_with_U, (i, a)) / n
    for a in range(p):
        state.Uz[a] = take(state.sums_with_U, (k, a)) / n


@inlined
def _call_penalty(settings: KernelSettings, state: ChainArrays, k: int) -> None:
    phi = state.phi
    for tile in range(len(phi)):
        for i in range(k):
            store(phi, (tile, i), _estimate(state, tile, i, k))
    apply_loop(settings.penalty_address, phi, phi.size)
    for i in range(k):
        for lane in range(settings.n - (len(phi) - 1) * TILE, TILE):  # φ(0) need not be 0
            phi[len(phi) - 1, i, lane] = 0


@inlined
def _correlate(
    settings: KernelSettings, state: ChainArrays, R: Floats, X: Floats, sums: Floats, k: int
) -> None:
    """Set R = X φ(X)ᵀ / n at unit strength. Leave the φ of L1 in `state.phi`, if it has room."""
    for tile in range(len(state.W)):
        for i in range(k):
            store(X, (i,), _estimate(state, tile, i, k))
        for j in range(k):
            if settings.penalty in (IN_PYTHON, COMPILED):
                phi = load(state.phi, (tile, j))
            else:
                phi = times_sign(1.0, load(X, (j,)))
                if len(state.phi):
                    store(state.phi, (tile, j), phi)
            for i in range(k):
                add_dot(sums, (i, j), phi, load(X, (i,)))
    for i in range(k):
        for j in range(k):
            R[i, j] = take(sums, (i, j)) / settings.n


@inlined
def _remove_normal_part(
    n: int, M: Floats, v: Floats, h: Floats, shrink: Floats, R: Floats, work: Floats, k: int
) -> None:
    """Make the step Δ = h yᵀ − shrink φ(X) tangent, by M ← (I − sym(Δ Xᵀ/n)) M."""
    step_X, kept, product = work[0], work[1], work[2]
    for i in range(k):
        for j in range(k):
            step_X[i, j] = h[i] * v[j] / math.sqrt(n) - shrink[i] * R[j, i]
    for i in range(k):
        for j in range(k):
            kept[i, j] = (i == j) - (step_X[i, j] + step_X[j, i]) / 2
    multiply(kept, M, product, k, k)
    copy(product, M, k, k)


@kernel
def advance(
    settings: KernelSettings,
    state: ChainArrays,
    key: Word | None,
    first: int,
    draws: Floats,
    rates: Floats,
    strengths: Floats,
    log: Log,
    ks: Size,
) -> int:
    """From step `first`, take one for each row of `draws` until X diverges. Return their count.

    `key` seeds the noise z, and a row of `draws` begins with c and ends with ε. Without a key,
    `draws` (step, n) holds the given sample of the step after each. `rates` and `strengths`
    (k, step) are τ/n and λ, `log` is filled at its steps, and `ks` is `unrolled(k)`.
    """
    k, p = constant(ks, len(state.Wz)), len(state.Uz)
    local = np.zeros((9, k, max(k, p)))  # one array, since each shape takes time to compile
    b, v, h, shrink = local[0, 0], local[1, 0], local[2, 0], local[3, 0]
    G, R, work = local[4], local[5], local[6:]
    code, entry = _STORED if len(state.phi) else settings.penalty, 0
    for step in range(first, first + len(draws) + 1):  # the last turn only logs
        logs = entry < len(log.steps) and log.steps[entry] == step
        is_last = step == first + len(draws)
        if is_last and not logs:
            break
        rows = carray(registers(), (2, k + 1, TILE)) if len(ks) else state.rows
        sums = carray(registers(), (k, k + 1, LANES)) if len(ks) else state.sums
        if settings.penalty == COMPILED:
            _call_penalty(settings, state, k)
        if settings.penalty != NO_PENALTY and (logs or settings.tangent):
            _correlate(settings, state, R, rows[0], sums, k)
        if logs:
            multiply(state.M, state.WU, log.Q[entry], k, p)
            copy(R, log.R[entry], k, k)
            copy(state.S, log.S[entry], k, k)
            entry += 1
        if is_last:
            break
        drawn = draws[step - first]
        project(state, settings.n, key is not None, drawn, b, v, k, p)
        call_rule(settings, v, drawn, state.buffer, k, p)
        for i in range(k):
            rate = at_step(rates, i, step - first)
            g = score(settings.rule, settings.cubic, v[i], state.buffer[i])
            h[i] = rate * math.sqrt(settings.n) * g
            shrink[i] = rate * at_step(strengths, i, step - first)
        if settings.tangent:
            _remove_normal_part(settings.n, state.M, v, h, shrink, R, work, k)
        if key is None:
            _take_sample(drawn, step + 1, state.noise)
        else:
            draw_noise(key, step + 1, settings.n, state.noise)
        # A constant code leaves each pass without a branch. The cast hides it from numba, which
        # would compile `_update` for each, so that only LLVM specializes the pass.
        if code == NO_PENALTY:
            _update(np.int64(NO_PENALTY), state, step, b, h, shrink, rows, sums, k)
        elif code == L1:
            _update(np.int64(L1), state, step, b, h, shrink, rows, sums, k)
        elif k == 1 and code == CUMULATIVE:  # a larger k is compiled without this pass
            state.theta[0] += shrink[0]
            _update(np.int64(CUMULATIVE), state, step, b, h, shrink, rows, sums, k)
        else:
            _update(np.int64(_STORED), state, step, b, h, shrink, rows, sums, k)
        _collect(state, sums, settings.n, G, k, p)
        if settings.is_free:
            copy(G, state.S, k, k)
            if not is_bounded(G, settings.largest_square, k):
                return step + 1 - first
        else:
            orthogonalizer(settings.lowdin, G, state.M, work, k)
    return len(draws)
