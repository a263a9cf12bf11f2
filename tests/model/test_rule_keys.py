"""The keys of a problem with a `rule`, and of estimates whose scale is free."""

import numpy as np
import pytest

import meanfield_pde as mf

LASSO = mf.Problem(tau=0.2, rule={"kind": "regression"}, prior={"sparsity": [0.2]})
ON_THE_SPHERE = {"orthogonalization": "lowdin", "initial.overlap": 0.5}


def test_a_rule_has_a_gaussian_source_no_noise_and_no_orthogonalization():
    keys = LASSO.to_dict()
    assert (keys["sources"][0]["kind"], keys["rule"]["noise"]) == ("gaussian", 0)
    assert LASSO.orthogonalization == "none"
    assert mf.Problem(**keys) == LASSO


@pytest.mark.parametrize(
    ("initial", "overlap", "second_moment"),
    [
        (None, 0, 0),
        ({"overlap": 0.5}, 0.5, 1),
        ({"second_moment": 2}, 0, 2),
        ({"overlap": 1.5, "second_moment": 2.25}, 1.5, 2.25),
    ],
)
def test_the_start_has_its_defaults(initial, overlap, second_moment):
    start = LASSO.replace(initial=initial).initial
    assert (start.overlap.item(), start.second_moment.item()) == (overlap, second_moment)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": "x^3"}, "rule stands in the place of score"),
        ({"rule": "regression"}, "give a table with the keys { kind, noise } or"),
        ({"rule.kind": "lasso"}, "give one of 'regression'"),
        ({"rule.noise": -1}, "rule.noise = -1: give a number from 0"),
        ({"rule.gain": 2}, "rule.gain is no key of 'regression', which takes noise"),
        ({"rule": {"kind": "committee", "average": "yes"}}, "give true or false"),
        ({"rule": {"kind": "logistic"}, "prior.sparsity": [0.1, 0.2]}, "has k = 1 and p = 2"),
        ({"noise": "paper"}, "a form of ICA's equation"),
        ({"noise": 0.5}, "the labels' noise is rule.noise"),
        ({"initial.overlap": [[0.1], [0.2]]}, "has k = 2 and p = 1"),
        ({"sources": [{"beta": 1}] * 2}, "has k = 1 and p = 2"),
        ({"gradient": "tangent"}, "it needs an orthogonalization"),
        ({"orthogonalization": "lowdin"}, "X = 0 cannot be orthogonalized"),
        ({"second_moment": 2}, "write initial.second_moment"),
        ({"initial.overlap": 1.5}, "or give a larger initial.second_moment"),
        ({"initial": {"overlap": 0.8, "second_moment": 0.5}}, "is at least Q₀Q₀ᵀ"),
        ({"initial.second_moment": [1, 2]}, "symmetric 1 × 1"),
        (ON_THE_SPHERE | {"initial.second_moment": 2}, "an orthogonalization keeps it at I"),
        ({"rule": None, "score": "x^3", "initial.overlap": 0.5}, "a score learns directions alone"),
    ],
)
def test_a_bad_key_is_refused_with_its_remedy(changes, message):
    with pytest.raises(mf.InputError) as refusal:
        LASSO.replace(changes)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "k", "p"),
    [
        ({"prior": {"kind": "gaussian"}}, 1, 1),
        ({"prior": {"kind": "gaussian"}, "initial": {"overlap": np.zeros((4, 3))}}, 4, 3),
        ({"prior": {"sparsity": [0.2, 0.3]}, "initial": {"random": 5}}, 5, 2),
        ({"prior": {"atoms": [-1, 1], "weights": [0.5, 0.5]}}, 1, 1),
        ({"prior": {"matrix": [[1, 1], [1, -1]]}, "initial": {"second_moment": np.eye(3)}}, 3, 2),
    ],
)
def test_a_rule_takes_its_sizes_from_the_prior_and_the_start(keys, k, p):
    committee = {"rule": {"kind": "committee"}}
    for problem in mf.Problem(tau=1, **committee, **keys), LASSO.replace(**committee, **keys):
        assert (problem.k, problem.p) == (k, p)
        assert mf.Problem(**problem.to_dict()) == problem


def test_a_file_tells_a_rule_its_number_of_sources(tmp_path):
    (tmp_path / "u.csv").write_text("a,b\n1.5,1.5\n1.5,-1.5\n")
    (file := tmp_path / "p.toml").write_text(
        'tau = 1\nrule = { formula = ["c2 - v1", "c1 - v2"] }\nprior = { file = "u.csv" }'
    )
    assert mf.load_problem(file).initial.overlap.shape == (2, 2)


def test_a_change_of_kind_drops_the_old_kinds_defaults():
    committee = LASSO.replace({"rule.kind": "committee"})
    assert committee.replace({"rule.kind": "logistic"}).to_dict()["rule"]["gain"] == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"formula": ["c2 - v1"]}, "'c2' at character 1 is unknown"),
        ({"formula": ["v1", "v2"]}, "one formula for each of the k = 1 estimates"),
        ({"formula": [3]}, "a formula in quotes"),
        ({"formula": ["c1/v1"]}, "at v = [0.0]"),
        ({"formula": ["__import__('os')"]}, "is not allowed"),
        ({"function": "c1 - v1"}, "give text as rule.formula"),
        ({"function": lambda v, c: c - v}, "it fails with TypeError"),
        ({"function": lambda v, c, noise: [c[0], c[0]]}, "return a row for each estimate"),
        ({"function": lambda v, c, noise: c - v.mean()}, "depends on the others"),
        ({"function": lambda v, c, noise: v + np.random.default_rng().random()}, "on chance"),
        ({"function": lambda v, c, noise: 1j * v}, "it fails with TypeError"),
    ],
)
def test_a_bad_rule_is_refused_with_its_remedy(rule, message):
    with pytest.raises(mf.InputError) as refusal:
        LASSO.replace(rule=rule, initial={"overlap": 0.1})
    assert message in str(refusal.value)
