import codecs
import io
import struct
import warnings
import zlib

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import meanfield_pde as mf
from meanfield_pde.readers.matrix_text import parse_matrix

# Orthogonal columns, so that reading them gives no note.
MATRIX = np.array([[1.5, 0], [-0.25, 0], [0, 1200.5], [0, -3], [2, 0], [0, 0.001]])
CLEAN = "1.5,0\n-0.25,0\n0,1200.5\n0,-3\n2,0\n0,0.001\n"
LINES = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame(MATRIX, columns=["u1", "u2"])


def each(template, lines=LINES):
    return "".join(template.format(line, i=i + 1) + "\n" for i, line in enumerate(lines))


def savetxt(**options):
    text = io.StringIO()
    np.savetxt(text, MATRIX, **options)
    return text.getvalue()


FORMS = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": ("Größe,Maß\n" + CLEAN).encode("cp1252"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-16 with a minus sign": CLEAN.replace("-", "−").encode("utf-16"),
    "windows-1250": ("ťest,źx\n" + CLEAN).encode("cp1250"),
    "windows-1251": ("Компонента,два\n" + CLEAN).encode("cp1251"),
    "shift-jis": ("成分一,成分二、\n" + CLEAN).encode("shift_jis"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned": savetxt(fmt="%12.4f"),
    "savetxt": savetxt(header="u1 u2"),
    "fortran": savetxt(fmt="%.6E").replace("E", "D"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": "sep=;\nu1;u2\n" + GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "decimal commas in quotes": each('"{}"', GERMAN.replace(";", '","').splitlines()),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "german thousands": GERMAN.replace("1200", "1.200"),
    "minus sign": CLEAN.replace("-", "−"),
    "title": "Components; run 7, 2024\n\nn,6\nu1,u2\n" + CLEAN,
    "title without a header": "My 2 sparse components\n" + CLEAN.replace(",", " "),
    "header on two lines": '"first\ncomponent",second\n' + CLEAN,
    "empty rows": "\n,\n" + each("{}\n") + ",\n",
    "empty columns": ",u1,u2,\n" + each(",{},"),
    "remarks": "u1,u2,remark\n" + CLEAN.replace("-3", '-3,"odd, this"'),
    "pandas": FRAME.to_csv(),
    "pandas with numbered columns": pd.DataFrame(MATRIX).to_csv(),
    "pandas shuffled index": FRAME.set_axis([5, 3, 9, 1, 0, 2]).to_csv(sep="\t"),
    "pandas twice": pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "pandas without a header": FRAME.to_csv(header=False),
    "R write.csv": '"","V1","V2"\n' + each('"{i}",{}'),
    "R write.csv2": '"";"V1";"V2"\n' + each('"{i}";{}', GERMAN.splitlines()),
    "R write.table": '"V1" "V2"\n' + each('"{i}" {}').replace(",", " "),
    "row names": "gene,u1,u2\n" + each("g{i},{}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_clean_problem(problem, tmp_path, form):
    content, file = FORMS[form], tmp_path / "components.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert problem.replace(prior={"file": file}) == problem.replace(prior={"matrix": MATRIX})


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n0\n1.25\n",
        "0,5\n0\n1,25\n",
        "u\n0,5\n0,0\n1,25\n",
        ",0\n0,0.5\n1,0.0\n2,1.25\n",
        "row,u\n1,.5\n2,0\n3,1.25\n",
    ],
)
def test_one_column(text):
    assert parse_matrix("m", text, 1, []).tolist() == [[0.5], [0], [1.25]]


@pytest.mark.parametrize(
    ("text", "p", "message"),
    [
        ("", 2, "no rows of numbers"),
        ("u1,u2\n", 2, "no rows of numbers"),
        (CLEAN + "1\n", 2, "line 7.*1 cells"),
        ("1.5\n" + CLEAN, 2, "line 1.*1 cells"),
        (CLEAN + "nan,1\n", 2, "line 7: 'nan'"),
        (CLEAN + "1e999,1\n", 2, "line 7: '1e999'"),
        (CLEAN + "u1,u2\n" + CLEAN, 2, "line 7: 'u1'"),
        # A damaged first row is no header.
        (",0\n" + CLEAN, 2, "line 1: ''"),
        ("NA,NA\n" + CLEAN, 2, "line 1: 'NA'"),
        ("#DIV/0!,0\n" + CLEAN, 2, "line 1: '#DIV/0!'"),
        ("about 1,0\n" + CLEAN, 2, "line 1: 'about 1'"),
        ("1.O5\n0.5\n2\n", 1, "line 1: '1.O5'"),
        (",u1,u2\ng0,1.5,\n" + each("g{i},{}"), 2, "line 2"),
        ('u\n0.5\n""\n2\n', 1, "line 3"),
        ("0.5\n1.5\n2 rows\n", 1, "line 3"),
        ("0\t1.5\t\n1\t\t2.5\n2\t1.5\t1.5\n", 2, "line 1"),
        ('"1.5,0\n' + CLEAN, 2, "line 1.*quotation mark"),
        (each("g{i},{}") + "Total,3.25,1197.501\n", 2, "line 7: 'Total'"),
        ("1,5;0\n0;2.5\n", 2, "line 2.*another decimal mark"),
        ("1,414\t987\n0\t2,100\n", 2, "line 1.*thousands"),
        ("1,5\n2,5\n", 1, "line 1.*one number or two"),
        ("Title\n1,0\n0,1\n", 1, "line 2.*one number or two"),
        (each("{i},{}"), 3, "line 1.*counts the rows"),
    ],
)
def test_a_damaged_or_ambiguous_file_is_refused_with_its_line(text, p, message):
    with pytest.raises(mf.InputError, match=message):
        parse_matrix("m", text, p, [])


def write_mat73(file):
    with h5py.File(file, "w", userblock_size=512) as root:
        root.create_dataset("U", data=MATRIX.T).attrs["MATLAB_class"] = np.bytes_("double")
    with file.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("u.npy", lambda file: np.save(file, np.asfortranarray(MATRIX, ">f8"))),
        ("u.mat", lambda file: scipy.io.savemat(file, {"U": MATRIX, "n": 6, "title": "ab"})),
        ("u.mat", lambda file: scipy.io.savemat(file, {"U": MATRIX}, format="4")),
        ("u.mat", lambda file: scipy.io.savemat(file, {"U": scipy.sparse.csc_array(MATRIX)})),
        ("u.mat", write_mat73),
        ("u.mat", lambda file: file.write_text("# Created by Octave\n" + savetxt())),
    ],
)
def test_binary_files(problem, tmp_path, name, write):
    write(file := tmp_path / name)
    assert problem.replace(prior={"file": file}) == problem.replace(prior={"matrix": MATRIX})


def test_one_of_several_matlab_variables_must_be_named(problem, tmp_path):
    scipy.io.savemat(file := tmp_path / "u.mat", {"A": MATRIX[::-1], "U": MATRIX})
    with pytest.raises(mf.InputError, match=r"A, U: name one in prior\.variable"):
        problem.replace(prior={"file": file})
    chosen = problem.replace(prior={"file": file, "variable": "U"})
    assert chosen == problem.replace(prior={"matrix": MATRIX})


def matlab_object(name, kind, compressed):
    """A string, table or date, as MATLAB's format 5 holds it: an opaque array, of class 17."""

    def element(code, data):
        return struct.pack("<II", code, len(data)) + data + bytes(-len(data) % 8)

    def array(code, *parts):
        return element(14, element(6, struct.pack("<II", code, 0)) + b"".join(parts))

    handle = element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))
    handle = array(13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), handle)
    whole = array(17, *(element(1, text) for text in (name, b"MCOS", kind)), handle)
    packed = zlib.compress(whole)
    return struct.pack("<II", 15, len(packed)) + packed if compressed else whole


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csc_array])
def test_a_matlab_file_that_also_holds_objects(matrix_in, form, compressed):
    scipy.io.savemat(stream := io.BytesIO(), {"U": form(MATRIX)}, do_compression=compressed)
    header, matrix = stream.getvalue()[:128], stream.getvalue()[128:]
    label, table, date = (
        matlab_object(*each, compressed)
        for each in [(b"label", b"string"), (b"T", b"table"), (b"made", b"datetime")]
    )
    whole = header + label + table + matrix + date
    assert matrix_in(whole) == matrix_in(whole, variable="U") == MATRIX.tolist()
    with pytest.raises(mf.InputError, match=r"no matrix has that name.*'U'"):
        matrix_in(whole, variable="T")
    with pytest.raises(mf.InputError, match=r"holds no matrix.*a table"):
        matrix_in(header + table)


@pytest.mark.parametrize("key", ["prior", "prior.matrix", "prior.atoms"])
def test_a_files_name_under_another_key_points_to_prior_file(problem, tmp_path, key):
    for name in "u.csv", tmp_path / "u.npy":
        with pytest.raises(mf.InputError, match=r"a file's name as prior\.file"):
            problem.replace({key: name})
    with pytest.raises(mf.InputError, match=r"the numbers as prior\.matrix"):
        problem.replace({"prior.file": MATRIX})


def test_a_result_holds_no_path_of_its_priors_file(problem, tmp_path):
    (file := tmp_path / "u.csv").write_text(CLEAN + "1.5,700.5\n")
    with pytest.warns(mf.InputWarning, match="'u.csv': the columns were not orthogonal"):
        result = mf.solve_overlap(problem.replace(prior={"file": file}, regularizer=None), [0])
    assert "u.csv" in str(result.attrs)
    assert tmp_path.name not in str(result.attrs)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was run",)


@pytest.mark.parametrize(
    ("array", "kept", "message"),
    [
        (np.array([Trap()]), None, "no readable matrix"),
        (MATRIX, -8, "no readable matrix"),
        (MATRIX + 1j, None, "rows of numbers"),
        (MATRIX.T, None, "transpose it"),
    ],
)
def test_bad_npy_files(problem, tmp_path, array, kept, message):
    np.save(file := tmp_path / "u.npy", array)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(mf.InputError, match=message):
        problem.replace(prior={"file": file})


PIECES = ["0", "1", "2.5", "-3", "1,5", "1e300", "1e-300", "nan", "u", *'""##,,;;\t \n\n\n']


@pytest.mark.long
@settings(max_examples=125, derandomize=True, deadline=None, database=None)
@given(
    content=st.binary()
    | (st.text() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)).map(str.encode),
    p=st.integers(1, 2),
)
def test_any_file_gives_a_sound_prior_or_our_error(problem, tmp_path_factory, content, p):
    (file := tmp_path_factory.getbasetemp() / "u.dat").write_bytes(content)
    keys = {"sources": [{"beta": 1}] * p, "initial": {"overlap": [[0.5] * p]}}
    try:
        with warnings.catch_warnings(action="ignore", category=mf.InputWarning):
            prior = problem.replace(prior={"file": file}, **keys).prior
    except mf.InputError:
        return
    np.testing.assert_allclose(prior.weights * prior.atoms.T @ prior.atoms, np.eye(p), atol=1e-12)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 999),
    p=st.integers(1, 4),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", ",,"]),
    index=st.booleans(),
    header=st.booleans(),
    title=st.sampled_from(["", "Components\n", "Run 7, of 2024; final\n\n"]),
)
def test_what_pandas_writes_is_read_back_exactly(seed, p, style, index, header, title):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(12, p)) * 10.0 ** rng.integers(-7, 7, p)
    matrix[rng.random(matrix.shape) < 0.3] = 0
    frame = pd.DataFrame(matrix).add_prefix("u")
    text = frame.to_csv(sep=style[0], decimal=style[1], index=index, header=header)
    np.testing.assert_array_equal(parse_matrix("m", title + text, p, []), matrix)
