"""Integrals against exp(a x²/2 + h x − t Φ(x)), whose peaks and cusps may have any width.

All kernels take these arguments alike:

    cuts, at_cuts, powers    those of the `Potential` Φ
    panels, rule             scratch, from `workspace`
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel

NO_FIELD = 1e-14  # a smaller |h| is the rounding of 0

_CAPACITY = 2048  # panels of one rule, beyond those that it starts from
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_LEFT, _RIGHT, _PIECE, _AT_LEFT, _AT_RIGHT, _AT_MIDDLE = range(6)  # a panel, and the exponent on it

_FLATTEST = 1e-7  # the least curvature of a tail: a width of 3000
_HEAVIEST = 1e6  # E x⁴ above this means that the norm sits beyond |x| = 1000
_LINEAR = 3e-8  # a Newton step whose square is rounding


def workspace(cuts: Floats) -> tuple[Floats, Floats]:
    """Return `panels` (2, panel, 6) for two generations of halving, and `rule` (3, node)."""
    most = _CAPACITY + len(cuts)
    return np.empty((2, most, 6)), np.empty((3, most * len(_NODES)))


@kernel
def _penalty(x: float, piece: int, cuts: Floats, powers: Floats) -> float:
    """Return Φ(x), for an x on the `piece` with this index."""
    z = (2 * x - cuts[piece] - cuts[piece + 1]) / (cuts[piece + 1] - cuts[piece])
    value = 0.0
    for degree in range(powers.shape[1] - 1, -1, -1):
        value = value * z + powers[piece, degree]
    return value


@kernel
def _exponent(x: float, penalty: float, a: float, h: float, t: float) -> float:
    return x * (a / 2 * x + h) - t * penalty


@kernel
def gibbs_rule(
    a: float,
    h: float,
    t: float,
    cuts: Floats,
    at_cuts: Floats,
    powers: Floats,
    panels: Floats,
    rule: Floats,
) -> int:
    """Fill the rows of `rule` with nodes x, weights in proportion to probability, and Φ(x).

    The pieces of Φ are halved until the exponent varies little on each panel, and a panel is
    dropped once it is seen to lie far below the maximum. Returns the number of nodes, which is 0
    if the scratch does not suffice.
    """
    now, count, nodes, top = 0, len(cuts) - 1, 0, -1e300
    for i in range(count):
        left, right = cuts[i], cuts[i + 1]
        first = _exponent(left, at_cuts[i], a, h, t)
        last = _exponent(right, at_cuts[i + 1], a, h, t)
        middle = _exponent((left + right) / 2, powers[i, 0], a, h, t)
        panels[0, i, _LEFT], panels[0, i, _RIGHT], panels[0, i, _PIECE] = left, right, i
        panels[0, i, _AT_LEFT], panels[0, i, _AT_RIGHT] = first, last
        panels[0, i, _AT_MIDDLE], top = middle, max(top, first, middle, last)
    while count:
        halves = 0
        for i in range(count):
            left, right = panels[now, i, _LEFT], panels[now, i, _RIGHT]
            first, last = panels[now, i, _AT_LEFT], panels[now, i, _AT_RIGHT]
            middle, piece = panels[now, i, _AT_MIDDLE], int(panels[now, i, _PIECE])
            bend = abs(first - 2 * middle + last)
            depth = max(top - max(first, middle, last) - bend, 0.0)
            # Far out, a wide panel and a power of x make up for a low density.
            if depth > (40 if max(-left, right) <= 16 else 90):
                continue
            if halves + 2 > panels.shape[1] or nodes == rule.shape[1]:
                return 0
            centre, radius = (right + left) / 2, (right - left) / 2
            # A panel that holds less of the mass needs fewer digits of it.
            if bend <= 2 + depth / 8 and abs(last - first) <= 10 + depth / 2:
                for j in range(len(_NODES)):
                    x = rule[0, nodes + j] = centre + radius * _NODES[j]
                    rule[1, nodes + j] = radius * _WEIGHTS[j]
                    rule[2, nodes + j] = _penalty(x, piece, cuts, powers)
                nodes += len(_NODES)
                continue
            for end in range(2):  # the half with this end at the centre
                for column in range(_AT_MIDDLE):
                    panels[1 - now, halves, column] = panels[now, i, column]
                x = centre + radius * (0.5 - end)
                height = _exponent(x, _penalty(x, piece, cuts, powers), a, h, t)
                panels[1 - now, halves, _LEFT + end] = centre
                panels[1 - now, halves, _AT_LEFT + end] = middle
                panels[1 - now, halves, _AT_MIDDLE], top = height, max(top, height)
                halves += 1
        now, count = 1 - now, halves
    for node in range(nodes):
        rule[1, node] *= np.exp(_exponent(rule[0, node], rule[2, node], a, h, t) - top)
    return nodes


@kernel
def spreads(
    a: float,
    fields: Floats,
    t: float,
    cuts: Floats,
    at_cuts: Floats,
    powers: Floats,
    panels: Floats,
    rule: Floats,
    out: Floats,
) -> bool:
    """Fill `out` (2, field) with the mean and the variance of x, and return whether that worked."""
    for i in range(len(fields)):
        nodes = gibbs_rule(a, fields[i], t, cuts, at_cuts, powers, panels, rule)
        mass = mean = variance = 0.0
        for node in range(nodes):
            mass, mean = mass + rule[1, node], mean + rule[1, node] * rule[0, node]
        if not mass:
            return False
        for node in range(nodes):
            variance += rule[1, node] * (rule[0, node] - mean / mass) ** 2
        out[0, i], out[1, i] = mean / mass, variance / mass
    return True


@kernel
def normalize(
    a: float,
    ceiling: float,
    b: Floats,
    t: float,
    atoms: Floats,
    weights: Floats,
    cuts: Floats,
    at_cuts: Floats,
    powers: Floats,
    panels: Floats,
    rule: Floats,
    overlap: Floats,
) -> tuple[float, bool]:
    """Return the a at which E x² = 1, or NaN on failure, and whether the norm runs away instead.

    E x² grows with a, so Newton's method in log(ceiling − a) keeps a bracket.

    a : the first guess
    ceiling : the a from which on the density has no integral
    b, atoms, weights : (p,), (atom, p) and (atom,). The atom u has the field h = b·u
    overlap : (2, p), which takes E[x u] and its derivative by a
    """
    highest = ceiling - _FLATTEST
    a, low, high = min(a, highest), -1e300, 1e300
    for attempt in range(200):
        norm = fourth = slope = 0.0
        for source in range(len(b)):
            overlap[0, source] = overlap[1, source] = 0
        at_no_field = 0.0, 0.0, 0.0, 0.0, 0.0  # which most atoms of a sparse prior share
        for atom in range(len(atoms)):
            h = 0.0
            for source in range(len(b)):
                h += atoms[atom, source] * b[source]
            m0, m1, m2, m3, m4 = at_no_field
            if abs(h) > NO_FIELD or not m0:
                m0 = m1 = m2 = m3 = m4 = 0.0
                for node in range(gibbs_rule(a, h, t, cuts, at_cuts, powers, panels, rule)):
                    x, mass = rule[0, node], rule[1, node]
                    m0, m1, m2 = m0 + mass, m1 + mass * x, m2 + mass * x * x
                    m3, m4 = m3 + mass * x * x * x, m4 + mass * x * x * x * x
                if not m0:
                    return np.nan, False
                m1, m2, m3, m4 = m1 / m0, m2 / m0, m3 / m0, m4 / m0
                if abs(h) <= NO_FIELD:
                    at_no_field = m0, m1, m2, m3, m4
            norm += weights[atom] * m2
            fourth += weights[atom] * m4
            slope += weights[atom] * (m4 - m2 * m2) / 2
            for source in range(len(b)):
                overlap[0, source] += weights[atom] * atoms[atom, source] * m1
                overlap[1, source] += weights[atom] * atoms[atom, source] * (m3 - m1 * m2) / 2
        if norm < 1 and a >= highest:
            return a, True
        low, high = (a, high) if norm < 1 else (low, a)
        gap = ceiling - a
        step = np.log(norm) * norm / max(slope * gap, 1e-300)
        if max(abs(norm - 1), abs(step)) < _LINEAR:  # the last step needs no new integrals
            for source in range(len(b)):
                overlap[0, source] -= gap * step * overlap[1, source]
            return a - gap * step, fourth > _HEAVIEST
        if abs(norm - 1) < 1e-13 or high - low <= 1e-14 * abs(a):
            return a, fourth > _HEAVIEST
        trial = min(a - gap * np.expm1(min(step, 3.0)), a + 10 * (1 + abs(a)), highest)
        circling = attempt > 8 and attempt % 2 and high - low < 1e299
        if circling or not low < trial < high:
            if high - low > 1e299:  # the step is below rounding
                return a, fourth > _HEAVIEST
            gap = ceiling - high
            trial = high - gap * np.expm1(np.log1p((high - low) / gap) / 2)
        a = trial
    return np.nan, False
