"""The example notebook, run in a real kernel."""

import base64
import io
import os
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from PIL import Image

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
TOUR = ROOT / "examples" / "tour.ipynb"

# The tour's own calls are long or short by the machine, so these sleep.
TIMED = {
    "definitions": """
import contextlib, io, time, xarray

def wait(problem, seconds):
    time.sleep(seconds)
    return xarray.Dataset({"seconds": seconds})

def work(seconds, **keywords):
    mf.sweep(wait, problem, {"tau": [0.01]}, workers=1, seconds=seconds, **keywords)
""",
    "long": "work(1.5)",
    "short": "work(0)",
    "unwanted": "work(1.1, progress=False)",
    "redirected": """
with contextlib.redirect_stderr(io.StringIO()) as log:
    work(1.1)
print(log.getvalue(), end="")
""",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """What each cell shows, by the cell's id."""
    folder = tmp_path_factory.mktemp("tour")
    notebook = nbformat.read(TOUR, as_version=4)
    notebook.cells += [nbformat.v4.new_code_cell(code, id=name) for name, code in TIMED.items()]
    # With no folders to search, the only kernel is that of this Python.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment |= {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(folder / "ipython")}
    client = NotebookClient(notebook, kernel, timeout=900)
    client.execute(cwd=folder, env=environment, cleanup_kc=True)
    return {cell.id: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}


def shown(outputs, form):
    return [output.data[form] for output in outputs if form in output.get("data", ())]


def stderr(outputs):
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


def test_the_notebook_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(TOUR, as_version=4).cells)


def test_each_figure_shows_once_whether_it_is_returned_or_assigned(outputs):
    counts = {name: len(shown(cell, "image/png")) for name, cell in outputs.items()}
    assert {name: count for name, count in counts.items() if count} == {
        "overlaps": 1,
        "marginals": 1,
        "sweep": 1,
    }


def test_the_animation_is_embedded(outputs):
    (html,) = shown(outputs["animation"], "text/html")
    encoded = html.partition("data:image/gif;base64,")[2].partition('"')[0]
    with Image.open(io.BytesIO(base64.b64decode(encoded))) as gif:
        assert (gif.n_frames, gif.size) == (4, (600, 350))


def test_only_long_work_shows_progress(outputs):
    assert "sweep:   0%" in stderr(outputs["long"])  # before its one point is done
    assert outputs["short"] == outputs["unwanted"] == outputs["redirected"] == []


def test_nothing_warns_and_the_simulation_agrees(outputs):
    lines = "".join(map(stderr, outputs.values())).splitlines()
    assert [line for line in lines if line.strip() and "%|" not in line] == []
    (verdict,) = (output.text for output in outputs["simulate"] if output.get("name") == "stdout")
    assert "agrees" in verdict
