"""Files of format version 4, which every later release must open. Never write them again."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr

import meanfield_pde as mf
from validation.reference.gaussian import overlaps

DATA = Path(__file__).parents[1] / "data"
SQUARE = "(x - u)^2"


@pytest.fixture(scope="module")
def stored(packed_result):
    return partial(packed_result, DATA / "format-4")


def exact_overlap(result):
    """Q along the time, without a penalty. Then x given u is normal, with the mean Q u."""
    Q = overlaps(mf.load_problem(result).to_dict(), result.time.values)[:, 0, 0]
    return xr.DataArray(Q, {"time": result.time})


def assert_within(values, exact, error):
    assert (abs(values - exact) <= error).all()
    assert error.max() < 0.03


@pytest.mark.parametrize("call", ["conditional", "expect", "information"])
@pytest.mark.parametrize("is_stored", [True, False], ids=["its result", "on the stored solve"])
def test_the_law_is_the_normal_one(stored, call, is_stored):
    arguments = {"conditional": ([0, 1],), "expect": (SQUARE,), "information": ()}[call]
    ours = stored(call) if is_stored else getattr(mf, call)(stored("solve"), *arguments)
    assert ours.kind == call
    Q = exact_overlap(ours)
    if call == "conditional":
        below = ndtr((ours.edge - Q * ours.u) / np.sqrt(1 - Q**2))
        exact = below.diff("edge").rename(edge="x").assign_coords(x=ours.x)
        gaps = abs(ours.marginal * np.diff(ours.edge)[0] - exact).sum("x")
        assert_within(gaps, 0, ours.error + 1e-14)  # the start is exact but for rounding
    elif call == "expect":
        assert_within(ours.value, 2 - 2 * Q, ours.error)
    else:
        assert_within(ours.mutual_information, -np.log(1 - Q**2) / 2, ours.error)
        assert_within(ours.denoised_mse, 1 - Q**2, ours.denoised_mse_error)


def test_distance_has_the_shift_between_two_normal_laws_given_u(stored):
    old = stored("distance")
    Q = exact_overlap(old)
    # Given u, the two differ by a normal of mean δQ u and deviation δσ. Over u that is centred.
    gap = np.hypot(Q - Q[0], np.sqrt(1 - Q**2) - np.sqrt(1 - Q[0] ** 2))
    assert gap[-1] > 0.05
    assert_within(old.conditional_wasserstein, gap * np.sqrt(2 / np.pi), old.wasserstein_error)


def test_a_lost_phi_still_gives_the_law_at_the_atoms(stored):
    old = stored("own-phi")
    new = mf.conditional(old, old.u, bins=old.edge)
    gaps = (abs(new.marginal - old.marginal) * np.diff(old.edge)[0]).sum("x")
    assert_within(gaps, 0, new.error + old.error)


def test_a_branch_has_its_law_and_is_a_start_that_stays(stored):
    state = stored("steady_states").sel(branch=0)
    mean = mf.expect(state, "x * u")
    assert_within(mean.value, state.Q, mean.error)
    old = stored("from-a-branch")
    later = mf.solve(mf.load_problem(old), [30], start=old, tol=0.01)
    anew = mf.solve(mf.load_problem(state), [30], start=state, tol=0.01)
    for run in old, later, anew:
        assert_within(run.Q, state.Q, run.error + 1e-4)


@pytest.mark.parametrize(("version", "name"), [(2, "schedules"), (3, "solve")])
def test_an_earlier_format_is_solved_again_for_its_law(packed_result, version, name):
    old = packed_result(DATA / f"format-{version}", name)
    with pytest.warns(mf.InputWarning, match="solved again"):
        ours = mf.expect(old, "x * u", source=1)
    assert (abs(ours.value - old.Q.sel(source=1)) <= ours.error + old.error).all()
