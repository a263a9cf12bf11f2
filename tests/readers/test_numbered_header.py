"""A first line of numbers, and the key `prior.header` that says whether it is a row."""

import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main
from meanfield_pde.readers.matrix_text import parse_matrix

DECIMALS, FLOATS, INTEGERS = ["1.5", "0", "-0.25"], ["1.0", "0.0", "-1.0"], ["1", "0", "-1"]
NUMBERED = ["1", "1,2", '"1","2"', "1,2,3", "3,4", "2,5", "12,2", "2024,2023", "2024"]
DOUBTFUL = [
    *((header, style) for header in NUMBERED for style in (DECIMALS, FLOATS)),
    *((header, INTEGERS) for header in ("1,2", "0,1,2", "12,2", "2024")),
    *((header, DECIMALS) for header in ("0,1", "0.0,1.0", "1.000e+00,2.000e+00")),
]
TITLES = ["", "Components\n\n", "# run 7\n", "My, two, or, more, components\n"]
ORTHOGONAL = "1.5,0\n-0.25,0\n0,2.5\n0,-3\n"


def rows(style, p):
    return "".join(",".join(style[(i + j) % 3] for j in range(p)) + "\n" for i in range(12))


def read(text, p, header=None):
    """The number of rows, and the remarks."""
    return len(parse_matrix("m", text, p, remarks := [], header)), remarks


@pytest.mark.parametrize(("header", "style"), DOUBTFUL)
def test_a_numbered_line_unlike_the_rows_is_refused_until_the_key_says(header, style):
    for title in TITLES:
        p, line = header.count(",") + 1, title.count("\n") + 1
        if p == 1 and "," in title:
            continue
        text = f"{title}{header}\n{rows(style, p)}"
        with pytest.raises(mf.InputError, match=rf"line {line}: .*prior\.header = true"):
            read(text, p)
        assert read(text, p, True)[0] == 12
        assert read(text, p, False) == (13, [])


@pytest.mark.parametrize(
    ("first", "style", "count"),
    [("0,1", FLOATS, 12), ("0", FLOATS, 12), ("0,1", INTEGERS, 13), ("0", DECIMALS, 13)],
)
def test_a_count_from_zero_has_a_likely_reading_which_is_reported(first, style, count):
    p = first.count(",") + 1
    text = f"{first}\n{rows(style, p)}"
    assert read(text, p)[0] == count
    assert "line 1" in read(text, p)[1][0]
    assert (read(text, p, True), read(text, p, False)) == ((12, []), (13, []))


@pytest.mark.parametrize("first", ["0,0", "1,0", "1,1", "2,0", "-1,2", "1,2.5", "0.0", "0,0,1"])
def test_what_no_header_would_say_is_a_row(first):
    p = first.count(",") + 1
    for style in DECIMALS, INTEGERS:
        assert read(f"{first}\n{rows(style, p)}", p) == (13, [])


@pytest.mark.parametrize("names", ["u,v\n", "u,v\n\n", "Title\n\nu,v\n"])
def test_a_header_in_words_costs_no_row(names):
    for header in None, True, False:
        assert read(names + rows(DECIMALS, 2), 2, header) == (12, [])
    assert read("u,v\n1,2\n" + rows(DECIMALS, 2), 2) == (13, [])


def test_any_line_can_be_declared_the_header():
    assert read("450.5,550.5\n" + ORTHOGONAL, 2, True) == (4, [])
    assert read("id,1,2\n7,1.5,0\n3,0,2.5\n", 2, True) == (2, [])
    with pytest.raises(mf.InputError, match=r"line 1: 'u'.*prior\.header = true"):
        read("u,2\n" + ORTHOGONAL, 2)
    assert "line 2" in read("# u v\n" + ORTHOGONAL, 2, True)[1][0]


def test_the_key_works_in_python_and_goes_on_to_the_next_file(problem, tmp_path):
    (file := tmp_path / "u.csv").write_text("1,2\n" + ORTHOGONAL)
    (other := tmp_path / "v.csv").write_text("1,2\n0,0\n" + ORTHOGONAL)
    named = problem.replace(prior={"file": file, "header": True, "max_atoms": 9})
    assert named.prior.matrix.shape == (4, 2)
    assert len(named.replace({"prior.file": other}).prior.matrix) == 5
    with pytest.warns(mf.InputWarning, match="not orthogonal"):
        whole = pickle.loads(pickle.dumps(named.replace(tau=1))).replace({"prior.header": False})
    assert (len(whole.prior.matrix), whole.to_dict()["prior"]["max_atoms"]) == (5, 9)
    with pytest.raises(mf.InputError, match="true or false"):
        named.replace({"prior.header": "no"})
    with pytest.raises(mf.InputError, match=r"names no file.*give prior\.file"):
        named.replace({"prior.matrix": np.eye(2)}).replace({"prior.header": False})
    np.save(tmp_path / "u.npy", np.eye(2))
    with pytest.raises(mf.InputError, match=r"prior\.header = True: remove it"):
        named.replace({"prior.file": tmp_path / "u.npy"})


@pytest.mark.filterwarnings("ignore:.*not orthogonal")
def test_the_key_works_in_a_file_a_command_and_a_sweep(tmp_path):
    (tmp_path / "u.csv").write_text("1,2\n" + ORTHOGONAL)
    keys = """tau = 0.1\nscore = "x"\nsources = [{ beta = 1 }, { beta = 0 }]
        initial.overlap = [[0.5, 0]]\nprior.file = "u.csv"\n"""
    (file := tmp_path / "p.toml").write_text(keys)
    command = ["solve", str(file), "--times", "0", "-o", str(out := tmp_path / "out.nc")]
    assert "prior.header" in CliRunner().invoke(main, command).output
    assert CliRunner().invoke(main, [*command, "--set", "prior.header=true"]).exit_code == 0
    file.write_text(keys + "prior.header = true")
    problem = mf.load_problem(file)
    assert mf.load_problem(out) == problem
    study = mf.sweep(mf.solve, problem, {"prior.header": [True, False]}, times=[0], workers=1)
    assert study.weight.count("atom").values.tolist() == [4, 5]
    assert tmp_path.name not in str(study.attrs)
