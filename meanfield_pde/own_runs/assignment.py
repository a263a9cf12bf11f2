"""Each row of a user's U, given to its atom or class of the prior."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.model.clusters import centroids
from meanfield_pde.model.entries import LEVELS, Entry
from meanfield_pde.model.priors import SMALLEST_ENTRY, Prior
from meanfield_pde.model.rounding import second_moment, whitened
from meanfield_pde.model.row_laws import IndependentEntries
from meanfield_pde.own_runs import evidence
from meanfield_pde.own_runs.evidence import Misfit

_SAME_ROW = 1e-3
_NEAR_ATOM = 0.05  # times 1 + the atom's length
_SCALES = np.geomspace(1 / 4, 4, 401)  # by which chance in the counts may stretch a column
_QUANTILES = 512
_MOST_ZEROS = 0.9  # of those expected: a column with fewer has had some filled in
_ZERO = 1e-5  # in a column of mean square 1, and above the rounding of single precision
_ROUNDS = 80
_MOST_MIXING = 8.0  # times √n


class Assignment(NamedTuple):
    U: Floats  # (row, source), in the user's order, with columns of mean square 1
    atom: Integers  # (row,)
    signs: Floats  # (source,): what the given columns were multiplied by
    offset: Floats  # (atom, source): the mean of an atom's rows, less the prior's
    in_support: Booleans | None  # (row, source), unless the atoms tell it


def assignment(U: Floats, prior: Prior) -> Assignment:
    """Assign the rows, with columns negated if need be. Else raise the `Misfit` of U as given."""
    if exact := _as_the_priors_matrix(U, prior):
        return exact
    try:
        return _as_a_sample(U, np.ones(U.shape[1]), prior)
    except Misfit:
        for signs in _better_signs(U, prior), *(1 - 2 * np.eye(U.shape[1])):
            with suppress(Misfit):
                return _as_a_sample(U, signs, prior)
        raise


def _as_the_priors_matrix(U: Floats, prior: Prior) -> Assignment | None:
    """Assign the rows if U is the prior's matrix: in any order, and orthogonalized or not."""
    weights = np.full(len(U), 1 / len(U))
    if prior.matrix is None or prior.labels is None or len(prior.matrix) != len(U):
        return None
    if np.linalg.eigvalsh(second_moment(U, weights))[0] < 1e-10:
        return None
    U, columns = whitened(U, weights), np.sort(prior.matrix, axis=0)
    signs = np.where(abs(np.sort(U, axis=0) - columns).max(0) < _SAME_ROW, 1.0, -1.0)
    if abs(np.sort(U * signs, axis=0) - columns).max() > _SAME_ROW:
        return None
    rows = _nearest_rows(U * signs, prior.matrix)
    if abs(U * signs - prior.matrix[rows]).max() > _SAME_ROW:
        return None
    in_support = None if prior.in_support is None else prior.in_support[rows]
    return Assignment(prior.matrix[rows], prior.labels[rows], signs, 0 * prior.atoms, in_support)


def _as_a_sample(U: Floats, signs: Floats, prior: Prior) -> Assignment:
    U, in_support = U * signs + 0.0, None
    if isinstance(prior.law, IndependentEntries):
        restored = _with_zeros_restored(U, np.array([each.sparsity for each in prior.law.entries]))
        atom, means = _in_boxes(restored, prior, prior.law), prior.law.summary()[0]
        if prior.mixes_support:
            in_support = (restored != 0) | [each.sparsity == 1 for each in prior.law.entries]
    elif prior.law and prior.matrix is not None and prior.labels is not None:
        atom = prior.labels[rows := _at_nearest_rows(U, prior, prior.matrix)]
        if prior.in_support is not None:
            in_support = _support_of_sample(U, prior.in_support[rows])
        means = centroids(prior.matrix, np.ones(len(prior.labels)), prior.labels)
    else:
        atom, means = _at_atoms(U, prior), prior.atoms
    evidence.check_cosines(U)
    offset = np.zeros(means.shape)
    np.add.at(offset, atom, (U - means[atom]) / np.bincount(atom)[atom, None])
    return Assignment(U, atom, signs, offset, in_support)


def _support_of_sample(U: Floats, nearest: Booleans) -> Booleans:
    """Return the support that each column shows, or else that of the matrix's `nearest` rows."""
    expected = (~nearest).sum(axis=0)

    def shows_zeros(matrix: Floats) -> Booleans:
        return np.asarray((abs(matrix) <= SMALLEST_ENTRY).sum(axis=0) > _MOST_ZEROS * expected)

    # A column that has exact zeros is given as dense here, and so is left alone.
    restored = _with_zeros_restored(U, np.where((U == 0).any(axis=0), 1, nearest.mean(axis=0)))
    return np.where(shows_zeros(restored) & (expected > 0), abs(restored) > SMALLEST_ENTRY, nearest)


def _better_signs(U: Floats, prior: Prior) -> Floats:
    """Return the signs that give each column the prior's skewness, or failing that its mean."""
    signs = np.ones(U.shape[1])
    for power in 1, 3:
        expected = prior.weights @ prior.atoms**power
        signs = np.where(abs(expected) > 0.1, np.sign(expected * (U**power).mean(0)), signs)
    return np.where(signs < 0, -1.0, 1.0)


def _at_atoms(U: Floats, prior: Prior) -> Integers:
    """Return each row's atom. U must be atoms times a matrix, which scales and orthogonalizes."""
    atoms = KDTree(prior.atoms)
    mixing = np.diag([_scale(*columns) for columns in zip(U.T, prior.atoms.T, strict=True)])
    for _ in range(5):
        atom = atoms.query(U @ np.linalg.pinv(mixing))[1]
        exact = prior.atoms[atom]
        mixing += np.linalg.lstsq(exact, U - exact @ mixing)[0]
    misses = np.linalg.norm(U - exact @ mixing, axis=1) / (1 + np.linalg.norm(exact, axis=1))
    exact = exact / np.sqrt(np.mean(exact**2, axis=0)).clip(1e-300)
    cosines = np.linalg.norm(exact.T @ exact / len(U) - np.eye(U.shape[1]), 2)
    moved = np.sqrt(np.mean((U - exact) ** 2, axis=0)).max()
    with _explained_by_zeros(U, prior):
        if misses.max() > _NEAR_ATOM or moved > 2 * cosines + _NEAR_ATOM:
            row = abs(U - exact).max(axis=1).argmax()
            raise Misfit(
                f"with columns of mean square 1, U[{row}] is {evidence.as_row(U[row])}, and the "
                f"nearest atom is {evidence.as_row(prior.atoms[atoms.query(U[row])[1]])}"
            )
        evidence.check_counts(atom, prior)
    return np.asarray(atom, np.int64)


def _scale(column: Floats, values: Floats) -> float:
    """Return the factor on the atoms' `values` that fits best; of several, the nearest to 1."""
    ranks = np.linspace(0, len(column) - 1, _QUANTILES).round().astype(int)
    entries, values = np.sort(column)[ranks] / _SCALES[:, None], np.unique(values)
    nearest = values[((values[1:] + values[:-1]) / 2).searchsorted(entries)]
    misses = _SCALES * np.sqrt(np.mean((entries - nearest) ** 2, axis=1))
    return float(_SCALES[np.argmin(misses + _NEAR_ATOM * abs(np.log(_SCALES)))])


def _in_boxes(U: Floats, prior: Prior, law: IndependentEntries) -> Integers:
    evidence.check_support(U != 0, prior)
    for j, (entry, column) in enumerate(zip(law.entries, U.T, strict=True)):
        what = f"the {'non-zero ' * (entry.sparsity < 1)}entries of column {j + 1}"
        blur = _blur(U) * (entry.kind == "rademacher")  # a continuous law hides it
        evidence.check_values(column[column != 0], _even_values(entry, LEVELS), what, blur)
    atom = law.classes_of(np.array(list(map(_levels, law.entries, U.T))))
    atom[atom < 0] = KDTree(prior.atoms).query(U[atom < 0])[1]  # an entry was rounded to zero
    return atom


def _blur(U: Floats) -> float:
    """Return how far orthogonalizing moves a value: it adds about 1/√n of each other column."""
    return math.sqrt((U.shape[1] - 1) / len(U))


def _even_values(entry: Entry, count: int) -> Floats:
    return entry.quantile((np.arange(count) + 0.5) / count)


def _levels(entry: Entry, column: Floats) -> Integers:
    """Return where each value lies in the law's distribution function, and −1 for the zero."""
    if entry.kind == "rademacher":
        levels = np.where(column < 0, 0, LEVELS)
    else:
        # Even quantiles, as `simulate` takes them, lack a little of the variance, and it rescales
        # them. Undoing that puts its rows back in their classes.
        count = entry.sparsity * len(column)
        count = int(np.clip(np.count_nonzero(column), math.floor(count), math.ceil(count)))
        variance = np.sum(_even_values(entry, count) ** 2) / len(column) or 1.0
        z = column * math.sqrt(entry.sparsity * variance)
        levels = LEVELS * SHAPES[entry.kind].distribution(z) + 1e-6
    is_zero = (column == 0) & (entry.sparsity < 1)
    return np.where(is_zero, -1, np.clip(levels, 0, LEVELS - 1).astype(np.int64))


def _at_nearest_rows(U: Floats, prior: Prior, matrix: Floats) -> Integers:
    with _explained_by_zeros(U, prior):
        for j, (column, law) in enumerate(zip(U.T, np.sort(matrix, axis=0).T, strict=True)):
            evidence.check_values(column, law, f"the entries of column {j + 1}", _blur(U))
    evidence.check_disjoint(abs(U) > _SAME_ROW, prior)
    return _nearest_rows(U, matrix)


def _nearest_rows(U: Floats, matrix: Floats) -> Integers:
    distinct, first = np.unique(matrix, axis=0, return_index=True)  # equal rows slow the tree
    return np.asarray(first[KDTree(distinct).query(U)[1]])


@contextmanager
def _explained_by_zeros(U: Floats, prior: Prior) -> Iterator[None]:
    """Replace a `Misfit` by that of the supports, if they have one, since it is plainer."""
    try:
        yield
    except Misfit:
        evidence.check_support(_with_zeros_restored(U, prior.weights @ prior.support) != 0, prior)
        raise


def _with_zeros_restored(U: Floats, sparsity: Floats) -> Floats:
    """Return U with exact zeros. `sparsity` is the share of each column that should be non-zero.

    Orthogonalizing adds O(1/√n) of the other columns to each. The rows that had a zero then lie on
    a plane, which a robust fit finds: least squares with Cauchy weights of a shrinking width.
    """
    restored = U.copy()
    for j in np.flatnonzero((sparsity < 1 - 1e-9) & (len(sparsity) > 1)):
        restored[:, j] = _unmixed(U[:, j], np.delete(U, j, axis=1))
    return np.where(abs(restored) > _ZERO, restored, 0)


def _unmixed(column: Floats, others: Floats) -> Floats:
    """Return the column as it is, unless a small share of the others gives it zeros."""
    residual, shares = column, np.zeros(others.shape[1])
    for width in np.geomspace(0.3, _ZERO / 10, _ROUNDS):
        weighted = others.T / (1 + (residual / width) ** 2)
        shares = np.linalg.lstsq(weighted @ others, weighted @ column)[0]
        residual = column - others @ shares
    gained = np.count_nonzero(abs(residual) <= _ZERO) - np.count_nonzero(abs(column) <= _ZERO)
    is_small = abs(shares).max() < _MOST_MIXING / math.sqrt(len(column))
    return residual if is_small and gained > len(shares) else column  # any fit meets so many rows
