"""Formulas, their parameters and tables of φ, in the problem and through the calls that take it."""

import pickle

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main
from meanfield_pde.model.problem import schedules_of

MCP = "sign(x) * max(0, 1 - abs(x)/d)"
KEYS = {
    "tau": 0.03,
    "score": "-x^3",
    "sources": [{"beta": 1.0}],
    "prior": {"sparsity": [0.2]},
    "regularizer": {"kind": "mcp", "strength": 0.4, "scale": 0.8},
    "initial": {"overlap": [[0.6]]},
    "output": {"times": [0, 8], "bins": 40, "limits": [-4, 4]},
}
BASE = mf.Problem(**KEYS)
SPELLED = BASE.replace(
    tau="rate / (1 + t/50)",
    score="a*x - x^3",
    regularizer={"formula": MCP, "strength": "0.4 * (t >= 5)"},
    parameters={"rate": 0.03, "a": 1, "d": 0.8},
)


def scad(x):
    return np.sign(x) * np.interp(abs(x), [0.3, 1.11], [1, 0])


def assert_same_numbers(ours, theirs, tolerance=1e-9):
    for name in "Q", "R", "marginal":
        np.testing.assert_allclose(ours[name], theirs[name], atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"formula": MCP.replace("/d", "/0.8")}, {"kind": "mcp", "scale": 0.8}),
        ({"points": [0, 0.8], "values": [1, 0]}, {"kind": "mcp", "scale": 0.8}),
        ({"formula": "(x > 0) - (x < 0)"}, {"kind": "l1"}),
        ({"points": [0], "values": [1]}, {"kind": "l1"}),
        ({"kind": "scad", "scale": 0.3}, {"function": scad, "kinks": [-1.11, -0.3, 0, 0.3, 1.11]}),
        (
            {"points": [0, 1e-16, 0.3, 0.1 + 0.2, 1], "values": [5, 1, 1, 0.7, 0]},
            {"formula": "sign(x) * where(abs(x) < 0.3, 1, max(0, 1 - abs(x)))"},
        ),
        ({"kind": "huber", "scale": 1e-15}, {"kind": "l1"}),
        ({"formula": "tanh(x/0.1) + 0.2"}, {"function": lambda x: np.tanh(x / 0.1) + 0.2}),
    ],
)
def test_a_penalty_gives_the_numbers_of_the_one_that_it_spells(ours, theirs):
    problems = [BASE.replace(regularizer=each | {"strength": 0.4}) for each in (ours, theirs)]
    assert_same_numbers(*(mf.solve(each, tol=1e-2) for each in problems))
    assert_same_numbers(*(mf.simulate(each, [2], n=100, runs=2) for each in problems))
    means = [mf.ensemble(each, [2], n=203, runs=3).Q for each in problems]
    np.testing.assert_allclose(*means, atol=1e-9)


def test_formulas_give_the_numbers_of_the_functions_that_they_spell():
    functions = BASE.replace(
        tau=lambda t: 0.03 / (1 + t / 50),
        score=lambda x: x - x**3,
        regularizer=KEYS["regularizer"] | {"strength": lambda t: 0.4 * (t >= 5)},
    )
    ours, theirs = mf.solve(SPELLED, tol=1e-5), mf.solve(functions, tol=1e-5)
    assert_same_numbers(ours, theirs, 1e-5)
    assert abs(ours.Q - mf.solve(BASE).Q).max() > 1e-3
    assert_same_numbers(*(mf.simulate(each, [8], n=100, runs=2) for each in (SPELLED, functions)))


def test_single_samples_of_an_ensemble_take_a_formula_s_score():
    plain = BASE.replace(regularizer=None, tau=0.3)
    problems = [plain.replace(score=f) for f in ("-x*exp(-x^2)", lambda x: -x * np.exp(-x * x))]
    np.testing.assert_allclose(*(mf.ensemble(each, [1], n=20, runs=3).Q for each in problems))


@pytest.mark.long
def test_a_stored_result_runs_again_from_its_file(tmp_path):
    for problem in (
        SPELLED,
        BASE.replace(regularizer={"points": [0, 1, 2], "values": [0.4, 0.1, 0]}),
    ):
        mf.save(first := mf.solve(problem), path := tmp_path / "first.nc")
        assert mf.load_problem(path) == problem == pickle.loads(pickle.dumps(problem))
        run = CliRunner().invoke(main, ["solve", str(path), "-o", str(tmp_path / "again.nc")])
        assert run.exit_code == 0, run.output
        xr.testing.assert_equal(mf.load(tmp_path / "again.nc"), first)


def test_a_parameter_is_swept_and_is_known_to_expect():
    problem = BASE.replace(regularizer={"formula": MCP, "strength": 0.4}, parameters={"D": 1})
    ours = mf.sweep(mf.solve, problem, {"parameters.d": [0.4, 0.8]}, workers=1)
    theirs = mf.sweep(mf.solve, BASE, {"regularizer.scale": [0.4, 0.8]}, workers=1)
    assert_same_numbers(ours, theirs)
    assert mf.load_problem(ours.sel({"parameters.d": 0.4})).to_dict()["parameters"] == {"d": 0.4}
    np.testing.assert_allclose(mf.expect(ours, "d + 0*x").value[:, -1, 0], [0.4, 0.8], rtol=1e-6)


def test_formulas_are_set_and_swept_from_the_shell(tmp_path):
    mf.save(mf.solve(BASE, [1]), source := tmp_path / "base.nc")
    options = ["--set", f"regularizer.formula={MCP}", "--set", "parameters.d=0.8", "--workers", "1"]
    options += ["--over", "score=x - x^3, -clip(x, -9, 9)^3 -x^3", "-o", tmp_path / "out.nc"]
    run = CliRunner().invoke(main, ["sweep", str(source), *map(str, options)])
    assert run.exit_code == 0, run.output
    swept = mf.load(tmp_path / "out.nc")
    assert swept.score.values.tolist() == ["x-x^3", "-clip(x, -9, 9)^3", "-x^3"]
    np.testing.assert_allclose(swept.Q[2], mf.load(source).Q, atol=1e-9)


def test_a_pulse_that_a_scan_would_miss_is_found_in_a_formula():
    plain = BASE.replace(regularizer=None, tau="0.01 + 30 * (12.3456 < t < 12.3457)")
    table = {"times": [0, 12.3456, 12.3457], "values": [0.01, 30.01, 0.01], "interpolation": "step"}
    ours, theirs, without = (
        mf.solve_overlap(plain.replace(tau=tau), [20]).Q.item() for tau in (plain.tau, table, 0.01)
    )
    assert ours == pytest.approx(theirs, abs=1e-8)
    assert abs(ours - without) > 0.1


def test_steps_end_on_a_formula_s_corners_and_jumps():
    problem = BASE.replace(tau="max(0.01, 0.03 - t/617) * (1 + (t >= 15.5))")
    tau = schedules_of(problem, 20).tau
    assert tau.jumps.tolist() == [15.5]
    np.testing.assert_allclose(tau.breakpoints, [12.34, 15.5], rtol=1e-13)


def test_a_formula_that_stops_changing_has_a_steady_state():
    with pytest.warns(mf.InputWarning, match="last values of the schedules: tau = 0.03"):
        ours = mf.steady_states(BASE.replace(tau="max(0.03, 0.1*exp(-t/50))"))
    np.testing.assert_allclose(ours.Q, mf.steady_states(BASE).Q, atol=1e-12)
    for endless in "0.03 + 1/(1 + t)", "0.03 * (1 + (t % 10 < 1))":
        with pytest.raises(mf.InputError, match="never stops changing"):
            mf.steady_states(BASE.replace(tau=endless))


def test_a_periodic_penalty_has_its_steady_state_without_a_warning():
    periodic = BASE.replace(regularizer={"formula": "sin(2*pi*x)", "strength": 0.05})
    late = mf.solve(periodic, [1500]).Q.item()
    assert mf.steady_states(periodic).Q.max().item() == pytest.approx(late, abs=1e-3)


def test_a_score_that_is_zero_stops_the_solver_with_the_reason():
    with pytest.raises(mf.RunError, match="no noise beside the penalty"):
        mf.solve(SPELLED.replace({"score": "0*x", "regularizer.strength": 1}))


def test_a_formula_without_t_is_a_number():
    assert BASE.replace(tau="a/100", parameters={"a": 3}).tau == 0.03
    assert BASE.replace({"regularizer.strength": "0*pi"}).regularizer is None


def test_a_schedule_takes_its_parameters_along_to_another_problem():
    other = BASE.replace(tau=SPELLED.tau, parameters={"rate": 1})
    np.testing.assert_array_equal(other.tau([0, 50]), [[0.03], [0.015]])


def test_a_change_of_form_drops_the_keys_of_the_other_form():
    table = SPELLED.replace({"regularizer.points": [0, 1], "regularizer.values": [1, 0]})
    assert set(table.to_dict()["regularizer"]) == {"points", "values", "strength"}
    assert table.replace({"regularizer.values.1": 0.5}).regularizer.at_unit_strength(-9.0) == -0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"parameters.dd": 1},
            "parameters.dd is in none of the problem's formulas: did you mean 'd'",
        ),
        ({"parameters.d": None}, "regularizer.formula = .*'d' at character 29 is unknown"),
        ({"parameters.d": "0.5"}, "parameters.d = '0.5': give a finite number, without quotes"),
        ({"parameters.d": True}, "give a finite number"),
        ({"parameters.d": 0}, "gives nan at x = 0"),
        ({"parameters.rate": -1}, r"tau = 'rate / \(1 \+ t/50\)': it gives -1 at t = 0"),
        ({"parameters": {"d": 1, "D": 2}}, "given twice"),
        ({"parameters": {"lambda": 1}}, "reserved"),
        ({"parameters": {"a b": 1}}, "name a parameter by a letter"),
        ({"parameters": {"t": 1}, "score": "x", "tau": "t"}, "rename parameters.t"),
        ({"parameters": {"gradient": "tangent"}}, "gradient is a top-level key"),
        ({"tau": "a - 1"}, "that is 0; give a finite number above 0"),
        ({"tau": ["t", "t"]}, "k = 1"),
        ({"tau": "x"}, "'x' at character 1 is unknown"),
        ({"score": "log(x)"}, "score = 'log.x.' gives"),
        ({"regularizer": {"formula": 3}}, "φ as a formula in x"),
        ({"regularizer": {"function": "sign(x)"}}, "give text as regularizer.formula"),
        ({"regularizer": {"points": [-1, 0, 1], "values": [-1, 0, 1]}}, "begin at 0"),
        ({"regularizer": {"points": [0, 2, 1], "values": [1, 1, 0]}}, "increasing order"),
        ({"regularizer": {"points": [0, 1], "values": [1]}}, "one value of φ for each point"),
        ({"regularizer": {"points": range(501), "values": range(501)}}, "at most 500"),
    ],
)
def test_bad_keys_are_refused_by_name(changes, message):
    with pytest.raises(mf.InputError, match=message):
        SPELLED.replace(changes)
