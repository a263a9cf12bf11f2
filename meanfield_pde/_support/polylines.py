"""A function of time as a polyline: samples that follow it closely, and the few that shape it.

Values are (time, component). A distance is relative to the size of each component there.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers

_SAMPLING_TOL, _OUTLINE_TOL = 1e-7, 0.05
_FLOOR = 1e-3  # of a component's largest value, which stands for its size where it is near 0
_AN_OCTAVE = 256  # intervals at the least, and as many from 0 to 1
_MOST_HALVINGS = 64
_MOST_TURNS = 1000  # more are noise, which averages out


class Polyline(NamedTuple):
    times: Floats
    values: Floats
    jumps: Floats  # among `times`, each the first with the new value


def sample(function: Callable[[Floats], Floats], end: float, most: int) -> Polyline | None:
    """Halve each interval until its chord will do. None if that takes over `most` samples.

    The first intervals do not depend on `end`, so a longer run begins with the same polyline.
    """
    octaves = 2.0 ** np.arange(np.ceil(np.log2(max(end, 1))))
    even = np.arange(_AN_OCTAVE) / _AN_OCTAVE
    times = np.append(even, np.outer(octaves, 1 + even))
    times = np.append(times[times < end], end)
    values = function(times)
    floor = _FLOOR * np.maximum.accumulate(abs(values))[1:]
    left, right, before, after = times[:-1], times[1:], values[:-1], values[1:]
    taken, jumps, count = [(times, values)], [], len(times)
    for halvings in range(_MOST_HALVINGS + 1):
        middle = (left + right) / 2
        whole = (middle == left) | (middle == right) | (halvings == _MOST_HALVINGS)
        is_steep = (abs(after - before) > _SAMPLING_TOL * np.maximum(abs(before), floor)).any(
            axis=1
        )
        jumps.append(right[whole & is_steep])
        if whole.all():
            break
        if (count := count + len(middle)) > most:
            return None
        between = function(middle)
        taken.append((middle[~whole], between[~whole]))
        miss = abs(between - (before + after) / 2) > _SAMPLING_TOL * np.maximum(abs(between), floor)
        split = miss.any(axis=1) & ~whole
        left, right, before, after, floor = (
            np.concatenate([first[split], second[split]])
            for first, second in [
                (left, middle), (middle, right), (before, between), (between, after), (floor, floor)
            ]
        )  # fmt: skip
    times, values = map(np.concatenate, zip(*taken, strict=True))
    order = times.argsort()
    return Polyline(times[order], values[order], np.sort(np.concatenate(jumps)))


def next_fixed_time(time: float) -> float:
    """The first time from this one on that ends one of `sample`'s first intervals."""
    width = 2.0 ** np.floor(np.log2(max(time, 1))) / _AN_OCTAVE
    return float(np.ceil(time / width) * width)


def corners(times: Floats, values: Floats) -> Integers:
    """The indices of a rough outline, ends included, by Ramer, Douglas and Peucker's method.

    It has every peak and trough too, since a step could pass over a low pulse and never see it.
    """
    size = np.maximum(abs(values), _FLOOR * abs(values).max(axis=0)) + 1e-300
    kept, stretches = {0, *_turns(values, size), len(times) - 1}, [(0, len(times) - 1)]
    while stretches:
        first, last = stretches.pop()
        if last - first < 2:
            continue
        inside = slice(first + 1, last)
        share = (times[inside, None] - times[first]) / (times[last] - times[first])
        gaps = abs(values[inside] - values[first] - share * (values[last] - values[first]))
        gaps = np.where(gaps > _OUTLINE_TOL * size[inside], gaps / size.max(axis=0), 0).max(axis=1)
        if gaps.any():
            kept.add(corner := first + 1 + int(gaps.argmax()))
            stretches += [(first, corner), (corner, last)]
    return np.array(sorted(kept))


def _turns(values: Floats, size: Floats) -> set[int]:
    """The indices at which rises and falls begin and end, for the components that have both."""
    turns: set[int] = set()
    for changes in (np.diff(values, axis=0) / size[1:]).T:
        moves = np.flatnonzero(abs(changes) > _SAMPLING_TOL)
        if (last := np.flatnonzero(np.diff(changes[moves] > 0))).size:  # moves before a turn
            turns.update(moves[np.r_[0, last + 1]].tolist(), (moves[np.r_[last, -1]] + 1).tolist())
    return turns if len(turns) <= _MOST_TURNS else set()
