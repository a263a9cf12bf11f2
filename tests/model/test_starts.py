"""Random starts and given estimates, as keys of a problem."""

import pickle

import numpy as np
import pytest
from scipy.linalg import polar

import meanfield_pde as mf
from meanfield_pde.storage.axes import output_edges
from meanfield_pde.sweeps.fingerprint import fingerprint

N = 40
SKEWED = np.array([[2.0, 0.0], [1.0, 0.5]]) @ np.random.default_rng(0).normal(size=(2, N))
FRAME = np.linalg.qr(SKEWED.T).Q.T
FORMS = {
    "overlap": [[0.5, 0.1], [0.0, 0.4]],
    "random": 2,
    "estimates": FRAME.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("before", FORMS)
def test_a_dotted_key_switches_the_form(problem, before, form):
    changed = problem.replace({f"initial.{before}": FORMS[before], f"initial.{form}": FORMS[form]})
    assert changed == problem.replace(initial={form: FORMS[form]})
    assert changed.to_dict()["initial"][form] == FORMS[form]
    assert (changed.k, changed.initial.overlap.shape) == (2, (2, 2))
    assert changed.replace({"tau.1": 0.5}).to_dict()["tau"] == [0.01, 0.5]
    for twin in mf.Problem(**changed.to_dict()), pickle.loads(pickle.dumps(changed)):
        assert (twin, hash(twin)) == (changed, hash(changed))
        assert twin.initial.is_random == (form == "random")
        assert twin.initial.n == (N if form == "estimates" else None)


def test_each_start_has_its_own_fingerprint(problem):
    starts = [{"overlap": np.zeros((2, 2))}, {"random": 2}, {"random": 1}]
    starts += [{"estimates": FRAME}, {"estimates": -FRAME}]
    assert len({fingerprint(problem.replace(initial=start)) for start in starts}) == len(starts)


@pytest.mark.parametrize("rule", ["gram-schmidt", "lowdin"])
@pytest.mark.parametrize("scales", [(1, 1), (1e-300, 1e-300), (1e300, -3), (1e-200, 1e200)])
def test_orthogonal_rows_are_only_scaled(problem, rule, scales):
    X = np.array(scales)[:, None] * FRAME
    given = problem.replace(initial={"estimates": X}, orthogonalization=rule)
    assert not given.notes
    assert not given.initial.estimates.flags.writeable
    expected = np.sign(scales)[:, None] * FRAME * N**0.5
    np.testing.assert_allclose(given.initial.estimates, expected, rtol=0, atol=1e-12)


def test_other_rows_follow_the_problems_own_rule(problem):
    first = SKEWED[0] / np.linalg.norm(SKEWED[0])
    second = SKEWED[1] - first @ SKEWED[1] * first
    second /= np.linalg.norm(second)
    moved = 100 * np.linalg.norm(second - SKEWED[1] / np.linalg.norm(SKEWED[1]))
    with pytest.warns(mf.InputWarning, match=f"'gram-schmidt' moved them by up to {moved:.3g}%"):
        given = problem.replace(initial={"estimates": SKEWED})
    np.testing.assert_allclose(given.initial.estimates / N**0.5, [first, second], atol=1e-13)
    with pytest.warns(mf.InputWarning, match="'lowdin' moved"):
        other = given.replace(orthogonalization="lowdin")
    np.testing.assert_allclose(other.initial.estimates / N**0.5, polar(SKEWED)[0], atol=1e-13)
    assert len(other.notes) == 1
    assert not other.replace({"initial.random": 1}).notes


@pytest.mark.parametrize(
    ("initial", "words"),
    [
        ({"random": 1001}, "1,?000"),
        ({"random": 0}, "whole number"),
        ({"random": True}, "whole number"),
        ({"random": 2, "shape": "laplace"}, "mixes the keys"),
        ({"random": 2, "estimates": FRAME}, "mixes the keys"),
        ({"estimates": FRAME.T}, "transpose it"),
        ({"estimates": np.eye(2)}, "as initial.overlap"),
        ({"estimates": np.eye(2, 3)}, "n ≥ p \\+ k"),
        ({"estimates": [FRAME[0], -2 * FRAME[0]]}, "linearly dependent"),
        ({"estimates": [FRAME[0], 0 * FRAME[0]]}, "row 2 is all zero"),
        ({"estimates": FRAME * [[1], [np.nan]]}, "initial.estimates.1.0 = nan"),
    ],
)
def test_bad_starts_are_refused(problem, initial, words):
    with pytest.raises(mf.InputError, match=words):
        problem.replace(initial=initial)


def test_default_bins_hold_the_given_estimates(problem):
    def reach(filled):
        X = np.arange(4000) < filled
        return output_edges(problem.replace(initial={"estimates": 1.0 * X}), None)[-1]

    usual = output_edges(problem.replace(initial={"random": 1}), None)[-1]
    assert reach(4000) == reach(1) == usual < 8 < reach(60) == np.ceil((4000 / 60) ** 0.5)


@pytest.mark.parametrize("form", ["random", "estimates"])
@pytest.mark.parametrize(
    ("call", "keywords"),
    [
        ("solve", {"times": [1]}),
        ("solve_overlap", {"times": [1]}),
        ("phase_portrait", {"times": [1]}),
        ("optimize", {"times": [1], "over": {"tau": (0.01, 0.1)}}),
        ("competition", {}),
        ("staircase", {}),
        ("steady_states", {}),
    ],
)
def test_the_limit_refuses_a_start_at_finite_n(problem, form, call, keywords):
    finite = problem.replace(initial={form: FORMS[form]}, regularizer=None)
    with pytest.raises(mf.InputError, match=f"initial.{form}.*{call}.*Use ensemble or simulate"):
        getattr(mf, call)(finite, **keywords)


@pytest.mark.parametrize("initial", [{"random": 1}, {"estimates": FRAME[0]}])
@pytest.mark.parametrize("call", ["learnability", "steady_states"])
def test_calls_that_ignore_the_start_take_any(make_problem, call, initial):
    usual = make_problem([1.0], [[0.5]], output={"limits": [-5, 5], "bins": 10})
    assert getattr(mf, call)(usual.replace(initial=initial)).equals(getattr(mf, call)(usual))
