"""Regression at the shell: its second moment is printed, and ICA's commands refuse it."""

from pathlib import Path

import pytest

import meanfield_pde as mf
from tests.cli.commands import run


@pytest.fixture(autouse=True)
def _plain_file(_scratch_folder):
    Path("p.toml").write_text(
        'tau = 0.5\nrule = { kind = "regression", noise = 0.5 }\nprior = { sparsity = [0.2] }\n'
        "output = { times = [0, 1, 40] }\n"
    )


@pytest.mark.parametrize(
    "line", ["overlap p.toml", "steady p.toml", "sweep p.toml --call overlap --over tau=0.5"]
)
def test_a_summary_has_the_second_moment(line):
    text = run(f"{line} -o out.nc").stdout
    assert "second_moment[1,1]" in text
    assert "1.08333" in text  # 1 + τσ²/(2 − τ)


def test_compare_prints_the_distance_that_fails():
    run("overlap p.toml --times 1 -o ode.nc")
    run("simulate ode.nc --set rule.noise=1 -n 200 --runs 4 --method reduced -o sgd.nc")
    text = run("compare ode.nc sgd.nc").stdout
    assert "variance_distance" in text
    assert "disagrees with the theory in the second moment" in text


@pytest.mark.parametrize("command", ["overlap", "simulate -n 100 --runs 2"])
def test_a_run_that_diverges_says_so_and_keeps_its_times(command):
    result = run(f"{command} p.toml --set tau=3 -o out.nc", status=1)
    assert "diverged" in result.stderr
    assert "out.partial.nc" in result.stderr
    assert mf.load("out.partial.nc").time.values[:2].tolist() == [0, 1]


@pytest.mark.parametrize(
    "command", ["overlap --portrait", "learnability", "competition", "ensemble -n 100"]
)
def test_the_commands_for_ica_refuse_it_by_name(command):
    assert "rule.kind = 'regression'" in run(f"{command} p.toml", status=2).stderr
