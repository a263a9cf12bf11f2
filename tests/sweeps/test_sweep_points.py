"""A stored sweep gives back each point's own problem, and none of the user's folders."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde._support.files import without_folders
from tests.cli.commands import PLAIN, run

PROBLEM = mf.Problem(
    tau=0.04,
    score="-x^3",
    sources=[{"beta": 1.0}],
    prior={"sparsity": [0.5]},
    initial={"overlap": [[0.6]]},
)
COOLING = {"times": range(6), "values": [0.04, 0.03, 0.02, 0.02, 0.01, 0.01]}
TWO_KEYS = {"tau": [0.005, 0.01, 0.02], "sources.0.beta": [0, 0.5]}


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def described(problem, **_):
    return xr.Dataset({"largest": problem.prior.atoms.max()})


def study_of(grid, **keywords):
    return mf.sweep(described, PROBLEM, grid, workers=1, **keywords)


@pytest.mark.parametrize(
    "grid",
    [
        TWO_KEYS,
        {"tau": [0.01, COOLING, COOLING | {"values": [0.04, 0.03, 0.025, 0.02, 0.01, 0.01]}]},
        {"regularizer": [None, {"kind": "l1", "strength": 0.2}], "score": ["tanh", "-x^3"]},
        {"initial.overlap": np.array([[[0.3]], [[0.4]]]), "output.times": [range(2), [1, 5]]},
        {"prior": [{"sparsity": [0.1]}, {"matrix": [[2], [0], [1]]}], "n": [10, 20]},
    ],
    ids=lambda grid: "-".join(grid),
)
def test_each_point_gives_its_own_problem(grid):
    study = study_of(grid)
    for place in np.ndindex(study.status.shape):
        at = dict(zip(grid, place, strict=True))
        own = PROBLEM.replace({key: grid[key][i] for key, i in at.items() if key != "n"})
        assert mf.load_problem(study.isel(at)) == own


def test_any_way_of_choosing_a_point_gives_it_and_an_open_choice_is_refused():
    mf.save(study_of(TWO_KEYS), "study.nc")
    study, own = mf.load("study.nc"), PROBLEM.replace({"tau": 0.005, "sources.0.beta": 0.5})
    row = study.sel({"sources.0.beta": 0.5})
    for point in (
        row.sel(tau=0.005),
        row.sel(tau=[0.005]),
        row.sortby("tau", ascending=False).isel(tau=-1),
        study.isel({"tau": [0], "sources.0.beta": [1]}).squeeze(),
        study.stack(point=list(TWO_KEYS)).isel(point=1),
    ):
        assert mf.load_problem(point) == own
    assert mf.load_problem(study) == PROBLEM
    for selection, words in (
        (row, "several values of tau"),
        (study.isel(tau=[0, 1]), "several values of tau and sources.0.beta"),
        (row.sel(tau=0.005, drop=True), "without drop=True"),
        (row[["largest"]].interp(tau=0.007), "tau = 0.007, which its sweep did not compute"),
    ):
        with pytest.raises(mf.InputError, match=words):
            mf.load_problem(selection)
    assert mf.load_problem(study_of({"tau": [0.01]}).squeeze(drop=True)).tau == 0.01


def test_a_swept_function_is_asked_for_at_its_own_point_alone():
    study = study_of({"tau": [0.01, lambda t: 0.02, lambda t: 0.03]})
    assert mf.load_problem(study.isel(tau=0)).tau == 0.01
    with pytest.warns(mf.InputWarning, match="tau was the Python function <lambda>"):
        mf.load_problem(study.isel(tau=2))


def test_a_point_of_a_recovery_or_of_an_old_file_has_its_problem(pytestconfig):
    study = mf.sweep(mf.solve_overlap, PROBLEM, {"tau": [0.005, 0.01]}, workers=1, times=[1])
    for point in mf.recovery(study).sel(tau=0.005), mf.recovery(study.sel(tau=0.005)):
        assert mf.load_problem(point).tau == 0.005
    old = mf.load(pytestconfig.rootpath / "tests/data/format-1/sweep.nc")
    points = [mf.load_problem(old.isel({"sources.0.beta": i})) for i in (0, 1)]
    assert [point.to_dict()["sources"][0]["beta"] for point in points] == [0, 1]


def test_a_point_of_optimize_has_its_best_schedule():
    search = {"over": {"tau": (0.001, 0.1)}, "knots": [0], "times": [5], "workers": 1}
    study = mf.sweep(mf.optimize, PROBLEM, {"initial.overlap": [[[0.6]], [[0.99]]]}, **search)
    points = [study.isel({"initial.overlap": i}) for i in (0, 1)]
    rates = [mf.load_problem(point).tau for point in points]
    assert rates == [point.tau_path.values.flat[0] for point in points]
    assert len({*rates, PROBLEM.tau}) == 3


def test_the_commands_run_a_point_or_a_part_again_with_its_seed_and_n():
    grid = {"tau": [0.01, 0.02], "n": [20, 30]}
    study = mf.sweep(mf.simulate, PROBLEM, grid, workers=1, times=[1], runs=2, keep="Q")
    mf.save(point := study.sel(tau=0.02, n=30), "point.nc")
    mf.save(part := study.sel(n=[30]), "part.nc")
    run("simulate point.nc -o a.nc --workers 1")
    np.testing.assert_array_equal(mf.load("a.nc").Q, point.Q)
    run("sweep part.nc -o b.nc --workers 1")
    xr.testing.assert_equal(mf.load("b.nc"), part)


@pytest.mark.parametrize("key", ["prior.file", "prior"])
def test_a_sweep_holds_the_matrices_of_its_files_and_not_their_folder(tmp_path, key):
    files = [tmp_path / name for name in ("a/u.txt", "b/u.txt", "v.txt")]
    for i, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        np.savetxt(file, [1.5 + i, 0, 0.5, 0])
    values = files if key == "prior.file" else [{"file": file} for file in files]
    own = [PROBLEM.replace({key: value}) for value in values]
    study = study_of({key: values, "prior.max_atoms": [2, 8]}, seed=1, log=tmp_path / "log")
    names = [label.removeprefix("file=") for label in study[key].values]
    assert names == ["a/u.txt", "b/u.txt", "v.txt"]
    assert tmp_path.name not in str(study.to_dict())
    np.savetxt(files[0], [1, 1, 1, 0])
    files[1].unlink()
    for i, problem in enumerate(own):
        point = study.isel({key: i, "prior.max_atoms": 1})
        assert mf.load_problem(point) == problem.replace({"prior.max_atoms": 8})
        assert point.largest == problem.prior.atoms.max()
    again = study_of(json.loads(study.attrs["settings"])["grid"], seed=1)
    xr.testing.assert_equal(again, study)


def test_the_command_runs_again_on_the_stored_matrices_or_says_which_it_lacks():
    Path("p.toml").write_text(PLAIN)
    np.savetxt("u.txt", [1.5, 0, 0.5, 0])
    line = "--call simulate -n 4 --runs 1 --keep u --workers 1 --folder points"
    table = """'prior={file="u.txt"}'"""
    for given in "--over prior.file=u.txt", f"--over {table}", "--set prior.file=u.txt":
        assert "an input" in run(f"sweep p.toml {given} --over tau=0.1 {line} -o u.txt", 2).stderr
    run(f"sweep p.toml --over prior.file=u.txt {line} -o a.nc")
    np.savetxt("u.txt", [1, 1, 1, 0])
    run("sweep a.nc --workers 1 -o b.nc")
    xr.testing.assert_identical(mf.load("b.nc"), first := mf.load("a.nc"))
    run(f"sweep a.nc --over prior.file=u.txt {line} -o c.nc")
    assert mf.load("c.nc").u.max() == pytest.approx((4 / 3) ** 0.5)
    as_released = json.loads(first.attrs["settings"]) | {"grid": {"prior.file": ["u.txt"]}}
    mf.save(first.assign_attrs(settings=json.dumps(as_released), format_version=2), "old.nc")
    for command in "sweep", "solve":
        assert "prior.file = u.txt" in run(f"{command} old.nc -o d.nc", 2).stderr


def test_the_message_of_a_failed_point_names_no_folder(tmp_path):
    def reads(problem):
        return described(problem) if problem.tau == 0.01 else (tmp_path / "my data/u").read_text()

    with pytest.warns(RuntimeWarning, match="1 of 2 points failed"):
        study = mf.sweep(reads, PROBLEM, {"tau": [0.01, 0.02]}, workers=1)
    assert study.message.values[1].endswith("No such file or directory: 'u'")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("there is no file /home/ada/u.csv; check", "there is no file u.csv; check"),
        ('File "/a b/c.py", line 3, and (/d/e.py)', 'File "c.py", line 3, and (e.py)'),
        (r"no 'C:\\Users\\Ada L\\u.csv' in D:\data\v.npy", "no 'u.csv' in v.npy"),
        *((text, text) for text in ["X U / n, 1/2, (a)/b, '/'", "data/u.csv https://a.org/b"]),
    ],
)
def test_only_absolute_paths_are_cut(text, expected):
    assert without_folders(text) == expected


def test_a_sweep_on_samples_stores_no_path_and_runs_again_only_on_them(tmp_path):
    Path("p.toml").write_text(PLAIN)
    rng = np.random.default_rng(0)
    np.save(file := tmp_path / "y.npy", samples := rng.normal(size=(8, 4)))
    np.savetxt("u.txt", [2, 0, 0, 0])
    line = f"--workers 1 --data {file.as_posix()}"
    first = "--set prior.file=u.txt --over tau=0.01 --call simulate --runs 1 --keep Q"
    assert "an input" in run(f"sweep p.toml {first} {line} -o y.npy", 2).stderr
    run(f"sweep p.toml {first} {line} -o a.nc")
    assert tmp_path.name not in str(mf.load("a.nc").attrs)
    assert "--data" in run("sweep a.nc -o b.nc", 2).stderr
    run(f"sweep a.nc {line} -o b.nc")
    xr.testing.assert_identical(mf.load("b.nc"), mf.load("a.nc"))
    samples[5, 0] += 1
    np.save(file, samples)
    assert "changed" in run(f"sweep a.nc {line} -o c.nc", 2).stderr
