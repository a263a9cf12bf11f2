import io

import numpy as np
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

import meanfield_pde as mf

TALL = np.array([[1.5, 0, 0], [0, -2e-9, 0], [0, 0, 3], [-1, 0, 0], [0, 0, 0], [0, 0, 0]])
COORDINATES = b"%%MatrixMarket matrix coordinate real general\n% by hand\n3 2 2\n1 1 5\n3 2 7\n"


@pytest.mark.parametrize("layout", [np.array, coo_array])
@pytest.mark.parametrize(
    "matrix",
    [TALL, TALL.astype(int), TALL[:, :1], TALL[1:4] + TALL[1:4].T, TALL[1:4] - TALL[1:4].T],
)
def test_what_scipy_writes_is_read_back(matrix_in, layout, matrix):
    mmwrite(file := io.BytesIO(), layout(matrix))
    assert matrix_in(file.getvalue(), matrix.shape[1]) == matrix.tolist()


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + COORDINATES.replace(b"\n", b"\r\n"),
        b"\n" + COORDINATES.lower().strip() + b" ",
        COORDINATES.replace(b"1 1 5", b"+1 +1\t+.5e+1").replace(b" 7", b" +0.7D+01"),
        b"%%MatrixMarket matrix array integer general\n+3 +2\n+5\n+0\n-0\n0\n0\n+7\n",
    ],
)
def test_a_file_from_an_editor(matrix_in, content):
    assert matrix_in(content) == [[5, 0], [0, 0], [0, 7]]


def test_a_pattern_is_a_matrix_of_ones(matrix_in):
    content = b"%%MatrixMarket matrix coordinate pattern general\n3 2 2\n1 1\n3 2\n"
    assert matrix_in(content) == [[1, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"3 2 2", b"3000000000 2 2", "at most 20,000,000"),
        (b"3 2 2", b"3 2 2000000000", "at most 20,000,000"),
        (b"3 2 2", b"3 2 3", "2 entries where its header gives 3"),
        (b"3 2 2", b"0 2 2", "empty"),
        (b"3 2 7", b"4 2 7", "Matrix Market.*out of bounds"),
        (b"5", b"5,5", "line 4"),
        (b"5", b"+-5", "line 4"),
        (b"5", b"5+3", "line 4"),
        (b"real", b"pattern", "line 4"),
        (b"real", b"complex", "complex"),
        (b"general", b"symmetric", "not square"),
        (b"general\n% by hand\n3 2 2\n1 1", b"symmetric\n3 3 2\n2 3", "mirror image"),
    ],
)
def test_a_bad_file_is_refused(matrix_in, old, new, message):
    with pytest.raises(mf.InputError, match=message):
        matrix_in(COORDINATES.replace(old, new))
