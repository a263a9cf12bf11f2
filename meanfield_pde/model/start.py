"""Where the estimates start: at an overlap, at random, or at a given array."""

from dataclasses import dataclass

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.model.rounding import NEGLIGIBLE, Notes
from meanfield_pde.model.schema import Keys

_ESTIMATES = "initial.estimates"
_DEPENDENT = 1e-5  # the least singular value of rows of length 1
_LEAST_LENGTH = 1e-8  # of a row against the longest; below it the polar factor drowns in rounding


@dataclass(frozen=True, eq=False)
class Start:
    """x = Q₀ u + (I − Q₀Q₀ᵀ)^½ z, where z has independent entries of the given `shape`.

    A random start and given `estimates` exist only at finite n. Their `overlap` is left at 0.
    """

    overlap: Floats  # (estimate, source)
    shape: str = "gaussian"
    is_random: bool = False  # X₀ is uniform among all with X Xᵀ = nI
    estimates: Floats | None = None  # X₀ (estimate, row), with X Xᵀ = nI

    def __post_init__(self) -> None:
        for array in self.overlap, self.estimates:
            if array is not None:
                array.flags.writeable = False

    @property
    def spread(self) -> Floats:
        """The symmetric root (I − Q₀Q₀ᵀ)^½."""
        Q = self.overlap
        variances, directions = np.linalg.eigh(np.eye(len(Q)) - Q @ Q.T)
        root: Floats = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
        return root

    @property
    def n(self) -> int | None:
        """The dimension, if the start fixes it."""
        return None if self.estimates is None else self.estimates.shape[1]


def make_start(keys: Keys, p: int, orthogonalization: str, notes: Notes) -> Start:
    """From any form of the `initial` table.

    `keys` keeps the estimates as they were given, since another rule would move them otherwise.
    """
    if "overlap" in keys:
        return Start(_checked_overlap(keys["overlap"], p), keys["shape"])
    if "random" in keys:
        if (k := keys["random"]) > p:
            remedy = f"it is the number of estimates, so give at most the p = {p} sources"
            raise refusal("initial.random", k, remedy)
        return Start(np.zeros((k, p)), is_random=True)
    _check_shape(keys["estimates"], p)
    X = _orthogonalized(keys["estimates"], orthogonalization, notes)
    return Start(np.zeros((len(X), p)), estimates=X)


def _checked_overlap(Q: Floats, p: int) -> Floats:
    name = "initial.overlap"
    if Q.shape[1] != p:
        raise refusal(name, Q, f"give each row one entry a source, {p} in all")
    if len(Q) > p:
        remedy = f"k = {len(Q)} estimates exceed p = {p} sources; give no more rows than columns"
        raise refusal(name, Q, remedy)
    largest = np.linalg.norm(Q, 2)
    if not largest <= 1 + 1e-12:
        remedy = f"its largest singular value is {largest:.13g}; scale it down to at most 1"
        raise refusal(name, Q, remedy)
    return Q


def _check_shape(X: Floats, p: int) -> None:
    k, n = X.shape
    if k <= p <= n - k:
        return
    remedy = f"give a row for each of at most {p} estimates, with n ≥ p + k entries"
    if n <= p <= k - n:
        remedy = "transpose it, so that each estimate is a row"
    elif k <= n == p:
        remedy += ", or give overlaps as initial.overlap"
    raise InputError(f"{_ESTIMATES} has {k} rows and {n} columns, for {p} sources: {remedy}.")


def _orthogonalized(X: Floats, rule: str, notes: Notes) -> Floats:
    """What the algorithm's own orthogonalization makes of the rows."""
    sizes = abs(X).max(axis=1, keepdims=True)
    if not sizes.all():
        raise InputError(f"{_ESTIMATES}: row {sizes.argmin() + 1} is all zero; give an estimate.")
    scaled = X / sizes  # first, so that the squares neither overflow nor vanish
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    directions = scaled / lengths
    basis, triangle = np.linalg.qr(directions.T)
    if np.linalg.norm(triangle, -2) < _DEPENDENT:
        raise InputError(f"{_ESTIMATES}: the rows are linearly dependent; give independent ones.")
    if rule == "lowdin":
        lengths *= sizes / sizes.max()
        left, _, right = np.linalg.svd(np.maximum(lengths, _LEAST_LENGTH) * triangle.T)
        rows = left @ right @ basis.T
    else:
        rows = (basis * np.sign(triangle.diagonal())).T
    notes.pop(_ESTIMATES, None)  # it may be another rule's
    if (moved := np.linalg.norm(rows - directions, axis=1).max()) > NEGLIGIBLE:
        notes[_ESTIMATES] = (
            f"{_ESTIMATES}: the rows were not orthogonal, and making them so by {rule!r} moved "
            f"them by up to {100 * moved:.3g}% of their length."
        )
    return np.ascontiguousarray(rows * np.sqrt(X.shape[1]))
