import pytest

import meanfield_pde as mf
from meanfield_pde.readers.matrix_text import parse_matrix

STYLES = [["1.5", "0", "-0.25"], ["1", "0", "-1"], ["1.5", "0.0", "2.5e-1"]]


def rows(style, p):
    return "".join(",".join(style[(i + j) % 3] for j in range(p)) + "\n" for i in range(12))


def test_pandas_header_above_short_floats(problem, pytestconfig):
    file = pytestconfig.rootpath / "tests/data/matrices/pandas-short-floats.csv"
    with pytest.warns(mf.InputWarning, match="line 1, .*may be a header"):
        problem.replace(prior={"file": file})


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("title", ["", "Components\n\n", "# run 7\n"])
@pytest.mark.parametrize(
    "header", ["0", "1", "0,1", "1,2", '"0","1"', "0.0,1.0", "0,1,2", "1,2,3", "3,4", "2,5", "12,2"]
)
def test_a_numbered_header_is_never_a_row_in_silence(header, title, style):
    p, line, remarks = header.count(",") + 1, title.count("\n") + 1, []
    parse_matrix("m", f"{title}{header}\n{rows(style, p)}", p, remarks)
    assert [remark.split(",")[0] for remark in remarks] == [f"line {line}"]


@pytest.mark.parametrize("title", ["Components", "My two sparse components"])
def test_a_title_does_not_pass_for_the_columns_names(title):
    parse_matrix("m", f"{title}\n0 1\n1.5 0\n0 -3\n", 2, remarks := [])
    assert "line 2" in remarks[0]


@pytest.mark.parametrize(
    ("text", "p"),
    [
        ("u,v\n0,1\n1.5,0\n", 2),
        (",0,1\n0,0,1\n1,1.5,0\n", 2),
        ("1,0\n-1,0\n", 2),
        ("u\n0\n1.5\n", 1),
        ("0.0\n1.5\n", 1),
    ],
)
def test_a_plain_first_row_gives_no_remark(text, p):
    assert len(parse_matrix("m", text, p, remarks := [])) == 2
    assert not remarks
