"""The n at which a step of SGD resolves φ, and the verdict that names it."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.analysis.needed_dimension import LARGEST_BEND, needed_dimension

# Under a Gaussian source the score −x gives C = 1 at any Q, so D = τ²/2.
FLAT = mf.Problem(
    tau=0.1,
    score="-x",
    sources=[{"kind": "gaussian"}],
    prior={"sparsity": [0.5]},
    initial={"overlap": [[0.5]]},
)


def needed(**penalty):
    return needed_dimension(mf.solve(FLAT.replace(regularizer=penalty or None), [0.01], tol=0.03))


def test_the_cusp_of_l1_needs_the_n_of_its_closed_form():
    exact = (4 * 3 / LARGEST_BEND) ** 2  # U = 2λ|x|/τ bends by 4λ/√n over a step of τ/√n
    for penalty in {"kind": "l1"}, {"function": np.sign, "kinks": [0]}:
        assert exact <= needed(**penalty, strength=3).n <= 1.1 * exact
    assert needed().n == 0


def test_a_feature_counts_by_its_depth_and_only_where_there_is_mass():
    well = "(x - 1)/0.002 * exp(-((x - 1)/0.002)^2)"
    deep = needed(formula=well, strength=100)
    assert deep.n > (0.1 / 0.002) ** 2
    assert deep.place == pytest.approx(1, abs=2e-3)
    assert needed(formula=well, strength=1).n == 0
    assert needed(formula="100 * (x > 20)").n == 0


def test_a_wall_is_placed_at_its_foot_and_counts_only_if_the_mass_meets_it():
    assert needed(formula="1e4 * min(x - 0.5, 0)").place == 0.5
    lasso = mf.Problem(
        tau=0.2, rule={"kind": "regression", "noise": 0.5}, prior={"sparsity": [0.2]}
    )
    walled = lasso.replace(regularizer={"formula": "-1e3 * (x < -3.5)"})
    assert needed_dimension(mf.solve(walled, [1], tol=0.03)).n == 0


def test_each_stage_counts_with_its_own_penalty():
    strong, weak = (FLAT.replace(regularizer={"formula": f"{a} * sign(x)"}) for a in (3, 0.3))
    first = mf.solve(strong, [0.01], tol=0.03)
    second = mf.solve(weak, [0.02], tol=0.03, start=first)
    both = needed_dimension(mf.join([first, second]))
    assert both == needed_dimension(first)
    assert needed_dimension(second).n == pytest.approx(both.n / 100, rel=0.15)


def test_the_verdict_says_when_a_step_jumps_over_a_well():
    def judged(strength, scale):
        problem = mf.Problem(
            tau=0.3,
            rule={"kind": "regression", "noise": 0.5},
            prior={"sparsity": [0.1]},
            regularizer={"kind": "mcp", "strength": strength, "scale": scale},
        )
        return mf.compare(mf.solve(problem, [10]), mf.simulate(problem, [10], n=200, runs=30))

    narrow, wide = judged(16, 0.05), judged(0.2, 1)
    assert not narrow.agrees.any()
    assert "At n = 200 one step of SGD jumps over a feature of φ near x = 0" in narrow.verdict
    assert wide.agrees.all()
    assert "jumps" not in wide.verdict
