import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    plt.switch_backend("agg")  # or --show would wait for a window to be closed
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
