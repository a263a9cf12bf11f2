"""The passes over the particles, in single precision and in blocks that stay in the cache.

A block has a column for each particle and the rows [Y, X, Z, f]: k each of the predictor, the
position and the raw noise, and then the features of which u is a linear function.
"""

import numba
import numpy as np

LANES = 256
PENALTIES = ("l1", "huber", "log", "mcp")

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")
word = np.uint32  # numba widens every result to 64 bits


@kernel
def gradient(kind, scale, x, out):
    """φ at unit strength, of flat arrays."""
    one, zero, slope = np.float32(1), np.float32(0), np.float32(1 / scale)
    for n in range(len(x)):
        size = abs(x[n]) * slope
        if kind == 0:
            height = one
        elif kind == 1:
            height = min(size, one)
        elif kind == 2:
            height = one / (one + size)
        else:
            height = max(one - size, zero)
        out[n] = height if x[n] > 0 else -height


@kernel
def add_product(left, right, scratch, total):
    np.dot(left, right.T, scratch)
    for i in range(len(left)):
        for j in range(len(right)):
            total[i, j] += scratch[i, j]


@kernel
def stage(blocks, groups, maps, source, target, pull, kind, scale, sums):
    """rows[target] = map @ (the last rows) − pull φ(rows[source]), where both name a first row.

    With x the new rows, x [φ(x), f]ᵀ is added to each group's `sums`.
    """
    k, height = maps.shape[1], blocks.shape[1]
    moved, tests = np.empty((k, LANES), np.float32), np.empty((height - 2 * k, LANES), np.float32)
    scratch = np.empty((k, len(tests)), np.float32)
    flat_tests = tests.ravel()
    for b in range(len(blocks)):
        rows = blocks[b]
        np.dot(maps[groups[b]], rows[height - maps.shape[2] :], moved)
        gradient(kind, scale, rows[source : source + k].ravel(), flat_tests)
        new = rows[target : target + k].ravel()
        for i in range(k):
            row, weight = rows[target + i], pull[i]
            for n in range(LANES):
                row[n] = moved[i, n] - weight * tests[i, n]
        gradient(kind, scale, new, flat_tests)
        features, copy = rows[3 * k :].ravel(), flat_tests[len(new) :]
        for n in range(len(features)):
            copy[n] = features[n]
        add_product(rows[target : target + k], tests, scratch, sums[groups[b]])


@kernel
def increment(counter):
    """A hash of `counter`, bent into a smooth law with the normal's first seven moments.

    A weak scheme needs no more, and unlike the ziggurat this is vectorized.
    """
    bits = word(word(counter ^ word(counter >> word(16))) * word(0x7FEB352D))
    bits = word(word(bits ^ word(bits >> word(15))) * word(0x846CA68B))
    u = np.float32(np.int32(bits)) * np.float32(2.0**-31)
    return u * (np.float32(1.247013) + np.float32(0.133757) / (np.float32(1.069685) - u * u))


@kernel
def draw(blocks, groups, k, seeds, sums):
    """Z = the sum of an increment for each of `seeds` (draw, block).

    The products of the rows [X, Z, f] with each other are added to each group's `sums`.
    """
    scratch = np.empty(sums.shape[1:], np.float32)
    for b in range(len(blocks)):
        noise = blocks[b, 2 * k : 3 * k].ravel()
        noise[:] = 0
        for d in range(len(seeds)):
            seed = seeds[d, b]
            for n in range(len(noise)):
                noise[n] += increment(word(seed + n * 0x9E3779B9))
        # BLAS is faster on two halves than on the symmetric whole.
        add_product(blocks[b, k : 2 * k], blocks[b, k:], scratch[:k], sums[groups[b], :k])
        add_product(blocks[b, 2 * k :], blocks[b, k:], scratch[k:], sums[groups[b], k:])


@kernel
def histogram(blocks, labels, low, width, counts):
    """Add X to `counts` (estimate, label, bin), on even bins."""
    k, _, bins = counts.shape
    for b in range(len(blocks)):
        for i in range(k):
            for n in range(LANES):
                place = (blocks[b, k + i, n] - low) / width
                if 0 <= place < bins:
                    counts[i, labels[b, n], int(place)] += 1
