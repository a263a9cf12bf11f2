from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import xarray as xr
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main

PROBLEM = """
tau = 0.04
score = "-x^3"
sources = [{ beta = 1.0 }]
prior = { sparsity = [0.5] }
regularizer = { kind = "l1", strength = 0.1 }
initial = { overlap = [[0.6]] }
"""


@pytest.fixture(autouse=True)
def _problem_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(PROBLEM)
    plt.switch_backend("agg")


def run(line):
    outcome = CliRunner().invoke(main, line.split())
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "source 1"),
        ("--set regularizer=none", "source 1"),
        ("--set tau=0.3", "no source"),
        ("--set regularizer.strength=2", "runs away"),
        ("--taus 0.04,0.2 --tol 0.05 --level 0.8", "tau_max = 0."),
    ],
)
def test_it_names_the_outcome_and_runs_again_from_its_file(options, words):
    assert words in run(f"competition p.toml {options} -o out.nc")
    run("competition out.nc -o again.nc")
    xr.testing.assert_identical(mf.load("again.nc"), mf.load("out.nc"))
    assert "out.png" in run("plot out.nc")


def test_a_sweep_stacks_the_odes_results_with_the_densitys():
    run("sweep p.toml --call competition --over regularizer.strength=0,0.1,2 --workers 1 -o s.nc")
    result = mf.load("s.nc").sel(estimate=1)
    assert result.runaway.values.tolist() == [False, False, True]
    assert result.final_source.values.tolist() == [1, 1, 0]


def test_the_staircases_picture_stacks_the_runaways_on_the_recovered():
    problem = mf.load_problem("p.toml").replace({"regularizer.strength": 2})
    lines = mf.plot.staircase(mf.staircase(problem, [0.04, 0.3], tol=0.05)).axes[0].lines
    assert lines[1].get_xydata().tolist() == [[0.04, 0], [0.3, 0]]
    assert lines[2].get_xydata().tolist() == [[0.04, 1]]
    plt.close("all")
