"""From each form of the `prior` table to a `Prior`."""

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.limits import check_entries
from meanfield_pde.errors import InputError
from meanfield_pde.model.boxes import in_classes
from meanfield_pde.model.clusters import centroids, clusters
from meanfield_pde.model.entries import Entry, Piece
from meanfield_pde.model.priors import SMALLEST_ENTRY, Prior
from meanfield_pde.model.rounding import (
    EXACT,
    NEGLIGIBLE,
    Notes,
    exact_atoms,
    exact_sparsity,
    second_moment,
    whitened,
    whitened_on_support,
)
from meanfield_pde.model.row_laws import IndependentEntries, MatrixRows
from meanfield_pde.model.schema import Keys
from meanfield_pde.readers.matrix_file import read_matrix

_NO_SPREAD = 1e-7
_MOST_PATTERNS = 128  # of zeros, for which the default makes room
# Shares of a column's non-zero entries that are below SMALLEST_ENTRY. Chance gives about 0.01.
_FEW_SMALL = 0.02  # so many move the area under a ROC curve by 0.01 at most
_STILL_DENSE = 0.05  # up to which a column without zeros has no rows outside its support
_ZERO = 1e-9  # in a column of mean square 1


def make_prior(keys: Keys, p: int, notes: Notes) -> Prior:
    """Return the prior of `p` components. `keys` is left in an exact form that names no file."""
    if "sparsity" in keys:
        if len(keys["sparsity"]) != p:
            remedy = f"give one number for each source, {p} in all"
            raise refusal("prior.sparsity", keys["sparsity"], remedy)
        keys["sparsity"] = exact_sparsity(keys["sparsity"], _is_disjoint(keys), notes)
    elif "supports" in keys:
        remedy = "with prior.supports, give each component's share of non-zero entries"
        raise InputError(f"prior.sparsity is missing: {remedy}.")
    if "kind" in keys:
        return prior_of_entries(keys, p)
    if "sparsity" in keys:
        return _on_disjoint_supports(keys["sparsity"])
    if "atoms" in keys:
        return _from_atoms(keys, p, notes)
    moved = _take_matrix(keys, p, notes)
    labels = clusters(keys["matrix"], _given_support(keys), keys.get("max_atoms", max(32, 4 * p)))
    return prior_of_rows(keys, labels, moved)


def component_count(keys: Keys) -> int | None:
    """Return the p that a `prior` table has, if it says."""
    if "file" in keys:
        name, options = f"prior.file = {str(keys['file'])!r}", map(keys.get, ("variable", "header"))
        return int(read_matrix(name, keys["file"], 1, [], *options).shape[1])
    if "atoms" in keys and keys["atoms"].shape == (1, len(keys["weights"])):
        return 1
    shapes = [keys[name].shape for name in ("sparsity", "atoms", "matrix") if name in keys]
    return int(shapes[0][-1]) if shapes else None


def prior_of_entries(keys: Keys, p: int, boxes: Integers | None = None) -> Prior:
    """Return the prior of a table with a `kind`, in the classes `boxes` or the default ones."""
    entries = tuple(Entry(keys["kind"], float(share)) for share in keys.get("sparsity", np.ones(p)))
    disjoint = _is_disjoint(keys)
    if boxes is None:
        patterns = 1 if disjoint else 2 ** sum(entry.sparsity < 1 for entry in entries)
        count = keys.get("max_atoms", max(32, 4 * p, 2 * min(patterns, _MOST_PATTERNS)))
        check_entries("prior", count * p)
        law = in_classes(entries, disjoint, count)
        if len(law.boxes) > count:
            raise _too_few_atoms(count, p)
    else:
        pieces = tuple([Piece(*piece) for piece in box] for box in boxes.tolist())
        law = IndependentEntries(entries, disjoint, pieces)
    means, variances, support = law.summary()
    atoms, spread, error = _stretched(means, variances, law.weights, support)
    kept = law if spread.any() else None
    return Prior(atoms, law.weights, support, spread, kept, reduction_error=error)


def prior_of_rows(keys: Keys, labels: Integers, moved: float) -> Prior:
    """Return the prior of a table with an orthogonal `matrix`, whose rows have these classes."""
    U, each = keys["matrix"], np.ones(len(labels))
    weights, means = np.bincount(labels) / len(U), centroids(U, each, labels)
    variances = centroids((U - means[labels]) ** 2, each, labels)
    support = centroids((non_zero := _given_support(keys)).astype(float), each, labels)
    atoms, spread, error = _stretched(means, variances, weights, support)
    law = MatrixRows(U, labels, _in_support(U, non_zero, support)) if spread.any() else None
    return Prior(atoms, weights, support, spread, law, U, labels, moved, error)


def _in_support(U: Floats, non_zero: Booleans, class_shares: Floats) -> Booleans | None:
    """Return where U lies in the support, or None if the classes tell it well enough."""
    small = non_zero & (abs(U) <= SMALLEST_ENTRY)
    small &= ~(non_zero.all(axis=0) & (small.mean(axis=0) < _STILL_DENSE))
    mixes_zeros = ((class_shares > 0) & (class_shares < 1)).any()
    if mixes_zeros or (small.sum(axis=0) > _FEW_SMALL * non_zero.sum(axis=0)).any():
        return non_zero & ~small
    return None


def _stretched(
    means: Floats, variances: Floats, weights: Floats, support: Floats
) -> tuple[Floats, Floats, float]:
    """Return the classes' means with E[u uᵀ] = I, their spread, and a row's distance to them."""
    if np.linalg.eigvalsh(second_moment(means, weights))[0] < 1e-4:
        raise _too_few_atoms(*means.shape)
    variances = np.where(variances > _NO_SPREAD**2, variances, 0)
    if variances.any():
        atoms = whitened_on_support(means * (support > 0), weights)
    else:  # they are the rows themselves
        atoms = whitened(means, weights)
    error = np.sqrt(weights @ (variances + (atoms - means) ** 2).sum(axis=1))
    return atoms, np.sqrt(variances), float(error)


def _too_few_atoms(count: int, p: int) -> InputError:
    return refusal("prior.max_atoms", count, f"so few atoms do not span {p} components; give more")


def _is_disjoint(keys: Keys) -> bool:
    return "sparsity" in keys and keys.get("supports") != "independent"


def _from_atoms(keys: Keys, p: int, notes: Notes) -> Prior:
    atoms = keys["atoms"]
    if p == 1 and atoms.shape == (1, len(keys["weights"])):
        atoms = atoms.reshape(-1, 1)
    if atoms.shape[1] != p:
        raise refusal("prior.atoms", atoms, f"give each atom one entry a source, {p} in all")
    keys["atoms"], keys["weights"] = exact_atoms(atoms, keys["weights"], notes)
    return Prior.of_atoms(keys["atoms"], keys["weights"])


def _on_disjoint_supports(sparsity: Floats) -> Prior:
    """Return the prior in which one component at a time is 1/√ρ. The zero row comes last."""
    atoms, zeros = np.diag(sparsity**-0.5), 1 - sparsity.sum()
    if zeros <= EXACT:
        return Prior.of_atoms(atoms, sparsity.copy())
    return Prior.of_atoms(np.vstack([atoms, np.zeros(len(sparsity))]), np.append(sparsity, zeros))


def _take_matrix(keys: Keys, p: int, notes: Notes) -> float:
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


def _given_support(keys: Keys) -> Booleans:
    """Return where (row, source) the matrix was not zero before it was made orthogonal."""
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
    return bool(fits and _given_support(keys).sum() < (abs(matrix) > _ZERO).sum())


def _scaled(name: str, matrix: Floats, weights: Floats) -> Floats:
    """Return the matrix with its columns scaled to mean square 1."""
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
