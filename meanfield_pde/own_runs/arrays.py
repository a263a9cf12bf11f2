"""A user's X and U as arrays: finite, and on known axes."""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats, as_array
from meanfield_pde._support.limits import require_memory
from meanfield_pde.errors import InputError

_MOST_AXES = 4
_COPIES = 3  # the array, its squares and its rescaled form


def read_components(U: Any, p: int, k: int) -> tuple[Floats, Floats]:
    """Return U (n, p), or (run, n, p) if each run has one, with the columns' scales.

    The columns have been divided by these, their root mean squares.
    """
    U = _numbers("U", U)
    if U.ndim == 1 and p == 1:
        U = U[:, None]
    if U.ndim not in (2, 3) or U.shape[-1] != p:
        remedy = f"give (n, p), with a column for each of the p = {p} sources, or (run, n, p)"
        if U.ndim in (2, 3) and U.shape[-2] == p:
            remedy = f"it looks transposed. Give (n, p), with a column for each of p = {p} sources"
        raise InputError(f"U has shape {U.shape}: {remedy}.")
    if U.shape[-2] < p + k:
        raise InputError(f"U has shape {U.shape}: give at least n = p + k = {p + k} rows.")
    return U, _normalize("U", U, axis=-2)


def read_estimates(X: Any, U: Floats, k: int, times: int, keep_scale: bool) -> Floats:
    """Return X (run, time, k, n), with vectors of mean square 1 unless it is to `keep_scale`."""
    X, snapshot = _numbers("X", X), (k, U.shape[-2])
    if X.shape[-2:] != snapshot or X.ndim > _MOST_AXES:
        raise InputError(f"X has shape {X.shape}: {_snapshot_remedy(X.shape, *snapshot)}.")
    if (X.shape[-3] if X.ndim > 2 else 1) != times:
        raise InputError(f"X has shape {X.shape}, and {_time_remedy(X.shape, times)}.")
    runs = len(X) if X.ndim == _MOST_AXES else 1
    if U.ndim == 3 and len(U) != runs:
        raise InputError(
            f"U has shape {U.shape}, which is for {len(U)} runs, and X has {runs}: give one U "
            "(n, p) for all runs, or one for each."
        )
    if not keep_scale:
        _normalize("X", X, axis=-1)
    return np.reshape(X, (runs, times, *snapshot))


def _snapshot_remedy(shape: tuple[int, ...], k: int, n: int) -> str:
    wanted = f"([run,] time, k, n), with the problem's k = {k} and U's n = {n}"
    if shape[-2:] == (n, k):
        return f"it looks transposed. Give {wanted}, as np.swapaxes(X, -1, -2) does"
    if k == 1 and shape[-1:] == (n,) and len(shape) < _MOST_AXES:
        return f"give {wanted}. One estimate needs its axis too, as in np.expand_dims(X, -2)"
    return f"give {wanted}"


def _time_remedy(shape: tuple[int, ...], times: int) -> str:
    if len(shape) == 2:
        return f"no time axis for the {times} times: give a snapshot for each, or its one time"
    found = f"so {shape[-3]} snapshots a run, but times has {times}"
    if len(shape) == 3 and times == 1:
        return f"{found}: give each its time, or np.expand_dims(X, 1) if they are runs at one time"
    if len(shape) == _MOST_AXES and shape[0] == times:
        return f"{found}: the runs come first, as np.swapaxes(X, 0, 1) has them"
    return f"{found}: give each snapshot its time, which is its step over n"


def _numbers(name: str, value: Any) -> Floats:
    """Return the value as a new array of finite floats."""
    try:
        array = as_array(value)
    except InputError:
        raise
    except (ValueError, TypeError):
        raise InputError(f"{name} holds parts of different shapes: give all one shape.") from None
    if array.dtype.kind not in "biuf" or not array.size:
        held = f"values of type {array.dtype}" if array.size else "nothing"
        what = f"holds {held}" if array.ndim else f"is a {type(value).__name__}"
        raise InputError(f"{name} {what}: give an array of real numbers.")
    what = f"{name}, with {array.size:,} numbers,"
    require_memory(8 * _COPIES * array.size, what, "give fewer snapshots or runs")
    if not (finite := np.isfinite(array)).all():
        index = np.unravel_index(finite.argmin(), array.shape)
        raise InputError(
            f"{_entry(name, index)} is {array[index]}: give finite numbers, and leave out "
            "what a run did after it diverged."
        )
    return np.array(array, float, order="C")


def _normalize(name: str, vectors: Floats, axis: int) -> Floats:
    """Divide the vectors in place by their root mean squares, and return those."""
    sizes = abs(vectors).max(axis, keepdims=True)
    if not sizes.all():
        index: list[Any] = list(np.argwhere(sizes == 0)[0])
        index[axis] = ":"
        raise InputError(f"{_entry(name, index)} is all zero: give a vector with a direction.")
    vectors /= sizes  # first, so that the squares neither overflow nor vanish
    vectors /= (roots := np.sqrt(np.mean(vectors**2, axis, keepdims=True)))
    return np.asarray(sizes * roots)


def _entry(name: str, index: Any) -> str:
    return f"{name}[{', '.join(map(str, index))}]"
