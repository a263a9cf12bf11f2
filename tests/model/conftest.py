import pytest

import meanfield_pde as mf


@pytest.fixture(scope="session")
def problem(pytestconfig):
    """Figure 1's problem, without its [output] table."""
    return mf.load_problem(pytestconfig.rootpath / "examples/sparse-l1.toml").replace(output=None)
