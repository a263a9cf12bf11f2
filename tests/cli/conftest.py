from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tests.cli.commands import UNDER_L1


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    plt.switch_backend("agg")  # or --show would wait for a window to be closed
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture
def _problem_file(_scratch_folder):
    Path("p.toml").write_text(UNDER_L1)
