"""Starts at the edge of what is allowed, and starts from an earlier result."""

import json

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf
from validation.reference.gaussian import exact_gaussian, overlaps
from validation.reference.solution import Solution, true_error


@pytest.mark.long
@pytest.mark.parametrize(
    "overlap",
    [
        [[0, 0], [0, 0]],
        [[0.9999, 0], [0, 0.5]],
        [[0.9999 / 2**0.5, 0], [0.9999 / 2**0.5, 0]],
        [[0.7, 0.05], [-0.7, 0.05]],
    ],
)
def test_edge_starts_match_the_exact_gaussian(keys_of, overlap):
    keys = keys_of("competition-l1", regularizer=None, initial={"overlap": overlap})
    result = mf.solve(mf.Problem(**keys), [0, 2, 20])
    assert true_error(result, exact_gaussian(keys, [0, 2, 20], result.edge.values)).max() < 1e-3


def test_a_start_without_a_density_is_refused(keys_of):
    problem = mf.Problem(**keys_of("sparse-l1", initial={"overlap": [[0.6, 0.8], [0, 0]]}))
    with pytest.raises(mf.InputError, match=r"singular value 1, .* simulate"):
        mf.solve(problem)


@pytest.mark.parametrize(
    ("shape", "law"),
    [
        ("gaussian", stats.norm(0, 0.8)),
        ("uniform", stats.uniform(-0.8 * 3**0.5, 1.6 * 3**0.5)),
        ("laplace", stats.laplace(0, 0.8 / 2**0.5)),
    ],
)
def test_time_zero_alone_gives_the_start(keys_of, shape, law):
    problem = mf.Problem(**keys_of("strong-l1", initial={"overlap": [[0.6]], "shape": shape}))
    result = mf.solve(problem, [0], tol=1e-5)
    means = 0.6 * result.u.values
    mass = np.diff(law.cdf(result.edge.values - means))
    R = result.weight.values @ [law.expect(lambda z, m=m: abs(z + m)) for m in means[:, 0]]
    exact = Solution(np.full((1, 1, 1), 0.6), np.full((1, 1, 1), R), mass[None])
    assert true_error(result, exact).max() < 1e-5


@pytest.mark.parametrize("shape", ["uniform", "laplace"])
def test_an_oblique_rough_start_matches_its_samples(keys_of, shape):
    keys = keys_of("competition-l1")
    problem = mf.Problem(**keys).replace({"initial.shape": shape})
    edges, count, rng = np.linspace(-3, 3, 13), 1_000_000, np.random.default_rng(0)
    mass = Solution.of(mf.solve(problem, [0], bins=edges)).mass[0, 2].ravel()
    draws = {
        "uniform": rng.uniform(-(3**0.5), 3**0.5, (2, count)),
        "laplace": rng.laplace(0, 0.5**0.5, (2, count)),
    }
    for name, z in draws.items():
        counted = np.histogram2d(*problem.initial.spread @ z, edges)[0].ravel() / count
        in_standard_errors = abs(counted - mass) / np.sqrt((mass + 1 / count) / count)
        assert (in_standard_errors.max() < 4.5) == (name == shape)


@pytest.mark.long
def test_three_estimates_take_an_oblique_rough_start(keys_of):
    shape = "uniform"
    overlap = [[0.6, 0.1, 0.0], [0.35, -0.5, 0.1], [0.2, 0.2, 0.6]]
    keys = keys_of(
        "competition-l1",
        regularizer=None,
        sources=[{"beta": 1.0}] * 3,
        prior={"sparsity": [0.3, 0.3, 0.4]},
        initial={"overlap": overlap, "shape": shape},
    )
    problem, output = mf.Problem(**keys), {"times": [0, 12], "bins": np.linspace(-3, 3, 9)}
    pde = mf.solve(problem, tol=3e-2, **output)
    for start, agrees in (shape, True), ("gaussian", False):
        sgd = mf.simulate(problem.replace({"initial.shape": start}), n=1000, **output)
        assert mf.compare(pde, sgd).agrees.all() == agrees


def test_a_uniform_start_becomes_a_box_convolved_with_a_gaussian(keys_of):
    keys = keys_of("narrow-l1", regularizer=None, initial={"overlap": [[0.6]], "shape": "uniform"})
    result = mf.solve(mf.Problem(**keys), [200], tol=1e-5)
    path = np.linspace(0, 200, 2001)
    Q = overlaps(keys, path).ravel()
    # A Q + τΨ = dQ/dt, with Ψ = 2Q³ for a Rademacher source.
    half = 0.8 * 3**0.5 * Q[-1] / Q[0] * np.exp(-np.trapezoid(0.002 * 2 * Q**2, path))
    noise = np.sqrt(1 - Q[-1] ** 2 - half**2 / 3)

    def ramp(x):
        return x * stats.norm.cdf(x / noise) + noise * stats.norm.pdf(x / noise)

    x = result.edge.values - Q[-1] * result.u.values
    mass = np.diff(ramp(x + half) - ramp(x - half)) / (2 * half)
    exact = Solution(Q[-1:, None, None], np.zeros((1, 1, 1)), mass[None])
    assert true_error(result, exact).max() < 1e-5


def test_continuing_under_other_settings_matches_sgd(keys_of):
    first = mf.Problem(**keys_of("competition-l1", regularizer={"kind": "l1", "strength": 0.4}))
    huber = {"kind": "huber", "strength": 0.1, "scale": 0.3}
    second = first.replace({"tau": 0.02, "regularizer": huber})
    earlier = mf.solve(first, [10])
    sgd = mf.simulate(second, [20], start=mf.simulate(first, [10], n=1000, runs=16))
    pde = mf.solve(second, [20], start=earlier)
    assert mf.compare(pde, sgd).agrees.all()
    assert not mf.compare(mf.solve(first, [20], start=earlier), sgd).agrees.all()
    assert json.loads(pde.attrs["settings"])["start"]["problem"]["tau"] == 0.04


def test_continuing_reports_the_error_that_it_inherits(keys_of):
    problem = mf.Problem(**keys_of("strong-l1"))
    with pytest.warns(mf.AccuracyWarning, match="start"):
        result = mf.solve(problem, tol=4e-6, start=mf.solve(problem, [80], tol=1e-2))
    error = true_error(result, Solution.stored("strong-l1"))
    assert (error > 4e-6).all()
    assert (error < result.error).all()


def test_what_cannot_be_continued_is_refused(keys_of):
    problem = mf.Problem(**keys_of("strong-l1"))
    earlier = mf.solve(problem)
    for other, times, start, message in [
        (problem, [150], earlier, "ends at t = 200"),
        (problem, [300], earlier.isel(time=[0]), "no state"),
        (problem.replace({"prior.sparsity": [0.4]}), [300], earlier, "another prior"),
        (problem, [300], earlier.isel(state_cell=slice(5)), "damaged"),
        (problem, [300], earlier.assign(state_masses=0 * earlier.state_masses), "damaged"),
        (problem, [300], earlier.assign(state_kinks=~earlier.state_kinks), "damaged"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            mf.solve(other, times, start=start)
