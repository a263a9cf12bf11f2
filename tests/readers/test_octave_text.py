"""octave-workspace.mat and octave-kinds.mat were saved by Octave 10.3."""

import numpy as np
import pytest

import meanfield_pde as mf

U = np.array([[1.5, 0], [-0.25, 0], [0, 1200.5], [0, -3], [2, 0], [0, 0.001]])


def saved(name, kind, body):
    return f"# name: {name}\n# type: {kind}\n{body}\n\n\n".encode()


EYE = saved("U", "matrix", "# rows: 2\n# columns: 2\n 1 0\n 0 1")
SPARSE = saved("S", "sparse matrix", "# nnz: 2\n# rows: 3\n# columns: 2\n1 1 5\n3 2 7")
STRUCT = b"# name: s\n# type: scalar struct\n# ndims: 2\n 1 1\n# length: 1\n"


@pytest.mark.parametrize(
    ("source", "p", "variable", "expected"),
    [
        ("octave-vector-and-scalars.mat", 1, None, np.c_[[1, -1, 1, -1, 0, 0, 0, 0]]),
        ("octave-two-matrices.mat", 2, "V", [[1, 1], [1, -1]] * 2),
        ("octave-sparse.mat", 3, None, np.vstack([np.eye(3), [-1, 0, 0], np.zeros((2, 3))])),
        # Its structs, cells, closure and quoted header hold matrices that would fit too.
        ("octave-workspace.mat", 2, None, U),
        *[("octave-kinds.mat", 2, name, U) for name in "SWG"],  # sparse, in a cell, global
        *[("octave-kinds.mat", 2, name, U > 0) for name in "BL"],
        ("octave-kinds.mat", 2, "I", (4 * U).round()),
        ("octave-kinds.mat", 2, "F", U[:4]),
        ("octave-kinds.mat", 2, "D", np.diag([2, 3])),
        ("octave-kinds.mat", 2, "E", np.eye(3, 2)),
        (SPARSE.decode().replace("\n", "\r\n").encode("utf-16"), 2, None, [[5, 0], [0, 0], [0, 7]]),
        (b"# name: run\n# type: sparse matrix\n2,0\n0,2\n", 2, None, 2 * np.eye(2)),  # a CSV
    ],
    ids=range(15),
)
def test_the_matrix_is_read(matrix_in, source, p, variable, expected):
    assert matrix_in(source, p, variable) == np.asarray(expected).tolist()


@pytest.mark.parametrize(
    ("source", "variable", "message"),
    [
        ("octave-two-matrices.mat", None, r"U, V: name one in prior\.variable"),
        ("octave-two-matrices.mat", "W", "one of 'U', 'V'"),
        ("octave-kinds.mat", "Z", "complex matrix"),
        ("octave-kinds.mat", "P", "permutation matrix"),
        ("octave-workspace.mat", "cube", "3 × 2 × 2"),
        ("octave-workspace.mat", "t", "1 × 11 double_range"),
        ("octave-workspace.mat", "s", "struct"),
        ("octave-workspace.mat", "c", "cell"),
        ("octave-workspace.mat", "title", "string"),
        ("octave-workspace.mat", "none", "0 × 0"),
        (STRUCT + EYE + saved("n", "scalar", "2"), None, r"only s \(scalar struct\), n"),
        (STRUCT, None, "cut short"),
        (EYE + saved("Z", "complex matrix", "# rows: 9\n# columns: 2"), None, "U, Z: name one"),
        (EYE + EYE, None, "U 2 times"),
        (EYE[:-6], None, "fewer numbers"),
        (EYE + b"1 1\n", None, "more numbers"),
        (EYE.replace(b"1 0", b"NA 0"), None, "NA.*finite"),
        (SPARSE.replace(b"1 1 5", b"0 1 5"), None, "outside"),
        (SPARSE.replace(b"1 1 5", b"3 2 5"), None, "twice"),
        (SPARSE.replace(b"rows: 3", b"rows: 3000000000"), None, "at most 20,000,000"),
    ],
    ids=range(20),
)
def test_what_is_not_read_is_named(matrix_in, source, variable, message):
    with pytest.raises(mf.InputError, match=message):
        matrix_in(source, 2, variable)
