"""Where the estimates start: at an overlap, at random, or at a given array."""

from dataclasses import dataclass

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.limits import check_entries
from meanfield_pde.errors import InputError
from meanfield_pde.model.rounding import NEGLIGIBLE, Notes
from meanfield_pde.model.schema import Keys

_ESTIMATES = "initial.estimates"
_LARGEST_SQUARE, _LARGEST_ENTRY = 1e6, 1e100  # the second has a finite square
_ROUNDING = 1e-12
_DEPENDENT = 1e-5  # the least singular value of rows of length 1
_LEAST_LENGTH = 1e-8  # of a row against the longest; below it the polar factor drowns in rounding


@dataclass(frozen=True, eq=False)
class Start:
    """x = Q₀ u + (S₀ − Q₀Q₀ᵀ)^½ z, where z has independent entries of the given `shape`.

    A random start and given `estimates` exist only at finite n. Their `overlap` is left at 0.
    """

    overlap: Floats  # (estimate, source)
    second_moment: Floats  # S₀ = E[x xᵀ], which is I under an orthogonalization
    shape: str = "gaussian"
    is_random: bool = False  # X₀ is uniform among all with X Xᵀ = nI
    estimates: Floats | None = None  # X₀ (estimate, row), with X Xᵀ = n S₀

    def __post_init__(self) -> None:
        for array in self.overlap, self.second_moment, self.estimates:
            if array is not None:
                array.flags.writeable = False

    @property
    def spread(self) -> Floats:
        return noise_root(self.overlap, self.second_moment)

    @property
    def n(self) -> int | None:
        """Return the dimension, if the start fixes it."""
        return None if self.estimates is None else self.estimates.shape[1]


def noise_root(Q: Floats, second_moment: Floats | None = None) -> Floats:
    """Return the symmetric root (S − QQᵀ)^½, where S is I by default."""
    S = np.eye(len(Q)) if second_moment is None else second_moment
    variances, directions = np.linalg.eigh(S - Q @ Q.T)
    root: Floats = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
    return root


def make_start(keys: Keys | None, k: int, p: int, orthogonalization: str, notes: Notes) -> Start:
    """Return the start of any form of the `initial` table, and X = 0 if there is none.

    `keys` keeps the estimates as given, since each orthogonalization moves them differently.
    """
    if keys is None:
        if orthogonalization != "none":
            raise InputError(
                f"initial is missing, and X = 0 cannot be orthogonalized by {orthogonalization!r}: "
                "give a table such as { overlap = [[0.1]] }."
            )
        return Start(np.zeros((k, p)), np.zeros((k, k)))
    if "random" in keys:
        return Start(np.zeros((k, p)), np.eye(k), is_random=True)
    if "estimates" not in keys:
        return _at_an_overlap(keys, k, p, is_free=orthogonalization == "none")
    _check_shape(X := keys["estimates"], p)
    if orthogonalization != "none":
        X = _orthogonalized(X, orthogonalization, notes)
        return Start(np.zeros((k, p)), np.eye(k), estimates=X)
    if abs(X).max() > _LARGEST_ENTRY or (X**2).mean(axis=1).max() > _LARGEST_SQUARE:
        raise InputError(f"{_ESTIMATES} has a mean square above {_LARGEST_SQUARE:g}: scale it.")
    notes.pop(_ESTIMATES, None)
    return Start(np.zeros((k, p)), X @ X.T / X.shape[1], estimates=np.array(X, order="C"))


def _at_an_overlap(keys: Keys, k: int, p: int, is_free: bool) -> Start:
    name, of_square = "initial.overlap", "initial.second_moment"
    if "overlap" not in keys and not (is_free and "second_moment" in keys):
        remedy = "give a row for each estimate, with an entry for each source"
        raise InputError(f"{name} is missing: {remedy}.")
    check_entries(name, k * k)
    Q, S = keys.get("overlap", np.zeros((k, p))), keys.get("second_moment", np.eye(k))
    if Q.shape[1] != p:
        raise refusal(name, Q, f"give each row one entry a source, {p} in all")
    size = abs(S).max()
    if S.shape != (k, k) or size > _LARGEST_SQUARE or abs(S - S.T).max() > _ROUNDING * size:
        raise refusal(of_square, S, f"give a symmetric {k} × {k} matrix up to {_LARGEST_SQUARE:g}")
    S = (S + S.T) / 2  # a product of matrices may be symmetric only to rounding
    if not (is_free or np.array_equal(S, np.eye(k))):
        raise refusal(of_square, S, "an orthogonalization keeps it at I, so remove the key")
    largest = np.linalg.norm(Q, 2)
    if "second_moment" not in keys and not largest <= 1 + _ROUNDING:
        remedy = f"its largest singular value is {largest:.13g}; scale it down to at most 1"
        raise refusal(name, Q, remedy + f", or give a larger {of_square}" * is_free)
    if largest > _LARGEST_ENTRY or np.linalg.eigvalsh(S - Q @ Q.T)[0] < -3 * _ROUNDING * S.max():
        raise refusal(of_square, S, "E[x xᵀ] is at least Q₀Q₀ᵀ, so raise it or lower the overlap")
    return Start(Q, S, keys["shape"])


def _check_shape(X: Floats, p: int) -> None:
    k, n = X.shape
    if p + k <= n:
        return
    remedy = "give a row for each estimate, with n ≥ p + k entries"
    if p + n <= k:
        remedy = "transpose it, so that each estimate is a row"
    if n == p:
        remedy += ", or give overlaps as initial.overlap"
    raise InputError(f"{_ESTIMATES} has {k} rows and {n} columns, for {p} sources: {remedy}.")


def _orthogonalized(X: Floats, orthogonalization: str, notes: Notes) -> Floats:
    """Return the rows as the algorithm's orthogonalization leaves them."""
    sizes = abs(X).max(axis=1, keepdims=True)
    if not sizes.all():
        raise InputError(f"{_ESTIMATES}: row {sizes.argmin() + 1} is all zero; give an estimate.")
    scaled = X / sizes  # first, so that the squares neither overflow nor vanish
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    directions = scaled / lengths
    basis, triangle = np.linalg.qr(directions.T)
    if np.linalg.norm(triangle, -2) < _DEPENDENT:
        raise InputError(f"{_ESTIMATES}: the rows are linearly dependent; give independent ones.")
    if orthogonalization == "lowdin":
        lengths *= sizes / sizes.max()
        left, _, right = np.linalg.svd(np.maximum(lengths, _LEAST_LENGTH) * triangle.T)
        rows = left @ right @ basis.T
    else:
        rows = (basis * np.sign(triangle.diagonal())).T
    notes.pop(_ESTIMATES, None)  # it may be another orthogonalization's
    if (moved := np.linalg.norm(rows - directions, axis=1).max()) > NEGLIGIBLE:
        notes[_ESTIMATES] = (
            f"{_ESTIMATES}: the rows were not orthogonal, and making them so by "
            f"{orthogonalization!r} moved them by up to {100 * moved:.3g}% of their length."
        )
    return np.ascontiguousarray(rows * np.sqrt(X.shape[1]))
