"""Faults of a user's loop that show in its snapshots X (run, time, k, n).

The commonest is a raw QR factorization, which flips signs from step to step. If f and φ are odd,
negating an estimate negates its whole future and changes nothing else, so the signs can be put
right afterwards. But an estimate may also turn some way round by itself. So signs are changed only
on clear evidence, and never silently.
"""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.limits import DIVERGED
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem

_MOST_COSINE = 1e-3  # far above what single precision gathers, and below the 1/√n of chance
_SURE_MOVE = 5.0  # of an overlap, times √n
_CHANCE = 5.0  # the cosine of two unrelated vectors stays below this, over √n
_HALF_TURN = 0.5
_REMEDY = "np.linalg.qr and torch.linalg.qr flip signs: multiply Q by the signs of R's diagonal"
_OTHER_UNITS = 3.0  # a ratio of scales that neither chance nor a noisy run explains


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
            "independent: give each its own seed and its own copy of X."
        )
    return notes


def is_odd(problem: Problem) -> bool:
    """Return whether the update is an odd score with an odd φ, by trying them at some points."""
    if problem.score is None:
        return False
    functions: list[Callable[[Floats], Floats]] = [problem.score]
    if problem.regularizer:
        functions.append(problem.regularizer.at_unit_strength)
    x = np.geomspace(1e-3, 5, 50)
    return all(np.allclose(function(-x), -function(x)) for function in functions)


def continuous_signs(
    problem: Problem, X: Floats, Q: Floats, times: Floats
) -> tuple[Floats, list[str]]:
    """Return the sign (run, time, k) to give each estimate, and a note if any has flipped."""
    n, start, odd = X.shape[-1], problem.initial.overlap, is_odd(problem)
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
