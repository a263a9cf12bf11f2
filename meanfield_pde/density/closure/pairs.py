"""The equation of a pair s = (i, j) on its own grid, given the atom.

The other coordinates enter by their conditional mean, which is taken to be additive: its linear
part exactly, and a bend in each of x_i and x_j. In the notation of `lines`, the drift along i is

    (Ã (x_s − m_s) + A m + b)_i − c_i φ(x_i) + δ(x_i) + ε(x_j) − E[ε(x_j) | x_i]

    Ã = (A S)_ss S_ss⁻¹     δ P_i = Σ_l A_il N_il − Ã_ij N_ij     ε P_j = Σ_l A_il N_jl − Ã_ii N_ji

and the diffusion is D_ss. δ and the last term give every pair the exact equation of the marginal.
For two estimates δ and ε vanish, and nothing is closed.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.closure.lines import IN_FLUX, centred, dot, split
from meanfield_pde.density.grid.fluxes import add_stencil
from meanfield_pde.density.grid.stencils import DERIVATIVE, X

_FLOOR = 1e-3  # as a share of a cell's mass under the widest law to expect
_LARGEST_BEND = 3.0  # in standard deviations


@kernel
def _conditional(own: Floats, least: Floats) -> tuple[Floats, Floats]:
    """Factors such that the law given a cell is first · its row + second · the other marginal.

    Where the marginal `own` is below `least` its rows are noise, and independence takes over.
    """
    first, second = np.empty(len(own)), np.empty(len(own))
    for cell in range(len(own)):
        first[cell] = own[cell] / (own[cell] ** 2 + least[cell] ** 2 + 1e-200)
        second[cell] = 1 - first[cell] * own[cell]
    return first, second


@kernel
def pair_terms(
    i: int,
    j: int,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    table: Floats,
    felt: Floats,
    values: Floats,
    stencils: Floats,
    masses: Floats,
    additive: bool,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The pair's own A, b, D and c, and the rate (flat) that δ and ε add.

    Parameters
    ----------
    A, b, D, c
        The atom's.
    table, felt, values
        Its moments, the shares of its bends that count, and its lines and S.
    stencils, masses : (2, 5, WIDTH, face), (cell of i, cell of j)
        The pair's.
    additive
        Whether to keep ε.
    """
    k, (rows, columns), pair = len(A), masses.shape, (i, j)
    lines, S = split(values, k)
    own_A, own_b, own_D, own_c = np.empty((2, 2)), np.empty(2), np.empty((2, 2)), np.empty(2)
    per_determinant = 1 / (S[i, i] * S[j, j] - S[i, j] ** 2)
    for side in range(2):
        r = pair[side]
        with_i, with_j = dot(A[r], S[i]), dot(A[r], S[j])
        own_A[side, 0] = (with_i * S[j, j] - with_j * S[i, j]) * per_determinant
        own_A[side, 1] = (with_j * S[i, i] - with_i * S[i, j]) * per_determinant
        own_b[side] = b[r] - own_A[side, 0] * table[i, 0] - own_A[side, 1] * table[j, 0]
        for other in range(k):
            own_b[side] += A[r, other] * table[other, 0]
        own_D[side, 0], own_D[side, 1], own_c[side] = D[r, i], D[r, j], c[r]
    if k == 2:
        return own_A, own_b, own_D, own_c, np.zeros(0)

    size = lines.shape[2]
    bends, least = np.zeros((2, 2, size)), np.zeros((2, size))  # (along, of which coordinate)
    for of in range(2):
        for other in range(k):
            if other != pair[of]:
                line = lines[pair[of], other]
                for side in range(2):
                    factor = felt[IN_FLUX, pair[of], other] * A[pair[side], other]
                    factor -= own_A[side, 1 - of] if other in pair else 0.0
                    for cell in range(size):
                        bends[side, of, cell] += factor * line[cell]
                scale = 1 / (_LARGEST_BEND * np.sqrt(S[other, other]))
                for cell in range(size):
                    least[of, cell] = max(least[of, cell], scale * abs(line[cell]))
    P_i, P_j = np.zeros(rows), np.zeros(columns)
    for row in range(rows):
        total = 0.0
        for column in range(columns):
            total += masses[row, column]
            P_j[column] += masses[row, column]
        P_i[row] = total
    for of in range(2):
        for cell in range(size):
            least[of, cell] += _FLOOR / size
    by_row, rest_of_row = _conditional(P_i, least[0])
    by_column, rest_of_column = _conditional(P_j, least[1])
    if not additive:
        for cell in range(size):
            bends[0, 1, cell] = bends[1, 0, cell] = 0.0

    # Take E[ε | x_i] off δ, along each axis.
    for row in range(rows):
        total = 0.0
        for column in range(columns):
            mass = masses[row, column]
            given_j = by_column[column] * mass + rest_of_column[column] * P_i[row]
            total += bends[0, 1, column] * given_j
            bends[1, 1, column] -= bends[1, 0, row] * (
                by_row[row] * mass + rest_of_row[row] * P_j[column]
            )
        bends[0, 0, row] -= total
    carried, rate = np.empty((2, rows, columns)), np.zeros(rows * columns)
    for side in range(2):
        for row in range(rows):
            of_row = bends[side, 0, row]
            for column in range(columns):
                mass = masses[row, column]
                given_i = by_row[row] * mass + rest_of_row[row] * P_j[column]
                given_j = by_column[column] * mass + rest_of_column[column] * P_i[row]
                carried[side, row, column] = -of_row * given_i - bends[side, 1, column] * given_j
    for side in range(2):
        around = (1, rows, columns) if side == 0 else (rows, columns, 1)
        add_stencil(stencils[side, DERIVATIVE], carried[side].reshape(around), rate.reshape(around))
    return own_A, own_b, own_D, own_c, rate


@kernel
def read_bends(
    i: int, j: int, k: int, stencils: Floats, integrals: Floats, masses: Floats, values: Floats
) -> None:
    """Write N_ij and N_ji into the atom's `values`, from the pair's masses and tables."""
    (rows, columns), (lines, _) = masses.shape, split(values, k)
    marginals, partial = np.zeros((2, max(rows, columns))), np.zeros((2, max(rows, columns)))
    for row in range(rows):
        total = moment = 0.0
        for column in range(columns):
            mass = masses[row, column]
            total += mass
            moment += mass * integrals[1, X, column]
            marginals[1, column] += mass
            partial[1, column] += mass * integrals[0, X, row]
        marginals[0, row], partial[0, row] = total, moment
    for side in range(2):
        n, bend = (rows, lines[i, j]) if side == 0 else (columns, lines[j, i])
        x, marginal, linear = integrals[side, X], marginals[side, :n], np.empty(n)
        mean, other_mean = dot(x, marginal), dot(integrals[1 - side, X], marginals[1 - side])
        centred(stencils[side], marginal, mean, linear)
        slope = (dot(x, partial[side]) - mean * other_mean) / dot(x, linear)
        for cell in range(n):
            bend[cell] = partial[side, cell] - other_mean * marginal[cell] - slope * linear[cell]
