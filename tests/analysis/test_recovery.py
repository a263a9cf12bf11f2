"""The recovery measures, against exact Gaussians and against counts on SGD's coordinates."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import integrate, stats

import meanfield_pde as mf

REFERENCE = Path(__file__).parent.parent / "data" / "reference"
EDGES = np.linspace(-5, 5, 101)
THRESHOLDS = [0.2, 0.5, 1.5]
FINE = ["fine_x", "fine_edge"]


def counted(sgd):
    """The measures on the last estimates, each (run, estimate, …), with no bins."""
    U, rows = sgd.state_components.values, []
    for x in sgd.state_estimates.values.reshape(-1, len(U)):
        errors = [(np.mean((s * x - u) ** 2), s, i) for i, u in enumerate(U.T) for s in (1, -1)]
        mse, sign, source = min(errors)
        inside, outside = abs(x[U[:, source] != 0]), abs(x[U[:, source] == 0])
        rows.append(
            {
                "mse": mse,
                "sign": sign,
                "matched_source": source + 1,
                "mass_near_zero": np.mean(abs(x) < 0.1),
                "true_positive_rate": np.mean(inside[:, None] > THRESHOLDS, 0),
                "false_positive_rate": np.mean(outside[:, None] > THRESHOLDS, 0),
                "auc": np.mean(inside[:, None] > outside),
            }
        )
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    shape = sgd.state_estimates.shape[:2]
    return {name: column.reshape(*shape, *column.shape[1:]) for name, column in columns.items()}


def gaussian_problem(overlap=0.8, sparsity=0.3):
    return mf.Problem(
        tau=0.02,
        score="-x^3",
        sources=[{"beta": 1.0}],
        prior={"sparsity": [sparsity]},
        initial={"overlap": [[overlap]]},
    )


@pytest.fixture(scope="module")
def on_good_bins():
    return mf.solve(gaussian_problem(), [0], bins=EDGES).drop_dims(FINE)


@pytest.mark.long
def test_the_pde_matches_counts_on_sgd():
    problem = mf.load_problem(REFERENCE / "sparse-l1.toml").replace({"tau": 0.025})
    sgd = mf.simulate(problem, [35], n=1200, runs=16, bins=1)
    counts = counted(sgd)

    def largest_gap(problem):
        measures = mf.recovery(mf.solve(problem, [35], bins=1), thresholds=THRESHOLDS)
        return max(
            np.max(abs(count.mean(0) - measures[name].values[0]) / count.std(0, ddof=1) * 4)
            for name, count in counts.items()
            if name not in ("sign", "matched_source")
        )

    assert largest_gap(problem) < 4
    assert largest_gap(problem.replace({"regularizer.strength": 0.2})) > 8


def test_each_run_is_matched_on_its_own():
    """From a tie between the sources, the runs end in different orders and signs."""
    problem = mf.Problem(
        tau=0.04,
        score="-x^3",
        sources=[{"beta": 1.0}] * 2,
        prior={"sparsity": [0.5, 0.3]},
        initial={"overlap": [[0.65, 0.65], [0.65, -0.65]]},
    )
    sgd = mf.simulate(problem, [200], n=200, runs=8, bins=EDGES)
    measures = mf.recovery(sgd, thresholds=THRESHOLDS).isel(time=0)
    assert set(measures.matched_source.values[:, 0]) == {1, 2}
    assert set(measures.sign.values.ravel()) == {-1, 1}
    for name, count in counted(sgd).items():
        np.testing.assert_allclose(measures[name], count, atol=1e-12)


def test_two_estimates_never_share_a_source():
    problem = mf.load_problem(REFERENCE / "sparse-l1.toml").replace(
        {"regularizer.strength": 0, "initial.overlap": [[0.6, 0.5], [0.55, 0.0]]}
    )
    measures = mf.recovery(mf.solve_overlap(problem, [0]))
    assert measures.matched_source.values.tolist() == [[2, 1]]
    np.testing.assert_allclose(measures.mse, [[1, 0.9]])


@pytest.mark.parametrize("edges", [EDGES, np.linspace(-3.03, 4.5, 58), np.linspace(-2, 2, 41)])
@pytest.mark.parametrize("dropped", [[], FINE], ids=["fine", "bins alone"])
def test_exact_gaussian(edges, dropped):
    """Thresholds inside bins, edges that miss 0, and mass outside the bins."""
    thresholds = np.array([0, 0.07, 0.55, 1.234])
    inside, outside = stats.foldnorm(0.8 / 0.3**0.5 / 0.6, scale=0.6), stats.halfnorm(scale=0.6)
    pde = mf.solve(gaussian_problem(-0.8 if edges[-1] == 2 else 0.8), [0], bins=edges, tol=1e-5)
    measures = mf.recovery(pde.drop_dims(dropped), thresholds=thresholds, near_zero=0.15).squeeze()
    for name, bound, exact in [
        ("true_positive_rate", "rate_error", inside.sf(thresholds)),
        ("false_positive_rate", "rate_error", outside.sf(thresholds)),
        ("mass_near_zero", "mass_error", 0.3 * inside.cdf(0.15) + 0.7 * outside.cdf(0.15)),
        ("auc", "auc_error", integrate.quad(lambda x: inside.sf(x) * outside.pdf(x), 0, 9)[0]),
    ]:
        assert (abs(measures[name] - exact) <= np.minimum(measures[bound] + 1e-5, 5e-4)).all()
    np.testing.assert_allclose(measures.mse, 0.4, atol=1e-5)


@pytest.mark.parametrize(
    ("edges", "keywords", "measure"),
    [
        (np.linspace(-1, 1, 21), {"thresholds": [1.5]}, "true_positive_rate"),
        (np.linspace(-5, 5, 5), {"thresholds": [1.0]}, "false_positive_rate"),
        (np.linspace(-0.4, 0.4, 9), {}, "auc"),
        (np.linspace(0, 5, 51), {}, "mass_near_zero"),
    ],
)
def test_bins_that_cannot_tell_warn_unless_there_is_a_fine_marginal(
    on_good_bins, edges, keywords, measure
):
    result = mf.solve(gaussian_problem(), [0], bins=edges)
    with pytest.warns(mf.AccuracyWarning, match=measure):
        mf.recovery(result.drop_dims(FINE), **keywords)
    found, expected = (mf.recovery(r, **keywords)[measure] for r in (result, on_good_bins))
    np.testing.assert_allclose(found, expected, atol=5e-4)


def test_the_curve_is_the_exact_one_on_any_bins():
    curve = mf.recovery(mf.solve(gaussian_problem(), [0], bins=2)).roc.squeeze()
    inside, outside = stats.foldnorm(0.8 / 0.3**0.5 / 0.6, scale=0.6), stats.halfnorm(scale=0.6)
    np.testing.assert_allclose(curve, inside.sf(outside.isf(curve.false_rate)), atol=2e-3)


def test_classes_that_straddle_the_support_warn():
    problem = gaussian_problem().replace(prior={"kind": "gaussian", "max_atoms": 2})
    result = mf.solve(problem, [0])
    assert mf.recovery(result).auc.isnull().all()
    with pytest.warns(mf.AccuracyWarning, match="Raise prior.max_atoms"):
        mf.recovery(result, support=0.5)
    with pytest.raises(mf.InputError, match="lacks support"):
        mf.recovery(result.drop_vars("support"))


def test_a_dense_component_has_no_false_positives():
    measures = mf.recovery(mf.solve(gaussian_problem(sparsity=1), [0], bins=EDGES))
    assert measures.auc.isnull().all()
    assert measures.false_positive_rate.isnull().all()
    assert measures.true_positive_rate.notnull().all()


def test_time_to_overlap():
    problem = gaussian_problem(-0.6)
    ode = mf.solve_overlap(problem, [200])
    time = mf.recovery(ode, overlap=0.9).time_to_overlap.item()
    np.testing.assert_allclose(mf.solve_overlap(problem, [time]).Q, -0.9, atol=1e-5)
    assert mf.recovery(ode, overlap=0.5).time_to_overlap == 0
    assert mf.recovery(ode, overlap=1).time_to_overlap.isnull()
    sgd = mf.simulate(problem, [100], n=2000, runs=16, method="reduced")
    times = mf.recovery(sgd).time_to_overlap
    assert abs(times.mean() - time) < 4 * times.std(ddof=1) / 4


def test_steady_states():
    states = mf.steady_states(gaussian_problem(), bins=np.linspace(-5, 5, 401))
    measures, Q = mf.recovery(states, thresholds=[0.5]), states.Q.values.ravel()
    assert measures.mse.dims == ("branch", "estimate")
    np.testing.assert_allclose(measures.mse[:, 0], 2 - 2 * abs(Q), atol=1e-6)
    exact = stats.halfnorm.sf(0.5, scale=np.sqrt(1 - Q**2))
    np.testing.assert_allclose(measures.false_positive_rate.squeeze(), exact, atol=1e-5)


def test_a_sweep_with_a_failed_point():
    results = [mf.solve(gaussian_problem(0.8, rho), [0, 5], bins=EDGES) for rho in (0.3, 0.5)]
    results = [r.drop_vars([name for name in r if name.startswith("state_")]) for r in results]
    points = xr.concat([*results, results[0] * np.nan], "point", data_vars="all", join="outer")
    measures = mf.recovery(points)
    for point, result in enumerate(results):
        xr.testing.assert_allclose(measures.isel(point=point), mf.recovery(result.drop_dims(FINE)))
    assert measures.isel(point=2).to_dataarray().isnull().all()


def test_survives_saving(tmp_path):
    measures = mf.recovery(mf.simulate(gaussian_problem(), [0, 1], n=500, runs=2))
    mf.save(measures, tmp_path / "recovery.nc")
    assert mf.load(tmp_path / "recovery.nc").identical(measures)


@pytest.mark.parametrize(
    "keywords",
    [{"thresholds": [-1]}, {"thresholds": [np.nan]}, {"near_zero": 0}, {"overlap": 1.5}],
)
def test_refusals(keywords):
    with pytest.raises(mf.InputError, match=next(iter(keywords))):
        mf.recovery(mf.solve_overlap(gaussian_problem(), [0]), **keywords)


def test_refuses_a_result_without_overlaps():
    with pytest.raises(mf.InputError, match="learnability"):
        mf.recovery(mf.learnability(gaussian_problem()))


def test_no_steady_state_gives_empty_measures():
    problem = mf.load_problem(REFERENCE / "strong-l1.toml")
    with pytest.warns(mf.RunawayWarning):
        states = mf.steady_states(problem.replace({"tau": 0.05, "regularizer.strength": 3}))
    assert mf.recovery(states).auc.shape == (0, 1)


@pytest.mark.parametrize("call", ["solve", "simulate"])
def test_points_of_a_sweep_with_fewer_atoms_estimates_or_sources(call):
    def shaped(sparsity, overlap):
        return mf.Problem(
            tau=0.02,
            score="-x^3",
            sources=[{"beta": 1.0}] * len(sparsity),
            prior={"sparsity": sparsity},
            initial={"overlap": overlap},
        )

    problems = {
        0.1: shaped([0.5, 0.3], [[0.6, 0], [0, 0.6]]),
        0.2: shaped([0.5, 0.5], [[0.1, 0.7]]),
        0.3: shaped([0.4], [[0.7]]),
    }

    def run(problem):
        keywords = {"n": 100, "runs": 2} if call == "simulate" else {}
        result = getattr(mf, call)(problems[problem.tau], [1], bins=200, **keywords)
        return result.drop_vars("density").drop_dims(["x1", "x2"], errors="ignore")

    base = problems[0.1].replace({"output.limits": [-5, 5]})
    problems = {tau: p.replace({"output.limits": [-5, 5]}) for tau, p in problems.items()}
    swept = mf.recovery(mf.sweep(run, base, {"tau": list(problems)}, workers=1))
    for tau in problems:
        alone = mf.recovery(run(base.replace(tau=tau)))
        point = swept.sel(tau=tau, estimate=alone.estimate)
        for name in "matched_source", "mse", "mass_near_zero", "auc":
            # The area comes from the fine marginals, which a sweep moves to a shared axis.
            atol = 1e-4 if (call, name) == ("solve", "auc") else 0
            np.testing.assert_allclose(point[name], alone[name], atol=atol, equal_nan=False)
    assert swept.mse.sel(tau=0.2, estimate=2).isnull().all()
    with pytest.raises(mf.InputError, match="all of its bins and atoms"):
        mf.recovery(run(base.replace(tau=0.1)).isel(atom=[0, 1]))
