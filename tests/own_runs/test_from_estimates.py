"""Snapshots become what `simulate` gives, and faults in them are named."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main


@pytest.fixture(scope="module")
def two(make_problem):
    """Two estimates under L1, each with some of both sources."""
    return make_problem(
        [1, 0.95],
        [[0.7, 0.1], [0.2, -0.6]],
        tau=0.04,
        prior={"sparsity": [0.5, 0.3]},
        regularizer={"kind": "l1", "strength": 0.3},
        output={"times": [0, 2, 4], "limits": [-6, 6], "bins": 24},
    )


def snapshots(problem, times=(0, 2, 4), n=200, runs=4):
    """A simulation, with its X (run, time, k, n) and its U."""
    keywords = {"n": n, "runs": runs, "workers": 1}
    X = [mf.simulate(problem, [time], **keywords).state_estimates for time in times]
    sgd = mf.simulate(problem, times, **keywords)
    return sgd, np.stack(X, axis=1), sgd.state_components.to_numpy()


@pytest.fixture(scope="module")
def simulated(two):
    return snapshots(two)


def assert_as_simulated(own, sgd, tolerance=1e-9):
    assert set(sgd.data_vars) <= set(own.data_vars)
    for name, variable in sgd.data_vars.items():
        assert own[name].dims == variable.dims
        if not {"row", "path_time"}.intersection(variable.dims):
            xr.testing.assert_allclose(own[name], variable, rtol=0, atol=tolerance)


class Tensor:
    """As much of a torch tensor with a gradient as is needed, which NumPy cannot read."""

    def __init__(self, array):
        self.numpy = lambda: array
        self.detach = self.cpu = self.double = lambda: self


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"regularizer.strength": {"times": [0, 4], "values": [[0.1, 0.2], [0.5, 0]]}},
        {"prior": {"kind": "laplace", "sparsity": [0.3, 0.4]}, "regularizer": None},
        {"prior": {"kind": "rademacher"}},
        {"initial": {"random": 1}},
    ],
)
def test_shuffled_and_rescaled_snapshots_give_the_variables_of_simulate(two, changes):
    problem, rng = two.replace(changes), np.random.default_rng(0)
    sgd, X, U = snapshots(problem)
    order, scales = rng.permutation(200), 10 ** rng.uniform(-200, 200, (*X.shape[:3], 1))
    own = mf.from_estimates(problem, scales * X[..., order], U[order] * [1e-3, 7])
    assert own.kind == "from_estimates"
    assert_as_simulated(own, sgd)
    assert (own.state_atom.values == sgd.state_atom.values[order]).all()
    assert np.allclose(own.state_estimates, X[:, -1][..., order])
    assert np.array_equal(own.Q_path, own.Q)
    assert np.allclose(own.strength_path, sgd.strength_path.sel(path_time=own.path_time))


def test_lists_tensors_and_single_precision_are_read(two, simulated):
    sgd, X, U = simulated
    given = X.copy()
    assert_as_simulated(mf.from_estimates(two, given, U.tolist()), sgd)
    assert np.array_equal(given, X)
    lists = [[Tensor(snapshot.astype("f4")) for snapshot in run] for run in X]
    assert_as_simulated(mf.from_estimates(two, lists, Tensor(U.astype("f4"))), sgd, 1e-6)
    assert np.allclose(mf.from_estimates(two, X[1], U).Q, sgd.Q[[1]])
    alone = mf.from_estimates(two, X[1, 2], U, 4, bins=[-9, 0, 9])
    assert np.allclose(alone.Q, sgd.Q[[1], [2]])
    assert alone.counts.sum(["run", "time", "atom"])[0, 0] == (X[1, 2, 0] < 0).sum()


def test_each_run_may_have_its_own_components(two, simulated):
    sgd, X, U = simulated
    orders = np.array([np.random.default_rng(run).permutation(200) for run in range(4)])
    own = mf.from_estimates(two, [x[..., i] for x, i in zip(X, orders, strict=True)], U[orders])
    assert own.rows.dims == ("run", "atom")
    for name in "Q", "density", "counts", "run_distance":
        xr.testing.assert_allclose(own[name], sgd[name])
    xr.testing.assert_allclose(mf.recovery(own, near_zero=1).auc, mf.recovery(sgd, near_zero=1).auc)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda X, U: (X.swapaxes(2, 3), U), r"X has shape \(4, 3, 200, 2\): it looks transposed"),
        (lambda X, U: (X, U.T), r"U has shape \(2, 200\): it looks transposed"),
        (lambda X, U: (X, U[:, 0]), "a column for each of the p = 2 sources"),
        (lambda X, U: (X, U[1:]), "U's n = 199"),
        (lambda X, U: (X[:, :, :1], U), "the problem's k = 2"),
        (lambda X, U: (X[0, 0], U), "no time axis for the 3 times"),
        (lambda X, U: (X, U, [0, 2]), "3 snapshots a run, but times has 2"),
        (lambda X, U: (X[:, -1], U, [4]), "if they are runs at one time"),
        (lambda X, U: (X.swapaxes(0, 1), U), "the runs come first"),
        (lambda X, U: (X, [U, U]), "for 2 runs, and X has 4"),
        (lambda X, U: ([X[0], X[1, :2]], U), "parts of different shapes"),
        (lambda X, U: ("X.npy", U), "X is a str"),
        (lambda X, U: (X + 0j, U), "complex128"),
        (lambda X, U: (changed(X, (1, 2, 0, 7), np.nan), U), r"X\[1, 2, 0, 7\] is nan"),
        (lambda X, U: (X, np.ma.masked_greater(U, 1.5)), r"U\[100, 1\] is nan"),
        (lambda X, U: (changed(X, (1, 2, 0), 0), U), r"X\[1, 2, 0, :\] is all zero"),
        (
            lambda X, U: (changed(X, (3, 1, 1), X[3, 1, 1] + X[3, 1, 0] / 50), U),
            "not orthogonal: in run 3 at t = 2, estimates 1 and 2 have the cosine 0.02",
        ),
        (lambda X, U: (X, U[:, ::-1]), "U does not fit the prior: column 1 is non-zero in 30.0%"),
        (lambda X, U: (X, [U, U, U + 1, U]), r"U\[2\] does not fit"),
    ],
)
def test_faults_are_named(two, simulated, arguments, message):
    with pytest.raises(mf.InputError, match=message):
        mf.from_estimates(two, *arguments(*simulated[1:]))


def test_as_many_runs_as_times_are_told_apart_by_the_start(two):
    _, X, U = snapshots(two.replace(tau=0.06), times=(0, 20), n=1000, runs=2)
    mf.from_estimates(two, X, U, [0, 20])
    with pytest.raises(mf.InputError, match="seems to have its times first"):
        mf.from_estimates(two, X.swapaxes(0, 1), U, [0, 20])


def test_copies_of_a_snapshot_or_of_a_run_are_named(two, simulated):
    _, X, U = simulated
    with pytest.warns(mf.InputWarning, match="changes X in place"):
        mf.from_estimates(two, [X[0, -1]] * 3, U)
    with pytest.warns(mf.InputWarning, match="a separate seed"):
        mf.from_estimates(two, [X[0]] * 2, U)


def test_flipped_estimates_are_put_right_with_a_warning(two, simulated):
    sgd, X, U = simulated
    flips = np.random.default_rng(0).choice([-1, 1], (4, 3, 2, 1))
    with pytest.warns(mf.InputWarning, match="reverses between .* signs of R's diagonal"):
        assert_as_simulated(mf.from_estimates(two, flips * X, U), sgd)


@pytest.mark.parametrize("times", [[0, 2], [2, 4]])
def test_the_signs_of_raw_qr_are_known_from_a_weak_start(two, times):
    weak = two.replace({"initial.overlap": 0.3 * np.eye(2)})
    sgd, X, U = snapshots(weak, times, runs=3)
    raw = np.linalg.qr(X.swapaxes(2, 3))[0].swapaxes(2, 3)
    with pytest.warns(mf.InputWarning, match="reverses between"):
        assert_as_simulated(mf.from_estimates(weak, raw, U, times), sgd)


def test_estimates_that_turn_less_than_half_way_back_keep_their_signs(two, simulated):
    _, X, U = simulated
    cosine, sine = -0.45, np.sqrt(1 - 0.45**2)
    turned = np.stack([X[:, 0], np.array([[cosine, sine], [-sine, cosine]]) @ X[:, 0]], axis=1)
    assert np.allclose(mf.from_estimates(two, turned, U, [0, 100]).Q, turned @ U / 200)


def test_flips_that_change_the_algorithm_are_named_and_left(two, simulated):
    sgd, X, U = simulated
    raw = np.linalg.qr(X.swapaxes(2, 3))[0].swapaxes(2, 3)
    with pytest.warns(mf.InputWarning, match="cannot be undone"):
        own = mf.from_estimates(two.replace({"regularizer.kind": "nonnegative"}), raw, U)
    assert np.allclose(own.Q, raw @ U / 200**0.5)
    assert not np.allclose(own.Q, sgd.Q)


def test_a_negated_component_is_put_right_unless_its_sign_matters(two, simulated):
    sgd, X, U = simulated
    with pytest.warns(mf.InputWarning, match="only with column 2 negated"):
        assert_as_simulated(mf.from_estimates(two, X, U * [1, -1]), sgd)
    with pytest.raises(mf.InputError, match="the sign matters"):
        mf.from_estimates(two.replace(score="x^2"), X, U * [1, -1])


def test_the_result_is_stored_judged_drawn_and_solved(two, simulated, tmp_path, monkeypatch):
    sgd, X, U = simulated
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    own = mf.from_estimates(two, X[:, 1:], U, [2, 4], bins=12)
    mf.save(own, "own.nc")
    assert mf.load("own.nc").identical(own)

    def command(line):
        outcome = CliRunner().invoke(main, line.split())
        assert outcome.exit_code == 0, outcome.output
        return outcome.stdout

    command("solve own.nc --tol 0.01 -o pde.nc")
    pde = mf.load("pde.nc")
    assert (pde.time.values.tolist(), pde.sizes["x"]) == ([2, 4], 12)
    assert "SGD agrees" in command("compare pde.nc own.nc")
    rows = np.loadtxt(io.StringIO(command("table own.nc --value Q")), delimiter=",", skiprows=1)
    assert np.allclose(rows[:, -1], sgd.Q[:, 1:].values.ravel())
    lines = mf.plot.overlaps(pde, own, spread="runs").axes[0].lines
    assert any(np.array_equal(line.get_ydata(), own.Q[3, :, 1, 0]) for line in lines)
    plt.close("all")


def test_one_estimate_is_compared_though_each_has_its_own_strength(pytestconfig):
    problem = mf.load_problem(pytestconfig.rootpath / "examples" / "sparse-l1.toml").replace(
        {"regularizer.strength": [0.1, 0.2], "output.bins": 20}
    )
    theory, runs = mf.solve(problem, [1], tol=0.03), mf.simulate(problem, [1], n=200, runs=30)
    X, U = runs.state_estimates.values[:, None], runs.state_components.values
    both = theory, mf.from_estimates(problem, X, U, [1])
    assert mf.compare(*(each.drop_vars("density").sel(estimate=[1]) for each in both)).agrees.all()
