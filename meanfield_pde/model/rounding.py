"""Laws typed with four digits: made exact if rounding explains their error, and else refused."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal

Notes = dict[str, str]  # dotted key -> what was done to it

EXACT = 1e-13  # left alone, so that an adjusted law is never adjusted again
NEGLIGIBLE = 1e-6  # adjusted without a note

_LAST_DECIMAL = 1e-4
_LAST_DIGIT = 1e-3  # relative, at worst
_NEVER_ROUNDING = 0.02


def second_moment(atoms: Floats, weights: Floats) -> Floats:
    """Return E[u uᵀ]."""
    return (weights * atoms.T) @ atoms


def whitened(atoms: Floats, weights: Floats) -> Floats:
    """Return the nearest atoms with E[u uᵀ] = I."""
    for _ in range(3):  # one pass leaves an error of the condition number times rounding
        moment = second_moment(atoms, weights)
        if abs(moment - np.eye(len(moment))).max() <= EXACT:
            break
        variances, directions = np.linalg.eigh(moment)
        atoms = atoms @ ((directions / np.sqrt(variances)) @ directions.T)
    return atoms


def whitened_on_support(atoms: Floats, weights: Floats) -> Floats:
    """Return atoms with E[u uᵀ] = I and the same zeros if that moves little, or the nearest.

    Each column is made orthogonal to those before it, by a change of its non-zero entries alone.
    """
    nearest = whitened(atoms, weights)
    if not nearest[atoms == 0].any():
        return nearest
    root = np.sqrt(weights)[:, None]
    columns = atoms * root
    for j, column in enumerate(columns.T):
        rows, length = column != 0, np.linalg.norm(column)
        before = columns[rows, :j]
        if (column[rows] @ before).any():
            column[rows] -= before @ np.linalg.lstsq(before, column[rows])[0]
        if not np.linalg.norm(column) > length / 2:
            return nearest
        column /= np.linalg.norm(column)
    return np.asarray(columns / root)


def exact_source(
    name: str, values: Floats, probabilities: Floats, notes: Notes
) -> tuple[Floats, Floats]:
    """Return a discrete law, adjusted to total 1, mean 0 and variance 1."""
    key = f"{name}.probabilities"
    if len(probabilities) != len(values) or probabilities.min() < 0:
        remedy = f"give {len(values)} numbers of at least 0, one for each value"
        raise refusal(key, probabilities, remedy)
    probabilities, excess = _summing_to_one(key, probabilities)
    with np.errstate(all="ignore"):
        mean = probabilities @ values
        variance = probabilities @ (values - mean) ** 2
        slack = _slack(np.column_stack([np.ones_like(values), values]), probabilities)
    if not (abs(mean) <= slack[0, 1] and abs(variance - 1) <= slack[1, 1]):
        remedy = (
            f"the mean is {mean:.6g} and the variance {variance:.6g}; shift and scale "
            "the values to mean 0 and variance 1, and give four digits or more"
        )
        raise refusal(f"{name}.values", values, remedy)
    error = float(np.abs([mean, variance - 1]).max())
    _note(notes, name, max(error, excess), "total 1, mean 0 and variance 1")
    return (values - mean) / np.sqrt(variance) if error > EXACT else values, probabilities


def exact_atoms(atoms: Floats, weights: Floats, notes: Notes) -> tuple[Floats, Floats]:
    """Return the atoms and weights, adjusted to total 1 and E[u uᵀ] = I."""
    if len(weights) != len(atoms) or weights.min() <= 0:
        remedy = f"give {len(atoms)} numbers above 0, one for each atom"
        raise refusal("prior.weights", weights, remedy)
    weights, excess = _summing_to_one("prior.weights", weights)
    with np.errstate(all="ignore"):
        moment = second_moment(atoms, weights)
        error = abs(moment - np.eye(len(moment)))
        faults = np.argwhere(~(error <= _slack(atoms, weights)))
    if faults.size or np.linalg.eigvalsh(moment)[0] < 0.5:
        i, j = faults[0] if faults.size else np.unravel_index(error.argmax(), error.shape)
        remedy = (
            f"E[u{i + 1} u{j + 1}] is {moment[i, j]:.6g}, not {int(i == j)}; "
            "give atoms with E[u uᵀ] = I, to four digits or more"
        )
        raise refusal("prior.atoms", atoms, remedy)
    _note(notes, "prior", max(error.max(), excess), "total 1 and E[u uᵀ] = I")
    return whitened(atoms, weights), weights


def exact_sparsity(sparsity: Floats, disjoint: bool, notes: Notes) -> Floats:
    """Return the supports' shares of the rows, which sum to at most 1 if they are `disjoint`."""
    if sparsity.min() < 1e-12 or sparsity.max() > 1:
        raise refusal("prior.sparsity", sparsity, "give numbers above 0 (from 1e-12) and up to 1")
    if not disjoint:
        return sparsity
    total = sparsity.sum()
    if total - 1 > min(_LAST_DECIMAL * len(sparsity) / 2, _NEVER_ROUNDING) + EXACT:
        remedy = (
            f"they sum to {total:.6g}; the supports are disjoint, so give at most 1 in sum, "
            'or a kind with supports = "independent"'
        )
        raise refusal("prior.sparsity", sparsity, remedy)
    _note(notes, "prior.sparsity", total - 1, "total 1")
    return sparsity / total if total - 1 > EXACT else sparsity


def _summing_to_one(name: str, weights: Floats) -> tuple[Floats, float]:
    with np.errstate(over="ignore"):
        total = float(weights.sum())
    excess = abs(total - 1)
    if excess > min(_LAST_DECIMAL * len(weights), _NEVER_ROUNDING):
        remedy = f"they sum to {total:.6g}; make them sum to 1, to four digits or more"
        raise refusal(name, weights, remedy)
    return weights / total if excess > EXACT else weights, excess


def _slack(atoms: Floats, weights: Floats) -> Floats:
    """Return how far errors in the numbers' fourth digits can move each entry of E[u uᵀ]."""
    size = abs(atoms)
    from_atoms = (weights * size.T) @ np.maximum(_LAST_DECIMAL, _LAST_DIGIT * size)
    from_weights = _LAST_DECIMAL * size.T @ size
    return np.asarray(np.fmin(from_atoms + from_atoms.T + from_weights, _NEVER_ROUNDING))


def _note(notes: Notes, name: str, error: float, aim: str) -> None:
    if error > NEGLIGIBLE:
        notes[name] = f"{name} looks rounded (off by {error:.1e}), and was adjusted to {aim}."
