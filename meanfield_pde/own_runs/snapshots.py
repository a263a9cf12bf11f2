"""A user's U and snapshots X (run, time, k, n) as arrays, and the faults that show in them.

The commonest fault is a raw QR factorization, which flips signs at each step. If f and φ are odd,
negating an estimate negates its whole future and changes nothing else, so the signs can be put
right afterwards. But an estimate may also turn some way round by itself. So signs are changed only
on clear evidence, and never silently.
"""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats, as_array
from meanfield_pde._support.limits import DIVERGED, require_memory
from meanfield_pde._support.parity import is_odd
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem

_MOST_AXES = 4
_COPIES = 3  # the array, its squares and its rescaled form

_MOST_COSINE = 1e-3  # far above what single precision gathers, and below the 1/√n of chance
_SURE_MOVE = 5.0  # of an overlap, times √n
_CHANCE = 5.0  # the cosine of two unrelated vectors stays below this, over √n
_HALF_TURN = 0.5
_REMEDY = "np.linalg.qr and torch.linalg.qr flip signs: multiply Q by the signs of R's diagonal"
_OTHER_UNITS = 3.0  # a ratio of scales that neither chance nor a noisy run explains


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


def require_orthogonal(second_moment: Floats, times: Floats) -> None:
    k = second_moment.shape[-1]
    faults = np.argwhere(abs(second_moment - np.eye(k)) > _MOST_COSINE)
    if not len(faults):
        return
    run, time, i, j = faults[0]
    remedy = "take each snapshot after the orthogonalization, and orthogonalize the start too"
    if len(times) == k:
        remedy += ". See also that the time axis comes before the estimates'"
    raise InputError(
        f"The estimates are not orthogonal: in run {run} at t = {times[time]:g}, estimates {i + 1} "
        f"and {j + 1} have the cosine {second_moment[run, time, i, j]:.2g}, and the theory needs "
        f"0 (up to {_MOST_COSINE:g}): {remedy}."
    )


def in_units_of(U_scale: Floats, X: Floats, U: Floats, start: Floats) -> Floats:
    """Return X over the root mean square of each run's U, which was divided by it to give `U`.

    With no orthogonalization X tends to the U that made the labels, so the two share their units.
    """
    with np.errstate(over="ignore"):
        X = X / U_scale.reshape(-1, 1, 1, 1)
        sizes = np.sqrt(np.mean(X**2, axis=-1))
    for run, time, _ in np.argwhere(sizes > np.sqrt(DIVERGED)):
        raise InputError(
            f"In run {run}, snapshot {time} has over {DIVERGED:g} times the mean square of U: give "
            "X in the units of U, and leave out what a run did after it diverged."
        )
    # A diverging estimate is large too, but it does not point along U.
    along = np.linalg.norm(X[:, -1] @ U, axis=-1) / X.shape[-1]
    is_too_large = along > np.maximum(sizes[:, -1] / 2, _OTHER_UNITS * max(1, abs(start).max()))
    if U_scale.max() < 1 / _OTHER_UNITS and is_too_large.all():
        raise InputError(
            f"X ends at {along.mean():.3g} times U, whose root mean square is {U_scale.mean():.3g}."
            " With no orthogonalization its scale counts: give U at the scale that made the labels."
        )
    return X


def require_runs_first(Q: Floats, start: Floats, times: Floats, n: int) -> None:
    """Refuse swapped axes where the shape cannot tell: at t = 0 every run is at the start."""
    if len(Q) != len(times) or times[0] > 0:
        return
    moved = abs(abs(Q) - abs(start)).max((2, 3))
    if moved[:, 0].max() > 3 * moved[0].max() + _SURE_MOVE / np.sqrt(n):
        raise InputError(
            "X seems to have its times first: all of X[0] is at the problem's start, and X[:, 0] "
            "is not. Give (run, time, k, n), as np.swapaxes(X, 0, 1) does."
        )


def repetitions(X: Floats, times: Floats) -> list[str]:
    """Return notes on snapshots, or runs, that are copies of one another."""
    notes = []
    if (times[-1] - times[0]) * X.shape[-1] >= 1 and (X[:, 0] == X[:, -1]).all():
        notes.append(
            "X is the same at the first time and the last. If your loop changes X in place, keep "
            "a copy of it at each time."
        )
    if len(X) > 1 and times[-1] > 0 and (X[0, -1] == X[-1, -1]).all():
        notes.append(
            "The first run and the last are the same, and compare takes the runs to be "
            "independent: give each a separate seed and copy of X."
        )
    return notes


def has_odd_update(problem: Problem) -> bool:
    """Return whether the update changes its sign with each estimate's, as far as probes show."""
    rule, penalty = problem.user_rule, problem.regularizer
    has_odd_g = is_odd(problem.score) if problem.score else rule is not None and rule.is_odd
    return has_odd_g and (penalty is None or is_odd(penalty.at_unit_strength))


def continuous_signs(
    problem: Problem, X: Floats, Q: Floats, times: Floats
) -> tuple[Floats, list[str]]:
    """Return the sign (run, time, k) to give each estimate, and a note if any has flipped."""
    n, start, odd = X.shape[-1], problem.initial.overlap, has_odd_update(problem)
    chance, lengths = _CHANCE / np.sqrt(n), np.linalg.norm(start, axis=1)
    along_start = (Q[:, :1] * start).sum(-1) / lengths.clip(1e-300)
    with_last = np.einsum("rtkn,rtkn->rtk", X[:, 1:], X[:, :-1]) / n
    cosines, unchanged = np.concatenate([along_start, with_last], axis=1), np.ones(X.shape[:3])
    is_flipped = odd & (cosines < -max(_HALF_TURN, chance))
    if times[0] == 0:  # where the overlap is known
        is_flipped[:, :1] = odd & (along_start < np.minimum(lengths - chance, 0))
    else:
        is_flipped[:, :1] &= along_start * lengths < -_HALF_TURN
    if (is_reversed := cosines < -chance / 2).any() and _is_from_raw_qr(X[:, times > 0]):
        is_flipped |= is_reversed
    if not is_flipped.any():
        return unchanged, []
    run, time, i = np.argwhere(is_flipped)[0]
    before = f"t = {times[time - 1]:g}" if time else "the problem's start"
    note = f"In run {run}, estimate {i + 1} reverses between {before} and t = {times[time]:g}."
    if not odd:
        return unchanged, [
            f"{note} {_REMEDY}, and run again. With this score or penalty a flip changes the "
            "algorithm, so it cannot be undone afterwards."
        ]
    # A start without any overlap has no sign to keep.
    is_blind = (abs(cosines) < chance / 2) & (cosines != 0)
    note += " Each estimate was given the sign that continues its last snapshot"
    if is_blind.any():
        note += f", which is a guess in {is_blind.sum()} cases, where the two are nearly orthogonal"
    signs: Floats = np.where(cosines < 0, -1.0, 1.0).cumprod(axis=1)
    return signs, [f"{note}. {_REMEDY}."]


def _is_from_raw_qr(X: Floats) -> bool:
    """Return whether LAPACK's QR keeps every snapshot's signs, as it does with its output."""
    return bool(X.size) and all(
        (np.linalg.qr(run.swapaxes(1, 2)).R.diagonal(0, 1, 2) > 0).all() for run in X
    )
