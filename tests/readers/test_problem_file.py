import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import meanfield_pde as mf

CLEAN = """tau = 0.01
score = "-x^3"
orthogonalization = "lowdin"
sources = [{ beta = 1.0 }, { kind = "laplace" }]
prior = { sparsity = [0.5, 0.3] }
regularizer = { kind = "l1", strength = 0.1 }
initial = { overlap = [[0.6, 0.0], [0.0, 0.6]] }
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("problems") / "problem.toml"

    def read(content):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mf.load_problem(file)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("lowdin", "Löwdin").encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace(".0 ", " ").replace("0.0,", "0,"),
        CLEAN.replace('"-x^3"', "“−x³”").replace(" = ", "\u00a0= "),
        *[CLEAN.replace("-x^3", score) for score in ("-x**3", "−x³", " - X ^ 3")],
        *[CLEAN.replace("lowdin", name) for name in ("Löwdin", "Lo\u0308wdin", "Loewdin")],
    ],
    ids=range(13),
)
def test_every_ordinary_form_gives_the_clean_problem(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.01", ".01", "line 1.*both sides"),
        ("0.01", "0,01", "line 1.*decimal point"),
        ("tau = 0.01", "```toml\ntau = 0.01", "line 1.*code fence"),
        ("0.3]", "1/3]", "line 5.*formula"),
        ("0.01", "0.04 / (1 + t/50)", "line 1.*put a formula in quotes"),
        ("tau =", "parameters = { δ = 1 }\ntau =", "line 1.*Greek name in quotes"),
        ('"lowdin"', "lowdin", "line 3.*in quotes"),
        ("score", "tau = 1\nscore", "line 2.*once"),
        ("score", "Tau = 1\nscore", "tau is given twice"),
        ("0.01", "nan", "tau = nan"),
        ("0.01", "9" * 400, "tau = 9"),
        ("0.01", "9" * 5000, "digits"),
        ("0.01", "[" * 5000, "recursion"),
        ("tau", "self", "'self' is an unknown key"),
        ("-x^3", "-x^3^", "score = "),
    ],
    ids=range(15),
)
def test_a_bad_file_is_named_with_its_fault(read, old, new, message):
    with pytest.raises(mf.InputError, match=rf"problem\.toml: .*{message}"):
        read(CLEAN.replace(old, new))


def test_a_priors_file_is_found_beside_the_problem_file(tmp_path):
    (tmp_path / "u.csv").write_text("2,0\n0,2\n0,0\n0,0\n")
    (tmp_path / "p.toml").write_text(CLEAN.replace("sparsity = [0.5, 0.3]", 'file = "u.csv"'))
    assert Path.cwd() != tmp_path
    np.testing.assert_array_equal(
        mf.load_problem(tmp_path / "p.toml").prior.atoms, 2 * np.eye(3, 2)
    )


@pytest.mark.parametrize(
    "source", ["missing.toml", ".", "", None, 3, "a\0b", "x" * 5000], ids=range(7)
)
def test_what_is_no_file_is_refused(source):
    with pytest.raises(mf.InputError):
        mf.load_problem(source)


EDITED = st.builds(
    lambda at, cut, new: CLEAN[:at] + new + CLEAN[at + cut :],
    st.integers(0, len(CLEAN)),
    st.integers(0, 4),
    st.text(max_size=2) | st.sampled_from(["nan", "e400", "[]", "{}", "true", "2024-01-01", "-"]),
)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(content=EDITED | st.text() | st.binary())
def test_any_text_gives_a_problem_or_our_error(read, content):
    try:
        with warnings.catch_warnings(action="ignore", category=mf.InputWarning):
            problem = read(content)
    except mf.InputError:
        return
    assert mf.Problem(**problem.to_dict()) == problem


@pytest.mark.parametrize("part", [".a", " . 'a'", '."a\\"."', ".1"])
@pytest.mark.parametrize("line", ["a{} = 1", "[a{}]", "[[a{}]]", "prior = {{ a{} = 1 }}", "a{}"])
def test_a_key_of_thousands_of_parts_is_refused_before_it_is_parsed(tmp_path, line, part):
    (file := tmp_path / "p.toml").write_text("tau = 1\n" + line.format(part * 30_000))
    with pytest.raises(mf.InputError, match=r"line 2.*over 8 parts"):
        mf.load_problem(file)


def test_so_is_a_change_with_such_a_key_and_a_file_of_countless_keys(problem, tmp_path):
    for key in "a" + ".a" * 30_000, "tau" + "[0]" * 30_000:
        with pytest.raises(mf.InputError, match="at most 8 parts"):
            problem.replace({key: 1})
    (file := tmp_path / "p.toml").write_text("".join(f"[a{i}]\n" for i in range(30_000)))
    with pytest.raises(mf.InputError, match="over 20,000 keys"):
        mf.load_problem(file)
    file.write_text("# on 10.0.0.1.2.3.4.5.6.7, as a.b.c.d.e.f.g.h.i.j.txt\ntau = 1")
    with pytest.raises(mf.InputError, match="score is missing"):
        mf.load_problem(file)
