"""The machinery of `make validate`, which itself runs the figures."""

import math
import re
import shutil
import sys
import types
import warnings

import matplotlib.pyplot as plt
import pytest

import meanfield_pde as mf
from validation.paper import checks, command, figure_3, settings
from validation.paper.report import Exhibit, page
from validation.paper.settings import Setting


def validate(folder, *figures):
    status = command.main([*figures, "--quick", "-o", str(folder)])
    return status, (folder / "paper.html").read_text(encoding="utf-8")


@pytest.fixture
def two_runs(monkeypatch):
    simulate = mf.simulate
    monkeypatch.setattr(
        mf, "simulate", lambda *given, **keys: simulate(*given, **keys | {"runs": 2})
    )


@pytest.mark.long
def test_a_figure_passes_and_its_report_stands_alone(tmp_path, two_runs):
    status, report = validate(tmp_path, "3")
    assert status == 0
    assert "FAILED" not in report
    assert "0.7447 ± 5e-05" in report
    addresses = re.findall(r'(?:src|href)="([^"]*)"', report)
    assert {address[:22] for address in addresses} == {"#figure-3", "data:image/png;base64,"}


def test_a_wrong_source_fails_the_command(tmp_path, monkeypatch, two_runs):
    monkeypatch.setattr(figure_3, "picture", plt.close)  # and none is drawn
    monkeypatch.setattr(settings, "PROBLEMS", shutil.copytree(settings.PROBLEMS, tmp_path / "p"))
    file = settings.problem_file("2b")
    file.write_bytes(file.read_bytes().replace(b"beta = 0.2", b"beta = 0.21"))
    status, report = validate(tmp_path, "3")
    assert status == 1
    assert re.search(r"Slope of the boundary.*FAILED", report)


def stops(quick):
    raise mf.RunError("NaN at <t>", None)


def misses_its_tolerance(quick):
    warnings.warn("reached only <t>", mf.AccuracyWarning, stacklevel=1)
    return passes(quick)


def passes(quick):
    return [Exhibit("2", "the next figure", None, [checks.equal("count", 1, 1)])]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("faulty", [stops, misses_its_tolerance])
def test_a_faulty_script_fails_the_command_and_the_others_run(faulty, tmp_path, monkeypatch):
    for number, exhibits in {"1": faulty, "2": passes}.items():
        monkeypatch.setitem(
            sys.modules, command.SCRIPTS[number], types.SimpleNamespace(exhibits=exhibits)
        )
    status, report = validate(tmp_path, "1", "2")
    assert status == 1
    assert "&lt;t&gt;" in report
    assert "the next figure" in report
    assert "1 of 2 checks passed" in report


def test_an_unknown_figure_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        validate(tmp_path, "10")
    assert "no figure 10" in capsys.readouterr().err


def test_every_text_is_escaped():
    text = '<em>"&'
    exhibit = Exhibit(
        text,
        text,
        b"png",
        [checks.Check(text, text, text, False)],
        [Setting(text, text, True, text)],
    )
    report = page([exhibit], text)
    assert "<em>" not in report
    assert report.count("&lt;em&gt;&quot;&amp;") == report.count("em&gt;") >= 9


@pytest.mark.parametrize(
    "check",
    [
        checks.near("", 1.06, 1, 0.05),
        checks.near("", math.nan, 1, 0.05),
        checks.at_most("", math.nan, 1),
        checks.at_least("", math.nan, 1),
    ],
)
def test_a_value_that_is_off_or_missing_fails(check):
    assert not check.passed


def test_an_arrival_at_the_other_source_fails():
    end = mf.competition(settings.load("2a"))
    assert checks.arrival(end, 1, 1, 611, 0.5).passed
    assert not checks.arrival(end, 1, 2, 611, 0.5).passed


def test_the_simulation_rejects_a_wrong_theory():
    problem = settings.load("2a").replace({"output.times": [100, 200]})
    sgd = mf.simulate(problem, n=2000, runs=8, method="reduced")
    (right,) = checks.agreement(mf.solve_overlap(problem), sgd)
    (wrong,) = checks.agreement(mf.solve_overlap(problem.replace({"sources.0.beta": 0.9})), sgd)
    assert right.passed
    assert not wrong.passed


def test_our_choices_are_marked():
    def ours(figure):
        return {s.name for s in settings.from_file(figure) if s.ours}

    assert ours("1") == {"prior", "initial", "limits", "bins"}
    assert ours("4b") == {"tau", "sources", "prior", "initial.overlap"}
    assert ours("9c") == {"prior", "times"}
    sources = next(s.value for s in settings.from_file("4b") if s.name == "sources")
    assert sources.count("beta") == 10


def test_a_smaller_simulation_names_the_papers_size():
    sgd = mf.simulate(settings.load("9b"), [1], n=200, runs=10, method="reduced")
    n, runs, _ = settings.from_simulation(sgd, n=1000, runs=10)
    assert n == Setting("n", "200", True, "the paper has 1000")
    assert runs == Setting("runs", "10", False)
