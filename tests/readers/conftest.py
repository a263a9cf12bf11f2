import pytest

from meanfield_pde.readers.matrix_file import read_matrix


@pytest.fixture
def matrix_in(tmp_path, pytestconfig):
    """The matrix in a sample file, or in given bytes under a name that tells nothing."""

    def matrix_in(source, p=2, variable=None):
        file = tmp_path / "u.dat"
        if isinstance(source, bytes):
            file.write_bytes(source)
        else:
            file = pytestconfig.rootpath / "tests/data/matrices" / source
        remarks = []
        matrix = read_matrix("m", file, p, remarks, variable)
        assert not remarks
        return matrix.tolist()

    return matrix_in
