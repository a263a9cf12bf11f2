"""The keys of a problem with a `rule`, and of estimates whose scale is free."""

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
        ({"rule": "regression"}, "give a table with the keys { kind, noise }"),
        ({"rule.kind": "lasso"}, "give one of 'regression'"),
        ({"rule.noise": -1}, "rule.noise = -1: give a number from 0"),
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
