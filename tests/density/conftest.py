import tomllib

import pytest

from validation.reference.solution import STORED


@pytest.fixture
def keys_of():
    """The keys of a reference problem, with some replaced; None removes one."""

    def read(name, **changes):
        keys = tomllib.loads((STORED / f"{name}.toml").read_text()) | changes
        return {key: value for key, value in keys.items() if value is not None}

    return read
