"""Programs that were written for release 0.1.0 keep working. The package may offer more."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main
from meanfield_pde.density.methods import default_tol
from tests.release import surface
from validation.reference.solution import STORED, Solution, true_error

FOLDER = Path(__file__).parents[1] / "data" / "release-0.1"
RELEASED = json.loads((FOLDER / "surface.json").read_text())


def is_positional(parameter):
    return parameter[1].startswith("POSITIONAL")


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_call_takes_the_same_arguments_with_the_same_defaults(name):
    old, new = RELEASED["calls"][name], surface.calls()[name]
    if name in ("solve", "steady_states"):  # `tol` has the method's default, which was "joint"
        ((*tol, default),) = (parameter for parameter in old if parameter[0] == "tol")
        assert default_tol("joint") == float(default)
        old = [[*tol, "None"] if parameter[0] == "tol" else parameter for parameter in old]
    positional = list(filter(is_positional, old))
    assert new[: len(positional)] == positional
    assert [parameter for parameter in old if parameter not in new] == []
    assert [added for added in new if added not in old and "_empty" in added[2]] == []


@pytest.mark.parametrize("section", ["errors", "attributes"])
def test_errors_keep_their_bases_and_a_problem_its_attributes(section):
    now = getattr(surface, section)()
    for name, entries in RELEASED[section].items():
        assert set(entries) <= set(now[name]), name


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_the_same_options(name):
    old, new = RELEASED["commands"][name], surface.commands()[name]
    for spelling, option in old.items():
        now = new[spelling]
        assert (now["flag"], now["repeats"]) == (option["flag"], option["repeats"]), spelling
        assert set(option["choices"]) <= set(now["choices"]), spelling
    required = [{key for key, option in each.items() if option["required"]} for each in (new, old)]
    assert required[0] <= required[1]


@pytest.mark.parametrize("name", RELEASED["layouts"])
def test_a_dataset_keeps_its_names_and_dimensions(name):
    old, new = RELEASED["layouts"][name], surface.layout(surface.RESULTS[name]())
    for group in "variables", "coordinates":
        assert {key: new[group].get(key) for key in old[group]} == old[group]
    assert set(old["attributes"]) <= set(new["attributes"])


def test_a_sweep_gives_each_point_the_same_seed():
    assert surface.RESULTS["sweep"]().seed.values.tolist() == RELEASED["seeds"]


def test_a_stored_solve_continues_to_the_reference():
    problem = mf.load_problem(STORED / "sparse-l1.toml")
    edges = np.load(STORED / "sparse-l1.npz")["edges"]
    result = mf.solve(problem, [100, 200], bins=edges, start=mf.load(FOLDER / "solve.nc"))
    assert (true_error(result, Solution.stored("sparse-l1")) <= result.error).all()
    assert result.error.max() <= 1e-3


def test_a_stored_simulation_continues_with_the_draws_of_an_unbroken_run():
    stored = mf.load(FOLDER / "simulate.nc")
    problem = mf.load_problem(stored)
    continued = mf.simulate(problem, [3], seed=3, start=stored)
    for seed, same in (3, True), (4, False):
        unbroken = mf.simulate(problem, [3], n=100, runs=2, seed=seed)
        assert np.allclose(continued.state_estimates, unbroken.state_estimates, 0, 1e-3) == same


def test_a_stored_chain_of_stages_runs_again(tmp_path):
    file, again = FOLDER / "third-stage.nc", tmp_path / "again.nc"
    outcome = CliRunner().invoke(main, ["solve", str(file), "-o", str(again)])
    assert outcome.exit_code == 0, outcome.output
    stored = mf.load(file)
    np.testing.assert_allclose(mf.load(again).Q, stored.Q, atol=1e-3)
    assert abs(mf.solve(mf.load_problem(stored), [30]).Q - stored.Q) > 1e-2  # the last stage alone


@pytest.mark.parametrize("call", ["solve", "simulate"])
def test_a_run_on_the_atoms_of_a_reduced_law_goes_on_with_them_and_says_so(call):
    stages = [mf.load(FOLDER / f"reduced-{call}.nc")]
    problem = mf.load_problem(stages[0])
    assert problem.prior.law is not None
    assert problem.notes == ()
    keywords = {"tol": 0.02} if call == "solve" else {}
    for time in 0.6, 0.7:
        with pytest.warns(mf.AccuracyWarning, match="32 atoms in place of the prior's own law"):
            stages.append(getattr(mf, call)(problem, [time], start=stages[-1], **keywords))
    whole = mf.join(stages)
    np.testing.assert_array_equal(whole.u, stages[0].u)
    assert 0 < abs(whole.Q.diff("time")).max() < 1e-3


def test_sgd_on_the_law_rejects_the_32_atoms_and_accepts_the_same_problem_solved_again():
    stored = mf.load(FOLDER / "reduced-solve.nc")
    problem, keywords = mf.load_problem(stored), {"times": stored.time, "bins": stored.edge}
    sgd = mf.simulate(problem, n=4000, runs=32, **keywords)
    assert not mf.compare(stored, sgd).agrees.any()
    assert mf.compare(mf.solve(problem, **keywords), sgd).agrees.all()


def test_a_stopped_run_on_those_atoms_is_made_again_on_them():
    stored = mf.load(FOLDER / "reduced-solve.nc")
    stopped = stored.assign(error=stored.error + np.inf)
    with pytest.warns(mf.AccuracyWarning, match="32 atoms in place of the prior's own law"):
        continued = mf.solve(mf.load_problem(stored), [0.5], start=stopped, tol=0.02)
    np.testing.assert_allclose(continued.marginal, stored.marginal, atol=0.01)
