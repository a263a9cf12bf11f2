"""The few knots that shape a polyline: its turns, its sharp corners and a rough outline.

Values are (time, component). Everything here takes a time that is linear in the knots.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers

_OUTLINE_TOL = 0.05  # of a component's size
_FLOOR = 1e-3  # of its largest value, which stands for its size where it is near 0
# Some roundings of single precision. A difference such as 1 + cos(t) errs relative to its terms.
_NOISE, _NOISE_OF_LARGEST = 1e-5, 1e-6
_SHARP = 0.5  # the change of slope at a sharp corner, over the steeper side's slope
_EVEN = 4  # the longest gap between knots, over the usual one
_NOISY = 0.5  # the least share of knots that turn; in white noise two in three do
_STANDS_OUT = 8  # times the noise
_NOISY_STRETCH = 256  # knots; it bounds the passes where the turns do not
_PLATEAU = 0.05  # a plateau's least duration, over that of the longer rise or fall beside it


def sizes(values: Floats, largest: Floats, floor: float = _FLOOR) -> Floats:
    """Return the magnitudes that relative distances refer to, which are above 0."""
    return np.asarray(np.maximum(abs(values), floor * largest) + 1e-300)


def noise(values: Floats, largest: Floats) -> Floats:
    """Return the largest change of each value that may be nothing but rounding."""
    return np.asarray(_NOISE * abs(values) + _NOISE_OF_LARGEST * largest)


def bends(times: Floats, values: Floats) -> Floats:
    """Return the distance of each inner knot from the chord between its neighbours."""
    share = ((times[1:-1] - times[:-2]) / (times[2:] - times[:-2]))[:, None]
    return np.asarray(abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2])))


def interpolated(wanted: Floats, times: Floats, values: Floats) -> Floats:
    return np.transpose([np.interp(wanted, times, column) for column in values.T])


def sharp_corners(times: Floats, values: Floats) -> Integers:
    """Return the indices of the knots that do not lie on a smooth curve: all, if most do not."""
    slopes = np.diff(values, axis=0) / np.diff(times)[:, None]
    is_sharp = abs(np.diff(slopes, axis=0)) > _SHARP * np.maximum(abs(slopes[1:]), abs(slopes[:-1]))
    is_sharp &= bends(times, values) > noise(values[1:-1], abs(values).max(axis=0))
    sharp = np.flatnonzero(is_sharp.any(axis=1)) + 1
    return sharp if 2 * len(sharp) < len(times) else np.arange(len(times))


def turns(times: Floats, values: Floats) -> Integers:
    """Return the indices at which rises and falls begin and end, where a component has both."""
    columns = {column.tobytes(): column for column in values.T}.values()
    return np.unique(np.concatenate([_turns_of_one(times, column) for column in columns]))


def _turns_of_one(times: Floats, values: Floats) -> Integers:
    slack = noise(values, abs(values).max())
    peaks = _extremes(values, slack)
    if len(peaks) < 3:
        return peaks[:0]
    # A leg runs from one extreme to the next, and may stand still at either end.
    index = np.arange(peaks[0], peaks[-1])
    first, last = (np.repeat(ends, np.diff(peaks)) for ends in (peaks[:-1], peaks[1:]))
    is_at_first = abs(values[index] - values[first]) <= slack[first]
    is_at_last = abs(values[index + 1] - values[last]) <= slack[last]
    legs = peaks[:-1] - peaks[0]
    starts = np.maximum.reduceat(np.where(is_at_first, index, first), legs)
    ends = np.minimum.reduceat(np.where(is_at_last, index + 1, last), legs)
    # A smooth peak stands still within the noise for a moment, and needs one index only.
    durations = np.pad(times[ends] - times[starts], 1)
    least = _PLATEAU * np.maximum(durations[:-1], durations[1:])
    starts = np.where(times[starts] - times[peaks[:-1]] > least[:-1], starts, peaks[:-1])
    ends = np.where(times[peaks[1:]] - times[ends] > least[1:], ends, peaks[1:])
    return np.concatenate([starts, ends])


def _extremes(values: Floats, slack: Floats) -> Integers:
    """Return the indices of the highs and lows in turn, which differ by more than the slack."""
    changes = np.diff(values)
    moves = np.flatnonzero(changes)
    local = np.r_[0, moves[1:][np.diff(changes[moves] > 0)], len(values) - 1]
    levels, slacks = values[local].tolist(), slack[local].tolist()
    kept, direction = [0], 0.0
    for j, level in enumerate(levels):
        change = level - levels[kept[-1]]
        if change * direction > 0:
            kept[-1] = j
        elif abs(change) > slacks[j] + slacks[kept[-1]]:
            kept.append(j)
            direction = 1.0 if change > 0 else -1.0
    return np.asarray(local[kept])


def noise_level(times: Floats, values: Floats) -> float:
    """Return the relative size of the noise on an evenly spaced table that turns at most knots.

    It is 0 for any other, in which a turn may be a pulse that a step could pass over unseen.
    """
    gaps = np.diff(times)
    if gaps.max() > _EVEN * np.median(gaps) or len(turns(times, values)) < _NOISY * len(times):
        return 0.0
    return float(np.median(bends(times, values) / sizes(values[1:-1], abs(values).max(axis=0))))


def outline(times: Floats, values: Floats, given: Integers, level: float = 0.0) -> Integers:
    """Return the indices of a rough outline, by Ramer, Douglas and Peucker's method.

    It has both ends, the `given` indices and every turn, since a step could pass over a low pulse
    and never see it. No stretch between turns has many corners, which bounds the passes.
    With a `noise_level`, it has only those turns that stand out from the noise.
    """
    largest = abs(values).max(axis=0)
    allowed = min(_OUTLINE_TOL, _STANDS_OUT * level or np.inf) * sizes(values, largest)
    is_kept = np.zeros(len(times), bool)
    is_kept[[0, -1]] = is_kept[given] = True
    is_kept[slice(None, None, _NOISY_STRETCH) if level else turns(times, values)] = True
    while True:
        kept = np.flatnonzero(is_kept)
        gaps = abs(values - interpolated(times, times[kept], values[kept]))
        gaps = np.where(gaps > allowed, gaps / (largest + 1e-300), 0).max(axis=1)
        if not gaps.any():
            return kept
        stretch = is_kept.cumsum() - 1
        worst = np.flatnonzero((gaps > 0) & (gaps == np.maximum.reduceat(gaps, kept)[stretch]))
        is_kept[worst[np.unique(stretch[worst], return_index=True)[1]]] = True
