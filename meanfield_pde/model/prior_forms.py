"""From each form of the `prior` table to atoms and weights."""

from pathlib import Path

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.limits import check_entries
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.errors import InputError
from meanfield_pde.model.priors import Prior
from meanfield_pde.model.reduction import reduced
from meanfield_pde.model.rounding import (
    EXACT,
    NEGLIGIBLE,
    Notes,
    exact_atoms,
    exact_sparsity,
    second_moment,
    whitened,
)
from meanfield_pde.model.schema import Keys
from meanfield_pde.readers.matrix_file import read_matrix

_QUANTILES = 2**14


def make_prior(keys: Keys, p: int, folder: Path, notes: Notes) -> Prior:
    """The prior of `p` components. `keys` is left in an exact form that names no file."""
    if "sparsity" in keys:
        if len(keys["sparsity"]) != p:
            remedy = f"give one number for each source, {p} in all"
            raise refusal("prior.sparsity", keys["sparsity"], remedy)
        keys["sparsity"] = exact_sparsity(keys["sparsity"], notes)
    if "kind" in keys:
        rows, weights = _continuous_rows(keys["kind"], keys.get("sparsity"), p)
        atoms, mass, _, error = _reduce(keys, rows, weights, notes)
        return Prior(atoms, mass, reduction_error=error)
    if "sparsity" in keys:
        return Prior(*_on_disjoint_supports(np.ones(1), keys["sparsity"]))
    if "atoms" in keys:
        return _from_atoms(keys, p, notes)
    return _from_matrix(keys, p, folder, notes)


def _from_atoms(keys: Keys, p: int, notes: Notes) -> Prior:
    atoms = keys["atoms"]
    if p == 1 and atoms.shape == (1, len(keys["weights"])):
        atoms = atoms.reshape(-1, 1)
    if atoms.shape[1] != p:
        raise refusal("prior.atoms", atoms, f"give each atom one entry a source, {p} in all")
    keys["atoms"], keys["weights"] = exact_atoms(atoms, keys["weights"], notes)
    return Prior(keys["atoms"], keys["weights"])


def _from_matrix(keys: Keys, p: int, folder: Path, notes: Notes) -> Prior:
    name, remarks = "prior.matrix", list[str]()
    if "file" in keys:
        file = keys.pop("file")
        name = f"prior.file = {str(file)!r}"
        keys["matrix"] = read_matrix(name, folder, file, p, keys.pop("variable", None), remarks)
    n, columns = keys["matrix"].shape
    if columns != p or n < p:
        remedy = "transpose it" if n == p else "give one column a source, and at least as many rows"
        raise InputError(f"{name} has {n} rows and {columns} columns, for {p} sources: {remedy}.")
    U, moved = _orthonormal(name, keys["matrix"])
    if moved > NEGLIGIBLE:
        remarks.append(
            "the columns were not orthogonal, and making them so moved them by up to "
            f"{100 * moved:.3g}% of their length"
        )
    if remarks:
        notes["prior.matrix"] = f"{name}: {'; '.join(remarks)}."
    keys["matrix"] = U
    atoms, mass, labels, error = _reduce(keys, U, np.ones(n), notes)
    return Prior(atoms, mass, U, labels, moved, error)


def _orthonormal(name: str, matrix: Floats) -> tuple[Floats, float]:
    """The U with UᵀU = nI that is nearest to the scaled columns, and how far it is from them."""
    n, p = matrix.shape
    weights, sizes = np.full(n, 1 / n), abs(matrix).max(axis=0)
    if not sizes.all():
        raise InputError(f"{name}: column {sizes.argmin() + 1} is all zero; give a component.")
    if sizes.max() <= n and abs(second_moment(matrix, weights) - np.eye(p)).max() <= EXACT:
        return matrix, 0.0
    scaled = matrix / sizes  # first, so that the squares neither overflow nor vanish
    scaled /= np.sqrt(weights @ scaled**2)
    if np.linalg.eigvalsh(second_moment(scaled, weights))[0] < 1e-10:
        raise InputError(f"{name}: the columns are linearly dependent; give independent ones.")
    U = whitened(scaled, weights)
    return U, float(np.sqrt(weights @ (U - scaled) ** 2).max())


def _reduce(
    keys: Keys, rows: Floats, weights: Floats, notes: Notes
) -> tuple[Floats, Floats, Integers, float]:
    max_atoms = keys.get("max_atoms", max(32, 4 * rows.shape[1]))
    atoms, mass, labels = reduced(rows, weights, max_atoms)
    error = float(np.sqrt(np.average(((rows - atoms[labels]) ** 2).sum(axis=1), weights=weights)))
    if error > NEGLIGIBLE and "max_atoms" not in keys:
        notes["prior"] = (
            f"prior was reduced to {len(atoms)} atoms, which moves a row by {error:.2g} "
            "(root mean square). tol does not cover this: set prior.max_atoms to choose."
        )
    return atoms, mass, labels, error


def _continuous_rows(kind: str, sparsity: Floats | None, p: int) -> tuple[Floats, Floats]:
    """Evenly spread quantiles that stand for the law, and their weights."""
    quantile = SHAPES[kind].quantile
    check_entries("prior", _QUANTILES * p * (1 if sparsity is None else p))
    if sparsity is None:
        from scipy.stats.qmc import Sobol

        levels = Sobol(p, scramble=False).random(_QUANTILES) + 0.5 / _QUANTILES
        rows, weights = quantile(levels), np.full(_QUANTILES, 1 / _QUANTILES)
    else:
        values = quantile((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        rows, weights = _on_disjoint_supports(values, sparsity)
    return whitened(rows, weights), weights


def _on_disjoint_supports(values: Floats, sparsity: Floats) -> tuple[Floats, Floats]:
    """Rows in which one component takes one of `values` over √ρ, and then the zero row."""
    rows = np.kron(np.diag(sparsity**-0.5), values[:, None]).astype(float)
    weights, rest = np.repeat(sparsity / len(values), len(values)), 1 - sparsity.sum()
    if rest <= EXACT:
        return rows, weights
    return np.vstack([rows, np.zeros(len(sparsity))]), np.append(weights, rest)
