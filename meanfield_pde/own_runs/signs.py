"""Estimates that change sign from step to step, as those of a raw QR factorization do.

If f and φ are odd, negating an estimate negates its whole future and changes nothing else, so the
signs can be put right afterwards. But an estimate may also turn some way round of its own accord.
So they are changed only on clear evidence, and never silently.
"""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem

_CHANCE = 5.0  # the cosine of two unrelated vectors stays below this, over √n
_HALF_TURN = 0.5
_REMEDY = "np.linalg.qr and torch.linalg.qr flip signs: multiply Q by the signs of R's diagonal"


def is_odd(problem: Problem) -> bool:
    """Whether f and φ both are. A user's function is tried at some points."""
    functions: list[Callable[[Floats], Floats]] = [problem.score]
    if problem.regularizer:
        functions.append(problem.regularizer.at_unit_strength)
    x = np.geomspace(1e-3, 5, 50)
    return all(np.allclose(function(-x), -function(x)) for function in functions)


def continuous_signs(
    problem: Problem, X: Floats, Q: Floats, times: Floats
) -> tuple[Floats, list[str]]:
    """The sign (run, time, k) to give each estimate, and a note if any seems to have flipped."""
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
    """What LAPACK's QR returns, it returns again. Other snapshots have 2ᵏ − 1 other choices."""
    return bool(X.size) and all(
        (np.linalg.qr(run.swapaxes(1, 2)).R.diagonal(0, 1, 2) > 0).all() for run in X
    )
