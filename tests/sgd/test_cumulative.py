"""The cumulative penalty in `simulate`: against plain NumPy, through stages, stops and files."""

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.sgd import runs as sgd_runs
from validation.reference.draws import first_run
from validation.reference.library_loops import truncated_sgd

N, STEPS = 107, 214
CUMULATIVE = {"kind": "l1", "strength": 0.2, "cumulative": True}
STATE = ["state_estimates", "state_sums", "state_threshold"]
FALLING = {"times": [0, 1, 1.5], "values": [0.6, 0.3, 0]}
CLOSE = {"rtol": 0, "atol": 1e-11}


@pytest.fixture(scope="module")
def lasso(make_lasso):
    return make_lasso(regularizer=CUMULATIVE)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"initial": {"overlap": [[-0.5]], "second_moment": [[2]]}, "sources": [{"beta": 1}]},
        {"tau": "0.8 / (1 + t)", "regularizer.strength": FALLING},
        {"prior": {"kind": "gaussian", "sparsity": [0.3]}},
    ],
)
def test_it_equals_dual_averaging_in_numpy(lasso, changes):
    problem = lasso.replace(changes)
    start, result = (mf.simulate(problem, [t], n=N, runs=1) for t in (0, STEPS / N))
    U, Z, theta = start.state_components.values, start.state_estimates.values[0, 0], 0.0
    path, (tau, strength) = [Z], schedules_of(problem, STEPS / N)
    for step, (y, noise) in enumerate(zip(*first_run(problem, U, STEPS), strict=True)):
        g = (U[:, 0] - path[-1]) @ y / N**0.5 + 0.5 * noise
        Z = Z + tau(step / N) / N**0.5 * g * y
        theta += (tau(step / N) * strength(step / N)).item() / N
        path.append(np.sign(Z) * np.maximum(abs(Z) - theta, 0))
    result = result.squeeze()
    for name, expected in zip(STATE, (path[-1], Z, theta), strict=True):
        np.testing.assert_allclose(result[name], expected, **CLOSE)
    X = np.array(path)[np.rint(result.path_time.values * N).astype(int)]
    np.testing.assert_allclose(result.Q_path, X @ U[:, 0] / N, **CLOSE)
    np.testing.assert_allclose(result.second_moment_path, (X**2).mean(1), **CLOSE)
    np.testing.assert_allclose(result.R_path, result.strength_path * abs(X).mean(1), **CLOSE)
    zeros = np.bincount(result.state_atom[path[-1] == 0], minlength=result.sizes["atom"])
    np.testing.assert_array_equal(result.zero_counts, zeros)
    assert 10 < zeros.sum() < N - 10


@pytest.mark.parametrize("stop", [None, 0.5])
def test_it_equals_the_libraries_algorithm_on_the_same_samples(lasso, stop):
    """A stage under the plain penalty that takes no step forgets θ, as `partial_fit` does."""
    settings, steps = {"n": N, "runs": 1}, round((stop or 0) * N)
    start = mf.simulate(lasso, [steps / N], **settings)
    plain = lasso.replace({"regularizer.cumulative": False})
    start = mf.simulate(plain, [steps / N], start=start, **settings)
    result = mf.simulate(lasso, [STEPS / N], start=start, **settings)
    Y, noise = first_run(lasso, U := result.state_components.values, STEPS)
    Y, w = Y / N**0.5, np.zeros(N)
    for call in slice(steps), slice(steps, None):
        w = truncated_sgd(Y[call], (Y @ U[:, 0] + 0.5 * noise)[call], 0.5, 0.2 / N, w)
    np.testing.assert_allclose(result.state_estimates[0, 0], w, **CLOSE)
    np.testing.assert_array_equal(result.state_estimates[0, 0] == 0, w == 0)


@pytest.mark.parametrize("bins", [[-0.3, 0, 0.3], [-1, 1], [0.5, 1, 2]])
def test_no_other_mass_counts_the_zeros(lasso, bins):
    result = mf.simulate(lasso, [0, 2], n=200, runs=3, bins=bins).squeeze("estimate")
    np.testing.assert_array_equal(result.zero_mass[0], 1)
    for name in "marginal", "density":
        inside = result[name].values @ np.diff(bins)
        np.testing.assert_allclose(inside + result.outside_mass + result.zero_mass, 1)
    X = result.state_estimates.values
    counts = [np.histogram(x[x != 0], bins)[0] for x in X]
    np.testing.assert_array_equal(result.counts[:, 1].sum("atom"), counts)
    assert float(result.zero_mass[1] @ result.weight) == pytest.approx(np.mean(X == 0))


def test_other_penalties_have_no_zero_mass(make_lasso):
    result = mf.simulate(make_lasso(), [0, 1], n=50, runs=1)
    assert {"zero_mass", "zero_counts", *STATE[1:]}.isdisjoint(result)


def test_a_stored_stage_goes_on_with_its_sums(lasso, tmp_path):
    whole = mf.simulate(lasso, [1, 3], n=60, runs=3)
    mf.save(first := mf.simulate(lasso, [1], n=60, runs=3), tmp_path / "first.nc")
    second = mf.simulate(lasso, [3], start=mf.load(tmp_path / "first.nc"), workers=2)
    names = [*STATE, "zero_mass", "zero_counts", "Q"]
    xr.testing.assert_allclose(mf.join([first, second])[names], whole[names], atol=1e-12)
    with pytest.raises(mf.InputError, match="holds no state"):
        mf.simulate(lasso, [3], start=first.drop_vars("state_sums"))


def test_an_interrupted_run_goes_on_with_its_sums(lasso, monkeypatch):
    take_leg = sgd_runs.ChainRuns.take_leg

    def interrupted(self, last, report):
        assert not take_leg(self, last, report)
        raise KeyboardInterrupt

    settings = {"n": 60, "runs": 2}
    with monkeypatch.context() as patch:
        patch.setattr(sgd_runs.ChainRuns, "take_leg", interrupted)
        with pytest.raises(mf.RunError) as stopped:
            mf.simulate(lasso, [400], **settings)
    part = stopped.value.partial
    assert float(part.state_threshold) == pytest.approx(0.1 * float(part.state_time))
    resumed, whole = (mf.simulate(lasso, [400], start=s, **settings) for s in (part, None))
    xr.testing.assert_allclose(resumed[STATE], whole[STATE], atol=1e-10)
