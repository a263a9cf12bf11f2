"""The drawn features give valid problems, and do what their names say."""

import numpy as np
import pytest

import meanfield_pde as mf
from validation.hard_features import FEATURES, draw_features, with_features

PLAIN = {
    "tau": 0.02,
    "score": "-x^3",
    "sources": [{"beta": 1}, {"beta": 0.9}],
    "prior": {"sparsity": [0.2, 0.3]},
    "initial": {"overlap": [[0.5, 0.4]]},
}


def test_every_feature_is_drawn_and_gives_a_valid_problem():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(30):
        keys = PLAIN | {"regularizer": {"kind": "l1", "strength": 0.1}}
        seen.update(names := draw_features(rng))
        new, end = with_features(rng, keys, 100, names)
        assert mf.Problem(**new) != mf.Problem(**keys)
        assert 0 < end < 2000
    assert seen == set(FEATURES)


@pytest.mark.parametrize("seed", range(3))
def test_a_fading_overlap_fades_and_grows_again(seed):
    keys, end = with_features(np.random.default_rng(seed), PLAIN, 100, ["fading overlap"])
    Q = mf.solve_overlap(mf.Problem(**keys), [keys["tau"]["times"][1], end]).Q.values
    faded, grown = abs(Q).max(axis=(1, 2))
    assert faded < 0.07
    assert grown > 0.2
