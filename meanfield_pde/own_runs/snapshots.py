"""Faults of a user's loop that show in its snapshots X (run, time, k, n)."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError

_MOST_COSINE = 1e-3  # far above what single precision gathers, and below the 1/√n of chance
_SURE_MOVE = 5.0  # of an overlap, times √n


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


def require_runs_first(Q: Floats, start: Floats, times: Floats, n: int) -> None:
    """With as many runs as times the shape cannot tell, but all runs are at the start at t = 0."""
    if len(Q) != len(times) or times[0] > 0:
        return
    moved = abs(abs(Q) - abs(start)).max((2, 3))
    if moved[:, 0].max() > 3 * moved[0].max() + _SURE_MOVE / np.sqrt(n):
        raise InputError(
            "X seems to have its times first: all of X[0] is at the problem's start, and X[:, 0] "
            "is not. Give (run, time, k, n), as np.swapaxes(X, 0, 1) does."
        )


def repetitions(X: Floats, times: Floats) -> list[str]:
    """Notes on snapshots, or runs, that are copies of one another."""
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
