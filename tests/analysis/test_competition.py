import numpy as np
import pytest
from scipy.linalg import block_diag

import meanfield_pde as mf
from meanfield_pde.analysis.long_run import largest_rate

ONES = np.ones((2, 2))
TEN = np.linspace(0.6, 1, 10)
LOWDIN = {"orthogonalization": "lowdin"}
HOUSEHOLDER = {"orthogonalization": "householder"}


@pytest.mark.parametrize(
    ("betas", "start", "tau", "keys", "sources", "times", "steps"),
    [
        # The times are known to half of the last digit that they are printed with: `steps`.
        pytest.param([0.95, 1], 0.3 * np.eye(2), 0.01, {}, [1, 2], [611, 456], [1, 1], id="2a"),
        pytest.param([0.2, 1], 0.3 * ONES, 0.001, {}, [2, 1], [3640, 24500], [10, 100], id="2b"),
        pytest.param([0.95, 1], 0.3 * ONES, 0.001, {}, [2, 1], [3855, 15600], [5, 100], id="2c"),
        pytest.param(
            [0.2, 1], 0.4 * ONES, 0.01, {"score": "tanh"}, [2, 1], [2830, 41e3], [10, 1e3], id="9a"
        ),
        pytest.param(
            [0.2, 1], 0.3 * ONES, 0.001, HOUSEHOLDER, [2, 1], [3640, 24500], [10, 100], id="9b"
        ),
        pytest.param(
            [0.2, 1],
            [[0.35, 0.45], [0.4, 0.5]],
            0.001,
            LOWDIN,
            [1, 2],
            [21300, 2392],
            [100, 1],
            id="9c",
        ),
    ],
)
def test_the_figures_arrival_times(make_problem, betas, start, tau, keys, sources, times, steps):
    result = mf.competition(make_problem(betas, start, tau, **keys))
    assert result.final_source.values.tolist() == sources
    assert (abs(result.arrival_time - times) < np.array(steps) / 2).all()


def test_the_figures_peaks(make_problem):
    figure_2c = mf.competition(make_problem([0.95, 1], 0.3 * ONES, 0.001))
    figure_9c = mf.competition(make_problem([0.2, 1], [[0.35, 0.45], [0.4, 0.5]], 0.001, **LOWDIN))
    assert round(figure_2c.peak_overlap[0, 0].item(), 2) == 0.41
    assert round(figure_9c.peak_overlap[0, 1].item(), 2) == 0.52


def test_an_estimate_below_the_threshold_ends_on_no_source(make_problem):
    result = mf.competition(make_problem([1, 0], np.diag([-0.95, 0.25])))
    assert result.final_source.values.tolist() == [1, 0]
    np.testing.assert_array_equal(result.arrival_time, [0, np.nan])
    np.testing.assert_allclose(result.final_overlap, np.diag([-0.998707, 0]), atol=2e-6)
    assert result.recovered == 1


def test_the_first_estimate_takes_the_largest_weighted_overlap(make_problem):
    betas = np.array([0, 0.3, 0.6, 0.9, 1])
    kurtosis = 2 * betas**4 + 1.2 * (1 - betas**2) ** 2
    for row in np.random.default_rng(0).uniform(-0.44, 0.44, (8, 5)):
        result = mf.competition(make_problem(betas, [row], tau=1e-4))
        assert result.final_source.item() == 1 + np.argmax(kurtosis * row**2)


@pytest.mark.long
def test_the_decoupled_staircase_steps_at_the_critical_taus(make_problem):
    problem = make_problem(TEN, 0.95 * np.eye(10))  # above the overlap at every fold
    critical = mf.learnability(problem).critical_tau.values
    result = mf.staircase(problem, np.outer(critical[[0, 4, 9]], [0.998, 1.002]).ravel())
    expected = [10, 9, 6, 5, 1, 0]
    np.testing.assert_array_equal(result.recovered, expected)
    np.testing.assert_array_equal(result.decoupled, expected)
    assert result.tau_max == pytest.approx(0.031369870, rel=1e-4)


def test_competition_lowers_the_staircase(make_problem, monkeypatch):
    monkeypatch.setattr(largest_rate, "_ODE_HALVINGS", 0)  # tau_max is not asked for
    problem = make_problem(TEN, block_diag(*[0.45 * ONES] * 5))
    result = mf.staircase(problem, [0.001, 0.003, 0.005, 0.01, 0.02, 0.033])
    assert result.recovered.values.tolist() == [9, 8, 6, 5, 3, 1]


def test_coupling_lowers_the_largest_tau_but_not_monotonically(make_problem, monkeypatch):
    """It rises again where the first estimate switches to the other source."""
    monkeypatch.setattr(largest_rate, "_ODE_BRACKET", 1)  # tau_max is not asked for

    def recovers_all(betas, r, taus):
        problem = make_problem(betas, 0.3 * np.array([[1, r], [r, 1]]))
        return (mf.staircase(problem, taus).recovered == 2).values.tolist()

    for r, largest in (0, 0.0122), (0.75, 0.0098), (1, 0.0036):
        assert recovers_all([1, 0.2], r, [largest - 5e-5, largest + 5e-5]) == [True, False]
    monkeypatch.setattr(largest_rate, "_ODE_HALVINGS", 0)
    assert [recovers_all([0.2, 1], r, [0.0035]) for r in (0.5, 0.9, 1)] == [[True], [False], [True]]


def test_the_cubic_boundary_is_a_line(make_problem):
    result = mf.phase_portrait(make_problem([0.2, 1], 0.3 * ONES, 0.001), [0], points=3)
    assert result.boundary_slope.round(4).values.tolist() == [0.7447, -0.7447] * 2
    q1, q2 = result.boundary.sel(quadrant=1).values.T
    np.testing.assert_allclose(q2, np.sqrt((3 - 1.89088) / 2) * q1, atol=1e-6)


def test_a_quadrant_that_is_no_mirror_image_has_another_boundary(make_problem):
    """Under x², a source attracts only overlaps that have the sign of its skewness."""
    skewed = [{"values": [2 * sign, -sign / 2], "probabilities": [0.2, 0.8]} for sign in (-1, 1)]
    result = mf.phase_portrait(make_problem(skewed, [[0.3, 0.3]], score="x^2"), [0], points=2)
    np.testing.assert_allclose(result.boundary_slope, [np.nan, -1, np.nan, np.nan])


@pytest.mark.long
def test_starts_beside_the_curved_boundary_of_tanh_part_ways(make_problem):
    problem = make_problem([0.2, 1], [[0.4, 0.4]], score="tanh")
    point = mf.phase_portrait(problem, [0], points=2).boundary[0, 40].values
    for shift, source in ((-1e-4, 1), (1e-4, 2)):
        beside = problem.replace({"initial.overlap": [[point[0], point[1] + shift]]})
        assert mf.competition(beside).final_source == source


def test_the_field_is_the_slope_of_the_trajectory(make_problem):
    problem = make_problem([0.2, 1, 0.5], [[0.3, 0.1, 0.4], [0.2, 0.3, -0.5]])
    portrait = mf.phase_portrait(problem, [0], sources=(3, 1)).isel(time=0)
    field = portrait.velocity.sel(estimate=2).sel(q1=-0.5, q2=0.2, method="nearest")
    Q = mf.solve_overlap(problem, [0, 1e-3]).Q.sel(estimate=2, source=[3, 1])
    np.testing.assert_allclose(field, Q.diff("time")[0] / 1e-3, rtol=1e-4)
    assert portrait.velocity.sel(q1=1, q2=1).isnull().all()
    assert not portrait.feasible.sel(estimate=2).sel(q1=0.7, q2=0.6, method="nearest")


@pytest.mark.parametrize(
    ("call", "keywords"),
    [
        ("competition", {"level": 1.0}),
        ("staircase", {"taus": [0.02, 0.01]}),
        ("staircase", {"taus": [0.0]}),
        ("phase_portrait", {"sources": (1, 3), "times": [0]}),
        ("phase_portrait", {"sources": (2, 2), "times": [0]}),
        ("phase_portrait", {"points": 1, "times": [0]}),
    ],
)
def test_bad_keywords_are_named(make_problem, call, keywords):
    with pytest.raises(mf.InputError, match=next(iter(keywords))):
        getattr(mf, call)(make_problem([1, 0], 0.3 * ONES), **keywords)
