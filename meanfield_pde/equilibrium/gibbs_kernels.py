"""Integrals against exp(a x²/2 + b x − t Φ(x)), whose peaks and cusps may have any width.

`cuts` and `powers` are those of the `Potential` Φ, and `room` is scratch for the panels.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel

CAPACITY = 2048  # panels of one rule, beyond those that it starts from
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)

_FLATTEST = 1e-7  # the least curvature of a tail: a width of 3000
_HEAVIEST = 1e6  # E x⁴ above this means that the norm sits beyond |x| = 1000


@kernel
def _penalty(x: float, piece: int, cuts: Floats, powers: Floats) -> float:
    """Φ(x), for an x on this piece."""
    z = (2 * x - cuts[piece] - cuts[piece + 1]) / (cuts[piece + 1] - cuts[piece])
    value = 0.0
    for degree in range(powers.shape[1] - 1, -1, -1):
        value = value * z + powers[piece, degree]
    return value


@kernel
def gibbs_rule(a: float, b: float, t: float, cuts: Floats, powers: Floats, room: Floats) -> Floats:
    """Rows of nodes x, probabilities and Φ(x), (3, node), on panels that no cut lies inside.

    Panels are halved until the exponent varies little on each, and dropped once they are seen to
    lie far below its maximum. `room` is (3, CAPACITY + cuts, 3), and the rule is empty if that
    does not suffice.
    """
    active, waiting, kept = room[0], room[1], room[2]  # rows of (left, right, piece)
    count, n_kept, top = len(cuts) - 1, 0, -1e300
    for i in range(count):
        active[i, 0], active[i, 1], active[i, 2] = cuts[i], cuts[i + 1], i
    while count:
        heights = np.empty((count, 3))
        for i in range(count):
            for j in range(3):
                x = active[i, 0] + j / 2 * (active[i, 1] - active[i, 0])
                heights[i, j] = x * (a / 2 * x + b) - t * _penalty(
                    x, int(active[i, 2]), cuts, powers
                )
                top = max(top, heights[i, j])
        n_waiting = 0
        for i in range(count):
            left, right = active[i, 0], active[i, 1]
            first, middle, last = heights[i, 0], heights[i, 1], heights[i, 2]
            bend = abs(first - 2 * middle + last)
            # Far out, a wide panel and a power of x make up for a low density.
            negligible = 40 if max(-left, right) <= 16 else 90
            if max(first, middle, last) + bend < top - negligible:
                continue
            if max(n_kept, n_waiting) + 2 > len(kept):
                return np.empty((3, 0))
            if bend <= 2 and abs(last - first) <= 10:
                kept[n_kept, 0], kept[n_kept, 1], kept[n_kept, 2] = left, right, active[i, 2]
                n_kept += 1
                continue
            for half in range(2):
                waiting[n_waiting, half], waiting[n_waiting, 2] = active[i, half], active[i, 2]
                waiting[n_waiting, 1 - half] = (left + right) / 2
                n_waiting += 1
        active, waiting, count = waiting, active, n_waiting

    rule, total = np.empty((3, n_kept * len(NODES))), 0.0
    for i in range(n_kept):
        centre, radius = (kept[i, 1] + kept[i, 0]) / 2, (kept[i, 1] - kept[i, 0]) / 2
        for j in range(len(NODES)):
            x, node = centre + radius * NODES[j], i * len(NODES) + j
            penalty = _penalty(x, int(kept[i, 2]), cuts, powers)
            weight = radius * WEIGHTS[j] * np.exp(x * (a / 2 * x + b) - t * penalty - top)
            rule[0, node], rule[1, node], rule[2, node] = x, weight, penalty
            total += weight
    for node in range(rule.shape[1]):
        rule[1, node] /= total
    return rule


@kernel
def normalize(
    a: float,
    ceiling: float,
    fields: Floats,
    weights: Floats,
    t: float,
    cuts: Floats,
    powers: Floats,
    room: Floats,
) -> tuple[float, Floats, bool]:
    """From the guess `a`, the a below `ceiling` at which E x² = 1 over atoms with b = `fields`.

    `fields` and `weights` are (atom,). Also returns each atom's mean, and whether the norm runs
    away, so that no such a exists. On failure a is NaN. E x² grows with a, so Newton's method in
    log(ceiling − a) keeps a bracket.
    """
    highest = ceiling - _FLATTEST
    a, low, high = min(a, highest), -1e300, 1e300
    means = np.zeros(len(fields))
    for attempt in range(200):
        norm = fourth = slope = 0.0
        for atom in range(len(fields)):
            rule = gibbs_rule(a, fields[atom], t, cuts, powers, room)
            if not rule.shape[1]:
                return np.nan, means, False
            m1 = m2 = m4 = 0.0
            for node in range(rule.shape[1]):
                x, probability = rule[0, node], rule[1, node]
                m1 += probability * x
                m2 += probability * x * x
                m4 += probability * x**4
            means[atom] = m1
            norm += weights[atom] * m2
            fourth += weights[atom] * m4
            slope += weights[atom] * (m4 - m2 * m2) / 2
        if norm < 1 and a >= highest:
            return a, means, True
        low, high = (a, high) if norm < 1 else (low, a)
        if abs(norm - 1) < 1e-13 or high - low <= 1e-14 * abs(a):
            return a, means, fourth > _HEAVIEST
        gap = ceiling - a
        step = np.log(norm) * norm / max(slope * gap, 1e-300)
        trial = min(a - gap * np.expm1(min(step, 3.0)), a + 10 * (1 + abs(a)), highest)
        circling = attempt > 8 and attempt % 2 and high - low < 1e299
        if circling or not low < trial < high:
            if high - low > 1e299:  # the step is below rounding
                return a, means, fourth > _HEAVIEST
            gap = ceiling - high
            trial = high - gap * np.expm1(np.log1p((high - low) / gap) / 2)
        a = trial
    return np.nan, means, False
