"""The law of `ensemble`'s runs, against literal SGD and against the limit n → ∞."""

from functools import cache

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.finite_n.ensemble import overlap_runs
from meanfield_pde.finite_n.long_steps import control, diffusion_scheme
from meanfield_pde.finite_n.long_steps.batch import Sampler
from meanfield_pde.sgd import chain
from validation.ensemble import (
    CONTESTS,
    outcomes,
    predicted,
    sparse,
    standard_errors_apart,
)

RUNS = 250
SOME_CONTESTS = ["boundary, L1", "random"]  # `validation.ensemble` has all
LIMIT = 3.3  # standard errors: over the 6 shares, a false alarm in 200


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(chain, "_STEPS_A_BATCH", 2048)  # or most of SGD's work is unused draws


@pytest.fixture
def diffusion(monkeypatch):
    """So small an n as SGD can afford here would often take single samples."""
    monkeypatch.setattr(control, "least_n", lambda *_: 0)


@cache
def _literal_shares(name):
    problem, n, last = CONTESTS[name]
    return outcomes(mf.simulate(problem, [last], n=n, runs=RUNS, bins=1))


def _gap_in_shares(name):
    problem, n, last = CONTESTS[name]
    ours = outcomes(predicted(problem, [last], n, RUNS))
    return standard_errors_apart(_literal_shares(name), ours, RUNS)


@pytest.mark.long
@pytest.mark.parametrize("name", SOME_CONTESTS)
def test_the_shares_of_outcomes_are_those_of_sgd(name, diffusion):
    assert (_literal_shares(name) > 0.05).sum() >= 2
    assert _gap_in_shares(name) < LIMIT


@pytest.mark.parametrize("name", SOME_CONTESTS)
def test_they_are_not_without_the_noise_that_all_coordinates_share(name, diffusion, monkeypatch):
    draw = Sampler.batch

    def without_shared_noise(*arguments):
        batch = draw(*arguments)
        batch.excess[..., : batch.frame.shape[2]] = 0
        return batch

    monkeypatch.setattr(Sampler, "batch", without_shared_noise)
    assert _gap_in_shares(name) > LIMIT


def _gaps(ours, theirs):
    """In standard errors: the largest gap between the means, and between the spreads.

    The spread is the mean distance from the median. A variance would hang on a few rare jumps.
    """

    def apart(a, b):
        error = np.sqrt(a.var(0) / len(a) + b.var(0) / len(b))
        return (abs(a.mean(0) - b.mean(0)) / error).max()

    return apart(ours, theirs), apart(*(abs(Q - np.median(Q, axis=0)) for Q in (ours, theirs)))


_STEPS = {"times": [0, 3], "values": [[0.05, 0.02], [0.01, 0.04]], "interpolation": "step"}
_TWO = [1, 0.6], [[0.7, 0.1], [0.45, -0.6]]
RULES = {
    "L1, a jump in each rate": (
        *_TWO,
        {"tau": _STEPS, "regularizer": {"kind": "l1", "strength": 0.5}},
    ),
    "Löwdin, x², skewed": (
        [{"kind": "exponential"}, {"kind": "laplace"}],
        _TWO[1],
        {"tau": 0.04, "score": "x^2", "orthogonalization": "lowdin"},
    ),
    "tangent, Oja, a ramp": (
        [{"kind": "gaussian", "variance": 2}, 1],
        _TWO[1],
        {"tau": {"times": [0, 6], "values": [0.3, 0.05]}, "score": "x", "gradient": "tangent"},
    ),
    "tanh, from the source itself": ([1], [[1]], {"tau": 0.3, "score": "tanh"}),
    "a rate at which the noises cancel": ([1], [[0.8]], {"tau": 0.15}),
}


@pytest.mark.parametrize("name", RULES)
def test_the_mean_and_the_spread_are_those_of_sgd_also_within_a_step(make_problem, diffusion, name):
    sources, overlap, keys = RULES[name]
    problem, times = make_problem(sources, overlap, **keys), np.array([0.1, 2, 6])
    method = "full" if problem.regularizer else "reduced"
    theirs = mf.simulate(problem, times, n=200, runs=200, method=method, bins=1).Q.values
    ours = overlap_runs(problem, times, n=200, runs=100 if "tanh" in name else 400, seed=1)
    assert max(_gaps(ours, theirs)) < 4  # over the 84 gaps, a false alarm in 200


SPARSE = sparse(10, variance=2)


def test_the_large_values_of_a_sparse_source_are_no_diffusion(make_problem, monkeypatch):
    problem = make_problem([SPARSE], [[0.5]], tau=0.2, score="x")
    keywords = {"times": [3, 60], "n": 100, "runs": 400, "method": "reduced"}
    theirs, ours = (call(problem, **keywords).Q.values for call in (mf.simulate, mf.ensemble))
    assert max(_gaps(ours, theirs)) < 3
    assert ours[:, -1].mean() == pytest.approx(0.83, abs=3 * ours[:, -1].std() / 400**0.5)
    monkeypatch.setattr(control, "least_n", lambda *_: 0)
    assert max(_gaps(mf.ensemble(problem, **keywords).Q.values, theirs)) > 3


_L1 = {"kind": "l1", "strength": 0.5}
LARGE_SAMPLES = {
    "tangent, L1": (60, {"score": "x", "tau": 0.2, "gradient": "tangent", "regularizer": _L1}),
    "Löwdin, x³, a jump": (60, {"score": "x^3", "tau": _STEPS, "orthogonalization": "lowdin"}),
    "no room for new directions": (5, {"tau": 0.05, "regularizer": _L1}),
}


@pytest.mark.parametrize("name", LARGE_SAMPLES)
def test_single_samples_give_the_overlaps_and_the_coordinates_of_sgd(make_problem, name):
    n, keys = LARGE_SAMPLES[name]
    problem = make_problem([SPARSE, 1], _TWO[1], **keys)
    keywords = {"times": [1, 6], "n": n, "runs": 200, "bins": [-9, -0.3, 0.3, 9]}
    theirs, ours = mf.simulate(problem, **keywords), mf.ensemble(problem, **keywords)
    assert max(_gaps(ours.Q.values, theirs.Q.values)) < 4
    near_zero = (result.counts.isel(x=1).sum("atom").values for result in (ours, theirs))
    assert _gaps(*near_zero)[0] < 4
    within = {"path_time": 0.6, "method": "nearest"}
    assert max(_gaps(ours.Q_path.sel(**within).values, theirs.Q_path.sel(**within).values)) < 4


@pytest.mark.long
def test_the_drift_has_its_terms_of_order_one_over_n(make_problem, diffusion, monkeypatch):
    """Were τ not divided by the mean stretch of a step, Q would be five standard errors high."""
    monkeypatch.setattr(chain, "_STEPS_A_BATCH", 512)
    problem, times = make_problem([1], [[0.8]], tau=0.15), np.array([10.0])
    theirs = mf.simulate(problem, times, n=50, runs=3000, method="reduced").Q.values
    assert _gaps(overlap_runs(problem, times, n=50, runs=3000), theirs)[0] < 3


def test_a_line_between_the_steps_would_hide_spread(make_problem, monkeypatch):
    problem, times = make_problem([1], [[0.5]], score="x"), np.array([0.5, 500])
    theirs = mf.simulate(problem, times[:1], n=400, runs=200, bins=1).Q.values
    assert max(_gaps(overlap_runs(problem, times, n=400, runs=200)[:, :1], theirs)) < 3
    monkeypatch.setattr(diffusion_scheme, "_bridge", lambda batch, run, _: 0 * batch.excess[run, 0])
    assert _gaps(overlap_runs(problem, times, n=400, runs=200)[:, :1], theirs)[1] > 3


def test_the_pilots_bound_the_bias_and_shorten_steps_that_are_too_long(problem, monkeypatch):
    """At this n the ODE is the exact mean, and the first step size is made far too long."""
    monkeypatch.setattr(control, "_USUAL_ERROR", {3: 1e-9})
    plain, times, runs = problem.replace(regularizer=None), [100, 200], 100
    exact = mf.solve_overlap(plain, times).Q

    def bias(tol):
        result = mf.ensemble(plain, times, n=10**8, runs=runs, method="reduced", tol=tol)
        gap = abs(result.Q.mean("run") - exact) / result.Q.std("run")
        return gap.max().item(), result.step_error.max().item()

    chance = 3.5 / runs**0.5
    found, estimate = bias(tol=1000)
    assert 3 * chance < found < estimate
    found, estimate = bias(tol=0.1)
    assert estimate <= 0.1
    assert found < 0.1 + chance


def test_the_marginals_have_the_cusp_of_a_strong_penalty(pytestconfig):
    problem = mf.load_problem(pytestconfig.rootpath / "tests/data/reference/strong-l1.toml")
    keywords = {"times": [50], "bins": np.linspace(-0.5, 0.5, 41)}
    runs = mf.ensemble(problem, n=4000, runs=12, **keywords)
    assert mf.compare(mf.solve(problem, **keywords), runs).agrees.all()
    stronger = problem.replace({"regularizer.strength": 1.2})
    assert not mf.compare(mf.solve(stronger, **keywords), runs).agrees.any()


def test_the_steps_of_an_escape_grow_as_long_as_its_plateau(make_problem):
    """With τ ∝ 1/n, the time n² is 10⁹ samples here, and the runs stay uniform on the sphere."""
    n, runs = 1000, 200
    problem = make_problem([{"kind": "gaussian"}], [[0]], tau=1 / n).replace(initial={"random": 1})
    result = mf.ensemble(problem, [n**2], n=n, runs=runs, method="reduced")
    assert result.steps < 200
    assert n * (result.Q**2).mean() == pytest.approx(1, abs=3.5 * (2 / runs) ** 0.5)
