"""SGD in plain NumPy, which shares nothing with the package, judged by `compare`."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.analysis.comparison.alignment import comparable
from meanfield_pde.analysis.comparison.sampled_prior import granted_for_U

N, RUNS, TIMES, BIN = 300, 8, [0, 5, 15], 0.2
TAU, STRENGTH, SPARSITY, START = 0.05, 0.6, 0.2, 0.7


def numpy_sgd(u, rng):
    """One estimate x (run, n) of length 1 on a Rademacher source, for u (run, n) of length 1."""
    z = rng.standard_normal((RUNS, N))
    z -= u * np.vecdot(z, u)[:, None]
    x = START * u + np.sqrt(1 - START**2) * z / np.linalg.norm(z, axis=1, keepdims=True)
    snapshots = []
    for steps in np.diff(TIMES, prepend=0) * N:
        for c in rng.choice([-1, 1], (steps, RUNS)):
            a = rng.standard_normal((RUNS, N))
            y = a + (c - np.vecdot(a, u))[:, None] * u
            x = x - TAU / N * (np.vecdot(x, y)[:, None] ** 3 * y + STRENGTH / N**0.5 * np.sign(x))
            x /= np.linalg.norm(x, axis=1, keepdims=True)
        snapshots.append(x)
    return np.stack(snapshots, axis=1)[:, :, None]


def component(rows):
    return (np.arange(N) < rows) / np.sqrt(rows)


@pytest.fixture(scope="module")
def theory(make_problem):
    def solve(strength=STRENGTH, sparsity=SPARSITY):
        problem = make_problem(
            [1],
            [[START]],
            tau=TAU,
            prior={"sparsity": [sparsity]},
            regularizer={"kind": "l1", "strength": strength},
            output={"times": TIMES, "limits": [-5, 5], "bins": round(10 / BIN)},
        )
        return mf.solve(problem)

    return solve


@pytest.mark.parametrize("shared", [True, False])
def test_the_loop_is_accepted_and_rejected_at_twice_the_penalty(theory, shared):
    rng, pde = np.random.default_rng(0), theory()
    u = np.array([component(rows) for rows in rng.binomial(N, SPARSITY, 1 if shared else RUNS)])
    U = u[0] if shared else u[..., None]
    runs = mf.from_estimates(mf.load_problem(pde), numpy_sgd(u, rng), U)
    assert mf.compare(pde, runs).agrees.all()
    assert not mf.compare(theory(2 * STRENGTH), runs).agrees[-1]


def test_a_count_that_is_off_by_chance_is_granted_what_the_theory_says_it_does(theory):
    rows = 42  # 2.6 standard deviations below its mean
    pde, exact, u = theory(), theory(sparsity=rows / N), component(rows)
    runs = mf.from_estimates(mf.load_problem(pde), numpy_sgd(u, np.random.default_rng(1)), u)
    granted, plain = mf.compare(pde, runs), mf.compare(pde, runs.drop_vars("u_offset"))
    assert (granted.distance < granted.distance_limit).all()
    assert (plain.distance > plain.distance_limit).any()
    effect = (pde.weight * abs(exact.marginal - pde.marginal)).sum(["estimate", "atom", "x"]) * BIN
    assert np.allclose(granted.distance_limit - plain.distance_limit, effect, rtol=0.5)
    in_Q = granted_for_U(comparable(pde, runs)[1], runs.Q.std("run", ddof=1).values)
    assert (abs(exact.Q - pde.Q) < in_Q).all()
