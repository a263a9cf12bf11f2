import numpy as np
import pytest

import meanfield_pde as mf


@pytest.fixture(scope="session")
def make_problem():
    """Problems from few words: a number among the sources is a β, and the prior is sparse."""

    def make(sources, overlap, tau=0.01, score="-x^3", **keys):
        keys.setdefault("prior", {"sparsity": [0.6 / len(sources)] * len(sources)})
        return mf.Problem(
            tau=tau,
            score=score,
            sources=[s if isinstance(s, dict) else {"beta": float(s)} for s in sources],
            initial={"overlap": np.asarray(overlap, float).tolist()},
            **keys,
        )

    return make


@pytest.fixture(scope="session")
def problem(pytestconfig):
    """Figure 1's problem, without its [output] table."""
    return mf.load_problem(pytestconfig.rootpath / "examples/sparse-l1.toml").replace(output=None)
