import bz2
import gzip
import io
import pickle
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import meanfield_pde as mf

U = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
CSV = b"1.0,0\n-1,0\n0,1\n0,-1\n"


def written(write, *args, **options):
    write(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def write_zip(file, member, content=""):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, content)


def write_hdf5(file):
    with h5py.File(file, "w") as root:
        root["U"] = U


def mat73_with_sparse(rows, **dense):
    with h5py.File(file := io.BytesIO(), "w", userblock_size=512) as root:
        group = root.create_group("S")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(4))
        group.update(data=[1.0, -1, 1, -1], ir=np.uint64(rows), jc=np.uint64([0, 2, 4]))
        for key, matrix in dense.items():
            root.create_dataset(key, data=matrix.T).attrs["MATLAB_class"] = np.bytes_("double")
    return b"MATLAB 7.3" + file.getvalue()[10:]


READ = {
    "version 5": "binary-mat.set",
    "early HDF5": "early-hdf5.mat",
    "version 4": written(savemat, {"U": U}, format="4"),
    "version 5 with another text": b"Other " + written(savemat, {"U": U})[6:],
    "version 7.3, sparse": mat73_with_sparse([0, 1, 2, 3]),
    "npy": written(np.save, U),
    "a title like a signature": b"MATLAB 7.3 export\n" + CSV,
    "a header like a signature": b"PAR1,PAR2\n" + CSV,
    "UTF-32": ("\n" + CSV.decode()).encode("utf-32"),
}
REFUSED = {
    r"\.npz": written(np.savez, U=U),
    r"\.xlsx": written(write_zip, "[Content_Types].xml"),
    r"\.ods": written(write_zip, "mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
    r"\.xls ": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504),
    "zip archive": written(write_zip, "u.csv", CSV),
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "pickle": pickle.dumps(U),
    "a Python pickle": pickle.dumps(U, protocol=0),
    "Octave's binary": "octave-binary.mat",
    "HDF5": written(write_hdf5),
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n",
    "not text": np.random.default_rng(0).normal(size=8).tobytes(),
    "UTF-16 without a byte-order mark": CSV.decode().encode("utf-16-be"),
    "is not text": U.tobytes(),
    "complex": written(savemat, {"U": U + 1j}),
    r"only s \(struct\), n": written(savemat, {"s": {"U": U}, "n": 4}),
    "A, S: name one": mat73_with_sparse([0, 1, 2, 3], A=np.eye(2)),
    r"no readable matrix in the \.mat format": mat73_with_sparse([0, 1, 2, 4]),
}


@pytest.mark.parametrize("form", READ)
def test_the_header_tells_the_format(matrix_in, form):
    assert matrix_in(READ[form]) == U.tolist()


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_cause(matrix_in, cause):
    with pytest.raises(mf.InputError, match=cause):
        matrix_in(REFUSED[cause])


@pytest.mark.parametrize("content", [CSV, READ["npy"]], ids=["csv", "npy"])
def test_a_variable_is_not_ignored(matrix_in, content):
    with pytest.raises(mf.InputError, match=r"prior\.variable = 'U': remove it"):
        matrix_in(content, variable="U")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("é,à\n-125.5,3\n712.5,4\n\n".encode("gbk"), [[-125.5, 3], [712.5, 4]]),
        (b"u1,u2\n1\xa0700.5,3\n", [[1700.5, 3]]),
    ],
)
def test_a_short_file_in_a_code_page_does_not_pass_for_utf_16(matrix_in, content, expected):
    assert matrix_in(content) == expected


def test_no_detector_is_asked_about_bytes_that_windows_1252_lacks(matrix_in, monkeypatch):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda data: "utf-16-le", raising=False)
    assert matrix_in("ťest,źx\n1.5,3\n".encode("cp1250")) == [[1.5, 3]]
