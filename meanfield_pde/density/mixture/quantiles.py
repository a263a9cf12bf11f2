"""A joint law as the quantiles of its marginals and their copula, which are smooth in u.

Both are tabulated at evenly spaced normal scores z, the probability below being N(z). So a normal
law is a straight line. The copula is held as its departure from independence: along each axis,
the entry g is C(z_g) − N(z_g) C(∞), and one more entry is C(∞).
"""

import math
from functools import cached_property
from statistics import NormalDist

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.state import AtomLaw, Patch

_PARTS = 4  # of a cell, between which its quantiles are interpolated
_NO_MASS = 6.5  # a normal score beyond which none is placed
_NO_JOINT_MASS = 4.8


class NormalScores:
    """An odd number of evenly spaced normal scores, which leave out `tail` at each end."""

    def __init__(self, count: float, tail: float) -> None:
        self.z = np.linspace(1, -1, 2 * int(count / 2) + 1) * NormalDist().inv_cdf(tail)
        self.step = float(self.z[1] - self.z[0])

    @cached_property
    def below(self) -> Floats:
        return np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in self.z])

    def quantiles(self, patch: AtomLaw) -> Floats:
        """Return the quantiles of each marginal at these scores, (axis, score)."""
        logits, out = np.log(self.below / self.below[::-1]), []
        for i, axis in enumerate(patch.grid.axes):
            parts = np.arange(_PARTS * (len(axis.faces) - 1) + 1) / _PARTS
            x = np.interp(parts, np.arange(len(axis.faces)), axis.faces)
            out.append(_inverse(x, axis.rebin(patch.marginal(i), 0, x), logits))
        return np.array(out)

    def copulas(self, masses: Floats) -> Floats:
        """Return the copulas (node, entry), from the `copula_masses` of each node."""
        for axis in range(1, masses.ndim):
            below = np.moveaxis(np.cumsum(masses, axis), axis, -1)
            masses = np.moveaxis(below - below[..., -1:] * np.append(self.below, 0), -1, axis)
        return masses.reshape(len(masses), -1)


def copula_masses(patch: Patch, quantiles: Floats) -> Floats:
    """Return the patch's masses between the `quantiles` (axis, score), and beyond them."""
    return patch.on_bins([np.concatenate([[-np.inf], row, [np.inf]]) for row in quantiles])


@kernel
def _inverse(x: Floats, masses: Floats, logits: Floats) -> Floats:
    """Return the x at which the odds of lying below have these logarithms, by local cubics.

    The law is followed from its median outwards, as far as the scheme's ringing leaves it monotone.
    """
    n = len(masses)
    below, above = np.zeros(n + 1), np.zeros(n + 1)
    for cell in range(n):
        below[cell + 1] = below[cell] + masses[cell]
        above[n - 1 - cell] = above[n - cell] + masses[n - 1 - cell]
    odds, kept, count = np.empty(n + 1), np.empty(n + 1), 0
    first = 0
    while below[first + 1] < 0.5:
        first += 1
    while first > 0 and below[first - 1] > 0:
        first -= 1
    for face in range(first, n + 1):
        if above[face] <= 0:
            break
        if below[face] > 0:
            odds[count] = math.log(below[face] / above[face])
            kept[count] = x[face]
            count += count == 0 or odds[count] > odds[count - 1] + 1e-9
    out, j = np.full(len(logits), x[first]), 0
    for m in range(len(logits) if count > 3 else 0):
        while j < count - 2 and odds[j + 1] < logits[m]:
            j += 1
        share = (logits[m] - odds[j]) / (odds[j + 1] - odds[j])
        out[m] = kept[j] + (kept[j + 1] - kept[j]) * min(max(share, -1.0), 2.0)
        if 0 <= share <= 1:
            start, total = min(max(j - 1, 0), count - 4), 0.0
            for node in range(start, start + 4):
                term = kept[node]
                for other in range(start, start + 4):
                    if other != node:
                        term *= (logits[m] - odds[other]) / (odds[node] - odds[other])
                total += term
            out[m] = min(max(total, kept[j]), kept[j + 1])
    return out


@kernel
def _scores_at(
    q: Floats, step: float, edges: Floats, reach: float, slopes: Floats, out: Floats
) -> tuple[int, int]:
    """Invert the quantiles `q` by a monotone cubic, at the edges whose score is within ±`reach`.

    Returns the edges just outside those. `q` is made increasing, and `slopes` is overwritten.
    """
    n, middle = len(q), len(q) // 2
    for m in range(1, middle + 1):
        q[middle + m] = max(q[middle + m], q[middle + m - 1] + 1e-12)
        q[middle - m] = min(q[middle - m], q[middle - m + 1] - 1e-12)
    slopes[0], slopes[n - 1] = q[1] - q[0], q[n - 1] - q[n - 2]
    for m in range(1, n - 1):
        slope = (q[m + 1] - q[m - 1]) / 2
        if 1 < m < n - 2:
            slope = (16 * slope - q[m + 2] + q[m - 2]) / 12
        slopes[m] = max(slope, (q[m + 1] - q[m]) / 3, (q[m] - q[m - 1]) / 3)
    beyond = max(reach / step - middle, 0.0)
    low, high = q[0] - beyond * slopes[0], q[n - 1] + beyond * slopes[n - 1]
    first, upper = 0, len(edges) - 1
    while upper - first > 1:
        if edges[(first + upper) // 2] <= low:
            first = (first + upper) // 2
        else:
            upper = (first + upper) // 2
    last, m = first + 1, 0
    while last < len(edges) - 1 and edges[last] < high:
        x = edges[last]
        while m < n - 2 and q[m + 1] < x:
            m += 1
        width = q[m + 1] - q[m]
        t = (x - q[m]) / width
        if 0 < t < 1:
            t += t * (1 - t) * ((width / slopes[m] - 1) * (1 - t) - (width / slopes[m + 1] - 1) * t)
        out[last] = (m - middle + t) * step
        last += 1
    return first, last


@kernel
def add_marginals(
    quantiles: Floats,
    step: float,
    weights: Floats,
    labels: Integers,
    in_support: Floats,
    edges: Floats,
    out: Floats,
) -> None:
    """Add the law of each point, (point, score), to its class in `out` (class, bin).

    It is added to the last rows of `out` too, with the weights `in_support` (point, source). The
    first and the last bin take all that lies beyond them.
    """
    slopes, z, law = np.empty(quantiles.shape[1]), np.empty(len(edges)), np.empty(len(edges))
    sources = in_support.shape[1]
    for point in range(len(weights)):
        first, last = _scores_at(quantiles[point], step, edges, _NO_MASS, slopes, z)
        masses, before = out[labels[point]], 0.0
        for edge in range(first + 1, last + 1):
            below = 1.0 if edge == last else math.erfc(-z[edge] / math.sqrt(2)) / 2
            law[edge - 1] = below - before
            masses[edge - 1] += weights[point] * law[edge - 1]
            before = below
        for source in range(sources):
            masses, weight = out[len(out) - sources + source], in_support[point, source]
            for cell in range(first, last if weight else first):
                masses[cell] += weight * law[cell]


@kernel
def add_joints(
    tables: Floats,
    counts: Integers,
    steps: Floats,
    weights: Floats,
    labels: Integers,
    edges: Floats,
    bins: Integers,
    out: Floats,
) -> None:
    """Add the joint law of each point to its class in `out`.

    Parameters
    ----------
    tables : (point, entry)
        The quantiles of each axis, and then the copula.
    counts, steps : (2,)
        The number and the spacing of the scores: for the quantiles, and for the copula.
    edges, bins : (axis, edge), (axis,)
        The edges of each axis, padded, and its number of bins.
    out : (class, cell)
    """
    k, (n, g) = len(bins), (counts[0], counts[1])
    slopes, z, size = np.empty(n), np.empty(edges.shape[1]), 1
    for axis in range(k):
        size *= max(bins[axis], g + 1)
    table, turned, lows, spans = np.empty(size), np.empty(size), bins.copy(), bins.copy()
    before, now = np.empty(size // (g + 1)), np.empty(size // (g + 1))
    for point in range(len(weights)):
        length = (g + 1) ** k
        for entry in range(length):
            table[entry] = tables[point, k * n + entry]
        for axis in range(k):  # put the first axis on bins, and move it to the end
            q, cuts = tables[point, axis * n : (axis + 1) * n], edges[axis, : bins[axis] + 1]
            first, last = _scores_at(q, steps[0], cuts, _NO_JOINT_MASS, slopes, z)
            rest, span = length // (g + 1), last - first
            rows = table[:length].reshape(g + 1, rest)
            for j in range(rest):
                before[j] = 0.0
            for edge in range(first + 1, last + 1):
                below = 1.0 if edge == last else math.erfc(-z[edge] / math.sqrt(2)) / 2
                for j in range(rest):
                    now[j] = below * rows[g, j]
                at = g + 2.0 if edge == last else z[edge] / steps[1] + g // 2
                start = math.floor(at) - 1
                for m in range(max(start, 0), min(start + 4, g)):
                    share = 1.0
                    for other in range(start, start + 4):
                        if other != m:
                            share *= (at - other) / (m - other)
                    for j in range(rest):
                        now[j] += share * rows[m, j]
                for j in range(rest):
                    turned[j * span + edge - first - 1] = now[j] - before[j]
                before, now = now, before
            table, turned, length = turned, table, rest * span
            lows[axis], spans[axis] = first, span
        masses, span = out[labels[point]], spans[k - 1]
        for line in range(length // span):
            cell, stride, index = lows[k - 1], bins[k - 1], line
            for axis in range(k - 2, -1, -1):
                cell += stride * (lows[axis] + index % spans[axis])
                stride, index = stride * bins[axis], index // spans[axis]
            for j in range(span):
                masses[cell + j] += weights[point] * table[line * span + j]
