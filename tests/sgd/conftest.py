import pytest

import meanfield_pde as mf


@pytest.fixture(scope="session")
def make_problem():
    """Two estimates that compete for two sparse components, unless the keywords say otherwise."""

    def make(**changes):
        keys = {
            "tau": 0.05,
            "score": "-x^3",
            "sources": [{"beta": 1.0}, {"beta": 0.6}],
            "prior": {"sparsity": [0.5, 0.3]},
            "regularizer": {"kind": "l1", "strength": 0.3},
            "initial": {"overlap": [[0.7, 0.3], [0.55, -0.1]]},
        } | changes
        return mf.Problem(**{key: value for key, value in keys.items() if value is not None})

    return make


@pytest.fixture(scope="session")
def make_lasso():
    """The online LASSO from X = 0, unless the keywords say otherwise."""

    def make(**changes):
        keys = {
            "tau": 0.5,
            "rule": {"kind": "regression", "noise": 0.5},
            "prior": {"sparsity": [0.2]},
            "regularizer": {"kind": "l1", "strength": 0.2},
        } | changes
        return mf.Problem(**{key: value for key, value in keys.items() if value is not None})

    return make
