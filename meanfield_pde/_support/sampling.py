"""A function of time as a polyline, with its jumps and pulses.

The function is scanned, and the scan refined where it bends. A pulse may well come again, so all
times are then scanned as finely as the narrowest pulse asks. Values are (time, component), or
(time, 1) where all components agree.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.polylines import bends, interpolated, noise, sizes, turns

Function = Callable[[Floats], Floats]

_SCAN_SPACING = 1e-3  # times √t, which costs 2000 √t samples up to t
_ROUND_TIMES = 256  # in each doubling of t, and from 0 to 1: users' events lie at such times
# A bend is followed if it is above this share of the value, or of `_FLOOR` times the largest. Below
# that lie the noise of single precision, and the stairs of a schedule that counts SGD's steps.
_BEND, _FLOOR = 1e-3, 1e-2
_NARROWEST = 2.0**-20  # interval that is halved, over its time: some roundings of a float32 time
_MOST_HALVINGS = 64  # only at t = 0 does an interval take more to reach the last digit
_STANDS_OUT = 3  # the slope across a jump, over that beside it
_PULSE_SHARE = 0.7  # of the narrowest pulse's width, between the samples of a further scan
_LONGEST_SCAN = 16  # times the samples that may be kept
_THINNING = 0.1  # of the noise: a sample that is so near to its neighbours' chord is left out


class Polyline(NamedTuple):
    times: Floats
    values: Floats
    jumps: Floats  # among `times`, each the first with the new value


class TooIntricate(Exception):
    """The function has more features than the samples allowed can follow."""


def sample(function: Function, end: float, most: int, known: ArrayLike = ()) -> Polyline:
    """Return the function from 0 to `end`, on not many more than `most` numbers.

    The scan takes in the times at which something is `known` to happen.
    """
    most //= function(np.zeros(1)).shape[1]
    times = np.union1d(_first_scan(end, most // 2), np.minimum(known, end))
    line = _refined(function, times, function(times), most)
    scanned = np.inf
    while (spacing := _PULSE_SHARE * _narrowest_pulse(line)) < scanned / 2:
        scanned = spacing
        first = min((spacing / _SCAN_SPACING) ** 2, end, _reach(most // 2))
        if (count := (end - first) / spacing) > most:
            # So long a scan is made only if there prove to be pulses that the first one missed.
            anywhere = np.random.default_rng(0).uniform(first, end, most)
            before, line = line, _with_scan(function, line, [np.sort(anywhere)], most)
            if len(turns(*line[:2])) <= len(turns(*before[:2])):
                break
            if count > _LONGEST_SCAN * most:
                raise TooIntricate
        parts = (np.arange(j, min(j + most, count)) for j in range(0, math.ceil(count), most))
        line = _with_scan(function, line, (first + spacing * part for part in parts), most)
    return _thinned(line)


def _reach(count: int) -> float:
    """Return the time that so many samples reach at the usual spacing."""
    return (count * _SCAN_SPACING / 2) ** 2


def _first_scan(end: float, most: int) -> Floats:
    octaves = 2.0 ** np.arange(np.ceil(np.log2(max(end, 1))))
    even = np.arange(_ROUND_TIMES) / _ROUND_TIMES
    # The factor e keeps the scan from falling in step with a round period.
    count = min(2 * np.sqrt(end) / _SCAN_SPACING, most)
    roots = (np.arange(count) + 1 / math.e) * _SCAN_SPACING / 2
    beyond = np.linspace(0, end, most // 8 if end > _reach(most) else 0)
    times = np.unique(np.concatenate([even, np.outer(octaves, 1 + even).ravel(), roots**2, beyond]))
    return np.append(times[times < end], end)


def _with_scan(function: Function, line: Polyline, scan: Iterable[Floats], most: int) -> Polyline:
    """Return the polyline with what it lacks at the times of a scan, which comes in parts."""
    taken, largest = [line[:2]], abs(line.values).max(axis=0)
    for times in scan:
        values = function(times)
        misses = (abs(values - interpolated(times, *line[:2])) > noise(values, largest)).any(axis=1)
        taken.append((times[misses], values[misses]))
        if (most := most - int(misses.sum())) < 0:
            raise TooIntricate
    is_new = any(len(times) for times, _ in taken[1:])
    return _refined(function, *_merged(taken), most) if is_new else line


def _refined(function: Function, times: Floats, values: Floats, most: int) -> Polyline:
    """Return the samples with more where they bend, and with both sides of each jump."""
    largest = abs(values).max(axis=0)
    is_bent = (bends(times, values) > _BEND * sizes(values[1:-1], largest, _FLOOR)).any(axis=1)
    at = np.union1d(np.flatnonzero(is_bent), np.flatnonzero(is_bent) + 1)
    left, right, before, after = times[at], times[at + 1], values[at], values[at + 1]
    taken = [(times, values)]
    for _ in range(_MOST_HALVINGS):
        if not len(left):
            break
        if (most := most - len(left)) < 0:
            raise TooIntricate
        middle = (left + right) / 2
        taken.append((middle, between := function(middle)))
        misses = abs(between - (before + after) / 2) > _BEND * sizes(between, largest, _FLOOR)
        split = misses.any(axis=1) & (right - left > 2 * _NARROWEST * right)
        left, right = np.r_[left[split], middle[split]], np.r_[middle[split], right[split]]
        before = _stacked([before[split], between[split]])
        after = _stacked([between[split], after[split]])
    return _with_jumps(function, *_merged(taken))


def _with_jumps(function: Function, times: Floats, values: Floats) -> Polyline:
    """Bisect to the last digit each interval whose change stands out, while the change remains."""
    largest, changes = abs(values).max(axis=0), abs(np.diff(values, axis=0))
    widths = np.maximum(np.diff(times), _NARROWEST * times[1:])[:, None]
    slopes = np.pad(changes / widths, ((1, 1), (0, 0)), constant_values=np.inf)
    expected = np.minimum(slopes[:-2], slopes[2:]) * widths
    is_high = changes > np.maximum(_STANDS_OUT * expected, noise(values[1:], largest))
    at = np.flatnonzero(is_high.any(axis=1))
    least = np.where(is_high[at], changes[at] / 2, np.inf)
    left, right, before, after = times[at], times[at + 1], values[at], values[at + 1]
    for _ in range(_MOST_HALVINGS):
        middle = (left + right) / 2
        if ((middle == left) | (middle == right)).all():
            break
        between = function(middle)
        early = (abs(between - before) / least).max(axis=1)
        late = (abs(after - between) / least).max(axis=1)
        is_early, remains = early > late, np.maximum(early, late) >= 1
        left, right = np.where(is_early, left, middle), np.where(is_early, middle, right)
        before = np.where(is_early[:, None], before, between)
        after = np.where(is_early[:, None], between, after)
        left, right, before, after, least = (
            each[remains] for each in (left, right, before, after, least)
        )
    return Polyline(*_merged([(times, values), (left, before), (right, after)]), right)


def _narrowest_pulse(line: Polyline) -> float:
    """Return the least time between turns, or between a jump and the next one back."""
    times, values, jumps = line
    at = times.searchsorted(jumps)
    signs = np.sign(values[at] - values[at - 1])
    is_reversed = (signs[1:] * signs[:-1] < 0).any(axis=1)
    turned = times[turns(times, values)]
    turned = turned[(turned > 0) & (turned < times[-1])]
    starts = np.r_[jumps[:-1][is_reversed], turned[:-1]]
    ends = np.r_[jumps[1:][is_reversed], turned[1:]]
    return float((ends - starts)[ends - starts > _NARROWEST * ends].min(initial=np.inf))


def _thinned(line: Polyline) -> Polyline:
    """Leave out every other sample that a chord can stand for, until few such are left."""
    times, values, jumps = line
    at = times.searchsorted(jumps)
    is_needed = np.zeros(len(times), bool)
    is_needed[at] = is_needed[at - 1] = True
    # From the last change on, a steady state can be held.
    is_needed[np.flatnonzero(np.diff(values, axis=0).any(axis=1))[-1:] + 1] = True
    largest, count = abs(values).max(axis=0), np.inf
    while len(times) < 0.9 * count:
        count = len(times)
        is_idle = (bends(times, values) <= _THINNING * noise(values[1:-1], largest)).all(axis=1)
        odd: Integers = np.flatnonzero((is_idle & ~is_needed[1:-1])[::2]) * 2 + 1
        times, values, is_needed = (np.delete(x, odd, axis=0) for x in (times, values, is_needed))
    return Polyline(times, values, jumps)


def _stacked(parts: list[Floats]) -> Floats:
    width = max(part.shape[1] for part in parts)
    return np.concatenate([np.broadcast_to(part, (len(part), width)) for part in parts])


def _merged(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    times, first = np.unique(np.concatenate([times for times, _ in parts]), return_index=True)
    return times, _stacked([values for _, values in parts])[first]
