"""A user's matrix of components: made orthogonal, with a record of where its zeros were."""

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.model.rounding import EXACT, NEGLIGIBLE, Notes, second_moment, whitened
from meanfield_pde.model.schema import Keys
from meanfield_pde.readers.matrix_file import read_matrix

_ZERO = 1e-9  # in a column of mean square 1


def take_matrix(keys: Keys, p: int, notes: Notes) -> float:
    """Leave the orthogonal matrix in `keys`, and return how far its columns moved.

    If that filled in zeros, `column_cosines` keeps what it takes to find them again.
    """
    name, remarks = "prior.matrix", list[str]()
    in_notes = name
    if "file" in keys:
        file = keys.pop("file")
        name = f"prior.file = {str(file)!r}"
        in_notes = f"prior.file = {file.name!r}"  # results keep the notes, and must hold no path
        options = {key: keys.pop(key, None) for key in ("variable", "header")}
        keys["matrix"] = read_matrix(name, file, p, remarks, **options)
    n, columns = keys["matrix"].shape
    if columns != p or n < p:
        remedy = "transpose it" if n == p else "give one column a source, and at least as many rows"
        raise InputError(f"{name} has {n} rows and {columns} columns, for {p} sources: {remedy}.")
    weights = np.full(n, 1 / n)
    scaled = _scaled(name, keys["matrix"], weights)
    keys["matrix"] = U = whitened(scaled, weights)
    if U is not scaled:
        keys["column_cosines"] = second_moment(scaled, weights)
    if "column_cosines" in keys and not _shows_zeros(keys):
        del keys["column_cosines"]  # none were filled in, or it is left from another matrix
    if (moved := float(np.sqrt(weights @ (U - scaled) ** 2).max())) > NEGLIGIBLE:
        remarks.append(
            "the columns were not orthogonal, and making them so moved them by up to "
            f"{100 * moved:.3g}% of their length"
        )
    if remarks:
        notes["prior.matrix"] = f"{in_notes}: {'; '.join(remarks)}."
    return moved


def given_support(keys: Keys) -> NDArray[np.bool_]:
    """(row, source): where the matrix was not zero before it was made orthogonal."""
    matrix = keys["matrix"]
    if "column_cosines" in keys:
        cosines = keys["column_cosines"]
        if cosines.shape != (matrix.shape[1],) * 2:
            raise refusal("prior.column_cosines", cosines, "it is another matrix's, so remove it")
        squares, directions = np.linalg.eigh(cosines)
        matrix = matrix @ (directions * np.sqrt(abs(squares)) @ directions.T)
    return np.asarray(abs(matrix) > _ZERO)


def _shows_zeros(keys: Keys) -> bool:
    matrix = keys["matrix"]
    fits = keys["column_cosines"].shape == (matrix.shape[1],) * 2
    return bool(fits and given_support(keys).sum() < (abs(matrix) > _ZERO).sum())


def _scaled(name: str, matrix: Floats, weights: Floats) -> Floats:
    """The columns with mean square 1."""
    (n, p), sizes = matrix.shape, abs(matrix).max(axis=0)
    if not sizes.all():
        raise InputError(f"{name}: column {sizes.argmin() + 1} is all zero; give a component.")
    if sizes.max() <= n and abs(second_moment(matrix, weights) - np.eye(p)).max() <= EXACT:
        return matrix
    scaled: Floats = matrix / sizes  # first, so that the squares neither overflow nor vanish
    scaled /= np.sqrt(weights @ scaled**2)
    if np.linalg.eigvalsh(second_moment(scaled, weights))[0] < 1e-10:
        raise InputError(f"{name}: the columns are linearly dependent; give independent ones.")
    return scaled
