"""Runs that are continued, and joined."""

import json

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main
from validation import chains
from validation.reference.solution import Solution, true_error

PROBLEM = chains.PROBLEM


def command(*arguments, status=0):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def stages(call, **keywords):
    parts = [call(PROBLEM, [0, 60], **keywords)]
    for tau, times in (0.02, [60, 100, 200]), (0.03, [210]), (0.01, [220]):
        parts.append(call(PROBLEM.replace(tau=tau), times, start=parts[-1], **keywords))
    return parts


@pytest.fixture(scope="module", params=["solve", "simulate"])
def parts(request):
    return stages(mf.solve) if request.param == "solve" else stages(mf.simulate, n=50, runs=2)


@pytest.mark.long
def test_a_long_chain_stays_accurate_and_flat():
    links = chains.chain(60)
    assert true_error(links[-1], Solution.of(mf.solve(PROBLEM, [30], tol=1e-5))) < links[-1].error
    assert chains.depth(json.loads(links[-1].settings)) == chains.depth(
        json.loads(links[2].settings)
    )
    assert len(links[-1].settings) - len(links[-2].settings) < 100


def test_a_partial_result_can_be_continued(keys_of):
    problem = mf.Problem(**keys_of("sparse-l1"))
    with pytest.raises(mf.RunError) as stop:
        mf.solve(problem, [100, 1e6], max_work=1e6)
    assert np.isinf(stop.value.partial.error).all()
    result = mf.solve(problem, [100, 200], start=stop.value.partial)
    assert (true_error(result, Solution.stored("sparse-l1")) < result.error).all()
    assert json.loads(result.settings)["start"]["settings"]["times"] == [100]


def test_a_partial_later_stage_is_continued_with_a_warning():
    with pytest.raises(mf.RunError) as stop:
        mf.solve(PROBLEM, [20, 1e7], start=mf.solve(PROBLEM, [10]), max_work=1e6)
    with pytest.warns(mf.AccuracyWarning, match="unknown error .* start"):
        result = mf.solve(PROBLEM, [30], start=stop.value.partial)
    assert result.Q.item() == pytest.approx(mf.solve(PROBLEM, [30]).Q.item(), abs=1e-3)


@pytest.mark.parametrize("times", [[300], [300, 301]])
def test_a_runaway_stays_one_when_it_is_continued(keys_of, times):
    problem = mf.Problem(**keys_of("strong-l1", initial={"overlap": [[0.1]]}))
    with pytest.warns(mf.RunawayWarning):
        first = mf.solve(problem, [300], tol=1e-2)
    with pytest.warns(mf.RunawayWarning):
        assert mf.solve(problem, times, tol=1e-2, start=first).runaway.all()


def test_stages_keep_their_bins_unless_others_are_asked_for(parts):
    assert all(np.array_equal(part.edge, parts[0].edge) for part in parts)
    call = getattr(mf, parts[0].kind)
    assert call(PROBLEM.replace({"output.bins": 6}), [61], start=parts[0]).sizes["x"] == 6
    study = mf.sweep(call, PROBLEM, {"tau": [0.002, 0.04]}, times=[61], start=parts[0], workers=1)
    np.testing.assert_array_equal(study.edge, parts[0].edge)


def test_joined_stages_are_one_result(parts, tmp_path):
    joined = mf.join(parts)
    assert joined.time.values.tolist() == [0, 60, 100, 200, 210, 220]
    assert (joined.path_time.diff("path_time") > 0).all()
    assert set(joined.variables) == set(parts[0].variables)
    xr.testing.assert_equal(joined.density.sel(time=[100, 200]), parts[1].density[1:])
    in_halves = mf.join([mf.join(parts[:2]), mf.join(parts[2:])])
    if "fine_marginal" in joined:  # it has been put on a finer axis twice
        assert (
            abs(in_halves.fine_marginal - joined.fine_marginal).max()
            < 0.01 * joined.fine_marginal.max()
        )
        in_halves["fine_marginal"] = joined.fine_marginal
    xr.testing.assert_identical(in_halves, joined)
    mf.save(joined, tmp_path / "joined.nc")
    command(joined.kind, tmp_path / "joined.nc", "-o", tmp_path / "again.nc")
    xr.testing.assert_identical(mf.load(tmp_path / "again.nc"), joined)
    command(joined.kind, tmp_path / "joined.nc", "--bins", 6, "-o", tmp_path / "again.nc")
    assert mf.load(tmp_path / "again.nc").density.shape == (6, 2, 6)
    later = getattr(mf, joined.kind)(PROBLEM, [221], start=joined)
    assert mf.join([joined, later]).time[-1] == 221


def test_joined_theory_and_simulation_agree():
    pde, sgd = mf.join(stages(mf.solve)), mf.join(stages(mf.simulate, n=500, runs=8))
    assert mf.compare(pde, sgd).agrees.all()
    assert not mf.compare(mf.solve(PROBLEM, pde.time), sgd).agrees.all()


def test_what_is_no_chain_is_not_joined(parts):
    other_bins = getattr(mf, parts[0].kind)(PROBLEM, [70], bins=4, start=parts[0])
    for results, message in [
        (parts[::-1], "does not continue"),
        (parts[::2], "does not continue"),
        ([parts[0], other_bins], "other bins"),
        ([parts[0], mf.solve_overlap(PROBLEM.replace(regularizer=None), [1])], "solve_overlap"),
        (parts[0], "no list"),
        ([], "empty"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            mf.join(results)


def test_a_branch_from_the_middle_of_a_run_is_not_joined_to_its_end():
    plain = PROBLEM.replace(regularizer=None)
    whole = mf.simulate(plain, [1, 2], n=50, method="reduced")
    branch = mf.simulate(plain, [3], method="reduced", start=whole.sel(time=[1]))
    with pytest.raises(mf.InputError, match="does not continue"):
        mf.join([whole, branch])


def test_an_arrival_in_an_earlier_stage_is_unknown_until_the_stages_are_joined():
    first = mf.solve(PROBLEM, [250])
    second = mf.solve(PROBLEM, [300], start=first)
    assert mf.recovery(second).time_to_overlap.isnull().all()
    whole, joined = (mf.recovery(r) for r in (mf.solve(PROBLEM, [300]), mf.join([first, second])))
    np.testing.assert_allclose(joined.time_to_overlap, whole.time_to_overlap, rtol=1e-3)


def test_a_command_without_stages_does_not_run_the_last_one_from_zero(tmp_path):
    plain = PROBLEM.replace(regularizer=None)
    first, file = mf.solve(plain, [10]), tmp_path / "second.nc"
    mf.save(mf.solve(plain.replace(tau=0.02), [20], start=first), file)
    for options in [], ["--portrait"]:
        assert "cannot follow such stages" in command("overlap", file, *options, status=2).stderr
    assert "last ones only" in command("learnability", file).stderr
    mf.save(same := mf.solve(plain, [20], start=first), file)
    assert f"{same.Q.item():.3f}"[:-1] in command("overlap", file).stdout
