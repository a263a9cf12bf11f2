import io
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import xarray as xr

from tests.cli.commands import UNDER_L1

_DECODED = {}  # by the file's bytes


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    plt.switch_backend("agg")  # or --show would wait for a window to be closed
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def _decode_once(monkeypatch):
    """Decoding netCDF takes longer than these tests' solves, and they read a file many times."""
    load_dataset = xr.load_dataset

    def load(stream, **options):
        if (content := stream.read()) not in _DECODED:
            _DECODED[content] = load_dataset(io.BytesIO(content), **options)
        return _DECODED[content].copy(deep=True)

    monkeypatch.setattr(xr, "load_dataset", load)


@pytest.fixture
def _problem_file(_scratch_folder):
    Path("p.toml").write_text(UNDER_L1)
